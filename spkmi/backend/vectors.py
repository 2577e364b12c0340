"""Operations on speaker vectors of any origin: nuisance attribute projection (NAP), length normalisation, cosines."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
lazy from scipy.linalg import eigh

from spkmi.arrays import Floats, Ints
from spkmi.backend.interface import FrameBlocks, ScoringBackend
from spkmi.settings import Settings, option

_ROWS_PER_BLOCK = 64


@dataclass(frozen=True)
class NapOptions(Settings):
    num_directions: int = option(100, "NAP rank; at most an eighth of the vector size", minimum=1, maximum=1000)


def stack_vectors(vectors: Iterable[Floats], vector_count: int) -> Floats:
    """Copy `vector_count` `vectors` into a float32 matrix, one at a time so that they are not in memory twice."""
    matrix = np.empty((0, 0), np.float32)
    for index, vector in zip(range(vector_count), vectors, strict=True):
        if index == 0:
            matrix = np.empty((vector_count, vector.size), np.float32)
        matrix[index] = vector
    return matrix


def _compute_residuals(vectors: Floats, sessions: Ints | None) -> Floats:
    """Subtract from each of one speaker's `vectors` the mean of the other `sessions`, as a trial does.

    With fewer than two known sessions, subtract the mean of all the vectors.
    """
    if sessions is None or len(set(sessions)) == 1:
        return vectors - vectors.mean(axis=0)
    is_other_session = (sessions[:, None] != sessions).astype(np.float32)
    return vectors - is_other_session / is_other_session.sum(axis=1, keepdims=True) @ vectors


def fit_nap(vectors: Floats, speakers: Ints, max_rank: int, sessions: Ints | None = None) -> Floats:
    """Return the leading principal axes of the within-speaker scatter of `vectors`, as orthonormal rows.

    `vectors` is overwritten; `speakers` and `sessions` label its rows. The result has fewer than `max_rank` rows if
    the scatter has a lower rank, or if `max_rank` exceeds an eighth of the vector size.
    """
    rank = max(min(max_rank, vectors.shape[1] // 8), 1)
    min_variance = 1e-5 * np.einsum("nd,nd->n", vectors, vectors).max()
    for speaker in np.unique(speakers):
        mask = speakers == speaker
        vectors[mask] = _compute_residuals(vectors[mask], None if sessions is None else sessions[mask])
    index_range = max(len(speakers) - rank, 0), len(speakers) - 1
    # The axes come from the Gram matrix, because there are far fewer vectors than dimensions.
    variances, eigenvectors = eigh(vectors @ vectors.T, subset_by_index=index_range)
    is_significant = variances > min_variance
    return np.asarray((eigenvectors[:, is_significant] / np.sqrt(variances[is_significant])).T[::-1] @ vectors)


class CosineBackend(ScoringBackend[Floats]):
    """The base class of a backend whose score is the cosine between two vectors, after NAP."""

    has_vectors: ClassVar[bool] = True
    noise_weight: ClassVar[float] = 1.0

    nap_matrix: Floats | None

    def create_bank(self, models: Iterable[Floats], model_count: int) -> Floats:
        """Embed `models`, project out the rows of `nap_matrix`, and normalise. A zero vector stays zero."""
        vectors = stack_vectors(map(self.embed_model, models), model_count)
        for block in np.array_split(vectors, 1 + len(vectors) // _ROWS_PER_BLOCK):
            if self.nap_matrix is not None:
                block -= block @ self.nap_matrix.T @ self.nap_matrix
            block /= np.sqrt(np.einsum("nd,nd->n", block, block)).clip(min=1e-20)[:, None]
        return vectors

    def score_utterances(
        self, bank: Floats, utterances: Sequence[FrameBlocks], model_indices: Sequence[Ints]
    ) -> list[Floats]:
        tests = self.create_bank(map(self.compute_model, utterances), len(utterances))
        min_index = min(indices.min() for indices in model_indices)
        max_index = max(indices.max() for indices in model_indices)
        cosines = tests @ bank[min_index : max_index + 1].T
        return [row[indices - min_index] for row, indices in zip(cosines, model_indices, strict=True)]
