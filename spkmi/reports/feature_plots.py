"""The verification report's figures of features. Cepstra are labelled by coefficient index, other features by name."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from spkmi.frontend.feature_spec import FeatureSpec, get_delta_group
from spkmi.reports.plotting import COLUMN_WIDTH, PAGE_WIDTH, SKY, VERMILION, truncate_label
from spkmi.reports.verification_plots import get_system_style
from spkmi.reports.verification_results import get_primary_ranking
from spkmi.selection.mutual_information import MutualInformationTables

_MAX_INDEXED_FEATURES, _MAX_NAMED_FEATURES = 120, 30
_MAX_GROUP_LABELS, _MAX_CELLS_PER_AXIS = 12, 256
_SHUFFLED_FRAMES, _SHUFFLED_RECORDINGS = "Shuffled among frames", "Shuffled among recordings"
_TRUE_LABELS, _RELEVANCE = "True speaker labels", "I(feature; speaker) (bits)"


def _is_labeled_by_index(spec: FeatureSpec) -> bool:
    return bool(spec.front_end) and not spec.groups and spec.dim <= _MAX_INDEXED_FEATURES


def get_feature_figure_size(spec: FeatureSpec) -> tuple[float, float]:
    """Return the size in inches of the rank and relevance figures of `spec`."""
    return PAGE_WIDTH, 2.7 if _is_labeled_by_index(spec) else 1.1 + 0.14 * min(spec.dim, _MAX_NAMED_FEATURES)


def get_redundancy_figure_size(spec: FeatureSpec) -> tuple[float, float]:
    """Return the size in inches of the redundancy figure of `spec`. Feature names need the full page width."""
    return (PAGE_WIDTH, 5.5) if spec.dim <= _MAX_NAMED_FEATURES else (COLUMN_WIDTH, 3.3)


def _add_group_panels(figure: Figure, names: Sequence[str]) -> list[tuple[Axes, list[str]]]:
    """Add side-by-side panels for the static, Δ and ΔΔ features in `names`, and return each with its features."""
    groups = [(group, list(members)) for group, members in groupby(names, get_delta_group)]
    widths = [len(members) for _, members in groups]
    panels = figure.subplots(1, len(groups), sharey=True, squeeze=False, width_ratios=widths)[0]
    tick_stride = 1 + (len(names) - 1) // 30
    for axes, (group, members) in zip(panels, groups, strict=True):
        labels = [name.rpartition("_")[2].lstrip("c") for name in members]
        # The energy is always labelled, and its label would overlap that of the last cepstrum.
        ticks = [
            index
            for index, label in enumerate(labels)
            if label == "E" or (index % tick_stride == 0 and "E" not in labels[index + 1 : index + 2])
        ]
        axes.set_xticks(ticks, [labels[index] for index in ticks])
        axes.set_xticks(range(len(members)), minor=True)
        axes.set(title=group if len(groups) > 1 else "", xlim=(-0.7, len(members) - 0.3))
        axes.grid(axis="x", visible=False)
    panels[len(panels) // 2].set_xlabel("Coefficient")
    return [(axes, members) for axes, (_, members) in zip(panels, groups, strict=True)]


def _add_named_axes(figure: Figure, spec: FeatureSpec, names: Sequence[str]) -> Axes:
    """Add axes with a row for each of `names`, from the top down."""
    axes, group_by_name = figure.subplots(), dict(zip(spec.names, spec.column_groups, strict=True))
    labels = [
        f"{truncate_label(name)} ({truncate_label(group, 16)})"
        if (group := group_by_name[name])
        else truncate_label(name)
        for name in names
    ]
    axes.set_yticks(range(len(names)), labels)
    axes.set_ylim(len(names) - 0.4, -0.6)
    return axes


def _add_bottom_legend(figure: Figure) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)


def _list_rank_series(rankings: Mapping[str, Sequence[str]], names: Sequence[str]) -> list[tuple[list[float], Any]]:
    """List, for each of `rankings`, the ranks of `names` and their plot style. Only the first has filled markers."""
    series = []
    for index, (system, ranking) in enumerate(rankings.items()):
        style = get_system_style(system) | {"linestyle": "none"}
        if index:
            style |= {"markerfacecolor": "none", "markersize": 5, "markeredgewidth": 0.8}
        series.append(([ranking.index(name) + 1 if name in ranking else np.nan for name in names], style))
    return series


def plot_ranks(figure: Figure, spec: FeatureSpec, rankings: Mapping[str, Sequence[str]]) -> None:
    """Plot the rank of each feature of `spec` in each of `rankings`."""
    label = "Rank (1 is dropped last)"
    if _is_labeled_by_index(spec):
        for axes, members in _add_group_panels(figure, spec.names):
            for ranks, style in _list_rank_series(rankings, members):
                axes.plot(ranks, **style)
            axes.grid(axis="x", which="both", visible=True, color="#f0f0f0")
        figure.axes[0].set(ylabel=label, ylim=(spec.dim + 2, -1))
        figure.axes[0].set_yticks([1, *range(10, spec.dim + 1, 10)])
    else:
        top_names = rankings[get_primary_ranking(rankings)][:_MAX_NAMED_FEATURES]
        axes = _add_named_axes(figure, spec, top_names)
        for ranks, style in _list_rank_series(rankings, top_names):
            axes.plot(ranks, range(len(top_names)), **style)
        if spec.dim > _MAX_INDEXED_FEATURES:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:.0f}")
        else:
            axes.locator_params(axis="x", integer=True)
        axes.set_xlabel(f"{label}, of {spec.dim:,}")
    _add_bottom_legend(figure)


def plot_relevance(figure: Figure, information: MutualInformationTables) -> None:
    """Plot each feature's mutual information with the speaker, and the permutation controls in `information`."""
    names = information.names
    diamond_style: dict[str, Any] = {"color": VERMILION, "markersize": 2.2, "label": _SHUFFLED_RECORDINGS}
    if _is_labeled_by_index(information.spec):
        for axes, members in _add_group_panels(figure, names):
            indices, positions = np.array(list(map(names.index, members))), np.arange(len(members))
            axes.bar(positions, information.relevance[indices], 0.75, color=SKY, label=_TRUE_LABELS)
            bounds = positions - 0.45, positions + 0.45
            axes.hlines(information.shuffled_frames[indices], *bounds, "black", linewidth=1, label=_SHUFFLED_FRAMES)
            axes.plot(positions, information.shuffled_recordings[indices], "D", **diamond_style)
        figure.axes[0].set_ylabel(_RELEVANCE)
    else:
        indices = np.argsort(-information.relevance, kind="stable")[:_MAX_NAMED_FEATURES]
        axes = _add_named_axes(figure, information.spec, [names[index] for index in indices])
        positions = np.arange(len(indices))
        axes.barh(positions, information.relevance[indices], 0.75, color=SKY, label=_TRUE_LABELS)
        bounds = positions - 0.45, positions + 0.45
        axes.vlines(information.shuffled_frames[indices], *bounds, "black", linewidth=1, label=_SHUFFLED_FRAMES)
        axes.plot(information.shuffled_recordings[indices], positions, "D", **diamond_style)
        label_suffix = f", for the highest {len(indices)} of {len(names):,}" if len(indices) < len(names) else ""
        axes.set_xlabel(_RELEVANCE + label_suffix)
        axes.grid(axis="y", visible=False)
    _add_bottom_legend(figure)


