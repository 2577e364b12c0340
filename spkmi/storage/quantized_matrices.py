"""The quantised cohort and NAP matrices of a packaged system, which take a fifth of the space of float32."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError

_ROWS_PER_BLOCK = 32
_MIN_INT8_RELATIVE_STEP = 0.05


@dataclass(frozen=True, eq=False)
class QuantizedMatrix:
    """A matrix whose row i is `levels[i] * steps[i]`."""

    levels: Ints | Floats
    steps: Floats

    @classmethod
    def from_matrix(cls, matrix: Floats, relative_step: float) -> QuantizedMatrix:
        """Quantise each row of `matrix` in steps of `relative_step` times its RMS, or larger if it would overflow."""
        dtype = np.int8 if relative_step > _MIN_INT8_RELATIVE_STEP else np.int16
        rms = np.sqrt(np.einsum("nd,nd->n", matrix, matrix) / matrix.shape[1])
        peaks = np.maximum(matrix.max(axis=1), -matrix.min(axis=1))
        steps = np.maximum(relative_step * rms, peaks / np.iinfo(dtype).max)
        levels = np.empty(matrix.shape, dtype)
        for row_levels, row, step in zip(levels, matrix, steps.clip(min=1e-30), strict=True):
            row_levels[:] = np.rint(row / step)
        return cls(levels, steps.astype(np.float32))

    def to_matrix(self) -> Floats:
        return self.levels * self.steps[:, None]

    def compute_products(self, vectors: Floats) -> Floats:
        """Return the inner products, `vectors` × rows. Only one block of rows is converted to floats at a time."""
        starts = range(0, len(self.levels), _ROWS_PER_BLOCK)
        blocks = (self.levels[start : start + _ROWS_PER_BLOCK].astype(np.float32, copy=False) for start in starts)
        return np.hstack([vectors @ block.T for block in blocks]) * self.steps

    def save(self, path: Path) -> None:
        np.savez_compressed(path, levels=self.levels, steps=self.steps)

    @classmethod
    def load(cls, path: Path, column_count: int) -> QuantizedMatrix:
        try:
            with path.open("rb") as stream, np.load(stream) as arrays:
                levels, steps = arrays["levels"], arrays["steps"].astype(np.float32)
            has_valid_shape = len(steps) and levels.shape == (len(steps), column_count)
            if has_valid_shape and levels.dtype.kind == "i" and np.isfinite(steps).all():
                return cls(levels, steps)
        except ValueError, KeyError, TypeError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile:
            pass
        raise InputError(
            f"{path} is damaged: expected a quantised matrix of {column_count} columns. Run package_system again."
        )


def quantize_cohort(vectors: Floats) -> QuantizedMatrix:
    """Quantise `vectors`, changing LLRs by under 0.02. Errors cancel, so a larger cohort gets larger steps."""
    return QuantizedMatrix.from_matrix(vectors, 0.1 * min(len(vectors) / 1000, 1))


def quantize_nap(nap_matrix: Floats) -> QuantizedMatrix:
    return QuantizedMatrix.from_matrix(nap_matrix, 0.005 * min(nap_matrix.size / 1e6, 1))
