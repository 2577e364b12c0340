"""Kaldi matrices and vectors, as single files or as the records of an archive.

This is the only module that imports kaldiio. It calls only the binary decoder, on records whose size it has checked,
because kaldiio's readers unpickle records, ignore failed pipes and return truncated data.

The functions that take a stream do not know the file or the key. Their InputError messages are therefore predicates,
such as "is truncated", to which the caller adds the subject.
"""

import io
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
lazy from kaldiio.matio import read_matrix_or_vector

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.spool import Rows
from spkmi.io.text_tables import normalize_name

BINARY_MARKER = b"\0B"
MAX_COLUMN_COUNT = 1 << 16
_MAX_TWO_BYTE_CODE = 65535
_ROWS_PER_BLOCK = 1 << 13
_MAX_TOKEN_BYTES = 4096
_MAX_HEADER_BYTES = 22
# A vector of integers has no type token, and begins with the size byte of its length.
_INTEGER_TOKEN = b"\4"
# For each of Kaldi's type tokens: the header, as a struct whose fields are the shape, and the bytes per value.
_LAYOUTS = {
    b"FM": (struct.Struct("<6xixi"), 4),
    b"DM": (struct.Struct("<6xixi"), 8),
    b"FV": (struct.Struct("<6xi"), 4),
    b"DV": (struct.Struct("<6xi"), 8),
    b"CM": (struct.Struct("<13xii"), 1),
    b"CM2": (struct.Struct("<14xii"), 2),
    b"CM3": (struct.Struct("<14xii"), 1),
    _INTEGER_TOKEN: (struct.Struct("<3xi"), 5),  # a size byte precedes each value
}


class RecordHeader(NamedTuple):
    """The layout of a binary record."""

    type_token: bytes  # a key of _LAYOUTS
    shape: tuple[int, ...]
    values_offset: int  # in bytes from the start of the record
    record_size: int  # in bytes, including the header
    is_seekable: bool  # whether a range of rows can be read without the other rows


@lru_cache(1 << 12)  # short records repeat a few shapes
def _parse_header(type_token: bytes, content: bytes) -> RecordHeader:
    """Parse `content`, the header of a binary record of the type `type_token`."""
    header_struct, item_size = _LAYOUTS[type_token]
    if len(content) < header_struct.size:
        raise InputError("is truncated in its header")
    # In an uncompressed record, each dimension follows a byte that gives its size.
    if type_token.startswith((b"F", b"D")) and set(content[5::5]) != {4}:
        raise InputError("has a corrupt header")
    shape = header_struct.unpack(content)
    column_count = shape[1] if len(shape) == 2 else 1
    if shape[0] < 0 or not 0 <= column_count <= MAX_COLUMN_COUNT or (shape[0] and not column_count):
        raise InputError(f"declares the invalid shape {' × '.join(map(str, shape))}")
    # CM has four two-byte quantiles for each column before its values.
    values_offset = header_struct.size + (8 * column_count if type_token == b"CM" else 0)
    record_size = values_offset + item_size * shape[0] * column_count
    return RecordHeader(type_token, shape, values_offset, record_size, type_token in (b"FM", b"CM2"))


def peek_header(stream: BinaryIO, stream_size: int) -> RecordHeader | None:
    """Return the header at the position of `stream`, or None for a text record.

    Raise InputError unless the record ends within `stream_size` bytes.
    """
    offset = stream.tell()
    prefix = stream.read(_MAX_HEADER_BYTES)
    stream.seek(offset)
    if not prefix:
        raise InputError("starts past the end of the file")
    if not prefix.startswith(BINARY_MARKER):
        return None
    type_token = _INTEGER_TOKEN if prefix[2:3] == _INTEGER_TOKEN else prefix[2:6].partition(b" ")[0]
    if type_token not in _LAYOUTS:
        raise InputError(f"is truncated, or is not a Kaldi matrix or vector: got the type {type_token!r}")
    header = _parse_header(type_token, prefix[: _LAYOUTS[type_token][0].size])
    if offset + header.record_size > stream_size:
        raise InputError(f"is truncated: expected {header.record_size} bytes, got {stream_size - offset}")
    return header


def read_array(stream: BinaryIO, stream_size: int) -> Floats:
    """Read one binary or text record from a seekable `stream` of `stream_size` bytes."""
    header = peek_header(stream, stream_size)
    if header is None:
        return read_text_array(stream)
    if header.type_token == _INTEGER_TOKEN:
        integers = np.frombuffer(stream.read(header.record_size), "u1, <i4", offset=header.values_offset)["f1"]
        return integers.astype(np.float32)
    if header.type_token == b"FV":  # The type of VAD decisions. On short ones, kaldiio would dominate a step's time.
        return np.frombuffer(bytearray(stream.read(header.record_size)), "<f4", offset=header.values_offset)
    with np.errstate(all="ignore"):
        return np.asarray(read_matrix_or_vector(stream))


def read_text_array(stream: BinaryIO) -> Floats:
    """Read one text record from `stream`.

    "[ 1 2 ]" and a bare "1 2" are vectors. A matrix has a line break after its opening bracket, and one row per line.
    """
    first_line = stream.readline().strip()
    lines = [first_line.removeprefix(b"[")]
    while first_line.startswith(b"[") and not lines[-1].endswith(b"]"):
        line = stream.readline()
        if not line:
            raise InputError("is truncated: expected a closing ]")
        lines.append(line.strip())
    try:
        rows = [np.array(row, np.float64) for line in lines if (row := line.removesuffix(b"]").split())]
        if len(lines) == 1:
            return rows[0] if rows else np.zeros(0)
        return np.stack(rows) if rows else np.zeros((0, 0))
    except ValueError:
        raise InputError("is not a Kaldi matrix or vector") from None


