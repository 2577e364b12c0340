"""The frame shift of imported features, and the frame index of each row, from a column of times or frame numbers."""

from collections.abc import Mapping
from math import isclose
from statistics import median_low
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints

# Frame shifts that differ by less than this fraction are equal but for rounding.
SHIFT_TOLERANCE = 0.05
# The largest distance of a rounded time from its frame, in frame shifts.
_MAX_ROUNDING_ERROR = 0.3
# Rows that are sparser than this are events, such as one measurement for each vowel, and not frames with gaps.
_MAX_FRAMES_PER_ROW = 50


class FrameGrid(NamedTuple):
    """Equally spaced frames, of which the rows of a table may omit some. Times have the unit of their column."""

    first_time: float
    shift: float
    frame_indices: Ints  # of each row

    def expand_rows(self, rows: Floats) -> Floats:
        """Return a row for every frame: that of `rows`, or NaN."""
        frames = np.full((self.frame_indices.max() + 1, rows.shape[1]), np.nan, np.float32)
        frames[self.frame_indices] = rows
        return frames


def _fit_grid(times: Floats, approximate_shift: float | None = None) -> FrameGrid | None:
    """Return the grid of the distinct `times`, or None if they are irregular or do not have `approximate_shift`."""
    order = np.argsort(times)
    sorted_times = times[order].astype(float)
    if len(times) == 1:
        return FrameGrid(sorted_times[0], approximate_shift, order) if approximate_shift else None
    steps = np.diff(sorted_times)
    # The mean of the steps without a gap averages out the rounding of the times.
    shift = approximate_shift or steps[steps < 1.5 * np.quantile(steps, 0.25, method="lower")].mean()
    shift_counts = np.rint(steps / shift)
    if not shift_counts.all() or np.abs(steps / shift - shift_counts).max() > _MAX_ROUNDING_ERROR:
        return None
    indices = np.append(0, shift_counts.cumsum()).astype(int)
    shift = (sorted_times[-1] - sorted_times[0]) / indices[-1]
    has_drift = np.abs(sorted_times - sorted_times[0] - indices * shift).max() > _MAX_ROUNDING_ERROR * shift
    is_sparse = not approximate_shift and indices[-1] > _MAX_FRAMES_PER_ROW * len(times)
    return None if has_drift or is_sparse else FrameGrid(sorted_times[0], shift, indices[np.argsort(order)])


def fit_frame_grids(times: Mapping[str, Floats]) -> tuple[dict[str, FrameGrid], float]:
    """Return the grids of the recordings whose `times` have the common frame shift, and that shift.

    If most recordings have irregular times, there are no grids.
    """
    shifts = [grid.shift for values in times.values() if (grid := _fit_grid(values))]
    if 2 * len(shifts) <= len(times):
        return {}, np.nan
    shift = median_low(shifts)
    grids = {name: grid for name, values in times.items() if (grid := _fit_grid(values, shift))}
    grids = {name: grid for name, grid in grids.items() if isclose(grid.shift, shift, rel_tol=SHIFT_TOLERANCE)}
    return grids, max(grids.values(), key=lambda grid: grid.frame_indices.max()).shift


def extend_to_common_origin(grids: Mapping[str, FrameGrid]) -> dict[str, FrameGrid]:
    """Start each of the frame-number `grids` at the lowest number, because a table may lack its first frames.

    Numbers that continue from one recording to the next, and so do not overlap, are left unchanged.
    """
    origin = min(grid.first_time for grid in grids.values())
    offsets = {name: round((grid.first_time - origin) / grid.shift) for name, grid in grids.items()}
    if max(offsets.values()) > max(grid.frame_indices.max() for grid in grids.values()):
        return dict(grids)
    return {name: FrameGrid(origin, grid.shift, grid.frame_indices + offsets[name]) for name, grid in grids.items()}
