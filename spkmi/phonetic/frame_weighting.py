"""Weighted scoring of test frames against fixed speaker GMMs: impostor offsets, floored posteriors and class weights.

A UBM is trained on the frames of all speakers. Its components act as unsupervised phone labels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import log_softmax

from spkmi.arrays import Floats, Ints, add_fields
from spkmi.errors import InputError
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import iter_log_likelihoods
from spkmi.phonetic.frame_classes import estimate_membership
from spkmi.settings import Settings, option

# A model's offset in a component is smoothed toward its overall offset with this prior frame count.
_OFFSET_PRIOR_FRAMES = 20
# If every search sentence is identified correctly, the loss decreases without limit as the weights grow.
_LOG_WEIGHT_BOUNDS = (-10, 10)
# A lower exponent would give denormal float32 values, which are slow.
_MIN_EXPONENT = -80
# In nats, summed over the search sentences. A smaller difference between two candidates is not significant.
_LOSS_TOLERANCE = 2


@dataclass(frozen=True)
class WeightingOptions(Settings):
    floors: tuple[float, ...] = option((4, 16, 64), "candidate floors of a frame's log posterior, in nats below chance")
    offset_scales: tuple[float, ...] = option(
        (0.3, 0), "candidate fractions of each model's mean impostor score to subtract"
    )
    weight_prior: float = option(20.0, "precision of the prior that pulls the class weights together", minimum=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, values, maximum in (
            ("floors", self.floors, -_MIN_EXPONENT),
            ("offset_scales", self.offset_scales, 1),
        ):
            if not values or not all(0 <= value <= maximum for value in values):
                raise InputError(f"`{name}` must be one or more numbers between 0 and {maximum}, got {list(values)}")


def _compute_posteriors(log_likelihoods: Floats) -> Floats:
    """Return the softmax of `log_likelihoods` over the first axis."""
    posteriors = np.exp(np.maximum(log_likelihoods - log_likelihoods.max(axis=0), _MIN_EXPONENT))
    posteriors /= posteriors.sum(axis=0)
    return posteriors


def compute_component_posteriors(ubm: DiagGmm, frames: Floats) -> Floats:
    """Return the posteriors of the components of `ubm` for `frames`, shape (components, frames)."""
    component_bank = DiagGmm(ubm.weights[:, None], ubm.means[:, None], ubm.variances[:, None])
    blocks = iter_log_likelihoods(component_bank, frames)
    posteriors = np.hstack([_compute_posteriors(log_densities) for _, log_densities in blocks])
    return np.where(posteriors > 1e-8, posteriors, 0)


def compute_robust_scores(log_likelihoods: Floats, floor: float) -> Floats:
    """Return ln(posterior / prior + e^−`floor`) for `log_likelihoods` of shape (models, frames).

    The floor bounds the penalty that one outlier frame can give a speaker.
    """
    return np.log(len(log_likelihoods) * _compute_posteriors(log_likelihoods) + np.float32(np.exp(-floor)))


@dataclass(frozen=True, eq=False)
class ComponentStatistics:
    """Sums over training frames, weighted by their posteriors in each UBM component."""

    frame_counts: Floats  # (components,)
    class_counts: Floats  # (components, classes)
    impostor_counts: Floats  # (components, models): speech frames of all other speakers
    impostor_scores: Floats  # (components, models)

    @classmethod
    def from_frames(
        cls, bank: DiagGmm, ubm: DiagGmm, frames: Floats, membership: Floats, speaker_index: int
    ) -> ComponentStatistics:
        """Accumulate `frames` with their class `membership`. Their speaker is model `speaker_index` of `bank`."""
        posteriors, is_speech = compute_component_posteriors(ubm, frames), membership.any(axis=1)
        speech_posteriors, is_impostor = posteriors[:, is_speech], np.arange(len(bank.weights)) != speaker_index
        scores = np.zeros((ubm.size, len(is_impostor)))
        for block, log_likelihoods in iter_log_likelihoods(bank, frames[is_speech]):
            scores += speech_posteriors[:, block] @ (log_likelihoods - log_likelihoods[is_impostor].mean(axis=0)).T
        return cls(
            posteriors.sum(axis=1, dtype=float),
            (posteriors @ membership).astype(float),
            np.outer(speech_posteriors.sum(axis=1, dtype=float), is_impostor),
            scores * is_impostor,
        )

    __add__ = add_fields

    def estimate_class_probabilities(self) -> Floats:
        """Return P(class | component), shape (components, classes)."""
        return (self.class_counts / np.maximum(self.frame_counts, 1e-30)[:, None]).astype(np.float32)

    def estimate_impostor_means(self) -> Floats:
        """Return each model's mean score on impostor frames, relative to the average model: (components, models)."""
        overall_means = self.impostor_scores.sum(axis=0) / np.maximum(self.impostor_counts.sum(axis=0), 1)
        smoothed_sums = self.impostor_scores + _OFFSET_PRIOR_FRAMES * overall_means
        return (smoothed_sums / (self.impostor_counts + _OFFSET_PRIOR_FRAMES)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class FrameWeighting:
    """The fitted parameters of weighted scoring for one bank of speaker GMMs."""

    ubm: DiagGmm
    class_probabilities: Floats  # (components, classes)
    impostor_means: Floats  # (components, models)
    weights: Floats  # (classes,)
    floor: float
    offset_scale: float
    min_pause_frames: int

    def predict_membership(self, posteriors: Floats) -> Floats:
        """Predict the membership, shape (frames, classes), from UBM `posteriors` of shape (components, frames)."""
        return estimate_membership(posteriors.T @ self.class_probabilities, self.min_pause_frames)

    def score_frames(self, log_likelihoods: Floats, posteriors: Floats) -> Floats:
        """Apply the floor and the offsets that the UBM `posteriors` select to `log_likelihoods` (models, frames)."""
        offsets = (self.offset_scale * self.impostor_means.T) @ posteriors
        return compute_robust_scores(log_likelihoods - offsets, self.floor)

    def score_utterance(self, bank: DiagGmm, frames: Floats, membership: Floats | None) -> Floats:
        """Score `frames` against each model of `bank`. If `membership` is None, it is predicted."""
        return sum_class_scores([self], bank, frames, membership)[0] @ self.weights


def sum_class_scores(
    weightings: Sequence[FrameWeighting], bank: DiagGmm, frames: Floats, membership: Floats | None
) -> Floats:
    """Sum the scores of `frames` by class, to shape (weightings, models, classes). All `weightings` have one UBM."""
    posteriors = compute_component_posteriors(weightings[0].ubm, frames)
    if membership is None:
        membership = weightings[0].predict_membership(posteriors)
    speech_indices = np.flatnonzero(membership.any(axis=1))
    totals = np.zeros((len(weightings), len(bank.weights), membership.shape[1]))
    for block, log_likelihoods in iter_log_likelihoods(bank, frames[speech_indices]):
        block_posteriors, block_membership = posteriors[:, speech_indices[block]], membership[speech_indices[block]]
        totals += [
            weighting.score_frames(log_likelihoods, block_posteriors) @ block_membership for weighting in weightings
        ]
    return totals


def fit_class_weights(class_scores: Floats, speaker_indices: Ints, prior_precision: float) -> tuple[Floats, float]:
    """Return the class weights, with mean 1, that maximise the log posterior of `speaker_indices`, and their loss.

    `class_scores` has shape (sentences, models, classes). The centred log weights have a Gaussian prior with
    `prior_precision`.
    """
    sentence_indices = np.arange(len(speaker_indices))
    margins = np.subtract(class_scores, class_scores[sentence_indices, speaker_indices][:, None], dtype=float)
    margins /= margins.sum(axis=2).std() or 1

    def compute_loss_and_gradient(log_weights: Floats) -> tuple[float, Floats]:
        weights, deviations = np.exp(log_weights), log_weights - log_weights.mean()
        log_posteriors = log_softmax(margins @ weights, axis=1)
        loss = -log_posteriors[sentence_indices, speaker_indices].sum() + prior_precision * deviations @ deviations / 2
        return loss, weights * np.tensordot(np.exp(log_posteriors), margins) + prior_precision * deviations

    initial = np.zeros(class_scores.shape[2])
    bounds = [_LOG_WEIGHT_BOUNDS] * len(initial)
    result = minimize(compute_loss_and_gradient, initial, jac=True, method="L-BFGS-B", bounds=bounds)
    return np.exp(result.x) / np.exp(result.x).mean(), float(result.fun)


def select_weighting(
    candidates: Sequence[FrameWeighting], class_scores: Floats, speaker_indices: Ints, prior_precision: float
) -> FrameWeighting:
    """Fit class weights for all `candidates`, and return the first whose loss is within a tolerance of the minimum.

    `class_scores` has shape (sentences, candidates, models, classes).
    """
    fits = [
        fit_class_weights(class_scores[:, index], speaker_indices, prior_precision) for index in range(len(candidates))
    ]
    max_loss = min(loss for _, loss in fits) + _LOSS_TOLERANCE
    selected_index = next(index for index, (_, loss) in enumerate(fits) if loss <= max_loss)
    return replace(candidates[selected_index], weights=fits[selected_index][0])
