"""Phone alignments (CTM, TIMIT .PHN and TextGrid tiers) and class tables. Steps read only CTM files."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.io.text_tables import read_rows, write_rows
from spkmi.io.textgrid import Tier, read_tiers
from spkmi.phonetic.phone_classes import Phone, PhoneClasses

CTM = "phones.ctm"
_SILENCE = "sil"
# Kaldi rounds times to 10 ms, so adjacent phones may overlap by that much.
_MAX_OVERLAP_SECONDS = 0.0101
_MAX_SECONDS = 1e7

# The phones of each utterance, in time order.
Alignment = dict[str, list[Phone]]


def _sort_phones(phones: list[Phone], location: str) -> list[Phone]:
    """Sort `phones` by time, and reject overlaps with a message that starts with `location`."""
    phones = sorted(phones)
    for first, second in pairwise(phones):
        if second.start < first.end - _MAX_OVERLAP_SECONDS or (first == second and first.end > first.start):
            raise InputError(
                f"{location}: phones must not overlap, got {first.name} and {second.name} at {second.start:g} s. "
                "Keep only one alignment."
            )
    return phones


def read_ctm(path: Path) -> Alignment:
    """Read the CTM file `path`, sorted by utterance id. A confidence column is ignored."""
    alignment: Alignment = {}
    for row in read_rows(path, comment=";;"):
        try:
            utterance, _, start, duration, name, *confidence = row.fields
            phone = Phone(float(start), float(start) + float(duration), name)
            is_valid = len([*map(float, confidence)]) < 2 and 0 <= phone.start <= phone.end < _MAX_SECONDS
        except ValueError:
            is_valid = False
        if not is_valid:
            raise row.make_error("is not a CTM entry. Expected: utterance channel start duration phone, in seconds.")
        alignment.setdefault(utterance, []).append(phone)
    return {name: _sort_phones(phones, f"{path}, utterance {name}") for name, phones in sorted(alignment.items())}


def _format_seconds(seconds: float) -> str:
    """Format `seconds` with enough digits for one sample at 16 kHz."""
    return f"{seconds:.7f}".rstrip("0").rstrip(".")


def write_ctm(path: Path, alignment: Mapping[str, list[Phone]]) -> None:
    """Write `alignment` to the CTM file `path`, sorted by utterance id."""
    rows = (
        (utterance, 1, _format_seconds(phone.start), _format_seconds(phone.end - phone.start), phone.name)
        for utterance, phones in sorted(alignment.items())
        for phone in phones
    )
    write_rows(path, rows)


def read_phn(path: Path, sample_rate: int) -> list[Phone]:
    """Read the TIMIT label file `path`, whose times are sample indices at `sample_rate`."""
    phones = []
    for row in read_rows(path):
        start, end, name = row.require_fields("start end phone")
        if not (start.isdecimal() and end.isdecimal() and float(start) <= float(end) < sample_rate * _MAX_SECONDS):
            raise row.make_error("is not a .PHN entry. Expected integer sample indices with start <= end.")
        phones.append(Phone(int(start) / sample_rate, int(end) / sample_rate, name))
    return _sort_phones(phones, str(path))


def read_phone_symbols(path: Path) -> dict[str, str]:
    """Read Kaldi's phones.txt at `path` as a mapping from id to phone name."""
    return {phone_id: name for name, phone_id in (row.require_fields("phone id") for row in read_rows(path))}


def fold_name(name: str) -> str:
    """Fold the case and punctuation of `name`, which can differ between an id and a directory or tier name."""
    return re.sub(r"[\W_]", "_", unicodedata.normalize("NFC", name).lower())


def _convert_tier(path: Path, tier: Tier) -> list[Phone]:
    """Convert the intervals of `tier`, from the TextGrid `path`, to phones. Times before 0 are clipped."""
    phones = [Phone(start, end, "_".join(label.split()) or _SILENCE) for start, end, label in tier.entries]
    for phone in phones:
        if phone.start < 0 and phone.end <= 0 and phone.name != _SILENCE:
            raise InputError(
                f"{path}: phones must end after 0 s, got {phone.name} at {phone.start:g} s. "
                "Shift the times to start at 0, as Praat's 'Shift times to' does."
            )
        if phone.end >= _MAX_SECONDS:
            raise InputError(f"{path}: times must be below {_MAX_SECONDS:g} s, got {phone.end:g}. Correct the file.")
    clipped = [phone._replace(start=max(0.0, phone.start)) for phone in phones if phone.start >= 0 or phone.end > 0]
    return _sort_phones(clipped, str(path))


def _read_phone_tiers(path: Path) -> dict[str, list[Phone]]:
    """Read the tiers of the TextGrid `path` that are named "phones" or, as by MFA, "<speaker> - phones".

    The keys are folded speaker names, and "" for a tier without a speaker.
    """
    tiers = read_tiers(path)
    phones_by_speaker: dict[str, list[Phone]] = {}
    for tier in tiers:
        speaker, _, tier_type = tier.name.strip().rpartition(" - ")
        if tier.has_intervals and tier_type.lower() in ("phones", "phone"):
            phones, previous_phones = _convert_tier(path, tier), phones_by_speaker.get(fold_name(speaker), [])
            if all(phone.name == _SILENCE for phone in previous_phones):
                phones_by_speaker[fold_name(speaker)] = phones
            elif phones != previous_phones and any(phone.name != _SILENCE for phone in phones):
                raise InputError(
                    f"{path}: expected one tier named {tier.name!r}, got two that differ. Remove or rename one."
                )
    if not phones_by_speaker:
        names = format_names([repr(tier.name) for tier in tiers]) or "no tiers"
        raise InputError(f"{path}: expected an interval tier named 'phones', got {names}. Rename the phone tier.")
    return phones_by_speaker


def read_textgrid_phones(path: Path, speakers: Collection[str]) -> dict[str, list[Phone]]:
    """Read the phones of each of `speakers` from the TextGrid `path`.

    A speaker gets the tier of that name, or else the unnamed tier, or else the only tier if it is no other speaker's.
    """
    tiers, phones = _read_phone_tiers(path), {}
    unassigned_names = tiers.keys() - map(fold_name, speakers)
    for speaker in sorted(speakers):
        if fold_name(speaker) in tiers:
            phones[speaker] = tiers[fold_name(speaker)]
        elif not unassigned_names:
            phones[speaker] = []
        elif "" in tiers or len(tiers) == 1:
            phones[speaker] = tiers[min(unassigned_names)]
        else:
            raise InputError(
                f"{path}: expected a phone tier of {speaker}, got tiers of {format_names(sorted(tiers))}. "
                f"Name a tier '{speaker} - phones'."
            )
    return phones


def read_classes(*paths: Path, source: str = "") -> PhoneClasses:
    """Merge the class tables at `paths`. Messages call the result `source`, by default the first path."""
    table: dict[str, str] = {}
    for row in (row for path in paths for row in read_rows(path, comment=";")):
        phone, class_name = row.require_fields("phone class")
        if table.setdefault(phone, class_name) != class_name:
            raise row.make_error(f"gives {phone} a second class after {table[phone]}. Keep one line for each phone.")
    classes = PhoneClasses(table, source or str(paths[0]))
    if not classes.names:
        raise InputError(f"{paths[0]}: expected at least one class, got none. Write each line as: phone class")
    return classes
