#!/usr/bin/env python3
"""Normalise each score by the mean and standard deviation of an impostor cohort's scores.

The cohort's scores are lines of: model utterance score. An id that is not in <scores> belongs to the cohort. z-norm
requires each model against cohort utterances, t-norm cohort models against each test, s- and as-norm both, and zt-norm
also cohort models against cohort utterances.
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Bools, Ints
from spkmi.backend.score_normalization import CohortStatistics, ScoreNorm
from spkmi.errors import InputError, format_names
from spkmi.io.score_files import ScoreTable, get_cohort_scores_path, read_score_table, write_scores
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, option_group
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.score_metadata import (
    ScoreMetadata,
    SubsystemMetadata,
    get_metadata_path,
    read_score_metadata,
    write_score_metadata,
)
from spkmi.validation.outliers import find_score_outliers, reject_score_outliers


@dataclass(frozen=True, kw_only=True)
class NormalizeScoresOptions(CommandOptions):
    scores: Path = argument("lines of: model utterance score")
    out_scores: Path = argument("output file")
    cohort_scores: Path | None = option(
        None, "the cohort's scores (default: <scores>.cohort[.gz], from score_trials --cohort)"
    )
    norm: ScoreNorm = option_group(ScoreNorm)


def _read_cohort_statistics(
    path: Path, trials: ScoreTable, norm: ScoreNorm
) -> tuple[CohortStatistics, CohortStatistics]:
    """Summarise the cohort scores at `path` for each model and for each test. Ids not in `trials` are the cohort's."""
    models, tests, scores = table = read_score_table(path, trials.models.names, trials.tests.names)
    model_count, test_count = len(trials.models.names), len(trials.tests.names)
    is_cohort_model, is_cohort_test = models.index >= model_count, tests.index >= test_count

    cohort_rows = np.flatnonzero(is_cohort_model | is_cohort_test)
    reject_score_outliers(path, table, cohort_rows[find_score_outliers(scores[cohort_rows])])

    test_side_mask = is_cohort_model & ~is_cohort_test
    # An utterance that only cohort models were scored on is a test that `trials` omits, and not a cohort utterance.
    model_side_mask = is_cohort_test & np.isin(tests.index, tests.index[~is_cohort_model])
    required_models = np.arange(model_count if norm.uses_model_side else 0)
    required_tests = np.arange(test_count if norm.uses_test_side else 0)
    hint = "Give score_trials a larger --cohort, or use another `method`."
    if norm.uses_cohort_pairs:
        required_models = np.concatenate([required_models, np.unique(models.index[test_side_mask])])
        hint = "Give score_trials --cohort-pairs true, and a --cohort of several speakers."

    def compute_statistics(mask: Bools, groups: Ints, names: list[str], required: Ints) -> CohortStatistics:
        score_counts = np.bincount(groups[mask], minlength=len(names))
        if missing := [names[index] for index in required if score_counts[index] < 2]:
            raise InputError(
                f"{path}: expected at least 2 cohort scores for {format_names(missing)}, got fewer. {hint}"
            )
        return norm.compute_statistics(groups[mask], scores[mask], len(names))

    model_statistics = compute_statistics(model_side_mask, models.index, models.names, required_models)
    test_statistics = compute_statistics(test_side_mask, tests.index, tests.names, required_tests)
    if norm.uses_cohort_pairs:
        z_scores = model_statistics.select_rows(models.index).standardize_scores(scores)
        z_scores[test_statistics.select_rows(tests.index).is_constant] = 0
        test_statistics = norm.compute_statistics(
            tests.index[test_side_mask], z_scores[test_side_mask], len(tests.names)
        )
    return model_statistics, test_statistics


def _write_normalized_scores(
    options: NormalizeScoresOptions, subsystem: SubsystemMetadata | None, cohort_path: Path, output: Output
) -> str:
    staged_path, trials, norm = output.stage(options.out_scores.name), read_score_table(options.scores), options.norm
    if not len(trials.scores):
        raise InputError(f"{options.scores} has no scores. Run score_trials.")
    if not (options.cohort_scores or (subsystem and subsystem.cohort_directory and not subsystem.norm)):
        raise InputError(
            f"{options.scores} must be an unmodified output of score_trials --cohort. "
            "Run that, or name a file with `cohort_scores`."
        )
    model_statistics, test_statistics = _read_cohort_statistics(cohort_path, trials, norm)
    normalized = norm.normalize_scores(
        trials.scores,
        model_statistics.select_rows(trials.models.index),
        test_statistics.select_rows(trials.tests.index),
    )
    write_scores(staged_path, trials._replace(scores=normalized))
    subsystems = [replace(subsystem, norm=norm)] if subsystem and not options.cohort_scores else []
    write_score_metadata(output, options.out_scores.name, ScoreMetadata(subsystems))
    return f"{norm.method}-norm of {len(normalized)} scores"


def normalize_scores(options: NormalizeScoresOptions) -> str:
    subsystem = read_score_metadata(options.scores).uncalibrated_subsystem
    is_gzipped = bool(subsystem and subsystem.cohort_vectors_path)
    cohort_path = options.cohort_scores or get_cohort_scores_path(options.scores, gzipped=is_gzipped)
    inputs, path = [options.scores, get_metadata_path(options.scores), cohort_path], options.out_scores
    output = Output(path.parent, "normalize_scores", options, inputs, replace_named=True, name=path.name)
    return output.make(partial(_write_normalized_scores, options, subsystem, cohort_path, output))


if __name__ == "__main__":
    cli.run_command(normalize_scores, NormalizeScoresOptions, __doc__)
