"""The features of a data directory.

The `FeatureSpec` is stored next to the archive, and not in the data directory. It therefore stays with the features
through Kaldi's subset, split and combine scripts, and it never describes a feats.scp that another program has replaced.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError, ShardError, raise_problems
from spkmi.frontend.extractor import FeatureExtractor
from spkmi.frontend.feature_limits import FeatureLimits
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.io import kaldi_scp
from spkmi.io.pipes import is_pipe
from spkmi.io.spool import Rows
from spkmi.io.text_tables import read_rows, write_rows
from spkmi.runtime.checksums import compute_checksum, get_file_version, has_checksum
from spkmi.runtime.jobs import MAX_UTTERANCES_FOR_THREADS
from spkmi.runtime.output import Output
from spkmi.storage.archives import get_archive_metadata_path, write_indexed_archive
from spkmi.storage.audio_intervals import AudioInterval, read_source_intervals
from spkmi.storage.data_directory import FEATURE_NAMES, FRAME_SHIFT, NO_SPEECH, UTT2SESSION, DataDir, group_by_speaker
from spkmi.storage.fingerprints import (
    UtteranceMetadata,
    get_utterance_metadata_path,
    read_utterance_metadata,
    write_utterance_metadata,
)
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

# Small enough to distribute a small data set over the cores, and large enough that summing the shards is negligible.
FRAMES_PER_SHARD = 1 << 14
FRAMES_PER_SCORING_SHARD = 2048
# Kaldi's default, which is assumed for another program's features.
_DEFAULT_FRAME_SHIFT_SECONDS = 0.01


@dataclass(frozen=True)
class Features:
    """The feats.scp of a data directory. Each property reads what it needs on first use."""

    data: DataDir

    @classmethod
    def open(cls, path: Path) -> Features:
        return cls(DataDir.open(path))

    @property
    def script_path(self) -> Path:
        return self.data.path / "feats.scp"

    @cached_property
    def _table(self) -> dict[str, str]:
        return self.data.read_utterance_table("feats.scp")

    @cached_property
    def archives(self) -> list[Path]:
        return kaldi_scp.list_archives(self._table)

    def tables(self) -> list[Path]:
        """List the files other than `archives` that these features depend on, as inputs for an `Output`."""
        metadata_paths = [
            path
            for archive in self.archives
            for path in (
                get_archive_metadata_path(archive),
                get_utterance_metadata_path(archive),
                get_undefined_mask_path(archive),
            )
            if path.is_file()
        ]
        return [*self.data.find_files("feats.scp", "utt2spk", NO_SPEECH, UTT2SESSION, FEATURE_NAMES), *metadata_paths]

    @cached_property
    def entries(self) -> list[kaldi_scp.Entry]:
        """The entry of each utterance, with the limits by which loading it rejects outliers."""
        entries = kaldi_scp.scan_entries(self._table, self.script_path)
        _validate_shapes(entries, self.script_path)
        max_frame_count = max(len(entry.rows) for entry in entries)
        if max_frame_count == 1 and all(map(_read_stored_spec, {entry.source for entry in entries})):
            return entries  # import_feats has clipped the outliers of these vectors
        if not (sample := kaldi_scp.sample_rows(entries)):
            return entries
        limits = FeatureLimits.from_frames(np.concatenate(sample), max_frame_count)
        return [kaldi_scp.Entry(*entry[:-1], limits) for entry in entries]  # faster than _replace

    @property
    def has_many_utterances(self) -> bool:
        return len(self.entries) > MAX_UTTERANCES_FOR_THREADS

    @property
    def frame_shift_seconds(self) -> float:
        front_end = self.spec.front_end
        return front_end.shift_samples / front_end.sample_rate if front_end else read_frame_shift(self.data)

    @property
    def frame_count(self) -> int:
        return sum(len(entry.rows) for entry in self.entries)

    @cached_property
    def _stored_specs(self) -> dict[str, FeatureSpec | None]:
        """The stored spec of each archive."""
        return {source: _read_stored_spec(source) for source in dict.fromkeys(entry.source for entry in self.entries)}

    @cached_property
    def masked_sources(self) -> frozenset[str]:
        return find_masked_sources(self.entries)

    @cached_property
    def spec(self) -> FeatureSpec:
        """The spec that all entries share."""
        sources = {}  # for each spec that an entry has after its column range, one archive that has it
        for source, columns in dict.fromkeys((entry.source, entry.columns or range(0)) for entry in self.entries):
            spec = self._stored_specs[source] or FeatureSpec.from_dim(columns.stop)
            sources[spec if len(columns) == spec.dim else FeatureTransform(spec, tuple(columns)).output_spec] = source
        first_spec, *other_specs = sorted(sources, key=lambda spec: spec.front_end is None)
        for other_spec in other_specs:
            if conflict := first_spec.find_conflict(other_spec) or first_spec.find_vad_conflict(other_spec):
                raise InputError(
                    f"{self.script_path} mixes {sources[first_spec]} with {sources[other_spec]} ({conflict}). "
                    "Use one front end for all utterances."
                )
        return apply_feature_names(first_spec, self.data.path)

    @cached_property
    def entries_with_unknown_normalization(self) -> list[kaldi_scp.Entry]:
        known_sources = {source for source, spec in self._stored_specs.items() if spec and spec.is_normalization_known}
        return [entry for entry in self.entries if entry.source not in known_sources]

    @cached_property
    def utterance_metadata(self) -> dict[str, UtteranceMetadata]:
        """The metadata of each utterance. If none is stored, its rows in the archive and its segment identify it."""
        stored = {
            source: read_utterance_metadata(Path(source)) if spec else {} for source, spec in self._stored_specs.items()
        }
        versions = {
            source: get_file_version(Path(source)) for source in stored if not (stored[source] or is_pipe(source))
        }
        segment_intervals = read_source_intervals(self.data) if versions and self.data.find_files("segments") else {}
        metadata = {}
        for entry in self.entries:
            if record_metadata := stored[entry.source].get(entry.offset):
                metadata[entry.key] = record_metadata.select_rows(entry.rows)
                continue
            row_interval = AudioInterval.from_location(
                f"{versions.get(entry.source) or entry.source}:{entry.offset}",
                entry.rows.start * _DEFAULT_FRAME_SHIFT_SECONDS,
                entry.rows.stop * _DEFAULT_FRAME_SHIFT_SECONDS,
            )
            metadata[entry.key] = UtteranceMetadata(
                len(entry.rows), (row_interval, *segment_intervals.get(entry.key, ()))
            )
        return metadata

    def make_output(self, output: Output, build: Callable[[], str]) -> str:
        """Call `output.make(build)`. If that fails on one invalid record, report all invalid records."""
        try:
            return output.make(build)
        except ShardError:
            if len(problems := kaldi_scp.find_load_errors(self.entries)) > 1:
                raise_problems(problems, self.script_path)
            raise

    def shards(self, frames: int = FRAMES_PER_SHARD) -> list[list[kaldi_scp.Entry]]:
        """Group complete utterances into shards of about `frames` frames."""
        return kaldi_scp.make_shards(self.entries, frames)

    def group_entries_by_speaker(self) -> dict[str, list[kaldi_scp.Entry]]:
        entries = {entry.key: entry for entry in self.entries}
        spk2utt = group_by_speaker(self.data.utt2spk)
        return {speaker: [entries[utterance] for utterance in utterances] for speaker, utterances in spk2utt.items()}

    def make_speaker_shards(self) -> dict[str, list[list[kaldi_scp.Entry]]]:
        """Return the shards of each speaker's utterances."""
        return {
            speaker: kaldi_scp.make_shards(entries, FRAMES_PER_SHARD)
            for speaker, entries in self.group_entries_by_speaker().items()
        }


