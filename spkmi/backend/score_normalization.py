"""Score normalisation against a cohort of impostors, for normalize_scores and for a packaged system."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.settings import Settings, option


class CohortStatistics(NamedTuple):
    """The mean and the standard deviation of the cohort scores of each model, or of each test."""

    mean: Floats
    std: Floats

    def select_rows(self, indices: Ints) -> CohortStatistics:
        return CohortStatistics(self.mean[indices], self.std[indices])

    @property
    def is_constant(self) -> Bools:
        """True for a model or test without speech, whose cohort scores are all equal."""
        return self.std <= 1e-9 * np.abs(self.mean)

    def standardize_scores(self, scores: Floats) -> Floats:
        return (scores - self.mean) / np.where(self.is_constant, np.inf, self.std)


@dataclass(frozen=True)
class ScoreNorm(Settings):
    method: str = option("as", "z-, t-, zt-, s- or adaptive s-norm", choices=("z", "t", "zt", "s", "as"))
    num_closest: int = option(300, "number of highest cohort scores that adaptive s-norm uses", minimum=2)

    @property
    def uses_model_side(self) -> bool:
        return self.method != "t"

    @property
    def uses_test_side(self) -> bool:
        return self.method != "z"

    @property
    def uses_cohort_pairs(self) -> bool:
        """Whether the method needs the scores of cohort models against cohort utterances."""
        return self.method == "zt"

    def compute_statistics(self, groups: Ints, scores: Floats, group_count: int) -> CohortStatistics:
        """Summarise the cohort `scores` by `groups`, their model or test indices. An empty group gets NaN."""
        if self.method == "as":
            order = np.lexsort((-scores, groups))
            group_starts = np.searchsorted(groups[order], np.arange(group_count))
            ranks = np.arange(len(order)) - group_starts[groups[order]]
            closest = order[ranks < self.num_closest]
            groups, scores = groups[closest], scores[closest]
        sizes = np.bincount(groups, minlength=group_count).astype(float)
        sizes[sizes == 0] = np.nan
        mean = np.bincount(groups, scores, group_count) / sizes
        return CohortStatistics(mean, np.sqrt(np.bincount(groups, (scores - mean[groups]) ** 2, group_count) / sizes))

    def normalize_scores(
        self, scores: Floats, model_statistics: CohortStatistics, test_statistics: CohortStatistics
    ) -> Floats:
        """Normalise `scores` by each trial's statistics. For zt-norm, `test_statistics` are of z-normalised scores."""
        z_scores = model_statistics.standardize_scores(scores)
        t_scores = test_statistics.standardize_scores(z_scores if self.method == "zt" else scores)
        s_scores = (z_scores + t_scores) / 2
        normalized = {"z": z_scores, "t": t_scores, "zt": t_scores, "s": s_scores, "as": s_scores}[self.method]
        return np.where(model_statistics.is_constant | test_statistics.is_constant, 0, normalized)
