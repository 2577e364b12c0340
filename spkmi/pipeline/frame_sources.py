"""Frames with speaker and session labels, stored or in memory, so that commands and the API share one algorithm."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.information.scatter import find_run_starts, renumber_sessions
from spkmi.io import kaldi_scp
from spkmi.runtime.batches import make_batches
from spkmi.runtime.logging import log
from spkmi.storage.features import Features, load_frames
from spkmi.storage.undefined_values import load_arrays_with_nan, load_undefined_masks
lazy from spkmi.storage.vad import load_speech_masks

# The pair tables of a shard take megabytes, so counting its frames must take longer than summing the tables.
FRAMES_PER_HISTOGRAM_SHARD = 100_000
_SAMPLE_FRAME_COUNT = 4096


def open_modeling_features(data: Path) -> Features:
    """Open the features of `data` for a step that uses every frame, and warn if the directory has a VAD."""
    features = Features.open(data)
    if features.data.find_files("vad.scp"):
        log.warning("%s has a vad.scp, but this step uses every frame. Run normalize_feats to apply the VAD.", data)
    return features


def check_multiple_speakers(features: Features) -> None:
    if (count := len(set(features.data.utt2spk.values()))) < 2:
        raise InputError(f"{features.data.path / 'utt2spk'}: expected at least 2 speakers, got {count}")


class FrameShard(NamedTuple):
    """Consecutive frames for one job: a run of frames from each of some recordings."""

    load_frames: Callable[[], Floats]  # returns (frames, dim)
    recordings: Ints  # (runs,): the recording index of each run
    lengths: Ints  # (runs,), in frames


def _encode_labels(table: Mapping[str, str]) -> Ints:
    return np.unique(list(table.values()), return_inverse=True)[1]


def _load_shard_frames(
    entries: Sequence[kaldi_scp.Entry], transform: FeatureTransform, masked_sources: frozenset[str]
) -> Floats:
    if not masked_sources:
        return load_frames(entries, transform)
    return transform.transform_frames(np.concatenate(list(load_arrays_with_nan(entries, masked_sources))))


@dataclass(frozen=True, eq=False)
class StoredFrames:
    """The features of a data directory. A recording is an utterance."""

    name: str  # for messages
    recordings: list[kaldi_scp.Entry]
    speaker: Ints  # (recordings,)
    session: Ints | None  # (recordings,); no two speakers share an index
    transform: FeatureTransform
    vad: Mapping[str, kaldi_scp.Entry] | None = None
    masked_sources: frozenset[str] = frozenset()  # the archives whose undefined values the shards load as NaN

    @classmethod
    def from_features(cls, features: Features, transform: FeatureTransform, *, read_sessions: bool) -> StoredFrames:
        """Wrap `features` and `transform`, with their sessions if they have any and `read_sessions` is set."""
        speaker = _encode_labels(features.data.utt2spk)
        sessions = features.data.read_sessions() if read_sessions else {}
        session = renumber_sessions(speaker, _encode_labels(sessions)) if sessions else None
        return cls(str(features.data.path), features.entries, speaker, session, transform)

    @property
    def dim(self) -> int:
        return self.transform.output_spec.dim

    @property
    def lengths(self) -> Ints:
        return np.array([len(entry.rows) for entry in self.recordings])

    @property
    def has_undefined_values(self) -> bool:
        return bool(self.masked_sources)

    def mask_undefined(self, features: Features) -> StoredFrames:
        """Return a source whose shards have NaN, and not a fill value, for each undefined value of `features`."""
        return replace(self, masked_sources=features.masked_sources)

    def allow_outliers(self, max_fraction: float | None) -> StoredFrames:
        """Return a source that accepts utterances with up to `max_fraction` of outliers, or any if it is None."""
        limits = self.recordings[0].limits
        limits = None if limits is None or max_fraction is None else replace(limits, max_outlier_fraction=max_fraction)
        return replace(self, recordings=[entry._replace(limits=limits) for entry in self.recordings])

    def split_shards(self, frames_per_shard: int, run_overhead: int = 0) -> list[FrameShard]:
        """Split the frames into shards of about `frames_per_shard`. Each run counts as `run_overhead` more frames."""
        key_to_index = {entry.key: index for index, entry in enumerate(self.recordings)}
        runs = kaldi_scp.split_long_entries(self.recordings, frames_per_shard)
        return [
            FrameShard(
                partial(_load_shard_frames, batch, self.transform, self.masked_sources),
                np.array([key_to_index[run.key] for run in batch]),
                np.array([len(run.rows) for run in batch]),
            )
            for batch in make_batches(runs, lambda run: len(run.rows) + run_overhead, frames_per_shard)
        ]

    def load_segments(self, segments: Ints) -> Iterable[Floats]:
        """Load the frames of `segments`, whose rows are (recording, start frame, end frame)."""
        entries = self.recordings
        runs = [entries[index]._replace(rows=entries[index].rows[start:end]) for index, start, end in segments]
        return map(self.transform.transform_frames, kaldi_scp.load_arrays(runs))

    def load_frame_sample(self) -> Floats:
        """Load a few thousand frames from across the recordings, of shape (frames, dim)."""
        return self.transform.transform_frames(np.concatenate(kaldi_scp.sample_rows(self.recordings)))

    def load_speech_mask(self) -> Bools:
        """Load the mask of speech among the concatenated frames. Speech needs a defined value, and the VAD if any."""
        is_speech = np.ones(self.lengths.sum(), bool)
        if self.vad is not None:
            is_speech &= np.concatenate(list(load_speech_masks([self.vad[entry.key] for entry in self.recordings])))
        if self.masked_sources:
            masks = load_undefined_masks(self.recordings, self.masked_sources)
            is_speech &= np.concatenate([~mask.all(axis=1) for mask in masks])
        return is_speech


@dataclass(frozen=True, eq=False)
class ArrayFrames:
    """Recordings in memory, with the interface of StoredFrames."""

    name: str
    recordings: list[Floats] | Floats  # each (frames, dim); the rows of a matrix are one array of shape (rows, 1, dim)
    speaker: Ints
    session: Ints | None = None

    @property
    def dim(self) -> int:
        return int(self.recordings[0].shape[1])

    @property
    def lengths(self) -> Ints:
        if isinstance(self.recordings, list):
            return np.array(list(map(len, self.recordings)))
        return np.broadcast_to(1, len(self.recordings))

    @property
    def has_undefined_values(self) -> bool:
        return bool(np.isnan(_concatenate_frames(self.recordings)).any())

    def group_rows(self) -> ArrayFrames:
        """Treat the rows of a matrix as frames, and make a recording of each session or else of each speaker."""
        if isinstance(self.recordings, list):
            return self
        groups = self.speaker if self.session is None else self.session
        order = np.argsort(groups, kind="stable")
        starts = find_run_starts(groups[order])
        recordings = np.split(self.recordings[order, 0], starts[1:])
        return replace(select_recordings(self, order[starts]), recordings=recordings)

    def split_shards(self, frames_per_shard: int, run_overhead: int = 0) -> list[FrameShard]:
        """Ignore the sizes, which limit what a job reads from disk, and split only a very large set of recordings."""
        indices, lengths, size = np.arange(len(self.recordings)), self.lengths, FRAMES_PER_HISTOGRAM_SHARD
        return [
            FrameShard(partial(_concatenate_frames, self.recordings[batch]), indices[batch], lengths[batch])
            for batch in (slice(start, start + size) for start in range(0, len(indices), size))
        ]

    def load_segments(self, segments: Ints) -> Iterable[Floats]:
        return (self.recordings[index][start:end] for index, start, end in segments.tolist())

    def load_frame_sample(self) -> Floats:
        frames = _concatenate_frames(self.recordings)
        sample = frames[:: len(frames) // _SAMPLE_FRAME_COUNT + 1].copy()
        for values in (values for values in sample.T if np.isnan(values).any()):
            values[:] = np.resize(values[~np.isnan(values)], len(values))  # repeats the defined values
        return sample

    def load_speech_mask(self) -> Bools:
        return ~np.isnan(_concatenate_frames(self.recordings)).all(axis=1)


FrameSource = StoredFrames | ArrayFrames


def _concatenate_frames(recordings: list[Floats] | Floats) -> Floats:
    return np.concatenate(recordings) if isinstance(recordings, list) else recordings[:, 0]


def select_recordings[Source: FrameSource](source: Source, indices: Ints) -> Source:
    """Return `source` with only the recordings at `indices`, in that order."""
    recordings: Any = [source.recordings[index] for index in indices]
    session = None if source.session is None else source.session[indices]
    return replace(source, recordings=recordings, speaker=source.speaker[indices], session=session)
