"""Energy-based voice activity detection with three Gaussians, as in ALIZE's EnergyDetector.

ALIZE's rule labels the loudest mode of any recording as speech, and any other sound can occupy one of its Gaussians.
Digital silence and stationary sounds are therefore excluded first, and the selected frames must then show the spectral
variation of speech.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.dsp.time_series import compute_moving_sums, compute_quantile, find_runs, mask_long_runs
from spkmi.frontend.extractor import ENERGY_COLUMN, FeatureExtractor
from spkmi.frontend.normalization import apply_batch_cmvn
from spkmi.gmm.em import run_batch_em
from spkmi.gmm.model import DiagGmm
from spkmi.settings import Settings, option
lazy from spkmi.kernels.compilation import as_kernel_input
lazy from spkmi.kernels.frames import compute_mean_distances, list_pair_starts

# Weights, means and variances.
_INITIAL_PARAMETERS = np.full((1, 3), 1 / 3), np.array([[[-2.0], [0.0], [2.0]]]), np.ones((1, 3, 1))
_ITERATION_COUNT = 8
_VARIANCE_RANGE = (1e-4, 1.5)

# Energies are in nats. At this distance from digital silence, a frame's derivatives do not depend on it.
_MARGIN_FRAMES = 5
_STATIONARY_FRAMES, _MAX_STATIONARY_STD = 50, 0.25
# A stationary segment within this range of the recording's noise floor is a pause, which ALIZE's model expects.
_PAUSE_RANGE = (-1.4, 2.3)
_MIN_FLOOR_FRAMES = 30

# With fewer frames, random variation masks the spectral variation of speech.
MIN_SPEECH_FRAMES = 30
_PHONE_SECONDS = 0.06
_MAX_FRAME_PAIRS = 2000
_MIN_VARIATION_RATIO = 1.12
# Syllables span a greater energy range. Without them, the variation must also be statistically significant.
_MIN_SYLLABLE_ENERGY_RANGE = 1.5
_SIGNIFICANCE_FACTOR = 4.0


@dataclass(frozen=True)
class VadOptions(Settings):
    deviations: float = option(
        2.0, "keep frames down to this many standard deviations below the loudest Gaussian", minimum=0
    )


def _find_stationary_interference(energy: Floats, non_silent_mask: Bools) -> Bools:
    """Return a mask of stationary segments of `energy` far above the pauses (noise) or far below them (dither)."""
    smoothed = compute_moving_sums(energy, 3) / 3
    means = compute_moving_sums(smoothed, _STATIONARY_FRAMES) / _STATIONARY_FRAMES
    variances = compute_moving_sums(smoothed**2, _STATIONARY_FRAMES) / _STATIONARY_FRAMES - means**2
    start_mask = np.zeros(len(energy), bool)
    start_mask[: len(means)] = variances < _MAX_STATIONARY_STD**2
    if not start_mask.any():
        return start_mask
    margins = _MARGIN_FRAMES, _STATIONARY_FRAMES + _MARGIN_FRAMES
    remaining_energy = energy[non_silent_mask & ~mask_long_runs(start_mask, 1, *margins)]
    if len(remaining_energy) < _MIN_FLOOR_FRAMES:
        return np.zeros(len(energy), bool)
    above_floor = means - compute_quantile(remaining_energy, 0.05)
    start_mask[: len(means)] &= (above_floor < _PAUSE_RANGE[0]) | (above_floor > _PAUSE_RANGE[1])
    return mask_long_runs(start_mask, 1, *margins)


def _find_candidates(energy: Floats) -> Bools:
    """Return a mask of the frames of `energy` that may be speech or its pauses."""
    non_silent_mask = ~mask_long_runs(energy == energy.min(initial=np.inf), 2, _MARGIN_FRAMES, _MARGIN_FRAMES)
    if len(energy) < 2 * _STATIONARY_FRAMES:
        return non_silent_mask
    return non_silent_mask & ~_find_stationary_interference(energy, non_silent_mask)


def _select_loudest_modes(
    energies: Sequence[Floats], candidate_masks: Sequence[Bools], options: VadOptions
) -> list[Bools]:
    """Apply ALIZE's rule to each of `energies` within its candidate mask. Constant energy has no loudest mode."""
    masks = [np.zeros(len(energy), bool) for energy in energies]
    candidates = (energy[mask, None] for energy, mask in zip(energies, candidate_masks, strict=True))
    varying = {index: energy for index, energy in enumerate(candidates) if np.count_nonzero(energy != energy[:1])}
    if varying:
        standardized = apply_batch_cmvn(list(varying.values()))
        initial_gmms = DiagGmm(*(parameter.repeat(len(varying), axis=0) for parameter in _INITIAL_PARAMETERS))
        gmms = run_batch_em(standardized, initial_gmms, _ITERATION_COUNT, *_VARIANCE_RANGE)
        loudest = np.arange(len(varying)), gmms.means[..., 0].argmax(axis=1), 0
        thresholds = gmms.means[loudest] - options.deviations * np.sqrt(gmms.variances[loudest])
        for index, energy, threshold in zip(varying, standardized, thresholds, strict=True):
            masks[index][candidate_masks[index]] = energy[:, 0] > threshold
    return masks


