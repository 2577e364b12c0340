"""Log-likelihood ratios (LLRs) of sample pairs, where a sample is a Gaussian speaker term plus a Gaussian residual.

In a suitable basis, two samples of one speaker are standard normal, with one correlation for each axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import eigh

from spkmi.arrays import Bools, Floats, Ints
from spkmi.information.scatter import SessionLabels, SessionScatter

_MAX_CORRELATION, _VARIANCE_FLOOR = 0.999, 1e-6
# A few dozen speakers cannot fit a larger full-covariance model, and its cost is cubic in the dimension.
_MAX_FULL_COVARIANCE_DIM = 128
_SHRINKAGES = (0.3, 0.9)
# LLRs beyond this are compressed, because their tails would otherwise decide how the calibration weights the models.
_COMPRESSION_NATS = 4.0


class SamplePairs(NamedTuple):
    """Trials between samples. The first half are cross-session targets, and the second half non-targets."""

    first: Ints  # sample indices
    second: Ints
    first_speaker: Ints
    second_speaker: Ints

    @classmethod
    def from_sessions(cls, sessions: SessionLabels, count: int, rng: np.random.Generator) -> SamplePairs:
        """Draw `count` pairs of each type, uniformly over the speakers in `sessions` and then over their sessions."""
        session_counts = sessions.session_counts
        claimed = np.resize(rng.permutation(len(session_counts)), count)
        impostor = (claimed + rng.integers(1, len(session_counts), count)) % len(session_counts)
        enroll_session = rng.integers(session_counts[claimed])
        test_session = (enroll_session + rng.integers(1, session_counts[claimed])) % session_counts[claimed]

        def draw_samples(speaker: Ints, session_offset: Ints) -> Ints:
            session = sessions.speaker_starts[speaker] + session_offset
            return sessions.session_starts[session] + rng.integers(sessions.session_sizes[session])

        first = np.tile(draw_samples(claimed, enroll_session), 2)
        targets = draw_samples(claimed, test_session)
        second = np.append(targets, draw_samples(impostor, rng.integers(session_counts[impostor])))
        return cls(first, second, sessions.speaker[first], sessions.speaker[second])

    @property
    def is_target(self) -> Bools:
        return self.first_speaker == self.second_speaker


def compute_llr_weights(correlations: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients of xy and of x² + y² in the LLR of a pair (x, y), for each of `correlations`."""
    product_weights = correlations / (1 - correlations**2)
    return product_weights.astype(np.float32), (-correlations / 2 * product_weights).astype(np.float32)


def compute_scales_and_correlations(
    total: Floats, residual: Floats, reference_variance: float = 1.0
) -> tuple[Floats, Floats]:
    """Return each column's inverse standard deviation and correlation from its `total` and `residual` variance.

    A column whose variance is negligible relative to `reference_variance` has zero correlation.
    """
    floor = _VARIANCE_FLOOR * reference_variance
    total, residual = total + floor, residual + floor
    return 1 / np.sqrt(total), np.clip(1 - residual / total, 0, _MAX_CORRELATION)


@dataclass(frozen=True, eq=False)
class TwoCovarianceModel:
    columns: Ints
    mean: Floats  # (columns,)
    basis: Floats  # (columns, axes), or (columns,) for a scale on each column
    correlations: Floats  # (variants, axes)

    def score_pairs(self, samples: Floats, pairs: SamplePairs) -> Floats:
        """Return the LLRs of `pairs` of `samples` in nats, of shape (variants, pairs)."""
        centered, basis = samples[:, self.columns] - self.mean.astype(np.float32), self.basis.astype(np.float32)
        projected = centered @ basis if basis.ndim == 2 else centered * basis
        first, second = projected.take(pairs.first, axis=0), projected.take(pairs.second, axis=0)
        product_weights, square_weights = compute_llr_weights(self.correlations)
        llrs = product_weights @ (first * second).T + square_weights @ (first * first + second * second).T
        llrs -= np.log1p(-(self.correlations**2)).sum(axis=1, keepdims=True) / 2
        return _COMPRESSION_NATS * np.arcsinh(llrs / _COMPRESSION_NATS)


def _fit_diagonal_model(scatter: SessionScatter) -> TwoCovarianceModel:
    """Fit independent columns to `scatter`, without those whose correlation the best noise column would reach."""
    scales, correlations = compute_scales_and_correlations(scatter.total, scatter.residual)
    chance_level = np.sqrt(2 * np.log(len(scales)) / scatter.session_pair_count)
    columns = np.flatnonzero(correlations >= min(chance_level, correlations.max()))
    mean = scatter.first_order[0, columns] / scatter.vector_count
    return TwoCovarianceModel(columns, mean, scales[columns], correlations[None, columns])


def _fit_full_model(scatter: SessionScatter, columns: Ints) -> TwoCovarianceModel:
    """Fit LDA axes to the `scatter` of `columns`. Each variant shrinks the correlations towards their mean."""
    total, residual = scatter.total, scatter.residual
    ridge = np.diag(len(total) / scatter.vector_count * residual.diagonal() + _VARIANCE_FLOOR)
    residual_fractions, basis = eigh(residual + ridge, total + ridge, check_finite=False)
    estimates, shrinkages = 1 - residual_fractions, np.array(_SHRINKAGES)[:, None]
    correlations = np.clip((1 - shrinkages) * estimates + shrinkages * estimates.mean(), 0, _MAX_CORRELATION)
    return TwoCovarianceModel(columns, scatter.first_order[0] / scatter.vector_count, basis, correlations)


def fit_models(samples: Floats, sessions: SessionLabels) -> list[TwoCovarianceModel]:
    """Fit models with different regularisation to standardised `samples` (samples, dim) with the labels `sessions`.

    A calibration on other speakers fuses their scores.
    """
    scatter = sessions.compute_scatter(samples, diagonal=True)
    if samples.shape[1] <= 2:
        return [_fit_diagonal_model(scatter)]
    _, correlations = compute_scales_and_correlations(scatter.total, scatter.residual)
    columns = np.argsort(-correlations, kind="stable")[:_MAX_FULL_COVARIANCE_DIM]
    return [_fit_diagonal_model(scatter), _fit_full_model(sessions.compute_scatter(samples[:, columns]), columns)]
