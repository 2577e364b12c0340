import numpy as np
import pytest
from disturbances import CONCATENATED_DISTURBANCES, SAMPLE_RATE, make_colored_noise, make_non_speech_signals
from support import synthesize_speech

from spkmi.dsp.denoising import denoise_samples
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.vad import VadOptions, detect_speech

EXTRACTOR = CepstralExtractor(low_freq=20, high_freq=3900)
ENERGY_INDEX = 19


def make_speech(voice=0, seconds=8):
    return 0.3 * synthesize_speech(seconds, voice=voice).astype(np.float32)


def extract_speech_frames(samples, deviations=2):
    features = EXTRACTOR.compute_features(
        denoise_samples(samples.round().astype(np.float32), SAMPLE_RATE, True).samples
    )
    return features[detect_speech([features], ENERGY_INDEX, VadOptions(deviations), EXTRACTOR)[0]]


def test_vad_selects_loudest_mode(rng):
    modes = rng.integers(3, size=5000)
    energy = rng.normal(np.array([5, 11, 17])[modes], 0.7).astype(np.float32)
    (mask,) = detect_speech([energy[:, None]], 0, VadOptions())
    assert not mask[modes < 2].any()
    assert mask[modes == 2].mean() == pytest.approx(0.977, abs=0.015)


def test_digital_silence_has_no_speech():
    (mask,) = detect_speech([CepstralExtractor().compute_features(np.zeros(8000))], ENERGY_INDEX, VadOptions())
    assert not mask.any()


@pytest.mark.parametrize("disturbance", CONCATENATED_DISTURBANCES)
@pytest.mark.parametrize("deviations", [2, 4])
def test_concatenated_disturbance_does_not_change_speech_frames(disturbance, deviations, rng):
    samples = make_speech(1)
    expected = extract_speech_frames(samples, deviations)
    actual = extract_speech_frames(CONCATENATED_DISTURBANCES[disturbance](samples, rng), deviations)
    assert len(actual) == pytest.approx(len(expected), rel=0.06)
    assert np.abs((actual.mean(axis=0) - expected.mean(axis=0)) / expected.std(axis=0)).max() < 0.1


@pytest.mark.parametrize("signal", make_non_speech_signals(np.random.default_rng(0)))
def test_non_speech_audio_has_no_speech_frames(signal, rng):
    assert not len(extract_speech_frames(make_non_speech_signals(rng)[signal], 4))


def test_short_speech_is_detected():
    for voice in range(8):
        assert len(extract_speech_frames(make_speech(voice, 1.5)))


def test_noisy_speech_is_detected(rng):
    for voice in range(8):
        samples = make_speech(voice)
        noise = 0.5 * samples.std() * make_colored_noise(len(samples), 1, rng)
        assert len(extract_speech_frames(samples + noise)) > 100


def test_vad_excludes_silence_without_extractor(rng):
    energy = EXTRACTOR.compute_features(make_speech())[:, ENERGY_INDEX, None]
    padded = np.vstack([energy, np.full((3000, 1), -15.9, np.float32)])
    dithered = np.vstack([energy, rng.normal(3, 0.1, (3000, 1)).astype(np.float32)])
    expected, *masks = detect_speech([energy, padded, dithered], 0, VadOptions())
    for mask in masks:
        assert np.mean(mask[: len(energy)] == expected) > 0.98
        assert not mask[len(energy) :].any()
