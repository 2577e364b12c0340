import hashlib
import json

import kaldiio
import numpy as np
import pytest
from support import read_scp, synthesize_speech, write_audio_directory, write_feature_directory, write_lines

from spkmi.storage.features import Features
from spkmi.storage.models import Ubm


@pytest.fixture
def data(spkmi, tmp_path):
    """A data directory with the output of make_feats."""
    directory = write_audio_directory(tmp_path / "data", {"a": synthesize_speech(), "b": synthesize_speech(voice=1)})
    spkmi("make_feats", directory, directory)
    return directory


def test_released_import_path_gives_features_class():
    from spkmi.io.features import Features as ReleasedFeatures

    assert ReleasedFeatures is Features


@pytest.mark.parametrize("step", ["train_ubm", "rank_features", "train_speaker_gmms"])
def test_error_names_every_utterance_with_nan(spkmi, tmp_path, rng, step):
    matrices = {f"s{index}-1": rng.normal(size=(9000, 3)) for index in range(8)}
    matrices["s1-1"][5, 1], matrices["s6-1"][8999, 0] = np.nan, -np.inf
    message = spkmi.expect_error(step, write_feature_directory(tmp_path, matrices), tmp_path / "out")
    assert [key for key in matrices if key in message] == ["s1-1", "s6-1"]


def test_mixed_column_counts_are_rejected(spkmi, tmp_path):
    write_feature_directory(tmp_path, {"a-1": np.eye(4), "a-2": np.eye(3), "b-1": np.eye(4)})
    message = spkmi.expect_error("train_ubm", "--num-gauss", 2, tmp_path, tmp_path / "ubm")
    assert "a-2: expected 4" in message
    assert "got 3" in message


def test_stored_spec_is_ignored_after_archive_changes(spkmi, data):
    reversed_columns = {key: frames[:, ::-1].copy() for key, frames in read_scp(data / "feats.scp").items()}
    kaldiio.save_ark(str(data / "feats.ark"), reversed_columns, scp=str(data / "feats.scp"))
    assert "--energy-column" in spkmi.expect_error("compute_vad", data)


def test_stored_spec_of_first_release_is_accepted(spkmi, data):
    content = (data / "feats.ark").read_bytes()
    old_checksum = f"{len(content)}:{hashlib.sha256(content[:65536] + content[-65536:]).hexdigest()}"
    # Stored speakers contain a hash of exactly these keys.
    spec_keys = ["names", "front_end", "normalized", "vad", "is_subset"]
    metadata = json.loads((data / "feats.ark.json").read_text())
    old_metadata = {key: metadata[key] for key in ["format", *spec_keys]} | {"archive": old_checksum}
    write_lines(data / "feats.ark.json", [json.dumps(old_metadata)])
    (data / "feats.ark.notes").unlink()
    spkmi("train_ubm", "--num-gauss", 2, data, data / "ubm")
    stored_spec = Ubm.open(data / "ubm").transform.to_json()["space"]
    assert stored_spec["names"][0] == "c1"
    assert list(stored_spec) == spec_keys
