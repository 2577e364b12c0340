"""Augmentation by random speed, microphone response, reverberation and noise, seeded by the utterance id."""

from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
lazy from scipy.signal import oaconvolve

from spkmi.arrays import Floats
from spkmi.seeds import create_rng
from spkmi.settings import Settings, option
lazy from spkmi.kernels.resampling import resample_signal

_SPEED_PERCENTS = (90, 100, 110)
_GAIN_KNOT_COUNT = 12
_GAIN_STD_DB = 6.0
_LOW_CUTOFF_HZ = (50, 400)
_HIGH_CUTOFF_FRACTION = (0.75, 1.0)  # of the Nyquist frequency
_BUTTERWORTH_ORDER = 4
_CHANNEL_RESPONSE_SECONDS = 0.032
_REVERBERATION_SECONDS = (0.1, 0.6)
_FIRST_REFLECTION_SECONDS = 0.002
_DIRECT_TO_REVERBERANT_DB = (0, 25)
_SNR_DB = (15, 50)
_NOISE_PERIOD_SECONDS = 4


def generate_channel_response(sample_rate: int, name: str) -> Floats:
    """Return a minimum-phase impulse response seeded by `name`: a smooth random gain between Butterworth cutoffs."""
    rng, tap_count = create_rng(f"channel {name}", 0), round(_CHANNEL_RESPONSE_SECONDS * sample_rate)
    frequencies = np.linspace(0, sample_rate / 2, 4 * tap_count + 1).clip(min=1)
    knots = np.linspace(0, sample_rate / 2, _GAIN_KNOT_COUNT)
    gain_db = np.interp(frequencies, knots, rng.normal(0, _GAIN_STD_DB, _GAIN_KNOT_COUNT))
    low_cutoff, high_cutoff = rng.uniform(*_LOW_CUTOFF_HZ), rng.uniform(*_HIGH_CUTOFF_FRACTION) * sample_rate / 2
    for cutoff_ratio in (low_cutoff / frequencies, frequencies / high_cutoff):
        gain_db -= 10 * np.log10(1 + cutoff_ratio ** (2 * _BUTTERWORTH_ORDER))
    cepstrum = np.fft.irfft(gain_db.clip(min=-80) * np.log(10) / 20)
    # Folding the cepstrum onto positive times keeps the gain and makes the filter causal.
    cepstrum[1 : 4 * tap_count] *= 2
    cepstrum[4 * tap_count + 1 :] = 0
    return np.fft.irfft(np.exp(np.fft.rfft(cepstrum)))[:tap_count]


def generate_room_response(sample_rate: int, rng: np.random.Generator) -> Floats:
    """Return an impulse response of the direct path followed by noise that decays by 60 dB."""
    length = round(rng.uniform(*_REVERBERATION_SECONDS) * sample_rate)
    response = rng.standard_normal(length) * np.logspace(0, -3, length)
    response[: round(_FIRST_REFLECTION_SECONDS * sample_rate)] = 0
    response *= 10 ** (-rng.uniform(*_DIRECT_TO_REVERBERANT_DB) / 20) / np.linalg.norm(response)
    response[0] = 1
    return response


def _apply_filter(samples: Floats, response: Floats) -> Floats:
    return np.asarray(oaconvolve(samples, response.astype(np.float32))[: len(samples)])


def _simulate_room(samples: Floats, sample_rate: int, utterance: str) -> Floats:
    rng = create_rng(f"room {utterance}", 0)
    microphone_response = generate_channel_response(sample_rate, f"microphone {utterance}")
    speech = _apply_filter(samples, np.convolve(generate_room_response(sample_rate, rng), microphone_response))
    white_noise = rng.standard_normal(_NOISE_PERIOD_SECONDS * sample_rate, np.float32)
    noise = _apply_filter(white_noise, generate_channel_response(sample_rate, f"noise {utterance}"))
    noise *= 10 ** (-rng.uniform(*_SNR_DB) / 20) * speech.std() / noise.std()
    return speech + np.resize(noise, len(speech))


def _draw_speed_percent(utterance: str) -> int:
    return int(create_rng(f"speed {utterance}", 0).choice(_SPEED_PERCENTS))


@dataclass(frozen=True)
class Augmentation(Settings):
    """The enabled augmentations. They apply in the order speed, channel, room."""

    random_channel: bool = option(False, "augmentation: apply a different random filter to each utterance")
    random_speed: bool = option(False, "augmentation: first change the speed by 0.9, 1 or 1.1, for a cohort")
    random_room: bool = option(False, "augmentation: finally add reverberation and noise, for fit_sessions --copies")

    @cached_property
    def is_enabled(self) -> bool:
        return any(astuple(self))

    def combine_with(self, other: Augmentation) -> Augmentation:
        """Return the augmentations that this instance or `other` enables."""
        return Augmentation(*map(any, zip(astuple(self), astuple(other), strict=True)))

    def get_speed(self, utterance: str) -> float:
        """Return the speed factor of `utterance`, by which its length is divided."""
        return _draw_speed_percent(utterance) / 100 if self.random_speed else 1.0

    def augment_samples(self, samples: Floats, sample_rate: int, utterance: str) -> Floats:
        """Return the augmented `samples` of `utterance`. Each stage rounds to integers, as a 16-bit file would."""
        # Resampling scales pitch and formants together, as a vocal tract of another size would.
        if self.random_speed and len(samples) and (percent := _draw_speed_percent(utterance)) != 100:
            samples = resample_signal(samples, percent, 100).round()
        if self.random_channel and len(samples):
            samples = _apply_filter(samples, generate_channel_response(sample_rate, utterance)).round()
        if self.random_room and len(samples):
            samples = _simulate_room(samples, sample_rate, utterance).round()
        return samples
