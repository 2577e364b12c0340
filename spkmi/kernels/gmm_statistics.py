"""Kernels for GMM log-likelihoods, posterior entropies and Baum-Welch statistics."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from spkmi.arrays import Floats, Ints
from spkmi.kernels.compilation import (
    CACHE_LINE,
    allocate_aligned,
    cache_per_thread,
    compile_inline,
    compile_kernel,
    round_up,
)
from spkmi.kernels.gmm_tiles import TILE, Tile, compute_log_densities, exponentiate_rows, load_tile, sum_lane_range
from spkmi.kernels.simd import HAS_AVX512, Vector, exp, fill, load, load_first, log, store, to_bitmask

# Relative to the frame's most likely component.
_MIN_POSTERIOR = 1e-6
_LANES_PER_MASK, _MAX_LINES = (TILE, 4) if HAS_AVX512 else (8, 2)
_TWO_LINES, _FOUR_LINES = 2 * CACHE_LINE, 4 * CACHE_LINE
_FRAMES_PER_FLOAT32_SUM = 64 * TILE

Moments = tuple[Vector, Vector]


@compile_kernel
def fill_log_likelihoods(frames: Floats, center: Floats, coefficients: Floats, tile: Tile, results: Floats) -> None:
    """Compute the log-likelihoods of `frames` for a stack of mixtures, into `results` (mixtures, padded frames)."""
    for start in range(0, len(frames), TILE):
        load_tile(frames[start:], center, tile)
        for m in range(len(coefficients)):
            peak = compute_log_densities(coefficients[m], tile)
            store(results, (m, start), peak + log(exponentiate_rows(tile.densities, coefficients.shape[1], peak)))


@compile_kernel
def compute_entropies(log_likelihoods: Floats, nats: Floats) -> None:
    """Compute the entropy of each frame's posterior over equally likely models, as ln Σw − Σ w ln w / Σw.

    `log_likelihoods` has shape (models, frames). The result `nats` is padded to a multiple of TILE.
    """
    model_count, count = log_likelihoods.shape
    for start in range(0, count, TILE):
        peak, total, weighted = fill(-3e38, TILE), fill(0, TILE), fill(0, TILE)
        for m in range(model_count):
            peak = max(peak, load_first(log_likelihoods, (m, start), count - start, TILE))
        for m in range(model_count):
            log_weight = load_first(log_likelihoods, (m, start), count - start, TILE) - peak
            weight = exp(log_weight)
            total += weight
            weighted += weight * log_weight
        store(nats, (start,), log(total) - weighted / total)


class Accumulators(NamedTuple):
    """The buffers of the E step."""

    active_masks: Ints  # for each component, a bit for each frame in which its posterior is not negligible
    partial_sums: Floats  # components × orders × (y, 1, 0, …): float32 sums, not yet added to the totals


@cache_per_thread
def allocate_accumulators(component_count: int, order_count: int, dim: int) -> Accumulators:
    return Accumulators(
        np.zeros(component_count, np.uint64), allocate_aligned(component_count, order_count, round_up(dim + 1))
    )


@compile_inline
def _find_active_frames(tile: Tile, count: int, total: Vector, active_masks: Ints) -> None:
    """Normalise the densities in `tile` to posteriors, and fill all `active_masks` before a branch reads them."""
    valid_lanes, scales = ~np.uint64(0) >> np.uint64(TILE - count), 1 / total
    for c in range(len(active_masks)):
        mask = np.uint64(0)
        for t in range(0, TILE, _LANES_PER_MASK):
            mask |= to_bitmask(load(tile.densities, (c, t), _LANES_PER_MASK) > _MIN_POSTERIOR) << np.uint64(t)
        active_masks[c] = mask & valid_lanes
        store(tile.densities, (c, 0), load(tile.densities, (c, 0), TILE) * scales)


@compile_inline
def _add_frame_pair(moments: Moments, rows: Floats, posteriors: Floats, t: int, u: int, d: int) -> Moments:
    """Add the frames `t` and `u` of `rows` to `moments`. Two at a time halve the dependency chain of additions."""
    first, second = moments
    y, z = load(rows, (t, d), first), load(rows, (u, d), first)
    weighted_y, weighted_z = y * posteriors[t], z * posteriors[u % np.uint64(TILE)]
    return first + (weighted_y + weighted_z), second + (weighted_y * y + weighted_z * z)


@compile_inline
def _add_moments(moments: Moments, sums: Floats, c: int, d: int) -> None:
    first, second = moments
    store(sums, (c, 0, d), load(sums, (c, 0, d), first) + first)
    if sums.shape[1] == 2:
        store(sums, (c, 1, d), load(sums, (c, 1, d), second) + second)


@compile_inline
def _accumulate_block(tile: Tile, d: int, zero: Vector, has_third_line: bool, accumulators: Accumulators) -> None:
    """Accumulate the first and second moments of as many columns from `d` as the vector `zero` has lanes.

    With `has_third_line`, one more cache line uses a separate vector, because LLVM keeps only vectors of 2^n lanes
    in registers.
    """
    active_masks, sums = accumulators
    for c in range(len(active_masks)):
        remaining, posteriors = active_masks[c], tile.densities[c]
        if not remaining:
            continue
        moments, third = (zero, zero), (fill(0, CACHE_LINE), fill(0, CACHE_LINE))
        while remaining:
            # An empty mask selects the row of zeros.
            t, remaining = trailing_zeros(remaining), remaining & remaining - np.uint64(1)
            u, remaining = trailing_zeros(remaining), remaining & remaining - np.uint64(1)
            moments = _add_frame_pair(moments, tile.rows, posteriors, t, u, d)
            if has_third_line:
                third = _add_frame_pair(third, tile.rows, posteriors, t, u, d + _TWO_LINES)
        _add_moments(moments, sums, c, d)
        if has_third_line:
            _add_moments(third, sums, c, d + _TWO_LINES)


@compile_inline
def _accumulate_columns(tile: Tile, width: int, accumulators: Accumulators) -> None:
    """Accumulate `width` columns, as many at once as fit in registers, because each pass reads all active frames."""
    d = 0
    while d < width:
        line_count = min(-(-(width - d) // CACHE_LINE), _MAX_LINES)
        if line_count == 4:
            _accumulate_block(tile, d, fill(0, _FOUR_LINES), False, accumulators)
        elif line_count == 3:
            _accumulate_block(tile, d, fill(0, _TWO_LINES), True, accumulators)
        elif line_count == 2:
            _accumulate_block(tile, d, fill(0, _TWO_LINES), False, accumulators)
        else:
            _accumulate_block(tile, d, fill(0, CACHE_LINE), False, accumulators)
        d += line_count * CACHE_LINE


@compile_kernel
def add_statistics(
    frames: Floats,
    bounds: Ints,
    centers: Floats,
    coefficients: Floats,
    tile: Tile,
    accumulators: Accumulators,
    sums: Floats,
) -> float:
    """Run the E step of a stack of mixtures, each on the `frames` between its `bounds`. Return the log-likelihood.

    The statistics are added to `sums`, of shape (mixtures, moment orders, components, dim + 1).
    """
    _, order_count, component_count, width = sums.shape
    log_likelihood, partial_sums = 0.0, accumulators.partial_sums
    for m in range(len(sums)):
        for first in range(bounds[m], bounds[m + 1], _FRAMES_PER_FLOAT32_SUM):
            end = min(first + _FRAMES_PER_FLOAT32_SUM, bounds[m + 1])
            for start in range(first, end, TILE):
                count = load_tile(frames[start:end], centers[m], tile)
                peak = compute_log_densities(coefficients[m], tile)
                total = exponentiate_rows(tile.densities, component_count, peak)
                log_likelihood += sum_lane_range(peak + log(total), 0, count, tile)
                _find_active_frames(tile, count, total, accumulators.active_masks)
                _accumulate_columns(tile, width, accumulators)
            for c in range(component_count):
                for order in range(order_count):
                    for d in range(width):
                        sums[m, order, c, d] += partial_sums[c, order, d]
                        partial_sums[c, order, d] = 0
    return log_likelihood
