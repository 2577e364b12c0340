#!/usr/bin/env python3
"""Measure the natural proportion of each phone class on the frame grid, and write <dir>/shares."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Ints
from spkmi.phonetic.frame_sampling import SamplingUnit
from spkmi.pipeline.labeled_audio import LabeledAudio, LabeledAudioOptions, SpeakerShard, create_audio_output
from spkmi.pipeline.phone_labels import ctm_option
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.phone_ratios import CLASS_PROPORTIONS, write_ratio


@dataclass(frozen=True, kw_only=True)
class CountClassesOptions(CommandOptions):
    data: Path = argument("data directory with audio")
    output_directory: Path = argument("output directory", metavar="dir")
    ctm: Path | None = ctm_option()
    audio: LabeledAudioOptions = option_group(LabeledAudioOptions)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _count_frames(_: SpeakerShard, units: list[SamplingUnit]) -> list[Ints]:
    return [unit.grid.frame_counts for unit in units]


def _write_proportions(options: CountClassesOptions, audio: LabeledAudio, output: Output) -> str:
    results = audio.map_speakers(_count_frames, options.jobs.bind_output(output), "classes", pooled=True)
    frame_counts = np.sum([counts for unit_counts in results for counts in unit_counts], axis=0)
    class_names, ratio = options.audio.classes.names, audio.compute_natural_ratio(frame_counts)
    write_ratio(output.stage(CLASS_PROPORTIONS), class_names, ratio)
    proportions = ", ".join(f"{name} {value:.2%}" for name, value in zip(class_names, ratio, strict=True))
    return f"{frame_counts.sum()} frames: {proportions}"


def count_classes(options: CountClassesOptions) -> str:
    audio = LabeledAudio.from_directory(options.data, options.audio, options.ctm)
    output = create_audio_output(options.output_directory, "count_classes", options, [audio])
    return output.make(partial(_write_proportions, options, audio, output))


if __name__ == "__main__":
    cli.run_command(count_classes, CountClassesOptions, __doc__, config=True)
