#!/usr/bin/env python3
"""Write SRE05 scores in NIST's nine-field submission format.

Each model's decisions use the minimum-cost threshold of the other half of the speakers.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.corpora.sre05 import CONDITION, parse_side
from spkmi.errors import InputError
from spkmi.evaluation.detection import CostModel, ScoreLevels
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.io.score_files import read_scores
from spkmi.io.text_tables import read_keyed_table, write_rows
from spkmi.io.trials import Trials, read_trials
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import MODEL2SPK
from spkmi.storage.trial_speakers import read_trial_speakers

_TABLES = ("test/trials", "enroll/spk2gender", f"enroll/{MODEL2SPK}", "test/utt2spk")


@dataclass(frozen=True, kw_only=True)
class WriteNistSubmissionOptions(CommandOptions):
    data: Path = argument("output directory of prepare_sre")
    scores: Path = argument("score file from score_trials")
    submission: Path = argument("output file")


def _make_held_out_decisions(trials: Trials, scores: Floats, speakers: TrialSpeakers, costs: CostModel) -> Bools:
    """Accept or reject each of `trials`, at the threshold that minimises `costs` on the other half of `speakers`."""
    is_target = trials.is_target()
    thresholds = []
    for half in speakers.split_trials_by_half():
        if len(np.unique(is_target[half])) == 2:
            thresholds.append(ScoreLevels.from_scores(scores[half], is_target[half]).find_min_dcf_threshold(costs))
        else:
            log.warning("%s: half of the speakers have no target or no impostor trials; using threshold 0", trials.path)
            thresholds.append(0.0)
    return scores >= np.where(speakers.is_in_first_half()[speakers.model], thresholds[1], thresholds[0])


def _write_submission(options: WriteNistSubmissionOptions, output: Output) -> str:
    trials_path, spk2gender, model2spk, utt2spk = (options.data / name for name in _TABLES)
    trials, genders = read_trials(trials_path), read_keyed_table(spk2gender, "model gender")
    if missing := set(trials.models.names) - genders.keys():
        raise InputError(f"{spk2gender}: the model {min(missing)} is missing. Run prepare_sre again.")
    scores = read_scores(options.scores, trials)
    decisions = _make_held_out_decisions(trials, scores, read_trial_speakers(trials, model2spk, utt2spk), CostModel())
    rows = (
        (CONDITION, "n", CONDITION, genders[model], model, *parse_side(test), "t" if accepted else "f", f"{score:.7f}")
        for model, test, accepted, score in zip(trials.models, trials.tests, decisions, scores, strict=True)
    )
    write_rows(output.stage(options.submission.name), rows)
    return f"{len(scores)} trials, {decisions.sum()} accepted"


def write_nist_submission(options: WriteNistSubmissionOptions) -> str:
    path, inputs = options.submission, [options.scores, *(options.data / name for name in _TABLES)]
    output = Output(path.parent, "write_nist_submission", options, inputs, replace_named=True, name=path.name)
    return output.make(partial(_write_submission, options, output))


if __name__ == "__main__":
    cli.run_command(write_nist_submission, WriteNistSubmissionOptions, __doc__)
