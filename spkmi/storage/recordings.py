"""Reading the samples of a data directory's utterances, and the audio intervals that identify them."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import inf

from spkmi.arrays import Floats
from spkmi.errors import InputError, SetupError
from spkmi.io.audio import AudioSource
from spkmi.io.spool import Rows, slice_rows
from spkmi.io.wav_scp import list_audio_filenames, read_spooled_recording
from spkmi.runtime.checksums import get_stat_signature
from spkmi.storage.audio_cache import load_cached_audio
from spkmi.storage.audio_intervals import AudioInterval, AudioIntervals, compute_sample_intervals
from spkmi.storage.data_directory import Recording, Segment
lazy from spkmi.phonetic.frame_sampling import SamplingUnit

# The time by which a segment may end after its recording, as in Kaldi's extract-segments.
MAX_OVERSHOOT_SECONDS = 0.5
_SHORT_FILE_BYTES = 1 << 17


def shard_recordings(recordings: Sequence[Recording]) -> list[list[Recording]]:
    """Split `recordings` into shards, which are larger for short files because each shard has a fixed overhead.

    No result depends on the split.
    """
    probed = (
        name
        for recording in recordings[:: len(recordings) // 64 + 1]
        for name in list_audio_filenames(recording.source)
    )
    max_bytes = max(map(os.path.getsize, filter(os.path.isfile, probed)), default=inf)
    size = min(1 + len(recordings) // 512, 32)
    if max_bytes < _SHORT_FILE_BYTES:
        size = min(1 + len(recordings) // 128, 256)
    return [list(recordings[start : start + size]) for start in range(0, len(recordings), size)]


def _slice_segment(audio: AudioSource, segment: Segment) -> Rows:
    duration = audio.seconds
    end = duration if segment.end is None else segment.end
    if segment.start >= duration or end > duration + MAX_OVERSHOOT_SECONDS:
        raise InputError(
            f"the segment must not lie outside the recording's {duration:g} s, got {segment.start:g} to {end:g} s. "
            "Correct the segments file."
        )
    return slice_rows(audio.samples, int(segment.start * audio.rate + 0.5), int(end * audio.rate + 0.5))


def cut_segment(audio: AudioSource, segment: Segment) -> Floats:
    """Return the samples of `audio` in `segment`. Raise InputError if it is out of range."""
    return _slice_segment(audio, segment)[:]


def _read_resampled(source: str, channel: int | None, sample_rate: int) -> tuple[Rows, int]:
    """Decode the wav.scp entry `source`. Return its samples at `sample_rate`, and its original sample rate."""

    def decode_source() -> tuple[Rows, int]:
        audio = read_spooled_recording(source, channel)
        return audio.resample_to(sample_rate).samples, audio.rate

    return load_cached_audio(
        lambda: (source, list(map(get_stat_signature, list_audio_filenames(source))), channel, sample_rate),
        decode_source,
    )


def _read_segments(
    recording: Recording, sample_rate: int, channel: int | None, sample_rate_counts: Counter[int]
) -> Iterator[tuple[Segment, Rows | InputError, AudioSource | None]]:
    """Yield each segment of `recording`, its samples or its error, and its channel's audio unless it has an error."""
    channel_segments: dict[int | None, list[Segment]] = {}
    for segment in recording.segments:
        channel_segments.setdefault(channel if segment.channel is None else segment.channel, []).append(segment)
    for segment_channel, segments in channel_segments.items():
        try:
            samples, original_rate = _read_resampled(recording.source, segment_channel, sample_rate)
        except SetupError:
            raise
        except InputError as error:
            for segment in segments:
                yield segment, error, None
            continue
        sample_rate_counts[original_rate] += 1
        audio = AudioSource(samples, sample_rate)
        for segment in segments:
            try:
                yield segment, _slice_segment(audio, segment), audio
            except InputError as error:
                yield segment, error, None


def read_utterances(
    recording: Recording, sample_rate: int, channel: int | None, sample_rate_counts: Counter[int]
) -> Iterator[tuple[str, Floats | InputError]]:
    """Yield the id of each utterance of `recording`, with its samples at `sample_rate` or its error.

    `channel` applies to segments that name none. Each channel is decoded once, and its original sample rate is counted
    in `sample_rate_counts`.
    """
    for segment, samples, _ in _read_segments(recording, sample_rate, channel, sample_rate_counts):
        yield segment.utterance, samples if isinstance(samples, InputError) else samples[:]


def read_utterances_with_intervals(
    recording: Recording, sample_rate: int, channel: int | None, sample_rate_counts: Counter[int]
) -> Iterator[tuple[str, Rows | InputError, AudioIntervals]]:
    """Yield the results of `read_utterances` without loading long audio, each with its audio intervals.

    A segment has two: one that hashes its samples, and its time interval in the hashed samples of `recording`.
    """
    hashed_audio = None
    for segment, samples, audio in _read_segments(recording, sample_rate, channel, sample_rate_counts):
        intervals = () if isinstance(samples, InputError) else compute_sample_intervals(samples, sample_rate)
        if audio and intervals and not recording.is_unsegmented:
            if audio is not hashed_audio:
                hashed_audio, (recording_interval,) = audio, compute_sample_intervals(audio.samples, sample_rate)
            start, duration = recording_interval.start + segment.start, intervals[0].end - intervals[0].start
            intervals += (AudioInterval(recording_interval.recording_hash, start, start + duration),)
        yield segment.utterance, samples, intervals


def compute_unit_intervals(units: Iterable[SamplingUnit], sample_rate: int) -> dict[str, AudioIntervals]:
    """Return the audio intervals of each sentence of `units`, from its samples before denoising."""
    originals = (unit.split_sentence_samples() | unit.original_samples for unit in units)
    return {
        name: compute_sample_intervals(samples, sample_rate)
        for sentences in originals
        for name, samples in sentences.items()
    }
