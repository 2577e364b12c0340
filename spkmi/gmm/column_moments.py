"""The mean and the variance of each column of a frame matrix, and their outlier-robust estimates."""

import numpy as np
from numpy.typing import DTypeLike

from spkmi.arrays import Floats, Ints
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.frames import add_moments

# A variance above this multiple of the inliers' variance is attributed to outliers.
_MAX_VARIANCE_INFLATION = 4


def compute_utterance_moments(frames: Floats, bounds: Ints) -> tuple[Floats, Floats]:
    """Compute the means and variances (utterances, dim) of the non-empty row ranges of `frames` between `bounds`."""
    first_frames, frame_counts = frames[bounds[:-1]], np.diff(bounds)[:, None]
    sums, squares = np.zeros((2, *first_frames.shape))
    add_moments(frames, bounds, sums, squares)
    offsets = sums / frame_counts
    return first_frames + offsets, squares / frame_counts - offsets**2


def compute_column_moments(frames: Floats, dtype: DTypeLike = np.float32) -> tuple[Floats, Floats]:
    """Compute the mean and the variance of each column of `frames`, after conversion to `dtype`."""
    (mean,), (variance,) = compute_utterance_moments(as_kernel_input(frames, dtype), np.array([0, len(frames)]))
    return mean, variance


def replace_zero_variance(variance: Floats, mean: Floats) -> Floats:
    """Set `variance` to 1 where it is below the float32 precision of `mean`.

    A constant column then favours no Gaussian.
    """
    return np.where(variance > 1e-14 * mean**2 + 1e-30, variance, 1.0)


def replace_inflated_variance(variance: Floats, inlier_variance: Floats | float) -> Floats:
    """Replace `variance` by `inlier_variance` where outliers dominate it.

    A column whose inliers are all equal is sparse, and is left unchanged.
    """
    is_inflated = (inlier_variance > 0) & (variance > _MAX_VARIANCE_INFLATION * inlier_variance)
    return np.where(is_inflated, inlier_variance, variance)


def _compute_outlier_fences(sample: Floats) -> tuple[Floats, Floats]:
    """Compute robust bounds for each column of `sample`. For a normal column they are ±14 standard deviations."""
    margin = -(-len(sample) // 50) if len(sample) > 3 else 0
    low, high = np.sort(sample.T)[:, [margin, -1 - margin]].T.astype(float)
    return low - 3 * (high - low), high + 3 * (high - low)


def compute_inlier_moments(sample: Floats) -> tuple[Floats, Floats]:
    """Compute the mean and the variance of each column of `sample` without its outliers."""
    low, high = _compute_outlier_fences(sample)
    is_inlier = (sample >= low) & (sample <= high)
    return sample.mean(axis=0, dtype=float, where=is_inlier), sample.var(axis=0, dtype=float, where=is_inlier)


def clip_outliers(sample: Floats) -> Floats:
    """Clip each column of `sample` to the range of its inliers. A mostly constant column is left unchanged."""
    low, high = _compute_outlier_fences(sample)
    is_inlier = ((sample >= low) & (sample <= high)) | (low == high)
    return sample.clip(
        sample.min(axis=0, where=is_inlier, initial=np.inf), sample.max(axis=0, where=is_inlier, initial=-np.inf)
    )


def compute_quantile_fences(sample: Floats) -> tuple[Floats, Floats]:
    """Compute bounds for clipping the heavy tails of each column of `sample`.

    They are ±3.3 standard deviations for a normal column, and infinite for a mostly constant one.
    """
    low, high = np.sort(sample.T)[:, [len(sample) // 10, -1 - len(sample) // 10]].T
    margin = np.where(high > low, 0.8 * (high - low), np.inf).astype(sample.dtype)
    return low - margin, high + margin
