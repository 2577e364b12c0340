"""Text tables of features, as openSMILE, Praat, pandas and spreadsheets write them: delimited, or ARFF."""

import codecs
import csv
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched, chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.io.number_formats import AmbiguousNumberError, detect_decimal_mark, parse_number, resembles_number

_MAX_TITLE_LINES = 10
_CELLS_PER_CHUNK = 1 << 16
_SEPARATORS = "\t;,|"
AUDIO_SUFFIX = re.compile(r"(?i)\.(wav|flac|sph|mp3|ogg|opus|m4a|aiff?)$")
# The columns that give the fields of RowLabels, by their names without case and punctuation.
_LABEL_COLUMNS = (
    re.compile(r"(audio|wav)?(file|path|name)(name|path|id)?|(utt|utterance|recording|clip)(id|name)?"),
    re.compile(r"(speaker|spk)(id|name)?"),
    re.compile(r"session(id|name)?"),
)

type _Row = tuple[int, list[str]]  # the line number and the cells


class RowLabels(NamedTuple):
    """What a table says about the origin of a row. A field is "" without such a column."""

    recording: str = ""
    speaker: str = ""
    session: str = ""


class FeatureTable(NamedTuple):
    names: tuple[str, ...]  # of the numeric columns; empty for an array
    values: Floats  # (rows, columns), with NaN for an undefined value
    omitted: dict[str, str]  # the reason for each other column
    recordings: dict[RowLabels, slice]  # the rows of each
    frame_shift: float | None = None  # in seconds, if the format stores one


def simplify_column_name(name: str) -> str:
    """Return `name` in lower case, and without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def _read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the number and the text of each line of `path` that is not blank. The text is "" if its cells are.

    Praat and Excel may write UTF-16.
    """
    with path.open("rb") as stream:
        is_utf16 = stream.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(encoding="utf-16" if is_utf16 else "utf-8-sig") as lines:
        for line_number, line in enumerate(lines, 1):
            if text := line.strip(" \n\ufeff"):
                yield line_number, text if text.strip(' ,;\t"') else ""


@dataclass(frozen=True)
class _Layout:
    """Where the rows of a file start, and how its lines are split."""

    names: list[str]
    header_line_number: int
    separator: str
    quote: str = '"'

    def split_line(self, line: str) -> list[str]:
        if self.separator == " ":
            return shlex.split(line) if self.quote in line else line.split()
        if self.quote not in line:
            return line.split(self.separator)
        # Each line has a separate reader, so that an unclosed quote cannot consume the next rows.
        return next(csv.reader([line], delimiter=self.separator, quotechar=self.quote, skipinitialspace=True))

    def read_rows(self, path: Path) -> Iterator[_Row]:
        """Yield the data rows of `path`. Copies of the header, as in concatenated files, are skipped."""
        header, column_count = None, len(self.names)
        for line_number, line in _read_lines(path):
            if line_number == self.header_line_number:
                header = line
            if line_number <= self.header_line_number or line == header:
                continue
            cells = self.split_line(line) if line else [""] * column_count
            if line.startswith(("#", "%")) and len(cells) != column_count:  # a comment, unlike #N/A in a row
                continue
            if len(cells) < column_count or "".join(cells[column_count:]).strip():
                raise InputError(
                    f"{path}: expected {column_count} cells in row {line_number}, got {len(cells)}. "
                    "Compute the file again."
                )
            yield line_number, cells[:column_count]


def _read_arff_layout(path: Path) -> _Layout:
    names = []
    for line_number, line in _read_lines(path):
        if attribute := re.match(r"""(?i)\s*@attribute\s+('.*?'|".*?"|\S+)""", line):
            names.append("_".join(attribute[1].strip("'\"").split()))
        elif line.strip().lower() == "@data":
            return _Layout(names, line_number, ",", "'")
    raise InputError(f"{path} is an ARFF file without a @data line. Compute it again.")


def _parse_header(line_number: int, line: str) -> _Layout:
    separator = next((candidate for candidate in _SEPARATORS if candidate in line), " ")
    cells = _Layout([], line_number, separator).split_line(line.lstrip("# ").rstrip(f"{separator} "))
    return _Layout(["_".join(cell.split()) for cell in cells], line_number, separator)


