"""The conditional ranking: by the speaker information that remains when the UBM's component is known.

A recording's MAP offsets, in each component, are modelled as a Gaussian speaker term plus a Gaussian residual.
For a set A of features, I(X_A; S | C) is then ½ log det(total_A) − ½ log det(residual_A).
"""

from collections.abc import Sequence

import numpy as np
lazy from scipy.linalg.lapack import dtrtri

from spkmi.arrays import Bools, Floats, Ints
from spkmi.information.cross_validation import FOLD_COUNT, MIN_SPEAKER_COUNT, compute_held_out_costs
from spkmi.information.scatter import SessionLabels, SessionScatter
from spkmi.information.two_covariance import SamplePairs, compute_llr_weights, compute_scales_and_correlations

# As a fraction of the maximum variance. It gives constant and repeated features zero information instead of 0/0.
_RIDGE = 1e-6
# Each elimination step costs a matrix inverse, so above this many features a fraction of them is dropped at once.
_MAX_SINGLE_STEP_DIM, _DROPPED_FRACTION = 128, 0.25
# A residual variance this many times the lower quartile over features is more than sampling noise.
_HIGH_RESIDUAL_RATIO = 3.0
_STANDARD_ERROR_COUNT = 2.5
_PAIRS_PER_FOLD = 500
# Above this K, the held-out bits are evaluated only at geometrically spaced sizes.
_MAX_CONSECUTIVE_SIZE = 64


def _compute_covariances(scatter: SessionScatter) -> Floats:
    """Return the regularised total and residual covariances of `scatter`, of shape (2, dim, dim).

    With many features and few speakers, most sample correlations are noise. A ridge on both matrices suppresses them.
    """
    component_count, dim = scatter.first_order.shape
    covariances = np.array([scatter.total, scatter.residual])
    max_variance = scatter.second_order.diagonal().max() / scatter.vector_count
    ridge = dim / (scatter.speaker_count * component_count) * covariances[1].diagonal() + _RIDGE * (max_variance or 1)
    covariances[:, range(dim), range(dim)] += ridge
    return covariances


def _compute_precisions(covariance: Floats) -> Floats:
    """Return the diagonal of the inverse of `covariance`."""
    inverse_factor = dtrtri(np.linalg.cholesky(covariance).T, overwrite_c=True)[0]
    return np.einsum("nm,nm->n", inverse_factor, inverse_factor)


def _find_session_features(scatter: SessionScatter) -> Bools:
    """Return a mask of the features of `scatter` with a high session variance and no significant speaker variance.

    Their estimates have the largest standard errors, so chance could rank them above every weak feature.
    """
    between = scatter.cross_session.diagonal() - np.square(scatter.first_order).sum(axis=0) / scatter.vector_count
    residual = scatter.second_order.diagonal() - scatter.cross_session.diagonal()
    has_high_residual = residual > _HIGH_RESIDUAL_RATIO * np.quantile(residual, 0.25)
    return has_high_residual & (between < _STANDARD_ERROR_COUNT * residual / np.sqrt(scatter.session_pair_count))


def rank_by_scatter(scatter: SessionScatter, constant_columns: Sequence[int] = ()) -> list[int]:
    """Rank the features of `scatter` by repeatedly dropping the one that adds least. `constant_columns` come last."""
    covariances = _compute_covariances(scatter)
    remaining, dropped = np.arange(covariances.shape[1])[::-1], []
    is_session_feature = _find_session_features(scatter)
    while len(remaining):
        # Removing feature n multiplies a determinant by the n-th diagonal element of the inverse.
        total_precisions, residual_precisions = (
            _compute_precisions(covariance[np.ix_(remaining, remaining)]) for covariance in covariances
        )
        gains = np.where(is_session_feature[remaining], 0, residual_precisions / total_precisions)
        # The estimated gain of a noise feature can fall below that of a constant.
        gains[np.isin(remaining, constant_columns)] = -np.inf
        drop_count = max(min(int(_DROPPED_FRACTION * len(remaining)), len(remaining) - _MAX_SINGLE_STEP_DIM), 1)
        worst = np.argsort(gains, kind="stable")[:drop_count]
        dropped += remaining[worst].tolist()
        remaining = np.delete(remaining, worst)
    return dropped[::-1]


def _compute_feature_llrs(offsets: Floats, correlations: Floats, pairs: SamplePairs) -> Floats:
    """Return each feature's term in the LLR of `pairs`, of shape (dim, pairs), from standardised `offsets`."""
    squares = np.einsum("ncf,ncf->nf", offsets, offsets)
    index_pairs = zip(pairs.first, pairs.second, strict=True)
    products = np.array([np.einsum("cf,cf->f", offsets[first], offsets[second]) for first, second in index_pairs])
    product_weights, square_weights = compute_llr_weights(correlations)
    return (product_weights * products + square_weights * (squares[pairs.first] + squares[pairs.second])).T


def estimate_cumulative_bits(
    offsets: Floats, sessions: SessionLabels, constant_columns: Sequence[int], seed: int
) -> Floats:
    """Return the held-out bits of the best K = 1, …, dim features of `offsets` (recordings, components, dim).

    Half of the speakers in `sessions` rank the features, a quarter calibrate and a quarter are tested, in all four
    assignments. The result is NaN if there are too few speakers.
    """
    rng, dim = np.random.default_rng(seed), offsets.shape[2]
    speakers, speaker_indices = np.unique(sessions.speaker, return_inverse=True)
    if len(speakers) < MIN_SPEAKER_COUNT:
        return np.full(dim, np.nan)
    folds = (rng.permutation(len(speakers)) % FOLD_COUNT)[speaker_indices]
    spaced_indices = np.geomspace(1, dim, _MAX_CONSECUTIVE_SIZE).round().astype(int) - 1
    size_indices: Ints = np.union1d(np.arange(min(dim, _MAX_CONSECUTIVE_SIZE)), spaced_indices)
    costs = np.zeros(len(size_indices))
    for held_out_folds in np.arange(FOLD_COUNT).reshape(2, 2):
        is_training = ~np.isin(folds, held_out_folds)
        scatter = sessions.select_vectors(is_training).compute_scatter(offsets[is_training])
        order, variances = rank_by_scatter(scatter, constant_columns), scatter.total.diagonal()
        scales, correlations = compute_scales_and_correlations(
            variances, scatter.residual.diagonal(), float(variances.max()) or 1
        )
        # The variances are sums over the components.
        scales = (scales * np.sqrt(offsets.shape[1])).astype(np.float32)
        mean = (scatter.first_order / scatter.vector_count).astype(np.float32)
        fold_scores = []
        for fold in held_out_folds:
            pairs = SamplePairs.from_sessions(sessions.select_vectors(folds == fold), _PAIRS_PER_FOLD, rng)
            feature_llrs = _compute_feature_llrs((offsets[folds == fold] - mean) * scales, correlations, pairs)
            fold_scores.append(feature_llrs[order].cumsum(axis=0, dtype=float)[size_indices, None])
        is_target = pairs.is_target  # the same in every fold
        for calibration_fold, test_fold in (fold_scores, fold_scores[::-1]):
            costs += [
                compute_held_out_costs(calibration_scores, is_target, test_scores, is_target, len(speakers)).mean()
                for calibration_scores, test_scores in zip(calibration_fold, test_fold, strict=True)
            ]
    bits = np.zeros(dim)
    bits[size_indices] = 1 - costs / FOLD_COUNT
    # Adding features cannot reduce the mutual information, even if it reduces a model's estimate.
    return np.maximum.accumulate(bits.clip(min=0))
