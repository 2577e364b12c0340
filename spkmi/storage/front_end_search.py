"""The output of search_front_end: a config file for make_feats, and the candidates for the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spkmi.io.text_tables import write_rows
from spkmi.runtime.output import Output
from spkmi.settings import format_flag
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

SEARCH_FILE, CONFIG_FILE, CANDIDATES_FILE = "search.json", "front_end.conf", "candidates.tsv"

# A candidate's searched settings by name, and then its value of OBJECTIVE.
type CandidateRow = Mapping[str, Any]
OBJECTIVE = "min_cllr"


class FrontEndSearch(NamedTuple):
    """The content of search.json. The field names are its keys."""

    skip_reason: str = ""  # a clause; if it is set, the other fields are empty
    config_path: str = ""
    config_lines: Sequence[str] = ()
    candidates: Sequence[CandidateRow] = ()  # in the order of evaluation, from the initial front end
    selected_index: int = 0
    feature_count: int = 0  # the number of best features on which a candidate is evaluated
    sample_description: str = ""


def format_config_lines(settings: Mapping[str, object]) -> list[str]:
    """Return a line --name=value for each of `settings`."""
    return [
        f"{format_flag(name)}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in settings.items()
    ]


def write_front_end_search(output: Output, search: FrontEndSearch) -> None:
    """Write `search`. A skipped one has no config file, which tells the recipe to omit the system."""
    write_versioned_json(output.stage(SEARCH_FILE), search._asdict())
    if not search.skip_reason:
        write_rows(output.stage(CONFIG_FILE), ([line] for line in search.config_lines))
        rows = [list(search.candidates[0]), *(list(row.values()) for row in search.candidates)]
        write_rows(output.stage(CANDIDATES_FILE), rows, "\t")


def read_front_end_search(directory: Path) -> FrontEndSearch:
    return read_versioned_json(
        directory / SEARCH_FILE, lambda content: FrontEndSearch(*(content[key] for key in FrontEndSearch._fields))
    )
