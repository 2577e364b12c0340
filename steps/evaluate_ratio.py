#!/usr/bin/env python3
"""Test the optimised ratio with the systems B+B, P+B, B+P, P+P and the control N+N.

A system's name gives its training frames and then its test frames. B is the frame grid, P is sampled at the optimised
ratio, and N is sampled at the natural ratio.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.arrays import Floats
from spkmi.gmm.speaker_models import SpeakerGmmOptions
from spkmi.pipeline.identification_task import IdentificationTask
from spkmi.pipeline.labeled_audio import LabeledAudio, LabeledAudioOptions, create_audio_output
from spkmi.pipeline.repeated_evaluation import RepeatOptions, run_repeats
from spkmi.reports.identification_results import SYSTEMS
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import group_by_speaker
from spkmi.storage.phone_ratios import NATURAL_RATIO, OPTIMIZED_RATIO, read_ratio


@dataclass(frozen=True, kw_only=True)
class EvaluateRatioOptions(CommandOptions):
    train: Path = argument("data directory of the training sentences, with phones.ctm")
    test: Path = argument("data directory of the test sentences, with phones.ctm")
    search_directory: Path = argument("output directory of search_ratio")
    output_directory: Path = argument("output directory", metavar="dir")
    repetition: RepeatOptions = option_group(RepeatOptions)
    audio: LabeledAudioOptions = option_group(LabeledAudioOptions)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _run_test(
    training: LabeledAudio, test: LabeledAudio, ratios: Mapping[str, Floats | None], gmms: SpeakerGmmOptions, jobs: Jobs
) -> dict[str, list[int]]:
    """Train at each of `ratios`, which are keyed B, P and N, and return the errors of each system on `test`."""
    task = IdentificationTask.from_audio(training, test, jobs)
    banks = {key: task.train_models(ratio, gmms) for key, ratio in ratios.items()}
    errors = {}
    for system in SYSTEMS:
        training_key, test_key = system.split("+")
        errors[system] = task.score_held_out(banks[training_key], ratios[test_key], gmms.seed).errors
    return errors


def _write_errors(
    options: EvaluateRatioOptions, training: LabeledAudio, test: LabeledAudio, ratio_paths: list[Path], output: Output
) -> str:
    optimized, natural = (read_ratio(str(path), options.audio.classes.names) for path in ratio_paths)
    run_test = partial(_run_test, training, test, {"B": None, "P": optimized, "N": natural})
    return run_repeats(run_test, group_by_speaker(test.data.utt2spk), options.repetition, options.jobs, output)


def evaluate_ratio(options: EvaluateRatioOptions) -> str:
    training, test = (LabeledAudio.from_directory(path, options.audio) for path in (options.train, options.test))
    ratio_paths = [options.search_directory / name for name in (OPTIMIZED_RATIO, NATURAL_RATIO)]
    output = create_audio_output(options.output_directory, "evaluate_ratio", options, [training, test], ratio_paths)
    return output.make(partial(_write_errors, options, training, test, ratio_paths, output))


if __name__ == "__main__":
    cli.run_command(evaluate_ratio, EvaluateRatioOptions, __doc__, config=True)
