"""The public interface to diagonal Gaussian mixtures: training, MAP adaptation and likelihood ratios."""

import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from spkmi.api.arguments import Matrices, as_frames, as_path, as_recordings, require_type
from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.gmm.adaptation import MapOptions, adapt_means
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.scoring import ModelBank, ScoringOptions
from spkmi.gmm.statistics import compute_log_likelihoods
from spkmi.gmm.ubm import UbmOptions
from spkmi.io.atomic_write import write_atomically
from spkmi.io.kaldi_gmm import read_gmm, write_gmm
from spkmi.pipeline.ubm_training import concatenate_segments, fit_ubm_to_arrays, split_into_segments
from spkmi.runtime.batches import make_batches
from spkmi.runtime.jobs import Jobs
from spkmi.storage.features import FRAMES_PER_SHARD
from spkmi.storage.models import UBM

_FRAMES_PER_SCORING_SHARD = 1 << 12


def _validate_parameters(weights: Floats, means: Floats, variances: Floats) -> None:
    if variances.shape != means.shape:
        raise InputError(f"`variances` must have the shape of `means`, {means.shape}, got {variances.shape}")
    if len(weights) != len(means):
        raise InputError(f"`weights` must have one weight for each of the {len(means)} means, got {len(weights)}")
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-3:
        raise InputError(
            f"`weights` must be non-negative and sum to 1, got minimum {weights.min():g} and sum {weights.sum():g}"
        )
    if variances.min() < 1e-30:
        raise InputError(f"`variances` must be above 0, got {variances.min():g}")


def _resolve_model_path(path: str | os.PathLike[str]) -> Path:
    """Return `path`, or its final.dubm if it is a directory."""
    model_path = as_path(path)
    return model_path / UBM if model_path.is_dir() else model_path


