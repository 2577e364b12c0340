"""A fingerprint of a recording: its energy envelope, in detail around a few anchors, which are its loudest instants.

Unlike a checksum, it tolerates resampling, lossy coding, a change of gain, another microphone and trimming. A repeated
word can match at one anchor, but not at two anchors with the same gap between them. A shared announcement or jingle
can match at two, but the coarse envelopes then differ in the rest of the recordings.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import combinations
from math import log
from typing import NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spkmi.arrays import Floats, Ints
lazy from spkmi.kernels.compilation import as_kernel_input, round_up
lazy from spkmi.kernels.envelope import (
    TICK_LANES,
    accumulate_powers,
    compute_contour,
    compute_level_changes,
    find_anchors,
)

_TICKS_PER_SECOND = 500
_BLOCK_SECONDS = 600
_ANCHOR_TICKS, _WINDOW_TICKS, _STEP_TICKS, _MIN_GAP_TICKS, _GAP_TOLERANCE_TICKS = 50, 15, 8, 350, 8
_POINT_COUNT = 41
# Fractions of the maximum power.
_FLOOR_FRACTION, _MIN_ANCHOR_FRACTION, _CONTOUR_FLOOR_FRACTION = 1e-3, 0.01, 1e-4
CHANGES_PER_ANCHOR = 2 * (_POINT_COUNT - 1)  # in a low and a high band
_ANCHOR_COUNT = 4
_MIN_CORRELATION = 0.95
_CONTOUR_STEP_TICKS, _LEVELS_PER_DECADE = 10, 40
# Two copies differ by over 8 dB at few points of their contours.
_MAX_LEVEL_DIFFERENCE, _MAX_DIFFERING_FRACTION, _NOISE_PERCENTILE = 32, 0.01, 10
_MIN_OVERLAP_FRACTION = 0.5  # of the shorter recording
# All recordings with one jingle are candidates for each other. Only those with the most similar contexts are compared.
# An anchor's context is a sparse sample of the contour within 15 s of it.
_MAX_CANDIDATES, _CONTEXT_OFFSETS = 8, np.arange(-750, 751, 12)
_PAIRS_PER_BLOCK = 256


class _Samples(Protocol):
    """An array of samples, or a file-backed sequence that returns one for a slice."""

    def __len__(self) -> int: ...

    def __getitem__(self, span: slice, /) -> Floats: ...


class EnvelopeFingerprint(NamedTuple):
    anchors: tuple[int, ...]  # in ticks, ascending
    changes: Ints  # int8 of shape (anchors, CHANGES_PER_ANCHOR): those of the log level, from point to point
    contour: bytes = b""  # the level of the complete recording; empty in the fingerprints that earlier versions stored


class _AnchorPair(NamedTuple):
    gap: int  # in ticks
    fingerprint_index: int
    first: int  # the indices of the two anchors
    second: int


@cache
def _build_tick_weights(tick_samples: int) -> Floats:
    """Return the `weights` of `accumulate_powers`, whose sinusoid has one period in `tick_samples`."""
    phases = np.linspace(0, 2 * np.pi, tick_samples, endpoint=False)
    weights = np.zeros((3, round_up(tick_samples, TICK_LANES)), np.float32)
    weights[:, :tick_samples] = np.ones(tick_samples), np.cos(phases), np.sin(phases)
    return weights


def _accumulate_block_powers(samples: Floats, sample_rate: int) -> Floats:
    """Return the cumulative power of `samples`, of their differences, and of a band around 500 Hz.

    The shape is (3, complete ticks - 1). Every channel passes that band, so a filter changes little but its gain.
    """
    tick_count, tick_samples = len(samples) * _TICKS_PER_SECOND // sample_rate - 1, sample_rate // _TICKS_PER_SECOND
    if sample_rate % _TICKS_PER_SECOND:
        samples = samples[
            (np.arange(tick_count + 1) * sample_rate // _TICKS_PER_SECOND)[:, None] + np.arange(tick_samples)
        ].ravel()
    if tick_samples < TICK_LANES:  # the spare tick is shorter than a vector
        samples = np.pad(samples, (0, TICK_LANES))
    totals, sums, lag = np.empty((3, tick_count)), np.empty(TICK_LANES, np.float32), max(round(sample_rate / 8000), 1)
    accumulate_powers(as_kernel_input(samples), tick_samples, lag, _build_tick_weights(tick_samples), sums, totals)
    return totals


def _accumulate_tick_powers(samples: _Samples, sample_rate: int) -> Floats:
    """Apply `_accumulate_block_powers` to `samples` of any length. Each block includes one tick of the next."""
    block_size, tick_samples = _BLOCK_SECONDS * sample_rate, -(-sample_rate // _TICKS_PER_SECOND)
    if len(samples) <= block_size:
        return _accumulate_block_powers(samples[:], sample_rate)
    totals = np.empty((3, len(samples) * _TICKS_PER_SECOND // sample_rate - 1))
    block_ticks = _BLOCK_SECONDS * _TICKS_PER_SECOND
    for index, start in enumerate(range(0, totals.shape[1], block_ticks)):
        block = samples[index * block_size : (index + 1) * block_size + tick_samples]
        offset = totals[:, start - 1, None] if start else 0
        totals[:, start : start + block_ticks] = _accumulate_block_powers(block, sample_rate) + offset
    return totals


def _find_anchors(cumulative_power: Floats, max_count: int) -> list[int]:
    """Return the ticks of up to `max_count` loud and separate instants of `cumulative_power`, ascending."""
    anchors = np.empty(max_count, int)
    count = find_anchors(cumulative_power, _ANCHOR_TICKS, _MIN_GAP_TICKS, _MIN_ANCHOR_FRACTION, anchors)
    return sorted(anchors.tolist()[:count])


def _compute_contour(cumulative_power: Floats) -> bytes:
    """Return the log level of `cumulative_power` above a floor, in half-overlapping windows."""
    contour, scale = (
        np.empty((len(cumulative_power) - 1) // _CONTOUR_STEP_TICKS - 1, np.uint8),
        _LEVELS_PER_DECADE / log(10),
    )
    compute_contour(cumulative_power, _CONTOUR_STEP_TICKS, _CONTOUR_FLOOR_FRACTION, scale, contour)
    return contour.tobytes()


def compute_envelope_fingerprint(
    samples: _Samples, sample_rate: int, anchor_count: int = _ANCHOR_COUNT
) -> EnvelopeFingerprint | None:
    """Return the fingerprint of `samples` with up to `anchor_count` anchors, or None if they are short or uniform."""
    if len(samples) * _TICKS_PER_SECOND < 2 * _MIN_GAP_TICKS * sample_rate:
        return None
    totals = _accumulate_tick_powers(samples, sample_rate)
    if len(anchors := _find_anchors(totals[0], anchor_count)) < 2:
        return None
    starts = np.array(anchors) + ((_ANCHOR_TICKS - _WINDOW_TICKS) // 2 - _POINT_COUNT // 2 * _STEP_TICKS)
    levels, changes = np.empty((len(anchors), _POINT_COUNT)), np.empty((len(anchors), 2, _POINT_COUNT - 1))
    max_change = compute_level_changes(totals, starts, _STEP_TICKS, _WINDOW_TICKS, _FLOOR_FRACTION, levels, changes)
    if max_change < 0.5:  # a stationary sound
        return None
    quantized = np.rint(changes * (127 / max_change)).astype(np.int8).reshape(-1, CHANGES_PER_ANCHOR)
    return EnvelopeFingerprint(tuple(anchors), quantized, _compute_contour(totals[2]))


class _AnchorPairs:
    """All pairs of anchors within each of some fingerprints, sorted by gap."""

    def __init__(self, fingerprints: Sequence[EnvelopeFingerprint | None]) -> None:
        self._fingerprints = {index: fingerprint for index, fingerprint in enumerate(fingerprints) if fingerprint}
        self.pairs = sorted(
            _AnchorPair(fingerprint.anchors[second] - fingerprint.anchors[first], index, first, second)
            for index, fingerprint in self._fingerprints.items()
            for first, second in combinations(range(len(fingerprint.anchors)), 2)
        )
        self.gaps = np.array([pair.gap for pair in self.pairs], int)
        self.changes = np.empty((len(self.pairs), 2 * CHANGES_PER_ANCHOR), np.int8)
        for row, (_, index, first, second) in zip(self.changes, self.pairs, strict=True):
            changes = self._fingerprints[index].changes
            row[:CHANGES_PER_ANCHOR], row[CHANGES_PER_ANCHOR:] = changes[first], changes[second]

    @cached_property
    def contexts(self) -> Ints:
        """The context of each pair's first anchor, minus its mean. It is zero outside the recording."""
        contexts = np.zeros((len(self.pairs), len(_CONTEXT_OFFSETS)), np.int8)
        for row, pair in zip(contexts, self.pairs, strict=True):
            anchors, _, contour = self._fingerprints[pair.fingerprint_index]
            points = anchors[pair.first] // _CONTOUR_STEP_TICKS + _CONTEXT_OFFSETS
            if (is_inside := (points >= 0) & (points < len(contour))).any():
                levels = np.frombuffer(contour, np.uint8)[points[is_inside]]
                row[is_inside] = (levels - levels.mean()) / 2
        return contexts


