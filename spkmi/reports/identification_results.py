"""Identification error rates with intervals over repeats and over speakers, and the paper's published values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from spkmi.arrays import Floats, Ints
from spkmi.evaluation.bootstrap import Estimate

# The systems of evaluate_ratio, named <training frames>+<test frames>. B is the frame grid, P is sampled at the
# optimised ratio, and N is sampled at the natural ratio.
SYSTEMS = ("B+B", "P+B", "B+P", "P+P", "N+N")
BASELINE, PROPOSED, CONTROL = "B+B", "P+P", "N+N"
WEIGHTED, LABEL_FREE = "weighted", "label-free"

# The systems of evaluate_weights, in the order of its scores.
_WEIGHTED_DESCRIPTIONS = {
    "edges": "B+B, also scoring the speech frames that have no phone class",
    "robust": "… with floored frame posteriors",
    "offsets": "… with each model's impostor offsets",
    WEIGHTED: "… with fitted class weights",
    LABEL_FREE: "weighted, with speech and classes predicted from the audio",
}
WEIGHTED_SYSTEMS = tuple(_WEIGHTED_DESCRIPTIONS)
# The other systems are those of the recipe's fusion stage.
SYSTEM_DESCRIPTIONS = _WEIGHTED_DESCRIPTIONS | {
    "adapted": "B+B, with models MAP-adapted from a UBM",
    "linear": "adapted models of 40 linear cepstra and their Δ, on all speech frames",
    "mel": "adapted models of 28 mel cepstra and their Δ, on all speech frames",
    "fused": "score fusion of linear and mel",
    "best": "… and of their supervectors after NAP",
}

# Published values, on all of TIMIT. For each class: the baseline proportion (%), the proposed proportion (%), and I_k.
PUBLISHED_CLASSES = {
    "stops": (6.94, 7.34, 3.66),
    "fricatives": (18.01, 18.40, 3.20),
    "nasals": (5.78, 13.40, 5.89),
    "semivowels": (12.83, 8.40, 5.83),
    "vowels": (56.44, 52.46, 6.52),
}
PUBLISHED_INFORMATION = 5.59
# The error rate (%), the half-width of its 95% interval, and the interval's bounds. The paper prints 4.463, although
# its mean and half-width give 4.453.
PUBLISHED_ERRORS = {BASELINE: (4.571, 0.118, 4.463, 4.690), PROPOSED: (3.734, 0.104, 3.629, 3.838)}
PUBLISHED_IMPROVEMENT = 18.33


@dataclass(frozen=True, eq=False)
class IdentificationResults:
    """The errors of several systems on the same tests. All rates are in percent."""

    error_counts: Mapping[str, Ints]  # by system, shape (repeats, speakers)
    test_counts: Ints  # (speakers,)
    bootstrap_weights: Floats  # (draws, speakers)

    def compute_repeat_rates(self, system: str) -> Floats:
        """Return the error rate of `system` in each repeat."""
        return 100 * self.error_counts[system].sum(axis=1) / self.test_counts.sum()

    def compute_repeat_interval(self, system: str) -> tuple[float, float] | None:
        """Return Student's 95% interval for the mean error rate of `system`, or None for a single repeat.

        It is clipped to 0–100%, and covers the variation over seeds but not over speakers.
        """
        rates = self.compute_repeat_rates(system)
        if len(rates) < 2:
            return None
        margin = stdtrit(len(rates) - 1, 0.975) * rates.std(ddof=1) / np.sqrt(len(rates))
        return max(float(rates.mean() - margin), 0.0), min(float(rates.mean() + margin), 100.0)

    def compute_repeat_margin(self, system: str) -> float | None:
        """Return the half-width of the repeat interval of `system`, or None if clipping made it asymmetric."""
        interval = self.compute_repeat_interval(system)
        if interval is None:
            return None
        low, high = interval
        return None if low < high and (low == 0 or high == 100) else (high - low) / 2

    def estimate_error_rate(self, system: str) -> Estimate:
        """Return the mean error rate of `system` over repeats, with its bootstrap draws over speakers."""
        errors, weights = self.error_counts[system].mean(axis=0), self.bootstrap_weights
        error_rate = float(100 * errors.sum() / self.test_counts.sum())
        return Estimate(error_rate, 100 * (weights @ errors) / (weights @ self.test_counts))

    def estimate_change(self, system: str, reference: str = BASELINE) -> Estimate:
        """Return the error rate of `system` minus that of `reference`, paired over speakers."""
        return self.estimate_error_rate(system) - self.estimate_error_rate(reference)

    def estimate_relative_gain(self, system: str, reference: str) -> Estimate:
        """Return the gain of `system` over the baseline, as a percentage of the gain of `reference`."""
        change, reference_change = self.estimate_change(system), self.estimate_change(reference)
        with np.errstate(divide="ignore", invalid="ignore"):
            value = float(100 * np.divide(change.value, reference_change.value))
            return Estimate(value, 100 * change.draws / reference_change.draws)

    def compute_error_reduction(self, system: str) -> float | None:
        """Return the relative error reduction of `system` from the baseline, or None if the baseline has no errors."""
        baseline_rate = self.estimate_error_rate(BASELINE).value
        return -100 * self.estimate_change(system).value / baseline_rate if baseline_rate else None

    def describe_significance(self, system: str, reference: str = BASELINE) -> str:
        """Describe whether the bootstrap interval separates `system` from `reference`."""
        change = self.estimate_change(system, reference)
        if not change.differs_from_zero:
            return "not significant"
        return "significantly better" if change.value < 0 else "significantly worse"

    def to_rows(self) -> list[dict[str, Any]]:
        """Return the row of results.json for each system."""
        return [
            {
                "system": system,
                "error_rate": self.estimate_error_rate(system).value,
                "tests": int(self.test_counts.sum()),
                "repeats": self.compute_repeat_rates(system).tolist(),
                "repeat_margin": self.compute_repeat_margin(system),
                "repeat_interval": self.compute_repeat_interval(system),
                "error_rate_interval": self.estimate_error_rate(system).interval,
                "change_interval": self.estimate_change(system).interval,
            }
            for system in self.error_counts
        ]
