"""UBM training by stochastic EM: grow a mixture by splitting, with each EM step on a random batch of the frames.

The caller supplies the E step, so this module is independent of where the frames are and of how jobs are run.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.gmm.em import fit_single_gaussian
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import Statistics
from spkmi.settings import Settings, option

# The offset of each half of a split component, as a Euclidean norm in standard deviations. With a smaller offset, EM
# separates the halves slowly.
_SPLIT_DISTANCE = 1.5
_BATCH_FRAMES_PER_COMPONENT = 32
_MIN_BATCH_FRAMES = 4096
# At full size, the first steps move the mixture, and the others average out the noise of the batches.
_MOVING_STEP_COUNT, _AVERAGING_STEP_COUNT = 13, 7
# Without this part of the prior, a small component overfits the few frames that it has in a batch, and then gets none.
_UNIFORM_PRIOR_FRACTION = 0.1


@dataclass(frozen=True)
class UbmOptions(Settings):
    num_gauss: int = option(512, "number of Gaussians in the UBM", minimum=1, maximum=16384)
    num_iters: int | None = option(
        None, "EM iterations on all frames, at full size (default: stochastic EM on random batches)", minimum=1
    )
    num_iters_split: int = option(8, "EM iterations on random batches, after each doubling", minimum=1)
    variance_floor: float = option(
        0.01, "minimum variance, as a fraction of the global variance", minimum=1e-4, maximum=1
    )
    seed: int = option(0, "seed of the batches and of the directions in which Gaussians are split", minimum=0)


class EmStep(NamedTuple):
    """One step of a training schedule."""

    component_count: int  # if the mixture has fewer, it is split first
    batch_size: int | None  # in frames; None for a pass over all frames
    prior_frame_count: float = 0  # the weight of the current mixture in the M step

    def add_prior(self, statistics: Statistics, gmm: DiagGmm) -> Statistics:
        """Add the expected statistics of `prior_frame_count` frames from `gmm` to the `statistics` of this step."""
        counts = self.prior_frame_count * (gmm.weights + _UNIFORM_PRIOR_FRACTION * (1 / gmm.size - gmm.weights))
        moments = counts[:, None] * gmm.means, counts[:, None] * (gmm.variances + gmm.means**2)
        return statistics + Statistics(counts, *moments, log_likelihood=0, frame_count=0)


def plan_batch_steps(options: UbmOptions, initial_size: int, frame_count: int) -> list[EmStep]:
    """Plan the steps on batches that grow `initial_size` components to `options.num_gauss`, on `frame_count` frames.

    Without `options.num_iters` they also train the full mixture. Their cost is bounded for any `frame_count`.
    """

    def plan_steps(size: int, moving_count: int, averaging_count: int = 0) -> list[EmStep]:
        batch_size = min(max(_BATCH_FRAMES_PER_COMPONENT * size, _MIN_BATCH_FRAMES), frame_count)
        priors = [_BATCH_FRAMES_PER_COMPONENT * size] * moving_count
        priors += [(index + 2) * batch_size for index in range(averaging_count)]
        # The finite population correction: a batch of all the frames has no noise, and its step is plain EM.
        return [EmStep(size, batch_size, prior * (1 - batch_size / frame_count)) for prior in priors]

    steps, size = [], initial_size
    while size < options.num_gauss:
        size = min(2 * size, options.num_gauss)
        steps += plan_steps(size, options.num_iters_split)
    if options.num_iters is None:
        steps += plan_steps(size, _MOVING_STEP_COUNT, _AVERAGING_STEP_COUNT)
    return steps


def split_components(gmm: DiagGmm, max_size: int, rng: np.random.Generator) -> DiagGmm:
    """Split the components of `gmm` in order of weight, until it has doubled or has `max_size` components."""
    selected = np.argsort(-gmm.weights, kind="stable")[: max_size - gmm.size]
    deviations = min(_SPLIT_DISTANCE / np.sqrt(gmm.dim), 0.8)
    offsets = deviations * np.sqrt(gmm.variances[selected]) * rng.choice([-1, 1], (len(selected), gmm.dim))
    weights, means = gmm.weights.copy(), gmm.means.copy()
    weights[selected] /= 2
    means[selected] -= offsets
    return DiagGmm(
        np.concatenate([weights, weights[selected]]),
        np.concatenate([means, gmm.means[selected] + offsets]),
        np.concatenate([gmm.variances, gmm.variances[selected]]),
    )


def fit_embedding_gaussian(speaker_vectors: Sequence[Floats], variance_floor: float) -> DiagGmm:
    """Fit one Gaussian with the global mean and the within-speaker variance of `speaker_vectors`.

    Cosine scoring then scales each column by that variance, which is at least `variance_floor` of the global one.
    """
    gaussian = fit_single_gaussian(np.concatenate(speaker_vectors))
    degrees_of_freedom = sum(map(len, speaker_vectors)) - len(speaker_vectors)
    if degrees_of_freedom == 0:
        return gaussian
    squares = sum(len(vectors) * vectors.var(axis=0, dtype=float) for vectors in speaker_vectors)
    within_variance = np.maximum(squares / degrees_of_freedom, variance_floor * gaussian.variances)
    return DiagGmm(gaussian.weights, gaussian.means, within_variance)
