"""Kaldi script files, such as feats.scp and vad.scp: random access to the matrices and vectors that they list.

A `table` is the content of a script file, as a dict from each key to the location of its record.
"""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, groupby, islice, pairwise
from operator import attrgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError, ShardError, raise_problems
from spkmi.frontend.feature_limits import FeatureLimits
from spkmi.io.kaldi_archive import BINARY_MARKER, iter_record_offsets, peek_header, read_array, read_row_range
from spkmi.io.pipes import is_pipe, list_referenced_files, run_pipe
from spkmi.io.text_tables import normalize_name
from spkmi.runtime.batches import make_batches

# The squares of larger values overflow float32.
MAX_MAGNITUDE = 1e15

# source[:offset][[first_row:last_row[,first_column:last_column]]]
_LOCATION_PATTERN = re.compile(
    r"(.*?)(?::(\d{1,18}))?(?:\[(?:(\d{1,18}):(\d{1,18})|:)?(?:,(?:(\d{1,18}):(\d{1,18})|:))?\])?", re.S
)
# Kaldi lets a row range exceed the row count by this much, because segment times are rounded.
_ROW_TOLERANCE = 3
_SMALL_RECORD_BYTES = 1 << 16
_PROBED_RECORD_COUNT = 48
_MIN_SAMPLED_SEGMENTS, _MAX_SAMPLED_SEGMENTS, _ROWS_PER_SAMPLED_SEGMENT = 48, 512, 1024
_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES = 4096, 1 << 21

Records = list[tuple[str, Floats]]


class Entry(NamedTuple):
    """One line of a script file, validated against the header of its record."""

    key: str
    source: str  # a path, or a command that ends in |
    offset: int  # of the record, in bytes
    rows: range
    columns: range | None  # None for a vector
    is_seekable: bool  # whether a range of rows can be read without the other rows
    end_offset: int
    limits: FeatureLimits | None = None  # if set, loading rejects the values outside these limits


def _parse_location(location: str) -> tuple[Any, ...]:
    """Split `location` into source, offset, first and last row, and first and last column. Absent parts are None."""
    source, _, offset = location.rpartition(":")
    if source and offset.isdecimal() and len(offset) <= 18:  # the common form, which needs no regular expression
        return source, offset, None, None, None, None
    return _LOCATION_PATTERN.fullmatch(location).groups()  # type: ignore[union-attr]


def list_archives(table: dict[str, str]) -> list[Path]:
    """Return the files that the locations in `table` read, including those that their commands name."""
    distinct_sources = dict.fromkeys(_parse_location(location)[0] for location in table.values())
    return [path for source in distinct_sources for path in list_referenced_files(source)]


def _open_source(source: str) -> tuple[BinaryIO, int]:
    """Return a seekable stream of `source`, a path or a command, and its size in bytes."""
    if is_pipe(source):
        content = run_pipe(source)
        return io.BytesIO(content), len(content)
    try:
        stream = Path(source).open("rb")  # noqa: SIM115 (the caller closes it)
    except OSError as error:
        raise InputError(
            f"{source} cannot be read ({error.strerror}). Correct the path, which is relative to the current directory."
        ) from None
    return stream, os.fstat(stream.fileno()).st_size


def _parse_range(first: str | None, last: str | None, size: int, tolerance: int) -> range:
    """Convert the inclusive bounds `first` and `last` to a range within `size`. `last` may be `tolerance` too high."""
    if first is None or last is None:
        return range(size)
    if not int(first) <= min(int(last), size - 1) or int(last) >= size + tolerance:
        raise InputError(f"does not contain the range {first}:{last}, because that axis has size {size}")
    return range(int(first), min(int(last) + 1, size))


def _has_stored_key(stream: BinaryIO, offset: int, key: str) -> bool:
    """Return whether `key` precedes the record at `offset` of `stream`."""
    key_offset = stream.seek(max(0, offset - len(key.encode()) - 1))
    return stream.read(offset - key_offset).rstrip() == key.encode()


