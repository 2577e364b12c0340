"""Histogram bins for each column: uniform bins, or explicit edges for discrete, heavy-tailed and sparse columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.gmm.column_moments import compute_column_moments, compute_inlier_moments
from spkmi.settings import Settings, option

_SAMPLE_FRAME_COUNT = 1 << 14
# The bins follow a column's variance unless it exceeds the variance of the inliers by more than this factor.
_MAX_VARIANCE_RATIO = 1.3
# A quarter of a standard deviation holds at most 10% of a normal column, and 16% of a Laplace column.
_CONCENTRATED_FRACTION = 0.25
# A value with a higher relative frequency is a point mass, and gets a separate bin.
_POINT_MASS_FRACTION = 0.1
_MIN_REPEAT_COUNT = 4


@dataclass(frozen=True)
class HistogramOptions(Settings):
    num_bins: int = option(32, "histogram bins per feature", minimum=2, maximum=256)
    bin_range: float = option(4.0, "range of the bins on each side of the mean, in standard deviations", minimum=0.1)


def _ignore_overflow() -> np.errstate:
    """Suppress overflow warnings, because inliers or ranks set the bins of a column whose squares overflow."""
    return np.errstate(over="ignore", invalid="ignore")


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """The additive moments of each column, with a random sample of frames that shows its distribution."""

    frame_count: int
    mean: Floats  # (dim,)
    squared_deviations: Floats  # (dim,): Σ (x − mean)²
    sample: Floats  # (sampled frames, dim)

    @classmethod
    def from_frames(cls, frames: Floats, total_frame_count: int) -> ColumnMoments:
        """Compute the moments of `frames` (frames, dim), which are one shard of `total_frame_count` frames."""
        sample_size = min(len(frames), -(-len(frames) * _SAMPLE_FRAME_COUNT // total_frame_count))
        sample = frames[np.random.default_rng(0).choice(len(frames), sample_size, replace=False)]
        with _ignore_overflow():
            mean, variance = compute_column_moments(frames, frames.dtype)
            return cls(len(frames), mean, len(frames) * variance, sample)

    def __add__(self, other: ColumnMoments) -> ColumnMoments:
        with _ignore_overflow():
            count, difference = self.frame_count + other.frame_count, other.mean - self.mean
            mean = self.mean + difference * other.frame_count / count
            between_shards = difference**2 * self.frame_count * other.frame_count / count
            squared_deviations = self.squared_deviations + other.squared_deviations + between_shards
        return ColumnMoments(count, mean, squared_deviations, np.vstack([self.sample, other.sample]))

    def compute_robust_moments(self) -> tuple[Floats, Floats]:
        """Return each column's mean and standard deviation, or those of its inliers if outliers distort them."""
        variance = self.squared_deviations / self.frame_count
        inlier_mean, inlier_variance = compute_inlier_moments(self.sample)
        is_distorted = ~(variance <= _MAX_VARIANCE_RATIO * inlier_variance) & (inlier_variance > 0)
        std = np.sqrt(np.where(is_distorted, inlier_variance, variance))
        return np.where(is_distorted, inlier_mean, self.mean), std


@dataclass(frozen=True, eq=False)
class Binning:
    """Uniform bins around each column's mean, whose end bins are unbounded. Columns in `edges` use those instead."""

    lower_bound: Floats  # (dim,)
    inverse_width: Floats  # (dim,): bins per unit of the column
    bin_count: int
    edges: Mapping[int, Floats] = field(default_factory=dict)  # by column: the lower edge of each bin but the first

    @classmethod
    def from_moments(cls, moments: ColumnMoments, options: HistogramOptions) -> Binning:
        with _ignore_overflow():
            mean, std = moments.compute_robust_moments()
            edges = {
                column: column_edges
                for column, values in enumerate(moments.sample.T)
                if (column_edges := _find_nonuniform_edges(values, std[column], options)) is not None
            }
        radius = options.bin_range * np.where(np.isfinite(std) & (std > 0), std, 1)
        return cls(np.nan_to_num(mean) - radius, options.num_bins / (2 * radius), options.num_bins, edges)

    @property
    def dim(self) -> int:
        return len(self.lower_bound)


def _find_nonuniform_edges(sample: Floats, std: float, options: HistogramOptions) -> Floats | None:
    """Return the lower edge of each bin but the first for one column's `sample`, or None if uniform bins suit it."""
    values, counts = np.unique(sample, return_counts=True)
    if len(values) == 1:
        return None
    if len(values) <= min(options.num_bins, len(sample) / _MIN_REPEAT_COUNT):
        return values[1:]
    if 0 < std < np.inf and not _is_concentrated(np.repeat(values, counts), std):
        return None

    modes = np.argsort(-counts, kind="stable")[: options.num_bins // 4]
    point_masses = modes[counts[modes] > max(_POINT_MASS_FRACTION * len(sample), _MIN_REPEAT_COUNT)]
    counts[point_masses] = 0
    quantile_indices = _find_normal_quantiles(counts, options.num_bins - 2 * len(point_masses), options.bin_range)
    edge_indices = [*_move_edges_to_gaps(values, quantile_indices), *point_masses, *(point_masses + 1)]
    return values[np.unique(np.clip(edge_indices, 1, len(values) - 1))]


def _is_concentrated(sorted_values: Floats, std: float) -> bool:
    """Return whether too many of `sorted_values` lie within a quarter of `std`, allowing for sampling error."""
    max_count = int(_CONCENTRATED_FRACTION * len(sorted_values) + np.sqrt(len(sorted_values)))
    return bool((sorted_values[max_count:] - sorted_values[:-max_count] < std / 4).any())


def _find_normal_quantiles(counts: Ints, bin_count: int, bin_range: float) -> Ints:
    """Return the indices that split `counts` into the fractions that `bin_count` uniform bins of a normal column hold.

    A monotonic map such as exp(x) then leaves a column's estimated information unchanged.
    """
    fractions = [NormalDist().cdf(edge) for edge in np.linspace(-bin_range, bin_range, bin_count + 1)[1:-1]]
    return np.unique(np.searchsorted(counts.cumsum(), np.multiply(fractions, counts.sum()), "right"))


def _move_edges_to_gaps(values: Floats, edge_indices: Ints) -> list[int]:
    """Move each of `edge_indices` into the sorted `values` to a nearby gap between clusters, if there is one."""
    bounds = np.minimum([0, *(edge_indices[:-1] + edge_indices[1:]) // 2, len(values)], len(values) - 1)
    moved_indices = []
    for index, (first, last) in zip(edge_indices, pairwise(bounds), strict=True):
        gaps = np.diff(values[first : last + 1])
        has_gap = len(gaps) > 0 and gaps.max() > gaps.sum() / 4
        moved_indices.append(first + 1 + gaps.argmax() if has_gap else index)
    return moved_indices
