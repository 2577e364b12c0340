"""Generators of non-speech signals, at 8 kHz on the 16-bit integer scale."""

import numpy as np
from scipy.signal import chirp, square

SAMPLE_RATE = 8000


def make_times(seconds):
    return np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def make_tone(seconds, *frequencies):
    return sum(8000 * np.sin(2 * np.pi * frequency * make_times(seconds) + frequency) for frequency in frequencies)


def mix_at_snr(samples, noise, snr_db):
    return samples + noise * samples.std() / noise.std() * 10 ** (-snr_db / 20)


def make_colored_noise(length, slope, rng):
    """Return `length` samples of unit variance whose power spectrum is frequency ** -`slope`."""
    spectrum = np.fft.rfft(rng.normal(size=length))
    noise = np.fft.irfft(spectrum * np.maximum(np.fft.rfftfreq(length, 1 / SAMPLE_RATE), 20) ** (-slope / 2), length)
    return noise / noise.std()


def make_hum(length, frequency, harmonic_count, rng):
    """Return `harmonic_count` harmonics of `frequency` in Hz, which drifts as that of the mains does."""
    times = np.arange(length) / SAMPLE_RATE
    phase = 2 * np.pi * frequency * times + 0.2 * np.sin(times)
    return sum(np.sin(order * phase + rng.uniform(0, 6)) / order for order in range(1, harmonic_count + 1))


def make_clicks(length, clicks_per_second, width, rng):
    samples = np.zeros(length)
    for start in rng.integers(0, length - width, round(clicks_per_second * length / SAMPLE_RATE)):
        samples[start : start + width] = 20_000 * rng.choice([-1, 1], width) * np.exp(-4 * np.arange(width) / width)
    return samples


DTMF_TONES = np.concatenate([np.r_[make_tone(0.08, *pair), np.zeros(480)] for pair in [(697, 1209), (852, 1477)] * 5])

ADDITIVE_DISTURBANCES = {
    "DC": lambda samples, rng: samples + 2000,
    "hum": lambda samples, rng: mix_at_snr(samples, make_hum(len(samples), 50, 8, rng), 5),
    "buzz": lambda samples, rng: mix_at_snr(samples, make_hum(len(samples), 120, 25, rng), 10),
    "whine": lambda samples, rng: mix_at_snr(samples, make_hum(len(samples), 1733, 1, rng), 0),
    "clicks": lambda samples, rng: samples + make_clicks(len(samples), 3, 8, rng),
}

CONCATENATED_DISTURBANCES = {
    "beep": lambda samples, rng: np.r_[2 * make_tone(1, 1400), samples],
    "dial tone": lambda samples, rng: np.r_[make_tone(1.5, 350, 440) + rng.normal(0, 30, 12_000), samples],
    "ringing": lambda samples, rng: np.r_[samples, make_tone(20, 440, 480)],
    "key tones": lambda samples, rng: np.r_[DTMF_TONES, samples],
    "buzzer": lambda samples, rng: np.r_[6000 * square(2 * np.pi * 500 * make_times(1)), samples],
    "siren": lambda samples, rng: np.r_[samples, 9000 * chirp(make_times(2), 600, 2, 1500)],
    "loud hiss": lambda samples, rng: np.r_[rng.normal(0, 6000, 2 * SAMPLE_RATE), samples],
    "zeros": lambda samples, rng: np.r_[samples, np.zeros(30 * SAMPLE_RATE)],
    "dither": lambda samples, rng: np.r_[rng.integers(-1, 2, 30 * SAMPLE_RATE), samples],
    "DC and zeros": lambda samples, rng: np.r_[samples + 1500, np.zeros(10 * SAMPLE_RATE)],
}


def make_non_speech_signals(rng, seconds=6):
    length = seconds * SAMPLE_RATE
    hiss = rng.normal(0, 10, length)
    return {
        "muted": rng.integers(-1, 2, length).astype(float),
        "DC": np.full(length, 900.0),
        "hiss": hiss,
        "rumble": 3000 * make_colored_noise(length, 2, rng),
        "surf": 2000 * make_colored_noise(length, 1, rng) * (1.1 + np.sin(3 * make_times(seconds))),
        "tone": make_tone(seconds, 443),
        "hum": hiss + 3000 * make_hum(length, 60, 9, rng),
        "key tones": hiss + np.resize(DTMF_TONES, length),
        "clicks": hiss + make_clicks(length, 4, 16, rng),
    }
