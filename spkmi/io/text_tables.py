"""Whitespace-separated text tables. `read_text` reads every list, key and trial file, from a file or a pipe."""

import gzip
import io
import re
import threading
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError

_CHARACTERS_PER_CHUNK = 1 << 17
_CHARACTERS_PER_READ = 1 << 22
_GZIP_MAGIC = b"\x1f\x8b"
_PIPE_LOCK = threading.Lock()


class Row(NamedTuple):
    """The fields of one line, with the location that error messages name."""

    path: Path
    line_number: int
    fields: list[str]

    def make_error(self, problem: str) -> InputError:
        """Return an error that names the file and the line, quotes the line, and continues with `problem`."""
        text = " ".join(self.fields)
        quoted = text if len(text) <= 80 else text[:77] + "..."
        return InputError(f"{self.path}, line {self.line_number}: {quoted!r} {problem}")

    def require_fields(self, line_format: str) -> list[str]:
        """Return the fields, or raise InputError unless there is one for each word of `line_format`."""
        expected_count = line_format.count(" ") + 1
        if len(self.fields) != expected_count:
            raise self.make_error(
                f"has {len(self.fields)} fields, expected {expected_count}. Write it as: {line_format}"
            )
        return self.fields


@cache
def _read_pipe(path: Path, inode: int) -> bytes:
    """Read the pipe `path` and cache its content, because a step may read a table twice.

    `inode` distinguishes pipes that have the same name.
    """
    return path.read_bytes()


def _open_binary(path: Path) -> io.BufferedReader:
    if path.is_file():
        return path.open("rb")
    with _PIPE_LOCK:
        return io.BufferedReader(io.BytesIO(_read_pipe(path, path.stat().st_ino)))


def normalize_name(text: str) -> str:
    """Return `text` in Unicode NFC, the form in which all ids are compared. macOS may store file names in NFD."""
    return unicodedata.normalize("NFC", text)


def read_text(path: Path, *, normalize_keys_only: bool = False) -> str:
    """Read the UTF-8 file or pipe `path`, in NFC. Gzip is detected by content, because a pipe has no file extension.

    `normalize_keys_only` leaves all but each line's first field, because a path opens only in its form on disk.
    """
    text = ""
    try:
        with _open_binary(path) as raw:
            is_gzipped = raw.peek(2).startswith(_GZIP_MAGIC)
            stream = io.TextIOWrapper(gzip.GzipFile(fileobj=raw) if is_gzipped else raw, "utf-8-sig")
            # CPython extends the string in place, so a large table is not in memory twice.
            for chunk in iter(partial(stream.read, _CHARACTERS_PER_READ), ""):
                text += chunk
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Check the path, or run the step that writes it.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: expected UTF-8 text, got another encoding. Save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a truncated or corrupt gzip file ({error}). Copy it again.") from None
    if "\0" in text:
        raise InputError(f"{path}: expected UTF-8 text, got NUL bytes. Save it as UTF-8.")
    # Concatenated files can contain a byte-order mark each, which would become part of an id.
    text = text.replace("\ufeff", "")
    if normalize_keys_only and not text.isascii():
        return re.sub(r"(?m)^\s*\S+", lambda key: normalize_name(key[0]), text)
    return normalize_name(text)


def split_line_chunks(text: str) -> Iterator[list[str]]:
    """Yield the lines of `text` in chunks, so that only one chunk's strings exist at a time."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHARACTERS_PER_CHUNK)
        end = len(text) if end < 0 else end
        yield text[start:end].split("\n")
        start = end + 1


def split_rows(path: Path, text: str, *, max_splits: int = -1, comment: str | None = None) -> Iterator[Row]:
    """Yield a Row for each line of `text`, the content of `path`, that is not blank and does not start with `comment`.

    `max_splits` limits the splitting of a line, as in `str.split`.
    """
    lines = (line for chunk in split_line_chunks(text) for line in chunk)
    for line_number, line in enumerate(lines, 1):
        fields = line.rstrip().split(None, max_splits)
        if fields and not (comment and fields[0].startswith(comment)):
            yield Row(path, line_number, fields)


def read_rows(path: Path, *, max_splits: int = -1, comment: str | None = None) -> Iterator[Row]:
    """Read `path` and split it with `split_rows`."""
    return split_rows(path, read_text(path), max_splits=max_splits, comment=comment)


def read_keyed_table(path: Path, line_format: str | None = None, *, comment: str | None = None) -> dict[str, str]:
    """Map the first field of each line of `path` to the rest of the line, in Kaldi's sort order.

    `line_format` names the fields, if their count is fixed. Lines that start with `comment` are skipped.
    """
    text, max_splits = read_text(path, normalize_keys_only=not line_format), -1 if line_format else 1
    if not comment and (line_format or " ").count(" ") == 1:
        # Most tables are sorted pairs, which are read several times faster without a Row for each line.
        lines = text.split("\n")[: -1 if text.endswith("\n") else None]
        with suppress(ValueError):
            table = dict(line.rstrip().split(None, max_splits) for line in lines)
            if len(table) == len(lines) and list(table) == sorted(table):
                return table
    return index_rows(split_rows(path, text, max_splits=max_splits, comment=comment), line_format)


def index_rows(rows: Iterable[Row], line_format: str | None = None) -> dict[str, str]:
    """Map the unique first field of each of `rows` to its other fields, sorted by key."""
    table: dict[str, str] = {}
    for row in rows:
        key, *values = row.require_fields(line_format) if line_format else row.fields
        if key in table:
            raise row.make_error(f"repeats the id {key}. Keep one line for each id.")
        table[key] = " ".join(values)
    # Code points sort as UTF-8 bytes do, which is the order of LC_ALL=C.
    return dict(sorted(table.items()))


def write_rows(path: Path, rows: Iterable[Iterable[object]], separator: str = " ") -> None:
    """Write each of `rows` as one line of `path`, with `separator` between its fields."""
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(separator.join(map(str, row)) + "\n" for row in rows)
