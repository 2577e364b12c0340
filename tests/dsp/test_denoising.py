import numpy as np
import pytest
from disturbances import ADDITIVE_DISTURBANCES, SAMPLE_RATE
from support import synthesize_speech

from spkmi.dsp.denoising import denoise_samples


def measure_error_db(actual, expected):
    return 10 * np.log10(np.mean((actual - expected) ** 2) / np.mean(expected**2))


@pytest.mark.parametrize("sample_rate", [8000, 16000, 22050])
def test_clean_speech_is_unchanged(sample_rate):
    for voice in range(6):
        samples = synthesize_speech(4, sample_rate, voice).astype(np.float32)
        assert denoise_samples(samples, sample_rate, True).samples is samples


@pytest.mark.parametrize("disturbance", ADDITIVE_DISTURBANCES)
def test_additive_disturbance_is_removed(disturbance, rng):
    expected = 0.3 * synthesize_speech(8).astype(np.float32)
    disturbed = ADDITIVE_DISTURBANCES[disturbance](expected, rng).astype(np.float32)
    assert measure_error_db(disturbed, expected) > -11
    assert measure_error_db(denoise_samples(disturbed, SAMPLE_RATE, True).samples, expected) < -17


@pytest.mark.parametrize("length", [0, 1, 9, 255, 257, 500, 13_000])
def test_any_length_gives_finite_samples(length, rng):
    signals = np.zeros(length), np.full(length, 700), rng.normal(0, 100, length), 3e6 * np.sin(np.arange(length))
    for samples in signals:
        denoised = denoise_samples(samples.astype(np.float32), SAMPLE_RATE, True).samples
        assert len(denoised) == length
        assert np.isfinite(denoised).all()
