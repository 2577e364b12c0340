#!/usr/bin/env python3
"""Fit offsets and class weights for the test frames of speaker GMMs, for identify --weights.

The training sentences give the offsets and the predictor of a frame's class. The search sentences give the class
weights, and select the floor and the offset scale.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from spkmi.phonetic.frame_classes import EDGE_CLASS
from spkmi.pipeline.fit_weights import WeightingCommandOptions, WeightingTrainer
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import argument, jobs_option, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.features import Features
from spkmi.storage.fingerprints import read_fingerprints, write_fingerprints
from spkmi.storage.frame_weights import WEIGHTS_FINGERPRINTS, write_weighting
from spkmi.storage.models import FEATURE_TRANSFORM, GMMS, GMMS_FINGERPRINTS, read_speaker_gmms, read_transform


@dataclass(frozen=True, kw_only=True)
class FitWeightsOptions(WeightingCommandOptions):
    output_directory: Path = argument("output directory", metavar="dir")
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _write_weights(options: FitWeightsOptions, training: Features, search: Features, output: Output) -> str:
    directory, jobs = options.models_source, options.jobs
    speakers, bank = read_speaker_gmms(directory)
    trainer = WeightingTrainer(options, speakers, read_transform(directory, bank.dim), training, search)
    fingerprints = trainer.compute_fingerprints(training, jobs)
    trainer.validate_held_out(search, [*fingerprints, *read_fingerprints(directory / GMMS_FINGERPRINTS)], jobs)
    write_fingerprints(output.stage(WEIGHTS_FINGERPRINTS), [*fingerprints, *trainer.compute_fingerprints(search, jobs)])

    weighting, classes = trainer.fit_weighting(bank, jobs.bind_output(output)), options.phone_classes.table
    write_weighting(output, weighting, classes, directory)
    named_weights = zip([*classes.names, EDGE_CLASS], weighting.weights, strict=True)
    weights = ", ".join(f"{name} {weight:.2f}" for name, weight in named_weights)
    return f"floor {weighting.floor:g}, offset scale {weighting.offset_scale:g}, weights: {weights}"


def fit_weights(options: FitWeightsOptions) -> str:
    training, search = Features.open(options.train), Features.open(options.search)
    inputs = [options.models_source / FEATURE_TRANSFORM, *options.list_inputs(), *training.tables(), *search.tables()]
    archives = [options.models_source / GMMS, *training.archives, *search.archives]
    output = Output(options.output_directory, "fit_weights", options, inputs, archives)
    return output.make(partial(_write_weights, options, training, search, output))


if __name__ == "__main__":
    cli.run_command(fit_weights, FitWeightsOptions, __doc__)