class Gmm:
    """An immutable Gaussian mixture with diagonal covariances: a UBM, or a speaker's model.

    Args:
        weights: of shape (components,), with sum 1.
        means, variances: of shape (components, columns).

    Example:
        ubm = spkmi.Gmm.load("exp/full/ubm/final.dubm")
        scores = ubm.score([ubm.adapt(enrolment)], test)
    """

    def __init__(self, weights: ArrayLike, means: ArrayLike, variances: ArrayLike) -> None:
        (weight_vector,) = as_frames([weights], "weights", np.float64)
        mean_matrix = as_frames(means, "means", np.float64).copy()
        variance_matrix = as_frames(variances, "variances", np.float64).copy()
        _validate_parameters(weight_vector, mean_matrix, variance_matrix)
        self._gmm = DiagGmm(np.maximum(weight_vector, 1e-30), mean_matrix, variance_matrix)
        for array in (self.weights, self.means, self.variances):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"Gmm({self._gmm.size} Gaussians × {self._gmm.dim} columns)"

    @property
    def weights(self) -> Floats:
        """The mixture weights, of shape (components,)."""
        return self._gmm.weights

    @property
    def means(self) -> Floats:
        """The means, of shape (components, columns)."""
        return self._gmm.means

    @property
    def variances(self) -> Floats:
        """The variances, of shape (components, columns)."""
        return self._gmm.variances

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Gmm:
        """Read a diagonal GMM in Kaldi's binary or text format from `path`, a file or a directory with a final.dubm."""
        gmm = read_gmm(_resolve_model_path(path))
        return cls(gmm.weights / gmm.weights.sum(), gmm.means, gmm.variances)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write Kaldi's binary format atomically to `path`, a file or an existing directory for a final.dubm."""
        model_path = _resolve_model_path(path)
        model_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(model_path) as temporary_path:
            write_gmm(temporary_path, self._gmm)

    def log_likelihoods(self, frames: ArrayLike) -> Floats:
        """Compute the natural log of the density at each row of `frames` (frames, columns), of shape (frames,)."""
        recordings, _ = self._validate_frames(frames)
        return compute_log_likelihoods(self._gmm, concatenate_segments(recordings))

    def adapt(self, frames: Matrices, relevance: float = MapOptions.relevance) -> Gmm:
        """Return a speaker's model, by MAP adaptation of this UBM's means.

        Args:
            frames: of shape (frames, columns), or several such recordings, which are pooled.
            relevance: the number of frames that moves a mean halfway to their average.
        """
        recordings, _ = self._validate_frames(frames)
        blocks = map(concatenate_segments, make_batches(split_into_segments(recordings), len, FRAMES_PER_SHARD))
        return Gmm(self.weights, adapt_means(self._gmm, blocks, MapOptions(relevance).relevance), self.variances)

    def score(
        self, models: Gmm | Iterable[Gmm] | Mapping[str, Gmm], frames: Matrices, top: int = ScoringOptions.top
    ) -> Floats:
        """Compute the log-likelihood ratios of speakers' models against this UBM, in nats per frame.

        Args:
            models: one result of `adapt`, or several. Several share one pass over the UBM.
            frames: one test of shape (frames, columns), or several.
            top: the number of best UBM components of each frame on which a model is evaluated.

        Returns:
            An array of shape (models, tests). The axis of a single model or a single test is dropped.
        """
        (tests, is_single_test), top = self._validate_frames(frames), ScoringOptions(top).top
        means = [model.means for model in self._validate_models(models)]
        score_shard = partial(ModelBank.from_means(self._gmm, means, len(means)).score_all_models, top=top)
        shard_scores = Jobs().map(score_shard, make_batches(tests, len, _FRAMES_PER_SCORING_SHARD), "scoring")
        scores = np.transpose(list(chain.from_iterable(shard_scores)))
        return scores[0 if isinstance(models, Gmm) else slice(None), 0 if is_single_test else slice(None)]

    def _validate_frames(self, frames: Matrices) -> tuple[list[Floats], bool]:
        """Return `frames` as a list of recordings of this model's dimension, and whether it was a single matrix."""
        recordings, is_single = as_recordings(frames, "frames")
        if (dim := recordings[0].shape[1]) != self._gmm.dim:
            raise InputError(
                f"`frames` must have the model's {self._gmm.dim} columns, got {dim} columns. "
                "Pass the features that the model was trained on."
            )
        return recordings, is_single

    def _validate_models(self, models: object) -> list[Gmm]:
        """Return `models` as a non-empty list of mixtures that were adapted from this one."""
        items = models.values() if isinstance(models, Mapping) else models if isinstance(models, Iterable) else [models]
        gmms = [require_type(item, Gmm, "models") for item in items]
        if not gmms:
            raise InputError("`models` must contain at least one result of adapt(), got no models")
        if not all(map(self._is_parent_of, gmms)):
            raise InputError(
                "`models` must be adapted from this UBM, got a model with other weights or variances. "
                "Create it with this UBM's adapt()."
            )
        return gmms

    def _is_parent_of(self, model: Gmm) -> bool:
        """Return whether `model` has this UBM's weights and variances, to within the rounding of a final.dubm."""
        return all(
            actual.shape == expected.shape and (abs(actual - expected) <= 1e-4 * expected).all()
            for actual, expected in ((model.weights, self.weights), (model.variances, self.variances))
        )


def train_ubm(
    frames: Matrices,
    num_gauss: int = UbmOptions.num_gauss,
    *,
    num_iters: int | None = UbmOptions.num_iters,
    variance_floor: float = UbmOptions.variance_floor,
    seed: int = UbmOptions.seed,
) -> Gmm:
    """Train a mixture as the train_ubm command does, on all cores.

    Args:
        frames: of shape (frames, columns), or a list or dict of such recordings.
        num_gauss: the number of components. The mixture grows to it by splitting, on random batches of the frames.
        num_iters: EM iterations on all frames, at full size. None runs stochastic EM, whose cost is bounded.
        variance_floor: the minimum variance, as a fraction of each column's variance.
        seed: the seed of the batches and of the directions in which Gaussians are split.

    Example:
        ubm = spkmi.train_ubm(background, num_gauss=64)
    """
    options = UbmOptions(num_gauss, num_iters, variance_floor=variance_floor, seed=seed)
    gmm = fit_ubm_to_arrays(as_recordings(frames, "frames")[0], options)
    return Gmm(gmm.weights, gmm.means, gmm.variances)
