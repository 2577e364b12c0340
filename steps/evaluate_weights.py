#!/usr/bin/env python3
"""Test frame weighting by adding one technique at a time, and then without phone labels.

Each repeat trains the same models as B+B in that repeat of evaluate_ratio, and fits a weighting to them.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.evaluation.identification import compute_identification_errors, find_best_models, map_decisions_to_speakers
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.speaker_models import SpeakerGmmOptions
from spkmi.gmm.statistics import iter_log_likelihoods
from spkmi.phonetic.frame_weighting import FrameWeighting, compute_component_posteriors, compute_robust_scores
from spkmi.pipeline.fit_weights import WeightingCommandOptions, WeightingTrainer
from spkmi.pipeline.labeled_features import LabeledShard
from spkmi.pipeline.repeated_evaluation import RepeatOptions, run_repeats
from spkmi.pipeline.train_speaker_gmms import train_bank
from spkmi.reports.identification_results import WEIGHTED_SYSTEMS
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.storage.data_directory import group_by_speaker
from spkmi.storage.features import Features


@dataclass(frozen=True, kw_only=True)
class EvaluateWeightsOptions(WeightingCommandOptions):
    # Redeclared for its help text. It remains the first argument.
    models_source: Path = argument("data directory with the training frames, from sample_frames", metavar="grid")
    test: Path = argument("data directory with every frame of the test sentences, which <ctm> also labels")
    output_directory: Path = argument("output directory", metavar="dir")
    repetition: RepeatOptions = option_group(RepeatOptions)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()


def _score_systems(bank: DiagGmm, weighting: FrameWeighting, frames: Floats, membership: Floats) -> Floats:
    """Score `frames` with all WEIGHTED_SYSTEMS in one pass over `bank`. The result has shape (systems, models)."""
    posteriors = compute_component_posteriors(weighting.ubm, frames)
    predicted_membership = weighting.predict_membership(posteriors)
    # Rows: equal weights on all speech, class weights by label, and class weights by prediction.
    frame_weights = np.array(
        [membership.sum(axis=1), membership @ weighting.weights, predicted_membership @ weighting.weights], np.float32
    )
    speech_indices = np.flatnonzero(frame_weights.any(axis=0))
    scores = np.zeros((len(WEIGHTED_SYSTEMS), len(bank.weights)))
    for block, log_likelihoods in iter_log_likelihoods(bank, frames[speech_indices]):
        weights = frame_weights[:, speech_indices[block]]
        scores[0] += log_likelihoods @ weights[0]
        scores[1] += compute_robust_scores(log_likelihoods, weighting.floor) @ weights[0]
        scores[2:] += weights @ weighting.score_frames(log_likelihoods, posteriors[:, speech_indices[block]]).T
    return scores


def _identify_shard(bank: DiagGmm, weighting: FrameWeighting, shard: LabeledShard) -> dict[str, Ints]:
    """Return for each utterance of `shard` the index of the best model of each system."""
    return {
        utterance.entry.key: find_best_models(_score_systems(bank, weighting, frames, membership))
        for utterance, frames, membership in shard.load_utterances()
    }


def _run_test(
    grid: Features,
    trainer: WeightingTrainer,
    test_shards: list[LabeledShard],
    utt2spk: dict[str, str],
    gmms: SpeakerGmmOptions,
    jobs: Jobs,
) -> dict[str, list[int]]:
    """Train models on `grid`, fit their weighting, and return each system's errors on the utterances of `utt2spk`."""
    speakers, bank = train_bank(grid, FeatureTransform(grid.spec), gmms, jobs)
    shards = jobs.map(partial(_identify_shard, bank, trainer.fit_weighting(bank, jobs)), test_shards, "scoring")
    best_models = {utterance: indices for shard in shards for utterance, indices in shard.items()}
    errors = {}
    for system_index, system in enumerate(WEIGHTED_SYSTEMS):
        model_indices = {utterance: indices[system_index] for utterance, indices in best_models.items()}
        errors[system] = compute_identification_errors(map_decisions_to_speakers(model_indices, speakers), utt2spk)
    return errors


def _write_errors(options: EvaluateWeightsOptions, feature_sets: list[Features], output: Output) -> str:
    grid, training, search, test = feature_sets
    jobs, speakers = options.jobs, list(group_by_speaker(grid.data.utt2spk))
    trainer = WeightingTrainer(options, speakers, FeatureTransform(grid.spec), training, search)
    fingerprints = [*trainer.compute_fingerprints(grid, jobs), *trainer.compute_fingerprints(training, jobs)]
    trainer.validate_held_out(search, fingerprints, jobs)
    trainer.validate_held_out(test, [*fingerprints, *trainer.compute_fingerprints(search, jobs)], jobs)

    spk2utt = group_by_speaker(test.data.read_all_utt2spk())
    utt2spk = {utterance: speaker for speaker, utterances in spk2utt.items() for utterance in utterances}
    run_test = partial(_run_test, grid, trainer, trainer.make_shards(test), utt2spk)
    return run_repeats(run_test, spk2utt, options.repetition, jobs, output)


def evaluate_weights(options: EvaluateWeightsOptions) -> str:
    paths = (options.models_source, options.train, options.search, options.test)
    feature_sets = [Features.open(path) for path in paths]
    inputs = [*options.list_inputs(), *(table for features in feature_sets for table in features.tables())]
    archives = [archive for features in feature_sets for archive in features.archives]
    output = Output(options.output_directory, "evaluate_weights", options, inputs, archives)
    return output.make(partial(_write_errors, options, feature_sets, output))


if __name__ == "__main__":
    cli.run_command(evaluate_weights, EvaluateWeightsOptions, __doc__)
