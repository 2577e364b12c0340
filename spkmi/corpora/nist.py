"""What SRE04 and SRE05 have in common: LDC packages, conversation sides, and OpenSLR 15's speaker_list."""

import filecmp
import gzip
import re
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.io.directory_tree import walk_files
from spkmi.io.text_tables import Row, read_rows, split_rows
from spkmi.protocols.duplicates import group_by_key

CHANNEL_INDICES = {"a": 0, "b": 1}
GENDER_DIRECTORIES = {"m": "male", "f": "female"}
# The value of an unknown speaker or conversation in NIST's keys.
UNKNOWN = "xxxx"
SPEAKER_LIST_PATTERN = r"speaker_list(\.txt|\.tgz|\.tar)?"
SPEAKER_LIST_HINT = "Put speaker_list.tgz from https://www.openslr.org/15 in the directory of the keys."


class Side(NamedTuple):
    """One channel of a recorded conversation."""

    segment: str
    channel: str  # a or b

    @classmethod
    def from_row(cls, row: Row, segment: str, channel: str) -> Side:
        """Parse `segment` and `channel`, which are fields of `row`."""
        if channel.lower() not in CHANNEL_INDICES:
            raise row.make_error(f"must name the channel A or B, got {channel!r}")
        return cls(normalize_segment_name(segment), channel.lower())


def normalize_segment_name(name: str) -> str:
    return name.lower().removesuffix(".sph")


def map_unambiguous[Key](pairs: Iterable[tuple[Key, str]]) -> dict[Key, str]:
    """Map each key in `pairs` to its value, and omit keys that have conflicting values."""
    groups = group_by_key(dict.fromkeys(pairs), itemgetter(0))
    return dict(group[0] for group in groups.values() if len(group) == 1)


def read_key_rows(path: Path, min_field_count: int, released_name: str) -> Iterator[list[str]]:
    """Yield the lower-case fields of each line of the key `path`, whose format is that of NIST's `released_name`."""
    for row in read_rows(path, comment="#"):
        if len(row.fields) < min_field_count:
            raise row.make_error(
                f"must have at least {min_field_count} fields, got {len(row.fields)}. "
                f"Use {released_name} of OpenSLR 10."
            )
        yield [field.lower() for field in row.fields]


def _parse_version(name: str) -> list[int | str]:
    """Return a sort key of the file `name` under which -v10 follows -v7b."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", Path(name).stem)]


@dataclass(frozen=True)
class Package:
    """The files below one directory. As in NIST's lists, a recording is identified by its base name."""

    root: Path
    audio: dict[str, Path]
    documents: list[Path]
    duplicate_audio: list[Path]  # files with the base name of an earlier one

    @classmethod
    def from_directory(cls, root: Path) -> Package:
        paths = list(walk_files(root))
        audio_paths = [path for path in paths if path.suffix.lower() == ".sph"]
        audio = {normalize_segment_name(path.name): path for path in reversed(audio_paths)}
        duplicates = [path for path in audio_paths if audio[normalize_segment_name(path.name)] != path]
        return cls(root, audio, [path for path in paths if path.suffix.lower() != ".sph"], duplicates)

    def find_latest_document(self, pattern: str) -> Path | None:
        """Find the highest version of the document whose lower-case name, without .gz, matches `pattern`."""
        names = {path: path.name.lower().removesuffix(".gz") for path in self.documents}
        matches = [path for path, name in names.items() if re.fullmatch(pattern, name)]
        return max(matches, key=lambda path: _parse_version(names[path]), default=None)

    def find_training_lists(self, conditions: Iterable[str]) -> list[tuple[Path, str]]:
        """Find the .trn files of `conditions`, each with the gender that its directory names."""
        names = {f"{condition}.trn" for condition in conditions}
        return [
            (path, gender)
            for path in self.documents
            for gender, directory_name in GENDER_DIRECTORIES.items()
            if path.name.lower() in names and path.parent.name.lower() == directory_name
        ]

    def require_audio(self, segments: Iterable[str]) -> None:
        """Raise InputError unless each of `segments` has one audio file, or several identical ones."""
        segments = set(segments)
        for duplicate in self.duplicate_audio:
            segment = normalize_segment_name(duplicate.name)
            if segment in segments and not filecmp.cmp(duplicate, self.audio[segment]):
                raise InputError(
                    f"{self.audio[segment]} and {duplicate} have the same name but differ. "
                    "Pass a directory that contains only one of them."
                )
        if missing := sorted(f"{segment}.sph" for segment in segments if segment not in self.audio):
            raise InputError(
                f"{self.root}: missing {format_names(missing)}. Pass the directory of the complete package."
            )


def _read_archived_speaker_list(path: Path) -> Iterator[Row]:
    try:
        with tarfile.open(path) as archive:
            for member in archive:
                if Path(member.name).name == "speaker_list" and (content := archive.extractfile(member)):
                    return split_rows(path, content.read().decode("utf-8-sig"))
    except tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error, UnicodeDecodeError:
        raise InputError(f"{path} is corrupt, or is not a tar archive. {SPEAKER_LIST_HINT}") from None
    raise InputError(f"{path} does not contain speaker_list. {SPEAKER_LIST_HINT}")


@dataclass(frozen=True)
class SpeakerList:
    """The speaker id of each side, by year because segment names recur. The ids need not be NIST's PINs."""

    path: Path
    sre04: dict[Side, str]
    sre05: dict[Side, str]

    @classmethod
    def from_file(cls, path: Path) -> SpeakerList:
        """Read the table or tar archive `path`. A side that it assigns to two speakers is omitted."""
        is_archive = path.name.lower().removesuffix(".gz").endswith((".tgz", ".tar"))
        rows = _read_archived_speaker_list(path) if is_archive else read_rows(path, comment="#")
        pairs_by_year: dict[str, list[tuple[Side, str]]] = {"sre2004": [], "sre2005": []}
        for row in rows:
            speaker, _, year, segment, channel = map(
                str.lower, row.require_fields("speaker gender year segment channel")
            )
            if year in pairs_by_year:
                pairs_by_year[year].append((Side.from_row(row, segment, channel), speaker))
        return cls(path, map_unambiguous(pairs_by_year["sre2004"]), map_unambiguous(pairs_by_year["sre2005"]))
