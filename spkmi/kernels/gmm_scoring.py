"""Kernels that score mean-adapted models on the top UBM components of each frame."""

from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.kernels.compilation import (
    CACHE_LINE,
    allocate_aligned,
    cache_per_thread,
    compile_inline,
    compile_kernel,
    round_up,
)
from spkmi.kernels.gmm_tiles import (
    BLOCK_LANES,
    TILE,
    Tile,
    compute_log_densities,
    exponentiate_rows,
    load_tile,
    sum_lane_range,
)
from spkmi.kernels.simd import Vector, add_adjacent_lanes, add_halves, as_bits, fill, load, log, prefetch, store, where

# The lanes of a dot product.
DOT_LANES = 8


class TopComponents(NamedTuple):
    """The top components of a block of tiles, which the scores of all models reuse."""

    rows: Floats  # tiles × frames × (y, 1, 0, …)
    indices: Ints  # tiles × top × frames
    log_posteriors: Floats  # tiles × (top + 1) × frames; the last row is for the sum of the other components


@cache_per_thread
def allocate_top_components(dim: int, top: int) -> TopComponents:
    """Allocate a block for `top` components and `dim` features that fits in the CPU cache beside one model."""
    width = round_up(dim + 1, DOT_LANES)
    tile_count = 1 + (1 << 17) // (TILE * (width + 2 * top))
    return TopComponents(
        allocate_aligned(tile_count, TILE, width),
        allocate_aligned(tile_count, top, TILE, dtype=np.int32),
        allocate_aligned(tile_count, top + 1, TILE),
    )


@compile_inline
def _make_sort_key(densities: Floats, c: int, t: int, mask: int) -> Vector:
    """Return the bits of `densities`, which sort as positive floats do, with component `c` in the bits of `mask`."""
    return as_bits(load(densities, (c, t), BLOCK_LANES)) & ~mask | c


@compile_inline
def _find_top_components(densities: Floats, component_count: int, indices: Ints, selected: Floats) -> None:
    """Write each frame's top components to `indices`, and their densities and the remaining sum to `selected`."""
    top, mask = len(indices), 3
    while mask < component_count - 1:
        mask = 2 * mask + 1
    # The rows that pad the last four must rank below every component.
    for c in range(component_count, len(densities)):
        store(densities, (c, 0), fill(0, TILE))
    for t in range(0, TILE, BLOCK_LANES):
        for k in range(top):
            store(indices, (k, t), as_bits(fill(0, BLOCK_LANES)))
        for c in range(0, component_count, 4):
            k0, k1 = _make_sort_key(densities, c, t, mask), _make_sort_key(densities, c + 1, t, mask)
            k2, k3 = _make_sort_key(densities, c + 2, t, mask), _make_sort_key(densities, c + 3, t, mask)
            for k in range(top):
                key = load(indices, (k, t), BLOCK_LANES)
                key, k0 = max(key, k0), min(key, k0)
                key, k1 = max(key, k1), min(key, k1)
                key, k2 = max(key, k2), min(key, k2)
                key, k3 = max(key, k3), min(key, k3)
                store(indices, (k, t), key)
    for k in range(top):
        store(indices, (k, 0), min(load(indices, (k, 0), TILE) & mask, component_count - 1))  # even after an overflow
        for t in range(TILE):
            index = np.uint32(indices[k, t]), t
            selected[k, t], densities[index] = densities[index], 0
    # Summed again, because the total minus the top densities would lose all precision.
    remainder = fill(0, TILE)
    for c in range(component_count):
        remainder += load(densities, (c, 0), TILE)
    store(selected, (top, 0), remainder)