def _has_speech_variation(features: Floats, mask: Bools, candidate_mask: Bools, extractor: FeatureExtractor) -> bool:
    """Return whether the frames in `mask`, selected from `candidate_mask` by energy, vary as speech does.

    Noise frames differ only randomly, so distant frames differ no more than adjacent ones, whatever the noise's
    spectrum and level. A vocal tract moves slowly, so speech frames that are a phone apart differ more.
    """
    selected_count = np.count_nonzero(mask)
    if not selected_count:
        return False
    energy_column = extractor.column_names.index(ENERGY_COLUMN)
    energy = features[:, energy_column][candidate_mask]
    has_syllables = compute_quantile(energy, 0.98) - compute_quantile(energy, 0.1) > _MIN_SYLLABLE_ENERGY_RANGE
    short_lag = -(-extractor.window_samples // extractor.shift_samples)
    long_lag = short_lag + max(round(_PHONE_SECONDS * extractor.sample_rate / extractor.shift_samples), 1)
    if selected_count < max(MIN_SPEECH_FRAMES, long_lag + 1):
        return has_syllables and bool(find_runs(mask, short_lag + 3))  # a click covers fewer frames

    pair_starts = np.empty(len(mask), int)
    pair_count = list_pair_starts(mask, short_lag, long_lag, pair_starts)
    if 20 * pair_count < selected_count:
        return False
    pair_starts = pair_starts[: pair_count : -(-pair_count // _MAX_FRAME_PAIRS)].copy()
    short_change, long_change = compute_mean_distances(
        as_kernel_input(features), energy_column, extractor.is_filterbank, pair_starts, short_lag, long_lag
    )
    min_ratio = _MIN_VARIATION_RATIO
    if not has_syllables:
        min_ratio = max(min_ratio, 1 + _SIGNIFICANCE_FACTOR / np.sqrt(len(pair_starts)))
    return bool(long_change > min_ratio * short_change + 1e-3)


def detect_speech(
    utterances: Sequence[Floats], energy_column: int, options: VadOptions, extractor: FeatureExtractor | None = None
) -> list[Bools]:
    """Return a speech mask for each (frames, columns) matrix of `utterances`.

    If the columns begin with the static features of `extractor`, pass it, so that noise is rejected as well.
    """
    energies = [features[:, energy_column].copy() for features in utterances]
    candidate_masks = list(map(_find_candidates, energies))
    masks = _select_loudest_modes(energies, candidate_masks, options)
    if not extractor:
        return masks
    # Where the loudest mode is noise, the quieter frames may still contain speech.
    retry_candidates = {
        index: candidate_masks[index] & ~mask_long_runs(mask, 1, _MARGIN_FRAMES, _MARGIN_FRAMES)
        for index, mask in enumerate(masks)
        if not _has_speech_variation(utterances[index], mask, candidate_masks[index], extractor)
    }
    retry_energies = [energies[index] for index in retry_candidates]
    retry_masks = _select_loudest_modes(retry_energies, list(retry_candidates.values()), options)
    for index, mask in zip(retry_candidates, retry_masks, strict=True):
        masks[index] = mask & _has_speech_variation(utterances[index], mask, retry_candidates[index], extractor)
    return masks
