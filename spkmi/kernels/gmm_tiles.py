"""Shared functions of the GMM kernels, which process one tile of frames at a time, with a frame in each vector lane."""

from typing import NamedTuple

from spkmi.arrays import Floats
from spkmi.kernels.compilation import CACHE_LINE, allocate_aligned, cache_per_thread, compile_inline, round_up
from spkmi.kernels.simd import HAS_AVX512, Vector, exp, fill, load, load_first, store, transpose

TILE = 64
# The widest vector of which four fill half of the CPU's registers.
BLOCK_LANES = 64 if HAS_AVX512 else 16


class Tile(NamedTuple):
    """The buffers of one tile, where y = frame − centre."""

    padded_center: Floats  # (centre, −1, 0, …)
    rows: Floats  # frames × (y, 1, 0, …), and a row of zeros
    columns: Floats  # (y, y²) × frames
    densities: Floats  # components × frames
    frame_values: Floats  # one value for each frame


@cache_per_thread
def allocate_tile(component_count: int, dim: int) -> Tile:
    width = round_up(dim + 1)
    rows, columns = allocate_aligned(TILE + 1, width), allocate_aligned(round_up(2 * dim), TILE)
    return Tile(
        allocate_aligned(width),
        rows,
        columns,
        allocate_aligned(round_up(component_count + 1, 4), TILE),
        allocate_aligned(TILE),
    )


@compile_inline
def load_tile(frames: Floats, center: Floats, tile: Tile) -> int:
    """Copy the first of `frames` (frames, dim) minus `center` into `tile`, and return their count.

    The remaining lanes retain the frames of an earlier tile.
    """
    padded_center, rows, columns = tile.padded_center, tile.rows, tile.columns
    count, dim = min(len(frames), TILE), len(center)
    for d in range(dim):
        padded_center[d] = center[d]
    padded_center[dim] = -1
    for d in range(0, dim + 1, CACHE_LINE):
        offset = load(padded_center, (d,), CACHE_LINE)
        for t in range(count):
            store(rows, (t, d), load_first(frames, (t, d), dim - d, CACHE_LINE) - offset)
    for d in range(0, dim, CACHE_LINE):
        for t in range(0, count, CACHE_LINE):
            transpose(rows, (t, d), columns, (d, t))
    for d in range(dim):
        y = load(columns, (d, 0), TILE)
        store(columns, (dim + d, 0), y * y)
    return count


@compile_inline
def compute_log_densities(coefficients: Floats, tile: Tile) -> Vector:
    """Multiply `coefficients` (components, 1 + 2 dim) by `tile`, four rows at a time. Return each frame's maximum."""
    columns, densities = tile.columns, tile.densities
    component_count, last = len(coefficients), len(coefficients) - 1
    for t in range(0, TILE, BLOCK_LANES):
        peak = fill(-3e38, BLOCK_LANES)
        for c in range(0, component_count, 4):
            w0, w1 = coefficients[c], coefficients[min(c + 1, last)]
            w2, w3 = coefficients[min(c + 2, last)], coefficients[min(c + 3, last)]
            s0, s1 = fill(w0[0], BLOCK_LANES), fill(w1[0], BLOCK_LANES)
            s2, s3 = fill(w2[0], BLOCK_LANES), fill(w3[0], BLOCK_LANES)
            for j in range(len(w0) - 1):
                y = load(columns, (j, t), BLOCK_LANES)
                s0 += y * w0[j + 1]
                s1 += y * w1[j + 1]
                s2 += y * w2[j + 1]
                s3 += y * w3[j + 1]
            store(densities, (c, t), s0)
            store(densities, (c + 1, t), s1)
            store(densities, (c + 2, t), s2)
            store(densities, (c + 3, t), s3)
            peak = max(peak, max(max(s0, s1), max(s2, s3)))
        store(tile.frame_values, (t,), peak)
    return load(tile.frame_values, (0,), TILE)


@compile_inline
def exponentiate_rows(terms: Floats, count: int, peak: Vector) -> Vector:
    """Replace the first `count` rows of `terms` by exp(term − `peak`), and return their sum."""
    total = fill(0, TILE)
    for c in range(count):
        value = exp(load(terms, (c, 0), TILE) - peak)
        store(terms, (c, 0), value)
        total += value
    return total


@compile_inline
def sum_lane_range(values: Vector, first: int, end: int, tile: Tile) -> float:
    store(tile.frame_values, (0,), values)
    total = 0.0
    lanes = tile.frame_values[first:end]
    for t in range(len(lanes)):
        total += lanes[t]
    return total
