"""Read the recordings in other programs' feature files, and convert them to matrices with common columns and frames.

Columns and time axes are decided over all recordings, so their values wait in a temporary file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError, format_names
from spkmi.frontend.time_axis import SHIFT_TOLERANCE, FrameGrid, extend_to_common_origin, fit_frame_grids
from spkmi.io.feature_files import read_feature_file
from spkmi.io.feature_tables import RowLabels
from spkmi.io.kaldi_scp import MAX_MAGNITUDE
from spkmi.io.number_formats import DECIMAL_MARKS
from spkmi.io.spool import Spool
from spkmi.pipeline.feature_columns import (
    ColumnRoles,
    classify_frame_columns,
    classify_vector_columns,
    detect_transposition,
    get_seconds_per_unit,
)
from spkmi.settings import Settings, option


@dataclass(frozen=True)
class FeatureFileOptions(Settings):
    transposed: bool | None = option(None, "whether arrays have a column for each frame (default: from their shapes)")
    decimal_mark: str = option("", "for numbers such as 1,392 in tables", choices=("", *DECIMAL_MARKS))
    keep_columns: tuple[str, ...] = option((), "table columns that are features, whatever their names and values")
    drop_columns: tuple[str, ...] = option((), "table columns that are not features")


class SpooledMatrix:
    """A matrix whose values are appended to a one-dimensional `spool`, and read on demand."""

    def __init__(self, spool: Spool, values: Floats) -> None:
        self._spool, self._offset, self.shape = spool, len(spool), values.shape
        spool.append(values.ravel())

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, row_slice: slice) -> Floats:
        rows, width = range(len(self))[row_slice], self.shape[1]
        values = self._spool[self._offset + rows.start * width : self._offset + rows.stop * width]
        return values.reshape(len(rows), width)


class FileRecording(NamedTuple):
    """The rows of one recording in the file `path`. The last three fields are those of its FeatureTable."""

    path: Path
    labels: RowLabels
    rows: SpooledMatrix
    names: tuple[str, ...]
    omitted: Mapping[str, str]
    frame_shift: float | None

    @property
    def location(self) -> str:
        return f"{self.path} ({self.labels.recording})" if self.labels.recording else str(self.path)


@dataclass
class FeatureImporter:
    """The state of one import. `read_recordings` reads each file, and `add_utterances` then fills the last fields."""

    options: FeatureFileOptions
    source: Path
    spool: Spool = field(default_factory=Spool)
    problems: list[str] = field(default_factory=list)
    headers: dict[tuple[str, ...], tuple[str, ...]] = field(default_factory=dict)  # one copy of each

    matrices: dict[str, SpooledMatrix] = field(default_factory=dict)  # of the utterances that have a defined value
    names: tuple[str, ...] | None = None  # of the features; empty for arrays
    omitted: dict[str, str] = field(default_factory=dict)  # the reason for each other column
    frame_shift: float | None = None  # in seconds
    start_times: dict[str, float] = field(default_factory=dict)  # of each utterance's first frame, in seconds
    has_irregular_times: bool = False

    def read_recordings(self, path: Path) -> list[FileRecording]:
        """Return the recordings in the file `path`, or none if it has a problem."""
        options = self.options
        try:
            table = read_feature_file(path, options.decimal_mark, options.keep_columns, options.drop_columns)
        except InputError as error:
            self.problems.append(str(error))
            return []
        names = self.headers.setdefault(table.names, table.names)
        return [
            FileRecording(
                path, labels, SpooledMatrix(self.spool, table.values[rows]), names, table.omitted, table.frame_shift
            )
            for labels, rows in table.recordings.items()
        ]

    def add_utterances(self, recordings: Mapping[str, FileRecording], utt2session: Mapping[str, str]) -> None:
        """Convert `recordings`, by utterance id. Without sessions, `utt2session` has the speakers."""
        groups: dict[tuple[str, ...], dict[str, FileRecording]] = {}  # by header
        for name, recording in recordings.items():
            if all(recording.rows.shape):
                groups.setdefault(recording.names, {})[name] = recording
                self._set_frame_shift(recording.frame_shift, recording)
        for header, group in sorted(groups.items(), key=lambda item: -len(item[1])):
            if header:
                self._add_tables(header, group, utt2session)
            elif self._select_columns((), {}, group) is not None:
                self._add_arrays(group)
        self._reject_appended_vectors(recordings)
        requested_names = {*self.options.keep_columns, *self.options.drop_columns}
        if self.matrices and (unknown_names := sorted(requested_names.difference(self.omitted, *self.headers))):
            listed = format_names(unknown_names)
            raise InputError(f"`keep_columns` and `drop_columns` must name columns of {self.source}, got {listed}")

    def _set_frame_shift(self, seconds: float | None, recording: FileRecording) -> None:
        if seconds and self.frame_shift and not isclose(seconds, self.frame_shift, rel_tol=SHIFT_TOLERANCE):
            raise InputError(
                f"{recording.location} has a frame shift of {seconds:g} s, expected {self.frame_shift:g} s as in the "
                "other files or in frame_shift. Compute all files with the same settings."
            )
        self.frame_shift = self.frame_shift or seconds

    def _select_columns(
        self, header: Sequence[str], omitted: Mapping[str, str], group: Mapping[str, FileRecording]
    ) -> list[int] | None:
        """Return the index in `header` of each common feature, or None if the files of `group` have other features."""
        column_by_name = {name: column for column, name in enumerate(header) if name not in omitted}
        self.names = tuple(column_by_name) if self.names is None else self.names
        if differing_names := sorted(column_by_name.keys() ^ set(self.names)):
            reasons = {**self.omitted, **omitted}
            listed = format_names(
                [f"{name} ({reasons[name]})" if name in reasons else name for name in differing_names]
            )
            self.problems += [
                f"{path} must have the features of the other files, but differs in {listed}. "
                "Compute all files with the same settings."
                for path in dict.fromkeys(recording.path for recording in group.values())
            ]
            return None
        self.omitted |= omitted
        return [column_by_name[name] for name in self.names]

    def _add_frames(self, name: str, recording: FileRecording, frames: Floats) -> None:
        if np.isnan(frames).all():
            return
        if (magnitude := max(-np.nanmin(frames), np.nanmax(frames))) < MAX_MAGNITUDE:
            self.matrices[name] = SpooledMatrix(self.spool, frames)
        else:
            self.problems.append(
                f"{recording.location}: the limit on values is ±{MAX_MAGNITUDE:g}, got a magnitude of {magnitude:g}. "
                "Scale the features, or write NaN for an undefined value."
            )

    def _is_transposed(self, arrays: Sequence[SpooledMatrix]) -> bool:
        transposed = self.options.transposed
        return detect_transposition(arrays, self.source) if transposed is None else transposed

    def _add_arrays(self, group: Mapping[str, FileRecording]) -> None:
        is_htk = all(recording.frame_shift for recording in group.values())  # which always has a row for each frame
        transposed = not is_htk and self._is_transposed([recording.rows for recording in group.values()])
        for name, recording in group.items():
            self._add_frames(name, recording, recording.rows[:].T if transposed else recording.rows[:])

    def _classify_columns(
        self, header: Sequence[str], group: Mapping[str, FileRecording], utt2session: Mapping[str, str]
    ) -> ColumnRoles:
        matrices, keep_columns = [recording.rows for recording in group.values()], self.options.keep_columns
        if median_low(map(len, matrices)) > 1:
            return classify_frame_columns(header, matrices, keep_columns)
        vectors = np.concatenate([rows[:1] for rows in matrices])
        return classify_vector_columns(header, vectors, [utt2session[name] for name in group], keep_columns)

    def _add_tables(
        self, header: Sequence[str], group: Mapping[str, FileRecording], utt2session: Mapping[str, str]
    ) -> None:
        """Add the recordings in `group`, whose numeric columns are `header`."""
        first = next(iter(group.values()))
        roles = self._classify_columns(header, group, utt2session)
        omitted = {**first.omitted, **roles.omitted}
        if omitted.keys() >= set(header):
            self.problems.append(
                f"{first.path} has no feature column, only {format_omitted_columns(omitted)}. "
                "Compute it again, or list its features in `keep_columns`."
            )
        elif (columns := self._select_columns(header, omitted, group)) is None:
            return
        elif roles.time_column is None:
            self._add_untimed_tables(group, columns)
        else:
            self._add_timed_tables(group, columns, roles.time_column)

    def _add_untimed_tables(self, group: Mapping[str, FileRecording], columns: list[int]) -> None:
        row_counts = {len(recording.rows) for recording in group.values()}
        # A single column of a fixed length may be an embedding.
        if len(columns) == 1 and len(group) > 1 and len(row_counts) == 1 and row_counts != {1}:
            arrays = {name: SpooledMatrix(self.spool, item.rows[:][:, columns]) for name, item in group.items()}
            if self._is_transposed(list(arrays.values())):
                self.names = ()
                self._add_arrays({name: group[name]._replace(rows=rows) for name, rows in arrays.items()})
                return
        for name, recording in group.items():
            self._add_frames(name, recording, recording.rows[:][:, columns])

    def _read_times(self, group: Mapping[str, FileRecording], time_column: int) -> Iterator[tuple[str, Floats]]:
        """Yield the id and the `time_column` of each recording in `group` whose non-blank rows have distinct times."""
        for name, recording in group.items():
            rows = recording.rows[:]
            times = rows[:, time_column]
            defined_times = times[~np.isnan(times)]
            values, counts = np.unique(defined_times, return_counts=True)
            if len(values) and counts.max() == 1 and np.isnan(rows[np.isnan(times)]).all():
                yield name, defined_times
                continue
            cause = f"has {values[counts.argmax()]:g} twice" if len(values) < len(defined_times) else "is undefined"
            self.problems.append(
                f"{recording.location}: each row needs its own {recording.names[time_column]}, but that {cause}. "
                "Compute the file again without appending to it, or list that column in `drop_columns`."
            )

    def _add_timed_tables(self, group: Mapping[str, FileRecording], columns: list[int], time_column: int) -> None:
        """Add the `columns` of `group`, with each row at the frame that its `time_column` gives."""
        times, first = dict(self._read_times(group, time_column)), next(iter(group.values()))
        grids, shift = fit_frame_grids(times)
        seconds_per_unit = get_seconds_per_unit(first.names[time_column])
        if not grids:
            self.has_irregular_times = True
            grids = {name: FrameGrid(0, 1, values.argsort().argsort()) for name, values in times.items()}
        elif shift * seconds_per_unit < 1:
            self._set_frame_shift(float(f"{shift * seconds_per_unit:.6g}"), first)
            self.start_times |= {name: grid.first_time * seconds_per_unit for name, grid in grids.items()}
        else:
            grids = extend_to_common_origin(grids)
        for name in times:
            recording = group[name]
            if name in grids:
                rows = recording.rows[:]
                rows = rows[np.ix_(~np.isnan(rows[:, time_column]), columns)]
                self._add_frames(name, recording, grids[name].expand_rows(rows))
            else:
                self.problems.append(
                    f"{recording.location}: expected steps of {shift:g} in {first.names[time_column]}, as in the other "
                    "recordings. Compute all with the same frame shift, or list that column in `drop_columns`."
                )

    def _reject_appended_vectors(self, recordings: Mapping[str, FileRecording]) -> None:
        """If most `matrices` have one row, make a problem of each that has more. `recordings` has their files."""
        if self.matrices and median_low(map(len, self.matrices.values())) == 1:
            for name in [name for name, rows in self.matrices.items() if len(rows) > 1]:
                row_count = len(self.matrices.pop(name))
                self.problems.append(
                    f"{recordings[name].location}: expected one row, as in most files, got {row_count}. "
                    "Remove the file before computing it again, because openSMILE appends to it."
                )


def format_omitted_columns(omitted: Mapping[str, str]) -> str:
    """List the columns in `omitted`, each with its reason."""
    return format_names([f"{name or 'the row index'} ({reason})" for name, reason in omitted.items()], 12)
