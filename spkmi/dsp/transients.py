"""Detection of clicks: peaks of a few milliseconds far above their context, which glottal pulses are not."""

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.dsp.time_series import compute_quantile
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.transients import (
    MIN_PEAK_RATIO,
    compute_peak_differences,
    downsample_peaks,
    mark_isolated_clicks,
)

# Times are in ticks of one millisecond. Clicks are removed only if they reach both this rate and this count.
_MIN_CLICKS_PER_TICK, _MIN_CLICK_COUNT = 1 / 1000, 4
_CRACKLE_RADIUS, _MIN_CRACKLE_FRACTION = 2, 0.5
# A knock is a click on a time scale this many times as long.
_KNOCK_TICKS = 5


def compute_tick_peaks(samples: Floats, tick_samples: int) -> Floats:
    """Return the largest absolute first difference in each `tick_samples` of `samples`."""
    peaks = np.empty(max(len(samples) - 1, 0) // tick_samples, np.float32)
    compute_peak_differences(as_kernel_input(samples), tick_samples, peaks)
    return peaks


def find_clicks(peaks: Floats) -> Bools:
    """Return a mask of the ticks of `peaks` that belong to clicks and knocks."""
    min_count = float(max(_MIN_CLICKS_PER_TICK * np.count_nonzero(peaks), _MIN_CLICK_COUNT))
    click_mask, heights = np.zeros(len(peaks), bool), np.empty_like(peaks)
    if click_count := mark_isolated_clicks(peaks, min_count, click_mask, heights):
        # In crackle, clicks mask each other. The isolated ones give the expected height of the rest.
        padded = np.pad(peaks, _CRACKLE_RADIUS)
        context_level = np.minimum(padded[: -2 * _CRACKLE_RADIUS], padded[2 * _CRACKLE_RADIUS :])
        min_height = _MIN_CRACKLE_FRACTION * compute_quantile(heights[:click_count], 0.5)
        click_mask |= (peaks > min_height) & (peaks > MIN_PEAK_RATIO**2 * context_level)
        peaks = peaks * ~click_mask
    else:
        click_mask.fill(False)
    downsampled = np.empty(len(peaks) // _KNOCK_TICKS, np.float32)
    knock_mask = np.zeros(len(downsampled), bool)
    downsample_peaks(peaks, _KNOCK_TICKS, downsampled)
    if mark_isolated_clicks(downsampled, min_count, knock_mask, heights):
        click_mask[: len(downsampled) * _KNOCK_TICKS] |= knock_mask.repeat(_KNOCK_TICKS)
    return click_mask
