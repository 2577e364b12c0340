"""A first pass over a user's recordings or features, for each one's duration, speech channel, band and fingerprint."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from itertools import chain, pairwise
from math import ceil
from statistics import mode
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.dsp.bandwidth import BAND_SAMPLE_RATES, TELEPHONE, WIDE, has_wideband_speech
from spkmi.dsp.envelope_fingerprint import compute_envelope_fingerprint
from spkmi.errors import InputError, SetupError
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io import kaldi_scp
from spkmi.io.audio import Audio, AudioSource, read_all_channels
from spkmi.io.text_tables import write_rows
from spkmi.io.wav_scp import list_audio_paths, read_recording
from spkmi.pipeline.feature_extraction import Waveform, extract_features
from spkmi.protocols.duplicates import LOSSLESS_SUFFIXES, group_by_key
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.output import Output
from spkmi.storage.audio_intervals import (
    AudioInterval,
    AudioIntervals,
    compute_feature_intervals,
    compute_sample_intervals,
)
from spkmi.storage.data_directory import DataDir, Recording, Segment
from spkmi.storage.features import Features, read_frame_shift
from spkmi.storage.fingerprints import UtteranceMetadata
from spkmi.storage.recordings import cut_segment, shard_recordings
from spkmi.validation.fingerprint_matching import ANCHOR_COUNT_WITH_MARGIN, compute_standardized_sample

# A recording of over twice this duration is cut, so that it gives several tests.
_CLIP_SECONDS = 20
# The nominal duration of an embedding, which has none. The default enrolment then has three.
VECTOR_SECONDS = 15.0
# The levels of microphones in one room are correlated. Those of the two sides of a call are not.
_MIN_LEVEL_CORRELATION = 0.7
_MIN_ACTIVE_AMPLITUDE = 0.05  # relative to the loudest channel
_LEVELS_PER_SECOND = 10
# A band that only some speakers have would identify them. A short clip may lack it by chance.
_MIN_WIDEBAND_SPEAKER_FRACTION, _MIN_WIDEBAND_CLIP_FRACTION = 0.9, 0.75


class FeatureSource(NamedTuple):
    """The script file with a user's features, and whether it has one vector per utterance or frames."""

    script: str
    has_vectors: bool

    @classmethod
    def from_directory(cls, data: DataDir, scripts: Sequence[str]) -> FeatureSource:
        """Inspect the first of `scripts` that exists in `data`."""
        for path in data.find_files(*scripts):
            return cls(path.name, kaldi_scp.has_vectors(data.read_utterance_table(path.name), path))
        raise InputError(
            f"{data.path} has none of {', '.join(scripts)}. Create one with import_feats, or give every set a wav.scp."
        )

    def write_marker(self, output: Output) -> None:
        """Write own_feats to `output`, which makes a recipe import the features instead of computing them."""
        write_rows(output.stage("own_feats"), [[self.script, "vectors" if self.has_vectors else "frames"]])


class Clip(NamedTuple):
    """An utterance, or a part of a long one."""

    utterance: str
    recording: str
    segment: Segment  # has the clip's id
    seconds: float
    utterance_seconds: float
    metadata: UtteranceMetadata  # has no intervals for silence
    feature_sample: Floats | None
    rate: int = 0
    is_wideband: bool = False
    is_lossless: bool = False

    @property
    def name(self) -> str:
        return self.segment.utterance


