"""The histogram ranking and the conditional ranking of arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from spkmi.api.arguments import Matrices, as_matrix, get_column_names, require_type
from spkmi.api.labeled_arrays import Labels, as_class_indices, as_frame_source
from spkmi.api.tabular import TabularResult
from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.pipeline.frame_sources import ArrayFrames
from spkmi.pipeline.rank_features import (
    check_class_count,
    check_column_count,
    estimate_mutual_information,
    rank_arrays_conditionally,
)
from spkmi.runtime.jobs import Jobs
from spkmi.selection.binning import HistogramOptions
from spkmi.selection.ranking import CONDITIONAL, CRITERIA, RankingOptions, apply_criterion
lazy from spkmi.api.gmm import Gmm


class _RankingArrays(NamedTuple):
    order: Ints
    relevance: Floats
    floor: Floats
    redundancy: Floats


class Ranking(TabularResult, _RankingArrays):
    """The result of `rank_features`: a tuple of four arrays. `to_frame()` returns a row for each column, best first.

    Attributes:
        order: column indices, best first, of shape (columns,).
        relevance: I(column; label) in bits, of shape (columns,), by column index.
        floor: the relevance with shuffled labels in bits, of shape (columns,), by column index.
        redundancy: I(column; column) in bits, of shape (columns, columns), with the entropies on the diagonal.

    Example:
        order, relevance, floor, redundancy = spkmi.rank_features(X, y)
    """

    names: Sequence[Any] = ()  # by column index

    def _get_columns(self) -> dict[str, Any]:
        order, names = self.order, self.names or range(len(self.order))
        return {
            "name": [names[column] for column in order],
            "rank": range(1, len(order) + 1),
            "column": order,
            "relevance": self.relevance[order],
            "floor": self.floor[order],
        }


def rank_features(
    X: ArrayLike,
    y: Labels,
    criterion: str = RankingOptions.criterion,
    *,
    num_bins: int = HistogramOptions.num_bins,
    seed: int = RankingOptions.seed,
    names: Sequence[Any] | None = None,
) -> Ranking:
    """Rank columns by their mutual information with the labels minus their redundancy, as rank_features does.

    Args:
        X: a matrix or DataFrame of shape (rows, columns).
        y: class labels of any type, of shape (rows,).
        criterion: "backward" (the paper's Algorithm 1), "forward" (its Eq. 5), "relevance" (its Eq. 4) or "random".
        num_bins: the number of histogram bins for each column.
        seed: the seed of the label shuffles and of the random order.
        names: the column names; by default a DataFrame's, or the column indices.

    Example:
        best = frames[:, np.sort(spkmi.rank_features(frames, speakers).order[:34])]
    """
    if not isinstance(criterion, str) or criterion not in CRITERIA:
        raise InputError(
            f"`criterion` must be one of {', '.join(CRITERIA)}, got {criterion!r}. "
            f"For the {CONDITIONAL} criterion, which compares recordings, call spkmi.conditional_ranking."
        )
    seed, options = RankingOptions(seed=seed).seed, HistogramOptions(num_bins)
    rows = as_matrix(X)
    check_column_count(rows.shape[1], "`X`")
    source = ArrayFrames("`X`", rows[:, None], as_class_indices(y, len(rows)))
    check_class_count(int(source.speaker.max()) + 1, len(rows), "`y`")
    names, transform = get_column_names(X, source.dim, names), FeatureTransform(FeatureSpec.from_dim(source.dim))
    tables, inputs, _ = estimate_mutual_information(source, transform, options, seed, Jobs(), shuffle_recordings=False)
    order = np.array(apply_criterion(criterion, inputs))
    ranking = Ranking(order, tables.relevance, tables.shuffled_frames, tables.redundancy)
    ranking.names = names
    return ranking


@dataclass(frozen=True, eq=False, repr=False)
class ConditionalRanking(TabularResult):
    """The result of `conditional_ranking`. `to_frame()` returns a row for each column, best first.

    Attributes:
        order: column indices, best first, of shape (columns,).
        names: the column names in that order.
        bits_so_far: the held-out speaker information of the first 1, 2, … features, in bits from 0 to 1, of shape
            (columns,). It is NaN with fewer than 8 speakers.
        frequency: in that order, the fraction of random splits of the speakers in which both halves rank the feature
            among their best 5, or in the better half of fewer than 10 columns. It is NaN with fewer than 4 speakers.

    Example:
        best = frames[:, np.sort(ranking.order[:24])]
    """

    order: Ints
    names: list[Any]
    bits_so_far: Floats
    frequency: Floats

    def _get_columns(self) -> dict[str, Any]:
        return {
            "name": self.names,
            "rank": range(1, len(self.order) + 1),
            "column": self.order,
            "bits_so_far": self.bits_so_far,
            "frequency": self.frequency,
        }


def conditional_ranking(
    X: Matrices,
    speakers: Labels,
    sessions: Labels | None = None,
    *,
    ubm: Gmm | None = None,
    names: Sequence[Any] | None = None,
    seed: int = RankingOptions.seed,
) -> ConditionalRanking:
    """Rank features by the speaker information that each adds to the others, given a UBM's component.

    Args:
        X: a list or dict of recordings of shape (frames, columns), or a matrix or DataFrame of shape (rows, columns).
            A matrix's rows are frames if `ubm` is given or the median session has over 400, and otherwise vectors.
        speakers: a label for each recording or row.
        sessions: a label for each recording or row. With them, only information that persists across sessions
            counts. Without them, the channel counts too.
        ubm: a UBM of all the columns; by default one of up to 64 Gaussians is trained on the frames.
        names: the column names; by default a DataFrame's, or the column indices.
        seed: the seed of the default UBM, of the folds for `bits_so_far`, and of the splits for `frequency`.

    Example:
        ranking = spkmi.conditional_ranking(background, speakers, sessions, ubm=ubm)
    """
    source, seed = as_frame_source(X, speakers, sessions), RankingOptions(seed=seed).seed
    names = get_column_names(X, source.dim, names)
    check_column_count(source.dim, "`X`")
    gmm = None if ubm is None else require_type(ubm, Gmm, "ubm")._gmm
    if gmm is not None and gmm.dim != source.dim:
        raise InputError(f"`ubm` must have the {source.dim} columns of `X`, got {gmm.dim}. Train it on all of them.")
    order, bits, stability = rank_arrays_conditionally(source, gmm, seed)
    frequency = stability[min(stability)] if stability else np.full(source.dim, np.nan)
    return ConditionalRanking(np.array(order), [names[column] for column in order], bits, frequency)
