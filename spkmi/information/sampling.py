"""The frames that make up each sample. Frame indices refer to the concatenated recordings, sorted by session."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.information.scatter import find_run_starts, select_multi_session
from spkmi.settings import Settings, option

# More samples would not narrow an interval, because its width depends on the number of speakers.
MAX_SAMPLE_COUNT = 2400
_MAX_SPEAKER_COUNT = 600


@dataclass(frozen=True)
class SampleOptions(Settings):
    sample_frames: int = option(200, "speech frames per sample; fewer if most utterances are shorter", minimum=1)
    sample_tokens: int = option(3, "spoken instances of a phone per sample", minimum=1)


def _rank_within_groups(groups: Ints, order: Ints) -> Ints:
    """Return each item's rank among the items with its value of `groups`, when the items are sorted by `order`."""
    order = order[np.argsort(groups[order], kind="stable")]
    starts, ranks = find_run_starts(groups[order]), np.empty(len(order), int)
    ranks[order] = np.arange(len(order)) - starts.repeat(np.diff(starts, append=len(order)))
    return ranks


def draw_balanced_subset(speaker: Ints, session: Ints, max_count: int, rng: np.random.Generator) -> Ints:
    """Return the indices of about `max_count` items, balanced over `speaker` and then over `session`."""
    if not len(speaker):
        return speaker
    selected_speakers = rng.permutation(np.unique(speaker))[: min(_MAX_SPEAKER_COUNT, max_count // 2)]
    order = rng.permutation(len(speaker))
    round_robin_order = order[np.argsort(_rank_within_groups(session, order)[order], kind="stable")]
    is_within_quota = _rank_within_groups(speaker, round_robin_order) < max_count // len(selected_speakers)
    return np.flatnonzero(np.isin(speaker, selected_speakers) & is_within_quota)


class SessionLayout(NamedTuple):
    """The frame range and the speaker of each session."""

    bounds: Ints  # (sessions + 1,), in frames
    speaker: Ints  # (sessions,)

    def find_sessions(self, frame_indices: Ints) -> Ints:
        return np.searchsorted(self.bounds, frame_indices, "right") - 1

    def select_samples(self, session: Ints, max_count: int, rng: np.random.Generator) -> Ints:
        """Return the indices of about `max_count` candidate samples whose speakers have two values of `session`."""
        usable = np.sort(select_multi_session(self.speaker[session], session))
        return usable[draw_balanced_subset(self.speaker[session[usable]], session[usable], max_count, rng)]


class FrameOffsets(NamedTuple):
    """A vector to subtract from each range of frames, such as a recording or a session."""

    bounds: Ints  # (ranges + 1,), in frames
    values: Floats  # (ranges, dim)

    def select_frames(self, start: int, end: int) -> FrameOffsets:
        """Return the offsets of the frames from `start` to `end`."""
        first, last = np.searchsorted(self.bounds, [start, end - 1], "right") - 1
        return FrameOffsets(self.bounds[first : last + 2].clip(start, end), self.values[first : last + 1])


@dataclass(frozen=True, eq=False)
class SampleSet:
    """Samples, each of which is a set of frames from one session."""

    speaker: Ints  # (samples,)
    session: Ints  # (samples,)
    frame_indices: Ints  # the frames of all samples, concatenated
    sizes: Ints  # (samples,), in frames
