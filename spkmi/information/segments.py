"""Samples of continuous speech: the recordings to use, their segments, and the statistics of a segment."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.gmm.column_moments import compute_quantile_fences
from spkmi.information.cross_validation import MIN_SPEAKER_COUNT
from spkmi.information.sampling import MAX_SAMPLE_COUNT, SampleSet, SessionLayout, draw_balanced_subset
from spkmi.information.scatter import find_run_starts, select_multi_session

_MAX_RECORDING_COUNT = 40_000
# If sessions are unknown, each speaker's recordings are split into this many pseudo-sessions.
_PSEUDO_SESSION_COUNT = 8
# The standard deviation of fewer frames is mostly noise.
_MIN_FRAMES_FOR_STD = 5
_MAX_FRAMES_PER_LEVEL = 200


@dataclass(frozen=True, eq=False)
class RecordingSubset:
    """The recordings on which information is measured, sorted by speaker and session."""

    indices: Ints  # (recordings,): into all recordings
    bounds: Ints  # (recordings + 1,), in concatenated frames
    speaker: Ints  # (recordings,)
    session: Ints | None

    @classmethod
    def from_labels(cls, lengths: Ints, speaker: Ints, session: Ints | None, seed: int) -> RecordingSubset:
        """Select among recordings of `lengths` frames. `session` is used only if enough speakers have two sessions."""
        if session is not None:
            order = select_multi_session(speaker, session)
        if session is None or len(np.unique(speaker[order])) < MIN_SPEAKER_COUNT:
            session, order = None, np.argsort(speaker, kind="stable")
        groups, rng = speaker if session is None else session, np.random.default_rng(seed)
        indices = order[draw_balanced_subset(speaker[order], groups[order], _MAX_RECORDING_COUNT, rng)]
        bounds = np.append(0, lengths[indices].cumsum())
        return cls(indices, bounds, speaker[indices], None if session is None else session[indices])

    def make_layout(self, pseudo_session_count: int) -> SessionLayout:
        """Return the layout of the sessions or, without them, of `pseudo_session_count` runs of recordings per speaker.

        The two halves of a speaker's only recording become two pseudo-sessions.
        """
        bounds = self.bounds
        if self.session is not None:
            starts = find_run_starts(self.session)
            return SessionLayout(np.append(bounds[starts], bounds[-1]), self.speaker[starts])
        pseudo_sessions = []
        for first, end in pairwise([*find_run_starts(self.speaker), len(self.speaker)]):
            runs = np.array_split(bounds[first:end], min(pseudo_session_count, end - first))
            offsets = [run[0] for run in runs] if runs[1:] else [bounds[first], (bounds[first] + bounds[end]) // 2]
            pseudo_sessions += [(offset, self.speaker[first]) for offset in offsets]
        starts, speakers = np.array(pseudo_sessions).T
        return SessionLayout(np.append(starts, bounds[-1]), speakers)

    def select_level_frames(self, is_speech: Bools) -> SampleSet:
        """Return a sample for each recording: evenly spaced frames where `is_speech` holds, or any if none does."""
        selections = []
        for start, end in pairwise(self.bounds):
            indices = start + np.flatnonzero(is_speech[start:end] | ~is_speech[start:end].any())
            selections.append(indices[:: len(indices) // _MAX_FRAMES_PER_LEVEL + 1])
        sizes = np.array(list(map(len, selections)))
        return SampleSet(self.speaker, np.arange(len(sizes)), np.concatenate(selections), sizes)

    def draw_segments(self, is_speech: Bools, max_size: int, seed: int) -> tuple[SampleSet, int]:
        """Draw segments from the frames where `is_speech` holds, and return them with their size in frames.

        The size is `max_size`, or less if most recordings or a quarter of the sessions have fewer speech frames.
        """
        layout, rng = self.make_layout(_PSEUDO_SESSION_COUNT), np.random.default_rng(seed)
        recording_sizes, session_sizes = (
            np.array([np.count_nonzero(is_speech[start:end]) for start, end in pairwise(bounds)])
            for bounds in (self.bounds, layout.bounds)
        )
        size = max(int(min(max_size, np.median(recording_sizes), np.quantile(session_sizes, 0.25))), 1)
        candidate_counts = session_sizes // size
        max_per_session = MAX_SAMPLE_COUNT // MIN_SPEAKER_COUNT
        session = np.arange(len(candidate_counts)).repeat(np.minimum(candidate_counts, max_per_session))
        session = session[layout.select_samples(session, MAX_SAMPLE_COUNT, rng)]
        frame_indices = [np.zeros(0, int)]
        for index, segment_count in zip(*np.unique(session, return_counts=True), strict=True):
            start, end = layout.bounds[index : index + 2]
            candidates = np.flatnonzero(is_speech[start:end])[: candidate_counts[index] * size].reshape(-1, size)
            frame_indices.append(start + candidates[rng.choice(len(candidates), segment_count, replace=False)].ravel())
        sizes = np.full(len(session), size)
        return SampleSet(layout.speaker[session], session, np.concatenate(frame_indices), sizes), size


class SegmentPooling(NamedTuple):
    """The reduction of a segment to each column's mean and, if it is long enough, standard deviation."""

    segment_size: int  # in frames
    lower_limit: Floats  # (dim,): outliers are clipped to the limits
    upper_limit: Floats
    center: Floats

    @classmethod
    def from_frames(cls, frame_sample: Floats, segment_size: int) -> SegmentPooling:
        """Take the limits and the centre from `frame_sample` (frames, dim)."""
        return cls(segment_size, *compute_quantile_fences(frame_sample), np.median(frame_sample, axis=0))

    @property
    def statistic_count(self) -> int:
        return 1 if self.segment_size < _MIN_FRAMES_FOR_STD else 2

    def compute_terms(self, frames: Floats) -> Floats:
        """Return the terms to average over a segment, of shape (frames, statistics × dim), for `frames`."""
        if self.statistic_count == 1:
            return frames - self.center
        clipped = frames.clip(self.lower_limit, self.upper_limit) - self.center
        return np.hstack([clipped, clipped * clipped])

    def compute_statistics(self, mean_terms: Floats) -> Floats:
        """Convert `mean_terms` (segments, statistics × dim) to statistics of shape (segments, statistics, dim)."""
        values = mean_terms.reshape(len(mean_terms), self.statistic_count, len(self.center)).copy()
        values[:, 1:] = np.sqrt(np.maximum(values[:, 1:] - values[:, :1] ** 2, 0))
        return values
