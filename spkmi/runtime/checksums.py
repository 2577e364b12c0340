"""File checksums, their cache for large archives, and the creation times of archives."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

import xxhash

RECORDS_DIRECTORY = ".spkmi"
_ALGORITHM_PREFIX = "xxh3-"
# Smaller files are always read, because that is cheap and timestamps have a resolution of a few milliseconds.
_MIN_CACHED_BYTES = 1 << 20
_DESCRIPTOR_PREFIXES = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")


def is_stream(path: Path) -> bool:
    """Return whether reading `path` may consume it, as with a pipe or standard input."""
    return str(path).startswith(_DESCRIPTOR_PREFIXES) or (path.exists() and not (path.is_file() or path.is_dir()))


def get_stat_signature(path: Path | str) -> str | None:
    """Return a string that changes whenever the content of `path` may have changed, or None if stat fails.

    It includes the ctime, which unlike the modification time cannot be set back.
    """
    try:
        stat = os.stat(path)  # noqa: PTH116 (constructing a Path for each file of a corpus costs more than this call)
    except OSError:
        return None
    return f"{stat.st_size}@{stat.st_mtime_ns}@{stat.st_ctime_ns}@{stat.st_ino}"


def _get_cache_path(archive: Path) -> Path:
    return archive.parent / RECORDS_DIRECTORY / f"{archive.name}.checksum"


def cache_checksum(archive: Path, value: str) -> None:
    """Store the checksum `value` of `archive`. A full or read-only disk is no error, because this only saves time."""
    with suppress(OSError):
        _get_cache_path(archive).write_text(f"{get_stat_signature(archive)} {value}\n", encoding="utf-8")


def _read_cached_checksum(archive: Path, stat_signature: str | None) -> str | None:
    """Return the cached checksum of `archive` if it was stored completely, and for `stat_signature`."""
    try:
        cached_signature, _, value = _get_cache_path(archive).read_text("utf-8", "replace").partition(" ")
    except OSError:
        return None
    is_complete = value.endswith("\n")
    return value.strip() if cached_signature == stat_signature and is_complete else None


class _HashingFile(io.FileIO):
    """A file that hashes the bytes written to it."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w")
        self.digest = xxhash.xxh3_128()

    def write(self, data: Any) -> int:
        byte_count = super().write(data)
        self.digest.update(memoryview(data)[:byte_count])
        return byte_count


@contextmanager
def open_checksummed_writer(archive: Path) -> Iterator[BinaryIO]:
    """Open `archive` for sequential writing, and cache its checksum at the end without reading it back."""
    with io.BufferedWriter(file := _HashingFile(archive), 1 << 20) as stream:
        yield stream
    _get_cache_path(archive).parent.mkdir(exist_ok=True)
    cache_checksum(archive, _ALGORITHM_PREFIX + file.digest.hexdigest())


def _read_checksum(path: Path | str) -> str:
    """Read and hash the entire file at `path`."""
    digest = xxhash.xxh3_128()
    with io.FileIO(path) as stream:
        while block := stream.read(1 << 18):
            digest.update(block)
    return _ALGORITHM_PREFIX + digest.hexdigest()


@lru_cache(maxsize=1024)
def _get_large_file_checksum(path: Path, stat_signature: str | None) -> str:
    if cached_value := _read_cached_checksum(path, stat_signature):
        return cached_value
    value = _read_checksum(path)
    # Update the cache of an archive that was copied or touched since it was cached.
    if _get_cache_path(path).is_file() and get_stat_signature(path) == stat_signature:
        cache_checksum(path, value)
    return value


def compute_checksum(path: Path | str) -> str | None:
    """Return the checksum of the entire content of `path`, or None if it is not a regular file."""
    try:
        stat = os.stat(path)  # noqa: PTH116
    except FileNotFoundError, NotADirectoryError:
        return None
    if not S_ISREG(stat.st_mode) or str(path).startswith(_DESCRIPTOR_PREFIXES):
        return None
    if stat.st_size < _MIN_CACHED_BYTES:
        return _read_checksum(path)
    return _get_large_file_checksum(Path(path), get_stat_signature(path))


def has_checksum(path: Path, recorded: object) -> bool:
    """Return whether `path` matches the checksum `recorded` in stored metadata.

    A checksum of another algorithm cannot be verified, so any existing file matches it. Code that deletes or replaces
    files must therefore compare checksums directly.
    """
    if isinstance(recorded, str) and not recorded.startswith(_ALGORITHM_PREFIX):
        return path.is_file()
    return compute_checksum(path) == recorded


def get_file_version(path: Path) -> str | None:
    """Return the checksum of `path` if spkmi wrote that archive, else its stat signature, which needs no reading."""
    is_cached = path.suffix == ".ark" and _get_cache_path(path).is_file()
    return compute_checksum(path) if is_cached else get_stat_signature(path)


def get_creation_time_path(archive: Path) -> Path:
    """Return the file that records when the current content of `archive` was written.

    The archive's modification time cannot serve, because touch and an identical rewrite change it.
    """
    return archive.parent / RECORDS_DIRECTORY / f"{archive.name}.born"


def record_creation_time(archive: Path, staged_path: Path) -> None:
    """Record the modification time of `staged_path`, which will become `archive`, as that archive's creation time."""
    record_path = get_creation_time_path(archive)
    record_path.parent.mkdir(exist_ok=True)
    record_path.write_text(str(staged_path.stat().st_mtime_ns), encoding="utf-8")


def is_created_after(archive: Path, reference_path: Path) -> bool:
    """Return whether the recorded creation time of `archive` is after the modification time of `reference_path`."""
    try:
        record_path = get_creation_time_path(archive)
        # Copying makes the record's modification time later, and tar rounds it down with that of `reference_path`.
        creation_time = min(int(record_path.read_bytes()), record_path.stat().st_mtime_ns)
    except OSError, ValueError:
        return False
    return creation_time > reference_path.stat().st_mtime_ns
