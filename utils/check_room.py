#!/usr/bin/env python3
"""Fail if the disk has too little free space for a verification recipe.

The hours of audio are estimated from a few recordings of each set.
"""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument
from spkmi.settings import option
from spkmi.storage.data_directory import DataDir
from spkmi.storage.recordings import read_utterances

_SAMPLE_RATE = 8000
_MAX_PROBED_RECORDINGS, _MAX_PROBED_SECONDS = 12, 900
# These four assume that half of the audio is speech.
_BASELINE_BYTES_PER_HOUR = 130e6  # the 60 LFCC, and their speech frames
_FUSED_BYTES_PER_HOUR = 70e6  # the fused system's three front ends
_AUGMENTED_BYTES_PER_HOUR = 35e6  # the augmented background of one of those
_SEARCHED_BYTES_PER_HOUR = 40e6
# These two are for each ranking of the default sweep. A point has a score file of the trials' size for each repeat.
_MODEL_BYTES_PER_SPEAKER, _POINT_COUNT = 0.8e6, 12
_RANKING_COUNT = 3  # without the system "searched"
_COHORT_BYTES = 150e6


@dataclass(frozen=True, kw_only=True)
class CheckRoomOptions(CommandOptions):
    data: Path = argument("directory with background/, enroll/ and test/, which will also hold the features")
    best: bool = option(True, "false if the fused system is not built")
    searched: bool = option(True, "false if the front end is not searched")
    repeats: int = option(3, "repeats of each point of the sweep", minimum=1)


def _estimate_hours(data: DataDir) -> float:
    """Estimate the duration of `data`. Unreadable recordings are ignored here, because make_feats reports them."""
    recordings, durations = data.read_recordings(), list[float]()
    for recording in recordings[:: len(recordings) // _MAX_PROBED_RECORDINGS + 1]:
        utterances = (samples for _, samples in read_utterances(recording, _SAMPLE_RATE, 0, Counter()))
        durations += [len(samples) / _SAMPLE_RATE for samples in utterances if not isinstance(samples, InputError)]
        if len(durations) > 2 and sum(durations) > _MAX_PROBED_SECONDS:
            break
    return len(data.utt2spk) * sum(durations) / max(len(durations), 1) / 3600


def check_disk_space(options: CheckRoomOptions) -> None:
    background, enroll, test = (DataDir.open(options.data / name) for name in ("background", "enroll", "test"))
    background_hours = _estimate_hours(background)
    hours = background_hours + _estimate_hours(enroll) + _estimate_hours(test)
    score_bytes = _POINT_COUNT * options.repeats * sum(path.stat().st_size for path in test.find_files("trials"))
    ranking_bytes = score_bytes + _MODEL_BYTES_PER_SPEAKER * len(set(enroll.utt2spk.values()))
    required_bytes = _BASELINE_BYTES_PER_HOUR * hours + _RANKING_COUNT * ranking_bytes
    if options.searched:
        required_bytes += _SEARCHED_BYTES_PER_HOUR * hours + ranking_bytes
    if options.best:
        required_bytes += _FUSED_BYTES_PER_HOUR * hours + _AUGMENTED_BYTES_PER_HOUR * background_hours + _COHORT_BYTES
    # This run reuses or replaces the features of an earlier one.
    existing_bytes = sum(path.stat().st_size for path in options.data.glob("*_*/feats.ark"))
    available_bytes = shutil.disk_usage(options.data).free + existing_bytes
    if required_bytes > available_bytes:
        raise InputError(
            f"{options.data}: about {hours:.1f} hours of audio require about {required_bytes / 1e9:.1f} GB, got "
            f"{available_bytes / 1e9:.1f} GB. Free disk space, pass another --work-dir, set `best` and `searched` to "
            "false, or pass --check-room false to skip this check."
        )


if __name__ == "__main__":
    cli.run_command(check_disk_space, CheckRoomOptions, __doc__)
