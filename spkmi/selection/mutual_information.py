"""Estimates of entropy and mutual information from histograms, in bits."""

from dataclasses import dataclass

import numpy as np
lazy from scipy.special import ndtri

from spkmi.arrays import Floats, Ints
from spkmi.frontend.feature_spec import FeatureSpec

_CELLS_PER_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class MutualInformationTables:
    """The estimates in bits for the ranked `columns` of `spec`."""

    spec: FeatureSpec
    columns: list[int]
    relevance: Floats  # (columns,): I(X_n; S)
    shuffled_frames: Floats  # (columns,): the relevance with each frame assigned to a random speaker
    shuffled_recordings: Floats  # (columns,): the relevance with each recording assigned to a random speaker
    redundancy: Floats  # (columns, columns): I(X_n; X_m)
    has_pair_tables: bool  # if false, the redundancy is that of a Gaussian copula

    @property
    def names(self) -> list[str]:
        return [self.spec.names[column] for column in self.columns]


def _compute_n_log_n(counts: Ints) -> Floats:
    """Return n log₂ n for each n in `counts`, by table lookup if the same small counts recur."""
    if 4 * ((max_count := int(counts.max(initial=0))) + 1) < counts.size:
        return _compute_n_log_n(np.arange(max_count + 1)).take(counts)
    return np.log2(np.maximum(counts, 1), dtype=np.float64) * counts


def compute_entropy(counts: Ints) -> Floats:
    """Return the entropy in bits of the distribution along the last axis of `counts`."""
    total = counts.sum(axis=-1, dtype=np.float64)
    return np.log2(total) - _compute_n_log_n(counts).sum(axis=-1) / total


def compute_mutual_information(joint_counts: Ints) -> Floats:
    """Return I(A; B) = H(A) + H(B) − H(A, B), the paper's Eq. 1, in bits for `joint_counts` of shape (..., A, B)."""
    *leading_shape, row_count, column_count = joint_counts.shape
    joint_entropy = compute_entropy(joint_counts.reshape(*leading_shape, row_count * column_count))
    marginal_entropies = compute_entropy(joint_counts.sum(axis=-1)) + compute_entropy(joint_counts.sum(axis=-2))
    return np.maximum(marginal_entropies - joint_entropy, 0)


def compute_relevance(speaker_counts: Ints) -> Floats:
    """Return I(X_n; S) of shape (dim,) from `speaker_counts` (speakers, dim, bins)."""
    return np.array([compute_mutual_information(table) for table in speaker_counts.swapaxes(0, 1)])


def compute_redundancy(pair_counts: Ints, speaker_counts: Ints) -> Floats:
    """Return I(X_n; X_m) of shape (dim, dim) from `pair_counts` (pairs, bins, bins).

    The diagonal holds each feature's entropy, from `speaker_counts` (speakers, dim, bins).
    """
    entropies = compute_entropy(speaker_counts.sum(axis=0))
    matrix, upper = np.diag(entropies), np.triu_indices(len(entropies), 1)
    cells = pair_counts.reshape(len(pair_counts), pair_counts.shape[1] ** 2)
    blocks = np.array_split(cells, cells.size // _CELLS_PER_BLOCK + 1)
    joint_entropies = np.concatenate(list(map(compute_entropy, blocks)))
    matrix[upper] = matrix.T[upper] = np.maximum(entropies[upper[0]] + entropies[upper[1]] - joint_entropies, 0)
    return matrix


def compute_copula_redundancy(sample: Floats, speaker_counts: Ints) -> Floats:
    """Approximate `compute_redundancy` by a Gaussian copula of `sample` (frames, dim).

    It misses dependence that is not monotonic. `speaker_counts` (speakers, dim, bins) provides the entropies.
    """
    normal_scores = np.empty(sample.shape[::-1], np.float32)
    for column_scores, values in zip(normal_scores, sample.T, strict=True):
        _, value_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
        column_scores[:] = ndtri((counts.cumsum() - counts / 2) / len(values))[value_indices]
    normal_scores -= normal_scores.mean(axis=1, keepdims=True)
    normal_scores /= np.linalg.norm(normal_scores, axis=1, keepdims=True).clip(min=1e-3)
    entropies = compute_entropy(speaker_counts.sum(axis=0))
    bits = -np.log2(np.maximum(1 - np.square(normal_scores @ normal_scores.T), 1e-6)) / 2
    matrix = np.minimum(bits, np.minimum.outer(entropies, entropies))
    np.fill_diagonal(matrix, entropies)
    return matrix


def compute_shuffled_relevance(speaker_counts: Ints, rng: np.random.Generator) -> Floats:
    """Return the estimator's bias: the relevance if the frames of `speaker_counts` had random speakers.

    Each speaker draws its number of frames from the pooled histogram, which needs no second pass over the data.
    """
    frame_counts = speaker_counts[:, 0].sum(axis=-1, dtype=np.int64)
    probabilities = speaker_counts.sum(axis=0) / frame_counts.sum()
    return compute_relevance(rng.multinomial(frame_counts[:, None], probabilities))


def compute_shuffled_redundancy(pooled_counts: Ints, rng: np.random.Generator) -> Floats:
    """Return the redundancy of independent features with histograms `pooled_counts` (dim, bins). The diagonal is 0."""
    probabilities = pooled_counts / pooled_counts[0].sum()
    matrix = np.zeros((len(pooled_counts), len(pooled_counts)))
    for row, counts in enumerate(pooled_counts[:-1]):
        joint_counts = rng.multinomial(counts, probabilities[row + 1 :, None])
        matrix[row, row + 1 :] = matrix[row + 1 :, row] = compute_mutual_information(joint_counts)
    return matrix
