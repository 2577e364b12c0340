"""The histogram ranking and the conditional ranking of a frame source, for the rank_features command and the API."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import NamedTuple

import numpy as np

from spkmi.arrays import Floats, Ints
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.ubm import UbmOptions
from spkmi.information.cross_validation import MIN_SPEAKER_COUNT
from spkmi.information.estimation import standardize_columns
from spkmi.information.sampling import MAX_SAMPLE_COUNT, draw_balanced_subset
from spkmi.information.scatter import SessionLabels, SessionScatter, select_multi_session
from spkmi.pipeline.frame_sources import FRAMES_PER_HISTOGRAM_SHARD, ArrayFrames, FrameShard, FrameSource
from spkmi.runtime.batches import make_batches
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.selection.binning import Binning, ColumnMoments, HistogramOptions
from spkmi.selection.conditional import estimate_cumulative_bits, rank_by_scatter
from spkmi.selection.histogram_counts import count_histograms, has_pair_tables
from spkmi.selection.mutual_information import (
    MutualInformationTables,
    compute_copula_redundancy,
    compute_redundancy,
    compute_relevance,
    compute_shuffled_redundancy,
    compute_shuffled_relevance,
)
from spkmi.selection.ranking import RankingInputs
from spkmi.selection.stability import MAX_CANDIDATE_COUNT, Stability, estimate_stability
from spkmi.storage.features import FRAMES_PER_SHARD
lazy from spkmi.backend.supervectors import compute_supervectors
lazy from spkmi.pipeline.ubm_training import fit_ubm_to_arrays

_MAX_COLUMN_COUNT = 8192
_VALUES_PER_WIDE_SHARD = 1 << 24
# The held-out bits use the first frames of as many segments as have supervectors that fit in memory.
_MAX_HELD_OUT_VALUE_COUNT, _MAX_HELD_OUT_FRAME_COUNT, _SEGMENTS_PER_SHARD = 1 << 24, 1000, 32
# The default UBM has a Gaussian for about this many frames of the median recording.
_FRAMES_PER_GAUSSIAN, _MAX_GAUSSIAN_COUNT = 50, 64
# If the median session has more rows, they are frames and not one vector for each recording.
_MAX_VECTORS_PER_SESSION = 400
# More speakers than this are resampled in groups, each of which has a scatter in memory.
_MAX_GROUP_COUNT = 64

type _ScatterShard = tuple[Ints, SessionLabels]  # the segments of some speakers, and their labels


class ConditionalResult(NamedTuple):
    order: list[int]  # column indices, best first
    bits: Floats  # (dim,): the held-out bits of the first 1, 2, …, dim columns
    stability: Stability


def check_class_count(class_count: int, row_count: int, name: object) -> None:
    """Reject the labels `name` if nearly every row is a separate class, because any column would then seem relevant."""
    if row_count > 20 and 2 * class_count > row_count:
        raise InputError(
            f"{name} must have at most {row_count // 2} classes for {row_count} rows, got {class_count}. "
            "Use classes that several rows share."
        )


def check_column_count(column_count: int, name: object) -> None:
    if column_count > _MAX_COLUMN_COUNT:
        raise InputError(
            f"{name} must have at most {_MAX_COLUMN_COUNT} columns for a ranking, got {column_count}. Select a subset."
        )


def _compute_moments(total_frame_count: int, shard: FrameShard) -> ColumnMoments:
    return ColumnMoments.from_frames(shard.load_frames(), total_frame_count)


def _count_shard(binning: Binning, task: tuple[FrameShard, Ints]) -> tuple[Ints, Ints]:
    """Count the histograms of `task`, a shard and the group index of each of its runs."""
    shard, groups = task
    return count_histograms(binning, shard.load_frames(), groups.repeat(shard.lengths), int(groups.max()) + 1)


def _count_source(
    source: FrameSource, binning: Binning, shuffled_speaker: Ints | None, jobs: Jobs
) -> tuple[Ints, Ints, Ints]:
    """Return the histograms of `source` by speaker, by `shuffled_speaker` (recordings,) and by pair of features."""
    frames_per_shard = FRAMES_PER_HISTOGRAM_SHARD if has_pair_tables(binning) else _VALUES_PER_WIDE_SHARD // binning.dim
    shards = source.split_shards(frames_per_shard, run_overhead=binning.bin_count)
    # Two labels for each recording require a histogram for each run. Otherwise one for each speaker is enough.
    tasks = [
        (shard, source.speaker[shard.recordings] if shuffled_speaker is None else np.arange(len(shard.recordings)))
        for shard in shards
    ]
    speaker_counts, shuffled_counts = np.zeros((2, source.speaker.max() + 1, binning.dim, binning.bin_count), np.int64)
    pair_dtype: type[np.integer] = np.uint32 if source.lengths.sum() <= np.iinfo(np.uint32).max else np.int64
    pair_counts: Ints | None = None
    results = jobs.map(partial(_count_shard, binning), tasks, "histograms")
    for shard, (group_counts, shard_pair_counts) in zip(shards, results, strict=True):
        if pair_counts is None:  # not copied, because 512 features take half a gigabyte
            pair_counts = shard_pair_counts.astype(pair_dtype, copy=False)
        else:
            pair_counts += shard_pair_counts
        if shuffled_speaker is None:
            speaker_counts[: len(group_counts)] += group_counts
        else:
            for recording, counts in zip(shard.recordings, group_counts, strict=True):
                speaker_counts[source.speaker[recording]] += counts
                shuffled_counts[shuffled_speaker[recording]] += counts
    return speaker_counts, shuffled_counts, np.asarray(pair_counts)


def estimate_mutual_information(
    source: FrameSource,
    transform: FeatureTransform,
    options: HistogramOptions,
    seed: int,
    jobs: Jobs,
    *,
    shuffle_recordings: bool,
) -> tuple[MutualInformationTables, RankingInputs, Ints]:
    """Estimate the relevance and redundancy of the columns of `source`, which `transform` identifies.

    Return the estimates, a form of them that is comparable between columns, and the histograms of shape (speakers, dim,
    bins). Without `shuffle_recordings`, the control with a random speaker for each recording is NaN.
    """
    rng = np.random.default_rng(seed)
    shuffled_speaker = rng.permutation(source.speaker) if shuffle_recordings else None
    compute_moments = partial(_compute_moments, int(source.lengths.sum()))
    moments = jobs.sum(compute_moments, source.split_shards(FRAMES_PER_SHARD), "moments")
    binning = Binning.from_moments(moments, options)
    speaker_counts, shuffled_counts, pair_counts = _count_source(source, binning, shuffled_speaker, jobs)

    relevance = compute_relevance(speaker_counts)
    if has_pair_tables(binning):
        redundancy = compute_redundancy(pair_counts, speaker_counts)
    else:
        redundancy = compute_copula_redundancy(moments.sample, speaker_counts)
    tables = MutualInformationTables(
        spec=transform.spec,
        columns=list(transform.columns or range(binning.dim)),
        relevance=relevance,
        shuffled_frames=compute_shuffled_relevance(speaker_counts, rng),
        shuffled_recordings=compute_relevance(shuffled_counts) if shuffle_recordings else np.full(binning.dim, np.nan),
        redundancy=redundancy,
        has_pair_tables=has_pair_tables(binning),
    )

    # The estimator's bias grows with the number of occupied bins, so it is subtracted if the columns differ in that.
    pooled_counts = speaker_counts.sum(axis=0)
    occupied = np.count_nonzero(pooled_counts, axis=-1)
    if 2 * occupied[occupied > 1].min(initial=occupied.max()) < occupied.max():
        relevance = relevance - compute_shuffled_relevance(speaker_counts, rng)
        if tables.has_pair_tables:
            redundancy = redundancy - compute_shuffled_redundancy(pooled_counts, rng)
    return tables, RankingInputs(relevance, redundancy, seed), speaker_counts


def _select_multi_session_segments(source: FrameSource) -> tuple[Ints, SessionLabels]:
    """Return rows of (recording, start frame, end frame) for the speakers of `source` with two sessions, and labels.

    Without sessions each recording is one, and the halves of a speaker's only recording are two.
    """
    lengths, speaker, session = source.lengths, source.speaker, source.session
    segments = np.column_stack([np.arange(len(lengths)), np.zeros_like(lengths), lengths])
    if session is not None:
        selected = select_multi_session(speaker, session)
        if len(np.unique(speaker[selected])) > 1:
            return segments[selected], SessionLabels(speaker[selected], session[selected])
        log.warning("fewer than 2 speakers of %s have two sessions, so channels count as speakers", source.name)
    halved = np.flatnonzero((np.bincount(speaker)[speaker] == 1) & (lengths > 1))
    segments[halved, 2] //= 2
    segments = np.vstack([segments, np.column_stack([halved, segments[halved, 2], lengths[halved]])])
    speaker = speaker[segments[:, 0]]
    selected = select_multi_session(speaker, np.arange(len(speaker)))
    if (speaker_count := len(np.unique(speaker[selected]))) < 2:
        raise InputError(
            f"{source.name} must have at least 2 speakers with two vectors each, got {speaker_count}. "
            "Add several vectors for each speaker."
        )
    return segments[selected], SessionLabels(speaker[selected], selected)


def _compute_offsets(source: FrameSource, ubm: DiagGmm | None, segments: Ints) -> Floats:
    """Return the supervectors of `segments`, of shape (segments, components, dim), or without `ubm` the vectors."""
    frames = source.load_segments(segments)
    return np.array(list(frames)) if ubm is None else compute_supervectors(ubm, frames)


def _split_speakers(segments: Ints, sessions: SessionLabels, group_count: int, size: int) -> list[list[_ScatterShard]]:
    """Deal the speakers of `segments` to up to `group_count` groups, each in shards of about `size` segments."""
    ranges = list(pairwise([*sessions.session_starts[sessions.speaker_starts], len(segments)]))
    groups = []
    for group in range(min(group_count, len(ranges))):
        batches = make_batches((np.arange(*bounds) for bounds in ranges[group::group_count]), len, size)
        groups.append([(segments[indices], sessions.select_vectors(indices)) for indices in map(np.concat, batches)])
    return groups


def _compute_scatter(
    compute_offsets: Callable[[Ints], Floats], columns: Ints | slice, shards: Sequence[_ScatterShard]
) -> SessionScatter:
    """Sum the scatter of the offsets' `columns` over `shards`."""
    return reduce(add, (labels.compute_scatter(compute_offsets(segments)[..., columns]) for segments, labels in shards))


