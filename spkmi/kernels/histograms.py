"""Kernels that count histograms by label and by pair of features."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from spkmi.arrays import Floats, Ints
from spkmi.kernels.compilation import CACHE_LINE, allocate_aligned, compile_inline, compile_kernel, round_up
from spkmi.kernels.simd import as_bits, fill, load, store, sum_lanes

# The bins per axis of the largest joint histogram of three features that fits in the cache.
_CUBE_SIZE = 32
_FRAMES_PER_BLOCK = 1024


class HistogramBuffers(NamedTuple):
    """The working memory of the kernels."""

    bin_indices: Ints  # (dim, frames)
    frame_bin_indices: Ints  # (dim,): those of the current frame
    cell_indices: Ints  # (_FRAMES_PER_BLOCK,): indices into a flattened joint histogram
    cube: Ints  # (_CUBE_SIZE³,): the joint histogram of three features
    marginals: Ints  # (3, _CUBE_SIZE, _CUBE_SIZE): the cube summed along each axis


class BinTable(NamedTuple):
    """A binning in the layout that the kernels take."""

    lower_bound: Floats  # (dim,)
    inverse_width: Floats  # (dim,)
    nonuniform_columns: Ints
    edges: Floats  # (nonuniform columns, padded bins); the padding is the largest finite value


def allocate_buffers(frame_count: int, dim: int) -> HistogramBuffers:
    # Rows of an odd number of cache lines are distributed over the cache's sets.
    bin_indices = np.empty((dim, round_up(frame_count, 8 * CACHE_LINE) + 4 * CACHE_LINE), np.uint8)
    cell_indices = allocate_aligned(_FRAMES_PER_BLOCK, dtype=np.uint16)
    cube = allocate_aligned(_CUBE_SIZE**3, dtype=np.int32)
    marginals = allocate_aligned(3, _CUBE_SIZE, _CUBE_SIZE, dtype=np.int32)
    return HistogramBuffers(bin_indices, np.empty(dim, np.uint8), cell_indices, cube, marginals)


def make_bin_table(
    lower_bound: Floats, inverse_width: Floats, edges: Mapping[int, Floats], bin_count: int, dtype: DTypeLike
) -> BinTable:
    """Pack `edges`, the bin edges of each non-uniform column, into a matrix of the frames' `dtype`."""
    edge_matrix = np.nan_to_num(np.full((len(edges), round_up(bin_count, _CUBE_SIZE)), np.inf, dtype))
    for row, column_edges in zip(edge_matrix, edges.values(), strict=True):
        # The kernel counts the edges that a value exceeds, and a value on an edge belongs to the bin above it.
        row[: len(column_edges)] = np.nextafter(column_edges, -np.inf)
    return BinTable(lower_bound, inverse_width, np.array(list(edges), np.uint32), edge_matrix)


@compile_kernel
def count_by_label(frames: Floats, labels: Ints, bins: BinTable, buffers: HistogramBuffers, counts: Ints) -> None:
    """Add `frames` (frames, dim) to `counts` (labels, dim, bins) by `labels`, and store their bins in `buffers`."""
    _, dim, bin_count = counts.shape
    frame_bin_indices, bin_indices = buffers.frame_bin_indices, buffers.bin_indices
    lower_bound, inverse_width, nonuniform_columns, edges = bins
    for t in range(len(frames)):
        frame, histogram = frames[t], counts[labels[t]]
        for d in range(dim):
            position = (frame[d] - lower_bound[d]) * inverse_width[d]
            frame_bin_indices[d] = np.int32(min(max(position, 0.0), bin_count - 1.0))
        for n in range(len(nonuniform_columns)):
            value, exceeded_count = frame[nonuniform_columns[n]], 0
            for edge in range(edges.shape[1]):
                exceeded_count += value > edges[n, edge]
            frame_bin_indices[nonuniform_columns[n]] = exceeded_count
        for d in range(dim):
            bin_index = frame_bin_indices[d]
            bin_indices[d, t] = bin_index
            histogram[d, bin_index] += 1


@compile_inline
def _count_triple(
    buffers: HistogramBuffers, frame_count: int, columns: tuple[int, ...], strides: tuple[int, ...], counts: Ints
) -> None:
    """Add the bins of three `columns` to `counts`, a flattened joint histogram with `strides`."""
    bin_indices, cell_indices = buffers.bin_indices, buffers.cell_indices
    for start in range(0, frame_count, _FRAMES_PER_BLOCK):
        size = min(_FRAMES_PER_BLOCK, frame_count - start)
        x, y, z = bin_indices[columns[0], start:], bin_indices[columns[1], start:], bin_indices[columns[2], start:]
        for t in range(size):
            cell_indices[t] = x[t] * strides[0] + y[t] * strides[1] + z[t] * strides[2]
        for t in range(size):
            counts[cell_indices[t]] += 1


@compile_inline
def _marginalize_cube(cube: Ints, bin_count: int, marginals: Ints) -> None:
    """Write the counts of (x, y), (x, z) and (y, z) to `marginals`, and reset `cube` to zero."""
    zero = as_bits(fill(0, _CUBE_SIZE))
    for y in range(bin_count):
        store(marginals, (2, y, 0), zero)
    for x in range(bin_count):
        z_counts = zero
        for y in range(bin_count):
            counts = load(cube, ((x * _CUBE_SIZE + y) * _CUBE_SIZE,), _CUBE_SIZE)
            store(cube, ((x * _CUBE_SIZE + y) * _CUBE_SIZE,), zero)
            marginals[0, x, y] = sum_lanes(counts)
            z_counts += counts
            store(marginals, (2, y, 0), load(marginals, (2, y, 0), _CUBE_SIZE) + counts)
        store(marginals, (1, x, 0), z_counts)


@compile_inline
def _get_pair_index(first: int, second: int, dim: int) -> int:
    """Return the index of the pair `first` < `second` in the upper triangle of a `dim` × `dim` matrix."""
    return first * (2 * dim - first - 3) // 2 + second - 1


@compile_kernel
def count_pairs(buffers: HistogramBuffers, frame_count: int, bin_count: int, counts: Ints) -> None:
    """Fill `counts` (pairs, bins²) from the bin indices that `count_by_label` stored in `buffers`.

    One increment in the histogram of three features serves three pairs. The triples whose indices sum to a multiple of
    the dimension contain nearly every pair, and none twice.
    """
    dim, marginals = len(buffers.bin_indices), buffers.marginals
    use_cube = bin_count <= _CUBE_SIZE and frame_count > 4 * bin_count * bin_count
    for x in range(dim):
        for y in range(x + 1, dim):
            z = (-x - y) % dim
            if not use_cube or z in (x, y):
                _count_triple(buffers, frame_count, (x, y, y), (bin_count, 1, 0), counts[_get_pair_index(x, y, dim)])
            elif z > y:
                _count_triple(buffers, frame_count, (x, y, z), (_CUBE_SIZE * _CUBE_SIZE, _CUBE_SIZE, 1), buffers.cube)
                _marginalize_cube(buffers.cube, bin_count, marginals)
                for axis, (first, second) in enumerate(((x, y), (x, z), (y, z))):
                    for row in range(bin_count):
                        source = marginals[axis, row]
                        target = counts[_get_pair_index(first, second, dim), row * bin_count :]
                        for column in range(bin_count):
                            target[column] = source[column]