def _find_layout(path: Path) -> _Layout:
    """Find the header of `path`: the first line that names each column of the later rows. Lines above are a title."""
    lines = list(islice((line for line in _read_lines(path) if line[1]), _MAX_TITLE_LINES))
    if not lines:
        raise InputError(f"{path} is empty. Compute it again, or remove it.")
    if lines[0][1].lower().startswith(("@relation", "%")):
        return _read_arff_layout(path)
    if re.search("ooTextFile|ooBinaryFile", lines[0][1]):
        raise InputError(
            f"{path} is a Praat object, not a table. Convert it with Down to Table or To TableOfReal, and save that "
            "as a tab-separated or headerless spreadsheet file."
        )
    layouts = [_parse_header(*line) for line in lines]
    column_count = max(len(layout.names) for layout in layouts)
    for layout in layouts:
        if len(layout.names) > 1 and all(layout.names[1:]) and 2 * len(layout.names) > column_count:
            is_title = layout.separator != layouts[-1].separator or len(layout.names) < len(layouts[-1].names)
            if not is_title and any(parse_number(name, "point") is None for name in layout.names):
                return layout
    return layouts[0]


def _validate_header(path: Path, names: list[str]) -> None:
    named = list(filter(None, names))
    if all(parse_number(name, "point") is not None for name in named) and named != list(map(str, range(len(named)))):
        raise InputError(f"{path} has no header. Add a first line that names the columns.")
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path} has two columns named {repeated[0]!r}. Give each column its own name.")


def _find_decimal_mark(path: Path, layout: _Layout) -> str:
    """Return "point" if no number in `path` has a comma, and otherwise what its unambiguous numbers show."""
    comma = re.compile(r'"[-+−\d.]*\d,\d' if layout.separator == "," else r",\d")
    if not any(comma.search(line) for _, line in _read_lines(path)):
        return "point"
    return detect_decimal_mark(cell for _, cells in layout.read_rows(path) for cell in cells)


def _find_label_columns(names: Sequence[str], first_row: Sequence[str], ignored: Collection[str]) -> list[int | None]:
    """Return the column of each field of RowLabels. A column of audio paths names the recording under any name."""
    columns = [column for column, name in enumerate(names) if name not in ignored]
    matches = [
        [column for column in columns if pattern.fullmatch(simplify_column_name(names[column]))]
        for pattern in _LABEL_COLUMNS
    ]
    matches[0][:0] = [column for column in columns if first_row and AUDIO_SUFFIX.search(first_row[column].strip(" '"))]
    return [candidates[0] if candidates else None for candidates in matches]


class _TableParser:
    """Converts the rows of one file in chunks, so that its cells are never all in memory as strings."""

    def __init__(self, path: Path, names: list[str], decimal_mark: str) -> None:
        self._path, self._names, self._decimal_mark = path, names, decimal_mark
        self.first_texts: dict[int, tuple[int, str]] = {}  # the line number and the cell, by column
        # By column: the text cells that resemble a number, minus the other text cells.
        self.numeric_votes: Counter[int] = Counter()
        self.recordings: dict[RowLabels, slice] = {}
        self._row_count = 0

    def _parse_cell(self, cell: str, line_number: int, column: int) -> float:
        if self._decimal_mark == "point":
            with suppress(ValueError):
                return float(cell)
        try:
            value = parse_number(cell, self._decimal_mark)
        except AmbiguousNumberError as error:
            raise InputError(
                f"{self._path}, row {line_number}, column {self._names[column]}: {error}. "
                "Set `decimal_mark` to point for the former, or to comma for the latter."
            ) from None
        if value is None:
            self.first_texts.setdefault(column, (line_number, cell.strip()[:40]))
            self.numeric_votes[column] += 1 if resembles_number(cell) else -1
        return np.nan if value is None else value

    def parse_numbers(self, chunk: Sequence[_Row], columns: Sequence[int]) -> Floats:
        """Return the `columns` of `chunk` as float32, with NaN for text and for undefined and infinite values."""
        line_numbers, rows = zip(*chunk, strict=True)
        values, cells_by_column = np.empty((len(rows), len(columns))), list(zip(*rows, strict=True))
        for index, column in enumerate(columns):
            cells = cells_by_column[column]
            if self._decimal_mark == "point":
                with suppress(ValueError):
                    values[:, index] = list(map(float, cells))
                    continue
            values[:, index] = [self._parse_cell(*pair, column) for pair in zip(cells, line_numbers, strict=True)]
        return convert_to_float32(values)

    def add_labels(self, chunk: Sequence[_Row], label_columns: Sequence[int | None]) -> None:
        """Extend `recordings` by the rows of `chunk`. A row without labels continues the previous recording."""

        def get_labels(row: _Row) -> RowLabels:
            return RowLabels(*("" if column is None else row[1][column].strip(" '") for column in label_columns))

        for row_labels, group in groupby(chunk, get_labels):
            rows, previous = list(group), next(reversed(self.recordings), None)
            labels = row_labels if any(row_labels) else previous or row_labels
            if labels != previous and labels in self.recordings:
                raise InputError(
                    f"{self._path}: row {rows[0][0]} returns to the recording {' '.join(labels).strip()!r}. Keep each "
                    "recording's rows together, or list that column in `drop_columns` if it names no recording."
                )
            start = self.recordings[labels].start if labels == previous else self._row_count
            self._row_count += len(rows)
            self.recordings[labels] = slice(start, self._row_count)


