"""Detection of speech above the telephone band, which a high sample rate does not guarantee."""

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError

TELEPHONE, WIDE = "telephone", "wide"
BAND_SAMPLE_RATES = {TELEPHONE: 8000, WIDE: 16000}

_FRAME_SAMPLES = 256
_MAX_FRAME_COUNT = 4000
# A resampler's images end below the upper band.
MIN_WIDEBAND_HZ = 5000
_LOWER_BAND_HZ, _UPPER_BAND_HZ = (1000, 3400), (MIN_WIDEBAND_HZ, 7000)
# Limits for the upper band's peak level in speech: below the lower band's peak, and above the upper band's floor.
_MAX_ATTENUATION_DB, _MIN_SNR_DB = 48.0, 6.0
# The gain from a bin to its mirror frequency varies over frames by 5 dB or more in speech, and by 0.4 in an image.
_IMAGE_BAND_HZ, _MAX_IMAGE_DEVIATION_DB, _MIN_IMAGE_FRAMES = (4700, 6000), 1.0, 12
# One or two words may have no fricative, so short audio needs more attenuation to count as low-pass filtered.
_SHORT_SECONDS, _MAX_SHORT_ATTENUATION_DB = 2.0, 60.0


def _measure_peak_and_floor(power: Floats, band: tuple[int, int]) -> Floats:
    start, end = (frequency * _FRAME_SAMPLES // BAND_SAMPLE_RATES[WIDE] for frequency in band)
    # The 1 represents 16-bit quantisation noise, below which a level is meaningless.
    return 10 * np.log10(np.percentile(power[:, start:end].mean(axis=1), [98, 20]) + 1)


def _is_spectral_image(power: Floats) -> bool:
    """Return whether `power` repeats each frequency f at 8 kHz − f with a fixed gain, as crude upsampling does."""
    start, end = (frequency * _FRAME_SAMPLES // BAND_SAMPLE_RATES[WIDE] for frequency in _IMAGE_BAND_HZ)
    upper, lower = power[:, start:end], power[:, ::-1][:, start:end]
    loudest_frames = np.argsort(upper.sum(axis=1))[-max(len(power) // 10, _MIN_IMAGE_FRAMES) :]
    gains = 10 * np.log10((upper[loudest_frames] + 1) / (lower[loudest_frames] + 1))
    return len(loudest_frames) >= _MIN_IMAGE_FRAMES and bool(
        np.median(abs(gains - np.median(gains, axis=0))) < _MAX_IMAGE_DEVIATION_DB
    )


def _measure_upper_band(samples: Floats) -> tuple[float, float]:
    """Return the upper band's peak level in dB below the lower band's peak, and above the upper band's floor."""
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    frames = frames[:: len(frames) // _MAX_FRAME_COUNT + 1]
    frames = frames[frames.any(axis=1)]  # digital silence would determine the floor
    if not len(frames):
        return np.inf, 0.0
    power = np.abs(np.fft.rfft(frames * np.blackman(_FRAME_SAMPLES).astype(np.float32))) ** 2
    if _is_spectral_image(power):
        return np.inf, 0.0
    (lower_peak, _), (peak, floor) = (_measure_peak_and_floor(power, band) for band in (_LOWER_BAND_HZ, _UPPER_BAND_HZ))
    return float(lower_peak - peak), float(peak - floor)


def has_wideband_speech(samples: Floats) -> bool:
    """Return whether 16 kHz `samples` have speech above 5 kHz. Upsampling leaves only weak or stationary content."""
    attenuation, snr = _measure_upper_band(samples)
    return attenuation < _MAX_ATTENUATION_DB and snr > _MIN_SNR_DB


def check_wideband(samples: Floats) -> None:
    """Raise InputError for narrowband `samples`, because any two such recordings score high in a wideband system."""
    is_short = len(samples) < _SHORT_SECONDS * BAND_SAMPLE_RATES[WIDE]
    if _measure_upper_band(samples)[0] > _MAX_SHORT_ATTENUATION_DB if is_short else not has_wideband_speech(samples):
        raise InputError(
            "this system expects wideband audio, got no speech above 5 kHz, or only noise. "
            "Use a wideband recording, or a telephone-band system, which a recipe builds with --band telephone."
        )
