"""The Nelder-Mead search for the ratio of phone classes, and its objective.

In the paper's notation, p_k is the proportion of class k, I_k its speaker information in bits, and I(p) the mean I_k.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import minimize

from spkmi.arrays import Floats, Ints, add_fields
from spkmi.phonetic.frame_sampling import apportion_counts
from spkmi.settings import Settings, option

PAPER_THETA = 0.08
# Ratios are rounded to 0.01%, the paper's precision. A smaller simplex repeats points that are already evaluated.
_RATIO_RESOLUTION = 10_000


@dataclass(frozen=True)
class SearchOptions(Settings):
    iterations: int = option(100, "number of Nelder-Mead iterations", minimum=0, maximum=100_000)
    step: float = option(
        0.1, "fraction of the distance toward one class by which each initial vertex moves", minimum=1e-3, maximum=1
    )


@dataclass(frozen=True, eq=False)
class HeldOutStatistics:
    """Additive statistics of held-out sentences that were scored against every speaker."""

    frame_counts: Ints  # (classes,)
    entropy_sums: Floats  # (classes,): the entropy of P(speaker | frame) in bits, summed over frames
    errors: list[int]  # for each sentence, 1 if it was misidentified or had no frames

    __add__ = add_fields

    def compute_information(self, speaker_count: int) -> Floats:
        """Return I_k = log2(`speaker_count`) − H_k in bits, shape (classes,), with NaN for a class without frames."""
        mean_entropies = self.entropy_sums / np.maximum(self.frame_counts, 1)
        return np.where(self.frame_counts > 0, np.log2(speaker_count) - mean_entropies, np.nan)


class RatioEvaluation(NamedTuple):
    """The result of training and testing at one ratio."""

    information: Floats  # I_k, before the θ rule
    error_rate: float  # in percent, on the search sentences


class SearchPoint(NamedTuple):
    """One ratio that the search evaluated, with its RatioEvaluation. The field names are keys of search.json."""

    iteration: int  # 0 for the initial vertices
    ratio: Floats
    objective: float  # I(p), after the θ rule
    information: Floats
    error_rate: float


class ThetaRule:
    """The paper's correction for classes with few frames, whose low posterior entropy is only overconfidence.

    I_k counts as 0 when p_k is below θ and below the proportion at which I_k was lowest so far, while I_k is above that
    minimum. The result therefore depends on the previous points.
    """

    def __init__(self, theta: float, class_count: int) -> None:
        self._theta = theta
        self._min_information = np.full(class_count, np.inf)
        self._proportion_at_min = np.zeros(class_count)

    def correct_information(self, ratio: Floats, information: Floats) -> Floats:
        """Apply the rule to `information` at `ratio`, both of shape (classes,), and update the minima."""
        is_rare = (ratio < self._theta) & (ratio < self._proportion_at_min)
        is_overconfident = is_rare & (information > self._min_information)
        is_new_min = information < self._min_information
        self._min_information = np.where(is_new_min, information, self._min_information)
        self._proportion_at_min = np.where(is_new_min, ratio, self._proportion_at_min)
        return np.where(is_overconfident | np.isnan(information), 0, information)


def run_search(
    natural_ratio: Floats,
    evaluate_ratio: Callable[[Floats], RatioEvaluation],
    theta: float,
    options: SearchOptions,
    report_progress: Callable[[list[SearchPoint]], None] = lambda points: None,
) -> list[SearchPoint]:
    """Maximise I(p) from a simplex around `natural_ratio`, and return every evaluated point in order.

    The search is deterministic given `evaluate_ratio`. The last class's proportion is 1 minus the others. An invalid
    ratio gets an infinite loss without evaluation, so the simplex contracts where the paper shortens the step.
    `report_progress` is called after each evaluation with the points so far.
    """
    class_count = len(natural_ratio)
    rule = ThetaRule(theta, class_count)
    points: list[SearchPoint] = []
    iterates: list[Floats] = []

    def compute_loss(free_proportions: Floats) -> float:
        ratio = np.append(free_proportions, 1 - free_proportions.sum())
        if ratio.min() < -1e-12:
            return np.inf
        ratio = apportion_counts(np.maximum(ratio, 0), _RATIO_RESOLUTION, np.ones(class_count, int)) / _RATIO_RESOLUTION
        evaluation = evaluate_ratio(ratio)
        iteration = len(iterates) + (len(points) >= class_count)
        objective = float(rule.correct_information(ratio, evaluation.information).mean())
        points.append(SearchPoint(iteration, ratio, objective, *evaluation))
        report_progress(points)
        return -objective

    vertices = ((1 - options.step) * natural_ratio + options.step * np.eye(class_count))[:, :-1]
    # SciPy counts the initial vertices as an iteration.
    settings = {"maxiter": options.iterations + 1, "initial_simplex": vertices, "xatol": 0, "fatol": 0}
    minimize(compute_loss, vertices[0], method="Nelder-Mead", callback=lambda xk: iterates.append(xk), options=settings)
    return points


def find_best_point(points: Sequence[SearchPoint]) -> SearchPoint:
    return max(points, key=lambda point: point.objective)


def select_theta(points_by_theta: Mapping[float, Sequence[SearchPoint]]) -> float:
    """Return the θ in `points_by_theta` whose best point has the lowest error rate; in a tie, the nearest the paper's.

    I(p) cannot select θ, because the θ rule can only lower it.
    """
    error_rates = {theta: find_best_point(points).error_rate for theta, points in points_by_theta.items()}
    return min(error_rates, key=lambda theta: (error_rates[theta], abs(theta - PAPER_THETA)))


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The searches for all values of θ, with their reference values. Arrays have shape (classes,)."""

    class_names: Sequence[str]
    natural_ratio: Floats  # of the training and search sentences
    baseline: RatioEvaluation  # on the frame grid
    shuffled_information: list[float] | None  # I_k with shuffled speaker labels; older files do not have it
    options: SearchOptions
    points_by_theta: Mapping[float, list[SearchPoint]]
    theta: float  # the selected one

    @property
    def best_point(self) -> SearchPoint:
        return find_best_point(self.points_by_theta[self.theta])
