"""The rankings as a scikit-learn transformer. No other module of the library imports scikit-learn."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, Self

import numpy as np

try:
    from sklearn.base import BaseEstimator
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError('spkmi.FeatureSelector requires scikit-learn. Run pip install "scikit-learn>=1.10".') from error

from spkmi.api.arguments import as_integer
from spkmi.api.labeled_arrays import Labels
from spkmi.api.rank_features import conditional_ranking, rank_features
from spkmi.arrays import Bools
from spkmi.errors import InputError
from spkmi.selection.binning import HistogramOptions
from spkmi.selection.ranking import CONDITIONAL, RankingOptions


class _EstimatorInputError(InputError, ValueError, TypeError):
    """An InputError that is also both of the exception types that scikit-learn's tools expect."""


@contextmanager
def _convert_errors() -> Iterator[None]:
    try:
        yield
    except (InputError, ValueError, TypeError) as error:
        raise _EstimatorInputError(str(error)) from None


class FeatureSelector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Select the `k` best columns by mutual information. It requires scikit-learn 1.10 or later.

    Args:
        k: the number of columns to select, or "all". They keep their original order.
        criterion: "backward", "forward" or "relevance", as for `rank_features`; or "conditional", as
            `conditional_ranking` ranks a matrix.
        num_bins: the number of histogram bins for each column; "conditional" ignores it.
        seed: the seed of the label shuffles.

    Attributes:
        order_: column indices, best first, of shape (columns,).
        result_: the complete `Ranking` or `ConditionalRanking`.

    Example:
        selector = spkmi.FeatureSelector(24, "conditional").set_output(transform="pandas")
        best = selector.fit_transform(table, speakers, sessions=sessions)
    """

    def __init__(
        self,
        k: int | Literal["all"] = 10,
        criterion: str = RankingOptions.criterion,
        *,
        num_bins: int = HistogramOptions.num_bins,
        seed: int = RankingOptions.seed,
    ) -> None:
        self.k = k
        self.criterion = criterion
        self.num_bins = num_bins
        self.seed = seed

    def _get_selected_count(self) -> int:
        return int(self.n_features_in_) if self.k == "all" else as_integer(self.k, "k", 1)

    def fit(self, X: Any, y: Labels, sessions: Labels | None = None) -> Self:
        """Rank the columns of `X` (rows, columns) for the classes `y` (rows,).

        With `sessions` (rows,), the conditional criterion counts only information that persists across sessions. The
        other criteria ignore `sessions`, with a warning.
        """
        with _convert_errors():
            RankingOptions(self.criterion, self.seed)  # its error lists every criterion, including CONDITIONAL
            # The rankings check for NaN, and name its column.
            values, labels = validate_data(self, X, y, ensure_min_samples=2, ensure_all_finite=False)
            names = getattr(self, "feature_names_in_", None)
            if self._get_selected_count() > self.n_features_in_:
                warnings.warn(f"`k` is {self.k}, so all {self.n_features_in_} columns are selected", stacklevel=2)
            if self.criterion == CONDITIONAL:
                self.result_: Any = conditional_ranking(values, labels, sessions, names=names, seed=self.seed)
            else:
                self.result_ = rank_features(
                    values, labels, self.criterion, num_bins=self.num_bins, seed=self.seed, names=names
                )
        if sessions is not None and self.criterion != CONDITIONAL:
            warnings.warn(
                f"the {self.criterion} criterion ignores `sessions`; only {CONDITIONAL} uses them", stacklevel=2
            )
        self.order_ = self.result_.order
        return self

    def transform(self, X: Any) -> Any:
        """Return the `k` best columns of `X` (rows, columns), of shape (rows, k)."""
        check_is_fitted(self)
        with _convert_errors():
            return super().transform(X)

    def _get_support_mask(self) -> Bools:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.order_[: self._get_selected_count()])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
