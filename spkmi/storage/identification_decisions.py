"""Identification results: the decisions of one run, and the error counts of repeated runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from spkmi.arrays import Ints
from spkmi.evaluation.identification import compute_identification_errors, map_decisions_to_speakers
from spkmi.io.text_tables import write_rows
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import DataDir
from spkmi.storage.versioned_json import read_versioned_json, write_versioned_json

HYPOTHESES = "utt2spk.hyp"
ERROR_COUNTS = "errors.json"
_ERROR_RATE = "result.json"
_UNDECIDED = "<none>"


def write_decisions(output: Output, data: DataDir, speakers: Sequence[str], model_indices: Mapping[str, int]) -> str:
    """Write the decision for each utterance of `data`, and the error rate. Return a one-line summary.

    `model_indices` maps utterances to indices into `speakers`. An utterance that is not in it is undecided.
    """
    all_utt2spk, decisions = data.read_all_utt2spk(), map_decisions_to_speakers(model_indices, speakers)
    write_rows(output.stage(HYPOTHESES), ((name, decisions.get(name, _UNDECIDED)) for name in all_utt2spk))
    enrolled_speakers = set(speakers)
    references = {name: speaker for name, speaker in all_utt2spk.items() if speaker in enrolled_speakers}
    error_count, test_count = sum(compute_identification_errors(decisions, references)), len(references)
    error_rate = 100 * error_count / test_count if test_count else None
    write_versioned_json(
        output.stage(_ERROR_RATE), {"error_rate": error_rate, "errors": error_count, "tests": test_count}
    )
    summary = f"error rate {error_rate:.2f}% ({error_count} of {test_count} tests)" if test_count else "no error rate"
    if uncounted := len(all_utt2spk) - test_count:
        summary += f"; {uncounted} utterances are of speakers without a model, and are not counted"
    return f"{len(speakers)} speakers, {summary}"


class ErrorCounts(NamedTuple):
    """The identification errors of several systems on one test set."""

    speakers: list[str]
    test_counts: list[int]  # of each speaker
    gmm_options: dict[str, Any]
    by_system: dict[str, Ints]  # (repeats, speakers)


def write_error_counts(output: Output, counts: ErrorCounts) -> None:
    content = {
        "speakers": counts.speakers,
        "tests": counts.test_counts,
        "options": counts.gmm_options,
        "errors": {system: errors.tolist() for system, errors in counts.by_system.items()},
    }
    write_versioned_json(output.stage(ERROR_COUNTS), content)


def _parse_error_counts(content: Mapping[str, Any]) -> ErrorCounts:
    by_system = {system: np.array(errors) for system, errors in dict(content["errors"]).items()}
    return ErrorCounts(content["speakers"], content["tests"], content["options"], by_system)


def read_error_counts(directory: Path) -> ErrorCounts:
    """Read errors.json in `directory`, the output of evaluate_ratio or evaluate_weights."""
    return read_versioned_json(directory / ERROR_COUNTS, _parse_error_counts)
