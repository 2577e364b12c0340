"""Log-likelihood ratios of mean-adapted models against their UBM."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import concatenate_frames
from spkmi.settings import Settings, option
lazy from spkmi.kernels.compilation import allocate_aligned, round_up
lazy from spkmi.kernels.gmm_scoring import DOT_LANES, GroupedTrials, add_llrs, allocate_top_components
lazy from spkmi.kernels.gmm_tiles import allocate_tile


@dataclass(frozen=True)
class ScoringOptions(Settings):
    top: int = option(10, "UBM components per frame on which the speaker's model is used", minimum=1, maximum=16384)


@dataclass(frozen=True, eq=False)
class ModelBank:
    """Models that differ from the UBM only in their means, so each log density ratio is linear in the frame."""

    ubm: DiagGmm
    llr_coefficients: Floats  # (models, components, coefficients of (frame − centre, 1))

    @classmethod
    def from_means(cls, ubm: DiagGmm, means: Iterable[Floats], model_count: int) -> ModelBank:
        """Build the bank from `model_count` adapted `means` of `ubm`, each of shape (components, dim)."""
        llr_coefficients = allocate_aligned(model_count, ubm.size, round_up(ubm.dim + 1, DOT_LANES))
        for coefficients, adapted_means in zip(llr_coefficients, means, strict=True):
            gradient = (adapted_means - ubm.means) / ubm.variances
            coefficients[:, ubm.dim] = -(gradient * ((adapted_means + ubm.means) / 2 - ubm.center)).sum(axis=1)
            coefficients[:, : ubm.dim] = gradient
        return cls(ubm, llr_coefficients)

    def score_trials(
        self, utterances: Sequence[Floats], model_indices: Sequence[Sequence[int] | Ints], top: int
    ) -> list[Floats]:
        """Score each of `utterances` against its `model_indices`: the mean over frames of ln p_speaker − ln p_UBM.

        As in ALIZE, the speaker's likelihood is the adapted model on the frame's `top` most likely UBM components,
        plus the UBM on all the others. One pass over the UBM serves all the models, and short utterances share tiles.
        """
        ubm = self.ubm
        trial_counts = [len(indices) for indices, _ in zip(model_indices, utterances, strict=True)]
        frames, bounds = concatenate_frames(ubm.dim, utterances)
        # Indexing a range checks the bounds, which the kernel does not.
        requested = np.concatenate([np.asarray(indices, int) for indices in model_indices])
        trial_models = np.arange(len(self.llr_coefficients))[requested]
        order = np.argsort(trial_models, kind="stable")
        distinct_models, offsets = np.unique(trial_models[order], return_index=True)
        starts, ends = bounds[:-1].repeat(trial_counts)[order], bounds[1:].repeat(trial_counts)[order]
        trials = GroupedTrials(distinct_models, np.append(offsets, len(order)), starts, ends)

        scores = np.zeros(len(trial_models))
        buffers = allocate_tile(ubm.size, ubm.dim), allocate_top_components(ubm.dim, min(top, ubm.size))
        add_llrs(frames, ubm.center, ubm.coefficients, self.llr_coefficients, trials, *buffers, scores)
        scores[order] = scores / np.maximum(ends - starts, 1)
        return [scores[start:end] for start, end in pairwise(accumulate(trial_counts, initial=0))]

    def score_all_models(self, utterances: Sequence[Floats], top: int) -> list[Floats]:
        """Score each of `utterances` against every model, on the `top` most likely components."""
        return self.score_trials(utterances, [np.arange(len(self.llr_coefficients))] * len(utterances), top)
