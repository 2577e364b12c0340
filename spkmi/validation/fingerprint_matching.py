"""Computation and matching of utterance fingerprints.

Two utterances match by overlapping intervals of one recording, by similar envelope fingerprints, or by nearly equal
feature samples. A feature sample is a fixed grid of feature values, and its match tolerates Kaldi's compression.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.dsp.envelope_fingerprint import match_envelope_fingerprints
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.io import kaldi_scp
from spkmi.runtime.jobs import Jobs
from spkmi.storage.audio_intervals import find_overlaps
from spkmi.storage.features import FRAMES_PER_SHARD, Features
from spkmi.storage.fingerprints import FEATURE_SAMPLE_SHAPE, UtteranceFingerprint

# Relative to the median difference between consecutive rows of a sample. The error of Kaldi's compression is smaller,
# and different speech differs by ten times more.
_RELATIVE_TOLERANCE = 0.1
_MIN_DISTINCT_ROWS = 16
# With these margins, a split finds the pairs that the later check finds under another front end or normalisation.
_ENVELOPE_MARGIN, _RELATIVE_TOLERANCE_WITH_MARGIN, ANCHOR_COUNT_WITH_MARGIN = 0.1, 1.0, 8


def _spread_indices(count: int, size: int) -> list[int]:
    """Return `count` evenly spaced indices below `size`."""
    return [(2 * index + 1) * size // (2 * count) for index in range(count)]


def _extract_feature_samples(transform: FeatureTransform, entries: list[kaldi_scp.Entry]) -> list[Floats | None]:
    """Return the feature sample of each of `entries`, after `transform`."""
    frame_counts = {len(entry.rows) for entry in entries}
    row_indices = {count: np.array(_spread_indices(FEATURE_SAMPLE_SHAPE[0], count)) for count in frame_counts}
    rows = np.concatenate([frames[row_indices[len(frames)]] for frames in kaldi_scp.load_arrays(entries)])
    return _select_sample_columns(transform.transform_frames(rows))


def compute_standardized_sample(frames: Floats) -> Floats | None:
    """Return the feature sample of `frames`, with zero mean and unit variance so that CMVN does not change it."""
    rows = frames[_spread_indices(FEATURE_SAMPLE_SHAPE[0], len(frames))]
    deviations = rows.std(axis=0)
    return _select_sample_columns((rows - rows.mean(axis=0)) / np.where(deviations > 0, deviations, 1))[0]


def _select_sample_columns(rows: Floats) -> list[Floats | None]:
    """Return a feature sample for each utterance of `rows`, the concatenation of their sampled frames.

    It is None if much of the utterance is one repeated frame, because digital silence is equal in all recordings.
    """
    row_count, column_count = FEATURE_SAMPLE_SHAPE
    samples = rows[:, _spread_indices(column_count, rows.shape[1])].reshape(-1, row_count, column_count)
    distinct_counts = 1 + np.count_nonzero(np.diff(np.sort(samples.sum(axis=2)), axis=1), axis=1)
    return [
        sample if distinct_count >= _MIN_DISTINCT_ROWS else None
        for sample, distinct_count in zip(samples, distinct_counts, strict=True)
    ]


def compute_fingerprints(
    features: Features,
    transform: FeatureTransform,
    jobs: Jobs,
    frame_counts: Collection[int] | None = None,
    entries: Sequence[kaldi_scp.Entry] | None = None,
) -> list[UtteranceFingerprint]:
    """Return the fingerprints of `entries` of `features` after `transform`, by default of all entries.

    With `frame_counts`, only the utterances of those lengths are read and get a feature sample.
    """
    entries = features.entries if entries is None else entries
    sampled_entries = [entry for entry in entries if frame_counts is None or len(entry.rows) in frame_counts]
    shards = kaldi_scp.make_shards(sampled_entries, FRAMES_PER_SHARD)
    shard_samples = jobs.to_local().map(partial(_extract_feature_samples, transform), shards, "fingerprints")
    samples = dict(zip((entry.key for entry in sampled_entries), chain.from_iterable(shard_samples), strict=True))
    utt2spk, metadata = features.data.utt2spk, features.utterance_metadata
    return [
        UtteranceFingerprint(entry.key, utt2spk[entry.key], metadata[entry.key], samples.get(entry.key))
        for entry in entries
    ]


def _group_samples_by_frame_count(fingerprints: Iterable[UtteranceFingerprint]) -> dict[int, dict[int, Floats]]:
    """Return the feature samples for each frame count, keyed by their index in `fingerprints`."""
    groups: dict[int, dict[int, Floats]] = {}
    for index, fingerprint in enumerate(fingerprints):
        if fingerprint.feature_sample is not None:
            groups.setdefault(fingerprint.metadata.frame_count, {})[index] = fingerprint.feature_sample
    return groups


def _find_close_samples(sample: Floats, candidates: Floats, relative_tolerance: float) -> Ints:
    """Return the indices of the `candidates` (rows × columns × candidates) that nearly equal `sample`."""
    row_differences = np.sort(abs(np.diff(sample, axis=0)), axis=0)
    tolerances = relative_tolerance * row_differences[len(row_differences) // 2, :, None]
    # Thousands of segments may have one length, so the first rows exclude most of them.
    indices = np.flatnonzero((abs(candidates[0] - sample[0, :, None]) <= tolerances).all(axis=0))
    for row_count in (3, len(sample)):
        differences = abs(candidates[:row_count, :, indices] - sample[:row_count, :, None])
        indices = indices[(differences <= tolerances).all(axis=(0, 1))]
    return indices


def _match_feature_samples(
    tests: Sequence[UtteranceFingerprint], training: Sequence[UtteranceFingerprint], relative_tolerance: float
) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of `tests` and `training` that have one frame count and nearly equal feature samples."""
    test_groups, training_groups = _group_samples_by_frame_count(tests), _group_samples_by_frame_count(training)
    for frame_count in test_groups.keys() & training_groups.keys():
        training_indices = list(training_groups[frame_count])
        candidates = np.stack(list(training_groups[frame_count].values()), axis=-1)
        for test_index, sample in test_groups[frame_count].items():
            indices = _find_close_samples(sample, candidates, relative_tolerance)
            yield from ((test_index, training_indices[index]) for index in indices)


def match_fingerprints(
    tests: Sequence[UtteranceFingerprint], training: Sequence[UtteranceFingerprint], *, with_margin: bool = False
) -> list[tuple[str, UtteranceFingerprint]]:
    """Return each utterance id of `tests` with each fingerprint of `training` that it matches, sorted by that id.

    `with_margin` loosens the thresholds, for a split that must pass the later check without a margin.
    """
    interval_matches = find_overlaps(
        {index: fingerprint.metadata.intervals for index, fingerprint in enumerate(tests)},
        {index: fingerprint.metadata.intervals for index, fingerprint in enumerate(training)},
    )
    envelope_matches = match_envelope_fingerprints(
        [fingerprint.metadata.envelope for fingerprint in tests],
        [fingerprint.metadata.envelope for fingerprint in training],
        _ENVELOPE_MARGIN if with_margin else 0,
    )
    tolerance = _RELATIVE_TOLERANCE_WITH_MARGIN if with_margin else _RELATIVE_TOLERANCE
    index_pairs = chain(interval_matches, envelope_matches, _match_feature_samples(tests, training, tolerance))
    matches = {(tests[test_index].utterance, training_index) for test_index, training_index in index_pairs}
    return [(utterance, training[training_index]) for utterance, training_index in sorted(matches)]
