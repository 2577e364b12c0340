"""The columns of a trial list or a score file, whose layout follows from the header, the values and the known ids.

Both readers list the layouts that the table allows, rank them by `_rank_layout`, and reject a tie for the first rank.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.errors import InputError
from spkmi.io.delimited_tables import DelimitedTable
from spkmi.io.id_columns import IdColumn, make_id_index

LABELS = dict.fromkeys(("target", "tgt", "true", "1", "1.0"), 1)
LABELS |= dict.fromkeys(("nontarget", "non-target", "imp", "impostor", "false", "0", "0.0"), 0)
BINARY_DIGITS = frozenset("01")
_WORD_LABELS = frozenset(LABELS).difference(("true", "false", "1", "0", "1.0", "0.0"))
TRIAL_FORMAT = "model utterance target|nontarget"
SCORE_FORMAT = "model utterance score"
THIRD_LABEL_HINT = "Remove the trials with that label, or label them target or nontarget."
_MAX_DISTINCT_LABELS = 4
_MIN_RTTM_FIELD_COUNT = 8

# The header names of each column. A match of the second pattern is weaker evidence.
_MODEL_NAMES = ("model|enroll?(?:ment)?|ref(?:erence)?|claim(?:ed)?", "speaker|spk")
_TEST_NAMES = ("test|seg(?:ment)?|probe", "utt(?:erance)?|file|wav|audio|path")
_SCORE_NAMES = ("scores?|llr|similarity|cosine|logit",)
_LABEL_NAMES = ("labels?|key|target|truth|same|answer",)
_DECISION_NAMES = ("decision|accept|pred|hyp",)
_DISTANCE_NAMES = ("dist",)
_HEADER_WORDS = "|".join((*_MODEL_NAMES, *_TEST_NAMES, *_SCORE_NAMES, *_LABEL_NAMES))
_COLUMN_NAME = re.compile(rf"(?i)(?:is_?)?(?:(?:{_HEADER_WORDS})[_.-]?)+(?:id|name|type)?")
_NUMBER = re.compile(r"(?i)[-+−]?(?:(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|inf)")


class Layout(NamedTuple):
    """The index of each column."""

    model: int
    test: int
    score: int | None
    label: int | None


def _is_label(field: str) -> bool:
    return field.lower() in LABELS


def _is_word_label(field: str) -> bool:
    return field.lower() in _WORD_LABELS


def _is_float(field: str) -> bool:
    """Return whether `field` is a number that is not written as an integer."""
    return bool(_NUMBER.fullmatch(field)) and not field.lstrip("+-").isdecimal()


def _compute_match_rate(predicate: Callable[[str], object], fields: list[str]) -> float:
    return sum(bool(predicate(field)) for field in fields) / max(len(fields), 1)


def _find_columns_by_value(
    table: DelimitedTable, predicate: Callable[[str], object], columns: Sequence[int]
) -> list[int]:
    """Find the `columns` in which at least half the sample satisfies `predicate`. Other values are reported later."""
    return [column for column in columns if _compute_match_rate(predicate, table.sample_columns[column]) >= 0.5]


def _find_label_columns(table: DelimitedTable, columns: Sequence[int]) -> list[int]:
    """Find the `columns` of labels or, failing that, those in which a third label such as spoof is the majority."""
    return _find_columns_by_value(table, _is_label, columns) or [
        column
        for column in columns
        if len(values := set(table.sample_columns[column])) <= _MAX_DISTINCT_LABELS and any(map(_is_label, values))
    ]


def _read_labels(table: DelimitedTable, column: int, names: Iterable[str], indices: Ints) -> Bools:
    """Decode `column` of `table`, whose rows have `indices` into the distinct label `names`."""
    values = np.array([LABELS.get(name.lower(), -1) for name in names], np.int8)[indices]
    if (is_unknown := values < 0).any():
        row = table.get_row(int(is_unknown.argmax()))
        raise row.make_error(
            f"has the label {row.fields[column][:20]!r}, expected target or nontarget (unknown labels: "
            f"{is_unknown.sum()} of {len(values)} lines). {THIRD_LABEL_HINT}"
        )
    return values == 1


def _check_word_labels(table: DelimitedTable, label_columns: Sequence[int]) -> None:
    """Raise InputError if one of `label_columns` mixes target or nontarget with a third label."""
    for column in label_columns:
        fields = table.sample_columns[column]
        if any(map(_is_word_label, fields)) and not all(map(_is_label, fields)):
            names = make_id_index()
            indices = table.read_columns({column: names.__getitem__})[column]
            _read_labels(table, column, names, indices)


def _score_column_name(table: DelimitedTable, column: int | None, patterns: Sequence[str]) -> int:
    """Return 2 if the header name of `column` matches the first of `patterns`, 1 for the second, and otherwise 0."""
    name = table.header[column] if table.header and column is not None else ""
    return next((2 - index for index, pattern in enumerate(patterns) if re.search(pattern, name, re.IGNORECASE)), 0)


def _find_columns_by_name(table: DelimitedTable, patterns: Sequence[str], columns: Sequence[int]) -> list[int]:
    return [column for column in columns if _score_column_name(table, column, patterns)]


def _is_header(fields: list[str], next_rows: list[list[str]], *, allow_unknown_names: bool = False) -> bool:
    """Return whether `fields` is a header, given a sample of the `next_rows`.

    Without `allow_unknown_names`, it needs a known column name, so that a malformed first row is not dropped.
    """
    if fields == [str(index) for index in range(len(fields))]:
        # pandas writes the indices of unnamed columns as their header.
        return bool(next_rows) and sum(not (_NUMBER.fullmatch(cell) or _is_label(cell)) for cell in next_rows[0]) >= 2
    values = {field for row in next_rows if row != fields for field in row}
    names = [field for field in fields if field.lower() != "target"]
    if any(_NUMBER.fullmatch(name) or _is_label(name) or name in values for name in names):
        return False
    if len(names) < len(fields):
        # "target" is both a column name and a label.
        has_word_labels = any(map(_is_word_label, values))
        return all(map(_COLUMN_NAME.fullmatch, names)) if has_word_labels else any(map(_is_label, values))
    return allow_unknown_names or any(map(_COLUMN_NAME.fullmatch, names))


def _list_data_columns(table: DelimitedTable) -> list[int]:
    """List the columns of `table`, except a row index that has an empty header name."""
    return [column for column in range(table.column_count) if not table.header or table.header[column]]


def _list_layouts(
    table: DelimitedTable, columns: Sequence[int], scores: Sequence[int | None], labels: Sequence[int]
) -> Iterator[Layout]:
    """Yield the layouts with one of `scores`, at most one of `labels`, and two of `columns` as the ids.

    Without a header, the model precedes the test, and the only other column may be a row index as pandas writes it.
    """
    first_column = table.sample_columns[0]
    is_unique = len(set(first_column)) == len(first_column)
    has_row_index = table.column_count > 3 and is_unique and all(map(str.isdecimal, first_column))
    for score, label in product(scores, [*labels, None]):
        if label is not None and label == score:
            continue
        ids = [column for column in columns if column not in (score, label)]
        if table.header:
            models = _find_columns_by_name(table, _MODEL_NAMES, ids) or ids
            tests = _find_columns_by_name(table, _TEST_NAMES, ids) or ids
            yield from (Layout(model, test, score, label) for model, test in product(models, tests) if model != test)
        elif len(ids) == 2 or (has_row_index and len(ids) == 3 and ids[0] == 0):
            yield Layout(ids[-2], ids[-1], score, label)


def _rank_layout(
    table: DelimitedTable, known_models: Set[str], known_tests: Set[str], layout: Layout
) -> tuple[float, ...]:
    """Return the evidence for `layout` in `table`, from the strongest criterion to the weakest. Greater is better."""
    models, tests = table.sample_columns[layout.model], table.sample_columns[layout.test]
    labels = [] if layout.label is None else table.sample_columns[layout.label]
    patterns = _MODEL_NAMES, _TEST_NAMES, _SCORE_NAMES, _LABEL_NAMES
    return (
        sum(map(partial(_score_column_name, table), layout, patterns, strict=True)),
        layout.model < layout.test,
        sum(model in known_models for model in models) + sum(test in known_tests for test in tests),
        # Ids are rarely floats, and those that are have fewer distinct values than the scores.
        -sum(map(_is_float, {*models, *tests})),
        any(map(_is_word_label, labels)),
        _compute_match_rate(_is_label, labels),
    )


def _select_layout(
    table: DelimitedTable, layouts: list[Layout], known_ids: tuple[Set[str], Set[str]], ambiguity: str
) -> Layout:
    """Return the best of `layouts`. If several are tied, raise InputError with the cause and remedy `ambiguity`."""
    ranks = [_rank_layout(table, *known_ids, layout) for layout in layouts]
    if ranks.count(max(ranks)) > 1:
        raise table.get_row(0).make_error(f"is ambiguous: {ambiguity}")
    return layouts[ranks.index(max(ranks))]


def _open_table(path: Path, line_format: str, *, allow_unknown_names: bool = False) -> DelimitedTable:
    """Read `path`, whose lines should have `line_format`. `allow_unknown_names` is passed to `_is_header`."""
    table = DelimitedTable.from_file(path, partial(_is_header, allow_unknown_names=allow_unknown_names))
    if any(fields[0] == "SPEAKER" and len(fields) >= _MIN_RTTM_FIELD_COUNT for fields in table.sample_rows):
        raise InputError(
            f"{path} is RTTM, which lists the speaker turns of a diarisation. Expected lines of: {line_format}"
        )
    return table


def open_trials(path: Path) -> tuple[DelimitedTable, Layout]:
    """Read the trial list `path` and detect its layout. A score file with labels is also a trial list."""
    table = _open_table(path, TRIAL_FORMAT)
    if not table.sample_rows:
        raise InputError(f"{path} lists no trials. Write each as: {TRIAL_FORMAT}")
    columns = _list_data_columns(table)
    decisions = _find_columns_by_name(table, _DECISION_NAMES, columns)
    labels = [column for column in _find_label_columns(table, columns) if column not in decisions]
    _check_word_labels(table, labels)
    scores = [column for column in _find_columns_by_value(table, _is_float, columns) if column not in labels]
    if scores and len(columns) > 3:
        columns = [column for column in columns if column not in scores]
        # Next to a score, true or 1 could be the system's decision instead of the label.
        labels = _find_columns_by_name(table, _LABEL_NAMES, labels) or _find_columns_by_value(
            table, _is_word_label, columns
        )
    if not (layouts := list(_list_layouts(table, columns, [None], labels))):
        problem = "has no label" if table.column_count == 3 else "is not a trial"
        hint = ", and pass the trials before the scores" if scores else ""
        raise table.get_row(0).make_error(f"{problem}. Write each line as: {TRIAL_FORMAT}{hint}")
    cause = "the header does not identify the columns" if table.header else "the label could be first or last"
    ambiguity = f"{cause}. Write each line as: {TRIAL_FORMAT}, or use the header: model test label"
    return table, _select_layout(table, layouts, (set(), set()), ambiguity)


def open_scores(
    path: Path, known_models: Set[str], known_tests: Set[str], *, ignore_unknown: bool
) -> tuple[DelimitedTable, Layout]:
    """Read the score file `path` and detect its layout, using `known_models` and `known_tests` if they are not empty.

    `ignore_unknown` states that the caller ignores rows with other ids.
    """
    table = _open_table(path, SCORE_FORMAT, allow_unknown_names=ignore_unknown)
    if not table.sample_rows:
        return table, Layout(0, 1, 2, None)
    if table.column_count == 3 and _find_columns_by_value(table, _is_word_label, [2]):
        raise table.get_row(0).make_error("has a label and no score, like a trial. Pass the trials before the scores.")
    columns = _list_data_columns(table)
    labels = _find_label_columns(table, columns)
    _check_word_labels(table, labels)
    if table.header:
        labels = _find_columns_by_name(table, _LABEL_NAMES, labels)
    # The label of a trial key is not a score. It has a label's name or, in VoxCeleb's form, precedes the ids.
    is_voxceleb_key = not table.header and table.column_count == 3 and set(table.sample_columns[0]) <= BINARY_DIGITS
    key_columns = [0] if is_voxceleb_key else labels if table.header else []
    numbers = [
        column for column in _find_columns_by_value(table, _NUMBER.fullmatch, columns) if column not in key_columns
    ]
    scores = _find_columns_by_name(table, _SCORE_NAMES, columns) or numbers
    if not (layouts := list(_list_layouts(table, columns, scores, labels))):
        problem = "has a label and no score, as in a trial key" if key_columns else "is not a scored trial"
        raise table.get_row(0).make_error(f"{problem}. Write each line, or a header, as: {SCORE_FORMAT}")
    ambiguity = f"several columns could be the score or an id. Use the header: {SCORE_FORMAT}"
    layout = _select_layout(table, layouts, (known_models, known_tests), ambiguity)
    if _score_column_name(table, layout.score, _DISTANCE_NAMES):
        raise InputError(
            f"{path}: expected scores, got distances, which are low for targets. Negate them, under the header: score"
        )
    return table, layout


def read_layout_columns(
    table: DelimitedTable, layout: Layout, known_models: Iterable[str] = (), known_tests: Iterable[str] = ()
) -> tuple[IdColumn, IdColumn, Floats, Bools | None]:
    """Return the models, tests, scores and labels of `table`. The scores are empty if `layout` has none.

    `known_models` and `known_tests` get the first indices.
    """
    models, tests, label_names = make_id_index(known_models), make_id_index(known_tests), make_id_index()
    indices = {layout.model: models, layout.test: tests, layout.label: label_names}
    encoders = {column: index.__getitem__ for column, index in indices.items() if column is not None}
    columns = table.read_columns(encoders, layout.score)
    labels = None if layout.label is None else _read_labels(table, layout.label, label_names, columns[layout.label])
    scores = np.zeros(0) if layout.score is None else columns[layout.score]
    return IdColumn(list(models), columns[layout.model]), IdColumn(list(tests), columns[layout.test]), scores, labels
