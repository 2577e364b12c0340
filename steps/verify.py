#!/usr/bin/env python3
"""Decide whether each audio file is of an enrolled speaker.

Prints the file, the speaker, the calibrated log-likelihood ratio, and accept or reject, separated by tabs.
The decision minimises the expected cost. Audio without speech, or with too much noise, is an error.
"""

from dataclasses import dataclass
from pathlib import Path

from spkmi.evaluation.detection import CostModel
from spkmi.inference.speaker_store import SpeakerStore, SpeakerStoreOptions
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import argument, jobs_option, option_group


@dataclass(frozen=True, kw_only=True)
class VerifyOptions(SpeakerStoreOptions):
    speaker: str = argument("name of the claimed speaker")
    audio: tuple[Path, ...] = argument("audio files")
    jobs: Jobs = jobs_option(launchable=False)
    costs: CostModel = option_group(CostModel)


def verify(options: VerifyOptions) -> None:
    store = SpeakerStore(options)
    store.system.check_open_set()
    rankings = store.rank_speakers([options.speaker], options.audio, options.jobs)
    for (match,), path in zip(rankings, options.audio, strict=True):
        decision = "accept" if match.llr >= options.costs.threshold else "reject"
        print(path, match.speaker, f"{match.llr:.4f}", decision, sep="\t")


if __name__ == "__main__":
    cli.run_command(verify, VerifyOptions, __doc__)
