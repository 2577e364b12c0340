"""A small source-filter synthesiser for the demo and the tests. It produces random syllables, and no real speech."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats

_PAUSE = "pau"
_PAUSE_SECONDS = (0.1, 0.35)


class _Phone(NamedTuple):
    formants: tuple[int, int, int, int]  # Hz
    voicing: float  # the fraction of the source that is pulses; the rest is noise
    amplitude: float


class _PhoneClass(NamedTuple):
    duration_range: tuple[float, float]  # seconds
    onset_probability: float  # of beginning a syllable
    phones: dict[str, _Phone]


# Symbols are TIMIT's. The formants are only roughly those of English.
_PHONE_CLASSES = {
    "stops": _PhoneClass(
        (0.03, 0.06),
        0.3,
        {
            "b": _Phone((250, 900, 2200, 3300), 0.5, 0.25),
            "t": _Phone((500, 1800, 3000, 4200), 0.0, 0.2),
            "k": _Phone((400, 1900, 2400, 3500), 0.0, 0.2),
        },
    ),
    "fricatives": _PhoneClass(
        (0.07, 0.14),
        0.3,
        {
            "s": _Phone((1600, 3300, 4800, 6500), 0.0, 0.15),
            "sh": _Phone((1800, 2600, 3400, 4800), 0.0, 0.2),
            "v": _Phone((300, 1200, 2300, 3600), 0.5, 0.15),
        },
    ),
    "nasals": _PhoneClass(
        (0.05, 0.1),
        0.18,
        {"m": _Phone((260, 1000, 2200, 3200), 1.0, 0.5), "n": _Phone((280, 1500, 2500, 3300), 1.0, 0.5)},
    ),
    "semivowels": _PhoneClass(
        (0.05, 0.1),
        0.22,
        {
            "l": _Phone((360, 1100, 2800, 3500), 1.0, 0.7),
            "r": _Phone((380, 1150, 1600, 3200), 1.0, 0.7),
            "w": _Phone((310, 680, 2250, 3300), 1.0, 0.6),
        },
    ),
    "vowels": _PhoneClass(
        (0.08, 0.18),
        0.0,
        {
            "iy": _Phone((290, 2250, 2950, 3600), 1.0, 1.0),
            "eh": _Phone((540, 1800, 2500, 3500), 1.0, 1.0),
            "aa": _Phone((720, 1120, 2450, 3400), 1.0, 1.0),
            "ao": _Phone((560, 860, 2400, 3350), 1.0, 1.0),
            "uw": _Phone((320, 900, 2250, 3300), 1.0, 0.9),
        },
    ),
}
_SYMBOLS = [symbol for phone_class in _PHONE_CLASSES.values() for symbol in phone_class.phones]
_FORMANT_BANDWIDTHS = np.array([70, 100, 150, 220])  # Hz


class Label(NamedTuple):
    start: int  # samples
    end: int
    phone: str


@dataclass(frozen=True, eq=False)
class Voice:
    pitch: float  # Hz
    formant_scale: float  # above 1 for a short vocal tract
    phone_scales: Floats  # (phones, formants): this voice's factor for each formant of each phone
    breathiness: float

    @classmethod
    def from_rng(cls, gender: str, rng: np.random.Generator) -> Voice:
        """Draw a random voice of `gender`, m or f."""
        pitch, formant_scale = (115.0, 1.0) if gender == "m" else (205.0, 1.14)
        phone_scales = rng.lognormal(0, 0.055, (len(_SYMBOLS), 4))
        pitch *= rng.lognormal(0, 0.12)
        formant_scale *= rng.lognormal(0, 0.035)
        return cls(pitch, formant_scale, phone_scales, rng.uniform(0.1, 0.3))

    def add_session_variation(self, rng: np.random.Generator) -> Voice:
        """Return this voice with a small random perturbation, which makes the error rates non-zero."""
        phone_scales = self.phone_scales * rng.lognormal(0, 0.015, self.phone_scales.shape)
        pitch = self.pitch * rng.lognormal(0, 0.06)
        return Voice(pitch, self.formant_scale * rng.lognormal(0, 0.012), phone_scales, self.breathiness)

    def _synthesize_phone(
        self, symbol: str, phone: _Phone, sample_count: int, sample_rate: int, rng: np.random.Generator
    ) -> Floats:
        pitch = self.pitch * np.linspace(rng.lognormal(0, 0.07), rng.lognormal(0, 0.07), sample_count)
        phase = np.cumsum(pitch / sample_rate) + rng.random()
        pulses = np.diff(np.floor(phase), prepend=0) * np.sqrt(sample_rate / self.pitch)
        source = phone.voicing * pulses + (1 - phone.voicing + self.breathiness) * rng.standard_normal(sample_count)

        scales = self.formant_scale * self.phone_scales[_SYMBOLS.index(symbol)] * rng.lognormal(0, 0.025, 4)
        fft_size = 1 << sample_count.bit_length()
        offsets = np.fft.rfftfreq(fft_size, 1 / sample_rate)[:, None] - scales * phone.formants
        bandwidths = _FORMANT_BANDWIDTHS * (4 - 3 * phone.voicing)
        response = (1 / (1 + 2j * offsets / bandwidths)) @ (0.6 ** (np.arange(4) * phone.voicing))
        samples = np.fft.irfft(np.fft.rfft(source, fft_size) * response)[:sample_count]

        indices = np.arange(sample_count)
        ramp = np.minimum(np.minimum(indices, indices[::-1]) / (0.004 * sample_rate), 1)
        return samples * ramp * phone.amplitude * rng.lognormal(0, 0.2) / samples.std()

    def synthesize_utterance(
        self, seconds: float, sample_rate: int, rng: np.random.Generator
    ) -> tuple[Floats, list[Label]]:
        """Synthesise `seconds` of random syllables and pauses at `sample_rate`, with labels that cover all samples."""
        samples = np.zeros(round(seconds * sample_rate))
        labels: list[Label] = []
        classes = list(_PHONE_CLASSES.values())
        start = 0
        while True:
            onset = classes[rng.choice(len(classes), p=[phone_class.onset_probability for phone_class in classes])]
            has_pause = start == 0 or rng.random() < 0.2
            for phone_class in [None] * has_pause + [onset, _PHONE_CLASSES["vowels"]]:
                duration_range = phone_class.duration_range if phone_class else _PAUSE_SECONDS
                end = start + round(sample_rate * rng.uniform(*duration_range))
                if end >= len(samples):
                    return samples, [*labels, Label(start, len(samples), _PAUSE)]
                symbol = _PAUSE
                if phone_class:
                    symbol, phone = list(phone_class.phones.items())[rng.integers(len(phone_class.phones))]
                    samples[start:end] = self._synthesize_phone(symbol, phone, end - start, sample_rate, rng)
                labels.append(Label(start, end, symbol))
                start = end


def apply_random_channel(samples: Floats, rng: np.random.Generator, tap_deviation: float = 0.3) -> Floats:
    """Apply a random FIR filter with `tap_deviation`, noise and gain to `samples`. The result lies within ±1."""
    filtered = np.convolve(samples, [1, *rng.normal(0, tap_deviation, 3)], "same")
    noisy = filtered + rng.standard_normal(len(samples)) * 10 ** (-rng.uniform(28, 38) / 20)
    return noisy * rng.uniform(0.2, 0.7) / np.abs(noisy).max()
