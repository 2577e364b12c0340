"""PCA and LDA: controls that combine features, where a ranking only selects them. The best row comes first."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
lazy from scipy.linalg import eigh

from spkmi.arrays import Floats, add_fields
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import compute_statistics
from spkmi.settings import Settings, option


@dataclass(frozen=True)
class ProjectionOptions(Settings):
    method: str = option("pca", "type of projection", choices=("pca", "lda"))
    num_gauss: int = option(
        64, "number of Gaussians, within each of which LDA compares speakers", minimum=1, maximum=4096
    )
    seed: int = option(0, "seed for training those Gaussians", minimum=0)


@dataclass(frozen=True, eq=False)
class ClassScatter:
    """Additive moments of the centred frames y. A class is the frames of one speaker within one Gaussian."""

    frame_products: Floats  # (dim, dim): Σ y yᵀ over frames
    class_products: Floats  # (dim, dim): Σ n μ μᵀ over classes
    counts: Floats  # (components,): frames in each Gaussian
    sums: Floats  # (components, dim): Σ y in each Gaussian

    @classmethod
    def from_speaker(cls, gmm: DiagGmm, frame_blocks: Iterable[Floats]) -> ClassScatter:
        """Compute the scatter of one speaker's `frame_blocks`, each (frames, dim), within each Gaussian of `gmm`."""
        frame_products, stats = np.zeros((gmm.dim, gmm.dim)), compute_statistics(gmm, np.zeros((0, gmm.dim)))
        for frames in frame_blocks:
            centered = frames - gmm.center.astype(np.float64)
            frame_products += centered.T @ centered
            stats += compute_statistics(gmm, frames)
        sums = stats.first_order - stats.occupancy[:, None] * gmm.center
        return cls(frame_products, _sum_mean_products(stats.occupancy, sums), stats.occupancy, sums)

    __add__ = add_fields


def _sum_mean_products(counts: Floats, sums: Floats) -> Floats:
    """Return Σ n μ μᵀ over classes with `counts` (classes,) and `sums` (classes, dim)."""
    return sums.T @ (sums / np.maximum(counts, 1e-10)[:, None])


def _to_projection(eigenvectors: Floats) -> Floats:
    """Return the ascending `eigenvectors` as descending rows. It fixes their signs, because LAPACK's are arbitrary."""
    rows = eigenvectors.T[::-1]
    return rows * np.sign(rows[np.arange(len(rows)), np.abs(rows).argmax(axis=1)])[:, None]


def fit_pca(scatter: ClassScatter) -> Floats:
    """Return the principal axes of `scatter` as the rows of a (dim, dim) matrix."""
    mean_products = _sum_mean_products(scatter.counts.sum(keepdims=True), scatter.sums.sum(axis=0)[None])
    return _to_projection(np.linalg.eigh(scatter.frame_products - mean_products)[1])


def fit_lda(scatter: ClassScatter) -> Floats:
    """Return the directions (dim, dim) in which the speakers of `scatter` differ most within a Gaussian.

    With one Gaussian this is Fisher's LDA, which has nothing to separate after CMVN gives all speakers one mean.
    """
    frame_count = scatter.counts.sum()
    between = (scatter.class_products - _sum_mean_products(scatter.counts, scatter.sums)) / frame_count
    within = (scatter.frame_products - scatter.class_products) / frame_count
    variances = np.diag(within)
    ridge = np.where(variances > 1e-12 * variances.max(), 1e-5 * variances, 1.0)
    return _to_projection(eigh(between, within + np.diag(ridge))[1])