def read_token(stream: BinaryIO) -> str:
    """Read the next token of `stream` and the one space after it. Return "" at the end of the stream."""
    token = bytearray()
    while len(token) <= _MAX_TOKEN_BYTES and (byte := stream.read(1)):
        if not byte.isspace():
            token += byte
        elif token:
            break
    return token.decode(errors="replace")


def iter_record_offsets(stream: BinaryIO, stream_size: int) -> Iterator[tuple[str, int]]:
    """Yield the key and the byte offset of each record of the archive `stream`, which has `stream_size` bytes.

    A record is validated after it is yielded. Binary records are skipped after their headers.
    """
    stream.seek(0)
    while key := read_token(stream):
        offset = stream.tell()
        yield key, offset
        if header := peek_header(stream, stream_size):
            stream.seek(offset + header.record_size)
        else:
            read_text_array(stream)


def index_archive(path: Path, display_name: str, *, stop_at_error: bool = False) -> dict[str, int]:
    """Return the byte offset of each record of the archive at `path`, which errors call `display_name`.

    With `stop_at_error`, the first corrupt record ends the index.
    """
    offsets: dict[str, int] = {}
    with path.open("rb") as stream:
        try:
            for stored_key, offset in iter_record_offsets(stream, path.stat().st_size):
                if (key := normalize_name(stored_key)) in offsets:
                    stop_at_error = False  # either record could be the valid one
                    raise InputError("occurs twice")
                offsets[key] = offset
        except InputError as error:
            if not stop_at_error:
                raise InputError(f"{display_name}: the record {key[:80]!r} {error}. Regenerate the archive.") from None
            del offsets[key]
    return offsets


def read_archive(path: Path) -> Iterator[tuple[str, Floats]]:
    """Yield the key and the array of each record of the archive at `path`."""
    with path.open("rb") as stream:
        for key, offset in index_archive(path, str(path)).items():
            stream.seek(offset)
            yield key, read_array(stream, path.stat().st_size)


def read_matrix(path: Path) -> Floats:
    """Read the file at `path`, which contains one matrix and no key."""
    with path.open("rb") as stream:
        try:
            matrix = read_array(stream, path.stat().st_size)
        except InputError as error:
            raise InputError(f"{path} {error}. Regenerate it.") from None
    if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
        raise InputError(f"{path} must contain a non-empty matrix of finite numbers. Regenerate it.")
    return matrix


def read_row_range(stream: BinaryIO, stream_size: int, rows: range, buffer: Floats | None = None) -> Floats:
    """Read `rows` of the record at the position of `stream`, which has `stream_size` bytes.

    A seekable matrix is read into the float32 `buffer` if that has the shape of the result.
    """
    header = peek_header(stream, stream_size)
    if not (header and header.is_seekable and rows.start < rows.stop <= header.shape[0]):
        return read_array(stream, stream_size)[rows.start : rows.stop]
    if buffer is None or buffer.shape[1] != header.shape[1]:
        buffer = np.empty((len(rows), header.shape[1]), "<f4")
    header_bytes = stream.read(header.values_offset)
    stored_values = np.empty(buffer.shape, "<u2") if header.type_token == b"CM2" else buffer
    row_size = stored_values[0].nbytes
    stream.seek(rows.start * row_size, io.SEEK_CUR)
    row_count = stream.readinto(stored_values) // row_size  # type: ignore[attr-defined]
    if header.type_token == b"CM2":
        min_value, value_range = struct.unpack_from("<6xff", header_bytes)
        with np.errstate(all="ignore"):
            np.multiply(stored_values, np.float32(value_range / _MAX_TWO_BYTE_CODE), out=buffer)
            buffer += np.float32(min_value)
    return buffer[:row_count]


def _iter_row_blocks(rows: Rows) -> Iterator[Floats]:
    for start in range(0, len(rows), _ROWS_PER_BLOCK):
        yield np.ascontiguousarray(rows[start : start + _ROWS_PER_BLOCK], "<f4")


def _write_compressed_matrix(stream: BinaryIO, rows: Rows) -> None:
    """Write `rows` with two bytes per value (Kaldi's --compression-method=3)."""
    block_extremes = np.array([(block.min(), block.max()) for block in _iter_row_blocks(rows)])
    min_value = block_extremes.min()
    value_range = (block_extremes.max() - min_value) or np.float32(1)
    stream.write(struct.pack("<6sffii", BINARY_MARKER + b"CM2 ", min_value, value_range, len(rows), rows[:0].shape[1]))
    for block in _iter_row_blocks(rows):
        codes = block - min_value
        codes *= _MAX_TWO_BYTE_CODE / value_range
        stream.write(np.rint(codes, out=codes).astype("<u2").data)


def write_array(stream: BinaryIO, rows: Rows, *, compress: bool = False) -> None:
    """Write the vector or matrix `rows` in blocks, as float32 or, with `compress`, as a two-byte matrix."""
    if compress:
        _write_compressed_matrix(stream, rows)
        return
    if row_shape := rows[:0].shape[1:]:
        stream.write(struct.pack("<5sbibi", BINARY_MARKER + b"FM ", 4, len(rows), 4, *row_shape))
    else:
        stream.write(struct.pack("<5sbi", BINARY_MARKER + b"FV ", 4, len(rows)))
    for block in _iter_row_blocks(rows):
        stream.write(block.data)


def append_record(stream: BinaryIO, key: str, rows: Rows, *, compress: bool = False) -> int:
    """Write `key` and `rows` to the archive `stream`, and return the record's offset for a script file."""
    stream.write(f"{key} ".encode())
    offset = stream.tell()
    write_array(stream, rows, compress=compress)
    return offset
