"""Shared by both examples: compute a vector for clips of equal length from a speaker/session/file.flac directory."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import soundfile

RATE, SECONDS, CLIPS_PER_SESSION = 16000, 4, 5


def write_vectors(
    compute_vector: Callable[[np.ndarray], np.ndarray], names_and_groups: Iterable[tuple[str, str]]
) -> None:
    """Apply `compute_vector` to the audio directory in argv[1], and write files for import_feats into argv[2]."""
    corpus, output_directory = map(Path, sys.argv[1:])
    for session in sorted(corpus.glob("*/*/")):
        session_directory = output_directory / session.relative_to(corpus)
        paths = [path for path in sorted(session.glob("*.flac")) if soundfile.info(path).duration >= SECONDS]
        session_directory.mkdir(parents=True, exist_ok=True)
        for path in paths[:CLIPS_PER_SESSION]:
            samples, rate = soundfile.read(path, SECONDS * RATE, dtype="float32")
            if rate != RATE:
                sys.exit(f"{path} must have a sample rate of {RATE} Hz, got {rate}")
            np.save(session_directory / f"{path.stem}.npy", compute_vector(samples))
    (output_directory / "feature_names").write_text("".join(f"{name} {group}\n" for name, group in names_and_groups))
