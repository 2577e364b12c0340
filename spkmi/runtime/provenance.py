"""Provenance records of a step's files, and the entries that steps add to a recipe's stage."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from spkmi.runtime.checksums import is_stream

# A recipe sets this environment variable to the record directory of the running stage, which check_stage verifies.
STAGE_VARIABLE = "SPKMI_STAGE"
# If this one is 1, nothing is up to date. Any other value is a run id: outputs are recomputed once for each id.
FORCE_VARIABLE = "SPKMI_FORCE"


def read_record(path: Path) -> dict[str, Any]:
    """Read the JSON record at `path`. A missing or corrupt record is empty."""
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError, NotADirectoryError, ValueError:
        return {}


def add_stage_entry(subject: Path, entry: Mapping[str, object]) -> None:
    """Write `entry` to the running stage, in a file for each `subject`, because appends from nodes are not atomic."""
    if stage_directory := os.environ.get(STAGE_VARIABLE):
        name = hashlib.sha256(os.fsencode(subject)).hexdigest()[:16]
        Path(stage_directory, f"{name}.json").write_text(json.dumps(entry), encoding="utf-8")


def get_forced_run_id() -> str | None:
    value = os.environ.get(FORCE_VARIABLE, "")
    return None if value.lower() in ("", "0", "false") else value


def format_input_path(path: Path) -> str:
    """Return `path` as a record names an input or an option."""
    return str(path if is_stream(path) else path.resolve())


def format_media_path(path: Path | str) -> str:
    """Return `path` as a record names audio or an archive. Most need no `Path`, which is slow for a large corpus."""
    name = str(path)
    return name if name.startswith("/") and "//" not in name and "/./" not in name else str(Path(name).absolute())


def serialize_options(options: object) -> Any:
    """Convert `options`, a dataclass or a mapping, to JSON values, without the fields that are not `recorded`."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, Path):
            return format_input_path(value)
        return {
            field.name: getattr(value, field.name) for field in fields(value) if field.metadata.get("recorded", True)
        }

    return json.loads(json.dumps(options, default=convert_value))
