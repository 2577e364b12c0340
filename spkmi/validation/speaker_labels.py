"""Detection of wrong speaker labels from one vector per session: sessions under the wrong speaker, and split speakers.

A score is a cosine, in standard deviations above the median of the impostor scores. The thresholds were chosen on
LibriSpeech's test-other and train-clean-5.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.storage.label_audit import SuspectPair, SuspectSession

MIN_SPEAKER_COUNT = 6
# Below this median target score, the errors of the scores outnumber those of the labels.
_MIN_TARGET_SCORE = 3.0
# A session matches another speaker if that score exceeds its target score by this margin, and the margin is an outlier.
_MIN_MARGIN = 2.0
# A session matches no speaker if its target score is below this fraction of the median one, and is an outlier.
_MAX_UNMATCHED_FRACTION = 0.25
_MIN_OUTLIER_DEVIATIONS = 3.0
# This fraction of the median target score separates the scores of one person from those of two.
_TARGET_FRACTION = 0.5
# A session matches no speaker if its target score is an impostor's, and is this far below the median target score.
_MAX_IMPOSTOR_SCORE, _MIN_TARGET_DEFICIT = 1.0, 4.0
# A pair's cosine must exceed that of its next nearest speakers by this score, and by this fraction of the way to 1.
_MIN_PAIR_MARGIN, _MIN_RELATIVE_PAIR_MARGIN = 1.3, 0.15
_NEIGHBOR_COUNT = 2
_SAMPLED_IMPOSTOR_COUNT = 64

# Each batch has the speaker index of some sessions, and their vectors of shape (sessions, dim).
type VectorBatches = Iterable[tuple[Ints, Floats]]


class _SessionScores(NamedTuple):
    """The scores of each session against the speakers' centroids."""

    target: Floats  # against the other sessions of its speaker; NaN if there are none
    nearest: Floats  # against the nearest other speaker
    nearest_speaker: Ints
    impostors: Floats  # (sessions, a sample of the speakers); NaN for the session's own speaker


def _normalize_lengths(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-20))


def _compute_robust_moments(values: Floats) -> tuple[float, float]:
    """Return the median of `values`, and their standard deviation from the median absolute deviation. Ignore NaN."""
    median = float(np.nanmedian(values))
    return median, max(1.4826 * float(np.nanmedian(np.abs(values - median))), 1e-6)


