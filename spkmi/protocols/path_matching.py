"""Match paths to the ids of a data directory: label files, feature files, and the names in a list of pairs.

There is one rule. An id has aliases: the id itself, and each suffix of its audio path. A path refers to the id that
has the longest of the path's suffixes as an alias. Extensions, case and punctuation are ignored, except to break a tie.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

from spkmi.errors import InputError
from spkmi.io.alignments import fold_name
from spkmi.io.directory_tree import walk_files
from spkmi.io.wav_scp import list_audio_paths
from spkmi.storage.data_directory import Recording

_LABEL_SUFFIXES = (".phn", ".textgrid")
# A converted audio file can have two extensions, as in SA1.WAV.wav.
_AUDIO_SUFFIX = re.compile(r"(?i)\.(wav|flac|sph|mp3|ogg|opus|m4a|aiff?)$")
# So can a derived file, as in one.mfcc.npy. A number is part of the name, as in take.2.npy.
_INNER_SUFFIX = re.compile(r"\.(?!\d+$)\w+$")
# These directories separate files by format, so they do not identify the speaker or the recording.
_FORMAT_DIRECTORIES = frozenset({"wav", "wavs", "flac", "audio", "lab", "labels", "phn", "textgrid", "textgrids"})


class _Alias(NamedTuple):
    ids: list[str]  # several if each channel of an audio file is a recording
    spelling: str
    is_id: bool
    # If set, the alias omits the speaker's directory, and a matching path may have only these directories.
    # Otherwise carl/one would match bob/one, if carl is not among the speakers.
    allowed_directories: frozenset[str] | None = None


class _AliasIndex:
    """Aliases by key. A lookup does not visit every recording that has a common file name."""

    def __init__(self) -> None:
        self._unrestricted: dict[str, list[_Alias]] = defaultdict(list)
        # By key and allowed directory. The directory None has all restricted aliases of the key.
        self._restricted: dict[tuple[str, str | None], list[_Alias]] = defaultdict(list)

    def add_alias(self, key: str, alias: _Alias) -> None:
        if alias.allowed_directories is not None:
            for directory in (None, *alias.allowed_directories):
                self._restricted[key, directory].append(alias)
            return
        aliases = self._unrestricted[key]
        # Two equally ranked aliases already are a tie.
        if sum((other.spelling, other.is_id) == (alias.spelling, alias.is_id) for other in aliases) < 2:
            aliases.append(alias)

    def find_aliases(self, key: str, directories: Sequence[str]) -> list[_Alias]:
        """Return the aliases of `key` that allow all of `directories`."""
        candidates = min((self._restricted.get((key, name), []) for name in (None, *directories)), key=len)
        allowed = [alias for alias in candidates if set(directories).issubset(alias.allowed_directories or ())]
        return [*self._unrestricted.get(key, []), *allowed]


class _Match(NamedTuple):
    """The ids of a path. If several paths match an id, the greatest `quality` is selected."""

    ids: list[str]
    quality: tuple[int, ...]


def _remove_format_directories(directories: Sequence[str]) -> list[str]:
    return [name for name in directories if name.lower() not in _FORMAT_DIRECTORIES]


def _make_key(components: Sequence[str]) -> str:
    return fold_name("/".join(components))


def _list_suffixes(path: PurePath, *, complete_only: bool = False) -> list[tuple[str, ...]]:
    """List the suffixes of `path`, longest first, with and without format directories and a second extension.

    `complete_only` omits the suffixes that lack one of the other directories.
    """
    suffixes = (
        (*directories, stem)
        for stem in dict.fromkeys([path.stem, _INNER_SUFFIX.sub("", path.stem)])
        for start in range(1 if complete_only else len(path.parts))
        for directories in (path.parts[start:-1], _remove_format_directories(path.parts[start:-1]))
    )
    return list(dict.fromkeys(suffixes))


def _index_aliases(keys: Collection[str], utt2spk: Mapping[str, str], recordings: Sequence[Recording]) -> _AliasIndex:
    """Index the aliases of `utt2spk` and `recordings`. Only those with one of `keys` are stored, to save memory."""
    aliases = _AliasIndex()
    for name in {*utt2spk, *(recording.name for recording in recordings)}:
        aliases.add_alias(fold_name(name), _Alias([name], name, is_id=True))
    recordings_by_path = defaultdict(list)
    for recording in recordings:
        # A recording that concatenates several files has no single path.
        if len(paths := list_audio_paths(recording.source)) == 1:
            recordings_by_path[paths[0].absolute()].append(recording)
    for path, channels in recordings_by_path.items():
        components = [*_remove_format_directories(path.parts[:-1]), _AUDIO_SUFFIX.sub("", path.stem)]
        directories = frozenset(map(fold_name, components[:-1]))
        speakers = {fold_name(utt2spk[segment.utterance]) for channel in channels for segment in channel.segments}
        for start in range(len(components)):
            if (key := _make_key(components[start:])) in keys:
                omits_speaker = speakers & directories and not any(f"_{name}_" in f"_{key}_" for name in speakers)
                ids, spelling = [channel.name for channel in channels], "/".join(components[start:])
                aliases.add_alias(key, _Alias(ids, spelling, False, directories if omits_speaker else None))
    return aliases


def _find_match(relative_path: PurePath, suffixes: Sequence[tuple[str, ...]], aliases: _AliasIndex) -> _Match | None:
    """Return the match of the first of `suffixes`, of `relative_path` and its root, that has one best alias."""
    directories = list(map(fold_name, _remove_format_directories(relative_path.parts[:-1])))
    for suffix in suffixes:
        if not (candidates := aliases.find_aliases(_make_key(suffix), directories)):
            continue
        spellings = {separator.join(suffix) for separator in "-/_"}
        spellings |= {"_".join(spelling.split()) for spelling in spellings}
        ids_by_rank = defaultdict(list)
        for alias in candidates:
            ids_by_rank[alias.spelling in spellings, alias.is_id].append(alias.ids)
        if len(ids_by_rank[rank := max(ids_by_rank)]) == 1:
            depth = len(_remove_format_directories(suffix[:-1]))
            return _Match(ids_by_rank[rank][0], (depth >= len(directories), depth, *rank))
    return None


def match_names(
    names: Collection[str], utt2spk: Mapping[str, str], recordings: Sequence[Recording]
) -> dict[str, list[str]]:
    """Return the utterance or recording ids of each of `names`, a relative path, whose components all match."""
    paths = {name: PurePath(name.replace("\\", "/")) for name in names}
    suffixes = {name: _list_suffixes(path, complete_only=True) for name, path in paths.items()}
    keys = {_make_key(suffix) for values in suffixes.values() for suffix in values}
    aliases = _index_aliases(keys, utt2spk, recordings)
    return {name: match.ids for name, path in paths.items() if (match := _find_match(path, suffixes[name], aliases))}


def match_files(
    root: Path, paths: Collection[Path], utt2spk: Mapping[str, str], recordings: Sequence[Recording] = ()
) -> dict[str, Path]:
    """Return the best match among `paths`, which are below `root`, for each id. Raise InputError for a tie."""
    keys = {_make_key(suffix) for path in paths for suffix in _list_suffixes(path)} if recordings else ()
    aliases = _index_aliases(keys, utt2spk, recordings)
    candidates_by_id = defaultdict(list)
    for path in paths:
        if match := _find_match(path.relative_to(root), _list_suffixes(path), aliases):
            for name in match.ids:
                candidates_by_id[name].append((match.quality, path))

    path_by_id = {}
    for name, candidates in candidates_by_id.items():
        (best_quality, best_path), *others = sorted(candidates, reverse=True)
        if others and others[0][0] == best_quality:
            raise InputError(f"both {others[0][1]} and {best_path} match the id {name}. Remove one.")
        path_by_id[name] = best_path
    return path_by_id


class LabelFiles(NamedTuple):
    by_id: dict[str, Path]  # by utterance or recording id
    unmatched: list[Path]


def match_label_files(directory: Path, recordings: Sequence[Recording], utt2spk: Mapping[str, str]) -> LabelFiles:
    """Match the .PHN files and TextGrids below `directory` to the ids of `recordings` and `utt2spk`."""
    paths = [path for path in walk_files(directory) if path.suffix.lower() in _LABEL_SUFFIXES]
    path_by_id = match_files(directory.absolute(), paths, utt2spk, recordings)
    return LabelFiles(path_by_id, sorted(set(paths).difference(path_by_id.values())))
