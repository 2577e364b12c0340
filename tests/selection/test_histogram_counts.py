from itertools import combinations

import numpy as np
import pytest

from spkmi.selection.binning import Binning
from spkmi.selection.histogram_counts import count_histograms


@pytest.mark.parametrize(
    ("dim", "bin_count", "frame_count"), [(1, 32, 50), (2, 5, 3000), (9, 32, 5000), (10, 7, 1025), (4, 256, 99)]
)
def test_count_histograms_counts_each_pair_once(rng, dim, bin_count, frame_count):
    bin_indices = rng.integers(bin_count, size=(frame_count, dim))
    binning = Binning(np.zeros(dim), np.ones(dim), bin_count)
    _, pair_counts = count_histograms(binning, bin_indices + 0.5, np.zeros(frame_count, int), 1)
    pairs = combinations(bin_indices.T, 2)
    expected = [np.bincount(x * bin_count + y, minlength=bin_count**2).tolist() for x, y in pairs]
    assert pair_counts.reshape(-1, bin_count**2).tolist() == expected
