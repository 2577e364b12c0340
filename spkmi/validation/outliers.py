"""Detection of outlier scores, of which a single one can determine a calibration or a normalisation.

Outliers in features are rejected when they are loaded, by the limits of frontend/feature_limits.py.
"""

from pathlib import Path

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.errors import InputError, format_names
from spkmi.frontend.feature_limits import (
    GAP_RATIO,
    MIN_TAIL_SIZE,
    compute_positive_median,
    compute_tail_growth,
    sort_positive,
    truncate_at_gap,
)
from spkmi.io.score_files import ScoreTable, read_scores
from spkmi.io.trials import Trials


def _compute_median_distances(scores: Floats) -> Floats:
    return abs(scores - np.median(scores))


def find_score_outliers(scores: Floats, is_target: Bools | None = None) -> Ints:
    """Return the indices of the `scores` that a wide gap separates from the rest. Heavier tails need a wider gap."""
    if not len(scores):
        return np.zeros(0, int)
    distances = _compute_median_distances(scores)
    sorted_distances = sort_positive(distances)
    class_masks = [np.ones(len(scores), bool)] if is_target is None else [is_target, ~is_target]
    # Most scores of each class are valid, however far the targets are from the impostors.
    typical_distance = max(float(np.percentile(distances[mask], 75, method="lower")) for mask in class_masks)
    typical_distance = typical_distance or compute_positive_median(distances)
    min_gap_ratio = GAP_RATIO if is_target is None or len(scores) < MIN_TAIL_SIZE else GAP_RATIO / 2
    inlier_distances = truncate_at_gap(sorted_distances, typical_distance, min_gap_ratio)
    if len(inlier_distances) < len(sorted_distances):
        is_inlier = distances <= inlier_distances[-1]
        tails = [sort_positive(_compute_median_distances(scores[mask & is_inlier])) for mask in class_masks]
        growth = max((compute_tail_growth(tail) for tail in tails if len(tail) >= MIN_TAIL_SIZE), default=1.0)
        # A valid tail has a gap of its growth cubed with a probability of at most 0.001.
        inlier_distances = truncate_at_gap(sorted_distances, typical_distance, max(min_gap_ratio, growth**3))
    return np.flatnonzero(distances > inlier_distances.max(initial=typical_distance))


def reject_score_outliers(path: Path, table: ScoreTable, outlier_indices: Ints) -> None:
    """Raise an InputError that names the rows `outlier_indices`, if any, of `table`, which was read from `path`."""
    models, tests, scores = table
    descriptions = [
        f"{models.names[models.index[row]]} {tests.names[tests.index[row]]} ({scores[row]:g})"
        for row in outlier_indices
    ]
    if descriptions:
        raise InputError(
            f"{path} has an outlier score, far from all others, for {format_names(descriptions)}. "
            "Score those trials again, or remove them."
        )


def read_validated_scores(path: Path, trials: Trials) -> Floats:
    """Read the scores of `trials` from `path`. Raise InputError if one is an outlier."""
    scores = read_scores(path, trials)
    reject_score_outliers(
        path, ScoreTable(trials.models, trials.tests, scores), find_score_outliers(scores, trials.is_target())
    )
    return scores
