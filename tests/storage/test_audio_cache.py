from unittest.mock import Mock

import numpy as np
import soundfile
from support import read_scp, synthesize_speech, write_audio_directory

from spkmi.storage import audio_cache, recordings


def enable_cache(monkeypatch, directory):
    directory.mkdir()
    monkeypatch.setenv("SPKMI_AUDIO_CACHE", str(directory))


def spy_on_function(monkeypatch, module, name):
    spy = Mock(wraps=getattr(module, name))
    monkeypatch.setattr(module, name, spy)
    return spy


def make_features(spkmi, data, name, *options):
    spkmi("make_feats", *options, data, data.parent / name)
    return read_scp(data.parent / name / "feats.scp")


def test_audio_is_decoded_again_only_after_change(spkmi, tmp_path, monkeypatch):
    data = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech(3), "b-1": synthesize_speech(3, voice=1)})
    expected = make_features(spkmi, data, "uncached")
    enable_cache(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr(audio_cache, "_SECONDS_PER_FILE", -1)
    monkeypatch.setattr(audio_cache, "MAX_CACHE_BYTES", 1 << 20)
    decode = spy_on_function(monkeypatch, recordings, "read_spooled_recording")
    for name in ("first", "second"):
        np.testing.assert_equal(make_features(spkmi, data, name), expected)
    assert decode.call_count == 2
    soundfile.write(data / "a-1.wav", synthesize_speech(2), 8000)
    assert len(make_features(spkmi, data, "third")["a-1"]) < 250
    assert decode.call_count == 3


def test_audio_is_denoised_once_for_each_distinct_result(spkmi, tmp_path, monkeypatch):
    with_tone = synthesize_speech(9, voice=1).copy()
    with_tone[8000:16000] = 5000 * np.sin(0.8 * np.arange(8000))
    # This offset is removed only for an extractor that is sensitive to DC.
    with_offset = synthesize_speech(9, voice=2) + round(0.1 * synthesize_speech(9, voice=2).std())
    data = write_audio_directory(tmp_path / "data", {"a-1": synthesize_speech(9), "b-1": with_tone, "c-1": with_offset})
    expected = make_features(spkmi, data, "uncached")
    expected_low = make_features(spkmi, data, "uncached_low", "--low-freq", 20)

    enable_cache(monkeypatch, tmp_path / "cache")
    monkeypatch.setattr(audio_cache, "_SECONDS_PER_FILE", -1)
    monkeypatch.setattr(audio_cache, "MAX_CACHE_BYTES", 1 << 22)
    denoise = spy_on_function(monkeypatch, audio_cache, "denoise_samples")
    for name in ("first", "second"):
        np.testing.assert_equal(make_features(spkmi, data, name), expected)
        np.testing.assert_equal(make_features(spkmi, data, f"{name}_low", "--low-freq", 20), expected_low)
        assert denoise.call_count == 3 + 1
