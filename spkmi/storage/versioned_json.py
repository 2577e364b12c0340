"""Small JSON files with a format version. spkmi stores nothing as a pickle."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spkmi.errors import InputError
from spkmi.io.text_tables import read_text

FORMAT_VERSION = 1
RESULTS_FILE = "results.json"


def write_versioned_json(path: Path, content: dict[str, Any], version: int = FORMAT_VERSION) -> None:
    """Write `content` to `path`, with `version` under the key "format"."""
    path.write_text(json.dumps({"format": version, **content}, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_versioned_json[T](path: Path, parse: Callable[[dict[str, Any]], T], max_version: int = FORMAT_VERSION) -> T:
    """Return the result of `parse` on the JSON object in `path`, whose format must be at most `max_version`.

    A missing key or an invalid value that `parse` encounters is reported as a corrupt file.
    """
    try:
        content = dict(json.loads(read_text(path)))
        if content["format"] > max_version:
            raise InputError(
                f"{path} has a newer format: expected at most {max_version}, got {content['format']}. Upgrade spkmi."
            )
        return parse(content)
    except (ValueError, KeyError, TypeError, IndexError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Rerun the step that wrote it.") from None


def read_results(path: Path, required_keys: Sequence[str]) -> list[dict[str, Any]]:
    """Read the rows of a report's results.json at `path`. Each row must have `required_keys`."""
    try:
        return [row | {key: row[key] for key in required_keys} for row in json.loads(read_text(path))]
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is damaged or from another type of report ({error!r}). Rerun the report.") from None