class _ArchiveKeys(NamedTuple):
    """The keys in an archive, which distinguish renamed utterances in a script file from a rewritten archive."""

    keys_by_offset: dict[int, str]
    keys: set[str]
    has_equal_record_sizes: bool  # if so, the offsets stay valid when other utterances replace the records

    @classmethod
    def from_stream(cls, stream: BinaryIO, stream_size: int) -> _ArchiveKeys:
        """Index `stream`, of `stream_size` bytes, up to its first corrupt record."""
        keys_by_offset: dict[int, str] = {}
        with suppress(InputError):
            keys_by_offset.update((offset, key) for key, offset in iter_record_offsets(stream, stream_size))
        key_offsets = [offset - len(key.encode()) - 1 for offset, key in keys_by_offset.items()]
        sizes = {end - start for start, end in zip(keys_by_offset, [*key_offsets[1:], stream_size], strict=False)}
        keys_by_offset = {offset: normalize_name(key) for offset, key in keys_by_offset.items()}
        return cls(keys_by_offset, set(keys_by_offset.values()), len(sizes) == 1)

    def check_renamed(self, key: str, table: dict[str, str], script_path: Path) -> None:
        """Raise InputError unless `key` of `table`, which `script_path` contains, is a new name for its record."""
        source, offset, *_ = _parse_location(table[key])
        stored_key = self.keys_by_offset[int(offset)]
        is_listed_here = stored_key in table and _parse_location(table[stored_key])[:2] == (source, offset)
        # Kaldi's scripts add prefixes and suffixes.
        if is_listed_here or (stored_key in key and key not in self.keys):
            return
        if key in self.keys or stored_key in table:
            raise InputError(f"has the key {stored_key}, so the archive has been truncated or rewritten")
        substrings = (key[start : start + len(stored_key)] for start in range(len(key)))
        could_be_replaced = len(key) == len(stored_key) or not self.keys.isdisjoint(substrings)
        # The content cannot distinguish the two cases here, but Kaldi writes a script file after its archive.
        if self.has_equal_record_sizes and could_be_replaced and _is_newer(source, script_path):
            raise InputError(
                f"has the key {stored_key} and is newer than {script_path.name}, so the archive has been "
                f"truncated or rewritten (or, if only the ids were renamed, run touch on {script_path.name} instead)"
            )


def _is_newer(source: str, script_path: Path) -> bool:
    return not is_pipe(source) and Path(source).stat().st_mtime_ns > script_path.stat().st_mtime_ns


def _read_entry(stream: BinaryIO, stream_size: int, key: str, location: tuple[Any, ...]) -> Entry:
    """Return the entry of `key`, from its parsed `location` and its record's header in `stream`."""
    source, offset_text, first_row, last_row, first_column, last_column = location
    offset = stream.seek(int(offset_text or 0))
    header = peek_header(stream, stream_size)
    shape = header.shape if header else read_array(stream, stream_size).shape
    end_offset = offset + header.record_size if header else stream.tell()
    rows = _parse_range(first_row, last_row, shape[0], _ROW_TOLERANCE)
    columns = _parse_range(first_column, last_column, shape[1], 0) if len(shape) == 2 else None
    is_seekable = header is not None and header.is_seekable and not is_pipe(source)
    return Entry(key, source, offset, rows, columns, is_seekable, end_offset)


def probe_entries(table: dict[str, str], script_path: Path) -> tuple[dict[str, Entry], dict[str, str]]:
    """Return, by key, the valid entries of `table`, which `script_path` contains, and the others' error messages."""
    lines = sorted(((key, _parse_location(location)) for key, location in table.items()), key=lambda line: line[1][0])
    entries: dict[str, Entry] = {}
    problems: dict[str, str] = {}
    for source, source_lines in groupby(lines, lambda line: line[1][0]):
        try:
            stream, stream_size = _open_source(source)
        except InputError as error:
            problems |= {key: str(error) for key, _ in source_lines}
            continue
        archive_keys = None
        with stream:
            for key, location in source_lines:
                offset = int(location[1] or 0)
                try:
                    if offset and not _has_stored_key(stream, offset, key):
                        archive_keys = archive_keys or _ArchiveKeys.from_stream(stream, stream_size)
                        stream.seek(offset)
                        if offset in archive_keys.keys_by_offset:
                            archive_keys.check_renamed(key, table, script_path)
                        elif stream.read(len(BINARY_MARKER)) != BINARY_MARKER:
                            raise InputError("does not exist, so the archive has been truncated or rewritten")
                    entries[key] = _read_entry(stream, stream_size, key, location)
                except InputError as error:
                    problems[key] = f"its record at {source}:{offset} {error}. Regenerate the archive."
    return entries, problems


def scan_entries(table: dict[str, str], script_path: Path) -> list[Entry]:
    """Return the entries of `table` in order. Raise one InputError for all invalid headers in `script_path`."""
    entries, problems = probe_entries(table, script_path)
    # A missing archive is reported once, and not for each of its utterances.
    first_key_by_message = {message: key for key, message in reversed(problems.items())}
    raise_problems(sorted(f"utterance {key}: {message}" for message, key in first_key_by_message.items()), script_path)
    return [entries[key] for key in table]


def has_vectors(table: dict[str, str], script_path: Path) -> bool:
    """Return whether each of the first records of `table` is a vector or a single row, as embeddings are."""
    entries = probe_entries(dict(islice(table.items(), _PROBED_RECORD_COUNT)), script_path)[0].values()
    return bool(entries) and all(entry.columns is None or len(entry.rows) == 1 for entry in entries)


def _validate_values(array: Floats, entry: Entry) -> None:
    """Raise InputError if `array`, the values of `entry`, contains NaN, a huge value or an outlier."""
    limits = entry.limits
    safe_magnitude = min(limits.safe_magnitude, MAX_MAGNITUDE) if limits else MAX_MAGNITUDE
    # One pass accepts a small record, and two more accept normalised features. NaN fails every comparison.
    if array.size < safe_magnitude**2 and np.vdot(array, array) < safe_magnitude**2:
        return
    magnitude = max(-array.min(), array.max())
    if not magnitude < MAX_MAGNITUDE:
        raise InputError("contains NaN, infinity or a value beyond ±1e15")
    if limits and magnitude > safe_magnitude and (index := limits.find_first_outlier(array)):
        row, column = index
        raise InputError(
            f"contains the outlier {array[index]:g} in frame {entry.rows[row]}, column {column}, where values from "
            f"{limits.low[column]:.3g} to {limits.high[column]:.3g} are expected. Remove or fill such frames"
        )


