"""Kernels of the fingerprints of audio."""

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.kernels.compilation import compile_kernel
from spkmi.kernels.simd import add_adjacent_lanes, add_halves, fill, load, store

TICK_LANES = 8


@compile_kernel
def accumulate_powers(
    samples: Floats, tick_samples: int, lag: int, weights: Floats, sums: Floats, totals: Floats
) -> None:
    """Write three powers, summed up to the end of each tick, to `totals`, of shape (3, ticks).

    They are Σ x[n]², Σ x[n] · (x[n] − x[n + `lag`]), and the squared magnitude of each tick's correlation with a
    sinusoid. The rows of `weights` are ones and that sinusoid's cosine and sine, padded with zeros to whole vectors.
    `sums` is a buffer of one vector. `samples` must extend `lag` beyond those vectors in the last tick.
    """
    power, difference_power, band_power = 0.0, 0.0, 0.0
    for index in range(totals.shape[1]):
        squares = products = real = imaginary = fill(0, TICK_LANES)
        for j in range(0, tick_samples, TICK_LANES):
            n = index * tick_samples + j
            values = load(samples, (n,), TICK_LANES) * load(weights, (0, j), TICK_LANES)
            squares += values * values
            products += values * (values - load(samples, (n + lag,), TICK_LANES))
            real += values * load(weights, (1, j), TICK_LANES)
            imaginary += values * load(weights, (2, j), TICK_LANES)
        halves = add_adjacent_lanes(add_adjacent_lanes(squares, products), add_adjacent_lanes(real, imaginary))
        store(sums, (0,), add_halves(halves, halves))
        power += sums[0]
        difference_power += sums[1]
        band_power += sums[2] * sums[2] + sums[3] * sums[3]
        totals[0, index], totals[1, index], totals[2, index] = power, difference_power, band_power


@compile_kernel
def find_anchors(cumulative_power: Floats, window: int, min_gap: int, min_fraction: float, anchors: Ints) -> int:
    """Write the starts of the loudest windows of `window` ticks to `anchors`, loudest first, and return their count.

    They are `min_gap` ticks apart, and have more than `min_fraction` of the power of the first.
    """
    min_power = 0.0
    for count in range(len(anchors)):
        max_power = min_power
        for tick in range(len(cumulative_power) - window):
            power = cumulative_power[np.uint64(tick + window)] - cumulative_power[np.uint64(tick)]
            if power > max_power:
                is_separate = True
                for index in range(count):
                    is_separate &= not -min_gap <= tick - anchors[index] < min_gap
                if is_separate:
                    anchors[count], max_power = tick, power
        if max_power == min_power:
            return count
        min_power = min_power if count else min_fraction * max_power
    return len(anchors)


@compile_kernel
def compute_contour(cumulative_power: Floats, step: int, floor_fraction: float, scale: float, contour: Ints) -> None:
    """Write `scale` times the log power above a floor to `contour`, for windows of twice `step` ticks.

    The floor is `floor_fraction` of the highest power.
    """
    floor = 1e-300
    for index in range(len(contour)):
        floor = max(floor, floor_fraction * (cumulative_power[(index + 2) * step] - cumulative_power[index * step]))
    for index in range(len(contour)):
        power = cumulative_power[(index + 2) * step] - cumulative_power[index * step]
        contour[index] = int(scale * np.log(power / floor + 1) + 0.5)


@compile_kernel
def round_samples(samples: Floats, integers: Ints) -> None:
    for n in range(len(samples)):
        integers[n] = np.int32(np.rint(samples[n]))


@compile_kernel
def compute_level_changes(
    totals: Floats, starts: Ints, step: int, window: int, floor_fraction: float, levels: Floats, changes: Floats
) -> float:
    """Write the changes of the log level around each anchor to `changes`, and return their largest magnitude.

    A level is a difference of the cumulative powers `totals` over `window` ticks. Each anchor has one every `step`
    ticks from its element of `starts`. `levels` is a buffer of shape (anchors, points), and `changes` has the shape
    (anchors, bands, points − 1). The floor of a band is `floor_fraction` of its highest level.
    """
    max_change = 0.0
    for band in range(changes.shape[1]):
        max_level = 0.0
        for anchor in range(len(starts)):
            for point in range(levels.shape[1]):
                start = min(max(starts[anchor] + step * point, 0), totals.shape[1] - window - 1)
                levels[anchor, point] = max(totals[band, start + window] - totals[band, start], 0.0)
                max_level = max(max_level, levels[anchor, point])
        floor = floor_fraction * max_level + 1
        for anchor in range(len(starts)):
            for point in range(changes.shape[2]):
                change = np.log((levels[anchor, point + 1] + floor) / (levels[anchor, point] + floor))
                changes[anchor, band, point], max_change = change, max(max_change, abs(change))
    return max_change
