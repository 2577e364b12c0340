"""Removal of disturbances that are clearly not speech. Audio without any is returned unchanged.

Additive disturbances (DC offset, hum) are subtracted. Others (dither, tones, clicks) are muted, and the VAD excludes
digital silence. The length never changes, so frame positions and phone times stay valid.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.dsp.hum import MIN_HUM_SECONDS, find_hum, subtract_hum
from spkmi.dsp.time_series import find_runs
from spkmi.dsp.tones import Tones, find_tones
from spkmi.dsp.transients import compute_tick_peaks, find_clicks
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.denoising import compute_block_means

DC_OFFSET = "DC"  # its name in `DenoisingResult.removed`
_TICK_SECONDS = 0.001
# The largest first difference of the dither on a muted line.
_MAX_DITHER_DIFFERENCE, _MIN_DITHER_TICKS = 2, 500
_MIN_SILENCE_TICKS = 50
_LONG_TONE_SECONDS = 1.5
_OFFSET_BLOCK_SECONDS = 0.05
# The DC offset that is removed, as a fraction of the RMS. It leaks into filters within the window's main lobe. Without
# such filters it only raises the energy of pauses, so the threshold is higher, to match SPro, which keeps the offset.
_MIN_OFFSET_IF_SENSITIVE, _MIN_OFFSET = 0.03, 0.25


class DenoisingResult(NamedTuple):
    samples: Floats
    removed: set[str]  # the types of disturbance


def _estimate_offset(samples: Floats, sample_rate: int, dc_sensitive: bool) -> float:
    """Return the DC offset of `samples`, or 0 if it is negligible or its sign is not the same in most blocks."""
    size = round(_OFFSET_BLOCK_SECONDS * sample_rate)
    means = np.empty(len(samples) // size, np.float32)
    if len(means) < 8:
        return 0.0
    compute_block_means(as_kernel_input(samples), size, means)
    means.sort()
    low, offset, high = (means.item(int(fraction * len(means))) for fraction in (0.2, 0.5, 0.8))
    if low * high <= 0:
        return 0.0
    min_fraction = _MIN_OFFSET_IF_SENSITIVE if dc_sensitive else _MIN_OFFSET
    power = float(samples @ samples) / len(samples) - offset**2
    return offset if offset**2 > min_fraction**2 * power else 0.0


class _Signal:
    """Samples with cached measurements. A stage that changes the samples requires a new instance."""

    def __init__(self, samples: Floats, sample_rate: int, dc_sensitive: bool) -> None:
        self.samples, self.sample_rate, self.dc_sensitive = samples, sample_rate, dc_sensitive
        self.tick_samples = round(_TICK_SECONDS * sample_rate)
        self.peaks = compute_tick_peaks(samples, self.tick_samples)
        self.non_silent_mask: Bools | None = None  # over the samples; None if there is no digital silence
        if silences := find_runs(self.peaks == 0, _MIN_SILENCE_TICKS):
            self.non_silent_mask = np.ones(len(samples), bool)
            for start, end in silences:
                end_sample = end * self.tick_samples + 1 if end < len(self.peaks) else None
                self.non_silent_mask[start * self.tick_samples : end_sample] = False

    @cached_property
    def tones(self) -> Tones:
        return find_tones(self.samples, self.sample_rate)

    @property
    def non_silent_samples(self) -> Floats:
        """The samples without padding and muted segments, which contain neither the offset nor the hum."""
        return self.samples if self.non_silent_mask is None else self.samples[self.non_silent_mask]

    def mute_spans(self, spans: list[tuple[int, int]], fade_ticks: int) -> Floats | None:
        """Return a copy with the sample `spans` muted, or None without any. Fades prevent clicks at the edges."""
        if not spans:
            return None
        fade = fade_ticks * self.tick_samples
        samples, ramp = self.samples.copy(), np.hanning(2 * fade + 1)[:fade].astype(np.float32)
        for start, end in spans:
            before, after = samples[max(start - fade, 0) : max(start, 0)][::-1], samples[end : end + fade]
            before *= ramp[: len(before)]
            after *= ramp[: len(after)]
            samples[max(start, 0) : end] = 0
        return samples

    def mute_ticks(self, spans: list[tuple[int, int]], fade_ticks: int) -> Floats | None:
        size = self.tick_samples
        return self.mute_spans([(start * size, end * size) for start, end in spans], fade_ticks)


def _remove_dither(signal: _Signal) -> Floats | None:
    spans = find_runs(signal.peaks <= _MAX_DITHER_DIFFERENCE, _MIN_DITHER_TICKS)
    return signal.mute_ticks([(start, end) for start, end in spans if signal.peaks[start:end].any()], 0)


def _remove_long_tones(signal: _Signal) -> Floats | None:
    """Mute the long tones of `signal`. Hum detection would misclassify a tone that covers most of it."""
    sample_rate = signal.sample_rate
    min_length = _LONG_TONE_SECONDS * sample_rate
    muted = signal.mute_spans([(start, end) for start, end in signal.tones.isolated if end - start >= min_length], 5)
    if muted is None:
        return None
    # A loud stationary line resembles an isolated tone wherever the speech is weak. If it continues in the remaining
    # samples, it is left for hum subtraction.
    remaining = _Signal(muted, sample_rate, signal.dc_sensitive).non_silent_samples
    is_stationary = len(remaining) < MIN_HUM_SECONDS * sample_rate or len(find_hum(remaining, sample_rate))
    return None if is_stationary else muted


def _remove_offset(signal: _Signal) -> Floats | None:
    if not (offset := _estimate_offset(signal.non_silent_samples, signal.sample_rate, signal.dc_sensitive)):
        return None
    centered = signal.samples - np.float32(offset)
    return centered if signal.non_silent_mask is None else centered * signal.non_silent_mask


def _remove_hum(signal: _Signal) -> Floats | None:
    frequencies = find_hum(signal.non_silent_samples, signal.sample_rate)
    if not len(frequencies):
        return None
    return subtract_hum(signal.samples, signal.non_silent_mask, frequencies, signal.sample_rate)


def _remove_tones(signal: _Signal) -> Floats | None:
    return signal.mute_spans(signal.tones.isolated + signal.tones.with_speech, 5)


def _remove_clicks(signal: _Signal) -> Floats | None:
    return signal.mute_ticks(find_runs(find_clicks(signal.peaks)), 2)


# Each stage returns the new samples, or None if it detects nothing.
_STAGES = (
    ("dither", _remove_dither),
    ("tones", _remove_long_tones),
    (DC_OFFSET, _remove_offset),
    ("hum", _remove_hum),
    ("tones", _remove_tones),
    ("clicks", _remove_clicks),
)


def denoise_samples(samples: Floats, sample_rate: int, dc_sensitive: bool) -> DenoisingResult:
    """Denoise `samples`, which are on the 16-bit integer scale. `dc_sensitive` lowers the DC offset threshold."""
    signal, removed = _Signal(samples, sample_rate, dc_sensitive), set()
    for disturbance, remove_disturbance in _STAGES:
        if (denoised := remove_disturbance(signal)) is not None:
            signal = _Signal(denoised, sample_rate, dc_sensitive)
            removed.add(disturbance)
    return DenoisingResult(signal.samples, removed)
