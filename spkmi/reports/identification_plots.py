"""The figures of the identification report."""

from collections.abc import Sequence
from itertools import accumulate, cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spkmi.arrays import Floats
from spkmi.phonetic.ratio_search import SearchPoint, find_best_point
from spkmi.reports.identification_results import (
    BASELINE,
    PUBLISHED_CLASSES,
    PUBLISHED_ERRORS,
    SYSTEMS,
    IdentificationResults,
)
from spkmi.reports.plotting import BLUE, GREEN, GREY, ORANGE, PURPLE, SKY, VERMILION


def plot_error_rates(figure: Figure, results: IdentificationResults) -> None:
    """Plot `results` as in the paper's Figure 1. Published values have a separate panel, because their data differ."""
    systems = list(SYSTEMS)
    measured, paired, published = figure.subplots(1, 3, width_ratios=[len(systems), len(systems) - 1, 2.4])
    for position, system in enumerate(systems):
        rates = results.compute_repeat_rates(system)
        measured.plot(np.full(len(rates), position + 0.2), rates, ".", color=GREY, markersize=2.5)
        interval = results.compute_repeat_interval(system)
        margins = None if interval is None else abs(np.array(interval)[:, None] - rates.mean())
        measured.errorbar(position, rates.mean(), margins, fmt="o", color=BLUE, capsize=2.5)
    compared_systems = [system for system in systems if system != BASELINE]
    for position, system in enumerate(compared_systems):
        change = results.estimate_change(system)
        paired.vlines(position, *change.interval, color=BLUE)
        paired.plot(position, change.value, "o", color=BLUE)
    paired.axhline(0, color="black", linewidth=0.7)
    for position, (rate, margin, *_) in enumerate(PUBLISHED_ERRORS.values()):
        published.errorbar(position, rate, margin, fmt="s", color=VERMILION, markerfacecolor="white", capsize=2.5)
    panels = [
        (measured, systems, "Measured, over repeats", "Error rate (%)"),
        (paired, compared_systems, "Measured, paired over speakers", f"Change from {BASELINE} (points)"),
        (published, list(PUBLISHED_ERRORS), "Published, on TIMIT", "Error rate (%)"),
    ]
    for axes, names, title, y_label in panels:
        axes.set_xticks(range(len(names)), names)
        axes.set(title=title, ylabel=y_label, xlabel="Training + test", xlim=(-0.6, len(names) - 0.4))
        axes.grid(axis="x", visible=False)


def plot_ratios(figure: Figure, class_names: Sequence[str], natural_ratio: Floats, optimized_ratio: Floats) -> None:
    """Plot `natural_ratio` beside `optimized_ratio`, with the published values if `class_names` are the paper's."""
    axes = figure.subplots()
    positions = np.arange(len(class_names))
    axes.bar(positions - 0.19, 100 * natural_ratio, 0.36, color="#bdbdbd", label="Natural")
    axes.bar(positions + 0.19, 100 * optimized_ratio, 0.36, color=BLUE, label="Optimised")
    if set(class_names) == PUBLISHED_CLASSES.keys():
        published = np.ravel([PUBLISHED_CLASSES[name][:2] for name in class_names])
        bar_centers = (positions[:, None] + [-0.19, 0.19]).ravel()
        axes.plot(bar_centers, published, "s", color=VERMILION, markerfacecolor="white", label="Published, on TIMIT")
    axes.set_xticks(positions, class_names, rotation=0 if len(class_names) <= 5 else 60)
    axes.set_ylabel("Proportion of frames (%)")
    axes.grid(axis="x", visible=False)
    axes.legend(loc="best")


def _plot_objective(axes: Axes, points: Sequence[SearchPoint], best_points: Sequence[SearchPoint]) -> None:
    iterations, objectives = [point.iteration for point in points], [point.objective for point in points]
    axes.plot(iterations, objectives, ".", color=GREY, markersize=2.5, label="Evaluated point")
    axes.step(iterations, [point.objective for point in best_points], where="post", color=BLUE, label="Best so far")
    # A point at which the θ rule zeroes a class is far below the others, so it is drawn at the lower axis limit.
    uncorrected = [point.objective for point in points if np.isclose(point.objective, np.mean(point.information))]
    if len(uncorrected) < len(points) and len(set(uncorrected)) > 1:
        lower_limit = min(uncorrected) - 0.1 * (max(objectives) - min(uncorrected))
        clipped = [point.iteration for point in points if point.objective < lower_limit]
        axes.plot(clipped, [lower_limit] * len(clipped), "v", color=VERMILION, clip_on=False, label="θ rule applied")
        axes.set_ylim(lower_limit, max(objectives) + 0.05 * (max(objectives) - lower_limit))
    axes.set(xlabel="Iteration", ylabel="I(p) (bits)")
    axes.legend(loc="lower right", handlelength=1, handletextpad=0.4)


def plot_search(figure: Figure, class_names: Sequence[str], points: Sequence[SearchPoint]) -> None:
    """Plot the objective, the error rate and the best ratio so far against the iteration of `points`."""
    objective_axes, error_axes, ratio_axes = figure.subplots(1, 3)
    iterations = [point.iteration for point in points]
    best_points = list(accumulate(points, lambda best, point: find_best_point([best, point])))
    _plot_objective(objective_axes, points, best_points)

    error_axes.plot(iterations, [point.error_rate for point in points], ".", color=GREY, markersize=2.5)
    error_axes.step(iterations, [point.error_rate for point in best_points], where="post", color=BLUE)
    error_axes.set(xlabel="Iteration", ylabel="Error on the search sentences (%)")

    styles = zip(cycle([VERMILION, ORANGE, GREEN, PURPLE, BLUE, SKY, GREY]), cycle(["-", "--", "-.", ":"]))
    for index, (name, (color, line_style)) in enumerate(zip(class_names, styles, strict=False)):
        percentages = [100 * point.ratio[index] for point in best_points]
        # The leading space keeps Matplotlib from hiding a label that starts with an underscore.
        ratio_axes.step(iterations, percentages, where="post", color=color, linestyle=line_style, label=f" {name}")
    ratio_axes.set(xlabel="Iteration", ylabel="Proportion in the best ratio (%)", ylim=(0, None))
    figure.legend(*ratio_axes.get_legend_handles_labels(), loc="outside right center", ncols=1 + len(class_names) // 15)
