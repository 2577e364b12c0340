import numpy as np
import pytest
from labeled_recordings import make_recordings
from support import read_fields, read_scp, write_lines

import spkmi


def test_written_features_round_trip(tmp_path, rng):
    frames, speakers, sessions = make_recordings(rng)
    spkmi.write_features(tmp_path, frames, speakers, sessions)
    np.testing.assert_array_equal(read_scp(tmp_path / "feats.scp")["s03-10"], frames["s03-10"].astype(np.float32))
    stored = spkmi.read_features(tmp_path)
    assert (stored.speakers, stored.sessions, stored.names) == (speakers, sessions, ("a", "<b>", "c"))


def test_write_features_replaces_previous_output(tmp_path):
    for value in (1, 2):
        spkmi.write_features(tmp_path, {"a-1": [value, 5]}, {"a-1": "a"})
    assert spkmi.read_features(tmp_path).frames["a-1"].tolist() == [[2, 5]]


def test_write_features_preserves_modified_file(tmp_path):
    spkmi.write_features(tmp_path, {"a-1": [1, 5]}, {"a-1": "a"})
    write_lines(tmp_path / "utt2spk", ["b-1 b"])
    with pytest.raises(spkmi.InputError, match=r"utt2spk exists.*`overwrite`"):
        spkmi.write_features(tmp_path, {"a-1": [3, 5]}, {"a-1": "a"})
    assert read_fields(tmp_path / "utt2spk") == [["b-1", "b"]]