def get_undefined_mask_path(archive: Path | str) -> Path:
    """Return the path of the mask of `archive`, which undefined_values.py describes."""
    return Path(f"{archive}.undefined")


def find_masked_sources(entries: Iterable[kaldi_scp.Entry]) -> frozenset[str]:
    """Return the archives of `entries` that have a mask of undefined values for their current content."""
    sources = {entry.source for entry in entries if not is_pipe(entry.source)}
    return frozenset(
        source for source in sources if get_undefined_mask_path(source).is_file() and _read_stored_spec(source)
    )


def _validate_shapes(entries: Sequence[kaldi_scp.Entry], script_path: Path) -> None:
    """Raise InputError unless all `entries` of `script_path` are non-empty matrices with one column count."""
    column_counts = {entry.key: len(entry.columns or ()) for entry in entries if entry.rows}
    expected_count = Counter(column_counts.values()).most_common(1)[0][0] if column_counts else 0
    if expected_count == 0:
        raise InputError(f"{script_path} refers to no feature matrices. Run make_feats, or import_feats for vectors.")
    problems = [f"utterance {entry.key} has no frames. Remove it." for entry in entries if not entry.rows]
    problems += [
        f"utterance {key}: expected {expected_count} columns, as in the other utterances, got {column_count}. "
        "Use one front end for all."
        for key, column_count in column_counts.items()
        if column_count != expected_count
    ]
    raise_problems(problems, script_path)


