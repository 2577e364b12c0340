"""The phones of each utterance of a data directory, from the label files of another tool.

path_matching.py matches the files to ids. This module selects each speaker's tier and cuts it to the segments.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import inf
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.io.alignments import Alignment, read_phn, read_textgrid_phones
from spkmi.io.wav_scp import list_audio_paths, read_recording
from spkmi.phonetic.phone_classes import Phone
from spkmi.storage.data_directory import Recording, Segment
from spkmi.storage.recordings import MAX_OVERSHOOT_SECONDS

# A shorter overlap of a phone with a segment is the rounding error of their common boundary.
_MIN_OVERLAP_SECONDS = 1e-3
# A .PHN file also labels the final silence. One at 16 kHz spans 0.73 of audio at 22.05 kHz.
_MIN_LABELED_FRACTION = 0.75


class _LabeledSegment(NamedTuple):
    """An utterance whose phones are in a label file."""

    segment: Segment
    speaker: str
    audio_source: str | None  # the wav.scp entry
    matches_utterance: bool  # the file has the utterance's name
    matches_recording: bool  # the file has the recording's name or path

    def cut_phones(self, phones: list[Phone]) -> list[Phone]:
        """Return the part of the file's `phones` that is inside the segment, timed from its start."""
        start, end = self.segment.start, inf if self.segment.end is None else self.segment.end
        # If the utterance and its recording have the same id, the duration of the labels shows which one they describe.
        fits_segment = not phones or phones[-1].end <= end - start + MAX_OVERSHOOT_SECONDS
        if self.matches_utterance and (fits_segment or not self.matches_recording):
            return phones
        first = bisect_right(phones, start + _MIN_OVERLAP_SECONDS, key=lambda phone: phone.end)
        last = bisect_left(phones, end - _MIN_OVERLAP_SECONDS, key=lambda phone: phone.start)
        return [
            Phone(max(phone.start, start) - start, min(phone.end, end) - start, phone.name)
            for phone in phones[first:last]
        ]


def _group_segments(
    path_by_id: Mapping[str, Path], recordings: Sequence[Recording], utt2spk: Mapping[str, str]
) -> dict[Path, list[_LabeledSegment]]:
    """Group the utterances by label file. In `path_by_id`, an utterance's file has priority over its recording's."""
    segments_by_path = defaultdict(list)
    for recording in recordings:
        for segment in recording.segments:
            utterance_path, recording_path = path_by_id.get(segment.utterance), path_by_id.get(recording.name)
            if path := utterance_path or recording_path:
                matches = (path == utterance_path, path == recording_path)
                speaker = utt2spk[segment.utterance]
                segments_by_path[path].append(_LabeledSegment(segment, speaker, recording.source, *matches))
    if not recordings:
        for name in utt2spk.keys() & path_by_id.keys():
            segments_by_path[path_by_id[name]].append(_LabeledSegment(Segment(name), utt2spk[name], None, True, False))
    return segments_by_path


def _read_phn_at_audio_rate(path: Path, item: _LabeledSegment) -> list[Phone]:
    """Read the .PHN file `path` at the sample rate of the audio of `item`, unless it is too short at that rate."""
    if item.audio_source is None:
        raise InputError(
            f"`phn_rate` is required, because .PHN files count samples and {item.segment.utterance} has no audio"
        )
    audio = read_recording(item.audio_source, 0)
    phones = read_phn(path, audio.rate)
    seconds = (item.segment.end or audio.seconds) - item.segment.start
    # Labels that are too long are rejected when they are loaded.
    if phones and phones[-1].end < min(_MIN_LABELED_FRACTION * seconds, seconds - MAX_OVERSHOOT_SECONDS):
        raise InputError(
            f"{path} ends at {phones[-1].end:.2f} s of {seconds:.2f} s if it counts samples at the audio's "
            f"{audio.rate} Hz, so the audio may have been resampled. Give the rate of the labels with `phn_rate`."
        )
    return phones


def _read_label_file(path: Path, segments: list[_LabeledSegment], phn_rate: int | None) -> Alignment:
    """Read the phones of `segments` from the .PHN or TextGrid file `path`."""
    speakers = {item.speaker for item in segments}
    if path.suffix.lower() == ".phn":
        file_phones = read_phn(path, phn_rate) if phn_rate else _read_phn_at_audio_rate(path, segments[0])
        phones = dict.fromkeys(speakers, file_phones)
    else:
        phones = read_textgrid_phones(path, speakers)
    # Uncut utterances of one audio file are its channels, which cannot all have the same phones.
    channel_speakers = {item.speaker for item in segments if item.segment == Segment(item.segment.utterance)}
    if any(phones[first] and phones[first] is phones[second] for first, second in combinations(channel_speakers, 2)):
        raise InputError(
            f"{path}: expected separate phones for the channels of {format_names(sorted(speakers))}, got one set. "
            "Name the file for one utterance, or give each speaker a tier '<speaker> - phones'."
        )
    return {item.segment.utterance: item.cut_phones(phones[item.speaker]) for item in segments}


def read_label_files(
    path_by_id: Mapping[str, Path], recordings: Sequence[Recording], utt2spk: Mapping[str, str], phn_rate: int | None
) -> Alignment:
    """Read the phones of each utterance from the file that `path_by_id` gives it or its recording.

    `recordings` is empty if there is no audio. `phn_rate` is the sample rate of .PHN files, by default the audio's.
    """
    alignment: Alignment = {}
    for path, segments in _group_segments(path_by_id, recordings, utt2spk).items():
        alignment |= _read_label_file(path, segments, phn_rate)
    return alignment


def map_ctm_ids(alignment: Alignment, recordings: Sequence[Recording], utt2spk: Mapping[str, str]) -> Alignment:
    """Return `alignment` by utterance. If it has no id of `utt2spk`, its ids are matched to unique audio file names."""
    if not alignment.keys().isdisjoint(utt2spk):
        return alignment
    utterances: dict[str, list[str]] = defaultdict(list)
    for recording in recordings:
        if recording.is_unsegmented:
            for path in list_audio_paths(recording.source):
                utterances[path.stem] += [segment.utterance for segment in recording.segments]
    return {utterances[stem][0]: phones for stem, phones in alignment.items() if len(utterances[stem]) == 1}
