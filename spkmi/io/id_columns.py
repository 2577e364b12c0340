"""The dictionary-encoded id columns of trial lists and score files, and operations on their (model, test) pairs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from spkmi.arrays import Ints

_FILE_EXTENSION = re.compile(r"(?i)\.(wav|flac|sph|mp3|m4a|aac|ogg|opus|webm|mp4|aiff?|npy|npz|pt|csv)$")
_ANY_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}$")


@dataclass(frozen=True, eq=False)
class IdColumn:
    """A dictionary-encoded column of ids."""

    names: list[str]  # the distinct ids, in order of first appearance
    index: Ints  # into `names`, for each row

    def __iter__(self) -> Iterator[str]:
        return map(self.names.__getitem__, self.index.data)


def make_id_index(known_ids: Iterable[str] = ()) -> dict[str, int]:
    """Return a dictionary that assigns the next index to each new id on lookup. `known_ids` get the first indices."""
    indices = count()
    return defaultdict(indices.__next__, zip(dict.fromkeys(known_ids), indices, strict=False))


def match_file_extensions(column: IdColumn, known_count: int) -> IdColumn:
    """Replace each id of `column` that is one of its first `known_count` names with a file extension added or removed.

    The known name must be in no row, and no third name may have the same stem.
    """
    if known_count in (0, len(column.names)):
        return column
    row_counts = np.bincount(column.index, minlength=known_count)
    indices_by_stem = defaultdict(list)
    for index, name in enumerate(column.names):
        indices_by_stem[_FILE_EXTENSION.sub("", name)].append(index)
    names = list(column.names)
    for stem, (first, *others) in indices_by_stem.items():
        is_known_and_new = len(others) == 1 and first < known_count <= others[0]
        if is_known_and_new and not row_counts[first] and stem in (names[first], names[others[0]]):
            names[others[0]] = names[first]
    id_index = make_id_index()
    new_indices = np.array([id_index[name] for name in names], np.int32)
    return IdColumn(list(id_index), new_indices[column.index])


def find_extension_hint(name: str, candidates: Iterable[str]) -> str | None:
    """Return an error's hint if one of `candidates` differs from the missing id `name` only by an extension."""
    stem = _ANY_EXTENSION.sub("", name)
    for candidate in candidates:
        if candidate != name and (candidate == stem or _ANY_EXTENSION.sub("", candidate) in (name, stem)):
            return f"The ids {name} and {candidate} differ by an extension: use one spelling in both files"
    return None


def _encode_pairs(models: IdColumn, tests: IdColumn) -> Ints:
    """Pack the indices of `models` and `tests` into one int64 for each row."""
    codes = models.index.astype(np.int64)
    codes <<= 32
    codes |= tests.index
    return codes


def find_duplicate_pairs(models: IdColumn, tests: IdColumn) -> tuple[Ints, Ints]:
    """Return the rows whose pair of `models` and `tests` occurred earlier, and an earlier row for each."""
    codes = _encode_pairs(models, tests)
    # Duplicates are rare, and a plain sort is several times faster than a stable argsort.
    if np.diff(np.sort(codes)).all():
        return np.zeros(0, int), np.zeros(0, int)
    order = np.argsort(codes, kind="stable")
    equal_to_next = np.flatnonzero(np.diff(codes[order]) == 0)
    return order[equal_to_next + 1], order[equal_to_next]


def _sort_pairs(models: IdColumn, tests: IdColumn) -> tuple[Ints, Ints]:
    """Return the order that sorts the rows of `models` and `tests`, and their sorted pair codes."""
    codes = _encode_pairs(models, tests)
    order = np.argsort(codes).astype(np.int32)
    return order, codes[order]


def find_pair_rows(table: tuple[IdColumn, IdColumn], queries: tuple[IdColumn, IdColumn]) -> Ints:
    """Return the row of `table` that has each pair of `queries`, or -1. Both must use the same id indices."""
    # The queries are sorted too, because a search in any other order misses the CPU cache at every step.
    table_order, table_codes = _sort_pairs(*table)
    query_order, query_codes = _sort_pairs(*queries)
    rows = np.full(len(query_order), -1, np.int32)
    if len(table_codes):
        positions = np.searchsorted(table_codes[:-1], query_codes)
        rows[query_order] = np.where(table_codes[positions] == query_codes, table_order[positions], -1)
    return rows
