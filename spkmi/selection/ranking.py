"""Ranking criteria on relevance and redundancy. To add one, write its function and add an entry to `CRITERIA`.

A ranking lists column indices, best first, so the best K features are its first K. Ties favour the lower index.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.settings import Settings, option

# This criterion needs recordings and a UBM instead of histograms, and is in conditional.py.
CONDITIONAL = "conditional"
_TOLERANCE_BITS = 1e-12
# The entropy of a flag that is set in a tenth of the rows.
_NEAR_CONSTANT_BITS = 0.47
# As a fraction of the maximum relevance.
_LOW_RELEVANCE_FRACTION = 0.1


class RankingInputs(NamedTuple):
    """The argument of a criterion's function."""

    relevance: Floats  # (dim,): I(X_n; S) in bits
    redundancy: Floats  # (dim, dim): I(X_n; X_m) in bits, with the entropies on the diagonal
    seed: int = 0


class Criterion(NamedTuple):
    rank_columns: Callable[[RankingInputs], list[int]]
    help: str
    penalizes_redundancy: bool = False  # if so, near-constant columns are ranked by their relevance alone


def rank_backward(inputs: RankingInputs) -> list[int]:
    """Repeatedly drop the column of `inputs` with the lowest relevance minus mean redundancy with the remainder."""
    relevance, redundancy = inputs.relevance, inputs.redundancy
    remaining, dropped = np.arange(len(relevance))[::-1], []
    redundancy_sums = redundancy.sum(axis=1) - redundancy.diagonal()
    while len(remaining):
        scores = relevance[remaining] - redundancy_sums[remaining] / max(len(remaining) - 1, 1)
        worst = int(np.argmax(scores <= scores.min() + _TOLERANCE_BITS))
        dropped.append(int(remaining[worst]))
        redundancy_sums -= redundancy[remaining[worst]]
        remaining = np.delete(remaining, worst)
    return dropped[::-1]


def rank_forward(inputs: RankingInputs) -> list[int]:
    """Repeatedly add the column of `inputs` with the highest relevance minus mean redundancy with the selection."""
    relevance, redundancy = inputs.relevance, inputs.redundancy
    remaining, redundancy_sums = np.arange(len(relevance)), np.zeros(len(relevance))
    selected: list[int] = []
    while len(remaining):
        best = int(np.argmax(relevance[remaining] - redundancy_sums[remaining] / max(len(selected), 1)))
        selected.append(int(remaining[best]))
        redundancy_sums += redundancy[remaining[best]]
        remaining = np.delete(remaining, best)
    return selected


def rank_by_relevance(inputs: RankingInputs) -> list[int]:
    return np.argsort(-inputs.relevance, kind="stable").tolist()


def rank_randomly(inputs: RankingInputs) -> list[int]:
    return np.random.default_rng(inputs.seed).permutation(len(inputs.relevance)).tolist()


CRITERIA = {
    "backward": Criterion(rank_backward, "the paper's Algorithm 1", penalizes_redundancy=True),
    "forward": Criterion(rank_forward, "its Eq. 5", penalizes_redundancy=True),
    "relevance": Criterion(rank_by_relevance, "its Eq. 4"),
    "random": Criterion(rank_randomly, "a control"),
}


@dataclass(frozen=True)
class RankingOptions(Settings):
    criterion: str = option(
        "backward",
        ", ".join([*(entry.help for entry in CRITERIA.values()), "or the information given the UBM's component"]),
        choices=(*CRITERIA, CONDITIONAL),
    )
    seed: int = option(0, "seed of the label shuffles and of the random order", minimum=0)


def find_constant_columns(redundancy: Floats) -> list[int]:
    """Return the columns whose entropy, on the diagonal of `redundancy`, is zero."""
    return np.flatnonzero(redundancy.diagonal() < _TOLERANCE_BITS).tolist()


def _rank_without_near_constants(criterion: Criterion, inputs: RankingInputs) -> list[int]:
    """Apply `criterion` to the varying columns of `inputs`, and insert each other column after all more relevant ones.

    A near-constant column is redundant with no other, so a redundancy penalty would rank it too high.
    """
    relevance, redundancy = inputs.relevance, inputs.redundancy
    has_low_relevance = relevance <= _LOW_RELEVANCE_FRACTION * relevance.max()
    is_near_constant = (redundancy.diagonal() < _NEAR_CONSTANT_BITS) & has_low_relevance
    varying = np.flatnonzero(~is_near_constant)
    subset = inputs._replace(relevance=relevance[varying], redundancy=redundancy[np.ix_(varying, varying)])
    order = varying[criterion.rank_columns(subset)].tolist()
    for column in np.flatnonzero(is_near_constant).tolist():
        more_relevant = np.flatnonzero(relevance[order] >= relevance[column])
        order.insert(more_relevant.max(initial=-1) + 1, column)
    return order


def apply_criterion(name: str, inputs: RankingInputs) -> list[int]:
    """Rank the columns of `inputs` by the entry `name` of `CRITERIA`. Constant columns come last."""
    criterion = CRITERIA[name]
    if criterion.penalizes_redundancy:
        order = _rank_without_near_constants(criterion, inputs)
    else:
        order = criterion.rank_columns(inputs)
    constant_columns = find_constant_columns(inputs.redundancy)
    return [column for column in order if column not in constant_columns] + constant_columns
