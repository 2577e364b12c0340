"""Decide which columns of imported tables are features, which one is the time axis, and how arrays are oriented.

A feature rises and falls within a recording. Times, counters, lengths and labels do not, whatever their names are.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.errors import InputError, format_names
from spkmi.io.feature_tables import simplify_column_name
from spkmi.io.kaldi_archive import MAX_COLUMN_COUNT
from spkmi.io.spool import Rows
from spkmi.runtime.logging import log

# Fewer comparisons between rows do not show that a column never decreases, so only its name counts.
_MIN_COMPARISONS = 10
_UNITS = "in|s|secs?|seconds|ms|msec|milliseconds"
_NOUNS = "time|timestamp|start|end|frame|index|idx|row|id|speaker|session|file|label|class|nformants|unnamed\\d+"
_QUALIFIERS = f"{_UNITS}|n|num|number|count|length|len|size|duration|shift"
_METADATA_NAME = re.compile(f"|({_QUALIFIERS})*({_NOUNS})({_NOUNS}|{_QUALIFIERS})*")
_TIME_NAME = re.compile(f"(frame)?(time|timestamp|start|starttime)({_UNITS})*")
_DURATION_NAME = re.compile(f"(duration|dur|length)({_UNITS})*")
_MILLISECOND_NAME = re.compile(r"(?i)(ms|msec|millis(econds)?)\W*$")
_BY_NAME = "by name"
# Shapes that differ in a smaller fraction of the arrays may be errors, and do not show which axis is time.
_MIN_VARYING_FRACTION = 0.1


class ColumnRoles(NamedTuple):
    omitted: dict[str, str]  # the reason for each column that is not a feature
    time_column: int | None  # times or frame numbers


class _ColumnStatistics:
    """Counts for each column, over consecutive rows within groups of rows."""

    def __init__(self, groups: Iterable[Floats], column_count: int) -> None:
        self.defined, self.comparisons, self.rises, self.falls = np.zeros((4, column_count), int)
        self.has_fraction, self.is_varying = np.zeros((2, column_count), bool)
        for rows in groups:
            is_defined = ~np.isnan(rows)
            self.defined += is_defined.sum(axis=0)
            self.comparisons += (is_defined[1:] & is_defined[:-1]).sum(axis=0)
            self.rises += (rows[1:] > rows[:-1]).sum(axis=0)
            self.falls += (rows[1:] < rows[:-1]).sum(axis=0)
            self.has_fraction |= (rows > np.floor(rows)).any(axis=0)
            self.is_varying |= np.fmax.reduce(rows) > np.fmin.reduce(rows)

    @property
    def is_constant(self) -> Bools:
        return (self.comparisons >= _MIN_COMPARISONS) & ~self.is_varying

    @property
    def is_monotonic(self) -> Bools:
        return (self.comparisons >= _MIN_COMPARISONS) & ((self.rises == 0) != (self.falls == 0))


def get_seconds_per_unit(time_name: str) -> float:
    return 0.001 if _MILLISECOND_NAME.search(time_name) else 1.0


def _find_omitted_columns(
    names: Sequence[str], keep_columns: Collection[str], masks: dict[str, Bools]
) -> dict[str, str]:
    """Return the first reason in `masks` that holds for each of `names`. Warn if only a column's values decided."""
    omitted = {}
    for column in np.flatnonzero(np.any(list(masks.values()), axis=0)).tolist():
        if (name := names[column]) not in keep_columns:
            omitted[name] = next(reason for reason, mask in masks.items() if mask[column])
    for reason in masks:
        if reason != _BY_NAME and (listed := format_names([name for name in omitted if omitted[name] == reason], 20)):
            log.warning("omitted as %s: %s. List a column in `keep_columns` if it is a feature.", reason, listed)
    return omitted


def _match_names(pattern: re.Pattern[str], names: Sequence[str]) -> Bools:
    return np.array([bool(pattern.fullmatch(simplify_column_name(name))) for name in names], bool)