@compile_inline
def _select_components(
    frames: Floats, center: Floats, coefficients: Floats, tile: Tile, selection: TopComponents
) -> None:
    (rows, indices, log_posteriors), component_count = selection, len(coefficients)
    for tile_index in range(-(-len(frames) // TILE)):
        load_tile(frames[tile_index * TILE :], center, tile)
        total = exponentiate_rows(tile.densities, component_count, compute_log_densities(coefficients, tile))
        _find_top_components(tile.densities, component_count, indices[tile_index], log_posteriors[tile_index])
        for k in range(log_posteriors.shape[1]):
            posterior = load(log_posteriors, (tile_index, k, 0), TILE) / total
            store(log_posteriors, (tile_index, k, 0), where(posterior > 0, log(posterior), -1e30))
        for t in range(TILE):
            for d in range(0, rows.shape[2], DOT_LANES):
                store(rows, (tile_index, t, d), load(tile.rows, (t, d), DOT_LANES))


@compile_inline
def _compute_four_products(rows: Floats, llr_coefficients: Floats, indices: Ints, t: int) -> Vector:
    """Multiply four `rows` from `t` by their components' `llr_coefficients`. Each gives two partial sums."""
    c0, c1, c2, c3 = indices[t], indices[t + 1], indices[t + 2], indices[t + 3]
    s0 = s1 = s2 = s3 = fill(0, DOT_LANES)
    for d in range(0, rows.shape[1], DOT_LANES):
        s0 += load(llr_coefficients, (c0, d), DOT_LANES) * load(rows, (t, d), DOT_LANES)
        s1 += load(llr_coefficients, (c1, d), DOT_LANES) * load(rows, (t + 1, d), DOT_LANES)
        s2 += load(llr_coefficients, (c2, d), DOT_LANES) * load(rows, (t + 2, d), DOT_LANES)
        s3 += load(llr_coefficients, (c3, d), DOT_LANES) * load(rows, (t + 3, d), DOT_LANES)
    return add_adjacent_lanes(add_adjacent_lanes(s0, s1), add_adjacent_lanes(s2, s3))


@compile_inline
def _sum_llrs(
    selection: TopComponents,
    tile_index: int,
    first: int,
    end: int,
    llr_coefficients: Floats,
    prefetch_rows: Floats,
    tile: Tile,
) -> tuple[float, int]:
    """Sum one model's LLR over the lanes `first` to `end` of a tile. A component's log ratio is linear in (y, 1).

    It also prefetches the first rows of `prefetch_rows`, and returns their count as the second result.
    """
    rows, log_posteriors, terms = selection.rows[tile_index], selection.log_posteriors[tile_index], tile.densities
    top, prefetched = len(log_posteriors) - 1, 0
    for t in range(first - first % CACHE_LINE, end, CACHE_LINE):
        for k in range(top):
            for _ in range(min(2, len(prefetch_rows) - prefetched)):
                for j in range(0, prefetch_rows.shape[1], CACHE_LINE):
                    prefetch(prefetch_rows, (prefetched, j))
                prefetched += 1
            indices = selection.indices[tile_index, k]
            for u in (t, t + DOT_LANES):
                llrs = add_halves(
                    _compute_four_products(rows, llr_coefficients, indices, u),
                    _compute_four_products(rows, llr_coefficients, indices, u + 4),
                )
                store(terms, (k, u), llrs + load(log_posteriors, (k, u), DOT_LANES))
    peak = load(log_posteriors, (top, 0), TILE)
    store(terms, (top, 0), peak)
    for k in range(top):
        peak = max(peak, load(terms, (k, 0), TILE))
    return sum_lane_range(peak + log(exponentiate_rows(terms, top + 1, peak)), first, end, tile), prefetched


class GroupedTrials(NamedTuple):
    """Trials grouped by model, so that each model is loaded from memory once."""

    models: Ints
    bounds: Ints  # of each model's trials
    starts: Ints  # of each trial's frames
    ends: Ints


@compile_kernel
def add_llrs(
    frames: Floats,
    center: Floats,
    coefficients: Floats,
    llr_coefficients: Floats,
    trials: GroupedTrials,
    tile: Tile,
    selection: TopComponents,
    sums: Floats,
) -> None:
    """Add each trial's ln p_speaker − ln p_UBM to `sums`. `coefficients` are those of the UBM, about `center`."""
    block_length, top = TILE * len(selection.rows), selection.indices.shape[1]
    models, component_count = trials.models, len(coefficients)
    for offset in range(0, len(frames), block_length):
        _select_components(frames[offset : offset + block_length], center, coefficients, tile, selection)
        for m in range(len(models)):
            model, next_model = llr_coefficients[models[m]], llr_coefficients[models[min(m + 1, len(models) - 1)]]
            prefetched = 0
            for trial in range(trials.bounds[m], trials.bounds[m + 1]):
                first, end = max(trials.starts[trial] - offset, 0), min(trials.ends[trial] - offset, block_length)
                # A short utterance reads too few rows of a model to benefit from prefetching.
                prefetch_count = component_count if (end - first) * top > 2 * component_count else 0
                while first < end:
                    tile_index, lane = divmod(first, TILE)
                    count, prefetch_rows = min(end - first, TILE - lane), next_model[prefetched:prefetch_count]
                    llr, row_count = _sum_llrs(selection, tile_index, lane, lane + count, model, prefetch_rows, tile)
                    sums[trial] += llr
                    first, prefetched = first + count, prefetched + row_count
