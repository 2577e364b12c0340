"""A user's CSV or TSV table with the path and the speaker of each recording, such as Common Voice's validated.tsv."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from spkmi.errors import InputError, format_names
from spkmi.io.directory_tree import format_speaker_id, format_utterance_id, join_id_parts, register_id
from spkmi.io.text_tables import Row, normalize_name, read_text, write_rows
from spkmi.protocols.path_matching import match_names
from spkmi.runtime.logging import log
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import UTT2GROUPS, UTT2SESSION, Recording, write_speaker_tables

METADATA_HELP = "CSV or TSV with the columns path and speaker, and optionally session, text and groups such as gender"

# The header names of each column that is not a group, in lower case and without punctuation.
_COLUMN_PATTERNS = {
    "path": "(audio|wav)?(file)?(path|name)(?<!^name)|(audio|wav)?file|audio|wav",
    "speaker": "(speaker|spk|client)(id)?",
    "session": "session(id)?",
    "gender": "gender|sex",
    "text": "text|sentence|transcript(ion)?",
}
_IGNORED_COLUMNS = frozenset({"", "sentence_id", "up_votes", "down_votes"})  # a row index, and Common Voice's
_GENDERS = dict.fromkeys(("m", "male", "man", "male_masculine"), "m") | dict.fromkeys(
    ("f", "female", "woman", "female_feminine"), "f"
)
# How R, pandas and spreadsheets write an empty cell. Other spellings, such as Na and Nan, may be names.
_MISSING_VALUES = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "-", "?"})
_MAX_TITLE_LINES = 10


class LabeledFile(NamedTuple):
    """The audio or feature file of one utterance, with its labels."""

    path: Path
    speaker: str
    session: str | None = None
    groups: Mapping[str, str] = frozendict()  # the non-empty values of gender and the other columns
    text: str = ""


def _split_rows(path: Path, text: str, separator: str) -> Iterator[Row]:
    """Yield the non-empty rows of `text`, the content of `path`, with `separator` between the cells."""
    # Common Voice's sentences have unbalanced quotes, so in a TSV only those around a complete cell are removed.
    quote = None if separator == "\t" else '"'
    reader = csv.reader(io.StringIO(text), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    for cells in reader:
        fields = [" ".join(re.sub(r'^"(.*)"$', r"\1", cell.strip()).split()) for cell in cells]
        if any(fields):
            yield Row(path, reader.line_num, fields)


def _get_column_name(cell: str) -> str:
    """Return the key of `_COLUMN_PATTERNS` that the header `cell` matches, or else its name as a group."""
    letters = re.sub(r"[\W_]", "", cell.lower())
    names = (name for name, pattern in _COLUMN_PATTERNS.items() if re.fullmatch(pattern, letters))
    return next(names, re.sub(r"\W+", "_", cell.lower()))


def _find_header(path: Path, text: str) -> tuple[Row, Iterator[Row]]:
    """Return the header of `text`, the content of `path`, and the rows below it."""
    for separator in "\t,;|":
        rows = _split_rows(path, text, separator)
        for row in islice(rows, _MAX_TITLE_LINES):
            if {"path", "speaker"} <= set(map(_get_column_name, row.fields)):
                return row, rows
    raise InputError(
        f"{path}: expected a header with the columns path and speaker, separated by commas, semicolons or tabs, got "
        f"{text.lstrip().partition('\n')[0][:80]!r}. Add or rename these columns."
    )


def _read_records(path: Path) -> Iterator[tuple[Row, dict[str, str]]]:
    """Yield each data row of the table `path`, with its non-empty cells by column name."""
    header, rows = _find_header(path, read_text(path))
    names = list(map(_get_column_name, header.fields))
    if repeated := [name for name in names if name and names.count(name) > 1]:
        raise header.make_error(f"has several columns for the {repeated[0]}, expected one. Rename the others.")
    for row in rows:
        if row.fields == header.fields:  # in concatenated tables
            continue
        if any(row.fields[len(names) :]):
            raise row.make_error(f"has {len(row.fields)} cells, expected {len(names)}. Quote cells with a separator.")
        cells = zip(names, row.fields, strict=False)
        record = {name: cell for name, cell in cells if name not in _IGNORED_COLUMNS and cell not in _MISSING_VALUES}
        if missing := [name for name in ("path", "speaker", "session") if name in names and name not in record]:
            raise row.make_error(f"has no {missing[0]}. Fill that cell, or remove the line.")
        yield row, record


def _match_paths(names: Collection[str], root: Path, paths: Collection[Path]) -> dict[str, Path]:
    """Map those of `names` that identify one of `paths` to it: exactly, relative to `root`, or by `match_names`."""
    exact_paths = {normalize_name(str(path)): path for path in paths}
    matches = {name: path for name in names if (path := exact_paths.get(normalize_name(str(root / name))))}
    if other_names := set(names).difference(matches):
        recordings = [Recording(str(path), str(path), []) for path in paths]
        matches |= {name: Path(ids[0]) for name, ids in match_names(other_names, {}, recordings).items()}
    return matches


def _check_spellings(metadata: Path, column: str, values: Iterable[str]) -> None:
    """Raise InputError if two `values` of `column` in `metadata` may be one name, as are Ann and ann, or 07 and 7.0."""
    value_by_key: dict[str, str] = {}
    for value in dict.fromkeys(values):
        key = format_speaker_id(re.sub(r"^0+(?=.)|\.0*$", "", value)).casefold()
        if (other := value_by_key.setdefault(key, value)) != value:
            raise InputError(
                f"{metadata} has the {column}s {other!r} and {value!r}, which differ only in case, punctuation or "
                f"zeros. Use one spelling, or rename one if they are two {column}s."
            )


def label_files(metadata: Path, root: Path, paths: Collection[Path], *, skip_missing: bool) -> dict[str, LabeledFile]:
    """Return those of `paths`, which are below `root`, that the table `metadata` lists, sorted by utterance id.

    With `skip_missing`, a row that matches no file gives a warning instead of an error.
    """
    try:
        records = list(_read_records(metadata))
    except csv.Error as error:
        raise InputError(f"{metadata} is not a table ({error}). Check its quotes.") from None
    for column in ("speaker", "session"):
        _check_spellings(metadata, column, (record.get(column, "") for _, record in records))
    root = root.absolute()
    path_by_name = _match_paths({record["path"] for _, record in records}, root, paths)
    if not path_by_name:
        raise InputError(f"no path of {metadata} matches a file in {root}. Write the paths relative to that directory.")
    if unmatched := [record["path"] for _, record in records if record["path"] not in path_by_name]:
        problem = f"{metadata} lists {format_names(unmatched)}, which match no single file in {root}"
        if not skip_missing:
            raise InputError(f"{problem}. Write the paths relative to that directory, or set `skip_bad` true.")
        log.warning("%s, and are skipped", problem)

    files: dict[Path, LabeledFile] = {}
    for row, record in records:
        if path := path_by_name.get(record.pop("path")):
            speaker, text = format_speaker_id(record.pop("speaker")), record.pop("text", "")
            session = join_id_parts(speaker, record.pop("session")) if "session" in record else None
            file = LabeledFile(path, speaker, session, record, text)
            if files.setdefault(path, file)[:3] != file[:3]:
                raise row.make_error(f"lists {path} again, with another speaker or session. Keep one of the lines.")
    path_by_id: dict[str, Path] = {}
    for path, file in files.items():
        register_id(format_utterance_id(file.speaker, path.relative_to(root)), path, path_by_id)
    return {name: files[path] for name, path in sorted(path_by_id.items())}


def _get_genders(files: Collection[LabeledFile]) -> dict[str, str]:
    """Return "m" or "f" for each speaker of `files`, or an empty dict unless all have one, as Kaldi requires."""
    values: dict[str, set[str]] = {file.speaker: set() for file in files}
    for file in files:
        if value := file.groups.get("gender", "").lower():
            values[file.speaker].add(_GENDERS.get(value, value))
    if unknown := [speaker for speaker, genders in values.items() if genders not in ({"m"}, {"f"})]:
        if any(values.values()):
            log.warning(
                "the gender of %d of %d speakers is not one of male and female (%s), so there is no spk2gender, "
                "and impostors are of either gender",
                *(len(unknown), len(values), format_names(unknown, 2)),
            )
        return {}
    return {speaker: genders.pop() for speaker, genders in values.items()}


def write_label_tables(output: Output, files: Mapping[str, LabeledFile]) -> None:
    """Write the speakers of `files`, by utterance id, to `output`, with any sessions, genders, groups and texts."""
    write_speaker_tables(output, {name: file.speaker for name, file in files.items()})
    tables: dict[str, Mapping[str, str | None]] = {
        UTT2SESSION: {name: file.session for name, file in files.items()},
        "spk2gender": _get_genders(files.values()),
        UTT2GROUPS: {
            name: " ".join(f"{group}={value.replace(' ', '_')}" for group, value in sorted(file.groups.items()))
            for name, file in files.items()
        },
        "text": {name: file.text for name, file in files.items()},
    }
    for table_name, table in tables.items():
        if any(table.values()):
            write_rows(output.stage(table_name), sorted(table.items()))
