"""An enrolled speaker and its .npz file."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.atomic_write import write_atomically
from spkmi.storage.versioned_json import FORMAT_VERSION


@dataclass(frozen=True, eq=False)
class EnrolledSpeaker:
    models: Sequence[Floats]  # one for each subsystem
    system_identity: str  # of the system that enrolled the speaker


def write_speaker(path: Path, speaker: EnrolledSpeaker, *, overwrite: bool) -> None:
    """Write `speaker` to `path` atomically. Without `overwrite`, raise FileExistsError if `path` exists."""
    with write_atomically(path, overwrite=overwrite) as temporary_path, temporary_path.open("xb") as stream:
        np.savez(stream, *speaker.models, format=FORMAT_VERSION, system=speaker.system_identity)


def read_speaker(path: Path) -> EnrolledSpeaker:
    # Read first, so that a missing file is not reported as a damaged one.
    content = io.BytesIO(path.read_bytes())
    try:
        with np.load(content) as arrays:
            if arrays["format"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} is in a newer format: expected at most {FORMAT_VERSION}, got {arrays['format']}. "
                    "Upgrade spkmi."
                )
            models = [arrays[f"arr_{index}"].astype(np.float32) for index in range(len(arrays) - 2)]
            return EnrolledSpeaker(models, str(arrays["system"]))
    except ValueError, KeyError, TypeError, EOFError, OverflowError, RuntimeError, OSError, zipfile.BadZipFile:
        raise InputError(f"{path} is damaged or is not a speaker model. Enrol the speaker again.") from None
