"""The table of verification metrics.

The bootstrap, compute_metrics, compare_runs, results.json and the verification report take their columns from
DETECTION_METRICS and CALIBRATION_METRICS. To add a metric, add an entry to one of them.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
lazy from scipy.optimize import isotonic_regression
lazy from scipy.special import xlogy

from spkmi.arrays import Bools, Floats
from spkmi.evaluation.detection import CostModel, ErrorCurve, ScoreLevels


@dataclass(frozen=True, kw_only=True)
class Metric:
    """The names and the number format of a metric."""

    key: str  # in JSON output, and the file name of its figure
    abbreviation: str  # in text output
    title: str  # in the report's tables and axis labels
    digits: int  # after the decimal point

    def format_value(self, value: float) -> str:
        return f"{value:.{self.digits}f}"


@dataclass(frozen=True, kw_only=True)
class DetectionMetric(Metric):
    """A function of the error curve. It gets a bootstrap interval, and a figure against the number of features."""

    # The bootstrap passes a batch of curves, so the function must reduce only the last axis.
    compute: Callable[[ErrorCurve, CostModel], Floats]
    description: str  # starts the figure's caption
    unit: str = ""
    # If set, the metric is also reported divided by this upper bound.
    get_normalizer: Callable[[CostModel], float] | None = None

    @property
    def interval_key(self) -> str:
        return f"{self.key}_interval"

    @property
    def normalized_key(self) -> str:
        return f"{self.key}_normalized"


@dataclass(frozen=True, kw_only=True)
class CalibrationMetric(Metric):
    """A function of the raw scores, their calibrated log-likelihood ratios, the labels and the cost model."""

    compute: Callable[[Floats, Floats, Bools, CostModel], float]
    summary_format: str = ", {abbreviation} {value}"  # appended to a command's one-line summary


def compute_trial_costs(llrs: Floats, is_target: Bools) -> Floats:
    """Return the logarithmic cost of each of `llrs` in bits. An LLR of 0 costs 1 bit."""
    return np.logaddexp(0, np.where(is_target, -llrs, llrs)) / np.log(2)


def compute_cllr(llrs: Floats, is_target: Bools) -> float:
    """Return the mean cost of `llrs` in bits, with equal weight on the target and the impostor trials."""
    costs = compute_trial_costs(llrs, is_target)
    return float(costs[is_target].mean() + costs[~is_target].mean()) / 2


def compute_min_cllr(scores: Floats, is_target: Bools) -> float:
    """Return the Cllr after the optimal monotonic calibration of `scores`, which isotonic regression finds."""
    curve = ScoreLevels.from_scores(scores, is_target).compute_curve()
    targets, impostors = np.diff(curve.miss), -np.diff(curve.false_alarm)
    posterior = isotonic_regression(targets / (targets + impostors), weights=targets + impostors).x
    return float(abs((xlogy(targets, posterior) + xlogy(impostors, 1 - posterior)).sum()) / np.log(4))


def compute_actual_dcf(llrs: Floats, is_target: Bools, costs: CostModel) -> float:
    """Return the detection cost of `llrs` at the Bayes threshold of `costs`."""
    is_accepted = llrs >= costs.threshold
    return float(costs.compute_dcf(1 - is_accepted[is_target].mean(), is_accepted[~is_target].mean()))


# The primary metric: reports select systems by it, and give its paired change from the baseline.
EER = DetectionMetric(
    key="eer",
    abbreviation="EER",
    title="EER (%)",
    description="Equal error rate",
    digits=2,
    unit="%",
    compute=lambda curve, _: curve.compute_eer(),
)
SECONDARY_METRICS = (
    DetectionMetric(
        key="min_dcf",
        abbreviation="minDCF",
        title="Minimum DCF",
        description="Minimum detection cost (raw)",
        digits=4,
        compute=ErrorCurve.compute_min_dcf,
        get_normalizer=lambda costs: costs.blind_cost,
    ),
)
DETECTION_METRICS = (EER, *SECONDARY_METRICS)

# Tables list these in reverse order, which puts the actual DCF next to the minimum DCF.
CALIBRATION_METRICS = (
    CalibrationMetric(
        key="cllr",
        abbreviation="Cllr",
        title="Cllr",
        digits=3,
        compute=lambda _, llrs, is_target, __: compute_cllr(llrs, is_target),
    ),
    CalibrationMetric(
        key="min_cllr",
        abbreviation="minCllr",
        title="Minimum Cllr",
        digits=3,
        summary_format=" (minimum {value})",
        compute=lambda scores, _, is_target, __: compute_min_cllr(scores, is_target),
    ),
    CalibrationMetric(
        key="actual_dcf",
        abbreviation="actDCF",
        title="Actual DCF",
        digits=4,
        summary_format=", actual DCF {value}",
        compute=lambda _, llrs, is_target, costs: compute_actual_dcf(llrs, is_target, costs),
    ),
)


def compute_calibration_metrics(scores: Floats, llrs: Floats, is_target: Bools, costs: CostModel) -> dict[str, float]:
    """Compute each calibration metric, by key, for the `llrs` that were calibrated from `scores`."""
    return {metric.key: metric.compute(scores, llrs, is_target, costs) for metric in CALIBRATION_METRICS}


def format_calibration_metrics(values: Mapping[str, float]) -> str:
    """Format the calibration metrics in `values` for a summary. Stored `values` may lack a newer metric."""
    parts = [
        metric.summary_format.format(abbreviation=metric.abbreviation, value=metric.format_value(values[metric.key]))
        for metric in CALIBRATION_METRICS
        if metric.key in values
    ]
    return "".join(parts).removeprefix(", ")
