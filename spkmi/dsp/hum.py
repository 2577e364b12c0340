"""Detection and subtraction of stationary sinusoids (spectral lines), such as mains hum and its harmonics."""

from math import log2

import numpy as np

from spkmi.arrays import Bools, Complexes, Floats
from spkmi.dsp.time_series import compute_quantile
lazy from spkmi.kernels.compilation import CACHE_LINE, as_kernel_input
lazy from spkmi.kernels.denoising import (
    get_hann_plans,
    get_hum_buffers,
    mark_peaks,
    measure_stationary_power,
    smooth_columns,
)

# Long enough to resolve the harmonics of 50 Hz.
_WINDOW_SECONDS = 0.256
_HANN_BANDWIDTH = 1.5  # bins
MIN_HUM_SECONDS = 1.5
_MIN_PROMINENCE = 8
# Hum is removed if one line has this ratio to the adjacent speech power, and all lines together have this fraction of
# the total power, before or after pre-emphasis.
_MIN_RATIO_TO_SPEECH, _MIN_POWER_FRACTION = 4, 10**-3
_MAX_LINE_COUNT = 100
_BLOCK_SECONDS = 0.04
_SMOOTHING_RADIUS_BLOCKS = 17  # a window of about one second
_PASS_COUNT = 3


def find_hum(samples: Floats, sample_rate: int) -> Floats:
    """Return the line frequencies of `samples` in radians per sample, or none if their power is negligible."""
    if len(samples) < MIN_HUM_SECONDS * sample_rate:
        return np.zeros(0)
    size = 1 << round(log2(_WINDOW_SECONDS * sample_rate))
    starts = np.array([index * (len(samples) - size) // (CACHE_LINE - 1) for index in range(CACHE_LINE)])
    # Speech is intermittent in every bin, so the lower quartile of a bin's power is not speech.
    powers, buffers = np.empty((2, size // 2), np.float32), get_hum_buffers(size, size // 2, size // 2)
    measure_stationary_power(as_kernel_input(samples), starts, *get_hann_plans(size, 0, 0.0), buffers, powers)
    stationary, mean = powers[0], powers[1]
    mean[:2] = 0  # a DC offset
    is_above_speech, is_prominent = np.zeros(len(mean), bool), np.zeros(len(mean), bool)
    mark_peaks(stationary, mean, _MIN_RATIO_TO_SPEECH, is_above_speech)
    # A monotonous voice can keep a harmonic in one bin, but not at a constant level.
    is_above_speech &= 2 * stationary > mean
    if not np.count_nonzero(is_above_speech):
        return np.zeros(0)

    mark_peaks(stationary, stationary, _MIN_PROMINENCE, is_prominent)
    bins = np.flatnonzero(is_prominent)
    bins = bins[(stationary[bins] > stationary[bins - 1]) & (stationary[bins] >= stationary[bins + 1])]
    line_powers, emphasis = _HANN_BANDWIDTH * stationary[bins], np.sin(np.pi * np.arange(len(mean)) / size) ** 2
    power_fraction = max(line_powers.sum() / mean.sum(), line_powers @ emphasis[bins] / (mean @ emphasis))
    if power_fraction < _MIN_POWER_FRACTION or not is_above_speech[bins].any():
        return np.zeros(0)
    bins = bins[np.argsort(-line_powers)[:_MAX_LINE_COUNT]]
    below, peak, above = (np.sqrt(stationary[bins + offset], dtype=float) for offset in (-1, 0, 1))
    bin_offsets = 2 * (above - below) / (below + 2 * peak + above)  # exact for a Hann window
    return 2 * np.pi * (bins + bin_offsets) / size


def _compute_phasors(frequencies: Floats, count: int) -> Complexes:
    """Return exp(−i · n · `frequencies`) for n below `count`, of shape (count, lines). A product is faster than exp."""
    return np.ascontiguousarray(np.vander(np.exp(-1j * frequencies), count, increasing=True).T)


class _LineFit:
    """The amplitudes of the lines at `frequencies` in each of `blocks`, fitted in `pass_count` passes.

    Each pass fits the residual of the previous ones. The residual's correlations and power follow from those of
    `blocks` and the Gram matrix of the carriers, so only the first pass reads the samples.
    """

    def __init__(self, blocks: Floats, non_silent_mask: Bools, frequencies: Floats, pass_count: int) -> None:
        block_count, size = blocks.shape
        carriers = _compute_phasors(frequencies, size).view(float)
        gram_matrix, phases = carriers.T @ carriers, _compute_phasors(size * frequencies, block_count)
        self.carriers = carriers.astype(np.float32)  # (samples, 2 × lines)
        correlations, powers = (blocks @ self.carriers).astype(float), np.vecdot(blocks, blocks).astype(float)
        weights, self.amplitudes = non_silent_mask.astype(float), np.zeros_like(phases)
        for _ in range(pass_count):
            measured, increments = correlations.view(complex) * phases * (2 / size), np.empty_like(phases)
            smooth_columns(measured.view(float), weights, _SMOOTHING_RADIUS_BLOCKS, increments.view(float))
            increments[~non_silent_mask] = 0
            self.amplitudes += increments
            coefficients = (increments * phases.conj()).view(float)
            residual_correlations = correlations - coefficients @ gram_matrix
            powers -= np.vecdot(coefficients, correlations + residual_correlations)
            correlations, floored_powers = residual_correlations, np.maximum(powers, 0) + 1
            # Pauses give the best estimate. With equal weights, the speech would get notches that ring in the pauses.
            pause_power = compute_quantile(floored_powers[non_silent_mask], 0.25)
            weights = non_silent_mask * pause_power / (floored_powers + pause_power)
        self.coefficients = (self.amplitudes * phases.conj()).view(float).astype(np.float32)  # of `carriers`


def _split_blocks[Array: (Floats, Bools)](values: Array, size: int) -> Array:
    """Return `values` as rows of `size`. The last row is padded by reflection."""
    return np.concatenate([values, values[::-1][: -len(values) % size]]).reshape(-1, size)


def subtract_hum(samples: Floats, non_silent_mask: Bools | None, frequencies: Floats, sample_rate: int) -> Floats:
    """Track the amplitude and phase of each of `frequencies`, and subtract it from the non-silent `samples`."""
    size = round(_BLOCK_SECONDS * sample_rate)
    blocks = _split_blocks(samples, size)
    block_mask = np.ones(len(blocks), bool)
    if non_silent_mask is not None:
        block_mask = _split_blocks(non_silent_mask, size).any(axis=1)
    # A frequency error appears as a constant phase rotation from block to block.
    amplitudes = _LineFit(blocks, block_mask, frequencies, 2).amplitudes
    frequencies = frequencies + np.angle((amplitudes[1:] * amplitudes[:-1].conj()).sum(axis=0)) / size
    fit = _LineFit(blocks, block_mask, frequencies, _PASS_COUNT)
    blocks -= fit.coefficients @ fit.carriers.T
    denoised = blocks.ravel()[: len(samples)]
    return denoised if non_silent_mask is None else denoised * non_silent_mask
