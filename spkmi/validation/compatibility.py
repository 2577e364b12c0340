"""The check that features are compatible with a model.

It compares their specs. If a spec does not record the normalisation, it also compares means and standard deviations.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureSpec, FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.io import kaldi_scp
from spkmi.storage.features import Features, load_frames
from spkmi.storage.models import resolve_transform

_SAMPLED_UTTERANCE_COUNT = 48
_SAMPLED_FRAMES_PER_UTTERANCE = 3000
_MIN_FRAME_COUNT = 50
# Adjacent frames are correlated. About this many are equivalent to one independent sample.
_FRAMES_PER_INDEPENDENT_SAMPLE = 20

# Thresholds on the offset of a mean, in standard deviations. Normalisation by utterance leaves no offset.
# Normalisation by window or by speaker, followed by a VAD, leaves a small one.
_MAX_CENTERED_OFFSET = 0.03
_MIN_CHANNEL_OFFSET = 0.1
_MAX_NORMALIZED_OFFSET = 0.45
_MIN_RAW_OFFSET = 0.55
_MAX_COMPATIBLE_OFFSET = 3.0
# Thresholds on a ratio of standard deviations.
_MAX_UNIT_SCALE_RATIO = 1.5
_MAX_SAME_SCALE_RATIO = 2.0


def _average_top_quarter(values: Floats) -> float:
    """Average the largest quarter of the columns' `values`, because derivatives have no offset even in raw features."""
    return float(np.sort(values)[-max(1, len(values) // 4) :].mean())


class _ColumnMoments(NamedTuple):
    """The mean and the standard deviation of each feature column."""

    means: Floats
    stds: Floats
    tolerance: float  # for the sampling error of a mean, in standard deviations
    is_centered: bool | None  # whether the means were subtracted, or None if that is unknown

    @property
    def offsets(self) -> Floats:
        return np.abs(self.means) / self.stds

    @property
    def has_unit_scale(self) -> bool:
        return bool(np.abs(np.log(self.stds)).max() < np.log(_MAX_UNIT_SCALE_RATIO) + self.tolerance)

    @property
    def is_exactly_centered(self) -> bool:
        if self.is_centered is not None:
            return self.is_centered
        # Columns of one scale may be synthetic or whitened data, whose zero mean does not imply centred utterances.
        has_different_scales = self.stds.max() > _MAX_SAME_SCALE_RATIO * self.stds.min()
        return bool(has_different_scales and self.offsets.max() < _MAX_CENTERED_OFFSET)

    @property
    def is_approximately_centered(self) -> bool:
        if self.is_centered is not None:
            return self.is_centered
        is_near_zero = _average_top_quarter(self.offsets) < _MAX_NORMALIZED_OFFSET + self.tolerance
        return is_near_zero and float(self.offsets.max()) < _MAX_COMPATIBLE_OFFSET / 2


def _is_centered(spec: FeatureSpec) -> bool | None:
    return spec.normalized not in (False, "none") if spec.is_normalization_known else None


def _compute_model_moments(gmm: DiagGmm, spec: FeatureSpec) -> _ColumnMoments:
    """Return the moments of the training frames of `gmm`, which is one mixture or a stack of mixtures."""
    weights = gmm.weights.ravel() / gmm.weights.sum()
    means, variances = gmm.means.reshape(-1, gmm.dim), gmm.variances.reshape(-1, gmm.dim)
    total_mean = weights @ means
    total_variance = weights @ (variances + (means - total_mean) ** 2)
    return _ColumnMoments(total_mean, np.sqrt(total_variance), 0.0, _is_centered(spec))


def _sample_frames(entries: Sequence[kaldi_scp.Entry], transform: FeatureTransform) -> Floats:
    """Load the central frames of evenly spaced `entries`, and apply `transform`."""
    segments = []
    for entry in entries[:: -(-len(entries) // _SAMPLED_UTTERANCE_COUNT)]:
        start = max(0, (len(entry.rows) - _SAMPLED_FRAMES_PER_UTTERANCE) // 2)
        segments.append(entry._replace(rows=entry.rows[start : start + _SAMPLED_FRAMES_PER_UTTERANCE]))
    return load_frames(segments, transform)


def _compute_frame_moments(frames: Floats, is_centered: bool | None) -> _ColumnMoments:
    """Return the moments of `frames`, clipped so that an outlier is not reported as a normalisation conflict."""
    clipped = frames.clip(*np.quantile(frames[:: -(-len(frames) // 4096)], [0.002, 0.998], axis=0, method="nearest"))
    tolerance = 1.5 * np.sqrt(_FRAMES_PER_INDEPENDENT_SAMPLE / len(frames))
    return _ColumnMoments(clipped.mean(axis=0), clipped.std(axis=0), float(tolerance), is_centered)


def _describe_mismatch(reference: _ColumnMoments, other: _ColumnMoments) -> str | None:
    """Describe how `other` differs from `reference`. Return None if they match or `reference` is not normalised."""
    if not reference.is_approximately_centered:
        return None
    tolerance = reference.tolerance + other.tolerance
    scale_ratio = np.exp(_average_top_quarter(np.abs(np.log(other.stds / reference.stds))))
    max_scale_ratio = _MAX_SAME_SCALE_RATIO * np.exp(tolerance)
    if (reference.has_unit_scale or reference.is_exactly_centered) and scale_ratio > max_scale_ratio:
        return f"their standard deviations differ by a factor of {scale_ratio:.1f}"
    offsets = np.abs(other.means - reference.means) / np.maximum(other.stds, reference.stds)
    max_offset = float(offsets.max())
    has_raw_offsets = _average_top_quarter(offsets) > _MIN_RAW_OFFSET + tolerance
    # Even without an energy column, raw features retain the mean of their channel.
    has_channel_offset = other.is_centered is False and max_offset > _MIN_CHANNEL_OFFSET + tolerance
    is_raw = reference.is_exactly_centered and (has_raw_offsets or has_channel_offset)
    if is_raw or max_offset > _MAX_COMPATIBLE_OFFSET + tolerance:
        return f"their means differ by up to {max_offset:.1f} standard deviations"
    return None


def _find_normalization_conflict(model: _ColumnMoments, data: _ColumnMoments) -> str | None:
    """Compare the moments of `model` and `data` in both directions, on the columns that are not constant."""
    columns = np.flatnonzero((data.stds > 1e-6 * np.abs(data.means)) & (model.stds > 0))
    if not len(columns):
        return None
    model = model._replace(means=model.means[columns], stds=model.stds[columns])
    data = data._replace(means=data.means[columns], stds=data.stds[columns])
    return _describe_mismatch(model, data) or _describe_mismatch(data, model)


def get_validated_transform(
    training_transform: FeatureTransform, gmm: DiagGmm, features: Features, model_directory: Path
) -> FeatureTransform:
    """Return the transform that gives `gmm` its input from `features`. Raise InputError if they are incompatible.

    `gmm` is the mixture or stack of mixtures in `model_directory`, which was trained with `training_transform`.
    """
    transform = resolve_transform(training_transform, features.spec, model_directory, features.data.path)
    unknown_entries = features.entries_with_unknown_normalization
    if training_transform.spec.is_normalization_known and not unknown_entries:
        return transform
    frames = _sample_frames(unknown_entries or features.entries, transform)
    if len(frames) < _MIN_FRAME_COUNT:
        return transform
    data_moments = _compute_frame_moments(frames, None if unknown_entries else _is_centered(features.spec))
    if conflict := _find_normalization_conflict(_compute_model_moments(gmm, training_transform.spec), data_moments):
        raise InputError(
            f"the features of {features.data.path} are not normalised as the training features of {model_directory} "
            f"({conflict}). Apply the same normalize_feats, or the same Kaldi CMVN, to both."
        )
    return transform
