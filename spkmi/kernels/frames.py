"""Kernels over feature frames, for column selection, normalisation and the VAD."""

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.kernels.compilation import compile_inline, compile_kernel


@compile_kernel
def take_columns(frames: Floats, columns: Ints, selected: Floats) -> None:
    for t in range(len(frames)):
        for index in range(len(columns)):
            selected[t, index] = frames[t, columns[index]]


@compile_kernel
def add_moments(frames: Floats, bounds: Ints, sums: Floats, squares: Floats) -> None:
    """Accumulate `sums` and `squares` of each utterance between `bounds`.

    They are taken about its first frame, so that a large mean causes no cancellation in the variance.
    """
    for utterance in range(len(sums)):
        origin, utterance_sums, utterance_squares = frames[bounds[utterance]], sums[utterance], squares[utterance]
        for t in range(bounds[utterance], bounds[utterance + 1]):
            frame = frames[t]
            for d in range(len(frame)):
                difference = np.float64(frame[d]) - origin[d]
                utterance_sums[d] += difference
                utterance_squares[d] += difference * difference


@compile_kernel
def list_pair_starts(mask: Bools, short_lag: int, long_lag: int, pair_starts: Ints) -> int:
    """Write the usable frames of `mask` to `pair_starts`, and return their count.

    Frame t is usable if `mask` has t, t + `short_lag`, t + `long_lag` and most frames in between.
    """
    count, span_count = 0, 0
    for end in range(len(mask)):
        span_count += mask[end]
        start = end - long_lag
        if start >= 0:
            pair_starts[count] = start
            count += span_count > 0.6 * (long_lag + 1) and mask[start] and mask[start + short_lag] and mask[end]
            span_count -= mask[start]
    return count


@compile_inline
def _compute_squared_distance(earlier: Floats, later: Floats, remove_level: bool) -> float:
    total, squares = 0.0, 0.0
    for d in range(len(earlier)):
        difference = np.float64(later[d] - earlier[d])
        total += difference
        squares += difference * difference
    return squares - remove_level * total * total / len(earlier)


@compile_kernel
def compute_mean_distances(
    features: Floats, column_count: int, remove_level: bool, pair_starts: Ints, short_lag: int, long_lag: int
) -> tuple[float, float]:
    """Return the mean squared distances from `pair_starts` at `short_lag` and `long_lag`, in `column_count` columns.

    With `remove_level`, a change that is common to all those columns does not count.
    """
    short_total, long_total = 0.0, 0.0
    for start in pair_starts:
        short_total += _compute_squared_distance(
            features[start, :column_count], features[start + short_lag], remove_level
        )
        long_total += _compute_squared_distance(
            features[start, :column_count], features[start + long_lag], remove_level
        )
    return short_total / len(pair_starts), long_total / len(pair_starts)


@compile_kernel
def map_sliding_ranks(frames: Floats, quantiles: Floats, ranks: Ints, result: Floats) -> None:
    """Map each value's rank in its window through `quantiles`, which has half-integer ranks for ties."""
    count, dim = frames.shape
    window_size = (len(quantiles) + 1) // 2
    for t in range(count):
        start = min(max(t - window_size // 2, 0), count - window_size)
        ranks[:] = window_size - 1
        for neighbor in range(start, start + window_size):
            for d in range(dim):
                ranks[d] += np.int32(frames[neighbor, d] < frames[t, d]) - np.int32(frames[neighbor, d] > frames[t, d])
        for d in range(dim):
            result[t, d] = quantiles[ranks[d]]
