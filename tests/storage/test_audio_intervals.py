import numpy as np
import pytest

from spkmi.storage.audio_intervals import compute_sample_intervals, find_overlaps


def has_overlap(first_samples, second_samples):
    return any(
        find_overlaps(
            {0: compute_sample_intervals(first_samples, 8000)}, {0: compute_sample_intervals(second_samples, 8000)}
        )
    )


def test_float_signal_overlaps_its_16_bit_copy(rng):
    samples = rng.normal(0, 1000, 8000).astype(np.float32)
    assert has_overlap(samples, np.rint(samples))


@pytest.mark.parametrize("std", [1000, 0.01])
def test_signal_overlaps_only_itself(rng, std):
    samples, other_samples = rng.normal(0, std, (2, 8000)).astype(np.float32)
    assert has_overlap(samples, samples.copy())
    assert not has_overlap(samples, other_samples)