def convert_to_float32(values: np.ndarray) -> Floats:
    """Return `values` as float32, with NaN for infinity. A finite value that overflows stays finite."""
    limit = np.finfo(np.float32).max
    converted = (values.clip(-limit, limit) if values.itemsize > 4 else values).astype(np.float32)
    converted[np.isinf(values)] = np.nan
    return converted


def _read_table(path: Path, decimal_mark: str, keep_columns: Collection[str], dropped: Collection[str]) -> FeatureTable:
    layout = _find_layout(path)
    names, rows = layout.names, layout.read_rows(path)
    _validate_header(path, names)
    first_rows = list(islice(rows, 1))
    label_columns = _find_label_columns(names, first_rows[0][1] if first_rows else [], {*keep_columns, *dropped})
    if label_columns[0] is not None:  # a blank row is then a spacer, and not a frame without a defined value
        rows = (row for row in rows if any(row[1]))
    omitted = {names[column]: "label" for column in label_columns if column is not None}
    omitted |= {name: "on request" for name in names if name in dropped}
    columns = [column for column, name in enumerate(names) if name not in omitted]

    parser = _TableParser(path, names, decimal_mark or _find_decimal_mark(path, layout))
    blocks: list[Floats] = [np.empty((0, len(columns)), np.float32)]
    for chunk in batched(chain(first_rows, rows), _CELLS_PER_CHUNK // len(names) + 1, strict=False):
        blocks.append(parser.parse_numbers(chunk, columns))
        parser.add_labels(chunk, label_columns)
    values = np.concatenate(blocks)
    blocks.clear()

    for column, (line_number, text) in parser.first_texts.items():
        is_feature = names[column] in keep_columns or parser.numeric_votes[column] > 0
        if is_feature or not np.isnan(values[:, columns.index(column)]).all():
            raise InputError(
                f"{path}: expected a number in row {line_number}, column {names[column]}, got {text!r}. "
                "Write it as a plain number such as -4.2, or list the column in `drop_columns`."
            )
        omitted[names[column]] = f"text such as {text!r}"
    is_numeric = [column not in parser.first_texts for column in columns]
    numeric_names = tuple(name for name in names if name not in omitted)
    if not numeric_names:
        raise InputError(f"{path} has no numeric column. Compute it again, or remove it.")
    return FeatureTable(numeric_names, values[:, is_numeric], omitted, parser.recordings or {RowLabels(): slice(0)})


def read_feature_table(
    path: Path, decimal_mark: str = "", keep_columns: Collection[str] = (), drop_columns: Collection[str] = ()
) -> FeatureTable:
    """Read the numeric columns of `path` other than `drop_columns`. `keep_columns` are numeric, whatever their names.

    `decimal_mark` is one of DECIMAL_MARKS, or "" to take it from the file's unambiguous numbers.
    """
    try:
        return _read_table(path, decimal_mark, keep_columns, drop_columns)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text, a NumPy array or a complete HTK file. Save it as one.") from None
    except (csv.Error, ValueError) as error:
        raise InputError(f"{path} is not a table ({error}). Compute it again, or remove it.") from None
