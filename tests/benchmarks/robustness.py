"""Print the table of docs/robustness.md: a system's decisions when enrolment and test share a disturbance.

Each speaker with at least two chapters is enrolled on 30 s of one, and tested on two 10 s segments of the others.
"""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import soundfile
from measure import print_heading, print_row
from scipy.signal import butter, lfilter, resample_poly

sys.path.insert(0, str(Path(__file__).parent.parent))
from disturbances import (
    ADDITIVE_DISTURBANCES,
    CONCATENATED_DISTURBANCES,
    SAMPLE_RATE,
    make_clicks,
    make_colored_noise,
    make_tone,
    mix_at_snr,
)

import spkmi


def read_chapter(directory):
    samples = np.concatenate([soundfile.read(path)[0] for path in sorted(directory.glob("*.flac"))[:12]])
    return 32768 * resample_poly(samples[: 30 * 16000], 1, 2)


def read_speakers(subset):
    """Return an enrolment recording and two test recordings for each speaker of the LibriSpeech `subset`."""
    speakers = {}
    for directory in sorted(subset.glob("[0-9]*")):
        chapters = [
            samples
            for samples in map(read_chapter, sorted(directory.glob("[0-9]*")))
            if len(samples) >= 20 * SAMPLE_RATE
        ]
        if len(chapters) > 1:
            speakers[directory.name] = (
                chapters[0],
                [chapters[1][: 10 * SAMPLE_RATE], chapters[-1][10 * SAMPLE_RATE : 20 * SAMPLE_RATE]],
            )
    return speakers


def make_noise_mixer(make_noise, snr_db):
    return lambda samples, rng: mix_at_snr(samples, make_noise(len(samples), rng), snr_db)


def make_colored_generator(slope):
    return lambda length, rng: make_colored_noise(length, slope, rng)


def make_bandpass_generator(low, high):
    return lambda length, rng: lfilter(*butter(2, [low, high], "band", fs=SAMPLE_RATE), rng.normal(size=length))


def add_beep(samples, _):
    return samples + np.pad(
        make_tone(1.5, 1000) * samples.std() / 5657, (SAMPLE_RATE, len(samples) - 5 * SAMPLE_RATE // 2)
    )


NOISES = {
    "white": make_colored_generator(0),
    "pink": make_colored_generator(1),
    "brown": make_colored_generator(2),
    "80–500 Hz": make_bandpass_generator(80, 500),
    "900–1500 Hz": make_bandpass_generator(900, 1500),
}
DISTURBANCES = {
    "none": lambda samples, _: samples,
    **CONCATENATED_DISTURBANCES,
    **ADDITIVE_DISTURBANCES,
    "beep over the speech": add_beep,
    "crackle": lambda samples, rng: samples + make_clicks(len(samples), 30, 1, rng),
    "knocks": lambda samples, rng: samples + make_clicks(len(samples), 2, 320, rng),
    **{
        f"{name} noise, {snr} dB": make_noise_mixer(make_noise, snr)
        for name, make_noise in NOISES.items()
        for snr in (20, 10, 0)
    },
}


def count_decisions(system, speakers, disturb):
    """Return the counts of accepted targets, accepted impostors and rejected recordings under `disturb`."""
    rng, models, scored_count, accepted = np.random.default_rng(0), {}, 0, []
    for name, (enrollment, _) in speakers.items():
        with suppress(spkmi.InputError):
            models[name] = system.enroll([disturb(enrollment, rng) / 32768], SAMPLE_RATE)
    for name, test in ((name, test) for name, (_, tests) in speakers.items() for test in tests):
        with suppress(spkmi.InputError):
            matches = system.recognize(models, disturb(test, rng) / 32768, SAMPLE_RATE)
            accepted += [match.speaker == name for match in matches if match.llr >= spkmi.CostModel().threshold]
            scored_count += 1
    return sum(accepted), len(accepted) - sum(accepted), 3 * len(speakers) - len(models) - scored_count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", help="a recipe's exp/system")
    parser.add_argument("subset", type=Path, help="a subset of LibriSpeech that is not in the system's background")
    args = parser.parse_args()
    system, speakers = spkmi.System.load(args.system), read_speakers(args.subset)
    speaker_count = len(speakers)
    print_heading(
        "Disturbance",
        f"Targets of {2 * speaker_count}",
        f"Impostors of {2 * speaker_count * (speaker_count - 1)}",
        f"Rejected recordings of {3 * speaker_count}",
    )
    for name, disturb in DISTURBANCES.items():
        print_row(name, *count_decisions(system, speakers, disturb))
