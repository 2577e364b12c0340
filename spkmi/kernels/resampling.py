"""Polyphase resampling with the filter of SciPy's resample_poly.

Importing scipy.signal takes longer than resampling an hour of audio.
"""

from functools import lru_cache
from math import gcd

import numpy as np

from spkmi.arrays import Floats
from spkmi.kernels.compilation import CACHE_LINE, as_kernel_input, compile_kernel, round_up
from spkmi.kernels.simd import fill, load, load_first, sum_lanes

_ZERO_CROSSINGS = 10
_KAISER_BETA = 5.0


@lru_cache(4)
def _design_polyphase_filter(up: int, period: int) -> Floats:
    """Return a windowed sinc as `up` phases. Each row is in sample order, and is padded with a vector of zeros."""
    times = np.arange(-_ZERO_CROSSINGS * period, _ZERO_CROSSINGS * period + 1)
    taps = np.sinc(times / period) * np.kaiser(len(times), _KAISER_BETA)
    taps = np.pad(up * taps / taps.sum(), (0, round_up(len(taps), up) - len(taps)))
    return as_kernel_input(np.pad(taps.reshape(-1, up).T[:, ::-1], ((0, 0), (0, CACHE_LINE))))


@compile_kernel
def _apply_polyphase_filter(samples: Floats, phases: Floats, down: int, delay: int, out: Floats) -> None:
    up, width = len(phases), phases.shape[1] - CACHE_LINE
    vector_count = -(-width // CACHE_LINE)
    (last_sample, phase), (step, phase_step) = divmod(delay, up), divmod(down, up)
    for n in range(len(out)):
        first, total = last_sample + 1 - width, fill(0, CACHE_LINE)
        if 0 <= first <= len(samples) - width - CACHE_LINE:
            for vector_index in range(vector_count):
                total += load(phases, (phase, vector_index * CACHE_LINE), CACHE_LINE) * load(
                    samples, (first + vector_index * CACHE_LINE,), CACHE_LINE
                )
        else:
            for j in range(max(-first, 0), min(width, len(samples) - first), CACHE_LINE):
                remaining = len(samples) - first - j
                total += load(phases, (phase, j), CACHE_LINE) * load_first(samples, (first + j,), remaining, CACHE_LINE)
        out[n] = sum_lanes(total)
        last_sample, phase = last_sample + step, phase + phase_step
        if phase >= up:
            last_sample, phase = last_sample + 1, phase - up


def resample_signal(samples: Floats, source_rate: int, target_rate: int) -> Floats:
    """Resample `samples` from `source_rate` to `target_rate`, assuming zeros beyond both ends."""
    up, down = target_rate // gcd(source_rate, target_rate), source_rate // gcd(source_rate, target_rate)
    out, period = np.empty(-(-len(samples) * up // down), np.float32), max(up, down)
    _apply_polyphase_filter(
        as_kernel_input(samples), _design_polyphase_filter(up, period), down, _ZERO_CROSSINGS * period, out
    )
    return out
