import numpy as np
import pytest
from disturbances import SAMPLE_RATE, make_colored_noise
from scipy.signal import stft
from support import synthesize_speech

from spkmi.dsp.stationary_noise import NoiseEstimate


@pytest.fixture
def clean_samples():
    return 0.3 * synthesize_speech(8).astype(np.float32)


@pytest.fixture
def noisy_samples(clean_samples, rng):
    noise = 0.5 * clean_samples.std() * make_colored_noise(len(clean_samples), 1, rng)
    return (clean_samples + noise).astype(np.float32)


def measure_floor_db(samples):
    return 10 * np.log10(np.percentile(np.abs(stft(samples, nperseg=64)[2][2:-1]) ** 2, 10, axis=1))


def test_impostor_weight_is_zero_only_without_noise(clean_samples, noisy_samples):
    assert NoiseEstimate.from_samples(clean_samples, SAMPLE_RATE).impostor_weight == 0
    assert NoiseEstimate.from_samples(noisy_samples, SAMPLE_RATE).impostor_weight > 0


def test_synthetic_impostors_share_noise_floor(noisy_samples):
    for impostor in NoiseEstimate.from_samples(noisy_samples, SAMPLE_RATE).synthesize_impostors():
        assert abs(np.mean(measure_floor_db(impostor) - measure_floor_db(noisy_samples))) < 1.5
