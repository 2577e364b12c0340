"""Numbers as programs and spreadsheets write them in the cells of a feature table."""

import re
from collections.abc import Iterable
from math import nan

DECIMAL_MARKS = ("point", "comma")
_UNDEFINED_CELLS = frozenset({"", "?", "-", "--undefined--", "na", "n/a", "#n/a", "<na>", "nat", "null", "none"})
_GROUPED_NUMBER = r"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}' \u2019\xa0\u202f]\d{{3}})+|\d+)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
_NUMBER_PATTERNS = {
    "point": re.compile(_GROUPED_NUMBER.format(group=",", mark=".")),
    "comma": re.compile(_GROUPED_NUMBER.format(group=".", mark=",")),
}
_TO_PYTHON_SYNTAX = {
    "point": str.maketrans("", "", ",' \u2019\xa0\u202f"),
    "comma": str.maketrans(",", ".", ".' \u2019\xa0\u202f"),
}
# A Timedelta of pandas, which openSMILE's Python package writes.
_TIMEDELTA = re.compile(r"(?:(\d+) days? ?)?(?:(\d+):(\d\d):(\d\d(?:\.\d+)?))?")
# Unsupported notations: (4.2), 4.2-, 42%, <0.01, 4.2 dB and Fortran's 4.2D+01. Dates and ids do not match.
_UNSUPPORTED_NUMBER = re.compile(
    r"[-+−–(\[<>~$€£ ]*\d[\d,]*(\.\d+)?([eE][-+]?\d+)?[-+−)\]%$€£ ]*"
    r"|[-+−]?\d*[.,]\d+( ?[A-Za-zµ°]{1,3}|[dD][-+]\d+)"
)


class AmbiguousNumberError(ValueError):
    """A cell such as 1,392 is a different number under each decimal mark."""


def _list_valid_marks(cell: str) -> list[str]:
    """List the decimal marks under which `cell` is a number."""
    return [mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(cell)]


def detect_decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark that the unambiguous numbers among `cells` share, or "" if there is no single one."""
    marks = {valid[0] for cell in cells if len(valid := _list_valid_marks(cell.strip().replace("−", "-"))) == 1}
    return marks.pop() if len(marks) == 1 else ""


def resembles_number(cell: str) -> bool:
    """Return whether `cell`, which parse_number treats as text, is a number in an unsupported notation."""
    return bool(_UNSUPPORTED_NUMBER.fullmatch(cell.strip()))


def parse_number(cell: str, decimal_mark: str) -> float | None:
    """Return the value of `cell`, NaN if it is undefined, or None if it is text. A time span becomes seconds.

    `decimal_mark` decides a cell that is a number under both marks. If it is "", that raises AmbiguousNumberError.
    """
    cell = cell.strip().replace("−", "-")
    if cell.lower() in _UNDEFINED_CELLS:
        return nan
    marks = _list_valid_marks(cell)
    if values := {mark: float(cell.translate(_TO_PYTHON_SYNTAX[mark])) for mark in marks}:
        if not decimal_mark and len(set(values.values())) > 1:
            raise AmbiguousNumberError(f"{cell!r} is {values['point']:g} or {values['comma']:g}")
        return values.get(decimal_mark, values[marks[0]])
    if timedelta := _TIMEDELTA.fullmatch(cell):
        days, hours, minutes, seconds = map(float, timedelta.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    try:
        return float(cell)
    except ValueError:
        return None
