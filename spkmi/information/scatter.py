"""Speaker and session labels of vectors, and the covariance that a speaker's vectors share across sessions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spkmi.arrays import Bools, Floats, Ints, add_fields


def find_run_starts(labels: Ints) -> Ints:
    """Return the index at which each run of equal `labels` starts."""
    return np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))


def renumber_sessions(speaker: Ints, session: Ints) -> Ints:
    """Renumber `session` so that no two values of `speaker` share an index, even in one conversation."""
    return np.unique(speaker.astype(np.int64) * (session.max() + 1) + session, return_inverse=True)[1]


def select_multi_session(speaker: Ints, session: Ints) -> Ints:
    """Return the indices of the items whose `speaker` has at least two values of `session`, sorted by both."""
    order = np.lexsort((session, speaker))
    if not len(order):
        return order
    session_counts = np.bincount(speaker[order][find_run_starts(session[order])])
    return order[session_counts[speaker[order]] > 1]


@dataclass(frozen=True, eq=False)
class SessionScatter:
    """Additive sums over vectors, pooled over components. The products have shape (dim, dim), or (dim,) if diagonal."""

    speaker_count: int
    session_pair_count: int
    vector_count: int
    first_order: Floats  # (components, dim)
    second_order: Floats  # products of a vector with itself
    cross_session: Floats  # products of a vector with those of the speaker's other sessions

    __add__ = add_fields

    @property
    def total(self) -> Floats:
        """The total covariance."""
        mean_products = _sum_outer_products(self.first_order, self.second_order.ndim == 1) / self.vector_count
        return (self.second_order - mean_products) / self.vector_count

    @property
    def residual(self) -> Floats:
        """The within-speaker covariance, which includes the session."""
        return (self.second_order - self.cross_session) / self.vector_count


def _sum_outer_products(vectors: Floats, diagonal: bool) -> Floats:
    """Return Σ v vᵀ over `vectors` (..., dim), or only its diagonal if `diagonal`."""
    vectors = vectors.reshape(-1, vectors.shape[-1])
    return np.einsum("nd,nd->d", vectors, vectors) if diagonal else vectors.T @ vectors


@dataclass(frozen=True, eq=False)
class SessionLabels:
    """The labels of vectors that are sorted by speaker and session. Each speaker has at least two sessions."""

    speaker: Ints  # (vectors,)
    session: Ints  # (vectors,); no two speakers share an index

    def select_vectors(self, selection: Bools | Ints) -> SessionLabels:
        return SessionLabels(self.speaker[selection], self.session[selection])

    @cached_property
    def session_starts(self) -> Ints:
        """The index of each session's first vector."""
        return find_run_starts(self.session)

    @cached_property
    def speaker_starts(self) -> Ints:
        """The index of each speaker's first session."""
        return find_run_starts(self.speaker[self.session_starts])

    @cached_property
    def session_sizes(self) -> Ints:
        """The number of vectors in each session."""
        return np.diff(self.session_starts, append=len(self.session))

    @cached_property
    def session_counts(self) -> Ints:
        """The number of sessions of each speaker."""
        return np.diff(self.speaker_starts, append=len(self.session_starts))

    @cached_property
    def _root_weights(self) -> tuple[Floats, Floats]:
        """The square roots of the vector and session weights that weight a speaker's cross-session pairs equally."""
        sizes = self.session_sizes
        speaker_sizes, squared_sizes = (
            np.add.reduceat(terms, self.speaker_starts).repeat(self.session_counts) for terms in (sizes, sizes**2)
        )
        pair_weights = speaker_sizes / (speaker_sizes**2 - squared_sizes)
        vector_weights = np.sqrt(pair_weights * (speaker_sizes - sizes)).repeat(sizes)
        return vector_weights[:, None, None], np.sqrt(pair_weights)[:, None, None]

    def compute_scatter(self, vectors: Floats, *, diagonal: bool = False) -> SessionScatter:
        """Compute the scatter of `vectors` (vectors, [components,] dim), or only its diagonals if `diagonal`.

        Vectors of different sessions share neither sampling noise nor channel, so those do not bias `cross_session`.
        """
        vectors = vectors.reshape(len(vectors), -1, vectors.shape[-1])
        vector_weights, session_weights = self._root_weights
        weighted_vectors = vector_weights * vectors
        session_sums = session_weights * np.add.reduceat(vectors, self.session_starts, dtype=float)
        speaker_sums = np.add.reduceat(session_sums, self.speaker_starts)
        counts = self.session_counts
        return SessionScatter(
            speaker_count=len(counts),
            session_pair_count=int(counts @ (counts - 1)) // 2,
            vector_count=len(vectors),
            first_order=np.tensordot(vector_weights.ravel(), weighted_vectors, 1),
            second_order=_sum_outer_products(weighted_vectors, diagonal),
            cross_session=_sum_outer_products(speaker_sums, diagonal) - _sum_outer_products(session_sums, diagonal),
        )
