"""Linear calibration and fusion of the scores of one or more systems to log-likelihood ratios (LLRs)."""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
lazy from scipy.special import expit

from spkmi.arrays import Bools, Floats, Ints
from spkmi.evaluation.speaker_folds import TrialSpeakers

_FOLD_COUNT = 8
# The limit for one fold's fit, which has so few coefficients that more trials would only add run time.
_MAX_TRIALS_PER_CLASS = 30_000
# The ridge penalty on a fusion's deviation from Fisher's discriminant, times the number of speakers.
_SHRINKAGE = 2.0
# Added to the variances of standardised scores, so that a duplicated system adds no direction.
_VARIANCE_FLOOR = 1e-8
_MAX_ITERATIONS = 100
_DECREMENT_TOLERANCE = 1e-12


@dataclass(frozen=True)
class Calibration:
    """An affine map from scores, systems × trials, to LLRs."""

    weights: tuple[float, ...]
    offset: float

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Calibration:
        return cls(tuple(map(float, content["weights"])), float(content["offset"]))

    @classmethod
    def fit(
        cls, scores: Floats, is_target: Bools, *, equal_weights: bool = False, speaker_count: int = 0
    ) -> Calibration:
        """Fit a logistic regression of `is_target` on `scores`, with equal total weight for both classes.

        Its weights depend on the few trials near the threshold, and so on a few speakers. Given `speaker_count`, the
        number of target speakers, a fusion is therefore shrunk toward Fisher's discriminant, which uses all trials.
        """
        if equal_weights:
            sum_calibration = cls.fit(scores.sum(axis=0, keepdims=True), is_target)
            return cls(sum_calibration.weights * len(scores), sum_calibration.offset)
        mean, std = scores.mean(axis=1), scores.std(axis=1)
        std[np.ptp(scores, axis=1) == 0] = np.inf
        standardized = (scores - mean[:, None]) / std[:, None]
        axes = _compute_discriminant_axes(standardized, is_target) if len(scores) > 1 else np.eye(1)
        # Neither the discriminant's scale nor the offset is shrunk.
        ridge = np.zeros(len(axes) + 1)
        ridge[1:-1] = _SHRINKAGE / speaker_count if speaker_count else 0
        design = np.vstack([axes @ standardized, np.ones(len(is_target))])
        coefficients = _fit_logistic_regression(design, is_target, ridge)
        weights = coefficients[:-1] @ axes / std
        return cls(tuple(weights.tolist()), float(coefficients[-1] - weights @ mean))

    def compute_llrs(self, scores: Floats) -> Floats:
        return np.array(self.weights) @ scores + self.offset


def _compute_discriminant_axes(scores: Floats, is_target: Bools) -> Floats:
    """Return rows that whiten the within-class scatter of `scores`. The first is Fisher's discriminant."""
    targets, impostors = scores[:, is_target], scores[:, ~is_target]
    variances, directions = np.linalg.eigh((np.cov(targets, bias=True) + np.cov(impostors, bias=True)) / 2)
    whitening = directions.T / np.sqrt(variances + _VARIANCE_FLOOR)[:, None]
    separation = whitening @ (targets.mean(axis=1) - impostors.mean(axis=1))
    return np.linalg.svd(separation[None])[2] @ whitening


def _fit_logistic_regression(design: Floats, is_target: Bools, ridge: Floats) -> Floats:
    """Fit a coefficient for each row of `design` by Newton's method, with the penalties `ridge`.

    Platt's smoothing of the labels `is_target` keeps the coefficients finite when the classes are separable.
    """
    class_sizes = np.where(is_target, is_target.sum(), (~is_target).sum())
    soft_labels = np.where(is_target, class_sizes + 1, 1) / (class_sizes + 2)
    trial_weights = 0.5 / class_sizes

    def compute_gradient(coefficients: Floats) -> tuple[Floats, Floats]:
        posteriors = expit(coefficients @ design)
        return design @ (trial_weights * (posteriors - soft_labels)) + ridge * coefficients, posteriors

    coefficients = np.zeros(len(design))
    gradient, posteriors = compute_gradient(coefficients)
    for _ in range(_MAX_ITERATIONS):
        hessian = (design * (trial_weights * posteriors * (1 - posteriors))) @ design.T + np.diag(ridge)
        step = np.linalg.lstsq(hessian, gradient, rcond=None)[0]
        if (decrement := step @ gradient) < _DECREMENT_TOLERANCE:
            return coefficients - step
        gradient, posteriors = compute_gradient(coefficients - step)
        # Backtrack while the loss rises steeply at the end of the step, because it has overshot the minimum.
        while step @ gradient < -decrement / 2:
            step, decrement = step / 2, decrement / 2
            gradient, posteriors = compute_gradient(coefficients - step)
        coefficients -= step
    return coefficients


def compute_held_out_llrs(
    scores: Floats, is_target: Bools, speakers: TrialSpeakers, *, equal_weights: bool = False
) -> Floats | None:
    """Calibrate each trial of `scores` on the folds that hold neither of its `speakers`. Return None if too few do.

    Each fit omits only one or two folds, because the LLRs of all fits are pooled and must be on one scale.
    """
    folds = speakers.assign_folds(_FOLD_COUNT).astype(np.uint8)
    model_folds, test_folds = folds[speakers.model], folds[speakers.test]
    llrs = np.empty(len(is_target))
    for first, second in combinations_with_replacement(range(_FOLD_COUNT), 2):
        is_held_out = (model_folds == first) & (test_folds == second)
        is_held_out |= (model_folds == second) & (test_folds == first)
        if not is_held_out.any():
            continue
        is_training = (model_folds != first) & (model_folds != second) & (test_folds != first) & (test_folds != second)
        targets, impostors = np.flatnonzero(is_training & is_target), np.flatnonzero(is_training & ~is_target)
        if not (len(targets) and len(impostors)):
            return None
        training = np.concatenate([_subsample_trials(targets), _subsample_trials(impostors)])
        calibration = Calibration.fit(
            scores.take(training, axis=1),
            is_target[training],
            equal_weights=equal_weights,
            speaker_count=speakers.count_model_speakers(targets),
        )
        llrs[is_held_out] = calibration.compute_llrs(scores[:, is_held_out])
    return llrs


def _subsample_trials(trial_indices: Ints) -> Ints:
    if len(trial_indices) <= _MAX_TRIALS_PER_CLASS:
        return trial_indices
    return np.random.default_rng(0).choice(trial_indices, _MAX_TRIALS_PER_CLASS, replace=False, shuffle=False)
