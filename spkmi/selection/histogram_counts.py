"""Histograms of each feature by label and of each pair of features."""

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.selection.binning import Binning
lazy from spkmi.kernels import histograms as kernels
lazy from spkmi.kernels.compilation import as_kernel_input

_MAX_PAIR_CELL_COUNT = 1 << 27


def has_pair_tables(binning: Binning) -> bool:
    """Return whether the joint histograms of all feature pairs under `binning` fit in memory. If not, none is made."""
    return (binning.dim * binning.bin_count) ** 2 // 2 <= _MAX_PAIR_CELL_COUNT


def count_histograms(binning: Binning, frames: Floats, groups: Ints, group_count: int) -> tuple[Ints, Ints]:
    """Count `frames` (frames, dim), whose `groups` (frames,) are indices below `group_count`, into `binning`.

    Return the histograms by group (group_count, dim, bins) and by pair of features (pairs, bins, bins).
    """
    dim, bin_count = binning.dim, binning.bin_count
    pair_count = dim * (dim - 1) // 2 if has_pair_tables(binning) else 0
    group_counts = np.zeros((group_count, dim, bin_count), np.uint32)
    pair_counts = np.zeros((pair_count, bin_count * bin_count), np.uint32)
    buffers = kernels.allocate_buffers(len(frames), dim)
    bins = kernels.make_bin_table(binning.lower_bound, binning.inverse_width, binning.edges, bin_count, frames.dtype)
    kernels.count_by_label(as_kernel_input(frames, frames.dtype), groups.astype(np.uint32), bins, buffers, group_counts)
    if pair_count:
        kernels.count_pairs(buffers, len(frames), bin_count, pair_counts)
    return group_counts, pair_counts.reshape(-1, bin_count, bin_count)
