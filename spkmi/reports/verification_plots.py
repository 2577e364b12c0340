"""The verification report's figures of error rates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spkmi.evaluation.detection import CostModel
from spkmi.evaluation.verification_metrics import DetectionMetric
from spkmi.reports.det_plots import add_det_curve, set_det_scales
from spkmi.reports.plotting import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION
from spkmi.reports.verification_claims import PAPER_BEST_DIM, PAPER_EQUAL_DIM
from spkmi.reports.verification_results import (
    BASELINE,
    FULL,
    FUSED,
    MRMR_FROM_ALL,
    MRMR_FROM_BASELINE,
    SEARCHED,
    SweepResults,
    SystemResult,
)
from spkmi.selection.ranking import CONDITIONAL

_SYSTEM_STYLES = {
    MRMR_FROM_ALL: ("Algorithm 1 from all features", BLUE, "o", "-"),
    MRMR_FROM_BASELINE: ("Algorithm 1 from the baseline set", VERMILION, "s", "--"),
    CONDITIONAL: ("Conditional ranking", GREEN, "d", "-"),
    SEARCHED: ("Searched front end", "black", "*", "-."),
    "forward": ("Forward (Eq. 5)", VERMILION, "^", "-."),
    "relevance": ("Relevance only (Eq. 4)", PURPLE, "v", ":"),
    "random": ("Random subset", GREY, "x", ":"),
    "pca": ("PCA", ORANGE, "D", "--"),
    "lda": ("LDA", SKY, "P", "-"),
}
_MAX_LINEAR_AXIS_DIM = 120
_MAX_CURVES_WITH_BANDS = 4
_PAPER_BASELINE_DIM = 50


def get_system_style(system: str) -> dict[str, Any]:
    """Return the keyword arguments of `Axes.plot` for `system`."""
    label, color, marker, linestyle = _SYSTEM_STYLES.get(system, (system, "black", "+", "-"))
    return {"label": label, "color": color, "marker": marker, "linestyle": linestyle}


def plot_metric_by_dim(
    figure: Figure, results: SweepResults, systems: Sequence[str], metric: DetectionMetric, costs: CostModel
) -> None:
    """Plot `metric` against the number of features for each of `systems`.

    If there are few curves, each has a band: the paired interval of its difference from the baseline.
    """
    axes = figure.subplots()
    baseline, baseline_dim = results.baseline.evaluation.estimates[metric], results.baseline.dim
    upper_bound = metric.get_normalizer(costs) if metric.get_normalizer else 100
    has_bands = len(systems) <= _MAX_CURVES_WITH_BANDS
    for system in systems:
        points, style = results.get_points(system), get_system_style(system)
        dims, estimates = [point.dim for point in points], [point.evaluation.estimates[metric] for point in points]
        axes.plot(dims, [estimate.value for estimate in estimates], markersize=2 if len(dims) > 25 else 3.5, **style)
        if has_bands:
            changes = np.transpose([(estimate - baseline).interval for estimate in estimates])
            low, high = np.clip(baseline.value + changes, 0, upper_bound)
            axes.fill_between(dims, low, high, color=style["color"], alpha=0.12, linewidth=0)
    axes.axhline(baseline.value, color="black", linewidth=0.7, label=f"Baseline (K = {baseline_dim})", zorder=1.5)
    axes.set(xlabel="Number of features K", ylabel=metric.title)
    if baseline_dim > _MAX_LINEAR_AXIS_DIM:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_major_formatter("{x:.0f}")
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    if has_bands:
        axes.margins(y=0.12)
        axes.legend(loc="best")
    else:
        figure.legend(loc="outside right center")


def _select_det_points(results: SweepResults) -> list[SystemResult]:
    """Select the paper's four systems, or the nearest ones in `results`, and the fused system."""
    baseline = results.baseline
    mrmr_points = results.get_points(MRMR_FROM_BASELINE) or results.get_points(MRMR_FROM_ALL)
    subsets = [point for point in mrmr_points if point.dim < baseline.dim]

    def find_nearest_subset(paper_dim: int) -> SystemResult:
        return min(subsets, key=lambda point: abs(point.dim - paper_dim * baseline.dim / _PAPER_BASELINE_DIM))

    nearest = dict.fromkeys(map(find_nearest_subset, (PAPER_EQUAL_DIM, PAPER_BEST_DIM) if subsets else ()))
    full = [point for point in results.get_points(FULL) if point.dim != baseline.dim]
    return [*nearest, baseline, *full, *filter(None, [results.fused])]


def plot_det_curves(figure: Figure, results: SweepResults) -> None:
    """Plot the DET curves of the main systems of `results`."""
    axes = figure.subplots()
    system_styles = {BASELINE: ("black", "-"), FULL: (BLUE, "-."), FUSED: (ORANGE, "-")}
    subset_styles = [(GREEN, ":"), (VERMILION, "--")]
    for point in _select_det_points(results):
        color, linestyle = system_styles.get(point.system) or subset_styles.pop(0)
        label = f"K = {point.dim}" + {BASELINE: " (baseline)", FULL: " (all)"}.get(point.system, "")
        label = "Fused system" if point.system == FUSED else label
        add_det_curve(axes, point.evaluation.curve, color=color, linestyle=linestyle, linewidth=1, label=label)
    set_det_scales(axes, results.baseline.eer.value)
    axes.plot(axes.get_xlim(), axes.get_ylim(), color=GREY, linewidth=0.4)
    axes.legend(
        loc="lower left" if (results.fused or results.baseline).eer.value > 6 else "upper right",
        frameon=True,
        edgecolor="none",
        framealpha=1,
    )