def _read_stored_spec(source: str) -> FeatureSpec | None:
    """Return the spec that is stored with the archive `source`, or None if there is none for its current content."""
    path = get_archive_metadata_path(source)
    if is_pipe(source) or not path.is_file():
        return None
    spec, recorded_checksum = read_versioned_json(
        path, lambda content: (FeatureSpec.from_json(content), content["archive"])
    )
    return spec if has_checksum(Path(source), recorded_checksum) else None


def load_frames(entries: Sequence[kaldi_scp.Entry], transform: FeatureTransform) -> Floats:
    """Return the frames of `entries` after `transform`, as one matrix."""
    return transform.transform_frames(kaldi_scp.load_concatenated(entries))


def write_features(
    output: Output,
    spec: FeatureSpec,
    records: Iterable[tuple[str, Rows]],
    metadata: Mapping[str, UtteranceMetadata],
    *,
    compress: bool = False,
    extra_metadata: Mapping[str, Any] = frozendict(),
) -> dict[str, int]:
    """Write `records` to feats.ark and feats.scp of `output`, with `spec`. Return each utterance's frame count.

    `metadata` is read after the last record, so the generator of `records` may fill it. `extra_metadata` is stored
    in the same JSON file as `spec`.
    """
    archive = Path("feats.ark")
    # Staging these first reports an overwrite conflict before any features are computed.
    spec_path, frame_counts_path = output.stage(get_archive_metadata_path(archive).name), output.stage("utt2num_frames")
    metadata_path = output.stage(get_utterance_metadata_path(archive).name)
    index = write_indexed_archive(output, archive.stem, records, compress=compress)
    identity = {
        "archive": compute_checksum(output.stage(archive.name)),
        "path": str(output.directory.resolve() / archive),
    }
    write_versioned_json(spec_path, {**spec.to_json(), **extra_metadata, **identity})
    metadata_by_offset = {
        offset: UtteranceMetadata(frame_count, *metadata[key][1:]) for key, (offset, frame_count) in index.items()
    }
    write_utterance_metadata(metadata_path, metadata_by_offset)
    frame_counts = {key: frame_count for key, (_, frame_count) in index.items()}
    write_rows(frame_counts_path, frame_counts.items())
    return frame_counts


def read_frame_shift(data: DataDir) -> float:
    """Return the frame shift in seconds from the frame_shift file of `data`, or Kaldi's default without one."""
    return read_declared_frame_shift(data.path) or _DEFAULT_FRAME_SHIFT_SECONDS


def read_declared_frame_shift(directory: Path) -> float | None:
    """Return the frame shift in seconds from the frame_shift file of `directory`, or None without one."""
    for row in read_rows(directory / FRAME_SHIFT) if (directory / FRAME_SHIFT).is_file() else ():
        with suppress(ValueError):
            if 0 < (seconds := float(row.fields[0])) < 1:
                return seconds
        raise row.make_error("is not a frame shift. Expected seconds between 0 and 1, such as 0.01.")
    return None


def write_frame_shift(output: Output, extractor: FeatureExtractor) -> None:
    write_rows(output.stage(FRAME_SHIFT), [[extractor.shift_samples / extractor.sample_rate]])


def apply_feature_names(spec: FeatureSpec, directory: Path) -> FeatureSpec:
    """Return `spec` with the column names and groups in the feature_names of `directory`, if that file exists."""
    path = directory / FEATURE_NAMES
    if not path.is_file():
        return spec
    groups: dict[str, str] = {}
    for row in read_rows(path):
        name, *group_words = row.fields
        if name in groups:
            raise row.make_error("repeats a name. Expected lines of 'name [group]', with no space in the name.")
        groups[name] = " ".join(group_words)
    if len(groups) != spec.dim:
        raise InputError(f"{path} names {len(groups)} columns, but the features have {spec.dim}. Give each one line.")
    return replace(spec, names=tuple(groups), groups=tuple(groups.values()))


def write_feature_names(output: Output, spec: FeatureSpec) -> None:
    write_rows(output.stage(FEATURE_NAMES), (filter(None, row) for row in zip(spec.names, spec.groups, strict=True)))