def _normalize_rows(rows: Floats | Ints) -> Floats:
    rows = rows.astype(np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)


def _contours_match(first: bytes, second: bytes, offset: int, margin: float) -> bool:
    """Return whether the contours agree wherever they overlap, if `second` starts at the point `offset` of `first`."""
    parts = first[max(offset, 0) :], second[max(-offset, 0) :]
    length = min(map(len, parts))
    if length < (_MIN_OVERLAP_FRACTION - margin) * min(len(first), len(second)):
        return False
    levels = np.array([np.frombuffer(part, np.uint8, length) for part in parts], np.float32)
    loud_points = levels.min(axis=0).argsort()[length // 2 :]
    levels[1] += np.median((levels[0] - levels[1])[loud_points])
    # The noise in a pause differs between microphones and codecs, and an onset may move by a point.
    levels = np.maximum(levels, np.percentile(levels, _NOISE_PERCENTILE, axis=1).max())
    limits = sliding_window_view(levels, 3, axis=1).max(axis=2) + _MAX_LEVEL_DIFFERENCE
    is_different = (levels[:, 1:-1] > limits[::-1]).any(axis=0)
    return bool(is_different.mean() <= _MAX_DIFFERING_FRACTION + margin / 10)


def _find_candidates(
    fingerprints: Sequence[EnvelopeFingerprint | None], others: Sequence[EnvelopeFingerprint | None], margin: float
) -> Iterator[tuple[_AnchorPair, _AnchorPair]]:
    """Yield each pair of anchors of `fingerprints` with those of `others` that have its gap and similar changes."""
    query, reference = _AnchorPairs(fingerprints), _AnchorPairs(others)
    for start in range(0, len(query.pairs), _PAIRS_PER_BLOCK):
        block = slice(start, start + _PAIRS_PER_BLOCK)
        gap_range = query.gaps[block][0] - _GAP_TOLERANCE_TICKS, query.gaps[block][-1] + _GAP_TOLERANCE_TICKS + 1
        first, end = np.searchsorted(reference.gaps, gap_range)
        correlations = _normalize_rows(query.changes[block]) @ _normalize_rows(reference.changes[first:end]).T
        is_correlated = correlations > _MIN_CORRELATION - margin
        for row in np.flatnonzero(is_correlated.any(axis=1)):
            pair, indices = query.pairs[start + row], first + np.flatnonzero(is_correlated[row])
            indices = indices[abs(reference.gaps[indices] - pair.gap) <= _GAP_TOLERANCE_TICKS]
            if len(indices) > _MAX_CANDIDATES:
                similarities = _normalize_rows(reference.contexts[indices]) @ query.contexts[start + row]
                indices = indices[similarities.argsort(stable=True)[-_MAX_CANDIDATES:]]
            yield from ((pair, reference.pairs[index]) for index in indices)


def match_envelope_fingerprints(
    fingerprints: Sequence[EnvelopeFingerprint | None], others: Sequence[EnvelopeFingerprint | None], margin: float = 0
) -> set[tuple[int, int]]:
    """Return the indices into `fingerprints` and `others` of each pair that comes from one recording.

    `margin` lowers the minimum correlation and overlap, and a tenth of it is added to the fraction that may differ.
    """
    results: dict[tuple[int, int, int], bool] = {}
    for pair, other_pair in _find_candidates(fingerprints, others, margin):
        indices = pair.fingerprint_index, other_pair.fingerprint_index
        first, second = fingerprints[indices[0]], others[indices[1]]
        if first and second:
            offset = round((first.anchors[pair.first] - second.anchors[other_pair.first]) / _CONTOUR_STEP_TICKS)
            if (key := (*indices, offset)) not in results:
                has_contours = first.contour and second.contour
                results[key] = not has_contours or _contours_match(first.contour, second.contour, offset, margin)
    return {key[:2] for key, is_match in results.items() if is_match}
