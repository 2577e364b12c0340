"""The plausible range of each feature column, which separates outliers such as -9999 from valid heavy tails.

A `distance` is the absolute difference between a value and the median. The score check in validation/outliers.py uses
the same tail statistics.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spkmi.arrays import Floats

# A distance that is this many times the next smaller one is separated from the tail.
GAP_RATIO = 10.0
# Fewer values than this do not determine a tail.
MIN_TAIL_SIZE = 100
# The limit is at least this multiple of the 99th percentile distance: 31 standard deviations for a normal column.
_MIN_RADIUS_FACTOR = 12.0
# The log energies and cepstra of digital silence and of clicks are within this magnitude, and the sentinel -99 is not.
_ALWAYS_VALID_MAGNITUDE = 90.0
_FRAMES_PER_SEGMENT = 50


def _get_percentile(sorted_values: Floats, percent: int) -> float:
    return float(sorted_values[(len(sorted_values) - 1) * percent // 100])


def sort_positive(distances: Floats) -> Floats:
    """Return the positive `distances` in ascending order."""
    return np.sort(distances[distances > 0])


def compute_positive_median(distances: Floats) -> float:
    """Return the median of the positive `distances`, or 0. It gives a scale to values that mostly equal the median."""
    return _get_percentile(sort_positive(distances), 50) if distances.any() else 0.0


def compute_tail_growth(sorted_distances: Floats) -> float:
    """Return the 99th over the 90th percentile of `sorted_distances`: 1.6 for a normal tail, 10 for a Cauchy tail."""
    return _get_percentile(sorted_distances, 99) / _get_percentile(sorted_distances, 90)


def truncate_at_gap(sorted_distances: Floats, typical_distance: float, gap_ratio: float = GAP_RATIO) -> Floats:
    """Return `sorted_distances` up to the first increase by `gap_ratio` above `typical_distance`."""
    start = np.searchsorted(sorted_distances, typical_distance, "right")
    tail = np.append(typical_distance, sorted_distances[start:])
    gap_indices = np.flatnonzero(tail[1:] / gap_ratio > tail[:-1])
    return sorted_distances[: start + gap_indices[0]] if len(gap_indices) else sorted_distances


def _remove_sentinel_frames(frames: Floats) -> Floats:
    """Remove the repeated `frames` that have one large value in every column, because they can be the majority."""
    first_column = frames[:, 0]
    is_constant = (frames == first_column[:, None]).all(axis=1) & (abs(first_column) > _ALWAYS_VALID_MAGNITUDE)
    if frames.shape[1] < 3 or not is_constant.any():
        return frames
    values, counts = np.unique(first_column[is_constant], return_counts=True)
    return frames[~(is_constant & np.isin(first_column, values[counts > 1]))]


def _compute_typical_distances(distances: Floats) -> Floats:
    """Return the median over segments of the 90th percentile of `distances` (columns × frames), for each column.

    Values that make up a tenth of most segments are a mode of the distribution, however far they are from the median.
    """
    segments = np.array_split(distances, distances.shape[1] // _FRAMES_PER_SEGMENT + 1, axis=1)
    percentiles = [np.sort(segment)[:, (segment.shape[1] - 1) * 9 // 10] for segment in segments]
    medians = np.sort(percentiles, axis=0)[(len(percentiles) - 1) // 2]
    return np.array([median or compute_positive_median(row) for median, row in zip(medians, distances, strict=True)])


def _estimate_radius(tail: Floats) -> float:
    """Return the largest plausible distance, from `tail`, the sorted valid distances of a sample."""
    if not len(tail):
        return 0.0
    # Each factor of ten in the frame count multiplies the largest distance by at most the tail growth.
    return _get_percentile(tail, 99) * max(_MIN_RADIUS_FACTOR, compute_tail_growth(tail) ** 5)


def _estimate_upper_radii(offsets: Floats, typical_distances: Floats) -> Floats:
    """Return each column's largest plausible offset above its median, from signed `offsets` (columns × frames)."""
    tails = [
        truncate_at_gap(sort_positive(row), typical_distance)
        for row, typical_distance in zip(offsets, typical_distances, strict=True)
    ]
    radii = np.array([_estimate_radius(tail) for tail in tails])
    is_sparse = np.array([len(tail) < MIN_TAIL_SIZE for tail in tails])
    median_radius = np.median(radii[radii > 0]) if radii.any() else 0
    return np.where(is_sparse, np.maximum(radii, median_radius), radii)


@dataclass(frozen=True, eq=False)
class FeatureLimits:
    """The lowest and highest plausible value of each column."""

    low: Floats
    high: Floats
    max_outlier_fraction: float = 0.0  # of an utterance's values, for computations that are robust to a few outliers

    @classmethod
    def from_frames(cls, frames: Floats, max_frame_count: int) -> FeatureLimits:
        """Estimate the limits from a sample of `frames` (frames × columns) in utterance order, outliers included.

        `max_frame_count` is that of the longest utterance, because CMVN can scale one click to its square root.
        """
        valid_magnitudes = np.full(frames.shape[1], max(_ALWAYS_VALID_MAGNITUDE, np.sqrt(max_frame_count)))
        low, high = -valid_magnitudes, valid_magnitudes
        columns = np.ascontiguousarray(_remove_sentinel_frames(frames).T, float)
        if columns.size:
            medians = np.sort(columns)[:, columns.shape[1] // 2]
            offsets = columns - medians[:, None]
            typical_distances = _compute_typical_distances(abs(offsets))
            low = np.minimum(low, medians - _estimate_upper_radii(-offsets, typical_distances))
            high = np.maximum(high, medians + _estimate_upper_radii(offsets, typical_distances))
        max_float = np.finfo(np.float32).max
        return cls(np.maximum(low, -max_float).astype(np.float32), np.minimum(high, max_float).astype(np.float32))

    @cached_property
    def safe_magnitude(self) -> float:
        """The largest magnitude that is within the limits of every column."""
        return float(min(-self.low.max(), self.high.min()))

    def find_first_outlier(self, frames: Floats) -> tuple[int, int] | None:
        """Return the row and column of the first outlier in `frames`, or None within `max_outlier_fraction`."""
        is_outlier = (frames < self.low) | (frames > self.high)
        if np.count_nonzero(is_outlier) <= self.max_outlier_fraction * is_outlier.size:
            return None
        return divmod(int(is_outlier.argmax()), frames.shape[1])
