"""Confidence intervals from resampling speakers, because trials that share a speaker are not independent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import hypot, inf
from statistics import fmean

import numpy as np
lazy from scipy.special import stdtrit

from spkmi.arrays import Floats
from spkmi.evaluation.detection import CostModel, ErrorCurve, ScoreLevels
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.evaluation.verification_metrics import DETECTION_METRICS, EER, DetectionMetric
from spkmi.settings import Settings, option
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.trial_counts import count_resampled_trials

_BINS_PER_BATCH = 1 << 21
_MAX_DRAWS_PER_BATCH = 128


@dataclass(frozen=True)
class BootstrapOptions(Settings):
    num_draws: int = option(1000, "number of bootstrap draws of the speakers", minimum=20, maximum=100_000)
    seed: int = option(0, "seed of the bootstrap draws", minimum=0)

    def draw_speaker_counts(self, speaker_count: int) -> Floats:
        """Return how often each draw contains each speaker, with the shape (`num_draws`, `speaker_count`).

        Estimates from the same draws are paired.
        """
        probabilities = np.full(speaker_count, 1 / speaker_count)
        counts = np.random.default_rng(self.seed).multinomial(speaker_count, probabilities, self.num_draws)
        return counts.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A statistic of the full sample, and its value in each bootstrap draw."""

    value: float
    draws: Floats  # NaN for a draw without target trials or without impostor trials

    # By repeat: the signed standard deviation of its seed's effect on `value`. Those of a shared repeat cancel.
    seed_errors: Mapping[str, float] = field(default_factory=dict)
    degrees_of_freedom: int = 0  # of `seed_errors`
    minimum: float = -inf  # the lowest possible value

    def __sub__(self, other: Estimate) -> Estimate:
        return _sum_estimates([self, other], [1, -1])

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval: the draws' percentiles, widened in quadrature by Student's t interval of the seeds."""
        valid_draws = self.draws[np.isfinite(self.draws)]
        low, high = np.percentile(valid_draws, [2.5, 97.5]) if len(valid_draws) else (self.value, self.value)
        if standard_error := hypot(*self.seed_errors.values()):
            margin = stdtrit(self.degrees_of_freedom, 0.975) * standard_error
            low = max(self.value - hypot(self.value - low, margin), self.minimum)
            high = self.value + hypot(high - self.value, margin)
        return float(low), float(high)

    @property
    def differs_from_zero(self) -> bool:
        low, high = self.interval
        return low > 0 or high < 0


def format_estimate(estimate: Estimate, digits: int) -> str:
    """Format `estimate` and its interval with `digits` decimals."""
    low, high = estimate.interval
    return f"{estimate.value:.{digits}f} [{low:.{digits}f}, {high:.{digits}f}]"


def format_change(change: Estimate) -> str:
    """Format the difference `change` and its interval with signs."""
    low, high = change.interval
    return f"{change.value:+z.2f} [{low:+z.2f}, {high:+z.2f}]".replace("-", "−")


def _sum_estimates(estimates: Sequence[Estimate], weights: Sequence[float]) -> Estimate:
    """Return the sum of the paired `estimates` times `weights`, draw by draw and repeat by repeat."""
    terms = list(zip(weights, estimates, strict=True))
    seed_errors: dict[str, float] = {}
    for weight, estimate in terms:
        for repeat, error in estimate.seed_errors.items():
            seed_errors[repeat] = seed_errors.get(repeat, 0) + weight * error
    return Estimate(
        sum(weight * estimate.value for weight, estimate in terms),
        np.sum([weight * estimate.draws for weight, estimate in terms], axis=0),
        seed_errors,
        min((estimate.degrees_of_freedom for estimate in estimates if any(estimate.seed_errors.values())), default=0),
    )


def average_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Average the paired `estimates`."""
    mean = _sum_estimates(estimates, [1 / len(estimates)] * len(estimates))
    # Summing first gives exactly the mean that users compute from the repeats.
    value = fmean(estimate.value for estimate in estimates)
    return replace(mean, value=value, minimum=min(estimate.minimum for estimate in estimates))


def estimate_metrics(
    levels: ScoreLevels,
    speakers: TrialSpeakers,
    speaker_counts: Floats,
    costs: CostModel,
    metrics: Sequence[DetectionMetric] = DETECTION_METRICS,
) -> dict[DetectionMetric, Estimate]:
    """Bootstrap each of `metrics` for the trials in `levels`, with the draws `speaker_counts` (draws, speakers).

    In a draw, a trial counts once for each pair of copies of its `speakers`.
    """
    bins = levels.compute_level_indices()
    bins[~levels.is_target] += levels.count
    model, test = as_kernel_input(speakers.model, np.int32), as_kernel_input(speakers.test, np.int32)
    draws = {metric: np.full(len(speaker_counts), np.nan) for metric in metrics}
    batch_size = min(max(_BINS_PER_BATCH // levels.count // 8, 1) * 8, _MAX_DRAWS_PER_BATCH)
    for start in range(0, len(speaker_counts), batch_size):
        batch = as_kernel_input(speaker_counts[start : start + batch_size].T, np.int32)
        counts = np.zeros((2 * levels.count, batch.shape[1]), np.int32)
        count_resampled_trials(bins, model, test, batch, counts)
        targets, impostors = counts.T.reshape(-1, 2, levels.count).swapaxes(0, 1)
        valid = np.flatnonzero(targets.any(axis=1) & impostors.any(axis=1))
        curves = ErrorCurve.from_counts(targets[valid], impostors[valid])
        for metric in metrics:
            draws[metric][start + valid] = metric.compute(curves, costs)
    curve = levels.compute_curve()
    return {metric: Estimate(float(metric.compute(curve, costs)), draws[metric]) for metric in metrics}


def estimate_eer(levels: ScoreLevels, speakers: TrialSpeakers, speaker_counts: Floats) -> Estimate:
    """Bootstrap only the EER of `levels`, which does not depend on the cost model."""
    return estimate_metrics(levels, speakers, speaker_counts, CostModel(), [EER])[EER]
