"""Large tables as programs and spreadsheets save them: with any common separator, and with or without a header."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.errors import InputError
from spkmi.io.text_tables import Row, read_text, split_line_chunks, split_rows

_SAMPLE_LINE_COUNT = 500
_MAX_UNSAMPLED_CHARACTERS = 1 << 14
_MAX_TITLE_LINES = 10
_NON_BLANK_LINE = re.compile(r"\S.*")
_QUOTED_FIELD = re.compile(r'(^|\s)"\S+"(\s|$)')
_GROUPED_INTEGER = re.compile(r"[-+−]?(?:0|[1-9]\d{0,2}(?:[.,]\d{3})*)")


def _sample_lines(text: str) -> list[str]:
    """Return the first non-blank lines of `text` and evenly spaced later ones, or all of them if `text` is short."""
    stride = len(text) // _SAMPLE_LINE_COUNT if len(text) > _MAX_UNSAMPLED_CHARACTERS else 0
    start, lines = 0, []
    while line := _NON_BLANK_LINE.search(text, start):
        lines.append(line[0])
        start = text.find("\n", line.end() + stride * (len(lines) > _MAX_TITLE_LINES)) + 1 or len(text)
    return lines


def _split_cells(line: str, separator: str) -> list[str]:
    """Split the CSV `line` at `separator`, and remove the quotes and the spaces around each cell."""
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_separated_by(line: str, separator: str) -> bool:
    """Return whether `separator` splits `line` into cells without spaces. A comma inside an id does not."""
    if separator not in line or (separator.isspace() and not _QUOTED_FIELD.search(line)):
        return False
    return all(len(cell.split()) < 2 for cell in _split_cells(line, separator))


def _detect_separator(lines: list[str]) -> str | None:
    """Return the separator of at least half of `lines`, or None for whitespace without quotes."""
    for separator in ";,|\t ":
        if 2 * sum(_is_separated_by(line, separator) for line in lines) >= max(len(lines), 1):
            return separator
    return None


def _replace_separator(text: str, separator: str | None) -> str:
    """Return `text` without quotes, and with a space for each `separator`."""
    if separator is None:
        return text
    if '"' not in text:
        return text.replace(separator, " ")
    return "\n".join(" ".join(_split_cells(line, separator)) for line in text.split("\n"))


def _parse_column_names(line: str, separator: str | None, column_count: int) -> list[str]:
    """Parse `line` as the header of `column_count` columns. The row index of pandas and R has the name ""."""
    line = line.strip("# ")
    cells = _split_cells(line, separator or "\t") if separator or "\t" in line else line.split()
    names = ["_".join(cell.split()) for cell in cells if cell]
    has_row_index = len(names) == column_count - 1 and len(names) >= (2 if cells[:1] == [""] else 3)
    return ["", *names] if has_row_index else names


def _get_line(text: str, line_number: int) -> str:
    return next(islice(re.finditer(r"(?m)^.*", text), line_number - 1, None))[0]


def _remove_header(text: str, line_number: int) -> str:
    """Blank the header at `line_number` of `text`, any title above it, and its copies in concatenated files."""
    *_, header, body = f"{text}\n".split("\n", line_number)
    return ("\n" * line_number + body).replace(f"\n{header}\n", "\n\n")


def _parse_number(decimal_mark: str, field: str) -> float:
    """Parse `field`, which has `decimal_mark` and may have a Unicode minus sign. Return NaN if it is not a number."""
    if decimal_mark == "," and "." in field:
        return np.nan
    try:
        return float(field.replace(decimal_mark, ".").replace("−", "-"))
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class DelimitedTable:
    """The text of a table, converted to whitespace-separated fields."""

    path: Path
    text: str  # has the file's line numbers, because the title and the header are replaced by blank lines
    header: list[str]  # a name for each column, or empty
    separator: str | None  # in the file; None for whitespace

    @classmethod
    def from_file(cls, path: Path, is_header: Callable[[list[str], list[list[str]]], bool]) -> DelimitedTable:
        """Read `path`. `is_header` receives the fields of a line and a sample of the rows below it."""
        text = read_text(path)
        try:
            separator = _detect_separator(_sample_lines(text))
            table = cls(path, _replace_separator(text, separator), [], separator)
            for index, row in enumerate(islice(split_rows(path, table.text), _MAX_TITLE_LINES)):
                names = _parse_column_names(_get_line(text, row.line_number), separator, table.column_count)
                if len(names) != table.column_count:
                    continue
                if is_header(list(filter(None, names)), table.sample_rows[index + 1 :]):
                    return replace(table, text=_remove_header(table.text, row.line_number), header=names)
                if len(row.fields) == table.column_count:  # the first data row
                    break
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Check the path.") from None
        return table

    @cached_property
    def sample_rows(self) -> list[list[str]]:
        return [line.split() for line in _sample_lines(self.text)]

    @cached_property
    def column_count(self) -> int:
        """The length of the header or, without one, the most frequent field count."""
        counts = Counter(len(fields) for fields in reversed(self.sample_rows))
        return len(self.header) or max(counts, key=counts.__getitem__, default=0)

    @cached_property
    def sample_columns(self) -> list[list[str]]:
        complete_rows = [fields for fields in self.sample_rows if len(fields) == self.column_count]
        return [[fields[column] for fields in complete_rows] for column in range(self.column_count)]

    def get_row(self, index: int) -> Row:
        """Return the data row at `index`, for an error message. This scans the text."""
        return next(islice(split_rows(self.path, self.text), index, None))

    def _detect_decimal_mark(self, column: int) -> str:
        """Return the decimal mark of `column`. Raise InputError if all its marks could separate thousands instead."""
        fields = self.sample_columns[column]
        # Spreadsheets use semicolons in the locales that write one thousand as 1.000.
        ambiguous_marks = ",." if self.separator == ";" else ","
        marked_fields = [field for field in fields if any(mark in field for mark in ambiguous_marks)]
        if marked_fields and all(map(_GROUPED_INTEGER.fullmatch, fields)):
            raise InputError(
                f"{self.path}: the number {marked_fields[0]} is ambiguous, because its mark could be a decimal mark "
                "or a thousands separator. Save the numbers without thousands separators, and with 4 or more decimals."
            )
        return "," if sum("," in field for field in fields) > sum("." in field for field in fields) else "."

    def read_columns(
        self, encoders: Mapping[int, Callable[[str], int]], number_column: int | None = None
    ) -> dict[int, np.ndarray]:
        """Read columns by index: those that have `encoders` as int32, and `number_column` as float64."""
        dtypes = dict.fromkeys(encoders, "i4") | ({} if number_column is None else {number_column: "f8"})
        if not self.sample_rows:
            return {column: np.zeros(0, dtype) for column, dtype in dtypes.items()}
        # The other columns are parsed too, because that makes NumPy check each row's field count.
        row_dtype = [(str(column), dtypes.get(column, "U1")) for column in range(self.column_count)]
        # NumPy's own number parser is the fastest, so the tolerant one is only a fallback.
        number_parsers: list[dict[int, Callable[[str], float]]] = [{}]
        if number_column is not None:
            number_parsers.append({number_column: partial(_parse_number, self._detect_decimal_mark(number_column))})
        for number_parser in number_parsers:
            lines = chain.from_iterable(split_line_chunks(self.text))
            converters: dict[Any, Any] = {**encoders, **number_parser}
            with suppress(ValueError):
                rows = np.loadtxt(lines, row_dtype, comments=None, converters=converters, ndmin=1)
                return {column: np.ascontiguousarray(rows[str(column)]) for column in dtypes}
        row = next(row for row in split_rows(self.path, self.text) if len(row.fields) != self.column_count)
        raise row.make_error(
            f"has {len(row.fields)} fields, expected {self.column_count}. Fill every column, and use no spaces in ids."
        )
