"""A user's corpus as a tree of speaker/[session/]audio files, with optional transcripts beside them."""

import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path

from spkmi.errors import InputError, format_names
from spkmi.io.audio_formats import detect_format
from spkmi.io.directory_tree import assign_speaker_id, walk_files
from spkmi.io.text_tables import read_text
from spkmi.protocols.duplicates import LOSSLESS_SUFFIXES, find_collisions, find_identical_recordings, is_conversion
from spkmi.runtime.logging import log


def _parse_suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# A file with one of these suffixes is a recording even if it is damaged. With any other, its content decides.
_AUDIO_SUFFIXES = LOSSLESS_SUFFIXES | _parse_suffixes(
    "aif aiff aifc caf w64 mp3 ogg oga opus m4a aac webm weba mka wma amr 3gp"
)
_UNSUPPORTED_SUFFIXES = _parse_suffixes(
    "raw pcm ape tta shn gsm ul al ulaw alaw vox dss ds2 ra rm ac3 silk aup3 avi flv mpg mp4 mov"
)
_MEDIA_SUFFIXES = _AUDIO_SUFFIXES | _UNSUPPORTED_SUFFIXES
_DOCUMENT_SUFFIXES = _parse_suffixes(
    "txt textgrid pdf doc docx xls xlsx odt ods jpg jpeg png gif heic webp db pyc ark npy npz pkl"
)
_TRANSCRIPT_SUFFIXES = _parse_suffixes("txt lab")
_TRANSCRIPT_LIST_SUFFIX = ".trans.txt"  # LibriSpeech's lines of `NAME words`
_TIMIT_SAMPLE_RANGE = re.compile(r"^0 [0-9]+ ")


@dataclass
class DirectoryListing:
    """The classified files of a corpus directory."""

    speakers: dict[Path, str] = field(default_factory=dict)  # the speaker id of each audio file
    transcript_paths: list[Path] = field(default_factory=list)
    other_file_count: int = 0
    directories_without_audio: list[str] = field(default_factory=list)


