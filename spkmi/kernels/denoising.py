"""Kernels for DC offsets, tones and hum. Detection runs on every recording, and most have none of them."""

from functools import cache

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.kernels.cepstra import (
    LANES,
    AnalysisPlan,
    FftPlan,
    FrameBuffers,
    allocate_frame_buffers,
    compute_spectrum,
    window_frames,
)
from spkmi.kernels.compilation import CACHE_LINE, cache_per_thread, compile_inline, compile_kernel, round_up
from spkmi.kernels.simd import fill, load, sqrt, store, transpose, where
from spkmi.kernels.transients import compute_active_level, find_maximum

_SUSTAINED_BATCHES = 3
_MINUS_30_DB = 10**-1.5
# Fractions of the active level. Weaker tones are left to the VAD.
_MIN_TONE_FRACTION, _MIN_SUSTAINED_FRACTION = 0.03, 0.1
_MIN_STATIONARY_COSINE, _MAX_NARROWBAND_BINS = 0.999, 12
# The minimum run for each rule: stationary and narrowband, narrowband and high-frequency, stationary, and narrowband.
# Speech satisfies one of them in about one recording in 200.
_MIN_RUN_FRAMES = (2, 3, 4, 20)
_MAX_DECAY_FRAMES = 120
# The bins on each side of a spectral line, outside its main lobe, that give the background level.
_MAX_NEIGHBOR_BINS, _NEIGHBOR_COUNT = 6, 3
_MAX_POWER = float(np.finfo(np.float32).max)


