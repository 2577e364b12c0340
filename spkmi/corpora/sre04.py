"""The background set: every distinct full-length single-speaker side of NIST SRE 2004.

NIST's key lists only test segments, and a model id is not a speaker's PIN. The speakers of the training sides therefore
come from speaker_list.
"""

from collections import Counter
from collections.abc import Collection, Hashable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from spkmi.corpora.nist import (
    CHANNEL_INDICES,
    SPEAKER_LIST_HINT,
    UNKNOWN,
    Package,
    Side,
    SpeakerList,
    map_unambiguous,
    normalize_segment_name,
    read_key_rows,
)
from spkmi.errors import InputError, format_names
from spkmi.io.sphere import read_sphere_header
from spkmi.io.text_tables import read_rows
from spkmi.io.wav_scp import DecodeCommand
from spkmi.protocols.duplicates import group_by_key
from spkmi.storage.data_directory import Utterance

CONDITIONS = ("1side", "3sides", "8sides", "16sides")
KEY_PATTERN = r"sre04[-_]key.*\.txt"


class Background(NamedTuple):
    utterances: list[Utterance]
    speaker_by_list_id: dict[str, str]  # the speaker of each id of speaker_list
    unlabeled_segments: list[str]  # omitted, because no list gives their speaker


class _KeyRow(NamedTuple):
    conversation: str
    channel: str
    length: str
    pin: str
    gender: str


def _read_key(path: Path) -> dict[str, _KeyRow]:
    """Read the row of each test segment from the key `path`."""
    rows = read_key_rows(path, 7, "sre04_key-v2.txt")
    return {normalize_segment_name(fields[0]): _KeyRow(*fields[2:7]) for fields in rows}


def _read_training_lists(training_lists: list[tuple[Path, str]]) -> tuple[dict[str, str], list[set[str]]]:
    """Read each segment's gender from `training_lists`, and the groups of segments that common models connect."""
    gender_by_segment: dict[str, str] = {}
    group_by_segment: dict[str, set[str]] = {}
    for path, gender in training_lists:
        for row in read_rows(path, max_splits=1, comment="#"):
            names = row.require_fields("model segments")[1].replace(",", " ").split()
            segments = set(map(normalize_segment_name, names))
            gender_by_segment |= dict.fromkeys(segments, gender)
            group = segments.union(*(group_by_segment.get(segment, ()) for segment in segments))
            group_by_segment |= dict.fromkeys(group, group)
    return gender_by_segment, list({min(group): group for group in group_by_segment.values()}.values())


def _propagate_speakers(speaker_by_segment: dict[str, str], groups: list[set[str]]) -> dict[str, str]:
    """Extend `speaker_by_segment` to the unlabelled segments of each of `groups`, which has one speaker."""
    inferred: dict[str, str] = {}
    for group in groups:
        if speakers := [speaker_by_segment[segment] for segment in group if segment in speaker_by_segment]:
            inferred |= dict.fromkeys(group, min(speakers))
    return inferred | speaker_by_segment


def _map_list_ids(list_ids: dict[str, str], pins: dict[str, str]) -> dict[str, str]:
    """Map each id of speaker_list to a speaker, by majority over the segments that are in `list_ids` and in `pins`."""
    pair_counts = Counter((list_ids[segment], pins[segment]) for segment in sorted(list_ids) if segment in pins)
    equal_count = sum(count for (list_id, pin), count in pair_counts.items() if list_id == pin)
    # If the ids are not PINs, a prefix separates an id from the speaker whose PIN it happens to equal.
    prefix = "" if 2 * equal_count >= pair_counts.total() else "sre04"
    speakers = {list_id: prefix + list_id for list_id in list_ids.values()}
    ascending_pairs = [pair for pair, _ in reversed(pair_counts.most_common())]
    return speakers | dict(ascending_pairs)


def _identify_side(segment: str, key: dict[str, _KeyRow]) -> Hashable:
    """Return the conversation and channel of `segment` in `key`, or `segment` if its conversation is unknown."""
    row = key.get(segment)
    return (row.conversation, row.channel) if row and row.conversation != UNKNOWN else segment


def _format_source(package: Package, segment: str, channel: str | None, key_path: Path) -> str:
    """Return the wav.scp entry of `segment`. Most files are mono, and `channel` then refers to the original call."""
    path = package.audio[segment]
    with path.open("rb") as stream:
        if read_sphere_header(stream, path).channel_count <= 1:
            return DecodeCommand((path,)).format_entry()
    if channel is None:
        raise InputError(f"{path} has two channels, and {key_path} selects neither. Add its row to the key.")
    return DecodeCommand((path,), CHANNEL_INDICES[channel]).format_entry()


def read_background(
    package: Package, key_path: Path, speaker_list: SpeakerList | None, genders: Collection[str]
) -> Background:
    """Select the sides of `genders` in `package`, with speakers from the key at `key_path` and `speaker_list`."""
    training_lists = package.find_training_lists(CONDITIONS)
    if not training_lists:
        raise InputError(f"`sre04` must be LDC2006S44, with male/1side.trn or female/1side.trn, got {package.root}")
    key = _read_key(key_path)
    gender_by_segment, groups = _read_training_lists(training_lists)
    pins = _propagate_speakers({segment: row.pin for segment, row in key.items() if row.pin != UNKNOWN}, groups)

    list_id_by_side = speaker_list.sre04 if speaker_list else {}
    # This omits a segment with both sides in speaker_list, because SRE04's lists do not say which side is meant.
    channels = map_unambiguous(list_id_by_side.keys())
    list_ids = {segment: list_id_by_side[Side(segment, channel)] for segment, channel in channels.items()}
    speaker_by_list_id = _map_list_ids(list_ids, pins)
    listed_speakers = {segment: speaker_by_list_id[list_id] for segment, list_id in list_ids.items()}
    speakers = _propagate_speakers(listed_speakers | pins, groups)

    unkeyed = sorted(
        segment for segment, gender in gender_by_segment.items() if gender in genders and segment not in pins
    )
    unlabeled = [segment for segment in unkeyed if segment not in speakers]
    if 2 * len(unlabeled) > len(unkeyed):
        tables = f"{key_path} and {speaker_list.path}" if speaker_list else key_path
        raise InputError(
            f"the speakers of the training sides {format_names(unlabeled)} are missing from {tables}, "
            f"so one speaker would count as several. {SPEAKER_LIST_HINT}"
        )

    for segment, row in key.items():
        if row.length == "1s" and row.channel in CHANNEL_INDICES:
            gender_by_segment.setdefault(segment, row.gender)
    candidates = sorted(segment for segment in speakers if gender_by_segment.get(segment) in genders)
    segments = [group[0] for group in group_by_key(candidates, partial(_identify_side, key=key)).values()]
    package.require_audio(segments)
    channels |= {segment: row.channel for segment, row in key.items() if row.channel in CHANNEL_INDICES}

    utterances = []
    for segment in segments:
        name = f"{speakers[segment]}-{segment}"
        source = _format_source(package, segment, channels.get(segment), key_path)
        # Each conversation side occurs once, so the utterance's name is also its session.
        utterances.append(Utterance(name, speakers[segment], gender_by_segment[segment], source, session=name))
    return Background(utterances, speaker_by_list_id, unlabeled)
