"""Held-out speaker information of a frame source, for the measure_information command and the API."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise, starmap
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from spkmi.arrays import Bools, Floats, Ints
from spkmi.errors import InputError
from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.frontend.extractor import ENERGY_COLUMN
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.information.cross_validation import MIN_SPEAKER_COUNT
from spkmi.information.defined_means import average_defined_terms
from spkmi.information.estimation import (
    ALL_SPEECH,
    EstimationTask,
    InformationEstimate,
    make_band_task,
    make_group_column_sets,
    make_single_column_sets,
    parse_band_centers,
)
from spkmi.information.phones import PhoneInventory, PhoneTokens, measure_phones
from spkmi.information.sampling import FrameOffsets, SampleOptions, SampleSet
from spkmi.information.segments import RecordingSubset, SegmentPooling
from spkmi.pipeline.frame_sources import FrameShard, FrameSource, select_recordings
from spkmi.runtime.jobs import Jobs
from spkmi.storage.information_tables import InformationMeasurement

_VALUES_PER_SHARD = 1 << 21

# From recording indices to the phone tokens among the concatenated frames of those recordings.
TokenLoader = Callable[[Ints], tuple[PhoneTokens, PhoneInventory]]
# From frames to the terms that are averaged over a sample, with a row for each frame.
_TermFunction = Callable[[Floats], Floats]


class _ShardTask(NamedTuple):
    shard: FrameShard
    offsets: list[FrameOffsets]  # of the shard's frames
    frame_indices: Ints  # into the shard's frames
    sample_indices: Ints  # the sample to which each of those frames belongs


def _sum_shard_terms(compute_terms: _TermFunction, task: _ShardTask) -> tuple[Ints, Floats]:
    """Return the distinct samples of `task`, and each one's sum of `compute_terms`."""
    sample_indices, rows = np.unique(task.sample_indices, return_inverse=True)
    frame_indices, columns = np.unique(task.frame_indices, return_inverse=True)
    frames = task.shard.load_frames()[frame_indices]
    for bounds, values in task.offsets:
        frames -= values[np.searchsorted(bounds - bounds[0], frame_indices, "right") - 1]
    membership = csr_array((np.ones(len(rows), np.float32), (rows, columns)))
    return sample_indices, membership @ compute_terms(frames)