def _compute_levels(audio: Audio) -> Floats:
    """Compute the RMS amplitude of `audio` in consecutive windows."""
    window_size = max(1, min(audio.rate // _LEVELS_PER_SECOND, len(audio.samples)))
    return audio.samples[: len(audio.samples) // window_size * window_size].reshape(-1, window_size).std(axis=1)


def _find_speech_channel(channels: Sequence[Audio]) -> int:
    """Return the index of the loudest of `channels`, unless they record different sources."""
    levels = np.array(list(map(_compute_levels, channels)))
    amplitudes = np.linalg.norm(levels, axis=1)
    loudest = int(amplitudes.argmax())
    active_levels = levels[(amplitudes > _MIN_ACTIVE_AMPLITUDE * amplitudes[loudest]) & (np.ptp(levels, axis=1) > 0)]
    if len(active_levels) > 1 and np.corrcoef(active_levels).min() < _MIN_LEVEL_CORRELATION:
        raise InputError("its channels have different sources, as in a call. Select the speaker's with `channel`.")
    return loudest


def _read_speech_channel(entry: str, requested_channel: int | None) -> tuple[Audio, int | None]:
    """Read the wav.scp `entry` at no more than the wideband rate. Return the audio, and its channel unless mono."""
    channels, channel = read_all_channels(partial(read_recording, entry)), None
    if len(channels) > 1:
        channel = _find_speech_channel(channels) if requested_channel is None else requested_channel
        if channel >= len(channels):
            raise InputError(f"it has no channel {channel}: expected an index below {len(channels)}.")
    audio = channels[channel or 0]
    if audio.rate < BAND_SAMPLE_RATES[TELEPHONE]:
        raise InputError(
            f"expected a sample rate of at least {BAND_SAMPLE_RATES[TELEPHONE]} Hz, got {audio.rate} Hz. "
            "Use the original audio."
        )
    return audio.resample_to(min(audio.rate, BAND_SAMPLE_RATES[WIDE])), channel


def _split_segment(segment: Segment, seconds: float) -> list[Segment]:
    """Split `segment`, which lasts `seconds`, into equal clips if it is long."""
    if seconds <= 2 * _CLIP_SECONDS:
        return [segment]
    bounds = np.linspace(segment.start, segment.start + seconds, ceil(seconds / _CLIP_SECONDS) + 1).round(3).tolist()
    return [
        Segment(f"{segment.utterance}-{index:05}", start, end, segment.channel)
        for index, (start, end) in enumerate(pairwise(bounds))
    ]


def _compute_fingerprint(audio: AudioSource, intervals: AudioIntervals) -> tuple[UtteranceMetadata, Floats | None]:
    """Return the metadata and the feature sample of `audio`, in the telephone band, which every front end includes.

    Only audio that is too short for an envelope fingerprint needs a feature sample.
    """
    waveform, extractor, rate = Waveform(audio), CepstralExtractor(), BAND_SAMPLE_RATES[TELEPHONE]
    if envelope := compute_envelope_fingerprint(waveform.get_samples(extractor, rate), rate, ANCHOR_COUNT_WITH_MARGIN):
        return UtteranceMetadata(0, intervals, envelope), None
    ((_, frames, _),) = extract_features([waveform], FeatureSpec.from_extractor(extractor))
    return UtteranceMetadata(len(frames), intervals), compute_standardized_sample(frames[:]) if len(frames) else None


def _scan_recording(recording: Recording, channel: int | None, may_split: bool) -> list[Clip]:
    clips, read_channel = [], cache(partial(_read_speech_channel, recording.source))
    recording_intervals: dict[int | None, AudioIntervals] = {}  # by channel
    is_lossless = all(path.suffix.lower() in LOSSLESS_SUFFIXES for path in list_audio_paths(recording.source))
    for original in recording.segments:
        audio, selected_channel = read_channel(channel if original.channel is None else original.channel)
        if selected_channel not in recording_intervals:
            recording_intervals[selected_channel] = compute_sample_intervals(audio.samples, audio.rate)
        segment = original._replace(channel=selected_channel)
        total_seconds = len(cut_segment(audio, segment)) / audio.rate
        for part in _split_segment(segment, total_seconds) if may_split else [segment]:
            samples = cut_segment(audio, part)
            seconds, intervals = len(samples) / audio.rate, compute_sample_intervals(samples, audio.rate)
            for recording_hash, origin, _ in recording_intervals[selected_channel] if intervals else ():
                intervals += (AudioInterval(recording_hash, origin + part.start, origin + part.start + seconds),)
            fingerprint = _compute_fingerprint(AudioSource(samples, audio.rate), intervals)
            is_wideband = audio.rate == BAND_SAMPLE_RATES[WIDE] and has_wideband_speech(samples)
            clip = Clip(original.utterance, recording.name, part, seconds, total_seconds, *fingerprint)
            clips.append(clip._replace(rate=audio.rate, is_wideband=is_wideband, is_lossless=is_lossless))
    return clips


def _scan_shard(
    channel: int | None, unsplit_utterances: Collection[str], recordings: list[Recording]
) -> tuple[list[Clip], dict[str, str]]:
    clips, errors = [], dict[str, str]()
    for recording in recordings:
        try:
            may_split = all(segment.utterance not in unsplit_utterances for segment in recording.segments)
            clips += _scan_recording(recording, channel, may_split)
        except SetupError:
            raise
        except InputError as error:
            errors |= {segment.utterance: str(error) for segment in recording.segments}
    return clips, errors


def scan_audio(
    data: DataDir, utterances: Collection[str], unsplit_utterances: Collection[str], channel: int | None, jobs: Jobs
) -> tuple[list[Clip], dict[str, str]]:
    """Return the clips of `utterances` in `data`, and an error message for each utterance that is unreadable.

    Long utterances give several clips, except in the recordings of `unsplit_utterances`.
    """
    recordings = [
        recording._replace(segments=segments)
        for recording in data.read_recordings()
        if (segments := [segment for segment in recording.segments if segment.utterance in utterances])
    ]
    results = list(jobs.map(partial(_scan_shard, channel, unsplit_utterances), shard_recordings(recordings), "reading"))
    errors = {name: message for _, shard_errors in results for name, message in shard_errors.items()}
    return list(chain.from_iterable(clips for clips, _ in results)), errors


def _scan_entry(entry: kaldi_scp.Entry, frame_shift: float, stored_metadata: UtteranceMetadata) -> Clip:
    """Return the clip of the features `entry`, with `stored_metadata` and a fingerprint of its values."""
    frames = np.atleast_2d(next(kaldi_scp.load_arrays([entry])))
    seconds = VECTOR_SECONDS if len(frames) == 1 else len(frames) * frame_shift
    intervals = stored_metadata.intervals + compute_feature_intervals(frames)
    metadata = UtteranceMetadata(len(frames), intervals, stored_metadata.envelope)
    sample = compute_standardized_sample(frames) if len(frames) > 1 else None
    return Clip(entry.key, entry.key, Segment(entry.key), seconds, seconds, metadata, sample)


def scan_features(data: DataDir, script: str, utterances: Collection[str]) -> tuple[list[Clip], dict[str, str], int]:
    """Return the clips of `utterances` in the file `script`, an error for each unreadable one, and the dimension."""
    table = {name: value for name, value in data.read_utterance_table(script).items() if name in utterances}
    entries, errors = kaldi_scp.probe_entries(table, data.path / script)
    clips, frame_shift, stored_metadata = [], read_frame_shift(data), {}
    with suppress(InputError):  # Vectors have no metadata, and the steps that need the features report other errors.
        stored_metadata = Features(data).utterance_metadata if script == "feats.scp" else {}
    for name, entry in entries.items():
        try:
            clips.append(_scan_entry(entry, frame_shift, stored_metadata.get(name, UtteranceMetadata())))
        except InputError as error:
            errors[name] = str(error).removeprefix(f"utterance {name}: ")
    dims = [len(entry.rows if entry.columns is None else entry.columns) for entry in entries.values()]
    return clips, errors, mode(dims or [1])


def choose_band(clips: Sequence[Clip], utt2spk: Mapping[str, str]) -> tuple[str, str]:
    """Return the name of the band that `clips` contain, and the reason for the report."""
    if low_rate_count := sum(clip.rate < BAND_SAMPLE_RATES[WIDE] for clip in clips):
        return TELEPHONE, f"{low_rate_count:,} of the {len(clips):,} recordings are sampled below 16 kHz"
    clips_by_speaker = group_by_key(
        (clip for clip in clips if clip.metadata.intervals), lambda clip: utt2spk[clip.utterance]
    )
    fractions = np.array([np.mean([clip.is_wideband for clip in group]) for group in clips_by_speaker.values()])
    if (
        len(fractions)
        and fractions.mean() >= _MIN_WIDEBAND_CLIP_FRACTION
        and np.mean(fractions > 0.5) >= _MIN_WIDEBAND_SPEAKER_FRACTION
    ):
        return WIDE, "the recordings contain speech above the telephone band"
    narrowband_count = sum(not clip.is_wideband for clip in clips)
    return TELEPHONE, f"{narrowband_count:,} of the {len(clips):,} recordings contain no speech above 5 kHz"