class _Centroids(NamedTuple):
    """The mean unit vector of each speaker's sessions, relative to the `center` of all speakers."""

    center: Floats
    means: Floats  # (speakers, dim)
    norms: Floats
    session_counts: Ints

    @classmethod
    def from_batches(cls, batches: VectorBatches, session_counts: Ints) -> _Centroids:
        means = np.empty((0, 0), np.float32)
        for speakers, vectors in batches:
            if not means.size:
                means = np.zeros((len(session_counts), vectors.shape[1]), np.float32)
            for speaker, vector in zip(speakers, _normalize_lengths(vectors), strict=True):
                means[speaker] += vector / session_counts[speaker]
        center = means.mean(axis=0)
        means -= center
        return cls(center, means, np.sqrt(np.einsum("sd,sd->s", means, means)).clip(min=1e-10), session_counts)

    def score_sessions(self, speakers: Ints, vectors: Floats) -> _SessionScores:
        """Compute the cosines of `vectors`, each of which is part of the centroid at its index in `speakers`."""
        offsets, counts = _normalize_lengths(vectors) - self.center, self.session_counts[speakers]
        directions = _normalize_lengths(offsets)
        other_sessions = _normalize_lengths(counts[:, None].astype(np.float32) * self.means[speakers] - offsets)
        target = np.where(counts > 1, np.einsum("nd,nd->n", directions, other_sessions), np.nan)
        cosines = directions @ self.means.T / self.norms
        cosines[np.arange(len(speakers)), speakers] = np.nan
        impostors = cosines[:, :: 1 + len(self.means) // _SAMPLED_IMPOSTOR_COUNT].copy()
        return _SessionScores(target, np.nanmax(cosines, axis=1), np.nanargmax(cosines, axis=1), impostors)


def _find_suspect_sessions(target: Floats, nearest: Floats, speakers: Ints) -> tuple[Ints, Ints]:
    """Return the indices of the sessions that match another speaker, and of those that match none, worst first."""
    margins = nearest - target.clip(min=0)
    median_margin, margin_deviation = _compute_robust_moments(margins)
    median_target, target_deviation = _compute_robust_moments(target)
    is_matched = margins > max(_MIN_MARGIN, median_margin + _MIN_OUTLIER_DEVIATIONS * margin_deviation)
    is_matched &= target < _TARGET_FRACTION * median_target
    is_unmatched = target < median_target - _MIN_OUTLIER_DEVIATIONS * target_deviation
    is_unmatched &= target < _MAX_UNMATCHED_FRACTION * median_target
    # One wrong session also lowers the target scores of its speaker's other sessions.
    is_unmatched &= ~np.isin(speakers, speakers[is_matched])
    order = np.argsort(-margins, kind="stable")
    return order[is_matched[order]], order[is_unmatched[order]]


def _find_suspect_pairs(centroids: _Centroids, target_cosine: float) -> list[tuple[int, int, float]]:
    """Return the indices and the cosine of each pair of speakers that may be one person, the most similar first.

    Similar voices form clusters, so a pair must also be clearly closer than the next nearest speakers of its two.
    """
    cosines = centroids.means @ centroids.means.T / np.outer(centroids.norms, centroids.norms)
    median, deviation = _compute_robust_moments(cosines[np.triu_indices(len(cosines), 1)])
    np.fill_diagonal(cosines, -1)
    neighbor_cosines = np.sort(cosines)[:, -1 - _NEIGHBOR_COUNT : -1].mean(axis=1)
    references = np.add.outer(neighbor_cosines, neighbor_cosines) / 2
    min_margins = np.maximum(_MIN_PAIR_MARGIN * deviation, _MIN_RELATIVE_PAIR_MARGIN * (1 - references))
    is_suspect = cosines > np.maximum(references + min_margins, median + _TARGET_FRACTION * (target_cosine - median))
    pairs = [(first, second, float(cosines[first, second])) for first, second in np.argwhere(np.triu(is_suspect))]
    return sorted(pairs, key=lambda pair: -pair[2])


def find_suspect_labels(
    load_batches: Callable[[], VectorBatches],
    speakers: Ints,
    speaker_names: Sequence[str],
    session_names: Sequence[str],
) -> tuple[float | None, list[SuspectSession], list[SuspectPair]]:
    """Return the median target score, the suspect sessions and the suspect pairs. The score is None without an audit.

    `speakers` has an index into `speaker_names` for each of `session_names`. `load_batches` yields their vectors in
    that order. It is called twice, so that only one vector per speaker stays in memory.
    """
    if len(speaker_names) < MIN_SPEAKER_COUNT or len(speakers) == len(speaker_names):
        return None, [], []
    centroids = _Centroids.from_batches(load_batches(), np.bincount(speakers))
    batch_scores = [centroids.score_sessions(*batch) for batch in load_batches()]
    cosines = _SessionScores(*map(np.concatenate, zip(*batch_scores, strict=True)))
    median, deviation = _compute_robust_moments(cosines.impostors)
    target, nearest = (cosines.target - median) / deviation, (cosines.nearest - median) / deviation
    if (target_score := float(np.nanmedian(target))) < _MIN_TARGET_SCORE:
        return None, [], []

    matched, unmatched = _find_suspect_sessions(target, nearest, speakers)
    sessions = [
        SuspectSession(
            session_names[index],
            speaker_names[speakers[index]],
            round(float(target[index]), 1),
            speaker_names[cosines.nearest_speaker[index]] if nearest[index] > _TARGET_FRACTION * target_score else "",
            round(float(nearest[index]), 1),
        )
        for index in [*matched, *unmatched]
    ]
    # Two speakers with swapped sessions also have similar centroids.
    swapped_pairs = {frozenset((speakers[index], cosines.nearest_speaker[index])) for index in matched}
    pairs = [
        SuspectPair(speaker_names[first], speaker_names[second], round((cosine - median) / deviation, 1))
        for first, second, cosine in _find_suspect_pairs(centroids, float(np.nanmedian(cosines.target)))
        if frozenset((first, second)) not in swapped_pairs
    ]
    return round(target_score, 1), sessions, pairs
