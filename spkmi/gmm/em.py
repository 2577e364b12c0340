"""Maximum-likelihood estimation: the M step, and EM for a batch of small mixtures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spkmi.arrays import Floats
from spkmi.gmm.column_moments import compute_column_moments, replace_inflated_variance, replace_zero_variance
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import Statistics, StatisticsAccumulator

_MIN_OCCUPANCY = 1e-3


def fit_single_gaussian(frames: Floats) -> DiagGmm:
    mean, variance = compute_column_moments(frames)
    return DiagGmm(np.ones(1), mean[None], replace_zero_variance(variance, mean)[None])


def compute_variance_floor(statistics: Statistics, fraction: float, inlier_variance: Floats | float = 0.0) -> Floats:
    """Return `fraction` of each column's variance in `statistics`, or of `inlier_variance` if outliers inflate it."""
    mean, variance = statistics.compute_global_moments()
    return fraction * replace_zero_variance(replace_inflated_variance(variance, inlier_variance), mean)


def update_parameters(
    gmm: DiagGmm, statistics: Statistics, min_variance: Floats | float, max_variance: float = np.inf
) -> DiagGmm:
    """Run the M step of `gmm` on `statistics`, and clip the variances to [`min_variance`, `max_variance`].

    A component without frames retains its mean and variance, with almost no weight.
    """
    occupancy = np.maximum(statistics.occupancy, _MIN_OCCUPANCY)
    is_empty = (statistics.occupancy < _MIN_OCCUPANCY)[..., None]
    means = np.where(is_empty, gmm.means, statistics.first_order / occupancy[..., None])
    variances = np.where(is_empty, gmm.variances, statistics.second_order / occupancy[..., None] - means**2)
    weights = occupancy / occupancy.sum(axis=-1, keepdims=True)
    return DiagGmm(weights, means, np.clip(variances, min_variance, max_variance))


def run_batch_em(
    matrices: Sequence[Floats],
    gmms: DiagGmm,
    iteration_count: int,
    min_variance: Floats | float,
    max_variance: float = np.inf,
) -> DiagGmm:
    """Train each mixture of the stack `gmms` on the corresponding one of `matrices`, independently of the others.

    For small mixtures, one kernel call for each would cost more than its arithmetic.
    """
    assert len(matrices) == len(gmms.weights)
    centers = np.einsum("sc,scd->sd", gmms.weights, gmms.means).astype(np.float32)
    accumulator = StatisticsAccumulator(matrices, centers, gmms.size)
    gmms = replace(gmms, means=gmms.means - centers[:, None])
    for _ in range(iteration_count):
        statistics = accumulator.compute_centered_statistics(gmms.compute_coefficients(0.0))
        gmms = update_parameters(gmms, statistics, min_variance, max_variance)
    return replace(gmms, means=gmms.means + centers[:, None])
