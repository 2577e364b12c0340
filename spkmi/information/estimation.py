"""Held-out speaker information of sets of columns: single features, groups of features and frequency bands."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.gmm.column_moments import compute_quantile_fences
from spkmi.information.cross_validation import CrossValidator

ALL_COLUMNS = "all"
ALL_SPEECH = "speech"
# With fewer samples, the calibration overfits so much that estimates of noise range from −1 to 0.3 bits.
MIN_SAMPLE_COUNT = 30
# An interval shows that speaker information is absent or small only if its upper end is at most this.
MAX_ABSENT_BITS = 0.1
# The true value is never negative, so an estimate below this shows only that the calibration has overfitted.
_MIN_VALID_BITS = -0.1
_COLUMN_SETS_PER_SUBTASK = 32
_MIN_BAND_COUNT = 5


class InformationEstimate(NamedTuple):
    """One row of a table, whose header is the field names. With too little data, the four values in bits are NaN."""

    name: str
    bits: float
    low: float  # the bounds of the 95% interval over speakers
    high: float
    shuffled: float  # the estimate with each session assigned to a random speaker
    samples: int

    @classmethod
    def from_insufficient_data(cls, name: str, sample_count: int) -> InformationEstimate:
        return cls(name, nan, nan, nan, nan, sample_count)

    @property
    def is_measured(self) -> bool:
        return not isnan(self.bits)

    @property
    def is_inconclusive(self) -> bool:
        """Whether the data show neither that speaker information is present nor that it is absent."""
        return not (self.low > 0 or self.high <= MAX_ABSENT_BITS)

    @property
    def bit_values(self) -> tuple[float, float, float, float]:
        return self.bits, self.low, self.high, self.shuffled

    def scale_bits(self, factor: float) -> InformationEstimate:
        bits, low, high, shuffled = (factor * value for value in self.bit_values)
        return InformationEstimate(self.name, bits, low, high, shuffled, self.samples)


@dataclass(frozen=True, eq=False)
class EstimationTask:
    """Labelled samples, and the sets of their columns whose speaker information is to be estimated."""

    values: Floats  # (samples, statistics, dim)
    speaker: Ints  # (samples,)
    session: Ints  # (samples,)
    column_sets: Mapping[str, Sequence[int]]  # by the name of the estimate

    def split_subtasks(self) -> Iterator[EstimationTask]:
        """Yield tasks for parallel jobs, each with only the columns of `values` that it needs."""
        for column_sets in map(dict, batched(self.column_sets.items(), _COLUMN_SETS_PER_SUBTASK, strict=False)):
            used = np.unique(np.concatenate(list(column_sets.values())))
            renumbered = {name: np.searchsorted(used, columns).tolist() for name, columns in column_sets.items()}
            values = self.values if len(used) == self.values.shape[2] else self.values[..., used]
            yield replace(self, values=values, column_sets=renumbered)

    def estimate_information(self, bootstrap: BootstrapOptions) -> list[InformationEstimate]:
        """Return an estimate for each column set, with an interval from `bootstrap`."""
        validator = CrossValidator(self.speaker, self.session, bootstrap)
        sample_count = validator.sample_count
        if not validator.has_enough_speakers or sample_count < MIN_SAMPLE_COUNT:
            return [InformationEstimate.from_insufficient_data(name, sample_count) for name in self.column_sets]
        control, estimates = CrossValidator.from_shuffled_labels(self.speaker, self.session, bootstrap), []
        for name, columns in self.column_sets.items():
            samples = standardize_columns(self.values[..., columns].reshape(len(self.values), -1))
            estimate = validator.estimate_bits(samples)
            if estimate.value < _MIN_VALID_BITS:
                estimates.append(InformationEstimate.from_insufficient_data(name, sample_count))
                continue
            shuffled_bits = max(control.estimate_bits(samples).value, _MIN_VALID_BITS)
            low, high = estimate.interval
            # The true value is between 0 and 1. The calibration loss of a negative estimate must not lower `high`.
            calibration_loss = max(-estimate.value, 0)
            low, high = max(low, min(estimate.value, 0)), min(high + calibration_loss + validator.resolution_bits, 1)
            estimates.append(InformationEstimate(name, estimate.value, low, high, shuffled_bits, sample_count))
        return estimates


def standardize_columns(samples: Floats) -> Floats:
    """Clip the outliers of `samples` (samples, dim) and standardise it. It uses no labels, so it may use all folds."""
    samples = samples.clip(*compute_quantile_fences(samples))
    centered = samples - samples.mean(axis=0, dtype=float)
    std = np.where(np.ptp(samples, axis=0) > 0, centered.std(axis=0), np.inf)
    return (centered / std).astype(np.float32)


def make_single_column_sets(names: Sequence[str]) -> dict[str, list[int]]:
    return {name: [column] for column, name in enumerate(names)}


def make_group_column_sets(column_groups: Sequence[str]) -> dict[str, list[int]]:
    """Return the columns of each non-empty name in `column_groups`.

    A set of all columns is added, unless a group already contains all columns or has its name.
    """
    column_sets: dict[str, list[int]] = {}
    for column, group in enumerate(column_groups):
        column_sets.setdefault(group, []).append(column)
    column_sets.pop("", None)
    if all(len(columns) < len(column_groups) for columns in column_sets.values()):
        column_sets.setdefault(ALL_COLUMNS, list(range(len(column_groups))))
    return column_sets


def parse_band_centers(names: Sequence[str]) -> dict[str, float]:
    """Return the frequency in Hz of each filter output in `names`, or nothing if they are too few for a spectrum."""
    centers = {name: float(name[:-2]) for name in names if re.fullmatch(r"[0-9]+(\.[0-9]+)?Hz", name)}
    return centers if len(centers) >= _MIN_BAND_COUNT else {}


def make_band_task(task: EstimationTask, names: Sequence[str]) -> EstimationTask:
    """Return a task for each band among `names`, the columns of `task`.

    Levels are relative to the sample's median level, so that the gain has no effect.
    """
    bands = list(parse_band_centers(names))
    levels = task.values[:, :1, list(map(names.index, bands))]
    relative_levels = levels - np.median(levels, axis=2, keepdims=True)
    return replace(task, values=relative_levels, column_sets=make_single_column_sets(bands))
