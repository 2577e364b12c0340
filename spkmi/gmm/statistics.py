"""The E step: Baum-Welch statistics for EM, MAP and the VAD, and the log-likelihood of each frame."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from spkmi.arrays import Floats, Ints, add_fields
from spkmi.gmm.model import DiagGmm
lazy from spkmi.kernels.compilation import allocate_aligned, as_kernel_input, round_up
lazy from spkmi.kernels.gmm_statistics import add_statistics, allocate_accumulators, fill_log_likelihoods
lazy from spkmi.kernels.gmm_tiles import TILE, allocate_tile

# A block of this many log-likelihoods fits the CPU cache.
_VALUES_PER_BLOCK = 1 << 17


@dataclass(frozen=True, eq=False)
class Statistics:
    """The sufficient statistics of a mixture on some frames. Those of several shards are added with +."""

    occupancy: Floats  # Σ posterior, of shape (components,)
    first_order: Floats  # Σ posterior · x, of shape (components, dim)
    second_order: Floats  # Σ posterior · x², of shape (components, dim)
    log_likelihood: float
    frame_count: int

    __add__ = add_fields

    @property
    def mean_log_likelihood(self) -> float:
        return self.log_likelihood / self.frame_count

    def compute_global_moments(self) -> tuple[Floats, Floats]:
        """Compute the mean and the variance of all frames, each of shape (dim,)."""
        total_occupancy = self.occupancy.sum()
        mean = self.first_order.sum(axis=0) / total_occupancy
        return mean, np.maximum(self.second_order.sum(axis=0) / total_occupancy - mean**2, 0)


def concatenate_frames(dim: int, matrices: Sequence[Floats]) -> tuple[Floats, Ints]:
    """Concatenate `matrices` of shape (frames, `dim`) into a kernel's input, and return it with their row bounds.

    The shapes are checked here because kernels do not check them.
    """
    for frames in matrices:
        if frames.ndim != 2 or frames.shape[1] != dim:
            raise ValueError(f"expected frames of shape (frames, {dim}), got {frames.shape}")
    bounds = np.array(list(accumulate(map(len, matrices), initial=0)))
    return as_kernel_input(matrices[0] if len(matrices) == 1 else np.concatenate(matrices)), bounds


class StatisticsAccumulator:
    """The E step of a stack of mixtures, each on separate frames. Its buffers are reused between iterations."""

    def __init__(
        self, matrices: Sequence[Floats], centers: Floats, component_count: int, *, with_second_order: bool = True
    ) -> None:
        """Store one of `matrices` (frames, dim) and one row of `centers` (mixtures, dim) for each mixture."""
        (mixture_count, dim), order_count = centers.shape, 1 + with_second_order
        self._frames, self._bounds = concatenate_frames(dim, matrices)
        self._centers, self._shape = centers, (mixture_count, order_count, component_count, dim + 1)
        self._buffers = allocate_tile(component_count, dim), allocate_accumulators(component_count, order_count, dim)

    def compute_centered_statistics(self, coefficients: Floats) -> Statistics:
        """Compute the statistics of frame − centre. The stacked `coefficients` must apply to frame − centre too."""
        sums = np.zeros(self._shape)
        log_likelihood = add_statistics(self._frames, self._bounds, self._centers, coefficients, *self._buffers, sums)
        first_order = sums[:, 0, :, :-1]
        second_order = sums[:, 1, :, :-1] if sums.shape[1] == 2 else np.full(first_order.shape, np.nan)
        return Statistics(sums[:, 0, :, -1], first_order, second_order, log_likelihood, len(self._frames))


def compute_statistics(gmm: DiagGmm, frames: Floats, *, with_second_order: bool = True) -> Statistics:
    """Compute the statistics of `gmm` on `frames` (frames, dim).

    Without `with_second_order` the second-order sums, which MAP does not need, are NaN.
    """
    accumulator = StatisticsAccumulator([frames], gmm.center[None], gmm.size, with_second_order=with_second_order)
    centered = accumulator.compute_centered_statistics(gmm.coefficients[None])
    occupancy, center = centered.occupancy[0], gmm.center.astype(np.float64)
    first_order = centered.first_order[0] + occupancy[:, None] * center
    second_order = centered.second_order[0] + center * (centered.first_order[0] + first_order)
    return Statistics(occupancy, first_order, second_order, centered.log_likelihood, len(frames))


def iter_log_likelihoods(bank: DiagGmm, frames: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yield each block's slice of `frames`, and its log-likelihoods under the stack `bank`: (models, block frames)."""
    frames, _ = concatenate_frames(bank.dim, [frames])
    block_length = round_up(_VALUES_PER_BLOCK // len(bank.weights) + 1, TILE)
    for start in range(0, len(frames), block_length):
        block = frames[start : start + block_length]
        values = allocate_aligned(len(bank.weights), round_up(len(block), TILE))
        fill_log_likelihoods(block, bank.center, bank.coefficients, allocate_tile(bank.size, bank.dim), values)
        yield slice(start, start + len(block)), values[:, : len(block)]


def compute_log_likelihoods(gmm: DiagGmm, frames: Floats) -> Floats:
    """Compute the log density of the single mixture `gmm` at each row of `frames`."""
    bank = DiagGmm(gmm.weights[None], gmm.means[None], gmm.variances[None])
    return np.concatenate([values[0] for _, values in iter_log_likelihoods(bank, frames)])
