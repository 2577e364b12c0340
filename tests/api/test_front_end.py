import numpy as np
import pytest
import soundfile
from support import read_scp, synthesize_speech, write_audio_directory

import spkmi as api


def test_read_audio_matches_soundfile(tmp_path):
    path = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech()}) / "a-1.wav"
    np.testing.assert_equal(api.read_audio(path), soundfile.read(path))


def test_front_end_matches_commands(spkmi, tmp_path):
    data = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech(3, 16000) + 900}, 16000)
    spkmi("make_feats", "--num-ceps", 12, data, data)
    spkmi("compute_vad", data)
    spkmi("normalize_feats", data, tmp_path / "norm")
    front_end = api.FrontEnd(num_ceps=12)
    features = front_end.features(*api.read_audio(data / "a-1.wav"))
    frames = api.cmvn(features[api.detect_speech(features, front_end)])
    np.testing.assert_array_equal(frames, read_scp(tmp_path / "norm/feats.scp")["a-1"])
    assert front_end.names[12] == "E" and api.detect_speech(features, energy_column=12).sum() == len(frames)


@pytest.mark.parametrize("shape", [(1, -1), (-1, 1), (1, 1, -1)])
def test_front_end_accepts_channel_axis(shape):
    samples, front_end = synthesize_speech() / 32768, api.FrontEnd()
    np.testing.assert_array_equal(front_end.features(samples.reshape(shape), 8000), front_end.features(samples, 8000))