def _is_audio(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in _AUDIO_SUFFIXES:
        return True
    if not path.is_file():
        if not path.exists() and suffix not in _DOCUMENT_SUFFIXES:
            raise InputError(f"{path} is a broken link, which may refer to audio. Restore its target, or remove it.")
        return False
    try:
        with path.open("rb") as stream:
            return detect_format(stream)[0] is not None
    except OSError as error:
        if suffix in _DOCUMENT_SUFFIXES:
            return False
        raise InputError(f"{path} cannot be read ({error.strerror}). Correct its permissions, or move it.") from None


def _is_document(path: Path) -> bool:
    if path.suffix.lower() in _DOCUMENT_SUFFIXES or not path.is_file():
        return True
    with path.open("rb") as stream:
        return not re.search(rb"[\0-\x08]", stream.read(4096))


def _strip_media_suffixes(path: Path) -> str:
    """Return `path` without its audio suffixes, of which SA1.WAV.wav has two."""
    stem = str(path)
    while (index := stem.rfind(".")) > 0 and stem[index:].lower() in _MEDIA_SUFFIXES:
        stem = stem[:index]
    return stem


def _find_unsupported_recordings(audio_paths: list[Path], other_paths: list[Path]) -> list[Path]:
    """Return those of a speaker's `other_paths` that may be recordings and have no conversion in `audio_paths`."""
    candidates = [
        path
        for path in other_paths
        if path.suffix.lower() in _UNSUPPORTED_SUFFIXES or not (audio_paths or _is_document(path))
    ]
    converted_stems = set(map(_strip_media_suffixes, audio_paths)) if candidates else set()
    return [path for path in candidates if _strip_media_suffixes(path) not in converted_stems]


def _find_transcripts(audio_paths: Collection[Path], other_paths: Iterable[Path]) -> list[Path]:
    stems = {path.with_suffix("") for path in audio_paths}
    return [
        path
        for path in other_paths
        if path.name.endswith(_TRANSCRIPT_LIST_SUFFIX)
        or (path.suffix.lower() in _TRANSCRIPT_SUFFIXES and path.with_suffix("") in stems)
    ]


def list_audio_directory(root: Path) -> DirectoryListing:
    """Classify the files below `root`, which has one subdirectory per speaker."""
    if not root.is_dir():
        raise InputError(f"{root} is not a directory. Check the path.")
    listing, unsupported_paths = DirectoryListing(), []
    entry_by_real_path: dict[Path, Path] = {}
    path_by_id: dict[str, Path] = {}
    for entry in sorted(path for path in root.absolute().iterdir() if not path.name.startswith(".")):
        if not entry.is_dir():
            if _is_audio(entry):
                raise InputError(f"{entry} must be in a speaker's directory. Move it into one, or pass `metadata`.")
            listing.other_file_count += 1
            continue
        audio_paths: list[Path] = []
        other_paths: list[Path] = []
        for path in walk_files(entry, excluded=[root]):
            (audio_paths if _is_audio(path) else other_paths).append(path)
        if not audio_paths:
            listing.directories_without_audio.append(entry.name)
        elif (first_entry := entry_by_real_path.setdefault(entry.resolve(), entry)) != entry:
            raise InputError(f"{first_entry} and {entry} are one directory, not two speakers. Remove the link.")
        else:
            listing.speakers.update(dict.fromkeys(audio_paths, assign_speaker_id(entry, path_by_id)))
        listing.transcript_paths += _find_transcripts(audio_paths, other_paths)
        listing.other_file_count += len(other_paths)
        unsupported_paths += _find_unsupported_recordings(audio_paths, other_paths)
    if unsupported_paths:
        raise InputError(
            f"{format_names(list(map(str, unsupported_paths)))} may be audio in an unsupported format. "
            "Convert them to WAV or FLAC, or move them."
        )
    if not listing.speakers:
        raise InputError(f"{root} has no audio. Put the recordings in one subdirectory per speaker.")
    return listing


def list_flat_directory(root: Path) -> DirectoryListing:
    """Classify the files below `root`, whose layout does not show the speakers. All speaker ids are empty."""
    paths = list(walk_files(root))
    speakers = dict.fromkeys(filter(_is_audio, paths), "")
    other_paths = [path for path in paths if path not in speakers]
    return DirectoryListing(speakers, _find_transcripts(speakers, other_paths), len(other_paths))


def _get_originality_key(path: Path) -> tuple[bool, bool, int, str]:
    """Return a sort key for `path` that puts an original before its conversions and copies."""
    suffix = path.suffix.lower()
    return suffix not in LOSSLESS_SUFFIXES, suffix not in _AUDIO_SUFFIXES, len(path.stem), str(path)


def find_duplicates(speakers: Mapping[Path, str], channel: int | None) -> dict[Path, Path]:
    """Return the original of each file in `speakers` whose `channel` duplicates another file of its speaker.

    A recording that several speakers have gives only a warning, because its true speaker is unknown.
    """
    originals: dict[Path, Path] = {}
    for group in find_identical_recordings(speakers, channel):
        original, *copies = sorted(group, key=_get_originality_key)
        if conflicts := [str(copy) for copy in copies if speakers[copy] != speakers[original]]:
            log.warning("%s is the same recording as %s. Keep it under one speaker.", original, format_names(conflicts))
        else:
            originals.update(dict.fromkeys(copies, original))

    for group in find_collisions(speakers, _strip_media_suffixes):
        distinct_paths = {originals.get(path, path) for path in group}
        for first, second in combinations(sorted(distinct_paths, key=_get_originality_key), 2):
            if first not in originals and second not in originals and is_conversion(first, second, channel):
                originals[second] = first
    return originals


def read_transcripts(transcript_paths: Iterable[Path]) -> dict[Path, str]:
    """Return the texts in `transcript_paths`, by the path of their audio without its suffix.

    A file that is not UTF-8 text is not a transcript, and is skipped.
    """
    text_by_stem: dict[Path, str] = {}
    for path in transcript_paths:
        with suppress(InputError, OSError):
            content = read_text(path)
            if path.name.endswith(_TRANSCRIPT_LIST_SUFFIX):
                lines = (line.split() for line in content.splitlines() if line.strip())
                text_by_stem |= {path.parent / name: " ".join(words) for name, *words in lines}
            else:
                text_by_stem[path.with_suffix("")] = _TIMIT_SAMPLE_RANGE.sub("", " ".join(content.split()))
    return text_by_stem
