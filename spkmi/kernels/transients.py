"""Kernels of click detection. A tick is one millisecond, and `peaks` has one value for each tick."""

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.kernels.compilation import compile_inline, compile_kernel
from spkmi.kernels.simd import fill, load, to_bitmask

# The extent of a click before and after its peak, and the radius of the context that it is compared with.
_RISE_TICKS, _DECAY_TICKS, _CONTEXT_TICKS = 4, 8, 25
_TICK_LANES = 8
# The ratio of a click's peak to the maximum of its context.
MIN_PEAK_RATIO = 3
# Ratios to the speech level. Lip noise and plosives also produce clicks, so clicks are removed only if loud ones are
# frequent, or if a single one is far louder than the speech.
_MIN_LOUD_CLICK_RATIO, _SINGLE_CLICK_RATIO = 0.5, 10


@compile_inline
def _fill_peak_differences(samples: Floats, tick_samples: int, peaks: Floats) -> None:
    for index in range(len(peaks)):
        peak = np.float32(0)
        for n in range(tick_samples):
            offset = np.uint64(index * tick_samples + n)
            difference = abs(samples[offset + np.uint64(1)] - samples[offset])
            peak = difference if difference > peak else peak
        peaks[index] = peak


@compile_kernel
def compute_peak_differences(samples: Floats, tick_samples: int, peaks: Floats) -> None:
    """Write the largest absolute first difference of each `tick_samples` of `samples` to `peaks`."""
    # The loop is several times as fast if the compiler knows its length.
    if tick_samples == 8:
        _fill_peak_differences(samples, 8, peaks)
    elif tick_samples == 16:
        _fill_peak_differences(samples, 16, peaks)
    else:
        _fill_peak_differences(samples, tick_samples, peaks)


@compile_inline
def find_maximum(peaks: Floats, start: int, end: int) -> np.float32:
    maximum = np.float32(0)
    for t in range(max(start, 0), min(end, len(peaks))):
        maximum = max(maximum, peaks[np.uint64(t)])
    return maximum


@compile_inline
def _may_have_click(peaks: Floats, start: int) -> bool:
    """Return false if none of the `_TICK_LANES` ticks of `peaks` from `start` is far above its context."""
    if not _CONTEXT_TICKS <= start <= len(peaks) - _CONTEXT_TICKS - _TICK_LANES:
        return True
    before = after = fill(0, _TICK_LANES)
    for offset in range(_RISE_TICKS + 1, _CONTEXT_TICKS + 1):
        before = max(before, load(peaks, (start - offset,), _TICK_LANES))
    for offset in range(_DECAY_TICKS + 1, _CONTEXT_TICKS + 1):
        after = max(after, load(peaks, (start + offset,), _TICK_LANES))
    return bool(to_bitmask(load(peaks, (start,), _TICK_LANES) > max(before, after) * MIN_PEAK_RATIO))


@compile_inline
def _mark_clicks(peaks: Floats, click_mask: Bools, heights: Floats) -> int:
    """Mark the ticks of each click that exceed its context, write its peak to `heights`, and return the count."""
    click_count, t = 0, -1
    while (t := t + 1) < len(peaks):
        if t % _TICK_LANES == 0 and not _may_have_click(peaks, t):
            t += _TICK_LANES - 1
            continue
        context_level = max(
            find_maximum(peaks, t - _CONTEXT_TICKS, t - _RISE_TICKS),
            find_maximum(peaks, t + _DECAY_TICKS + 1, t + _CONTEXT_TICKS + 1),
        )
        if peaks[t] <= MIN_PEAK_RATIO * context_level or peaks[t] < find_maximum(
            peaks, t - _RISE_TICKS, t + _DECAY_TICKS + 1
        ):
            continue
        heights[click_count], click_count = peaks[t], click_count + 1
        first, last = t, t
        for neighbor in range(max(t - _RISE_TICKS, 0), min(t + _DECAY_TICKS + 1, len(peaks))):
            if peaks[neighbor] > context_level:
                first, last = min(first, neighbor), max(last, neighbor)
        for neighbor in range(first, last + 1):
            click_mask[neighbor] = True
    return click_count


@compile_inline
def compute_active_level(amplitudes: Floats, excluded_mask: Bools) -> float:
    """Return the self-weighted mean of `amplitudes` outside `excluded_mask`, which pauses do not lower."""
    total, squares = 0.0, 0.0
    for t in range(len(amplitudes)):
        amplitude = 0.0 if excluded_mask[t] else np.float64(amplitudes[t])
        total += amplitude
        squares += amplitude * amplitude
    return squares / total if total else 0.0


@compile_kernel
def mark_isolated_clicks(peaks: Floats, min_count: float, click_mask: Bools, heights: Floats) -> int:
    """Mark the isolated clicks in `click_mask`, write the peaks of the loud ones to `heights`, and return their count.

    Return 0 instead if there are fewer than `min_count` and none is far louder than the speech.
    """
    click_count = _mark_clicks(peaks, click_mask, heights)
    speech_level, loud_count, maximum = compute_active_level(peaks, click_mask) if click_count else 0.0, 0, 0.0
    for index in range(click_count):
        if heights[index] > _MIN_LOUD_CLICK_RATIO * speech_level:
            heights[loud_count], loud_count, maximum = heights[index], loud_count + 1, max(maximum, heights[index])
    return loud_count if loud_count >= min_count or maximum > _SINGLE_CLICK_RATIO * speech_level else 0


@compile_kernel
def downsample_peaks(peaks: Floats, factor: int, downsampled: Floats) -> None:
    for t in range(len(downsampled)):
        peak = np.float32(0)
        for n in range(t * factor, (t + 1) * factor):
            peak = peaks[np.uint64(n)] if peaks[np.uint64(n)] > peak else peak
        downsampled[t] = peak
