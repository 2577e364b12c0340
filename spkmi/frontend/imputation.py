"""Fill values for undefined features, drawn from one distribution for all speakers.

A constant would show a model how often a speaker's values are undefined. So would draws that ignore the correlation
between columns. Each draw is therefore a linear prediction from the frame's other columns plus a random residual.
"""

from dataclasses import dataclass, replace

import numpy as np

from spkmi.arrays import Bools, Floats

_ITERATION_COUNT = 8
_MIN_ROWS_PER_COLUMN = 10  # fewer do not determine a regression
_RIDGE = 1e-3


@dataclass(frozen=True, eq=False)
class Imputer:
    values: list[Floats]  # a sample of each column's defined values
    # For each column that has a regression: the weights of the other columns, and a sample of the residuals.
    regressions: dict[int, tuple[Floats, Floats]]

    @classmethod
    def fit(cls, sample: Floats, columns: list[int]) -> Imputer:
        """Fit the `columns` that need fill values by stochastic EM on `sample`, whose undefined values are NaN."""
        is_undefined, rng = np.isnan(sample), np.random.default_rng(0)
        imputer = cls([values[~np.isnan(values)] for values in sample.T], {})
        min_row_count = _MIN_ROWS_PER_COLUMN * sample.shape[1]
        columns = [column for column in columns if len(imputer.values[column]) >= min_row_count]
        filled = imputer.fill_frames(sample, rng)
        for _ in range(_ITERATION_COUNT if columns else 0):
            scales = np.where(np.ptp(filled, axis=0) > 0, filled.std(axis=0, dtype=float), 1)
            correlations = np.atleast_2d(np.cov(filled / scales, rowvar=False))
            precision = np.linalg.inv(correlations + _RIDGE * np.eye(len(scales))) / np.outer(scales, scales)
            regressions = {}
            for column in columns:
                weights = (-precision[column] / precision[column, column]).astype(np.float32)
                weights[column] = 0
                regressions[column] = weights, (filled[:, column] - filled @ weights)[~is_undefined[:, column]]
            imputer = replace(imputer, regressions=regressions)
            imputer._redraw_values(filled, is_undefined, rng)
        return imputer

    def _redraw_values(self, frames: Floats, is_undefined: Bools, rng: np.random.Generator) -> None:
        """Draw the `is_undefined` values of `frames` again in place, each given the other columns: a Gibbs sweep."""
        for column, (weights, residuals) in self.regressions.items():
            if row_count := np.count_nonzero(rows := is_undefined[:, column]):
                draws = (frames @ weights)[rows] + rng.choice(residuals, row_count)
                frames[rows, column] = draws.clip(self.values[column].min(), self.values[column].max())

    def fill_frames(self, frames: Floats, rng: np.random.Generator) -> Floats:
        """Return a copy of `frames` with a draw for each NaN."""
        filled, is_undefined = frames.copy(), np.isnan(frames)
        for column in np.flatnonzero(is_undefined.any(axis=0)):
            rows, values = is_undefined[:, column], self.values[column]
            filled[rows, column] = rng.choice(values, np.count_nonzero(rows)) if len(values) else 0
        for _ in range(_ITERATION_COUNT):
            self._redraw_values(filled, is_undefined, rng)
        return filled