def _average_all_terms(
    source: FrameSource,
    jobs: Jobs,
    offsets: Sequence[FrameOffsets],
    compute_terms: _TermFunction,
    term_count: int,
    sample_sets: Sequence[SampleSet],
) -> list[Floats]:
    """Do the work of `_average_terms` in one pass over `source`, without regard to undefined values."""
    sizes = np.concatenate([samples.sizes for samples in sample_sets])
    frame_indices = np.concatenate([samples.frame_indices for samples in sample_sets])
    order = np.argsort(frame_indices, kind="stable")
    frame_indices, sample_indices = frame_indices[order], np.arange(len(sizes), dtype=np.int32).repeat(sizes)[order]

    shards, tasks = source.split_shards(_VALUES_PER_SHARD // source.dim + 1), []
    shard_bounds = np.cumsum([0, *(shard.lengths.sum() for shard in shards)])
    index_ranges = starmap(slice, pairwise(np.searchsorted(frame_indices, shard_bounds)))
    for shard, (start, end), selection in zip(shards, pairwise(shard_bounds), index_ranges, strict=True):
        if len(shard_indices := (frame_indices[selection] - start).astype(np.int32)):
            shard_offsets = [offset.select_frames(start, end) for offset in offsets]
            tasks.append(_ShardTask(shard, shard_offsets, shard_indices, sample_indices[selection]))
    totals = np.zeros((len(sizes), term_count), np.float32)
    if tasks:
        for rows, sums in jobs.map(partial(_sum_shard_terms, compute_terms), tasks, "samples"):
            totals[rows] += sums
    totals /= sizes[:, None].astype(np.float32)
    return np.split(totals, np.cumsum([len(samples.sizes) for samples in sample_sets])[:-1])


def _average_terms(
    source: FrameSource,
    jobs: Jobs,
    offsets: Sequence[FrameOffsets],
    compute_terms: _TermFunction,
    term_count: int,
    sample_sets: Sequence[SampleSet],
) -> list[Floats]:
    """Average `compute_terms` of the frames less `offsets`. Return (samples, term_count) for each of `sample_sets`."""
    average_terms = partial(_average_all_terms, source, jobs, offsets)
    if source.has_undefined_values:
        return average_defined_terms(average_terms, compute_terms, term_count, sample_sets)
    return average_terms(compute_terms, term_count, sample_sets)


def _find_level_columns(spec: FeatureSpec) -> list[list[int]]:
    """Return the sets of columns of `spec` to which a gain adds one constant: spkmi's log energy and filter outputs."""
    if not spec.front_end or spec.normalized not in (False, "none"):
        return []
    name_sets = [{ENERGY_COLUMN}.intersection(spec.names), parse_band_centers(spec.names)]
    return [list(map(spec.names.index, names)) for names in name_sets if names]


def _find_compensated_columns(spec: FeatureSpec) -> list[int]:
    """Return the columns of `spec` without spkmi's energy, which a filter shifts by another amount in each phone."""
    is_energy = [bool(spec.front_end) and name.rpartition("_")[2] == ENERGY_COLUMN for name in spec.names]
    return [column for column in range(spec.dim) if not is_energy[column] or all(is_energy)]


def _compute_levels(
    source: FrameSource, jobs: Jobs, recordings: RecordingSubset, is_speech: Bools, column_sets: Sequence[list[int]]
) -> FrameOffsets:
    """Return each recording's mean over its speech and each of `column_sets`, and 0 for the other columns."""
    (means,) = _average_terms(source, jobs, [], np.asarray, source.dim, [recordings.select_level_frames(is_speech)])
    levels = np.zeros_like(means)
    for columns in column_sets:
        levels[:, columns] = means[:, columns].mean(axis=1, keepdims=True)
    return FrameOffsets(recordings.bounds, levels)


def _run_tasks(
    jobs: Jobs, bootstrap: BootstrapOptions, label: str, tasks: Sequence[EstimationTask]
) -> list[list[InformationEstimate]]:
    """Return the estimates of each of `tasks`, whose subtasks run as `jobs` under the progress `label`."""
    subtask_lists = [list(task.split_subtasks()) for task in tasks]
    estimate_information = partial(EstimationTask.estimate_information, bootstrap=bootstrap)
    results = iter(list(jobs.map(estimate_information, list(chain(*subtask_lists)), label)))
    return [[estimate for _ in subtasks for estimate in next(results)] for subtasks in subtask_lists]


def measure_source(
    source: FrameSource,
    spec: FeatureSpec,
    sampling: SampleOptions,
    bootstrap: BootstrapOptions,
    jobs: Jobs,
    *,
    load_tokens: TokenLoader | None = None,
    allow_too_little: bool = False,
) -> InformationMeasurement:
    """Measure each column, group and band of `source`, and with `load_tokens` each phone and phone class.

    `spec` names and groups the columns. Names such as "2500Hz" identify the bands. The seed of `bootstrap` also
    selects the samples. With `allow_too_little`, too few speakers give NaN instead of InputError.
    """
    names, seed, run_tasks = spec.names, bootstrap.seed, partial(_run_tasks, jobs, bootstrap)
    recordings = RecordingSubset.from_labels(source.lengths, source.speaker, source.session, seed)
    source = select_recordings(source, recordings.indices)
    alignment = load_tokens(recordings.indices) if load_tokens else None
    is_speech = source.load_speech_mask()
    samples, segment_size = recordings.draw_segments(is_speech, sampling.sample_frames, seed)
    if (speaker_count := len(np.unique(samples.speaker))) < MIN_SPEAKER_COUNT and not allow_too_little:
        raise InputError(
            f"{source.name} must have at least {MIN_SPEAKER_COUNT} speakers with two samples of speech for "
            f"cross-validation, got {speaker_count}. Add speakers or recordings."
        )

    frame_sample, levels = source.load_frame_sample(), []
    if level_columns := _find_level_columns(spec):
        levels.append(_compute_levels(source, jobs, recordings, is_speech, level_columns))
        # Clipping limits from absolute levels would not fit the relative ones, and a constant column has no limits.
        frame_sample[:, np.concatenate(level_columns)] = 0
    average_terms = partial(_average_terms, source, jobs)
    pooling = SegmentPooling.from_frames(frame_sample, segment_size)
    (mean_terms,) = average_terms(levels, pooling.compute_terms, pooling.statistic_count * source.dim, [samples])
    make_task = partial(EstimationTask, pooling.compute_statistics(mean_terms), samples.speaker, samples.session)
    feature_task = make_task(make_single_column_sets(names))
    features, groups = run_tasks("features", [feature_task, make_task(make_group_column_sets(spec.column_groups))])

    def average_frames(sample_sets: Sequence[SampleSet], offsets: Sequence[FrameOffsets]) -> list[Floats]:
        # Centring keeps the float32 sums precise.
        center = FrameOffsets(recordings.bounds[[0, -1]], pooling.center[None])
        return average_terms([*levels, center, *offsets], np.asarray, source.dim, sample_sets)

    phone_tables, class_tasks = None, dict[str, EstimationTask]()
    if alignment:
        phone_tables, class_tasks = measure_phones(
            *alignment,
            layout=recordings.make_layout(pseudo_session_count=2),
            dim=source.dim,
            compensated_columns=_find_compensated_columns(spec),
            tokens_per_sample=sampling.sample_tokens,
            seed=seed,
            average_frames=average_frames,
            run_tasks=partial(run_tasks, "phones"),
        )

    bands = {}
    if parse_band_centers(names):
        class_tasks = {ALL_SPEECH: feature_task} | class_tasks
        band_tasks = [make_band_task(task, names) for task in class_tasks.values()]
        bands = dict(zip(class_tasks, run_tasks("bands", band_tasks), strict=True))
    return InformationMeasurement(
        features,
        groups,
        phone_tables,
        bands,
        speaker_count,
        has_sessions=recordings.session is not None,
        sample_frames=segment_size,
        normalization=spec.normalized or "none",
        has_relative_levels=bool(levels),
    )
