#!/usr/bin/env python3
"""Assign each utterance to the speaker of highest likelihood.

Writes <dir>/utt2spk.hyp, and the error rate in result.json. An utterance without frames counts as an error.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.backend.interface import AnyBackend, BackendSettings
from spkmi.errors import InputError
from spkmi.evaluation.identification import find_best_models
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.speaker_models import score_utterances
from spkmi.io import kaldi_scp
from spkmi.phonetic.frame_weighting import FrameWeighting
from spkmi.pipeline.frame_sources import open_modeling_features
from spkmi.pipeline.import_feats import feats_option, open_feature_source
from spkmi.pipeline.labeled_features import LabeledShard, make_labeled_shards, require_front_end
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument, jobs_option, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import FRAMES_PER_SCORING_SHARD, Features
from spkmi.storage.fingerprints import read_fingerprints
from spkmi.storage.frame_weights import WEIGHTS_FINGERPRINTS, list_weighting_files, read_weighting
from spkmi.storage.identification_decisions import write_decisions
from spkmi.storage.models import (
    GMMS,
    GMMS_FINGERPRINTS,
    MEANS,
    MEANS_FINGERPRINTS,
    BackendDirectory,
    detect_method,
    get_backend_paths,
    read_speaker_gmms,
    read_transform,
)
from spkmi.validation.compatibility import get_validated_transform
from spkmi.validation.leakage import LeakageChecker, reject_leaks

_PROGRESS_LABEL = "identification"
# Maps the frames of several utterances to each utterance's scores, shape (models,).
type _BatchScorer = Callable[[list[Floats]], Floats | list[Floats]]
# The speakers, and for each shard the scores of each utterance, shape (speakers,).
type _Scores = tuple[list[str], Iterator[dict[str, Floats]]]


@dataclass(frozen=True, kw_only=True)
class IdentifyOptions(CommandOptions):
    models_directory: Path = argument("output directory of train_speaker_gmms or adapt_map")
    data: Path = argument("data directory with the test features")
    output_directory: Path = argument("output directory", metavar="dir")
    weights: Path | None = option(
        None, "output directory of fit_weights; <data> must then have every frame, as from make_feats"
    )
    ctm: Path | None = option(None, "phone times that give the frames' classes for --weights (default: predict them)")
    feats: str = feats_option()
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.ctm and not self.weights:
            raise InputError("`ctm` requires `weights`, because it selects each frame's weight. Pass both or neither.")


def _score_with_gmms(bank: DiagGmm, utterances: list[Floats]) -> Floats:
    return score_utterances(bank, utterances)[0]


def _score_with_backend(backend: AnyBackend, bank: object, model_count: int, utterances: list[Floats]) -> list[Floats]:
    return backend.score_utterances(
        bank, [[frames] for frames in utterances], [np.arange(model_count)] * len(utterances)
    )


def _score_with_predicted_classes(bank: DiagGmm, weighting: FrameWeighting, utterances: list[Floats]) -> list[Floats]:
    return [weighting.score_utterance(bank, frames, None) for frames in utterances]


def _score_labeled_shard(bank: DiagGmm, weighting: FrameWeighting, shard: LabeledShard) -> dict[str, Floats]:
    return {
        utterance.entry.key: weighting.score_utterance(bank, frames, membership)
        for utterance, frames, membership in shard.load_utterances()
    }


def _score_shard(scorer: _BatchScorer, transform: FeatureTransform, shard: list[kaldi_scp.Entry]) -> dict[str, Floats]:
    scores = scorer([transform.transform_frames(frames) for frames in kaldi_scp.load_arrays(shard)])
    return dict(zip((entry.key for entry in shard), scores, strict=True))


def _score_features(
    scorer: _BatchScorer, features: Features, transform: FeatureTransform, jobs: Jobs
) -> Iterator[dict[str, Floats]]:
    shards = features.shards(FRAMES_PER_SCORING_SHARD)
    return jobs.map(partial(_score_shard, scorer, transform), shards, _PROGRESS_LABEL)


def _validate_no_leakage(features: Features, transform: FeatureTransform, fingerprints: Path, jobs: Jobs) -> None:
    """Reject `features` that match any training speech in the file `fingerprints`, because every model scores them."""
    leaks = LeakageChecker.from_features(features, transform, jobs).find_leaks(read_fingerprints(fingerprints))
    reject_leaks(leaks, fingerprints.parent, "Test other speech, or separate the two sets with subset_data --rest.")


def _score_adapted_models(options: IdentifyOptions, features: Features, jobs: Jobs) -> _Scores:
    """Score `features` against the models of adapt_map that `options` names, with the default backend settings."""
    directory = options.models_directory
    source = BackendDirectory.open(directory, BackendSettings(method=detect_method(directory)))
    transform = get_validated_transform(source.transform, source.backend.feature_distribution, features, directory)
    all_models = source.read_models()
    _validate_no_leakage(features, transform, directory / MEANS_FINGERPRINTS, jobs)
    # A model without speech scores 0, which would exceed any negative score.
    models = {name: model for name, model in all_models.items() if not np.array_equal(model, source.silent_model)}
    if not models:
        raise InputError(f"{directory}: expected a model with speech, got none. Check the enrolment data.")
    bank = source.backend.create_bank(models.values(), len(models))
    scorer = partial(_score_with_backend, source.backend, bank, len(models))
    return list(models), _score_features(scorer, features, transform, jobs)


def _score_speaker_gmms(options: IdentifyOptions, features: Features, jobs: Jobs) -> _Scores:
    """Score `features` against the models of train_speaker_gmms, with the frame weights that `options` names."""
    directory = options.models_directory
    speakers, bank = read_speaker_gmms(directory)
    transform = get_validated_transform(read_transform(directory, bank.dim), bank, features, directory)
    _validate_no_leakage(features, transform, directory / GMMS_FINGERPRINTS, jobs)
    if not options.weights:
        return speakers, _score_features(partial(_score_with_gmms, bank), features, transform, jobs)

    weighting, classes = read_weighting(options.weights, directory, bank)
    _validate_no_leakage(features, transform, options.weights / WEIGHTS_FINGERPRINTS, jobs)
    if not options.ctm:
        require_front_end(features)
        scorer = partial(_score_with_predicted_classes, bank, weighting)
        return speakers, _score_features(scorer, features, transform, jobs)

    shards = make_labeled_shards(features, transform, options.ctm, classes)
    if unlabeled_count := len(features.entries) - sum(len(shard.utterances) for shard in shards):
        log.warning(
            "%s has no labels for %d utterances, which stay undecided. Without `ctm`, no labels are needed.",
            options.ctm,
            unlabeled_count,
        )
    return speakers, jobs.map(partial(_score_labeled_shard, bank, weighting), shards, _PROGRESS_LABEL)


def _write_identification(options: IdentifyOptions, features: Features, is_adapted: bool, output: Output) -> str:
    score_models = _score_adapted_models if is_adapted else _score_speaker_gmms
    speakers, shards = score_models(options, features, options.jobs.bind_output(output))
    model_indices = {name: int(find_best_models(scores)) for shard in shards for name, scores in shard.items()}
    return write_decisions(output, features.data, speakers, model_indices)


def identify_speakers(options: IdentifyOptions) -> str:
    directory = options.models_directory
    is_adapted = (directory / MEANS).is_file()
    if is_adapted and (directory / GMMS).is_file():
        raise InputError(
            f"{directory}: expected the models of one command, got those of both adapt_map and train_speaker_gmms. "
            "Give each a separate directory."
        )
    if is_adapted and options.weights:
        raise InputError(
            f"`weights` requires models of train_speaker_gmms, got the adapted models in {directory}. Omit `weights`."
        )
    models, fingerprints = (MEANS, MEANS_FINGERPRINTS) if is_adapted else (GMMS, GMMS_FINGERPRINTS)
    with open_feature_source(options.data, options.feats, options.output_directory) as data:
        features = open_modeling_features(data)
        inputs = [*get_backend_paths(directory, detect_method(directory)), directory / fingerprints, *features.tables()]
        inputs += [options.ctm] if options.ctm else []
        inputs += list_weighting_files(options.weights) if options.weights else []
        output = Output(options.output_directory, "identify", options, inputs, [directory / models, *features.archives])
        return features.make_output(output, partial(_write_identification, options, features, is_adapted, output))


if __name__ == "__main__":
    cli.run_command(identify_speakers, IdentifyOptions, __doc__)
