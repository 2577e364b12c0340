#!/usr/bin/env python3
"""Keep the speech frames, and normalise each utterance: by default to mean 0 and variance 1.

A frame in which every value is undefined is not speech, and no undefined value affects the normalisation.
Utterances without speech are omitted and listed in <out-data>/no_speech.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.frontend.normalization import NORMALIZATION_METHODS, normalize_batch
from spkmi.io import kaldi_scp
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import Features, write_features
from spkmi.storage.undefined_values import has_undefined_frames, load_undefined_masks, write_undefined_masks
from spkmi.storage.vad import VAD_SCRIPT, list_vad_descriptions, load_speech_masks, read_vad_entries, read_vad_settings

# The VAD entries of some utterances or None, and their feature entries.
type _Shard = tuple[list[kaldi_scp.Entry] | None, list[kaldi_scp.Entry]]


@dataclass(frozen=True, kw_only=True)
class NormalizeFeatsOptions(CommandOptions):
    data: Path = argument("data directory with feats.scp and vad.scp")
    out_data: Path = argument("output data directory")
    method: str = option(
        "cmvn", "mean and variance, mean only, feature warping, or none", choices=tuple(NORMALIZATION_METHODS)
    )
    use_vad: bool = option(True, "false keeps every frame that has a defined value")
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _select_frames(shard: _Shard, masked_sources: frozenset[str]) -> Iterator[tuple[str, Bools, Bools]]:
    """Yield the id of each utterance of `shard`, which frames are speech, and the undefined values of those frames."""
    vad_entries, entries = shard
    speech_masks = (
        load_speech_masks(vad_entries) if vad_entries else (np.ones(len(entry.rows), bool) for entry in entries)
    )
    undefined_masks = load_undefined_masks(entries, masked_sources)
    for entry, is_speech, is_undefined in zip(entries, speech_masks, undefined_masks, strict=True):
        is_selected = is_speech & ~is_undefined.all(axis=1)
        yield entry.key, is_selected, is_undefined[is_selected]


def _normalize_masked_columns(method: str, frames: Floats, is_undefined: Bools, normalized: Floats) -> None:
    """Rewrite each column of `normalized` that `is_undefined` masks, separately for defined and fill values."""
    for column in np.flatnonzero(is_undefined.any(axis=0)):
        for rows in filter(np.any, (is_undefined[:, column], ~is_undefined[:, column])):
            normalized[rows, column] = NORMALIZATION_METHODS[method](frames[rows, column, None])[:, 0]


def _normalize_shard(method: str, masked_sources: frozenset[str], shard: _Shard) -> kaldi_scp.Records:
    keys, selections, undefined_masks = zip(*_select_frames(shard, masked_sources), strict=True)
    utterances = [frames[rows] for frames, rows in zip(kaldi_scp.load_arrays(shard[1]), selections, strict=True)]
    results = normalize_batch(method, utterances)
    if masked_sources:
        for frames, is_undefined, normalized in zip(utterances, undefined_masks, results, strict=True):
            _normalize_masked_columns(method, frames, is_undefined, normalized)
    return [(key, frames) for key, frames in zip(keys, results, strict=True) if len(frames)]


def _get_output_spec(spec: FeatureSpec, method: str, vad_table: dict[str, str]) -> FeatureSpec:
    vad, frame_choice = read_vad_settings(vad_table) if vad_table else (None, spec.frame_selection)
    # The method "none" does not undo an earlier normalisation.
    normalized = spec.normalized if method == "none" and spec.normalized else method
    return replace(spec, normalized=normalized, vad=vad, frame_choice=frame_choice)


def _write_normalized(
    options: NormalizeFeatsOptions, features: Features, vad_table: dict[str, str], output: Output
) -> str:
    vad = read_vad_entries(features) if options.use_vad else None
    spec = _get_output_spec(features.spec, options.method, vad_table)
    shards = [([vad[entry.key] for entry in shard] if vad else None, shard) for shard in features.shards()]
    if masked_sources := features.masked_sources:
        selections = chain.from_iterable(_select_frames(shard, masked_sources) for shard in shards)
        write_undefined_masks(output, ((key, is_undefined) for key, _, is_undefined in selections if len(is_undefined)))
        if spec.has_every_frame and has_undefined_frames(features):
            spec = replace(spec, frame_choice="frames with a defined value")
    normalize, jobs = partial(_normalize_shard, options.method, masked_sources), options.jobs.bind_output(output)
    records = chain.from_iterable(jobs.map(normalize, shards, "normalising", holds_gil=features.has_many_utterances))
    frame_counts = write_features(output, spec, records, features.utterance_metadata)
    if not frame_counts:
        raise InputError(
            f"the VAD found no speech in any utterance of {features.data.path}. "
            "Check the audio, and --energy-column of compute_vad."
        )
    silent = [utterance for utterance in features.data.utt2spk if utterance not in frame_counts]
    for utterance in silent:
        log.info("utterance %s has no speech", utterance)
    features.data.copy_to(output, frame_counts, silent)
    return f"{len(frame_counts)} utterances, {sum(frame_counts.values())} frames; {len(silent)} without speech omitted"


def normalize_feats(options: NormalizeFeatsOptions) -> str:
    with open_feature_source(options.data, options.feats, options.out_data) as data:
        features = Features.open(data)
        vad_scripts = features.data.find_files(VAD_SCRIPT)
        if options.use_vad and not vad_scripts:
            raise InputError(f"{data} has no vad.scp. Run compute_vad, or keep every frame with `use_vad` false.")
        vad_table = features.data.read_utterance_table(VAD_SCRIPT) if options.use_vad else {}
        inputs = [*features.tables(), *features.data.list_tables(), *vad_scripts, *list_vad_descriptions(vad_table)]
        archives = [*features.archives, *kaldi_scp.list_archives(vad_table)]
        output = Output(options.out_data, "normalize_feats", options, inputs, archives)
        return features.make_output(output, partial(_write_normalized, options, features, vad_table, output))


if __name__ == "__main__":
    cli.run_command(normalize_feats, NormalizeFeatsOptions, __doc__)
