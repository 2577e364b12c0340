"""In-memory training and testing at a ratio of phone classes: one search point, or one repeat of the final test."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError, format_names
from spkmi.evaluation.identification import compute_identification_errors
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.speaker_models import SpeakerGmmOptions, draw_initial_frames, fit_speaker_gmms, score_utterances
from spkmi.phonetic.frame_sampling import SamplingUnit
from spkmi.phonetic.ratio_search import HeldOutStatistics, RatioEvaluation
from spkmi.pipeline.labeled_audio import LabeledAudio
from spkmi.runtime.batches import make_batches
from spkmi.runtime.jobs import Jobs
from spkmi.seeds import create_rng
from spkmi.storage.audio_intervals import find_overlaps, read_source_intervals
from spkmi.storage.data_directory import DataDir
from spkmi.storage.features import FRAMES_PER_SCORING_SHARD, FRAMES_PER_SHARD
from spkmi.storage.recordings import compute_unit_intervals


def validate_speakers(data: DataDir, speakers: Collection[str], source: Path) -> None:
    """Raise InputError unless every speaker of `data` is in `speakers`, the training speakers in `source`."""
    if unknown_speakers := set(data.utt2spk.values()).difference(speakers):
        raise InputError(
            f"{data.path} has the speakers {format_names(sorted(unknown_speakers))}, which are not in {source}. "
            "Remove them, or create the sets with split_sentences."
        )


@dataclass(frozen=True)
class IdentificationTask:
    """Closed-set identification on sampled frames. A `ratio` of None selects the baseline's frame grid."""

    training_units: Sequence[SamplingUnit]  # one for each speaker
    held_out_units: Sequence[SamplingUnit]  # one for each sentence
    front_end: CepstralExtractor
    jobs: Jobs

    @classmethod
    def from_audio(cls, training: LabeledAudio, held_out: LabeledAudio, jobs: Jobs) -> IdentificationTask:
        """Load `training` and `held_out`, which must contain different speech of the same speakers."""
        validate_speakers(held_out.data, training.data.utt2spk.values(), training.data.path)
        training_units = training.load_units(jobs, pooled=True)
        if empty_speakers := [unit.name for unit in training_units if not unit.frame_count]:
            raise InputError(
                f"{training.ctm}: every speaker must have training frames, got none for "
                f"{format_names(empty_speakers)}. Remove those speakers."
            )
        held_out_units, front_end = held_out.load_units(jobs, pooled=False), training.options.front_end
        sample_rate = front_end.sample_rate
        overlaps = [
            *find_overlaps(
                compute_unit_intervals(held_out_units, sample_rate), compute_unit_intervals(training_units, sample_rate)
            ),
            *find_overlaps(read_source_intervals(held_out.data), read_source_intervals(training.data)),
        ]
        if overlaps:
            raise InputError(
                f"{held_out.data.path} must be held out from {training.data.path}, but both contain "
                f"{format_names(sorted(dict(overlaps)))}. Create both with split_sentences."
            )
        return cls(training_units, held_out_units, front_end, jobs.to_local())

    def count_class_frames(self) -> Ints:
        """Count the grid frames of each class in the training and held-out speech."""
        return np.sum([unit.grid.frame_counts for unit in (*self.training_units, *self.held_out_units)], axis=0)

    def train_models(self, ratio: Floats | None, options: SpeakerGmmOptions) -> DiagGmm:
        """Train a GMM for each speaker on frames sampled at `ratio`.

        EM starts from the same grid frames at every ratio. Otherwise the initialisation would have more effect than the
        ratio, and the search would follow noise.
        """

        def train_batch(units: list[SamplingUnit]) -> DiagGmm:
            frames, initial_means = [], []
            for unit in units:
                rng = create_rng(unit.name, options.seed)
                grid_starts = unit.sample_frames(None, rng).starts
                initial_starts = grid_starts[draw_initial_frames(unit.frame_count, options, unit.name)]
                starts = np.concatenate([initial_starts, unit.sample_frames(ratio, rng).starts])
                features = self.front_end.compute_statics(unit.samples, starts)
                initial_means.append(features[: len(initial_starts)])
                frames.append(features[len(initial_starts) :])
            return fit_speaker_gmms(frames, initial_means, options)

        batches = make_batches(self.training_units, lambda unit: unit.frame_count, FRAMES_PER_SHARD)
        return DiagGmm.from_stacks(self.jobs.map(train_batch, batches, "training"))

    def train_shuffled_models(self, options: SpeakerGmmOptions) -> DiagGmm:
        """Train on the frame grid, with the sentences assigned to the speakers at random, for the chance level."""
        rng = np.random.default_rng(options.seed)
        sentences = []
        for unit in self.training_units:
            grid_starts = unit.sample_frames(None, rng).starts
            starts_by_sentence = np.split(grid_starts, grid_starts.searchsorted(list(unit.sentence_offsets.values())))
            sentences += [(unit, starts) for starts in starts_by_sentence if len(starts)]
        assignments = np.array_split(rng.permutation(len(sentences)), len(self.training_units))

        def train_model(sentence_indices: Ints) -> DiagGmm:
            assigned = [sentences[index] for index in sentence_indices]
            frames = np.concatenate([self.front_end.compute_statics(unit.samples, starts) for unit, starts in assigned])
            initial_means = frames[draw_initial_frames(len(frames), options, str(sentence_indices[0]))]
            return fit_speaker_gmms([frames], [initial_means], options)

        return DiagGmm.from_stacks(self.jobs.map(train_model, assignments, "shuffled training"))

    def score_held_out(
        self, bank: DiagGmm, ratio: Floats | None, seed: int, *, with_entropy: bool = False
    ) -> HeldOutStatistics:
        """Score the held-out sentences, sampled at `ratio`, against `bank`. Entropies are NaN unless `with_entropy`."""

        def score_shard(units: list[SamplingUnit]) -> HeldOutStatistics:
            sampled = {unit: unit.sample_frames(ratio, create_rng(unit.name, seed)) for unit in units}
            features = [self.front_end.compute_statics(unit.samples, frames.starts) for unit, frames in sampled.items()]
            scores, entropies = score_utterances(bank, features, with_entropy=with_entropy)
            decisions = {
                unit.name: self.training_units[model_index].speaker
                for unit, model_index in zip(units, scores.argmax(axis=1), strict=True)
                if unit.frame_count
            }
            class_indices = np.concatenate([frames.class_indices for frames in sampled.values()])
            class_count = units[0].grid.class_count
            return HeldOutStatistics(
                np.bincount(class_indices, minlength=class_count),
                np.bincount(class_indices, entropies, class_count) if with_entropy else np.full(class_count, np.nan),
                compute_identification_errors(decisions, {unit.name: unit.speaker for unit in units}),
            )

        shards = make_batches(self.held_out_units, lambda unit: unit.frame_count, FRAMES_PER_SCORING_SHARD)
        return self.jobs.sum(score_shard, shards, "scoring")

    def evaluate_models(self, bank: DiagGmm, ratio: Floats | None, seed: int) -> RatioEvaluation:
        """Measure the information and the error rate of `bank` on the held-out sentences, sampled at `ratio`."""
        statistics = self.score_held_out(bank, ratio, seed, with_entropy=True)
        information = statistics.compute_information(len(self.training_units))
        return RatioEvaluation(information, 100 * float(np.mean(statistics.errors)))
