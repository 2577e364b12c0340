"""One small GMM for each speaker. They are trained as a batch, and scored as one stack."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.gmm.column_moments import compute_inlier_moments, replace_inflated_variance, replace_zero_variance
from spkmi.gmm.em import fit_single_gaussian, run_batch_em
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import iter_log_likelihoods
from spkmi.seeds import create_rng
from spkmi.settings import Settings, option
lazy from spkmi.kernels import gmm_statistics as kernels
lazy from spkmi.kernels.compilation import as_kernel_input, round_up
lazy from spkmi.kernels.gmm_tiles import TILE

_OUTLIER_PROBE_FRAMES = 256


@dataclass(frozen=True)
class SpeakerGmmOptions(Settings):
    num_gauss: int = option(16, "number of Gaussians for each speaker", minimum=1, maximum=4096)
    num_iters: int = option(15, "EM iterations", minimum=1)
    variance_floor: float = option(
        0.02, "minimum variance, as a fraction of the speaker's variance", minimum=1e-4, maximum=1
    )
    seed: int = option(0, "seed of the initial means and the sampling offsets", minimum=0)


def draw_initial_frames(frame_count: int, options: SpeakerGmmOptions, speaker: str) -> Ints:
    """Draw the indices of the initial means among `frame_count` frames. Each `speaker` has an independent seed."""
    with_replacement = frame_count < options.num_gauss
    return create_rng(f"start {speaker}", options.seed).choice(frame_count, options.num_gauss, with_replacement)


def _compute_robust_variance(frames: Floats) -> Floats:
    """Compute the variance of each column of `frames`, without outliers that inflate it."""
    gaussian, sample = fit_single_gaussian(frames), frames[:: len(frames) // _OUTLIER_PROBE_FRAMES + 1]
    variance = gaussian.variances[0]
    # With outliers, most values lie within half a standard deviation. That test is cheaper than finding the outliers.
    is_near_mean = (sample - gaussian.means) ** 2 < variance / 4
    if is_near_mean.mean(axis=0).max() < 0.55:
        return variance
    mean, inlier_variance = compute_inlier_moments(frames)
    return replace_zero_variance(replace_inflated_variance(variance, inlier_variance), mean)


def fit_speaker_gmms(
    speaker_frames: Sequence[Floats], initial_means: Sequence[Floats], options: SpeakerGmmOptions
) -> DiagGmm:
    """Fit a stack of GMMs by EM, one on each of `speaker_frames`, from `initial_means` of shape (components, dim)."""
    variances = np.array([_compute_robust_variance(frames) for frames in speaker_frames])[:, None]
    weights = np.full((len(speaker_frames), options.num_gauss), 1 / options.num_gauss)
    gmms = DiagGmm(weights, np.array(initial_means, float), variances.repeat(options.num_gauss, axis=1))
    return run_batch_em(speaker_frames, gmms, options.num_iters, options.variance_floor * variances)


def score_utterances(
    bank: DiagGmm, utterances: Sequence[Floats], *, with_entropy: bool = False
) -> tuple[Floats, Floats]:
    """Compute the total log-likelihoods of `utterances` under the stack `bank`, of shape (utterances, models).

    The second result is the entropy in bits of each frame's posterior over models, or empty without `with_entropy`.
    """
    utterance_indices = np.repeat(np.arange(len(utterances)), [len(frames) for frames in utterances])
    totals = np.zeros((len(utterances), len(bank.weights)))
    entropy_nats = np.zeros(round_up(len(utterance_indices), TILE) if with_entropy else 0, np.float32)
    for block, likelihoods in iter_log_likelihoods(bank, np.concatenate(utterances)):
        starts = np.flatnonzero(np.diff(utterance_indices[block], prepend=-1))
        totals[utterance_indices[block][starts]] += np.add.reduceat(likelihoods, starts, axis=1).T
        if with_entropy:
            kernels.compute_entropies(as_kernel_input(likelihoods), entropy_nats[block.start :])
    return totals, entropy_nats[: len(utterance_indices)] / np.log(2)
