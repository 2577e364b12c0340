"""The vad.scp of a data directory: its decisions, its settings, and whether it matches the features."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.arrays import Bools
from spkmi.errors import InputError, raise_problems
from spkmi.frontend.feature_spec import describe_vad
from spkmi.frontend.vad import VadOptions
from spkmi.io import kaldi_scp
from spkmi.runtime.checksums import compute_checksum, has_checksum
from spkmi.runtime.output import Output
from spkmi.storage.archives import get_archive_metadata_path
from spkmi.storage.features import Features
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

VAD_SCRIPT = "vad.scp"
# Stored as a `frame_choice` and compared with stored values, so the text must not change.
_EXTERNAL_VAD = "a VAD that is not as compute_vad wrote it"


def read_vad_table(features: Features) -> dict[str, str]:
    """Return the vad.scp value of each utterance of `features`, or an empty table if there is no vad.scp."""
    return features.data.read_utterance_table(VAD_SCRIPT) if features.data.find_files(VAD_SCRIPT) else {}


def read_vad_entries(features: Features) -> dict[str, kaldi_scp.Entry]:
    """Return the vad.scp entry of each utterance, after checking that it matches the frames of `features`."""
    script, table = features.data.path / VAD_SCRIPT, read_vad_table(features)
    check_vad_is_current(features, table)
    entries = kaldi_scp.scan_entries(table, script)
    problems = [
        f"utterance {vad.key} has {len(frames.rows)} frames, so its VAD must be a vector of that length, got "
        f"{len(vad.rows) if vad.columns is None else 'a matrix'}. Compute the VAD again."
        for vad, frames in zip(entries, features.entries, strict=True)
        if vad.columns is not None or len(vad.rows) != len(frames.rows)
    ]
    raise_problems(problems, script)
    return {entry.key: entry for entry in entries}


def load_speech_masks(entries: Sequence[kaldi_scp.Entry]) -> Iterator[Bools]:
    for entry, decisions in zip(entries, kaldi_scp.load_arrays(entries), strict=True):
        mask = decisions == 1
        if np.count_nonzero(decisions) != np.count_nonzero(mask):
            invalid_value = decisions[~mask & (decisions != 0)][0]
            raise InputError(
                f"utterance {entry.key}: the VAD must contain only 0 and 1, got {invalid_value:g}. Run compute_vad."
            )
        yield mask


def list_vad_descriptions(table: dict[str, str]) -> list[Path]:
    """Return the path of the description beside each archive of the vad.scp `table`. It may not exist."""
    return [get_archive_metadata_path(archive) for archive in kaldi_scp.list_archives(table)]


def write_vad_description(output: Output, features: Features, options: VadOptions, *, is_reproducible: bool) -> None:
    """Describe vad.ark. It `is_reproducible` on new audio if it used the energy column of a known front end."""
    description = {
        "vad": asdict(options) if is_reproducible else None,
        "frame_choice": describe_vad(options),
        "features": {str(archive.resolve()): compute_checksum(archive) for archive in features.archives},
        "path": str(output.directory.resolve() / "vad.ark"),
    }
    write_versioned_json(output.stage("vad.ark.json"), description)


def check_vad_is_current(features: Features, table: dict[str, str]) -> None:
    """Raise InputError if an archive of `features` has changed since the VAD of `table` was computed."""
    for path in filter(Path.is_file, list_vad_descriptions(table)):
        checksums, original_vad = read_versioned_json(
            path, lambda content: (dict(content["features"]), Path(content.get("path", "")))
        )
        for archive in map(Path.resolve, features.archives):
            # In a copied directory, the description still names the features of the original.
            original = original_vad.parent / archive.name if archive.parent == path.parent.resolve() else archive
            expected = checksums.get(str(archive), checksums.get(str(original)))
            if expected and not has_checksum(archive, expected):
                raise InputError(f"{features.data.path / VAD_SCRIPT} is older than {archive}; run compute_vad again")


def read_vad_settings(table: dict[str, str]) -> tuple[VadOptions | None, str | None]:
    """Return the `vad` and `frame_choice` of a FeatureSpec whose frames the vad.scp `table` selects."""

    def parse_settings(content: dict[str, Any]) -> tuple[VadOptions | None, str | None]:
        return (VadOptions(**content["vad"]), None) if content["vad"] else (None, content.get("frame_choice"))

    external = None, _EXTERNAL_VAD
    paths = list_vad_descriptions(table)
    settings = {read_versioned_json(path, parse_settings) if path.is_file() else external for path in paths}
    return settings.pop() if len(settings) == 1 else external
