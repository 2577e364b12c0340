from dataclasses import replace

import numpy as np
import pytest
import soundfile
from scipy.signal import resample_poly
from support import synthesize_speech

from spkmi.dsp.augmentation import Augmentation
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.frontend.normalization import NORMALIZATION_METHODS
from spkmi.frontend.vad import VadOptions, detect_speech
from spkmi.io import spool
from spkmi.io.audio import Audio, read_audio, read_spooled_audio
from spkmi.pipeline import feature_extraction
from spkmi.pipeline.feature_extraction import Waveform, extract_features, transform_blocks

EXTRACTOR = CepstralExtractor()
SPEECH_SPEC = FeatureSpec.from_extractor(EXTRACTOR, VadOptions(), "cmvn")


def make_waveform(seconds, name=""):
    return Waveform(Audio(synthesize_speech(seconds).astype(np.float32), 8000), name, denoise=False)


def use_small_blocks(monkeypatch):
    """Make audio of more than 3 s take the block path, with several blocks at each stage."""
    monkeypatch.setattr(feature_extraction, "_MAX_IN_MEMORY_SECONDS", 3)
    monkeypatch.setattr(feature_extraction, "_BLOCK_SECONDS", 2)
    monkeypatch.setattr(feature_extraction, "FRAMES_PER_BLOCK", 170)
    monkeypatch.setattr(feature_extraction, "_MAX_NORMALIZED_VALUES", 5000)
    monkeypatch.setattr(spool, "MAX_MEMORY_BYTES", 1000)


@pytest.mark.parametrize(("method", "tolerance"), [("cmvn", 2e-3), ("warp", 0.02)])
def test_block_path_matches_in_memory_computation(monkeypatch, tmp_path, method, tolerance):
    use_small_blocks(monkeypatch)
    soundfile.write(path := tmp_path / "long.flac", resample_poly(synthesize_speech(9.3) / 40000, 441, 80), 44100)
    features = EXTRACTOR.compute_features(read_audio(path).resample_to(8000).samples)
    (mask,) = detect_speech([features], 19, VadOptions(), EXTRACTOR)

    spec = replace(SPEECH_SPEC, normalized=method)
    (result,) = extract_features([Waveform(read_spooled_audio(path, None), denoise=False)], spec)
    actual = transform_blocks(result.frames, FeatureTransform(spec, tuple(range(5, 50))))
    assert isinstance(result.frames, spool.Spool)
    np.testing.assert_array_equal(result.speech_mask, mask)
    np.testing.assert_allclose(actual[:], NORMALIZATION_METHODS[method](features[mask])[:, 5:50], atol=tolerance)


def test_mixed_batch_matches_single_waveforms(monkeypatch):
    use_small_blocks(monkeypatch)
    silence = Waveform(Audio(np.zeros(50_000, np.float32), 8000))
    tiny = Waveform(Audio(np.ones(10, np.float32), 8000))
    waveforms = [make_waveform(1.5), make_waveform(5), tiny, silence, make_waveform(2.5)]
    results = list(extract_features(waveforms, SPEECH_SPEC))
    assert [bool(len(result.frames)) for result in results] == [True, True, False, False, True]
    for waveform, actual in zip(waveforms, results, strict=True):
        (expected,) = extract_features([waveform], SPEECH_SPEC)
        np.testing.assert_array_equal(actual.frames[:], expected.frames[:])


@pytest.mark.parametrize("seconds", [2, 5])
def test_spec_names_select_columns(monkeypatch, seconds):
    use_small_blocks(monkeypatch)
    (expected,) = extract_features([make_waveform(seconds)], SPEECH_SPEC)
    (actual,) = extract_features([make_waveform(seconds)], replace(SPEECH_SPEC, names=("d_c1", "c2")))
    np.testing.assert_array_equal(actual.frames[:], expected.frames[:][:, [20, 1]])


def test_block_path_applies_same_channel_filter(monkeypatch):
    spec, augmentation = FeatureSpec.from_extractor(EXTRACTOR), Augmentation(random_channel=True)
    (expected,) = extract_features([make_waveform(7, "a")], spec, augmentation)
    use_small_blocks(monkeypatch)
    (actual,) = extract_features([make_waveform(7, "a")], spec, augmentation)
    np.testing.assert_allclose(actual.frames[:], expected.frames[:], atol=0.05)  # a few samples round differently


def test_block_path_applies_same_speed(monkeypatch):
    spec, augmentation = FeatureSpec.from_extractor(EXTRACTOR), Augmentation(random_speed=True, random_room=True)

    def count_output_frames():
        results = extract_features([make_waveform(7, name) for name in "abs"], spec, augmentation)
        return [len(result.frames) for result in results]

    expected = count_output_frames()
    use_small_blocks(monkeypatch)
    assert len(set(expected)) == 3
    assert count_output_frames() == pytest.approx(expected, abs=1)


def test_analysis_samples_of_long_audio_have_bounded_length(monkeypatch):
    use_small_blocks(monkeypatch)
    monkeypatch.setattr(feature_extraction, "_ANALYSIS_SEGMENT_SECONDS", 1)
    waveform = make_waveform(7)
    samples = waveform.audio.samples
    np.testing.assert_array_equal(
        waveform.get_analysis_samples(EXTRACTOR, 8000), np.r_[samples[:8000], samples[-8000:]]
    )
