#!/usr/bin/env python3
"""Pair every enrolled speaker with every test utterance.

A trial is a target if both have the same speaker id, or if <enroll>/model2spk maps the model to the test's speaker.
If both directories have utt2session, target trials from a session that the model was enrolled on are omitted.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.errors import InputError
from spkmi.io.trials import write_trials
from spkmi.protocols.trial_sampling import sample_trials
from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.data_directory import MODEL2SPK, UTT2SESSION, DataDir, read_model_speakers
from spkmi.validation.leakage import (
    find_enrollment_leaks_in_tables,
    find_same_session_targets,
    format_leaks,
    select_trial_leaks,
)


@dataclass(frozen=True, kw_only=True)
class MakeTrialsOptions(CommandOptions):
    enroll: Path = argument("data directory of the enrolment utterances")
    test: Path = argument("data directory of the test utterances")
    trials: Path = argument("output file")
    same_gender: bool = option(True, "if both directories have spk2gender, pair only speakers of the same gender")
    max_impostors: int = option(0, "number of randomly sampled impostor trials per model; 0 keeps all", minimum=0)
    seed: int = option(0, "seed for sampling impostor trials", minimum=0)
    overwrite: bool = overwrite_option()


def _write_trial_list(options: MakeTrialsOptions, enroll: DataDir, test: DataDir, output: Output) -> str:
    staged_path, model2spk = output.stage(options.trials.name), read_model_speakers(enroll)
    use_genders = options.same_gender and enroll.find_files("spk2gender") and test.find_files("spk2gender")
    genders = (enroll.read_genders(), test.read_genders()) if use_genders else ({}, {})
    trials = sample_trials(model2spk, test.read_all_utt2spk(), *genders, options.max_impostors, options.seed)
    if leaks := select_trial_leaks((trial[:2] for trial in trials), find_enrollment_leaks_in_tables(enroll, test)):
        raise InputError(
            f"{format_leaks(leaks)} would be both enrolled and tested. Split the data with subset_data --rest."
        )
    same_session_pairs = set(find_same_session_targets(trials, enroll, test) or ())
    trials = [trial for trial in trials if trial[:2] not in same_session_pairs]
    target_count = sum(trial.is_target for trial in trials)
    if same_session_pairs and not target_count:
        raise InputError(
            f"every target trial of {test.path} is from a session that is also in {enroll.path}. "
            f"Test on other sessions, or remove one {UTT2SESSION} to allow such trials."
        )
    if not target_count:
        raise InputError(f"{enroll.path} and {test.path} share no speaker. Use the same speaker ids in both utt2spk.")
    write_trials(staged_path, sorted(trials))
    summary = f"{target_count} target and {len(trials) - target_count} impostor trials"
    return f"{summary}; {len(same_session_pairs)} within a session left out" if same_session_pairs else summary


def make_trials(options: MakeTrialsOptions) -> str:
    enroll, test = DataDir.open(options.enroll), DataDir.open(options.test)
    inputs = [
        *enroll.list_tables(),
        *enroll.find_files(MODEL2SPK, "feats.scp"),
        *test.list_tables(),
        *test.find_files("feats.scp"),
    ]
    output = Output(options.trials.parent, "make_trials", options, inputs, name=options.trials.name)
    return output.make(partial(_write_trial_list, options, enroll, test, output))


if __name__ == "__main__":
    cli.run_command(make_trials, MakeTrialsOptions, __doc__)
