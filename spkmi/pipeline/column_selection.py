"""The options that select or project the features on which a step works."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.io.column_lists import BASELINE_COLUMNS, parse_columns
from spkmi.io.kaldi_archive import read_matrix
from spkmi.settings import Settings, option
from spkmi.storage.rankings import read_ranking

# The value of `columns` that selects the 50-feature baseline.
EXPERT = "expert"
COLUMNS_HELP = (
    f"zero-based columns, as in 0-18,20-50; '{EXPERT}' is the paper's 50 of the 60 LFCC, or all of other features"
)


@dataclass(frozen=True)
class ColumnSelectionOptions(Settings):
    columns: str = option("", COLUMNS_HELP)
    ranking: str = option("", "ranking file from rank_features; its best --dim columns are selected, in column order")
    transform: str = option("", "Kaldi matrix, as from fit_projection; its first --dim rows are applied")
    dim: int = option(0, "number of features to select; 0 selects all", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [f"`{name}`" for name in ("columns", "ranking", "transform") if getattr(self, name)]
        if len(given) > 1:
            raise InputError(f"expected only one of `columns`, `ranking` and `transform`, got {' and '.join(given)}")
        if self.dim and not (self.ranking or self.transform):
            raise InputError(
                f"`dim` {self.dim} requires `ranking` or `transform`, got neither. Add one, or use `columns` instead."
            )

    def make_transform(self, spec: FeatureSpec) -> FeatureTransform:
        """Build the transform that these options select for features of `spec`."""
        if self.transform:
            matrix = read_matrix(Path(self.transform))
            if matrix.shape[1] != spec.dim:
                raise InputError(
                    f"{self.transform}: expected {spec.dim} columns, one for each feature, got {matrix.shape[1]}. "
                    "Fit the transform on these features."
                )
            return FeatureTransform(spec, projection=matrix[: self._get_dim(len(matrix))].astype(np.float32))
        all_columns = tuple(range(spec.dim))
        if self.ranking:
            ranking = read_ranking(Path(self.ranking), spec)
            columns = tuple(sorted(ranking[: self._get_dim(len(ranking))]))
        elif self.columns == EXPERT:
            columns = BASELINE_COLUMNS if spec.is_paper_layout else all_columns
        else:
            columns = parse_columns(self.columns, spec.dim) if self.columns else all_columns
        return FeatureTransform(spec, None if columns == all_columns else columns)

    def _get_dim(self, max_dim: int) -> int:
        """Return the number of features to select from a ranking or transform of `max_dim` features."""
        if self.dim > max_dim:
            raise InputError(
                f"`dim` must be at most {max_dim}, the number of features in {self.ranking or self.transform}, "
                f"got {self.dim}. Lower `dim`."
            )
        return self.dim or max_dim
