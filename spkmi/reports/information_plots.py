"""Plots of held-out speaker information: by name, by phone, by frequency, and by phone class and frequency."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from spkmi.information.estimation import InformationEstimate, parse_band_centers
from spkmi.information.phones import PhoneEstimate
from spkmi.reports.plotting import BLUE, GREY, SKY, VERMILION, truncate_label

_BITS_LABEL, _FREQUENCY_LABEL = "Held-out bits", "Centre of the band (Hz)"
_TRUE_LABEL, _SHUFFLED_LABEL = "True labels, with 95% interval", "Shuffled labels"
_FREQUENCY_TICK_COUNT = 9


def _get_series(estimates: Sequence[InformationEstimate]) -> list[list[float]]:
    """Return the bits, the lower bounds, the upper bounds and the shuffled bits of `estimates`."""
    return np.array([estimate.bit_values for estimate in estimates]).T.tolist()


def plot_estimates(figure: Figure, estimates: Sequence[InformationEstimate]) -> None:
    axes, positions = figure.subplots(), range(len(estimates))
    bits, low, high, shuffled = _get_series(estimates)
    axes.barh(positions, bits, 0.75, color=SKY, label=_TRUE_LABEL)
    axes.hlines(positions, low, high, "black", linewidth=0.8)
    axes.plot(shuffled, positions, "D", color=VERMILION, markersize=2.2, label=_SHUFFLED_LABEL)
    axes.set_yticks(positions, [truncate_label(estimate.name) for estimate in estimates])
    axes.set(xlabel=_BITS_LABEL, ylim=(len(estimates) - 0.4, -0.6))
    axes.grid(axis="y", visible=False)
    figure.legend(loc="outside lower center", ncols=2)


def plot_phones(figure: Figure, estimates: Sequence[PhoneEstimate]) -> None:
    axes, positions = figure.subplots(), np.arange(len(estimates))
    series = [("Equal amounts, as given", SKY, [estimate.equal for estimate in estimates])]
    if compensated := [estimate.compensated for estimate in estimates if estimate.compensated]:
        series.append(("Equal amounts, compensated", BLUE, compensated))
    width = 0.8 / len(series)
    for index, (label, color, rows) in enumerate(series):
        bits, low, high, shuffled = _get_series(rows)
        centers = positions + (index + 0.5) * width - 0.4
        axes.bar(centers, bits, width, color=color, label=label)
        axes.vlines(centers, low, high, "black", linewidth=0.5)
        axes.plot(centers, shuffled, "D", color=VERMILION, markersize=1.8, label=None if index else _SHUFFLED_LABEL)
    natural_bits = [estimate.natural.bits for estimate in estimates]
    centers, label = positions + width / 2 - 0.4, "Natural frequency, as given"
    axes.plot(centers, natural_bits, "ko", markersize=2.5, markerfacecolor="white", markeredgewidth=0.6, label=label)
    names = [truncate_label(estimate.equal.name, 10) for estimate in estimates]
    axes.set_xticks(positions, names, rotation=90 if sum(map(len, names)) > 70 else 0, fontsize=6.5)
    axes.set(ylabel=_BITS_LABEL, xlim=(-0.7, len(estimates) - 0.3))
    axes.grid(axis="x", visible=False)
    figure.legend(loc="outside lower center", ncols=4)


def _sort_by_frequency(estimates: Sequence[InformationEstimate]) -> tuple[list[float], list[InformationEstimate]]:
    """Return the ascending band centres of `estimates` in Hz, and the estimates in that order."""
    centers = parse_band_centers([estimate.name for estimate in estimates])
    return sorted(centers.values()), sorted(estimates, key=lambda estimate: centers[estimate.name])


def plot_bands(figure: Figure, estimates: Sequence[InformationEstimate]) -> None:
    axes, (frequencies, estimates) = figure.subplots(), _sort_by_frequency(estimates)
    bits, low, high, shuffled = _get_series(estimates)
    axes.fill_between(frequencies, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(frequencies, bits, "o-", color=BLUE, markersize=2.5, label=_TRUE_LABEL)
    axes.plot(frequencies, shuffled, "D", color=VERMILION, markersize=2, label=_SHUFFLED_LABEL)
    axes.set(xlabel=_FREQUENCY_LABEL, ylabel=_BITS_LABEL, xlim=(0, None))
    figure.legend(loc="outside lower center", ncols=2)


def plot_class_bands(figure: Figure, bands: Mapping[str, Sequence[InformationEstimate]]) -> None:
    """Draw a heat map of `bands`, the estimates of each band by phone class."""
    axes, frequencies = figure.subplots(), _sort_by_frequency(next(iter(bands.values())))[0]
    bits = np.array([[row.bits for row in _sort_by_frequency(estimates)[1]] for estimates in bands.values()])
    colormap = colormaps["viridis"].with_extremes(bad=GREY)
    max_bits = np.nanmax(bits, initial=0.05)
    image = axes.imshow(bits, colormap, aspect="auto", interpolation="none", vmin=0, vmax=max_bits)
    ticks = np.unique(np.linspace(0, len(frequencies) - 1, _FREQUENCY_TICK_COUNT).round().astype(int))
    axes.set_xticks(ticks, [f"{frequencies[tick]:.0f}" for tick in ticks])
    axes.set_yticks(range(len(bands)), [truncate_label(name, 20) for name in bands])
    axes.set_xlabel(_FREQUENCY_LABEL)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=_BITS_LABEL, pad=0.02)
