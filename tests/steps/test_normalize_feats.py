import numpy as np
import pytest
from scipy.stats import zscore
from support import read_fields, read_scp, synthesize_speech, write_audio_directory, write_lines


@pytest.fixture
def data(spkmi, tmp_path):
    """A data directory with one silent recording, and the output of normalize_feats in its `out`."""
    data = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech(), "b-1": np.zeros(8000, np.int16)})
    write_lines(data / "spk2gender", ["a m", "b f"])
    spkmi("make_feats", data, data)
    spkmi("compute_vad", data)
    spkmi("normalize_feats", data, data / "out")
    return data


def test_output_contains_standardized_speech_frames(data):
    frames, speech_mask = read_scp(data / "feats.scp")["a-1"], read_scp(data / "vad.scp")["a-1"] == 1
    assert 0.3 < speech_mask.mean() < 0.8
    np.testing.assert_allclose(read_scp(data / "out/feats.scp")["a-1"], zscore(frames[speech_mask]), atol=1e-4)


def test_silent_recording_moves_to_no_speech(data):
    assert read_fields(data / "out/no_speech") == [["b-1", "b"]]
    assert read_fields(data / "out/spk2gender") == [["a", "m"]]
