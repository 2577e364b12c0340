"""Checks of measure_information and explain on real speech. docs/librispeech-bits.md has the commands.

information.py phones FEATURES_A FEATURES_B    each a data directory with phones.ctm, utt2session and bits/
information.py splices SYSTEM DIRECTORY        DIRECTORY has speaker/session/*.flac at 16 kHz
"""

import sys
from collections import defaultdict
from pathlib import Path

import kaldiio
import numpy as np
import pandas as pd
import soundfile
from scipy.stats import spearmanr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_curve

import spkmi
from spkmi.inference.explanation import explain_trial
from spkmi.inference.packaged_system import PackagedSystem
from spkmi.io.audio import Audio

TOKENS_PER_SAMPLE, SAMPLES_PER_SESSION, HALF_SECONDS, SAMPLE_RATE = 3, 10, 5, 16000


def load_phone_samples(data, is_compensated):
    """Return the speakers, sessions and vectors of each phone in `data`, without using spkmi's code.

    If `is_compensated`, each session's mean over its spoken phones is subtracted.
    """
    speaker, session = (dict(map(str.split, (data / name).open())) for name in ("utt2spk", "utt2session"))
    lines = pd.read_csv(data / "phones.ctm", sep=" ", names=["utterance", "_", "start", "length", "phone"])
    features, tokens = kaldiio.load_scp(str(data / "feats.scp")), defaultdict(list)
    for utterance, alignment in lines.groupby("utterance"):
        frames = features[utterance]
        for phone, middle in zip(
            alignment.phone, ((alignment.start + alignment.length / 2) * 100).astype(int), strict=True
        ):
            if 0 < middle < len(frames):
                tokens[phone, speaker[utterance], session[utterance]].append(frames[middle - 1 : middle + 2].mean(0))
    samples, session_tokens = defaultdict(list), defaultdict(list)
    for (phone, _, session_id), vectors in tokens.items():
        session_tokens[session_id] += vectors if phone != "SIL" else []
    session_means = {session_id: np.mean(vectors, axis=0) for session_id, vectors in session_tokens.items()}
    for (phone, *labels), vectors in tokens.items():
        vectors = np.array(vectors) - is_compensated * session_means[labels[1]]
        starts = range(0, len(vectors) - TOKENS_PER_SAMPLE + 1, TOKENS_PER_SAMPLE)[:SAMPLES_PER_SESSION]
        samples[phone] += [(*labels, np.mean(vectors[start : start + TOKENS_PER_SAMPLE], axis=0)) for start in starts]
    return {phone: list(map(np.array, zip(*rows, strict=True))) for phone, rows in samples.items()}


def compute_cosine_eer(training, test):
    """Return the cross-session cosine EER of `test` after an LDA that is fitted on `training`."""
    speakers, sessions, vectors = test
    points = LinearDiscriminantAnalysis().fit(training[2], training[0]).transform(vectors)
    points -= points.mean(axis=0)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    is_pair = np.triu(sessions[:, None] != sessions)
    false_alarms, hits, _ = roc_curve((speakers[:, None] == speakers)[is_pair], (points @ points.T)[is_pair])
    return false_alarms[abs(1 - hits - false_alarms).argmin()]


def compare_phone_rankings(*data_directories):
    tables = [pd.read_csv(data / "bits/phones.tsv", sep="\t", index_col=0) for data in data_directories]
    for column in ("bits", "compensated"):
        bits = pd.concat([table[column] for table in tables], axis=1).dropna()
        samples = [load_phone_samples(data, is_compensated=column == "compensated") for data in data_directories]
        print(f"{column} of {len(bits)} phones; Spearman between the sets: {spearmanr(bits)[0]:.2f}")
        for index, other in ((0, 1), (1, 0)):
            errors = [compute_cosine_eer(samples[index][phone], samples[other][phone]) for phone in bits.index]
            correlation = spearmanr(bits.iloc[:, index], errors)[0]
            print(f"{column} of {data_directories[index]} against EERs of {data_directories[other]}: {correlation:.2f}")


def check_spliced_recordings(system_directory, directory):
    system, packaged_system = spkmi.System.load(system_directory), PackagedSystem.load(system_directory)
    rng = np.random.default_rng(0)
    speakers = [sorted(speaker.glob("*/")) for speaker in sorted(directory.glob("*/"))]

    def read_speech(session, seconds):
        return np.concatenate([soundfile.read(path)[0] for path in sorted(session.glob("*.flac"))[:12]])[
            : seconds * SAMPLE_RATE
        ]

    is_correct, max_error = [], 0
    for target_sessions in (sessions for sessions in speakers if sessions[1:]):
        model = system.enroll([read_speech(target_sessions[0], 30)], SAMPLE_RATE)
        for is_first in (True, False):
            other = rng.choice([sessions[0] for sessions in speakers if sessions is not target_sessions])
            halves = [read_speech(target_sessions[1], HALF_SECONDS), read_speech(other, HALF_SECONDS)]
            samples = np.concatenate(halves if is_first else halves[::-1])
            explanation = explain_trial(packaged_system, "", model, Audio.from_array(samples, SAMPLE_RATE))
            first, second = (
                sum(span.llr for span in explanation.spans if (span.start < HALF_SECONDS) == side) for side in (1, 0)
            )
            is_correct.append((first > second) == is_first)
            max_error = max(
                max_error, abs(explanation.offset + first + second - system.verify(model, samples, SAMPLE_RATE).llr)
            )
    print(f"the correct half in {sum(is_correct)} of {len(is_correct)}")
    print(f"maximum difference from verify's LLR: {max_error:.1e}")


if __name__ == "__main__":
    {"phones": compare_phone_rankings, "splices": check_spliced_recordings}[sys.argv[1]](*map(Path, sys.argv[2:]))
