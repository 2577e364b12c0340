#!/usr/bin/env python3
"""Calibrate one score file to log-likelihood ratios (LLRs), or fuse several, by logistic regression.

<out-scores> comes from the fit on all the trials, which <out-scores>.json stores for --like and package_system.
To evaluate the calibration, use <out-scores>.held_out, where each LLR comes from a fit on other speakers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.backend.calibration import Calibration, compute_held_out_llrs
from spkmi.errors import InputError
from spkmi.evaluation.detection import CostModel
from spkmi.evaluation.verification_metrics import compute_calibration_metrics, format_calibration_metrics
from spkmi.io.score_files import ScoreTable, get_held_out_path, read_scores, write_scores
from spkmi.io.trials import Trials, read_trials
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.score_metadata import ScoreMetadata, get_metadata_path, read_score_metadata, write_score_metadata
from spkmi.storage.trial_speakers import SpeakerTableOptions, read_trial_speakers
from spkmi.validation.outliers import find_score_outliers, read_validated_scores, reject_score_outliers

# In nats: the largest LLR magnitude that is accepted for an outlier score, and for any score of a short list.
_MAX_OUTLIER_LLR = 50
_MAX_LLR = 1000
# With fewer trials, outliers cannot be told from the distribution, and only the magnitude of an LLR is checked.
_MIN_TRIALS_FOR_OUTLIERS = 20


@dataclass(frozen=True, kw_only=True)
class CalibrateScoresOptions(CommandOptions):
    trials: Path = argument("lines of: model utterance target|nontarget; with --like the label is optional")
    scores: tuple[Path, ...] = argument("one score file for each system")
    out_scores: Path = argument("output file")
    equal_weights: bool = option(False, "calibrate only the sum of the scores; for scores on one scale")
    like: Path | None = option(None, "apply the calibration of this earlier <out-scores> instead of fitting one")
    speaker_tables: SpeakerTableOptions = option_group(SpeakerTableOptions)
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.like and self.equal_weights:
            raise InputError("`like` fits no weights, so it cannot be combined with `equal_weights`. Omit one.")


def _read_calibration(calibrated_path: Path, scores_paths: Sequence[Path]) -> Calibration:
    """Read the calibration of `calibrated_path`, and check that `scores_paths` are from the systems that it fuses."""
    metadata = read_score_metadata(calibrated_path)
    if not metadata.calibration:
        raise InputError(
            f"`like` must be an unmodified output of calibrate_scores with {get_metadata_path(calibrated_path).name} "
            f"beside it, got {calibrated_path}"
        )
    if (system_count := len(metadata.calibration.weights)) != len(scores_paths):
        raise InputError(
            f"{calibrated_path} fuses {system_count} score files, got {len(scores_paths)}. "
            "Pass as many, in the same order."
        )
    for index, (expected, path) in enumerate(zip(metadata.subsystems, scores_paths, strict=False)):
        actual = read_score_metadata(path)
        if actual.calibration or (actual.subsystems and not actual.subsystems[0].has_same_scale(expected)):
            raise InputError(
                f"{path} must be from system {index + 1} of {calibrated_path}. "
                "Pass the files in that order, from the same UBMs, methods and normalisation."
            )
    return metadata.calibration


def _check_llr_outliers(paths: Sequence[Path], trials: Trials, scores: Floats, calibration: Calibration) -> None:
    """Raise InputError for an outlier in `scores`, systems × trials, whose LLR under `calibration` is implausible.

    The LLR decides because, without labels, a single target trial is an outlier too.
    """
    magnitudes = abs(calibration.compute_llrs(scores))
    if len(magnitudes) >= _MIN_TRIALS_FOR_OUTLIERS:
        for path, system_scores in zip(paths, scores, strict=True):
            outliers = find_score_outliers(system_scores)
            table = ScoreTable(trials.models, trials.tests, system_scores)
            reject_score_outliers(path, table, outliers[magnitudes[outliers] > _MAX_OUTLIER_LLR])
    elif len(outliers := np.flatnonzero(magnitudes > _MAX_LLR)):
        system_index = abs(np.array(calibration.weights) * scores[:, outliers[0]]).argmax()
        reject_score_outliers(
            paths[system_index], ScoreTable(trials.models, trials.tests, scores[system_index]), outliers[:1]
        )


def _fit_calibration(
    options: CalibrateScoresOptions, trials: Trials, scores: Floats
) -> tuple[Calibration, Floats | None]:
    """Fit `scores`, systems × trials. Also return the held-out LLRs, or None if `trials` has too few speakers."""
    is_target, tables = trials.is_target(), options.speaker_tables
    speakers = read_trial_speakers(trials, tables.model2spk, tables.utt2spk)
    speaker_count = speakers.count_model_speakers(is_target)
    calibration = Calibration.fit(scores, is_target, equal_weights=options.equal_weights, speaker_count=speaker_count)
    if max(calibration.weights) <= 0:
        log.warning(f"the targets of {options.trials} score no higher than its impostors, so no weight is positive")
    return calibration, compute_held_out_llrs(scores, is_target, speakers, equal_weights=options.equal_weights)


def _write_llrs(options: CalibrateScoresOptions, output: Output) -> str:
    staged_path, trials = output.stage(options.out_scores.name), read_trials(options.trials)
    if options.like:
        scores = np.array([read_scores(path, trials) for path in options.scores])
        calibration, held_out_llrs = _read_calibration(options.like, options.scores), None
        _check_llr_outliers(options.scores, trials, scores, calibration)
    else:
        scores = np.array([read_validated_scores(path, trials) for path in options.scores])
        calibration, held_out_llrs = _fit_calibration(options, trials, scores)

    subsystems = [
        subsystem for path in options.scores if (subsystem := read_score_metadata(path).uncalibrated_subsystem)
    ]
    # score_trials writes 0 for a trial without speech, which is no evidence either way.
    has_speech = scores.any(axis=0) | (not subsystems)
    llrs = ScoreTable(trials.models, trials.tests, np.where(has_speech, calibration.compute_llrs(scores), 0))
    write_scores(staged_path, llrs)
    metrics, metrics_summary = {}, f"as in {options.like}" if options.like else "too few speakers for held-out metrics"
    if held_out_llrs is not None:
        held_out_llrs[~has_speech] = 0
        write_scores(output.stage(get_held_out_path(options.out_scores).name), llrs._replace(scores=held_out_llrs))
        metrics = compute_calibration_metrics(llrs.scores, held_out_llrs, trials.is_target(), CostModel())
        metrics_summary = f"held-out {format_calibration_metrics(metrics)}"
    metadata = ScoreMetadata(subsystems if len(subsystems) == len(scores) else [], calibration, metrics)
    write_score_metadata(output, options.out_scores.name, metadata)
    return f"{len(llrs.scores)} LLRs from {len(scores)} score file{'s' * (len(scores) > 1)}; {metrics_summary}"


def calibrate_scores(options: CalibrateScoresOptions) -> str:
    score_paths = [*options.scores, *filter(None, [options.like])]
    inputs = [options.trials, *score_paths, *map(get_metadata_path, score_paths), *options.speaker_tables.paths]
    # An existing score file is not replaced by default, because a user who omits the output names the last input.
    output = Output(options.out_scores.parent, "calibrate_scores", options, inputs, name=options.out_scores.name)
    return output.make(partial(_write_llrs, options, output))


if __name__ == "__main__":
    cli.run_command(calibrate_scores, CalibrateScoresOptions, __doc__)
