"""An estimate of a recording's stationary noise, and synthetic impostors in the same noise.

Noise shifts the features of every voice in the same direction, so two speakers in the same noise score as one. The
shift depends on the noise spectrum and on the system, so it is measured with synthetic impostors: the recording's
speech, denoised, resampled to another pitch and vocal tract length, and mixed with noise of the same spectrum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import log2

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spkmi.arrays import Complexes, Floats
from spkmi.dsp.time_series import compute_moving_sums
from spkmi.errors import InputError
lazy from spkmi.kernels.resampling import resample_signal

_WINDOW_SECONDS = 0.032
_TELEPHONE_EDGES_HZ = (250, 375, 500, 750, 1000, 1250, 1500, 1875, 2250, 2750, 3400)
_BAND_EDGES_HZ = (*_TELEPHONE_EDGES_HZ, 4100, 4900, 5700, 6600, 7600)
_TELEPHONE_BAND_COUNT = len(_TELEPHONE_EDGES_HZ) - 1
# A word may have no energy above the telephone band, so the speech level there is floored this far below the band's.
_HIGH_BAND_DROP_DB = 25
_RUMBLE_EDGES_HZ = (40, 250, 500)
_RUMBLE_ALLOWANCE_DB = 6  # most rooms have some low-frequency noise
_SMOOTHED_FRAMES = 7
_PAUSE_FRACTION = 0.15
# Speech is weak in the high bands, so the highest band tolerates an SNR that is this much lower than the lowest.
_SNR_TILT_DB = 12
# The tilted SNR of the worst band at which noise compensation starts, and at which it has its full weight.
_QUIET_SNR_DB, _NOISY_SNR_DB = 25, 23.5
# Narrowband noise is harmful at a higher SNR, by its prominence over the adjacent bands, up to this limit.
_MAX_PROMINENCE_DB = 10
# Resampling moves the speech that narrowband noise masks, so impostors underestimate noise with a wide SNR range.
_FLAT_NOISE_WEIGHT, _FLAT_SNR_RANGE_DB, _WEIGHT_PER_DB, _MAX_WEIGHT = 1.0, 17, 0.09, 3.0
# Audio is rejected below this SNR in most bands, or in one band if the SNR range exceeds this limit.
_MIN_SNR_DB, _MAX_SNR_RANGE_DB = 5, 31
# Subtracting only the mean of the noise would leave its peaks.
_OVER_SUBTRACTION, _MIN_GAIN = 2, 0.01
_SPEED_RATIOS = ((3, 4), (4, 3))
# Enough to estimate the noise. A longer recording is sampled in segments.
_MAX_ANALYZED_SECONDS, _SEGMENT_SECONDS = 30, 3


def _smooth_frames(powers: Floats, width: int) -> Floats:
    return compute_moving_sums(np.pad(powers, ((width // 2,) * 2, (0, 0)), "edge"), width) / width


@dataclass(frozen=True, eq=False)
class NoiseEstimate:
    """The short-time spectra of a recording, from which its noise and per-band SNR are derived."""

    spectra: Complexes  # (frames, bins). Frames overlap by half, and digital silence is excluded.
    sample_rate: int
    is_wideband: bool  # whether the system uses frequencies above the telephone band

    @classmethod
    def from_samples(cls, samples: Floats, sample_rate: int, is_wideband: bool = False) -> NoiseEstimate:
        size = 1 << round(log2(_WINDOW_SECONDS * sample_rate))
        hops = samples[: len(samples) // size * size].reshape(-1, size // 2)
        non_silent = np.flatnonzero(hops.any(axis=1))
        max_hops, segment_hops = (
            seconds * sample_rate * 2 // size for seconds in (_MAX_ANALYZED_SECONDS, _SEGMENT_SECONDS)
        )
        if len(non_silent) > max_hops:
            starts = np.linspace(0, len(non_silent) - segment_hops, max_hops // segment_hops).astype(int)
            non_silent = non_silent[starts[:, None] + np.arange(segment_hops)]
        frames = sliding_window_view(hops[non_silent].ravel(), size)[:: size // 2]
        return cls(np.fft.rfft(frames * _build_sine_window(size)), sample_rate, is_wideband)

    @cached_property
    def _powers(self) -> Floats:
        return self.spectra.real**2 + self.spectra.imag**2 + np.float32(1e-6)

    def _measure_levels(self, edges_hz: Sequence[int]) -> Floats:
        """Return the pause and speech levels in dB of the bands between `edges_hz`, of shape (2, bands)."""
        nyquist_bin = self.spectra.shape[1] - 1
        edges = [
            round(2 * nyquist_bin * frequency / self.sample_rate)
            for frequency in edges_hz
            if 2 * frequency <= self.sample_rate
        ]
        bands = _smooth_frames(np.add.reduceat(self._powers[:, : edges[-1]], edges[:-1], axis=1), _SMOOTHED_FRAMES)
        return 10 * np.log10(np.percentile(bands, [5, 90], axis=0))

    @cached_property
    def _band_levels(self) -> Floats:
        return self._measure_levels(_BAND_EDGES_HZ if self.is_wideband else _TELEPHONE_EDGES_HZ)

    @property
    def _prominence(self) -> Floats:
        """The excess in dB of each band's noise over that on both sides of it. Room noise rarely has any."""
        pause = self._band_levels[0]
        density = pause - 10 * np.log10(np.diff(_BAND_EDGES_HZ)[: len(pause)])
        below, above = np.minimum.accumulate(density), np.minimum.accumulate(density[::-1])[::-1]
        return np.minimum(density - np.maximum(below, above), _MAX_PROMINENCE_DB)

    @cached_property
    def band_snr(self) -> Floats:
        """The level in dB of the speech above the pauses, in each band."""
        pause, speech = self._band_levels
        telephone, high = np.split(speech, [_TELEPHONE_BAND_COUNT])
        return np.append(telephone, np.maximum(high, np.median(telephone) - _HIGH_BAND_DROP_DB)) - pause

    @property
    def _rumble_snr(self) -> float:
        """The SNR in dB of the lowest band. A high voice has no energy there, so the next band's speech counts too."""
        pause, speech = self._measure_levels(_RUMBLE_EDGES_HZ)
        return float(speech.max() - pause[0]) + _RUMBLE_ALLOWANCE_DB

    @cached_property
    def _tilted_snr(self) -> Floats:
        tilted_band_count = min(len(self.band_snr), _TELEPHONE_BAND_COUNT)
        return self.band_snr + np.interp(range(len(self.band_snr)), [0, tilted_band_count - 1], [0, _SNR_TILT_DB])

    @cached_property
    def _spectral_shape_weight(self) -> float:
        snr_range = float(np.ptp(self._tilted_snr))
        return min(_FLAT_NOISE_WEIGHT + _WEIGHT_PER_DB * max(snr_range - _FLAT_SNR_RANGE_DB, 0), _MAX_WEIGHT)

    @property
    def impostor_weight(self) -> float:
        """The multiple of the synthetic impostors' score that is attributed to noise; 0 for a quiet recording."""
        min_snr = min((self._tilted_snr - self._prominence).min(), self._rumble_snr)
        return float(np.interp(min_snr, [_NOISY_SNR_DB, _QUIET_SNR_DB], [self._spectral_shape_weight, 0]))

    def check_min_snr(self) -> None:
        """Raise InputError if the SNR is too low for a reliable likelihood ratio."""
        if (median_snr := np.median(self.band_snr[:_TELEPHONE_BAND_COUNT])) < _MIN_SNR_DB:
            band_name, snr = "most bands", median_snr
        elif self.band_snr.min() < _MIN_SNR_DB and np.ptp(self._tilted_snr) > _MAX_SNR_RANGE_DB:
            band = int(self.band_snr.argmin())
            low, high = _BAND_EDGES_HZ[band : band + 2]
            band_name, snr = f"the band from {low} to {high} Hz", self.band_snr[band]
        else:
            return
        raise InputError(
            f"a steady noise hides the speech in {band_name}: the SNR must be at least {_MIN_SNR_DB} dB, "
            f"got {snr:.1f} dB. Use a quieter recording."
        )

    def _estimate_noise_spectrum(self) -> Floats:
        """Return the mean power spectrum of the frames that are closest to the noise floor over all bins."""
        floor = np.quantile(_smooth_frames(self._powers, _SMOOTHED_FRAMES), _PAUSE_FRACTION, axis=0)
        excess = _smooth_frames(np.minimum(self._powers / floor, 30).mean(axis=1, keepdims=True), 5)[:, 0]
        return self._powers[excess <= np.quantile(excess, _PAUSE_FRACTION)].mean(axis=0)

    def synthesize_impostors(self) -> list[Floats]:
        """Return the samples of a slower and a faster copy of the speech, each in new noise of the same spectrum."""
        noise, rng = self._estimate_noise_spectrum(), np.random.default_rng(0)
        gains = np.sqrt(np.maximum(1 - _OVER_SUBTRACTION * noise / _smooth_frames(self._powers, 3), _MIN_GAIN))
        speech, hop = _overlap_add(self.spectra * gains), len(noise) - 1
        impostors = []
        for source_rate, target_rate in _SPEED_RATIOS:
            voice = resample_signal(speech, source_rate, target_rate)
            # Independent frames overlap-add to half the power of frames from one signal.
            random_spectra = rng.standard_normal((len(voice) // hop + 2, 2 * len(noise)), np.float32).view(np.complex64)
            impostors.append(np.add(voice, _overlap_add(random_spectra * np.sqrt(noise))[: len(voice)]))
        return impostors


def _build_sine_window(size: int) -> Floats:
    """Return a window of `size` samples whose squares sum to 1 at half overlap."""
    return np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size)


def _overlap_add(spectra: Complexes) -> Floats:
    frames = np.fft.irfft(spectra)
    first, second = np.split(frames * _build_sine_window(frames.shape[1]), 2, axis=1)
    return (first[1:] + second[:-1]).ravel().astype(np.float32)
