"""The GMM-UBM backend: the mean log-likelihood ratio of the test frames, speaker model against UBM."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import ClassVar

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.backend.interface import FrameBlocks
from spkmi.backend.supervectors import MapBackend
from spkmi.gmm.scoring import ModelBank


class LikelihoodRatioBackend(MapBackend):
    has_vectors: ClassVar[bool] = False
    # Synthetic impostors show less of the effect of noise on the likelihood ratio than on a cosine.
    noise_weight: ClassVar[float] = 1.8

    def create_bank(self, models: Iterable[Floats], model_count: int) -> ModelBank:
        return ModelBank.from_means(self.ubm, models, model_count)

    def score_utterances(
        self, bank: ModelBank, utterances: Sequence[FrameBlocks], model_indices: Sequence[Ints]
    ) -> list[Floats]:
        """Score one block of each of `utterances` at a time, and keep the running mean over its frames."""
        mean_scores: list[Floats] = [np.zeros(len(indices)) for indices in model_indices]
        frame_counts = [0] * len(utterances)
        empty_block = np.empty((0, self.ubm.dim), np.float32)
        for blocks in zip_longest(*utterances, fillvalue=empty_block):
            for index, block_scores in enumerate(bank.score_trials(blocks, model_indices, self.settings.top)):
                frame_counts[index] += len(blocks[index])
                block_weight = len(blocks[index]) / max(frame_counts[index], 1)
                mean_scores[index] += block_weight * (block_scores - mean_scores[index])
        return mean_scores

    def compute_contributions(self, bank: ModelBank, segments: Sequence[Floats]) -> Floats:
        frame_counts = np.array([len(segment) for segment in segments])
        mean_scores = np.concatenate(bank.score_trials(segments, [[0]] * len(segments), self.settings.top))
        return mean_scores * frame_counts / frame_counts.sum()