def rank_conditionally(
    source: FrameSource, ubm: DiagGmm | None, constant_columns: Sequence[int], seed: int, jobs: Jobs
) -> ConditionalResult:
    """Rank the columns of `source` given the component of `ubm`, which is None for a matrix of standardised vectors.

    `constant_columns` come last.
    """
    segments, sessions = _select_multi_session_segments(source)
    component_count = 1 if ubm is None else ubm.size
    compute_offsets = partial(_compute_offsets, source, ubm)
    # A shard returns two matrices of dim × dim, so it should contain at least dim offset vectors.
    split_speakers = partial(_split_speakers, segments, sessions, size=-(-source.dim // component_count))

    def compute_group_scatters(columns: Ints | slice) -> list[SessionScatter]:
        task = partial(_compute_scatter, compute_offsets, columns)
        return list(jobs.map(task, split_speakers(_MAX_GROUP_COUNT), "offsets"))

    if source.dim <= MAX_CANDIDATE_COUNT:
        candidates, group_scatters = np.arange(source.dim), compute_group_scatters(slice(None))
        order = rank_by_scatter(reduce(add, group_scatters), constant_columns)
    else:  # a scatter of all columns for each group would not fit in memory
        shards = [[shard] for shard in split_speakers(1)[0]]
        scatter = jobs.sum(partial(_compute_scatter, compute_offsets, slice(None)), shards, "offsets")
        order = rank_by_scatter(scatter, constant_columns)
        candidates = np.sort(order[:MAX_CANDIDATE_COUNT])
        group_scatters = compute_group_scatters(candidates)
    constant_candidates = np.flatnonzero(np.isin(candidates, constant_columns)).tolist()

    def rank_half(groups: Ints) -> Ints:
        half_scatter = reduce(add, (group_scatters[group] for group in groups))
        return candidates[rank_by_scatter(half_scatter, constant_candidates)]

    stability = estimate_stability(order, len(group_scatters), rank_half, seed)

    memory_limit = _MAX_HELD_OUT_VALUE_COUNT // (component_count * source.dim)
    max_count = min(max(memory_limit, 4 * MIN_SPEAKER_COUNT), MAX_SAMPLE_COUNT)
    indices = draw_balanced_subset(sessions.speaker, sessions.session, max_count, np.random.default_rng(seed))
    segments, sessions = segments[indices], sessions.select_vectors(indices)
    segments[:, 2] = np.minimum(segments[:, 2], segments[:, 1] + _MAX_HELD_OUT_FRAME_COUNT)
    segment_shards = np.array_split(segments, len(segments) // _SEGMENTS_PER_SHARD + 1)
    offsets = np.concatenate(list(jobs.map(compute_offsets, segment_shards, "held-out bits")))
    return ConditionalResult(order, estimate_cumulative_bits(offsets, sessions, constant_columns, seed), stability)


def rank_arrays_conditionally(source: ArrayFrames, ubm: DiagGmm | None, seed: int) -> ConditionalResult:
    """Run `rank_conditionally` on `source`, and train a UBM if `ubm` is None and the rows of `source` are frames."""
    session_sizes = np.bincount(source.speaker if source.session is None else source.session)
    if ubm is not None or np.median(session_sizes) > _MAX_VECTORS_PER_SESSION:
        source = source.group_rows()
    if isinstance(source.recordings, np.ndarray):
        extremes = source.recordings[:, 0]
        source = replace(source, recordings=standardize_columns(source.recordings[:, 0])[:, None])
    else:
        extremes = np.vstack([(frames.min(axis=0), frames.max(axis=0)) for frames in source.recordings])
        if ubm is None:
            max_size = int(np.median(source.lengths)) // _FRAMES_PER_GAUSSIAN
            size = min(1 << max(max_size.bit_length() - 1, 0), _MAX_GAUSSIAN_COUNT)  # a power of two
            ubm = fit_ubm_to_arrays(source.recordings, UbmOptions(num_gauss=size, seed=seed))
    return rank_conditionally(source, ubm, np.flatnonzero(np.ptp(extremes, axis=0) == 0).tolist(), seed, Jobs())
