"""Fitting of a frame weighting to speaker GMMs, for fit_weights and evaluate_weights. It reads no test sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, product
from operator import add
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.phonetic.frame_classes import count_min_pause_frames
from spkmi.phonetic.frame_weighting import (
    ComponentStatistics,
    FrameWeighting,
    WeightingOptions,
    select_weighting,
    sum_class_scores,
)
from spkmi.pipeline.identification_task import validate_speakers
from spkmi.pipeline.labeled_features import LabeledShard, make_labeled_shards
from spkmi.pipeline.phone_labels import PhoneClassOptions
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, option_group
from spkmi.storage.features import Features
from spkmi.storage.fingerprints import UtteranceFingerprint
from spkmi.storage.models import Ubm, get_ubm_paths, resolve_transform
from spkmi.validation.fingerprint_matching import compute_fingerprints
from spkmi.validation.leakage import LeakageChecker, format_leaks


@dataclass(frozen=True, kw_only=True)
class WeightingCommandOptions(CommandOptions):
    """The leading arguments and the options that fit_weights and evaluate_weights have in common."""

    models_source: Path = argument("output directory of train_speaker_gmms", metavar="models-directory")
    ubm_directory: Path = argument("output directory of train_ubm on <train>")
    train: Path = argument("data directory with every frame of the training sentences, from make_feats")
    search: Path = argument("data directory with every frame of other sentences of the same speakers")
    ctm: Path = argument("CTM file with the phone times of these sentences")
    weighting: WeightingOptions = option_group(WeightingOptions)
    phone_classes: PhoneClassOptions = option_group(PhoneClassOptions)

    def list_inputs(self) -> list[Path]:
        """List the input files other than the models and the features."""
        return [*get_ubm_paths(self.ubm_directory), self.ctm, *self.phone_classes.paths]


def _accumulate_shard(bank: DiagGmm, ubm: DiagGmm, speakers: Sequence[str], shard: LabeledShard) -> ComponentStatistics:
    statistics = (
        ComponentStatistics.from_frames(bank, ubm, frames, membership, speakers.index(utterance.speaker))
        for utterance, frames, membership in shard.load_utterances()
    )
    return reduce(add, statistics)


def _score_shard(bank: DiagGmm, candidates: Sequence[FrameWeighting], shard: LabeledShard) -> list[Floats]:
    """Return the scores of each utterance of `shard`, shape (candidates, models, classes)."""
    class_scores = []
    for _, frames, membership in shard.load_utterances():
        totals = sum_class_scores(candidates, bank, frames, membership)
        # Adjacent frames are correlated, so the sum overstates the evidence of a long sentence.
        class_scores.append((totals / np.sqrt(np.maximum(membership.sum(), 1))).astype(np.float32))
    return class_scores


class WeightingTrainer:
    """Fits a weighting to any bank with one GMM for each of `speakers`, whose input is the output of `transform`.

    `training` gives the offsets and the class probabilities. `search` gives the weights, floor and offset scale.
    """

    def __init__(
        self,
        options: WeightingCommandOptions,
        speakers: Sequence[str],
        transform: FeatureTransform,
        training: Features,
        search: Features,
    ) -> None:
        self._options, self._speakers, self._transform = options, speakers, transform
        if len(speakers) < 2:
            raise InputError(f"{options.models_source}: expected at least 2 speakers, got {len(speakers)}. Train more.")
        self._ubm = Ubm.open(options.ubm_directory)
        if conflict := self._ubm.transform.output_spec.find_conflict(transform.output_spec):
            raise InputError(
                f"{options.ubm_directory} and {options.models_source} have different features ({conflict}). "
                "Create both with the same settings."
            )
        self._training_shards, self._search_shards = self.make_shards(training), self.make_shards(search)

    def _derive_transform(self, features: Features) -> FeatureTransform:
        """Return the transform from `features` to the input of the models."""
        return resolve_transform(self._transform, features.spec, self._options.models_source, features.data.path)

    def make_shards(self, features: Features) -> list[LabeledShard]:
        """Split `features` into labelled shards. Their speakers must all have a model."""
        options = self._options
        validate_speakers(features.data, self._speakers, options.models_source)
        return make_labeled_shards(features, self._derive_transform(features), options.ctm, options.phone_classes.table)

    def compute_fingerprints(self, features: Features, jobs: Jobs) -> list[UtteranceFingerprint]:
        return compute_fingerprints(features, self._derive_transform(features), jobs)

    def validate_held_out(self, features: Features, training: Sequence[UtteranceFingerprint], jobs: Jobs) -> None:
        """Raise InputError if an utterance of `features` has the speech or the id of one of `training`."""
        leaks = LeakageChecker.from_features(features, self._derive_transform(features), jobs).find_leaks(training)
        # One CTM file labels all sets, so an id cannot denote two utterances.
        common_ids = features.data.utt2spk.keys() & {fingerprint.utterance for fingerprint in training}
        leaks += [(utterance, utterance) for utterance in common_ids]
        if leaks:
            raise InputError(
                f"{features.data.path} must be held out, but repeats the training speech in {format_leaks(leaks)}. "
                "Create the sets with split_sentences."
            )

    def fit_weighting(self, bank: DiagGmm, jobs: Jobs) -> FrameWeighting:
        ubm, speakers, options = self._ubm.gmm, self._speakers, self._options.weighting
        statistics = jobs.sum(partial(_accumulate_shard, bank, ubm, speakers), self._training_shards, "offsets")
        probabilities, means = statistics.estimate_class_probabilities(), statistics.estimate_impostor_means()
        equal_weights = np.ones(probabilities.shape[1])
        min_pause_frames = count_min_pause_frames(self._training_shards[0].front_end)
        candidates = [
            FrameWeighting(ubm, probabilities, means, equal_weights, float(floor), float(scale), min_pause_frames)
            for floor, scale in product(options.floors, options.offset_scales)
        ]
        shard_scores = jobs.map(partial(_score_shard, bank, candidates), self._search_shards, "class weights")
        class_scores = np.array(list(chain.from_iterable(shard_scores)))
        utterances = [utterance for shard in self._search_shards for utterance in shard.utterances]
        speaker_indices = np.array([speakers.index(utterance.speaker) for utterance in utterances])
        return select_weighting(candidates, class_scores, speaker_indices, options.weight_prior)
