"""Operations on masks and sequences. On a short recording, call overhead would dominate NumPy's general versions."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from spkmi.arrays import Bools, Floats


def find_runs(mask: Bools, min_length: int = 1) -> list[tuple[int, int]]:
    """Return the start and end index of each run of at least `min_length` true values in `mask`."""
    if np.count_nonzero(mask) < min_length:
        return []
    padded_mask = np.concatenate([[False], mask, [False]])
    edges = np.flatnonzero(padded_mask[1:] != padded_mask[:-1]).reshape(-1, 2)
    return [(start, end) for start, end in edges[edges[:, 1] - edges[:, 0] >= min_length].tolist()]


def mask_long_runs(mask: Bools, min_length: int, before: int = 0, after: int = 0) -> Bools:
    """Return a mask of the runs of at least `min_length` in `mask`, extended by the margins `before` and `after`."""
    result = np.zeros(len(mask), bool)
    for start, end in find_runs(mask, min_length):
        result[max(start - before, 0) : end + after] = True
    return result


def compute_quantile(values: Floats, fraction: float) -> float:
    index = int(fraction * (len(values) - 1))
    return float(np.partition(values, index)[index])


def compute_moving_sums(values: NDArray[Any], width: int) -> NDArray[Any]:
    """Return the sum of each complete window of `width` along the first axis of `values`."""
    cumulative_sums = np.cumsum(values, axis=0, dtype=np.result_type(values, float))
    return np.concatenate([cumulative_sums[width - 1 : width], cumulative_sums[width:] - cumulative_sums[:-width]])
