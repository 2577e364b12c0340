import numpy as np
import pytest
from scipy.signal import resample_poly

from spkmi.kernels.resampling import resample_signal


@pytest.mark.parametrize(("source_rate", "target_rate"), [(16000, 8000), (44100, 8000), (48000, 16000), (8001, 8000)])
@pytest.mark.parametrize("sample_count", [0, 1, 17, 5003])
def test_resampling_matches_scipy(rng, source_rate, target_rate, sample_count):
    samples = rng.normal(size=sample_count)
    expected = resample_poly(samples, target_rate, source_rate)
    np.testing.assert_allclose(resample_signal(samples, source_rate, target_rate), expected, atol=1e-6)
