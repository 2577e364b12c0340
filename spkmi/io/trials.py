"""Trial lists: pairs of a model and a test utterance, with or without labels."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from spkmi.arrays import Bools
from spkmi.errors import InputError, format_names
from spkmi.io.id_columns import IdColumn, find_duplicate_pairs, find_extension_hint
from spkmi.io.text_tables import write_rows
from spkmi.io.trial_columns import BINARY_DIGITS, TRIAL_FORMAT, open_trials, read_layout_columns


@dataclass(frozen=True, eq=False)
class Trials:
    """A trial list."""

    path: Path
    models: IdColumn
    tests: IdColumn
    labels: Bools | None  # None for an unlabelled list
    has_digit_labels: bool  # such a list could be mistaken for a score file

    def __len__(self) -> int:
        return len(self.models.index)

    def is_target(self) -> Bools:
        """Return the labels, or raise InputError unless there are both target and impostor trials."""
        if self.labels is None:
            raise InputError(f"{self.path} has no labels. Write each line as: {TRIAL_FORMAT}")
        if self.labels.all() or not self.labels.any():
            missing_type = "impostor" if self.labels.all() else "target"
            raise InputError(f"{self.path} has no {missing_type} trials. Error rates need both targets and impostors.")
        return self.labels

    def iterate_labeled_trials(self) -> Iterator[tuple[str, str, bool]]:
        """Yield (model, utterance, is_target) for each trial."""
        return zip(self.models, self.tests, self.is_target().tolist(), strict=True)

    def validate_ids(
        self, models: Collection[str], models_path: Path, tests: Collection[str], tests_path: Path
    ) -> None:
        """Raise InputError if a trial has an id that is not in `models` or `tests`. The message names their paths."""
        sides = ("models", self.models, models, models_path), ("utterances", self.tests, tests, tests_path)
        for id_type, column, known_ids, source in sides:
            if unknown_ids := sorted(set(column.names).difference(known_ids)):
                hint = find_extension_hint(unknown_ids[0], known_ids) or "Add them, or remove their trials"
                raise InputError(
                    f"{self.path} names the {id_type} {format_names(unknown_ids)}, which are missing from {source}. "
                    f"{hint}."
                )


def read_trials(path: Path, *, allow_repeats: bool = False) -> Trials:
    """Read the trial list `path`. A duplicate trial is an error, unless `allow_repeats` is set."""
    table, layout = open_trials(path)
    models, tests, _, labels = read_layout_columns(table, layout)
    if not allow_repeats and len(duplicates := find_duplicate_pairs(models, tests)[0]):
        row = table.get_row(int(duplicates.min()))
        raise row.make_error("repeats a trial, which would count twice. Keep one line for each trial.")
    has_digit_labels = layout.label is not None and BINARY_DIGITS.issuperset(table.sample_columns[layout.label])
    return Trials(path, models, tests, labels, has_digit_labels)


def write_trials(path: Path, trials: Iterable[tuple[str, str, bool]]) -> None:
    """Write `trials`, each (model, utterance, is_target), to `path` in Kaldi's format."""
    write_rows(path, ((model, test, "target" if is_target else "nontarget") for model, test, is_target in trials))
