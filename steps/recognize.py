#!/usr/bin/env python3
"""Rank the enrolled speakers for each audio file.

Prints the file, the rank, the speaker and the calibrated log-likelihood ratio, separated by tabs.
A closed-set system, such as that of an identification recipe, assumes that the speaker is enrolled.
"""

from dataclasses import dataclass
from pathlib import Path

from spkmi.inference.speaker_store import SpeakerStore, SpeakerStoreOptions
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import argument, jobs_option
from spkmi.settings import option


@dataclass(frozen=True, kw_only=True)
class RecognizeOptions(SpeakerStoreOptions):
    audio: tuple[Path, ...] = argument("audio files")
    jobs: Jobs = jobs_option(launchable=False)
    top: int = option(5, "number of speakers to print for each file", minimum=1)


def recognize(options: RecognizeOptions) -> None:
    store = SpeakerStore(options)
    if store.system.is_closed_set:
        log.warning("this closed-set system only ranks the enrolled speakers; an unknown speaker can score high too")
    rankings = store.rank_speakers(list(store.speaker_paths), options.audio, options.jobs)
    for matches, path in zip(rankings, options.audio, strict=True):
        for rank, match in enumerate(matches[: options.top], 1):
            print(path, rank, match.speaker, f"{match.llr:.4f}", sep="\t")


if __name__ == "__main__":
    cli.run_command(recognize, RecognizeOptions, __doc__)