@cache
def get_hann_plans(size: int, first_bin: int, preemphasis: float) -> tuple[FftPlan, AnalysisPlan]:
    window, no_filters = np.hanning(size + 1)[:-1].astype(np.float32), np.zeros((0, 0), np.float32)
    analysis = AnalysisPlan(window, np.float32(preemphasis), False, np.zeros(0, int), no_filters, no_filters)
    return FftPlan.from_size(size, np.arange(first_bin, size // 2)), analysis


get_tone_buffers, get_hum_buffers = cache_per_thread(allocate_frame_buffers), cache_per_thread(allocate_frame_buffers)


def allocate_tone_arrays(frame_count: int, bin_count: int) -> tuple[Floats, Floats]:
    """Allocate the `minima` and `measures` of `measure_tones`."""
    minima = np.zeros((_SUSTAINED_BATCHES, round_up(bin_count)), np.float32)
    return minima, np.zeros((5, frame_count + CACHE_LINE), np.float32)


@compile_kernel
def measure_tones(
    samples: Floats,
    starts: Ints,
    fft_plan: FftPlan,
    analysis: AnalysisPlan,
    buffers: FrameBuffers,
    minima: Floats,
    measures: Floats,
) -> None:
    """Write five measures of each frame at `starts` to the rows of `measures`.

    They are: the norm of the magnitude spectrum; its cosine with that of the next frame; the number of bins within
    30 dB of the peak; the peak's bin; and the highest magnitude that one bin has sustained over the last batches.
    """
    spectrum, bin_count = buffers.spectrum, len(fft_plan.bins)
    # Adjacent batches overlap by a frame, so that each frame is in one batch with the next.
    for batch_index, first in enumerate(range(0, len(starts), CACHE_LINE - 1)):
        lane_starts = starts[first : first + CACHE_LINE]
        window_frames(samples, lane_starts, analysis, buffers)
        compute_spectrum(fft_plan, False, buffers)
        power = dot_product = peak = peak_bin = width = fill(0, CACHE_LINE)
        for k in range(bin_count):
            magnitude = load(spectrum, (k, 0), CACHE_LINE)
            power += magnitude * magnitude
            dot_product += magnitude * load(spectrum, (k, 1), CACHE_LINE)
            peak_bin = where(magnitude > peak, fill(k, CACHE_LINE), peak_bin)
            peak = max(peak, magnitude)
        for k in range(bin_count):
            width += where(load(spectrum, (k, 0), CACHE_LINE) > peak * _MINUS_30_DB, fill(1, CACHE_LINE), 0)
        store(measures, (0, first), sqrt(power))
        store(measures, (1, first), dot_product)
        store(measures, (2, first), width)
        store(measures, (3, first), peak_bin)
        if len(lane_starts) == CACHE_LINE:
            measures[4, first + CACHE_LINE - 1] = _update_sustained_level(
                buffers, minima, batch_index % _SUSTAINED_BATCHES
            )
    for t in range(len(starts)):
        measures[1, t] /= measures[0, t] * measures[0, t + 1] + 1e-20
    measures[1, len(starts) - 1] = 0


@compile_inline
def _matches_rule(rule: int, measures: Floats, t: int, high_bin: float) -> bool:
    """Return whether frame `t` of `measures` satisfies `rule`, an index into `_MIN_RUN_FRAMES`."""
    is_stationary = measures[1, t] > np.float32(_MIN_STATIONARY_COSINE)
    is_narrowband, is_high = 0 < measures[2, t] <= _MAX_NARROWBAND_BINS, measures[3, t] > high_bin
    return (is_stationary and is_narrowband, is_narrowband and is_high, is_stationary, is_narrowband)[rule]


@compile_kernel
def mark_tones(measures: Floats, high_bin: float, tone_mask: Bools, sustained_mask: Bools) -> bool:
    """Mark the frames of isolated tones and of sustained bins from `measures`, and return whether there are any."""
    frame_count, level, peak_bin = len(tone_mask), measures[0], measures[3]
    active_level, has_tones = compute_active_level(level[:frame_count], tone_mask), False
    for t in range(frame_count):
        sustained_mask[t] = measures[4, t] > _MIN_SUSTAINED_FRACTION * active_level
        has_tones |= sustained_mask[t]
    for rule, min_length in enumerate(_MIN_RUN_FRAMES):
        start, max_level = 0, 0.0
        for end in range(frame_count + 1):
            if end < frame_count and _matches_rule(rule, measures, end, high_bin):
                max_level = max(max_level, level[end])
                continue
            if end - start >= min_length and max_level > _MIN_TONE_FRACTION * active_level:
                # A decaying tone remains the peak bin long after it stops matching any rule.
                decay_end = end
                while (
                    decay_end < min(end + _MAX_DECAY_FRAMES, frame_count) and peak_bin[decay_end] == peak_bin[end - 1]
                ):
                    decay_end += 1
                for t in range(max(start - 2, 0), min(decay_end + 3, frame_count)):  # with overlapping frames
                    tone_mask[t] = has_tones = True
            start, max_level = end + 1, 0.0
    return has_tones


@compile_inline
def _update_sustained_level(buffers: FrameBuffers, minima: Floats, row: int) -> np.float32:
    """Write each bin's minimum over this batch to `minima[row]`, and return the largest minimum over all rows."""
    block, levels = buffers.signal, fill(0, CACHE_LINE)
    for k in range(0, minima.shape[1], CACHE_LINE):
        transpose(buffers.spectrum, (k, 0), block, (0, 0))
        minimum = load(block, (0, 0), CACHE_LINE)
        for t in range(1, CACHE_LINE):
            minimum = min(minimum, load(block, (t, 0), CACHE_LINE))
        store(minima, (row, k), minimum)
        for other_row in range(_SUSTAINED_BATCHES):
            minimum = min(minimum, load(minima, (other_row, k), CACHE_LINE))
        levels = max(levels, minimum)
    store(block, (0, 0), levels)
    return find_maximum(block[0], 0, CACHE_LINE)


@compile_kernel
def measure_stationary_power(
    samples: Floats, starts: Ints, fft_plan: FftPlan, analysis: AnalysisPlan, buffers: FrameBuffers, powers: Floats
) -> None:
    """Write each bin's lower quartile of power over the frames at `starts` to `powers[0]`, and its mean to row 1."""
    window_frames(samples, starts, analysis, buffers)
    compute_spectrum(fft_plan, True, buffers)
    block = buffers.signal
    for k in range(0, powers.shape[1], CACHE_LINE):
        transpose(buffers.spectrum, (k, 0), block, (0, 0))
        for lane in range(0, CACHE_LINE, LANES):
            # An insertion sort that keeps the five lowest of the 16 powers.
            first = second = third = fourth = fifth = fill(_MAX_POWER, LANES)
            total = fill(0, LANES)
            for t in range(CACHE_LINE):
                power = load(block, (t, lane), LANES)
                total += power
                fifth, fourth = min(fifth, max(fourth, power)), min(fourth, max(third, power))
                third, second = min(third, max(second, power)), min(second, max(first, power))
                first = min(first, power)
            store(powers, (0, k + lane), fifth)
            store(powers, (1, k + lane), total / CACHE_LINE)


@compile_kernel
def mark_peaks(powers: Floats, background: Floats, min_ratio: float, peak_mask: Bools) -> None:
    """Mark the bins whose `powers` exceed `min_ratio` times the mean `background` of their neighbours.

    The bins at the ends, which lack some neighbours, are not written.
    """
    for start in range(len(powers) - 2 * _MAX_NEIGHBOR_BINS):
        total, center = np.float32(0), np.uint64(start + _MAX_NEIGHBOR_BINS)
        for j in range(_NEIGHBOR_COUNT):
            total += background[np.uint64(start + j)] + background[np.uint64(start + 2 * _MAX_NEIGHBOR_BINS - j)]
        peak_mask[center] = powers[center] > total * np.float32(min_ratio / (2 * _NEIGHBOR_COUNT))


@compile_kernel
def smooth_columns(values: Floats, weights: Floats, radius: int, smoothed: Floats) -> None:
    """Write the weighted moving average of each column of `values` to `smoothed`.

    A row's weight is the product of its element of `weights` and a triangular window that reaches 0 at `radius`.
    """
    for column in range(values.shape[1]):
        # The window's second difference has three terms, so two running sums apply it.
        slope, total, weight_slope, weight_total = 0.0, 0.0, 0.0, 0.0
        for index in range(1 - radius, len(values)):
            for row, factor in ((index + radius - 1, 1), (index - 1, -2), (index - radius - 1, 1)):
                if 0 <= row < len(values):
                    slope += factor * weights[row] * values[row, column]
                    weight_slope += factor * weights[row]
            total, weight_total = total + slope, weight_total + weight_slope
            smoothed[max(index, 0), column] = total / max(weight_total, 1e-6)


@compile_kernel
def compute_block_means(samples: Floats, block_size: int, means: Floats) -> None:
    for index in range(len(means)):
        block, total = samples[index * block_size :], np.float32(0)
        for n in range(block_size):
            total += block[n]
        means[index] = total / block_size