def _label_matrix_axes(axes: Axes, names: Sequence[str], groups: Sequence[str]) -> None:
    """Label both `axes` by `names` if they fit, otherwise by `groups` if they fit, and otherwise by index."""
    runs = [(group, list(columns)) for group, columns in groupby(range(len(groups)), groups.__getitem__)]
    has_few_groups = 1 < len(runs) <= _MAX_GROUP_LABELS
    for _, columns in runs[1:] if has_few_groups else ():
        axes.axhline(columns[0] - 0.5, color="white", linewidth=0.6)
        axes.axvline(columns[0] - 0.5, color="white", linewidth=0.6)
    if len(names) <= _MAX_NAMED_FEATURES:
        label_by_tick = {float(index): truncate_label(name, 28) for index, name in enumerate(names)}
    elif has_few_groups:
        # The label of a narrow group would overlap its neighbours.
        wide_runs = [(group, columns) for group, columns in runs if 25 * len(columns) >= len(names)]
        label_by_tick = {float(np.mean(columns)): truncate_label(group, 14) for group, columns in wide_runs}
    else:
        axes.set(xlabel="Column", ylabel="Column")
        return
    labels = list(label_by_tick.values())
    fits_horizontally = sum(map(len, labels)) < 20
    axes.set_xticks(list(label_by_tick), labels, rotation=0 if fits_horizontally else 90)
    axes.set_yticks(list(label_by_tick), labels)
    axes.tick_params(length=0)


def plot_redundancy(figure: Figure, information: MutualInformationTables) -> None:
    """Plot the mutual information of each pair of features in `information`, ordered by group."""
    axes, feature_count = figure.subplots(), len(information.columns)
    all_groups = information.spec.column_groups
    groups = [all_groups[column] for column in information.columns]
    order = np.argsort([groups.index(group) for group in groups], kind="stable")
    bits = np.maximum(information.redundancy[np.ix_(order, order)], 1e-6)
    np.fill_diagonal(bits, np.nan)
    # A cell of several pairs shows their maximum, because a mean would hide one redundant pair.
    starts = np.arange(0, feature_count, -(-feature_count // _MAX_CELLS_PER_AXIS))
    bits = np.fmax.reduceat(np.fmax.reduceat(bits, starts), starts, axis=1)
    max_bits = max(float(np.nanmax(bits)), 1e-3) if feature_count > 1 else 1.0
    extent = -0.5, feature_count - 0.5, feature_count - 0.5, -0.5
    image = axes.imshow(bits, "viridis", LogNorm(max_bits / 1000, max_bits), interpolation="none", extent=extent)
    ticks = [10.0**power for power in range(-6, 2) if max_bits / 1000 <= 10.0**power <= max_bits]
    colorbar = figure.colorbar(image, label="I(feature; feature) (bits)", shrink=0.8, extend="min")
    colorbar.set_ticks(ticks, labels=[f"{tick:g}" for tick in ticks])
    names = information.names
    _label_matrix_axes(axes, [names[index] for index in order], [groups[index] for index in order])
    axes.grid(False)
    axes.spines[:].set_visible(False)
