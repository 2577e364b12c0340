#!/usr/bin/env python3
"""Assign each utterance to the model of highest score in a score file.

Use it in place of identify for fused or normalised scores. Writes <dir>/utt2spk.hyp, and the error rate in result.json.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError, format_names
from spkmi.evaluation.identification import find_best_models
from spkmi.evaluation.score_polarity import check_score_polarity
from spkmi.io.score_files import read_score_table
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import DataDir
from spkmi.storage.identification_decisions import write_decisions


@dataclass(frozen=True, kw_only=True)
class PickSpeakersOptions(CommandOptions):
    scores: Path = argument("file with a line for every pair: model utterance score")
    data: Path = argument("data directory of the test utterances")
    output_directory: Path = argument("output directory", metavar="dir")
    overwrite: bool = overwrite_option()


def _read_score_matrix(path: Path, utterances: list[str]) -> tuple[Sequence[str], Floats]:
    """Read the score file `path`. Return its models, and the scores of `utterances`, shape (utterances, models)."""
    models, tests, scores = read_score_table(path, known_tests=utterances)
    if not len(scores):
        raise InputError(f"{path}: expected scores, got none. Run score_trials.")
    is_requested, matrix = tests.index < len(utterances), np.full((len(utterances), len(models.names)), np.nan)
    matrix[tests.index[is_requested], models.index[is_requested]] = scores[is_requested]
    if incomplete := list(compress(utterances, np.isnan(matrix).any(axis=1))):
        raise InputError(
            f"{path} must score each utterance against every model, but scores are missing for "
            f"{format_names(incomplete)}. Create the trials with make_trials --same-gender false."
        )
    return models.names, matrix


def _write_identification(scores_path: Path, data: DataDir, output: Output) -> str:
    utt2spk = data.read_all_utt2spk()
    utterances = list(utt2spk)
    models, scores = _read_score_matrix(scores_path, utterances)
    is_target = np.array(list(utt2spk.values()))[:, None] == np.array(models)
    check_score_polarity(scores.ravel(), is_target.ravel(), scores_path, len(models))
    # A model without speech scores 0 on every test, which would exceed any negative score.
    has_speech = np.logical_or(scores.any(axis=0), not scores.any()).tolist()
    model_indices = dict(zip(utterances, find_best_models(scores[:, has_speech]).tolist(), strict=True))
    return write_decisions(output, data, list(compress(models, has_speech)), model_indices)


def pick_speakers(options: PickSpeakersOptions) -> str:
    data = DataDir.open(options.data)
    output = Output(options.output_directory, "pick_speakers", options, [options.scores, *data.list_tables()])
    return output.make(partial(_write_identification, options.scores, data, output))


if __name__ == "__main__":
    cli.run_command(pick_speakers, PickSpeakersOptions, __doc__)
