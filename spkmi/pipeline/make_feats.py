"""The make_feats step, and augmented copies of its output for fit_sessions and score_trials."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.dsp.augmentation import Augmentation
from spkmi.dsp.envelope_fingerprint import compute_envelope_fingerprint
from spkmi.errors import InputError, format_names, raise_problems
from spkmi.frontend.extractor import ENERGY_COLUMN, EXTRACTORS, FeatureExtractor
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.frontend.normalization import NORMALIZATION_METHODS
from spkmi.frontend.vad import VadOptions
from spkmi.io import kaldi_scp
from spkmi.io.audio import AudioSource
from spkmi.io.spool import Rows, Spool, slice_rows
from spkmi.io.wav_scp import list_audio_filenames
from spkmi.pipeline.feature_extraction import Waveform, extract_features
from spkmi.runtime.checksums import compute_checksum
from spkmi.runtime.jobs import MAX_UTTERANCES_FOR_THREADS, Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import (
    CommandOptions,
    argument,
    channel_option,
    jobs_option,
    option_group,
    option_variants,
    overwrite_option,
    skip_bad_option,
)
from spkmi.runtime.output import Output
from spkmi.runtime.provenance import format_media_path
from spkmi.settings import Settings, option
from spkmi.storage.archives import get_archive_metadata_path
from spkmi.storage.audio_intervals import AudioIntervals
from spkmi.storage.data_directory import FRAME_SHIFT, DataDir, Recording
from spkmi.storage.features import Features, write_features, write_frame_shift
from spkmi.storage.fingerprints import UtteranceMetadata
from spkmi.storage.recordings import read_utterances_with_intervals, shard_recordings
from spkmi.storage.versioned_json import read_versioned_json

# The key of `ExtractionSettings` in the description beside an archive.
_EXTRACTION_KEY = "extraction"
# A third of the utterances keep their speed under `random_speed`, so a few of them could not reveal that setting.
_PROBE_UTTERANCE_COUNT = 12
_PROBE_CHANNELS = (None, 0, 1)
_PROBE_TOLERANCE = 0.02  # above the error of compression
_MAX_FRAMES_IN_MEMORY = 1 << 18  # for each shard


@dataclass(frozen=True)
class ExtractionSettings(Settings):
    """The settings of make_feats that a `FeatureSpec` omits, because they do not change the meaning of a column."""

    augmentation: Augmentation = option_group(Augmentation)
    compress: bool = option(False, "store two bytes for each value, in a format that Kaldi reads")
    channel: int | None = channel_option()
    skip_bad: bool = skip_bad_option()

    @classmethod
    def from_description(cls, description: dict[str, Any]) -> ExtractionSettings | None:
        """Return the settings in the `description` of an archive, or None if it has none."""
        content = description.get(_EXTRACTION_KEY)
        return replace(cls(**content), augmentation=Augmentation(**content["augmentation"])) if content else None


@dataclass(frozen=True, kw_only=True)
class MakeFeatsOptions(CommandOptions):
    data: Path = argument("data directory with wav.scp and utt2spk")
    out_data: Path = argument("output data directory; it may be <data>")
    extractor: FeatureExtractor = option_variants(EXTRACTORS, "type of front end")
    normalization: str | None = option(
        None,
        "also run compute_vad and normalize_feats, and write only their result",
        choices=tuple(NORMALIZATION_METHODS),
    )
    vad: VadOptions = option_group(VadOptions)
    extraction: ExtractionSettings = option_group(ExtractionSettings)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.vad != VadOptions() and not self.normalization:
            raise InputError(f"`deviations` {self.vad.deviations:g} requires `normalization`, which enables the VAD")
        if self.normalization and ENERGY_COLUMN not in self.extractor.column_names:
            raise InputError(
                f"the VAD of `normalization` requires the log-energy column {ENERGY_COLUMN}, got "
                f"{format_names(self.extractor.column_names)}. Set `use_energy` to true."
            )

    @property
    def spec(self) -> FeatureSpec:
        return FeatureSpec.from_extractor(self.extractor, self.vad if self.normalization else None, self.normalization)


@dataclass
class _ExtractionReport:
    """The results of extraction other than the features."""

    metadata: dict[str, UtteranceMetadata] = field(default_factory=dict)  # by utterance
    errors: dict[str, str] = field(default_factory=dict)  # by utterance
    removed_disturbances: dict[str, list[str]] = field(default_factory=dict)  # by utterance
    sample_rate_counts: Counter[int] = field(default_factory=Counter)
    audio_checksums: dict[str, str | None] = field(default_factory=dict)  # by path

    def add_shard(self, shard: _ExtractionReport) -> None:
        for item in fields(self):
            getattr(self, item.name).update(getattr(shard, item.name))


def _extract_shard(
    spec: FeatureSpec, extractor: FeatureExtractor, settings: ExtractionSettings, recordings: Sequence[Recording]
) -> tuple[list[tuple[str, Rows]], _ExtractionReport]:
    """Return the features of the utterances of `recordings` that have any frames, and the report on all of them."""
    report, sample_rate = _ExtractionReport(), extractor.sample_rate
    intervals: dict[str, AudioIntervals] = {}

    def read_waveforms() -> Iterator[Waveform]:
        for recording in recordings:
            utterances = read_utterances_with_intervals(
                recording, sample_rate, settings.channel, report.sample_rate_counts
            )
            for utterance, samples, utterance_intervals in utterances:
                if isinstance(samples, InputError):
                    report.errors[utterance] = f"utterance {utterance}: {samples}"
                else:
                    intervals[utterance] = utterance_intervals
                    yield Waveform(AudioSource(samples, sample_rate), utterance)

    records, spool, frame_count = [], Spool(), 0
    for waveform, frames, _ in extract_features(read_waveforms(), spec, settings.augmentation):
        fingerprint = compute_envelope_fingerprint(waveform.get_samples(extractor), sample_rate)
        report.metadata[waveform.name] = UtteranceMetadata(intervals=intervals[waveform.name], envelope=fingerprint)
        if waveform.removed_disturbances:
            report.removed_disturbances[waveform.name] = sorted(waveform.removed_disturbances)
        frame_count += len(frames)
        if frame_count > _MAX_FRAMES_IN_MEMORY and not waveform.is_long:  # many segments of a long recording
            spool.append(frames[:])
            frames = slice_rows(spool, len(spool) - len(frames), len(spool))
        if len(frames):
            records.append((waveform.name, frames))
    for path in map(format_media_path, _list_audio_names(recordings)):
        with suppress(OSError):
            report.audio_checksums[path] = compute_checksum(path)
    return records, report


def _list_audio_names(recordings: Sequence[Recording]) -> Iterator[str]:
    return (name for recording in recordings for name in list_audio_filenames(recording.source))


def _generate_records(
    options: MakeFeatsOptions, recordings: list[Recording], output: Output, report: _ExtractionReport
) -> Iterator[tuple[str, Rows]]:
    """Yield the id and the features of each utterance of `recordings`, and fill `report`."""
    extract = partial(_extract_shard, options.spec, options.extractor, options.extraction)
    jobs, holds_gil = options.jobs.bind_output(output), len(recordings) > MAX_UTTERANCES_FOR_THREADS
    for records, shard_report in jobs.map(extract, shard_recordings(recordings), "features", holds_gil=holds_gil):
        report.add_shard(shard_report)
        output.add_media_checksums(shard_report.audio_checksums)
        yield from records


def _format_summary(
    options: MakeFeatsOptions, frame_counts: dict[str, int], report: _ExtractionReport, omitted_count: int
) -> str:
    summary = f"{len(frame_counts)} utterances, {sum(frame_counts.values())} frames of {options.spec.dim} features"
    for sample_rate in sorted(report.sample_rate_counts.keys() - {options.extractor.sample_rate}):
        summary += f"; resampled {report.sample_rate_counts[sample_rate]} recordings from {sample_rate} Hz"
    if counts := Counter(chain.from_iterable(report.removed_disturbances.values())):
        summary += "; removed " + ", ".join(f"{name} from {count}" for name, count in sorted(counts.items()))
    reason = "without speech" if options.normalization else "shorter than a frame"
    return summary + (f"; {omitted_count} unreadable or {reason}" if omitted_count else "")


def _write_output(options: MakeFeatsOptions, data: DataDir, recordings: list[Recording], output: Output) -> str:
    report, settings = _ExtractionReport(), options.extraction
    records = _generate_records(options, recordings, output, report)
    stored_settings = {_EXTRACTION_KEY: asdict(settings)}
    frame_counts = write_features(
        output, options.spec, records, report.metadata, compress=settings.compress, extra_metadata=stored_settings
    )
    if not settings.skip_bad or not frame_counts:
        raise_problems(list(report.errors.values()), options.data / "wav.scp")
    for error in report.errors.values():
        log.warning("skipped %s", error)
    if not frame_counts:
        requirement = "has speech" if options.normalization else "is as long as one frame"
        raise InputError(f"no utterance of {options.data} {requirement}. Check the audio and segments.")
    omitted = [utterance for utterance in data.utt2spk if utterance not in frame_counts]
    if options.out_data.resolve() != options.data.resolve():
        data.copy_to(output, frame_counts, omitted)
    elif omitted:
        raise InputError(f"`out_data` must differ from {options.data}, because {format_names(omitted)} gave no frames")
    write_frame_shift(output, options.extractor)
    for utterance, disturbances in report.removed_disturbances.items():
        log.info("removed %s from utterance %s", ", ".join(disturbances), utterance)
    return _format_summary(options, frame_counts, report, len(omitted))


def make_feats(options: MakeFeatsOptions) -> str:
    data = DataDir.open(options.data)
    recordings = data.read_recordings()
    tables = [path for path in data.list_tables() if path.name != FRAME_SHIFT]  # an output of this step
    replaced_step = "normalize_feats" if options.normalization else ""
    audio = _list_audio_names(recordings)
    output = Output(options.out_data, "make_feats", options, tables, audio, superseded_step=replaced_step)
    return output.make(partial(_write_output, options, data, recordings, output))


def list_audio_files(data: DataDir) -> list[Path]:
    return list(map(Path, _list_audio_names(data.read_recordings())))


def _infer_settings(features: Features, extractor: FeatureExtractor) -> ExtractionSettings | None:
    """Return the settings that reproduce a sample of `features` from their audio, if any do."""
    recordings = {
        segment.utterance: recording._replace(segments=[segment])
        for recording in features.data.read_recordings()
        for segment in recording.segments
    }
    spec = FeatureSpec.from_extractor(extractor, features.spec.vad, str(features.spec.normalized))

    def is_reproduced(entry: kaldi_scp.Entry, settings: ExtractionSettings) -> bool:
        records, _ = _extract_shard(spec, extractor, settings, [recordings[entry.key]])
        (expected,) = kaldi_scp.load_arrays([entry])
        return any(
            len(actual) == len(expected) and np.allclose(actual[:], expected, atol=_PROBE_TOLERANCE)
            for _, actual in records
        )

    entries = features.entries
    # An archive takes two bytes for a value if it is compressed, and otherwise four.
    compress = sum(entry.end_offset - entry.offset for entry in entries) < 3 * features.frame_count * spec.dim
    for channel, flags in product(_PROBE_CHANNELS, product((False, True), repeat=len(fields(Augmentation)))):
        settings = ExtractionSettings(Augmentation(*flags), compress, channel)
        if all(is_reproduced(entry, settings) for entry in entries[:: max(len(entries) // _PROBE_UTTERANCE_COUNT, 1)]):
            return settings
    return None


def _load_extraction_settings(features: Features, extractor: FeatureExtractor) -> ExtractionSettings | None:
    """Return the settings with which `extractor` made `features`, or None if no single set of them did.

    They are inferred for the outputs of spkmi 0.1 and of normalize_feats, which store none.
    """
    if features.spec.dim != len(extractor.column_names) or features.entries_with_unknown_normalization:
        return None
    paths = map(get_archive_metadata_path, features.archives)
    stored = {read_versioned_json(path, ExtractionSettings.from_description) for path in paths}
    if None in stored:
        return _infer_settings(features, extractor)
    return stored.pop() if len(stored) == 1 else None


def extract_augmented_features(
    features: Features, augmentation: Augmentation, output_directory: Path, jobs: Jobs
) -> Features:
    """Extract the normalised speech `features` again from their audio with `augmentation`, into `output_directory`."""
    spec, extractor = features.spec, features.spec.front_end
    if not (extractor and spec.vad and (settings := _load_extraction_settings(features, extractor))):
        raise InputError(
            f"{features.data.path}: augmentation requires features that can be reproduced from their audio. "
            "Create them with one run of make_feats --normalization."
        )
    options = MakeFeatsOptions(
        data=features.data.path,
        out_data=output_directory,
        extractor=extractor,
        normalization=str(spec.normalized),
        vad=spec.vad,
        extraction=replace(settings, augmentation=settings.augmentation.combine_with(augmentation)),
        jobs=jobs,
    )
    log.info("augmented copy: %s", make_feats(options))
    return Features.open(output_directory)
