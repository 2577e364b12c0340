"""corpus.json, in which corpus preparation stores the corpus's name and notes for the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spkmi.runtime.logging import log
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

CORPUS_DESCRIPTION_FILE = "corpus.json"
DEFAULT_CORPUS_NAME = "Your data"


class CorpusDescription(NamedTuple):
    """The content of corpus.json. The field names are its keys."""

    name: str = DEFAULT_CORPUS_NAME
    notes: Sequence[str] = ()
    band_reason: str = ""  # why the band was selected, if spkmi selected it


def write_corpus_description(
    output: Output, name: str, notes: Sequence[str], warnings: Sequence[str] = (), band_reason: str = ""
) -> None:
    """Write corpus.json to `output`, and log `notes` and `warnings`. The report shows both."""
    write_versioned_json(
        output.stage(CORPUS_DESCRIPTION_FILE), CorpusDescription(name, [*notes, *warnings], band_reason)._asdict()
    )
    for text in notes:
        log.info("%s", text)
    for text in warnings:
        log.warning("%s", text)


def _parse_description(content: dict[str, Any]) -> CorpusDescription:
    name, band_reason = str(content["name"]), str(content.get("band_reason", ""))
    return CorpusDescription(name, list(map(str, content["notes"])), band_reason)


def read_corpus_description(data_directory: Path) -> CorpusDescription:
    """Read corpus.json in `data_directory`, or return the defaults if there is none."""
    path = data_directory / CORPUS_DESCRIPTION_FILE
    return read_versioned_json(path, _parse_description) if path.is_file() else CorpusDescription()
