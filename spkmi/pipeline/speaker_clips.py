"""A bounded sample of a data directory's audio, in memory: for each speaker, two sets of clips to test each other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.audio import AudioSource
from spkmi.pipeline.feature_extraction import Waveform
from spkmi.pipeline.make_feats import ExtractionSettings
from spkmi.storage.data_directory import DataDir, Recording, group_by_session, group_by_speaker
from spkmi.storage.recordings import read_utterances

MIN_SPEAKER_COUNT = 4
# These limits bound the time and the memory for a large corpus.
_MAX_SPEAKER_COUNT, _MAX_TOTAL_SECONDS, _MAX_SECONDS_PER_SPEAKER = 48, 7200, 240
_MAX_CLIP_SECONDS = 10

# One speaker's recordings: two groups that share no session, or one group.
type RecordingGroups = Sequence[Sequence[Recording]]


@dataclass(frozen=True)
class ClipReader:
    """The conversion of recordings to clips at `sample_rate`, with the channel and the error handling of `settings`."""

    sample_rate: int
    settings: ExtractionSettings
    speaker_count: int

    def read_halves(self, groups: RecordingGroups) -> tuple[list[Waveform], list[Waveform]]:
        """Return the clips of each of one speaker's two `groups`, or the two halves of the clips of its only group."""
        seconds = min(_MAX_TOTAL_SECONDS / self.speaker_count, _MAX_SECONDS_PER_SPEAKER)
        clips = [self._read_group(group, round(seconds * self.sample_rate / len(groups))) for group in groups]
        if len(clips) == 2:
            return clips[0], clips[1]
        (pooled,) = clips
        if len(pooled) == 1:
            pooled = self._split_samples(pooled[0].audio.samples[:], pooled[0].name, 2)
        return pooled[: len(pooled) // 2], pooled[len(pooled) // 2 :]

    def _read_group(self, recordings: Sequence[Recording], max_length: int) -> list[Waveform]:
        """Read up to `max_length` samples from the first of `recordings`, and from at least two if there are two."""
        clips, remaining_length = list[Waveform](), max_length
        for recording in recordings:
            limit = min(remaining_length, max_length // min(len(recordings), 2))
            recording_clips = list(self._read_recording(recording, limit))
            clips += recording_clips
            remaining_length -= sum(len(clip.audio.samples) for clip in recording_clips)
            if remaining_length < self.sample_rate:
                break
        return clips

    def _read_recording(self, recording: Recording, max_length: int) -> Iterator[Waveform]:
        """Yield up to `max_length` samples in clips, from the middle of the first utterances of `recording`."""
        for utterance, samples in read_utterances(recording, self.sample_rate, self.settings.channel, Counter()):
            if isinstance(samples, InputError):
                if not self.settings.skip_bad:
                    raise InputError(f"utterance {utterance}: {samples}")
                continue
            excerpt = samples[max(len(samples) - max_length, 0) // 2 :][:max_length]
            clip_count = max(-(-len(excerpt) // (_MAX_CLIP_SECONDS * self.sample_rate)), 1)
            yield from self._split_samples(excerpt, utterance, clip_count)
            if (max_length := max_length - len(excerpt)) < self.sample_rate:
                return

    def _split_samples(self, samples: Floats, utterance: str, clip_count: int) -> list[Waveform]:
        """Copy `samples` into `clip_count` clips. They have the name `utterance`, which seeds its augmentation."""
        parts = np.array_split(samples, clip_count)
        return [Waveform(AudioSource(part.copy(), self.sample_rate), utterance) for part in parts]


def plan_speaker_groups(data: DataDir, seed: int) -> list[RecordingGroups]:
    """Draw speakers of `data` from `seed`, and return the recordings of each in two groups that share no session.

    If too few speakers are known to have two sessions, each speaker has one group.
    """
    utt2session = data.read_sessions()
    speakers = [group_by_session(utterances, utt2session) for utterances in group_by_speaker(data.utt2spk).values()]
    multi_session = [sessions for sessions in speakers if len(sessions) > 1] if utt2session else []
    speakers, group_count = (multi_session, 2) if len(multi_session) >= MIN_SPEAKER_COUNT else (speakers, 1)
    sources = {
        segment.utterance: (recording, segment)
        for recording in data.read_recordings()
        for segment in recording.segments
    }

    def list_recordings(sessions: Iterable[list[str]]) -> list[Recording]:
        """Return the recordings of `sessions` in round-robin order, each with only its segments in them."""
        recordings: dict[str, Recording] = {}
        for utterance in filter(None, chain(*zip_longest(*sessions))):
            recording, segment = sources[utterance]
            recordings.setdefault(recording.name, recording._replace(segments=[])).segments.append(segment)
        return list(recordings.values())

    indices = np.sort(np.random.default_rng(seed).permutation(len(speakers))[:_MAX_SPEAKER_COUNT])
    return [[list_recordings(speakers[index][start::group_count]) for start in range(group_count)] for index in indices]
