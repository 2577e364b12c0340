"""Per-utterance feature normalisation. Every method treats each column independently."""

from collections.abc import Callable, Sequence

import numpy as np
lazy from scipy.special import ndtri

from spkmi.arrays import Floats
from spkmi.gmm.column_moments import compute_utterance_moments, replace_zero_variance
from spkmi.gmm.statistics import concatenate_frames
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.frames import map_sliding_ranks

# Three seconds of speech at 100 frames per second.
WARP_WINDOW_FRAMES = 301


def apply_batch_cmvn(utterances: Sequence[Floats]) -> list[Floats]:
    """Normalise each column of each of `utterances` to mean 0 and variance 1. A constant column becomes 0."""
    means, variances = compute_utterance_moments(*concatenate_frames(utterances[0].shape[1], utterances))
    deviations = np.sqrt(replace_zero_variance(variances, means)).astype(np.float32)
    centered = [frames - mean for frames, mean in zip(utterances, means.astype(np.float32), strict=True)]
    return [np.divide(frames, deviation, out=frames) for frames, deviation in zip(centered, deviations, strict=True)]


def apply_cmvn(frames: Floats) -> Floats:
    return apply_batch_cmvn([frames])[0]


def apply_cmn(frames: Floats) -> Floats:
    return (frames - frames.mean(axis=0, dtype=np.float64).astype(frames.dtype)).astype(np.float32, copy=False)


def warp_features(frames: Floats) -> Floats:
    """Replace each value of `frames` by the standard normal quantile of its rank in a sliding window."""
    window_size = min(WARP_WINDOW_FRAMES, len(frames))
    quantiles = ndtri(np.arange(1, 2 * window_size) / (2 * window_size)).astype(np.float32)
    warped = np.empty(frames.shape, np.float32)
    map_sliding_ranks(as_kernel_input(frames), quantiles, np.empty(frames.shape[1], np.int32), warped)
    return warped


NORMALIZATION_METHODS: dict[str, Callable[[Floats], Floats]] = {
    "cmvn": apply_cmvn,
    "cmn": apply_cmn,
    "warp": warp_features,
    "none": np.asarray,
}


def normalize_batch(method: str, utterances: Sequence[Floats]) -> list[Floats]:
    """Normalise each of `utterances` by `method`. One without frames is returned unchanged."""
    nonempty = [frames for frames in utterances if len(frames)]
    # CMVN takes them in one call, because call overhead dominates for a short utterance.
    results = iter(
        apply_batch_cmvn(nonempty) if method == "cmvn" and nonempty else map(NORMALIZATION_METHODS[method], nonempty)
    )
    return [next(results) if len(frames) else frames for frames in utterances]
