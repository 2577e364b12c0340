"""Segments of background speech: the impostor cohort of score normalisation, and the training data of NAP."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.backend.interface import AnyBackend
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.io import kaldi_scp
from spkmi.runtime.jobs import Jobs
from spkmi.settings import Settings, option
from spkmi.storage.features import FRAMES_PER_SHARD, Features
from spkmi.storage.models import BackendDirectory
from spkmi.validation.compatibility import get_validated_transform

_MIN_SEGMENT_FRAMES = 600
# Segments are selected in batches, so that a selected speaker has several.
_SEGMENTS_PER_BATCH = 4


@dataclass(frozen=True)
class CohortOptions(Settings):
    num_pieces: int = option(
        1000,
        f"maximum number of cohort segments; utterances are split, down to {_MIN_SEGMENT_FRAMES} frames",
        minimum=_SEGMENTS_PER_BATCH,
        maximum=3000,
    )


def _split_entry(entry: kaldi_scp.Entry, segment_frames: float) -> list[kaldi_scp.Entry]:
    """Split `entry` into nearly equal segments of about `segment_frames` frames."""
    frame_count = len(entry.rows)
    segment_count = max(1, round(frame_count / segment_frames))
    return [
        entry._replace(
            rows=entry.rows[frame_count * index // segment_count : frame_count * (index + 1) // segment_count]
        )
        for index in range(segment_count)
    ]


def _interleave_sessions(
    segments: list[kaldi_scp.Entry], utt2spk: Mapping[str, str], utt2session: Mapping[str, str]
) -> list[kaldi_scp.Entry]:
    """Sort `segments` by speaker and spread each session evenly among the others, so that a batch spans sessions."""
    segments_by_session: dict[tuple[str, str], list[kaldi_scp.Entry]] = {}
    for segment in segments:
        segments_by_session.setdefault((utt2spk[segment.key], utt2session.get(segment.key, "")), []).append(segment)
    keyed_segments = [
        ((speaker, (index + 0.5) / len(session_segments)), segment)
        for (speaker, _), session_segments in segments_by_session.items()
        for index, segment in enumerate(session_segments)
    ]
    return [segment for _, segment in sorted(keyed_segments, key=itemgetter(0))]


def _enroll_shard(backend: AnyBackend, transform: FeatureTransform, entries: list[kaldi_scp.Entry]) -> list[Floats]:
    return [backend.compute_model([transform.transform_frames(frames)]) for frames in kaldi_scp.load_arrays(entries)]


class Cohort(NamedTuple):
    segments: list[kaldi_scp.Entry]
    speakers: list[str]  # of each segment
    transform: FeatureTransform

    @classmethod
    def from_features(cls, features: Features, directory: BackendDirectory, max_size: int) -> Cohort:
        """Select at most `max_size` segments of `features`, which must suit the backend of `directory`."""
        utt2spk, segment_frames = features.data.utt2spk, max(_MIN_SEGMENT_FRAMES, features.frame_count / max_size)
        entries = sorted(features.entries, key=lambda entry: utt2spk[entry.key])
        segments = [segment for entry in entries for segment in _split_entry(entry, segment_frames)]
        if len(segments) > max_size:
            segments = _interleave_sessions(segments, utt2spk, features.data.read_sessions())
            starts = np.linspace(0, len(segments), max_size // _SEGMENTS_PER_BATCH, endpoint=False).astype(int)
            segments = [segment for start in starts for segment in segments[start : start + _SEGMENTS_PER_BATCH]]
        transform = get_validated_transform(
            directory.transform, directory.backend.feature_distribution, features, directory.path
        )
        return cls(segments, [utt2spk[segment.key] for segment in segments], transform)

    @property
    def size(self) -> int:
        return len(self.segments)

    @property
    def names(self) -> list[str]:
        return [f"{segment.key}[{segment.rows[0]}:{segment.rows[-1]}]" for segment in self.segments]

    def enroll_segments(self, backend: AnyBackend, jobs: Jobs) -> Iterator[Floats]:
        """Yield the model that `backend` computes for each segment."""
        shards = kaldi_scp.make_shards(self.segments, FRAMES_PER_SHARD)
        return chain.from_iterable(jobs.map(partial(_enroll_shard, backend, self.transform), shards, "cohort models"))
