"""Arrays that move to a temporary file when they become large, and block-wise operations on them."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from math import ceil
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from spkmi.arrays import Floats

MAX_MEMORY_BYTES = 1 << 23
_MAX_ARRAY_SAMPLES = 5_000_000  # about ten minutes at 8 kHz


class Rows(Protocol):
    """An array, or an object that returns an array for a slice of its rows."""

    def __len__(self) -> int: ...

    def __getitem__(self, row_slice: slice, /) -> Floats: ...


class Spool:
    """Float32 rows that are appended in blocks and read by slices. Reading is thread-safe."""

    def __init__(self, blocks: Iterable[Floats] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES)  # noqa: SIM115 (closed by the finaliser)
        weakref.finalize(self, self._file.close)
        self._lock, self._row_count, self._row_template = threading.Lock(), 0, np.zeros((), np.float32)
        for block in blocks:
            self.append(block)

    def append(self, rows: Floats) -> None:
        self._row_template = np.zeros(rows.shape[1:], np.float32)
        self._file.seek(self._row_count * self._row_template.nbytes)
        if (self._row_count + len(rows)) * self._row_template.nbytes > MAX_MEMORY_BYTES:
            self._file.rollover()  # before the write, which would otherwise go through memory
        self._file.write(np.ascontiguousarray(rows, np.float32).data)
        self._row_count += len(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, ([self[:]],)  # another process cannot open the temporary file

    def __len__(self) -> int:
        return self._row_count

    def __getitem__(self, row_slice: slice) -> Floats:
        start, end, _ = row_slice.indices(self._row_count)
        rows = np.empty((max(end - start, 0), *self._row_template.shape), np.float32)
        with self._lock:
            self._file.seek(start * self._row_template.nbytes)
            self._file.readinto(rows.data)
        return rows

    def iter_blocks(self, block_size: int) -> Iterator[Floats]:
        """Yield all rows in blocks of at most `block_size` rows."""
        return iter_row_blocks(self, block_size)


@dataclass(frozen=True)
class RowSlice:
    """The rows of `rows` at the consecutive `indices`, which are read on demand."""

    rows: Rows
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, row_slice: slice) -> Floats:
        indices = self.indices[row_slice]
        return self.rows[indices.start : indices.stop]


def slice_rows(rows: Rows, start: int, end: int) -> Rows:
    """Return `rows[start:end]` without loading rows from a temporary file."""
    return rows[start:end] if isinstance(rows, np.ndarray) else RowSlice(rows, range(len(rows))[start:end])


def iter_row_blocks(rows: Rows, block_size: int = 1 << 16) -> Iterator[Floats]:
    """Yield `rows` in blocks of at most `block_size` rows."""
    return (rows[start : start + block_size] for start in range(0, len(rows), block_size))


def collect_samples(blocks: Iterator[NDArray[Any]]) -> Rows:
    """Concatenate the one-dimensional `blocks` as float32: into an array, or into a `Spool` if they are long."""
    buffered, sample_count = [], 0
    for block in blocks:
        buffered.append(block)
        sample_count += len(block)
        if sample_count > _MAX_ARRAY_SAMPLES:
            return Spool(chain(buffered, blocks))
    return np.concatenate(buffered, dtype=np.float32) if buffered else np.empty(0, np.float32)


def filter_blocks(
    samples: Rows, sample_rate: int, filter_block: Callable[[Floats], Floats], output_rate: float, block_seconds: int
) -> Iterator[Floats]:
    """Yield `filter_block` of consecutive blocks of `samples`. It gives `output_rate` samples per second of input.

    The blocks last one to two times `block_seconds`. Each is filtered with one second of context on each side, so that
    the results join without a discontinuity.
    """
    seconds = ceil(len(samples) / sample_rate)
    block_count = max(seconds // block_seconds, 1)
    for start, end in pairwise(seconds * index // block_count for index in range(block_count + 1)):
        context_start = max(start - 1, 0)
        filtered = filter_block(samples[context_start * sample_rate : (end + 1) * sample_rate])
        yield filtered[round((start - context_start) * output_rate) : round((end - context_start) * output_rate)]