def classify_frame_columns(
    names: Sequence[str], recordings: Sequence[Rows], keep_columns: Collection[str]
) -> ColumnRoles:
    """Find the roles of the columns `names` from the frames of `recordings`. `keep_columns` are always features."""
    statistics = _ColumnStatistics((rows[:] for rows in recordings), len(names))
    masks = {
        _BY_NAME: _match_names(_METADATA_NAME, names),
        "never defined": statistics.defined == 0,
        "constant within each recording": statistics.is_constant,
        "monotonic within each recording": statistics.is_monotonic,
    }
    omitted = _find_omitted_columns(names, keep_columns, masks)
    is_time_name = _match_names(_TIME_NAME, names) & (statistics.defined > 0)
    is_axis = (statistics.rises == statistics.comparisons) & (statistics.rises > 0)
    candidates = [column for column in np.flatnonzero(is_axis | is_time_name).tolist() if names[column] in omitted]

    def rank_candidate(column: int) -> tuple[bool, ...]:
        has_unit = statistics.has_fraction[column] or get_seconds_per_unit(names[column]) < 1
        return statistics.is_varying[column], is_time_name[column], has_unit

    return ColumnRoles(omitted, max(candidates, key=rank_candidate, default=None))


def classify_vector_columns(
    names: Sequence[str], vectors: Floats, sessions: Sequence[str], keep_columns: Collection[str]
) -> ColumnRoles:
    """Find the roles of the columns `names` of `vectors`, whose rows are recordings from `sessions`."""
    order = np.argsort(sessions, kind="stable")
    session_starts = np.unique(np.array(sessions)[order], return_index=True)[1]
    within_sessions = _ColumnStatistics(np.split(vectors[order], session_starts[1:]), len(names))
    overall = _ColumnStatistics([vectors], len(names))
    is_named = _match_names(_METADATA_NAME, names) | _match_names(_DURATION_NAME, names)
    is_label = within_sessions.is_constant & overall.is_varying
    masks = {
        _BY_NAME: is_named,
        "never defined": overall.defined == 0,
        # If that holds for every column, each session has copies of one vector.
        "constant within each session": is_label & (within_sessions.is_varying & ~is_named).any(),
        "a row number": overall.is_monotonic & ~overall.has_fraction,
    }
    return ColumnRoles(_find_omitted_columns(names, keep_columns, masks), None)


def _has_row_profile(arrays: Sequence[Rows]) -> bool:
    """Return whether the mean of `arrays` differs more between rows than between columns, beyond sampling noise."""
    mean = sum(np.nan_to_num(rows[:]).astype(float) for rows in arrays) / len(arrays)
    row_means, column_means = np.mean(mean, axis=1), np.mean(mean, axis=0)
    noise_variance = np.var(mean - row_means[:, None] - column_means) / len(column_means)
    return bool(row_means.var() > column_means.var() + 10 * noise_variance)


def detect_transposition(arrays: Sequence[Rows], source: object) -> bool:
    """Return whether the `arrays` of `source` have a column for each frame. Time is the axis whose size varies.

    Arrays of one shape are frames × columns, unless their shape or their values contradict that, which is an error.
    """
    shapes = Counter((len(rows), rows[:1].shape[1]) for rows in arrays)
    (height, width), count = shapes.most_common(1)[0]
    has_one_height, has_one_width = (len(set(sizes)) == 1 for sizes in zip(*shapes, strict=True))
    if count <= (1 - _MIN_VARYING_FRACTION) * len(arrays):
        return has_one_height and not has_one_width
    if height == 1:
        return False  # vectors
    typical_arrays = [rows for rows in arrays if (len(rows), rows[:1].shape[1]) == (height, width)]
    hint = f" The latter exceeds the limit of {MAX_COLUMN_COUNT:,} features." if width > MAX_COLUMN_COUNT else ""
    if width == 1 or width > height or (height > _MIN_COMPARISONS and _has_row_profile(typical_arrays)):
        raise InputError(
            f"{source} has arrays of shape ({height}, {width}), which does not show the time axis. Set `transposed` to "
            f"true for {width} × {height} frames × features, as from librosa or for an embedding in a column, or to "
            f"false for {height} × {width}.{hint}"
        )
    log.warning("%s is read as %d frames of %d features. Otherwise set `transposed` to true.", source, height, width)
    return False
