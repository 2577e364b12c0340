"""The utterance, speaker and session of each recording in other programs' feature files.

A recording in a table of several gets the path that its own file would have, so one rule serves both.
"""

import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePath

from spkmi.errors import InputError, format_names, raise_problems
from spkmi.io.directory_tree import assign_speaker_id, assign_utterance_ids
from spkmi.io.feature_tables import AUDIO_SUFFIX
from spkmi.pipeline.feature_recordings import FeatureImporter, FileRecording
from spkmi.protocols.metadata_table import LabeledFile
from spkmi.protocols.path_matching import match_files
from spkmi.runtime.logging import show_progress
from spkmi.storage.data_directory import DataDir

type _Recordings = dict[Path, FileRecording | None]  # by path; None for a file that has a problem


def _get_named_path(recording: FileRecording) -> PurePath:
    """Return the relative path in the label of `recording`, with the suffix of its table."""
    parts = [part for part in re.split(r"[/\\]", recording.labels.recording) if part.strip(".")]
    if not parts:
        raise InputError(
            f"{recording.path} is not a single recording in a speaker's directory, and has no column of recording "
            "names. Move it into such a directory, name that column file, or pass a `data` with utt2spk."
        )
    return PurePath(*parts[:-1], AUDIO_SUFFIX.sub("", parts[-1]) + recording.path.suffix)


def _add_recording(recordings: _Recordings, path: Path, recording: FileRecording) -> None:
    if other := recordings.get(path):
        raise InputError(f"{other.location} and {recording.location} name the same recording. Remove one.")
    recordings[path] = recording


def _validate_speaker_labels(recordings: Sequence[FileRecording]) -> None:
    """Raise InputError if two speakers in the labels of `recordings` differ only in case or punctuation."""
    spellings: dict[str, str] = {}
    for recording in recordings:
        speaker = unicodedata.normalize("NFC", recording.labels.speaker)
        key = unicodedata.normalize("NFKC", speaker).casefold().strip(" .,\0")
        if (other := spellings.setdefault(key, speaker)) != speaker:
            raise InputError(
                f"{recording.path} has the speakers {other!r} and {speaker!r}, which differ only in case or "
                "punctuation. Use one spelling, or rename one if they are two people."
            )


def _locate_recordings(directory: Path, recordings: Sequence[FileRecording]) -> _Recordings:
    """Return a path below `directory` for each of `recordings`: its named path without the directories common to all.

    Columns of speakers and sessions replace the directories in that path.
    """
    _validate_speaker_labels(recordings)
    named_paths = list(map(_get_named_path, recordings))
    common_directory = os.path.commonpath([path.parent for path in named_paths])
    located: _Recordings = {}
    for recording, path in zip(recordings, named_paths, strict=True):
        parts = path.relative_to(common_directory).parts
        speaker, session = (label.replace("/", "_") for label in recording.labels[1:])
        if speaker:
            parts = speaker, session, "-".join(part for part in parts if part not in (speaker, session))
        elif session:
            parts = *parts[:-1][:1], session, "-".join(parts[1:] or parts)
        _add_recording(located, directory.joinpath(*parts), recording)
    return located


def _read_speaker_directories(importer: FeatureImporter, paths: Sequence[Path]) -> _Recordings:
    """Return the recordings in `paths`, which are in the speakers' directories, by path."""
    located: _Recordings = {}
    for path in show_progress(paths, "reading"):
        recordings = importer.read_recordings(path)
        if len(recordings) < 2:
            located[path] = recordings[0] if recordings else None
            continue
        if len({(_get_named_path(item).parent, item.labels.speaker) for item in recordings}) > 1:
            raise InputError(
                f"{path} has recordings of several speakers or directories, but is in the directory of one speaker. "
                f"Move the tables to {importer.source}, or pass a `data` with utt2spk."
            )
        for recording in recordings:
            _add_recording(located, path.with_name(f"{path.stem}-{_get_named_path(recording).name}"), recording)
    return located


def derive_utterances(importer: FeatureImporter, paths: Sequence[Path]) -> tuple[_Recordings, dict[str, LabeledFile]]:
    """Read `paths` with `importer`, and derive the ids from the layout speaker/[session/]file below its source."""
    root = importer.source
    # A table next to the speakers' directories is metadata, such as a list of speakers.
    if nested_paths := [path for path in paths if path.parent != root]:
        located = _read_speaker_directories(importer, nested_paths)
    else:
        recordings = [recording for path in paths for recording in importer.read_recordings(path)]
        located = _locate_recordings(root, recordings) if recordings else {}
    speaker_by_path, path_by_id = {}, dict[str, Path]()
    for path, recording in located.items():
        if recording and path.parent == root:
            raise InputError(
                f"{recording.location} has no speaker. Give each speaker a directory, add a column named speaker, "
                "or pass a `data` with utt2spk."
            )
        speaker_by_path[path] = assign_speaker_id(root / path.relative_to(root).parts[0], path_by_id)
    return located, {
        name: LabeledFile(path, speaker_by_path[path], session)
        for name, (path, session) in assign_utterance_ids(root, speaker_by_path).items()
    }


def match_utterances(
    importer: FeatureImporter, paths: Sequence[Path], data: DataDir
) -> tuple[_Recordings, dict[str, LabeledFile]]:
    """Find each utterance of `data` among `paths` or else in the tables among them, and read it with `importer`."""
    root = importer.source
    path_by_id = match_files(root, paths, data.utt2spk)
    located: _Recordings = {}
    for path in show_progress(list(path_by_id.values()), "reading"):
        recordings = importer.read_recordings(path)
        if len(recordings) > 1:
            importer.problems.append(f"{path} is named for one utterance, but has several recordings. Rename it.")
        located[path] = recordings[0] if len(recordings) == 1 else None
    if len(path_by_id) < len(data.utt2spk):
        for path in [path for path in paths if path not in located and path.suffix.lower() != ".npy"]:
            for recording in importer.read_recordings(path):
                if recording.labels.recording not in ("", "unknown"):  # the latter is openSMILE's default
                    _add_recording(located, path.parent / _get_named_path(recording), recording)
        path_by_id = match_files(root, located, data.utt2spk)
    if missing := [name for name in data.utt2spk if name not in path_by_id]:
        message = f"there is no file or row for {format_names(missing)} of {data.path}. Name each by utterance id."
        raise_problems([*importer.problems, message], root)
    sessions = data.read_sessions()
    return located, {
        name: LabeledFile(path_by_id[name], speaker, sessions.get(name)) for name, speaker in data.utt2spk.items()
    }


def read_all_recordings(importer: FeatureImporter, paths: Sequence[Path]) -> _Recordings:
    """Return the recordings in `paths` by the path of their file or, in a table of several, by their named path."""
    located: _Recordings = {}
    for path in show_progress(paths, "reading"):
        recordings = importer.read_recordings(path)
        if len(recordings) < 2:
            located[path] = recordings[0] if recordings else None
        else:
            for recording in recordings:
                _add_recording(located, path.parent / _get_named_path(recording), recording)
    return located
