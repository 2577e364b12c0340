#!/usr/bin/env python3
"""Find the speech frames with a 3-Gaussian model of the energy, and write vad.scp.

Digital silence and stationary sounds are excluded first. In features from make_feats, noise is rejected too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.extractor import FeatureExtractor
from spkmi.frontend.vad import VadOptions, detect_speech
from spkmi.io import kaldi_scp
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.archives import write_indexed_archive
from spkmi.storage.features import Features
from spkmi.storage.vad import write_vad_description


@dataclass(frozen=True, kw_only=True)
class ComputeVadOptions(CommandOptions):
    data: Path = argument("data directory with feats.scp")
    energy_column: int | None = option(None, "zero-based index; required for another program's features", minimum=0)
    vad: VadOptions = option_group(VadOptions)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _detect_shard(
    energy_column: int, options: VadOptions, extractor: FeatureExtractor | None, entries: list[kaldi_scp.Entry]
) -> kaldi_scp.Records:
    masks = detect_speech(list(kaldi_scp.load_arrays(entries)), energy_column, options, extractor)
    return [(entry.key, mask.astype(np.float32)) for entry, mask in zip(entries, masks, strict=True)]


def _write_vad(options: ComputeVadOptions, features: Features, output: Output) -> str:
    spec = features.spec
    column = spec.energy_column if options.energy_column is None else options.energy_column
    if column is None or column >= spec.dim:
        raise InputError(
            f"`energy_column` must be the index of the log energy in {features.script_path}, from 0 to {spec.dim - 1}, "
            f"got {column}. It is 0 in Kaldi's MFCC."
        )
    is_reproducible = column == spec.energy_column
    extractor = spec.front_end if is_reproducible and spec.has_statics else None
    detect, jobs = partial(_detect_shard, column, options.vad, extractor), options.jobs.bind_output(output)
    speech_counts: list[int] = []

    def generate_records() -> Iterator[tuple[str, Floats]]:
        for records in jobs.map(detect, features.shards(), "VAD", holds_gil=features.has_many_utterances):
            speech_counts.extend(int(np.count_nonzero(decisions)) for _, decisions in records)
            yield from records

    write_vad_description(output, features, options.vad, is_reproducible=is_reproducible)
    write_indexed_archive(output, "vad", generate_records())
    fraction = sum(speech_counts) / features.frame_count
    return f"{fraction:.1%} of {features.frame_count} frames are speech; {speech_counts.count(0)} utterances have none"


def compute_vad(options: ComputeVadOptions) -> str:
    features = Features.open(options.data)
    output = Output(options.data, "compute_vad", options, features.tables(), features.archives)
    return features.make_output(output, partial(_write_vad, options, features, output))


if __name__ == "__main__":
    cli.run_command(compute_vad, ComputeVadOptions, __doc__)
