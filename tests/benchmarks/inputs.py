"""Write one benchmark input from real speech: inputs.py WORK_DIRECTORY OUTPUT_DIRECTORY TYPE SIZE...

This is a separate process because on Linux a child inherits its parent's peak RSS, so the parent must stay small.
"""

import sys
from itertools import cycle
from pathlib import Path

import kaldiio
import numpy as np
import soundfile

from spkmi.io.text_tables import read_keyed_table, write_rows
from spkmi.io.wav_scp import read_recording
from spkmi.runtime.layout import ROOT

WORK_DIRECTORY = Path(sys.argv[1])


def load_speech(sources, seconds):
    """Return `seconds` of 8 kHz samples from the wav.scp entries `sources`."""
    parts, sources = [], cycle(sources)
    while sum(map(len, parts)) < min(seconds, 3600) * 8000:
        parts.append(read_recording(next(sources)).resample_to(8000).quantize_samples().samples.astype(np.int16))
    return np.resize(np.concatenate(parts), int(seconds * 8000))


def load_frames(dim):
    pooled = np.concatenate(list(kaldiio.load_scp(str(WORK_DIRECTORY / "data/background_norm/feats.scp")).values()))
    if dim <= 60:
        return pooled[:, :dim]
    return np.hstack([pooled[5 * lag :][:200_000] for lag in range(dim // 60 + 1)])[:, :dim]


def make_utt2spk(speaker_count, utterances_per_speaker):
    return {
        f"s{speaker:04}-{take:04}": f"s{speaker:04}"
        for speaker in range(speaker_count)
        for take in range(utterances_per_speaker)
    }


def write_audio_set(directory, speaker_count, utterances_per_speaker, seconds, sources=None):
    sources = sources or read_keyed_table(WORK_DIRECTORY / "data/background/wav.scp").values()
    utt2spk = make_utt2spk(speaker_count, utterances_per_speaker)
    distinct_count = min(len(utt2spk), max(1, 7200 // seconds))
    clips = cycle(load_speech(sources, distinct_count * seconds).reshape(distinct_count, -1))
    for index in range(len(utt2spk)):
        soundfile.write(directory / f"{index}.wav", next(clips), 8000)
    write_rows(directory / "wav.scp", ((name, directory / f"{index}.wav") for index, name in enumerate(utt2spk)))
    write_rows(directory / "utt2spk", utt2spk.items())


def write_noisy_audio_set(directory, *sizes):
    """Write an audio set from the start of each chapter of the noisy corpus, so that it has all their channels."""
    write_audio_set(directory, *sizes, sorted(map(str, (WORK_DIRECTORY / "noisy").glob("*/*/*-000[0-6].flac"))))


def write_feature_set(directory, speaker_count, utterances_per_speaker, frame_count, dim):
    pool, utt2spk = load_frames(dim), make_utt2spk(speaker_count, utterances_per_speaker)
    with kaldiio.WriteHelper(f"ark,scp:{directory}/feats.ark,{directory}/feats.scp") as archive:
        for index, name in enumerate(utt2spk):
            start = index * frame_count % (len(pool) - frame_count)
            # Sets with several utterances per speaker are test sets. Reversing them avoids the leakage check.
            archive(
                name,
                np.ascontiguousarray(pool[start : start + frame_count][:: -1 if utterances_per_speaker > 1 else 1]),
            )
    write_rows(directory / "utt2spk", utt2spk.items())


def write_trial_list(directory, model_count, speaker_count, utterances_per_speaker, models_per_test):
    """Pair each test utterance with `models_per_test` models: that of its speaker, and the following ones."""
    rng = np.random.default_rng(0)
    write_rows(directory / "utt2spk", make_utt2spk(speaker_count, utterances_per_speaker).items())
    with (directory / "trials").open("w") as trials, (directory / "scores").open("w") as scores:
        for name, speaker in make_utt2spk(speaker_count, utterances_per_speaker).items():
            for offset, noise in enumerate(rng.normal(size=models_per_test).tolist()):
                pair = f"s{(int(speaker[1:]) + offset) % model_count:04} {name}"
                trials.write(f"{pair} {'nontarget' if offset else 'target'}\n")
                scores.write(f"{pair} {noise + 3 * (offset == 0):.7f}\n")


def write_aligned_set(directory, speaker_count, utterances_per_speaker, frame_count, dim):
    """Write features with three sessions per speaker, and 80 ms phones with a frequency distribution like English."""
    write_feature_set(directory, speaker_count, utterances_per_speaker, frame_count, dim)
    utterances, rng, phone_weights = (
        list(make_utt2spk(speaker_count, utterances_per_speaker)),
        np.random.default_rng(0),
        1 / np.arange(3, 43),
    )
    write_rows(directory / "utt2session", ((name, f"{name[:5]}-{index % 3}") for index, name in enumerate(utterances)))
    phones = [row[0] for row in map(str.split, (ROOT / "egs/timit/conf/arpabet.classes").open()) if row[0] != ";"][:40]
    sequences = (
        (name, rng.choice(phones, frame_count // 8, p=phone_weights / phone_weights.sum())) for name in utterances
    )
    write_rows(
        directory / "ctm",
        (
            (name, 1, index * 8 / 100, 0.08, phone)
            for name, sequence in sequences
            for index, phone in enumerate(sequence)
        ),
    )


def write_speaker_lists(directory, speaker_count):
    for name, takes in (("enroll", slice(1)), ("test", slice(1, None))):
        (directory / name).mkdir()
        write_rows(
            directory / name / "utt2spk",
            ((f"s{index}-{take}", f"s{index}") for index in range(speaker_count) for take in range(11)[takes]),
        )


if __name__ == "__main__":
    _, _, output_directory, input_type, *sizes = sys.argv
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    globals()[f"write_{input_type}"](Path(output_directory), *map(int, sizes))
