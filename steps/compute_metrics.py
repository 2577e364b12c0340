#!/usr/bin/env python3
"""Print the equal error rate and the minimum detection cost.

With --utt2spk or --model2spk, it adds 95% intervals from a bootstrap over speakers.
"""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spkmi.evaluation.bootstrap import BootstrapOptions, estimate_metrics
from spkmi.evaluation.detection import CostModel, ScoreLevels
from spkmi.evaluation.verification_metrics import (
    DETECTION_METRICS,
    DetectionMetric,
    compute_calibration_metrics,
    format_calibration_metrics,
)
from spkmi.io.score_files import read_scores
from spkmi.io.text_tables import write_rows
from spkmi.io.trials import Trials, read_trials
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, option_group
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.trial_speakers import SpeakerTableOptions, read_trial_speakers


@dataclass(frozen=True, kw_only=True)
class ComputeMetricsOptions(CommandOptions):
    trials: Path = argument("lines of: model utterance target|nontarget")
    scores: Path = argument("lines of: model utterance score")
    json: bool = option(False, "print JSON, in which eer is in percent and min_dcf is raw", recorded=False)
    det: Path | None = option(None, "write the DET curve's operating points to this file")
    calibrated: bool = option(False, "the scores are log-likelihood ratios: add Cllr, its minimum and actual DCF")
    speaker_tables: SpeakerTableOptions = option_group(SpeakerTableOptions)
    costs: CostModel = option_group(CostModel)
    bootstrap: BootstrapOptions = option_group(BootstrapOptions)


def _compute_values(options: ComputeMetricsOptions, trials: Trials, levels: ScoreLevels) -> dict[str, Any]:
    """Compute the JSON output for `trials`, whose scores are in `levels`."""
    curve, is_target, costs, tables = levels.compute_curve(), levels.is_target, options.costs, options.speaker_tables
    values: dict[str, Any] = {}
    for metric in DETECTION_METRICS:
        values[metric.key] = float(metric.compute(curve, costs))
        if metric.get_normalizer:
            values[metric.normalized_key] = values[metric.key] / metric.get_normalizer(costs)
    values |= {"targets": int(is_target.sum()), "impostors": int((~is_target).sum())}
    if options.calibrated:
        values |= compute_calibration_metrics(levels.scores, levels.scores, is_target, costs)
    if tables.paths:
        speakers = read_trial_speakers(trials, tables.model2spk, tables.utt2spk)
        estimates = estimate_metrics(
            levels, speakers, options.bootstrap.draw_speaker_counts(len(speakers.names)), costs
        )
        values |= {metric.interval_key: estimate.interval for metric, estimate in estimates.items()}
        values["speakers"] = len(speakers.names)
    return values


def _format_metric(metric: DetectionMetric, values: dict[str, Any]) -> str:
    text = f"{metric.abbreviation} {metric.format_value(values[metric.key])}{metric.unit}"
    if metric.interval_key in values:
        text += f" [{', '.join(map(metric.format_value, values[metric.interval_key]))}]"
    if metric.normalized_key in values:
        text += f" ({values[metric.normalized_key]:.3f} normalised)"
    return text


def _format_summary(values: dict[str, Any]) -> str:
    parts = [*(_format_metric(metric, values) for metric in DETECTION_METRICS), format_calibration_metrics(values)]
    return f"{', '.join(filter(None, parts))} on {values['targets']} target and {values['impostors']} impostor trials"


def _write_det_curve(levels: ScoreLevels, output: Output, name: str) -> str:
    curve = levels.compute_curve()
    points = zip(levels.thresholds.tolist(), curve.miss.tolist(), curve.false_alarm.tolist(), strict=True)
    write_rows(output.stage(name), [("threshold", "miss", "false_alarm"), *points], "\t")
    return f"{levels.count + 1} operating points"


def compute_metrics(options: ComputeMetricsOptions) -> str | None:
    trials = read_trials(options.trials)
    is_target = trials.is_target()
    levels = ScoreLevels.from_scores(read_scores(options.scores, trials), is_target)
    values = _compute_values(options, trials, levels)
    if det := options.det:
        inputs = [options.trials, options.scores]
        output = Output(det.parent, "compute_metrics", options, inputs, replace_named=True, name=det.name)
        output.make(partial(_write_det_curve, levels, output, det.name))
    if options.json:
        print(json.dumps(values))
        return None
    return _format_summary(values)


if __name__ == "__main__":
    cli.run_command(compute_metrics, ComputeMetricsOptions, __doc__)
