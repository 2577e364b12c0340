#!/usr/bin/env python3
"""Copy selected columns of the features, or a projection of them, for other Kaldi tools."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.io import kaldi_scp
from spkmi.pipeline.column_selection import ColumnSelectionOptions
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.archives import list_script_inputs
from spkmi.storage.features import Features, write_features
from spkmi.storage.undefined_values import load_arrays_with_nan, write_undefined_masks
from spkmi.storage.vad import VAD_SCRIPT, check_vad_is_current, read_vad_table


@dataclass(frozen=True, kw_only=True)
class SelectFeatsOptions(CommandOptions):
    data: Path = argument("data directory with feats.scp")
    out_data: Path = argument("output data directory")
    selection: ColumnSelectionOptions = option_group(ColumnSelectionOptions)
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.selection.columns or self.selection.dim or self.selection.transform):
            raise InputError("expected `columns`, `ranking` with `dim`, or `transform`, got none of them")


def _transform_shard(transform: FeatureTransform, entries: list[kaldi_scp.Entry]) -> kaldi_scp.Records:
    return [
        (entry.key, transform.transform_frames(frames))
        for entry, frames in zip(entries, kaldi_scp.load_arrays(entries), strict=True)
    ]


def _write_selection(features: Features, transform: FeatureTransform, jobs: Jobs, output: Output) -> str:
    shards = jobs.bind_output(output).map(partial(_transform_shard, transform), features.shards(), "columns")
    frame_counts = write_features(
        output, transform.output_spec, chain.from_iterable(shards), features.utterance_metadata
    )
    if features.masked_sources:
        matrices = map(transform.transform_frames, load_arrays_with_nan(features.entries, features.masked_sources))
        write_undefined_masks(output, zip(features.data.utt2spk, map(np.isnan, matrices), strict=True))
    features.data.copy_to(output)
    if vad_table := read_vad_table(features):
        check_vad_is_current(features, vad_table)
        features.data.copy_tables(output, [VAD_SCRIPT], frame_counts)
    return f"{transform.output_spec.dim} of {transform.spec.dim} columns of {len(frame_counts)} utterances"


def select_feats(options: SelectFeatsOptions) -> str:
    with open_feature_source(options.data, options.feats, options.out_data) as data:
        features = Features.open(data)
        transform = options.selection.make_transform(features.spec)
        inputs = [*features.tables(), *features.data.list_tables(), *list_script_inputs(data / VAD_SCRIPT)]
        # The record holds the transform instead of the options, so that it also covers a ranking or matrix file.
        output = Output(
            options.out_data,
            "select_feats",
            transform.to_json(),
            inputs,
            features.archives,
            overwrite=options.overwrite,
        )
        return features.make_output(output, partial(_write_selection, features, transform, options.jobs, output))


if __name__ == "__main__":
    cli.run_command(select_feats, SelectFeatsOptions, __doc__)
