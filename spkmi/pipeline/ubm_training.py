"""The EM loop that trains a UBM, on stored features or on arrays."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

import numpy as np

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.frontend.feature_spec import FeatureTransform
from spkmi.gmm.column_moments import compute_inlier_moments
from spkmi.gmm.em import compute_variance_floor, fit_single_gaussian, update_parameters
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import Statistics, compute_statistics
from spkmi.gmm.ubm import EmStep, UbmOptions, plan_batch_steps, split_components
from spkmi.io import kaldi_scp
from spkmi.runtime.batches import make_batches
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log
from spkmi.runtime.output import Output
from spkmi.seeds import create_rng
from spkmi.storage.features import FRAMES_PER_SHARD, Features, load_frames

_INLIER_SAMPLE_FRAMES = 4096
# The sample is read as one window of each segment. Neighbouring frames are correlated, so more are read than are used.
_MAX_READ_FRAMES = 1 << 20
_MAX_SAMPLE_VALUES = 1 << 26
_FRAMES_PER_BATCH_SHARD = 4096
_CHECKPOINT_INTERVAL_SECONDS = 5


@dataclass(frozen=True, eq=False)
class _TrainingSet[Segment]:
    """Training frames, in segments of at most about FRAMES_PER_SHARD frames."""

    name: str  # for messages
    dim: int
    segments: Sequence[Segment]
    lengths: Sequence[int]  # of each segment, in frames
    slice_segment: Callable[[Segment, slice], Segment]
    load_segments: Callable[[Sequence[Segment]], Floats]  # returns their concatenation, of shape (frames, dim)

    def make_shards(self) -> list[list[Segment]]:
        indices = make_batches(range(len(self.segments)), self.lengths.__getitem__, FRAMES_PER_SHARD)
        return [[self.segments[index] for index in shard] for shard in indices]

    def load_sample(self, sample_size: int, rng: np.random.Generator, jobs: Jobs) -> Floats:
        """Load `sample_size` random frames from all segments, in random order, with a bounded amount of reading."""
        bounds = np.cumsum([0, *self.lengths])
        read_count = min(max(_MAX_READ_FRAMES, sample_size), int(bounds[-1]))
        window_bounds = bounds * read_count // bounds[-1]
        window_lengths = np.diff(window_bounds)
        starts = rng.integers(self.lengths - window_lengths, endpoint=True)
        ends = starts + window_lengths
        # Each frame that is read gets a random position, and those beyond the sample are discarded.
        positions, sample = rng.permutation(read_count), np.empty((sample_size, self.dim), np.float32)

        def load_windows(indices: list[int]) -> None:
            windows = [self.slice_segment(self.segments[i], slice(starts[i], ends[i])) for i in indices]
            frames = self.load_segments(windows)
            frame_positions = positions[window_bounds[indices[0]] :][: len(frames)]
            selected = np.flatnonzero(frame_positions < sample_size)
            sample[frame_positions[selected]] = frames.take(selected, axis=0)

        shards = make_batches(np.flatnonzero(window_lengths).tolist(), window_lengths.__getitem__, FRAMES_PER_SHARD)
        list(jobs.map(load_windows, shards, "sample"))
        return sample


def _save_checkpoint(path: Path, step_count: int, gmm: DiagGmm) -> None:
    """Save `gmm` after `step_count` steps in full precision, so that resuming changes no result."""
    temporary_path = path.with_name("temporary.npz")
    np.savez(temporary_path, np.array(step_count), gmm.weights, gmm.means, gmm.variances)
    temporary_path.replace(path)


def _load_checkpoint(path: Path) -> tuple[int, DiagGmm]:
    with np.load(path) as arrays:
        step_count, *parameters = arrays.values()
    log.info("resuming after step %d", step_count)
    return int(step_count), DiagGmm(*parameters)


def split_into_segments(recordings: Sequence[Floats]) -> list[Floats]:
    """Split long `recordings` exactly as stored features are split, so that both give the same results."""
    size = FRAMES_PER_SHARD
    return [frames[start : start + size] for frames in recordings for start in range(0, len(frames), size)]


def concatenate_segments(segments: Sequence[Floats]) -> Floats:
    return segments[0] if len(segments) == 1 else np.concatenate(segments)


def _compute_shard_statistics[Shard](gmm: DiagGmm, load_shard: Callable[[Shard], Floats], shard: Shard) -> Statistics:
    return compute_statistics(gmm, load_shard(shard))


def _compute_batch_statistics(gmm: DiagGmm, sample: Floats, start: int, batch_size: int, jobs: Jobs) -> Statistics:
    """Run the E step of `gmm` on `batch_size` rows of `sample` from `start`, which wrap around at its end."""
    start %= len(sample)
    batch = concatenate_segments(
        [sample[start : start + batch_size], sample[: max(start + batch_size - len(sample), 0)]]
    )
    shards = np.array_split(batch, -(-batch_size // _FRAMES_PER_BATCH_SHARD))
    return jobs.sum(partial(compute_statistics, gmm), shards, "EM")


def _run_training(
    training_set: _TrainingSet[Any],
    options: UbmOptions,
    jobs: Jobs,
    initial_gmm: DiagGmm | None = None,
    checkpoint: Path | None = None,
) -> tuple[DiagGmm, float]:
    """Train a UBM on `training_set`. Return it, and the log-likelihood per frame in its last E step."""
    if (frame_count := sum(training_set.lengths)) < options.num_gauss:
        raise InputError(
            f"`num_gauss` must be at most the {frame_count} frames of {training_set.name}, "
            f"got {options.num_gauss}. Lower `num_gauss`."
        )
    max_sample_size = min(frame_count, max(_MAX_SAMPLE_VALUES // training_set.dim, options.num_gauss))
    batch_steps = plan_batch_steps(options, initial_gmm.size if initial_gmm else 1, max_sample_size)
    batch_starts = np.cumsum([0, *(step.batch_size or 0 for step in batch_steps)]).tolist()
    sample_size, local_jobs = min(max(batch_starts[-1], _INLIER_SAMPLE_FRAMES), max_sample_size), jobs.to_local()
    sample = training_set.load_sample(sample_size, create_rng("sample", options.seed), local_jobs)
    inlier_variance = compute_inlier_moments(sample[:_INLIER_SAMPLE_FRAMES])[1]

    if checkpoint and checkpoint.exists():
        completed_count, gmm = _load_checkpoint(checkpoint)
    else:
        completed_count, gmm = 0, initial_gmm or fit_single_gaussian(sample[:_INLIER_SAMPLE_FRAMES])
    steps = chain(batch_steps, repeat(EmStep(options.num_gauss, None), options.num_iters or 0))
    checkpoint_time = time.monotonic()
    for index, step in islice(enumerate(steps), completed_count, None):
        if checkpoint and time.monotonic() - checkpoint_time >= _CHECKPOINT_INTERVAL_SECONDS:
            _save_checkpoint(checkpoint, index, gmm)
            checkpoint_time = time.monotonic()
        if gmm.size < step.component_count:
            gmm = split_components(gmm, step.component_count, create_rng("split", options.seed, gmm.size))
        if step.batch_size:
            statistics = _compute_batch_statistics(gmm, sample, batch_starts[index], step.batch_size, local_jobs)
        else:
            run_e_step = partial(_compute_shard_statistics, gmm, training_set.load_segments)
            statistics = jobs.sum(run_e_step, training_set.make_shards(), f"EM {index - len(batch_steps) + 1}")
        log.info("step %d, %d Gaussians: log-likelihood %.5f", index + 1, gmm.size, statistics.mean_log_likelihood)
        min_variance = compute_variance_floor(statistics, options.variance_floor, inlier_variance)
        gmm = update_parameters(gmm, step.add_prior(statistics, gmm), min_variance)
    return gmm, statistics.mean_log_likelihood


def fit_ubm_to_arrays(recordings: Sequence[Floats], options: UbmOptions) -> DiagGmm:
    """Train a UBM on `recordings`, each of shape (frames, dim), on all cores."""
    segments, dim = split_into_segments(recordings), recordings[0].shape[1]
    lengths = list(map(len, segments))
    training_set = _TrainingSet(
        "the input", dim, segments, lengths, lambda frames, rows: frames[rows], concatenate_segments
    )
    return _run_training(training_set, options, Jobs())[0]


def fit_ubm(
    features: Features,
    transform: FeatureTransform,
    initial_gmm: DiagGmm | None,
    options: UbmOptions,
    jobs: Jobs,
    output: Output,
) -> tuple[DiagGmm, float]:
    """Train a UBM on the stored `features` after `transform`, with a checkpoint in the scratch directory of `output`.

    Return it, and the log-likelihood per frame in its last E step.
    """
    entries = kaldi_scp.split_long_entries(features.entries, FRAMES_PER_SHARD)
    training_set = _TrainingSet(
        str(features.script_path),
        transform.output_spec.dim,
        entries,
        [len(entry.rows) for entry in entries],
        lambda entry, rows: entry._replace(rows=entry.rows[rows]),
        partial(load_frames, transform=transform),
    )
    checkpoint = output.get_scratch_directory() / "em.npz"
    return _run_training(training_set, options, jobs.bind_output(output), initial_gmm, checkpoint)
