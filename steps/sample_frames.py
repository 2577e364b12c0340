#!/usr/bin/env python3
"""Write features whose phone classes have a given ratio; by default MFCC 1-20.

An utterance, or a speaker, gets as many frames as the frame grid has entirely inside phones that have a class.
frame_classes.scp has the class index of each frame, and classes.txt the name of each index.
With front_end.conf, make_feats --config computes the same features for every frame, without labels.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.dsp.envelope_fingerprint import compute_envelope_fingerprint
from spkmi.errors import InputError, format_names
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io.text_tables import write_rows
from spkmi.phonetic.frame_sampling import SamplingUnit
from spkmi.pipeline.labeled_audio import LabeledAudio, LabeledAudioOptions, SpeakerShard, create_audio_output
from spkmi.pipeline.labeled_features import FRAME_CLASSES
from spkmi.pipeline.phone_labels import ctm_option
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.seeds import create_rng
from spkmi.settings import format_flag, option
from spkmi.storage.archives import write_indexed_archive
from spkmi.storage.features import write_features, write_frame_shift
from spkmi.storage.fingerprints import UtteranceMetadata
from spkmi.storage.phone_ratios import read_ratio
from spkmi.storage.recordings import compute_unit_intervals, read_utterances_with_intervals

_GRID = "grid"


@dataclass(frozen=True, kw_only=True)
class SampleFramesOptions(CommandOptions):
    data: Path = argument("data directory with audio")
    output_data: Path = argument("output data directory", metavar="out-data")
    ratio: str = option(_GRID, f"a file from search_ratio, proportions as in 7,18,13,9,53, or {_GRID} for no sampling")
    per_speaker: bool = option(False, "apply the ratio to each speaker's pooled speech, as for training")
    seed: int = option(0, "seed of the sampling offsets", minimum=0)
    ctm: Path | None = ctm_option()
    audio: LabeledAudioOptions = option_group(LabeledAudioOptions)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _compute_metadata(shard: SpeakerShard, units: list[SamplingUnit]) -> dict[str, UtteranceMetadata]:
    """Compute the fingerprints of the sentences of `units`. Segmented recordings are read again in full."""
    sample_rate, channel = shard.options.front_end.sample_rate, shard.options.channel
    intervals = compute_unit_intervals(units, sample_rate)
    for recording in shard.recordings:
        if not recording.is_unsegmented:
            segments = read_utterances_with_intervals(recording, sample_rate, channel, Counter())
            intervals |= {name: segment_intervals for name, _, segment_intervals in segments}
    return {
        name: UtteranceMetadata(intervals=intervals[name], envelope=compute_envelope_fingerprint(samples, sample_rate))
        for unit in units
        for name, samples in unit.split_sentence_samples().items()
    }


def _sample_speaker(
    ratio: Floats | None, seed: int, shard: SpeakerShard, units: list[SamplingUnit]
) -> tuple[list[tuple[str, Floats, Ints]], dict[str, UtteranceMetadata]]:
    """Return the id, features and class indices of each sentence of `units` that has frames, and the metadata."""
    utterances = []
    for unit in units:
        frames = unit.sample_frames(ratio, create_rng(unit.name, seed))
        boundaries = np.searchsorted(frames.starts, list(unit.sentence_offsets.values())[1:])
        features = np.split(shard.options.front_end.compute_statics(unit.samples, frames.starts), boundaries)
        sentences = zip(unit.sentence_offsets, features, np.split(frames.class_indices, boundaries), strict=True)
        utterances += [(name, matrix, indices) for name, matrix, indices in sentences if len(matrix)]
    return utterances, _compute_metadata(shard, units)


def _write_frames(options: SampleFramesOptions, audio: LabeledAudio, ratio: Floats | None, output: Output) -> str:
    front_end, class_names = options.audio.front_end, options.audio.classes.names
    class_indices: dict[str, Floats] = {}
    metadata: dict[str, UtteranceMetadata] = {}

    def iter_features() -> Iterator[tuple[str, Floats]]:
        sample_speaker, jobs = partial(_sample_speaker, ratio, options.seed), options.jobs.bind_output(output)
        for utterances, speaker_metadata in audio.map_speakers(
            sample_speaker, jobs, "sampling", pooled=options.per_speaker
        ):
            metadata.update(speaker_metadata)
            for utterance, features, indices in utterances:
                class_indices[utterance] = indices.astype(np.float32)
                yield utterance, features

    frame_counts = write_features(output, FeatureSpec.from_extractor(front_end), iter_features(), metadata)
    if not frame_counts:
        raise InputError(
            f"{audio.ctm}: expected a phone that has a class and lasts at least {front_end.frame_length:g} ms, "
            "got none. Check its times."
        )
    write_indexed_archive(output, FRAME_CLASSES, class_indices.items())
    write_rows(output.stage("classes.txt"), ((name, index) for index, name in enumerate(class_names)))
    config_rows = ((format_flag(name), str(value).lower()) for name, value in asdict(front_end).items())
    write_rows(output.stage("front_end.conf"), config_rows, "=")
    empty_utterances = [utterance for utterance in audio.data.utt2spk if utterance not in frame_counts]
    if empty_utterances:
        log.warning("%s have no frames, and are listed in no_speech", format_names(empty_utterances))
    audio.data.copy_to(output, frame_counts, empty_utterances)
    write_frame_shift(output, front_end)

    counts = np.bincount(np.concatenate(list(class_indices.values())).astype(int), minlength=len(class_names))
    proportions = (f"{name} {count / counts.sum():.1%}" for name, count in zip(class_names, counts, strict=True))
    return f"{len(frame_counts)} utterances, {counts.sum()} frames: {', '.join(proportions)}"


def sample_frames(options: SampleFramesOptions) -> str:
    audio = LabeledAudio.from_directory(options.data, options.audio, options.ctm)
    ratio = None if options.ratio == _GRID else read_ratio(options.ratio, options.audio.classes.names)
    # The proportions are recorded in place of their source, which may be a file or a pipe.
    recorded = options if ratio is None else replace(options, ratio=str(ratio.tolist()))
    output = create_audio_output(options.output_data, "sample_frames", recorded, [audio])
    return output.make(partial(_write_frames, options, audio, ratio, output))


if __name__ == "__main__":
    cli.run_command(sample_frames, SampleFramesOptions, __doc__, config=True)
