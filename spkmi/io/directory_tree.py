"""Traversal of a corpus's directory tree, and the ids that a speaker/[session/]file layout implies."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from spkmi.errors import InputError
from spkmi.io.text_tables import normalize_name


def _raise_listing_error(error: OSError) -> None:
    if Path(error.filename).name != "lost+found":
        raise InputError(f"{error.filename} cannot be listed ({error.strerror}). Correct its permissions, or move it.")


def walk_files(root: Path, excluded: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield the files below `root` in a fixed order, following links and skipping hidden files such as macOS's `._*`.

    Each directory is entered once, however many links lead to it. Those in `excluded` are not entered.
    """
    if not root.is_dir():
        raise InputError(f"{root} is not a directory. Check the path.")
    visited = set(map(os.path.realpath, excluded))
    for directory, subdirectories, files in os.walk(root.absolute(), onerror=_raise_listing_error, followlinks=True):
        real_path = os.path.realpath(directory)
        if real_path in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        yield from (Path(directory, name) for name in sorted(files) if not name.startswith("."))


def register_id(key: str, path: Path, path_by_id: dict[str, Path]) -> str:
    """Add `key` with `path` to `path_by_id`, and return it. Raise InputError if another path has that id."""
    if path_by_id.setdefault(key, path) != path:
        raise InputError(f"both {path_by_id[key]} and {path} would get the id {key}. Rename or remove one of them.")
    return key


def join_id_parts(*parts: str) -> str:
    return re.sub(r"\s", "_", normalize_name("-".join(parts)))


def format_speaker_id(name: str) -> str:
    """Return the id of the speaker `name`.

    Characters that sort no later than the dash become underscores, because Kaldi requires utterances to sort as their
    speakers do.
    """
    return re.sub(r"[\x00-\x2d\s]", "_", normalize_name(name))


def format_utterance_id(speaker: str, relative_path: Path) -> str:
    """Return the id of the file `relative_path` of `speaker`. The names take.1 and take.2 have no extension."""
    stem = relative_path.name if relative_path.suffix[1:].isdigit() else relative_path.stem
    return join_id_parts(speaker, *relative_path.parts[:-1], stem)


def assign_speaker_id(directory: Path, path_by_id: dict[str, Path]) -> str:
    """Return the speaker id of `directory`, and add it to `path_by_id`. A name in NFC and in NFD is one speaker."""
    return register_id(format_speaker_id(directory.name), Path(normalize_name(str(directory))), path_by_id)


def assign_utterance_ids(root: Path, speakers: Mapping[Path, str]) -> dict[str, tuple[Path, str | None]]:
    """Return the file and the session by utterance id. `speakers` has the speaker id of each file below `root`.

    The files directly in a speaker's directory are one session. If no speaker has two, all sessions are None.
    """
    utterances, path_by_id = {}, dict[str, Path]()
    speaker_depth = len(root.absolute().parts) + 1
    for path, speaker in speakers.items():
        relative_path = Path(*path.parts[speaker_depth:])
        utterance = register_id(format_utterance_id(speaker, relative_path), path, path_by_id)
        utterances[utterance] = path, join_id_parts(speaker, *relative_path.parent.parts[:1])
    has_sessions = len({session for _, session in utterances.values()}) > len(set(speakers.values()))
    return {name: (path, session if has_sessions else None) for name, (path, session) in utterances.items()}
