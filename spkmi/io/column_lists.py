"""Lists of feature columns, in the syntax of Kaldi's select-feats: 0-18,20-50."""

import re
from collections.abc import Sequence

from spkmi.errors import InputError
from spkmi.runtime.batches import split_consecutive

# The paper's 50-feature baseline within the 60 LFCC: no static energy, and only the first 11 second derivatives.
BASELINE_COLUMNS = (*range(19), *range(20, 51))


def parse_columns(text: str, dim: int) -> tuple[int, ...]:
    """Parse `text` into distinct zero-based column indices below `dim`."""
    columns: list[int] = []
    for item in text.replace(",", " ").split() or [""]:
        match = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", item)
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise InputError(f"expected a list of columns such as 0-18,20-50, got {text!r}")
        first, last = int(match[1]), int(match[2] or match[1])
        if last >= dim:
            raise InputError(f"the features have no column {last}; expected an index from 0 to {dim - 1}")
        columns += range(first, last + 1)
    if len(set(columns)) < len(columns):
        raise InputError(f"the column list {text} has a column twice. List each column once.")
    return tuple(columns)


def format_columns(columns: Sequence[int]) -> str:
    """Format `columns` in the syntax that `parse_columns` reads."""
    ranges = split_consecutive(columns)
    return ",".join(str(span[0]) if len(span) == 1 else f"{span[0]}-{span[-1]}" for span in ranges)