def _read_values(stream: BinaryIO, stream_size: int, entry: Entry, buffer: Floats | None) -> Floats:
    """Read the rows and columns of `entry` from the record at the position of `stream`, into `buffer` if possible."""
    array = read_row_range(stream, stream_size, entry.rows, buffer)
    if entry.columns is not None:
        array = array[:, entry.columns.start : entry.columns.stop]
    if len(array) != len(entry.rows):
        raise InputError(f"has changed since this step began: expected {len(entry.rows)} rows, got {len(array)}")
    _validate_values(array, entry)
    return array.astype(np.float32, copy=False)


def load_arrays(entries: Iterable[Entry], buffers: Iterable[Floats] = ()) -> Iterator[Floats]:
    """Yield the values of each of `entries` as float32. `buffers` may give an array to read each one into."""
    remaining_buffers = iter(buffers)
    for source, group in groupby(entries, attrgetter("source")):
        source_entries = list(group)
        stream, stream_size = _open_source(source)
        base_offset = min(entry.offset for entry in source_entries)
        byte_count = max(entry.end_offset for entry in source_entries) - base_offset
        with stream as file:
            # Adjacent small records are read at once, because each system call can cause a thread switch.
            if byte_count < _SMALL_RECORD_BYTES * len(source_entries):
                file.seek(base_offset)
                content = file.read(byte_count)
                stream, stream_size = io.BytesIO(content), len(content)
            else:
                base_offset = 0
            for entry in source_entries:
                stream.seek(entry.offset - base_offset)
                try:
                    yield _read_values(stream, stream_size, entry, next(remaining_buffers, None))
                except InputError as error:
                    raise ShardError(
                        f"utterance {entry.key}: its record in {source} {error}. Regenerate the archive."
                    ) from None


def load_concatenated(entries: Sequence[Entry]) -> Floats:
    """Return the rows of `entries`, which must have one column count, as one float32 matrix."""
    row_bounds = [0, *accumulate(len(entry.rows) for entry in entries)]
    matrix = np.empty((row_bounds[-1], len(entries[0].columns or ())), "<f4")
    buffers = [matrix[start:end] for start, end in pairwise(row_bounds)]
    for buffer, array in zip(buffers, load_arrays(entries, buffers), strict=True):
        buffer[:] = array  # NumPy skips this copy if the record was read into its buffer
    return matrix


def find_load_errors(entries: Iterable[Entry]) -> list[str]:
    """Load each of `entries`, and return the error messages of those that fail."""
    messages = []
    for entry in entries:
        try:
            list(load_arrays([entry]))
        except InputError as error:
            messages.append(str(error))
    return messages


def make_shards(entries: Sequence[Entry], rows_per_shard: int) -> list[list[Entry]]:
    """Group consecutive `entries` into shards of about `rows_per_shard` rows."""
    return make_batches(entries, lambda entry: len(entry.rows), rows_per_shard)


def split_long_entries(entries: Iterable[Entry], max_row_count: int) -> list[Entry]:
    """Split seekable `entries` into ranges of at most `max_row_count` rows, so one recording can use every core."""
    segments = []
    for entry in entries:
        if len(entry.rows) > max_row_count and entry.is_seekable:
            starts = range(0, len(entry.rows), max_row_count)
            segments += [entry._replace(rows=entry.rows[start : start + max_row_count]) for start in starts]
        else:
            segments.append(entry)
    return segments


def sample_rows(entries: Sequence[Entry]) -> list[Floats]:
    """Return a few thousand rows of `entries`, as one matrix for each of some evenly spaced segments.

    Invalid records are skipped, because the step that loads all entries reports them.
    """
    mean_row_count = sum(len(entry.rows) for entry in entries) // len(entries)
    segment_count = min(max(_MAX_SAMPLED_ROWS // (mean_row_count + 1), _MIN_SAMPLED_SEGMENTS), _MAX_SAMPLED_SEGMENTS)

    def select_evenly(candidates: Sequence[Entry]) -> list[Entry]:
        return [entry for entry in candidates[:: len(candidates) // segment_count + 1] if entry.rows]

    segments = select_evenly(split_long_entries(select_evenly(entries), _ROWS_PER_SAMPLED_SEGMENT))
    matrices = []
    for segment in segments:
        with suppress(InputError):
            (rows,) = load_arrays([segment])
            max_row_count = min(_MAX_SAMPLED_ROWS, _MAX_SAMPLED_VALUES // rows.shape[1] + 1)
            matrices.append(rows[:: len(rows) * len(segments) // max_row_count + 1].copy())
    return matrices
