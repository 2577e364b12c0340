"""Score files. They are joined with a trial list by model and utterance id, never by line position."""

import gzip
import io
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats, Ints
from spkmi.errors import InputError
from spkmi.evaluation.score_polarity import check_score_polarity
from spkmi.io.id_columns import (
    IdColumn,
    find_duplicate_pairs,
    find_extension_hint,
    find_pair_rows,
    match_file_extensions,
)
from spkmi.io.text_tables import Row
from spkmi.io.trial_columns import BINARY_DIGITS, SCORE_FORMAT, open_scores, read_layout_columns
from spkmi.io.trials import Trials

# If scores of 1 and 0 equal the labels on this many trials, the file is assumed to be the trial key.
_MIN_KEY_TRIAL_COUNT = 16


class ScoreTable(NamedTuple):
    """The three columns of a score file."""

    models: IdColumn
    tests: IdColumn
    scores: Floats

    @classmethod
    def from_matrix(cls, models: list[str], tests: list[str], scores: Floats) -> ScoreTable:
        """Build the table from `scores` of shape (models, tests). Pairs whose score is NaN are omitted."""
        rows, columns = np.ascontiguousarray(np.nonzero(~np.isnan(scores)))
        return cls(IdColumn(models, rows), IdColumn(tests, columns), scores[rows, columns])


class _ScoreFile(NamedTuple):
    table: ScoreTable
    labels: Bools | None
    has_binary_scores: bool  # there is no label column, and every sampled score is written as 1 or 0
    get_row: Callable[[int], Row]  # reads the file again, because its text is too large to retain for an error message


def _make_score_error(row: Row, column: int) -> InputError:
    """Return the error for the score in `column` of `row`, which is not a finite number."""
    field = row.fields[column]
    has_digits = any(character.isdigit() for character in field)
    hint = "Write it as in -1234.5, with a decimal point and no other marks" if has_digits else "Score the trial again"
    if row.line_number == 1:
        hint += f" or, if this line is a header, write it as: {SCORE_FORMAT}"
    return row.make_error(f"must have a finite number as its score, got {field[:20]}. {hint}.")


def _read_score_file(
    path: Path, known_models: Collection[str], known_tests: Collection[str], *, ignore_unknown: bool = False
) -> _ScoreFile:
    open_table = partial(open_scores, path, set(known_models), set(known_tests), ignore_unknown=ignore_unknown)
    table, layout = open_table()
    models, tests, scores, labels = read_layout_columns(table, layout, known_models, known_tests)
    models, tests = match_file_extensions(models, len(known_models)), match_file_extensions(tests, len(known_tests))
    has_binary_scores = False
    if len(scores) and layout.score is not None:
        if not np.isfinite(scores).all():
            raise _make_score_error(table.get_row(int(np.isfinite(scores).argmin())), layout.score)
        has_binary_scores = labels is None and set(table.sample_columns[layout.score]) <= BINARY_DIGITS
    return _ScoreFile(
        ScoreTable(models, tests, scores), labels, has_binary_scores, lambda index: open_table()[0].get_row(index)
    )


def _find_duplicate_rows(score_file: _ScoreFile) -> Ints:
    """Return the rows of `score_file` that repeat an earlier pair. Raise InputError if their scores differ."""
    models, tests, scores = score_file.table
    duplicates, originals = find_duplicate_pairs(models, tests)
    if len(conflicts := duplicates[scores[duplicates] != scores[originals]]):
        row = score_file.get_row(conflicts.min())
        raise row.make_error("gives a trial a second, different score. Keep one line for each trial.")
    return duplicates


def read_score_table(path: Path, known_models: Collection[str] = (), known_tests: Collection[str] = ()) -> ScoreTable:
    """Read each distinct pair of the score file `path`. `known_models` and `known_tests` get the first indices."""
    score_file = _read_score_file(path, known_models, known_tests)
    table, duplicates = score_file.table, _find_duplicate_rows(score_file)
    models, tests = (IdColumn(side.names, np.delete(side.index, duplicates)) for side in (table.models, table.tests))
    return ScoreTable(models, tests, np.delete(table.scores, duplicates))


def _find_trial_rows(path: Path, score_file: _ScoreFile, trials: Trials) -> Ints | slice:
    """Return the row of `score_file`, which was read from `path`, for each of `trials`."""
    models, tests, _ = score_file.table
    if np.array_equal(models.index, trials.models.index) and np.array_equal(tests.index, trials.tests.index):
        return slice(None)
    _find_duplicate_rows(score_file)
    rows = find_pair_rows((models, tests), (trials.models, trials.tests))
    if len(missing := np.flatnonzero(rows < 0)):
        model, test = (side.names[side.index[missing[0]]] for side in (trials.models, trials.tests))
        remainder = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
        is_swapped = len(missing) == len(trials) and (test, model) in zip(models, tests, strict=True)
        hint = (
            find_extension_hint(model, models.names[len(trials.models.names) :])
            or find_extension_hint(test, tests.names[len(trials.tests.names) :])
            or ("Write each line's model before its utterance" if is_swapped else "Score every trial")
        )
        raise InputError(f"{path} has no score for {model} {test}{remainder} of {trials.path}. {hint}.")
    return rows


def read_scores(path: Path, trials: Trials) -> Floats:
    """Read the score of each of `trials` from `path`, in the order of `trials`. Other pairs are ignored.

    Raise InputError if the labels of `trials` show that the scores are inverted, as distances are.
    """
    score_file = _read_score_file(path, trials.models.names, trials.tests.names, ignore_unknown=True)
    rows = _find_trial_rows(path, score_file, trials)
    scores = score_file.table.scores[rows]
    if trials.labels is None:
        return scores
    if score_file.labels is not None and (is_conflict := score_file.labels[rows] != trials.labels).any():
        conflicts = np.arange(len(score_file.labels))[rows][is_conflict]
        raise score_file.get_row(conflicts.min()).make_error(
            f"has a label that contradicts {trials.path}, as do {len(conflicts)} of {len(scores)} trials. "
            "Pass the trials of these scores, or remove the label column."
        )
    could_be_key = score_file.has_binary_scores and (trials.has_digit_labels or len(scores) >= _MIN_KEY_TRIAL_COUNT)
    if could_be_key and np.array_equal(scores, trials.labels):
        raise InputError(
            f"{path}: expected scores, got only 1 and 0, as in a trial key. "
            "Pass the system's scores, or write these as 1.0 and 0.0."
        )
    check_score_polarity(scores, trials.labels, path, len(trials.models.names))
    return scores


def write_scores(path: Path, *tables: ScoreTable, gzipped: bool = False) -> None:
    """Write the rows of `tables` to `path` as: model utterance score."""
    raw = gzip.GzipFile(path, "wb", compresslevel=2, mtime=0) if gzipped else path.open("wb")
    with io.TextIOWrapper(raw, "utf-8", newline="\n") as stream:
        for models, tests, scores in tables:
            rows = zip(models, tests, np.ascontiguousarray(scores).data, strict=True)
            stream.writelines(f"{model} {test} {score:.7f}\n" for model, test, score in rows)


def get_cohort_scores_path(scores_path: Path, *, gzipped: bool = False) -> Path:
    return scores_path.with_name(f"{scores_path.name}.cohort{'.gz' * gzipped}")


def get_cohort_vectors_path(scores_path: Path) -> Path:
    return scores_path.with_name(f"{scores_path.name}.cohort.npz")


def get_held_out_path(scores_path: Path) -> Path:
    return scores_path.with_name(f"{scores_path.name}.held_out")
