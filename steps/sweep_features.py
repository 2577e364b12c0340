#!/usr/bin/env python3
"""Retrain the UBM and the models, and rescore, for each system and number of features.

A system is a directory <exp>/selection/NAME from rank_features or fit_projection. The systems "baseline" (the
50-feature baseline) and "full" (all columns) always run. If a system's directory contains the data directories
background, enroll and test, or links to them, it uses their features. Repeats that are up to date are not run again.
"""

import os
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from spkmi.backend.registry import MethodOptions
from spkmi.errors import InputError
from spkmi.evaluation.detection import ScoreLevels
from spkmi.gmm.adaptation import MapOptions
from spkmi.gmm.scoring import ScoringOptions
from spkmi.gmm.ubm import UbmOptions
from spkmi.io.score_files import read_scores
from spkmi.io.text_tables import write_rows
from spkmi.io.trials import Trials, read_trials, write_trials
from spkmi.pipeline.adapt_map import AdaptMapOptions, adapt_map
from spkmi.pipeline.column_selection import EXPERT, ColumnSelectionOptions
from spkmi.pipeline.score_trials import ScoreTrialsOptions, score_trials
from spkmi.pipeline.train_ubm import TrainUbmOptions, train_ubm
from spkmi.reports.verification_results import BASELINE, FULL
from spkmi.runtime import cli
from spkmi.runtime.checksums import is_stream
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import print_status
from spkmi.runtime.nfs import wait_for_files
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.features import Features
from spkmi.storage.models import UBM
from spkmi.storage.rankings import RANKING, TRANSFORM
from spkmi.storage.sweep_directory import SELECTION, SWEEP, TEST_SPEAKERS, TRIALS
from spkmi.storage.versioned_json import write_versioned_json
from spkmi.validation.leakage import find_same_session_targets

# For 60 features. They are scaled for other dimensions, up to twice that.
_DEFAULT_DIMS = (10, 12, 14, 17, 20, 24, 30, 34, 38, 42, 50, 60)
_DEFAULT_DIMS_HELP = f"{' '.join(map(str, _DEFAULT_DIMS))}, scaled if not of 60; above 120, powers of two"
# The distance between the UBM seeds of consecutive repeats. Runs with different seeds below it share no UBM seed.
_SEED_STRIDE = 1 << 32
_SCORES = "scores"


@dataclass(frozen=True, kw_only=True)
class SweepFeaturesOptions(CommandOptions):
    background: Path = argument("data directory with normalised features for the UBM")
    enroll: Path = argument("data directory with normalised features for the models")
    test: Path = argument("data directory with normalised test features")
    trials: Path = argument("lines of: model utterance target|nontarget")
    exp: Path = argument("experiment directory")
    systems: tuple[str, ...] = option((), "names of directories in <exp>/selection")
    dims: tuple[str, ...] = option((), f"numbers of features, or all (default: {_DEFAULT_DIMS_HELP})")
    repeats: int = option(3, "number of UBM seeds for each point; one Gaussian needs only one", minimum=1, maximum=1000)
    warm_start: bool = option(
        False, "start each UBM from the next larger one; --num-iters is then at most the number of features dropped"
    )
    ubm: UbmOptions = option_group(UbmOptions)
    map: MapOptions = option_group(MapOptions)
    scoring: ScoringOptions = option_group(ScoringOptions)
    backend: MethodOptions = option_group(MethodOptions)
    jobs: Jobs = jobs_option()

    @property
    def repeat_count(self) -> int:
        """The number of repeats that run. The seed has no effect on a single Gaussian."""
        return self.repeats if self.ubm.num_gauss > 1 else 1


class DataDirectories(NamedTuple):
    background: Path
    enroll: Path
    test: Path


@dataclass(frozen=True)
class SweepPoint:
    """One system with one number of features."""

    system: str
    dim: int
    data: DataDirectories
    selection: ColumnSelectionOptions
    directory: Path
    parent: SweepPoint | None = None  # the point whose UBM initialises a warm start
    depth: int = 0  # the number of points that must run before this one

    def get_repeat_directory(self, repeat_index: int) -> Path:
        return self.directory / f"repeat{repeat_index + 1}" if repeat_index else self.directory

    def list_score_files(self, repeat_count: int) -> list[Path]:
        return [self.get_repeat_directory(index) / _SCORES for index in range(repeat_count)]


def _train_repeat(options: SweepFeaturesOptions, point: SweepPoint, repeat_index: int) -> Path:
    """Train the UBM of the repeat `repeat_index` of `point`, and return its directory."""
    ubm_directory = point.get_repeat_directory(repeat_index) / "ubm"
    ubm_options = replace(options.ubm, seed=options.ubm.seed + repeat_index * _SEED_STRIDE)
    if point.parent and ubm_options.num_iters:
        ubm_options = replace(ubm_options, num_iters=min(ubm_options.num_iters, point.parent.dim - point.dim))
    training = TrainUbmOptions(
        data=point.data.background,
        ubm_directory=ubm_directory,
        ubm=ubm_options,
        selection=point.selection,
        init=point.parent.get_repeat_directory(repeat_index) / "ubm" / UBM if point.parent else None,
        jobs=options.jobs,
    )
    train_ubm(training)
    return ubm_directory


def _adapt_and_score(options: SweepFeaturesOptions, point: SweepPoint, ubm_directory: Path, directory: Path) -> str:
    """Write the models and the scores of `point`, for the UBM in `ubm_directory`, to `directory`."""
    adaptation = AdaptMapOptions(
        ubm_directory=ubm_directory,
        data=point.data.enroll,
        models_directory=directory / "models",
        map=options.map,
        jobs=options.jobs,
    )
    adapt_map(adaptation)
    scoring = ScoreTrialsOptions(
        models_directory=adaptation.models_directory,
        data=point.data.test,
        trials=options.trials,
        scores=directory / _SCORES,
        backend=options.backend,
        scoring=options.scoring,
        jobs=options.jobs,
    )
    return score_trials(scoring)


def _write_repeat_scores(options: SweepFeaturesOptions, point: SweepPoint, ubm_directory: Path, output: Output) -> str:
    """Write only the scores of `point` to `output`. The models are deleted with its scratch directory."""
    scratch_directory = output.get_scratch_directory()
    summary = _adapt_and_score(options, point, ubm_directory, scratch_directory)
    (scratch_directory / _SCORES).replace(output.stage(_SCORES))
    return summary


def _run_point(options: SweepFeaturesOptions, point: SweepPoint, jobs: Jobs) -> None:
    """Run each repeat of `point` through the commands' functions, so that the first reuses outputs that they wrote."""
    options = replace(options, jobs=jobs)
    _adapt_and_score(options, point, _train_repeat(options, point, 0), point.directory)
    for repeat_index in range(1, options.repeat_count):
        ubm_directory = _train_repeat(options, point, repeat_index)
        # The first repeat's scores change with the enrolment and test data, the trials, and the code that scores them.
        inputs = [ubm_directory / UBM, point.directory / _SCORES]
        recorded = {"map": options.map, "scoring": options.scoring, "backend": options.backend}
        output = Output(point.get_repeat_directory(repeat_index), "sweep_features", recorded, inputs)
        output.make(partial(_write_repeat_scores, options, point, ubm_directory, output))


def _parse_dims(dims: tuple[str, ...], full_dim: int) -> list[int]:
    """Return the ascending numbers of features that the option `dims` requests, out of `full_dim`."""
    if not dims and full_dim > 2 * _DEFAULT_DIMS[-1]:
        return [*(1 << power for power in range(1, (full_dim - 1).bit_length())), full_dim]
    if not dims:
        return sorted({max(1, round(dim * full_dim / _DEFAULT_DIMS[-1])) for dim in _DEFAULT_DIMS})
    if dims == ("all",):
        return list(range(1, full_dim + 1))
    for text in dims:
        if not (text.isdecimal() and 1 <= int(text) <= full_dim):
            raise InputError(f"`dims` must be integers from 1 to {full_dim}, or all, got {text}")
    return sorted(set(map(int, dims)))


def _find_own_data(directory: Path) -> DataDirectories | None:
    """Return the data directories in the system's `directory`, or None if it has none."""
    paths = [directory / name for name in DataDirectories._fields]
    if not any(map(os.path.lexists, paths)):
        return None
    if missing_names := [path.name for path in paths if not path.is_dir()]:
        raise InputError(
            f"{directory}: expected all or none of the data directories background, enroll and test, but "
            f"{' and '.join(missing_names)} cannot be found. Add them, or remove the others."
        )
    return DataDirectories(*(path.resolve() for path in paths))


def _plan_points(options: SweepFeaturesOptions, data: DataDirectories) -> list[SweepPoint]:
    """List the points, which use `data` by default. Points that use the same features share a directory."""
    read_spec = cache(lambda directories: Features.open(directories.background).spec)
    dims = _parse_dims(options.dims, read_spec(data).dim)
    selections = [(BASELINE, data, ColumnSelectionOptions(EXPERT)), (FULL, data, ColumnSelectionOptions())]
    for system in dict.fromkeys(system for system in options.systems if system not in (BASELINE, FULL)):
        directory = options.exp / SELECTION / system
        if (directory / TRANSFORM).is_file():
            selection = ColumnSelectionOptions(transform=str(directory / TRANSFORM))
        else:
            selection = ColumnSelectionOptions(ranking=str(directory / RANKING))
        own_data = _find_own_data(directory)
        max_dim = selection.make_transform(read_spec(own_data or data)).output_spec.dim
        system_dims = [dim for dim in dims if dim <= max_dim] or ([max_dim] if own_data else [])
        selections += [(system, own_data or data, replace(selection, dim=dim)) for dim in system_dims]

    directory_by_features: dict[tuple[str, ...], Path] = {}
    points = []
    for system, system_data, selection in selections:
        transform = selection.make_transform(read_spec(system_data))
        directory = options.exp / "sweep" / system / str(selection.dim) if selection.dim else options.exp / system
        features_key = (*map(os.path.realpath, system_data), repr(transform.to_json()))
        directory = directory_by_features.setdefault(features_key, directory)
        points.append(SweepPoint(system, transform.output_spec.dim, system_data, selection, directory))
    return points


def _schedule_points(points: list[SweepPoint], warm_start: bool) -> list[list[SweepPoint]]:
    """Split the distinct `points` into batches that can run in parallel.

    With `warm_start`, a point runs after its system's point with the next larger number of features.
    """
    distinct: dict[Path, SweepPoint] = {}
    for _, system_points in groupby(points, lambda point: point.system):
        larger_point: SweepPoint | None = None
        for point in reversed(list(system_points)):
            if warm_start and larger_point:
                point = replace(point, parent=replace(larger_point, parent=None), depth=larger_point.depth + 1)
            larger_point = distinct.setdefault(point.directory, point)
    get_depth = attrgetter("depth")
    return [list(batch) for _, batch in groupby(sorted(distinct.values(), key=get_depth), get_depth)]


def _run_points(options: SweepFeaturesOptions, points: list[SweepPoint], trials: Trials) -> None:
    """Run the distinct `points`, and print the EER of each on `trials`."""
    is_target = trials.is_target()
    # Each point's outputs track whether they are current. This one holds only the logs and tasks of launched jobs.
    output = Output(options.exp / "sweep", "sweep_features", {})
    output.clear_scratch()
    jobs = options.jobs.bind_output(output)
    if jobs.cmd and is_stream(options.trials):  # only this process can read a stream
        options = replace(options, trials=output.get_scratch_directory() / "trials")
        write_trials(options.trials, trials.iterate_labeled_trials())
    for batch in _schedule_points(points, options.warm_start):
        for _, point in zip(jobs.run_tasks(partial(_run_point, options), batch, "sweep"), batch, strict=True):
            score_files = point.list_score_files(options.repeat_count)
            wait_for_files(score_files, Path.exists, succeeded=True)
            levels = [ScoreLevels.from_scores(read_scores(path, trials), is_target) for path in score_files]
            eers = [float(repeat_levels.compute_curve().compute_eer()) for repeat_levels in levels]
            repeats = f", the mean of {', '.join(f'{eer:.2f}' for eer in eers)}" if len(eers) > 1 else ""
            print_status(f"{point.system}, {point.dim} features: EER {fmean(eers):.2f}%{repeats}")
    output.clear_scratch()


def _get_set_sizes(features: Features) -> dict[str, int]:
    data = features.data
    return {
        "utterances": len(data.utt2spk),
        "speakers": len(set(data.utt2spk.values())),
        "frames": features.frame_count,
        "no_speech": len(data.read_no_speech()),
    }


def _describe_point(options: SweepFeaturesOptions, point: SweepPoint) -> dict[str, Any]:
    score_files = [os.path.relpath(path, options.exp) for path in point.list_score_files(options.repeat_count)]
    return {"system": point.system, "dim": point.dim, "scores": score_files[0], "repeat_scores": score_files}


def _build_metadata(
    options: SweepFeaturesOptions, sets: dict[str, Features], points: list[SweepPoint], trials: Trials
) -> dict[str, Any]:
    """Return the content of sweep.json for `points`, which were run on `sets` and `trials`."""
    same_session = find_same_session_targets(trials.iterate_labeled_trials(), sets["enroll"].data, sets["test"].data)
    settings = asdict(options.ubm) | asdict(options.map) | asdict(options.scoring) | asdict(options.backend)
    own_data = {point.system: point.data for point in points if point.data != points[0].data}
    return {
        "same_session_targets": None if same_session is None else len(same_session),
        "points": [_describe_point(options, point) for point in points],
        "space": sets["background"].spec.to_json(),
        "system_spaces": {system: Features.open(data.background).spec.to_json() for system, data in own_data.items()},
        "sets": {name: _get_set_sizes(features) for name, features in sets.items()},
        "options": settings | {"warm_start": options.warm_start},
    }


def _write_sweep(output: Output, metadata: dict[str, Any], test: Features, trials: Trials) -> str:
    write_versioned_json(output.stage(SWEEP), metadata)
    write_rows(output.stage(TEST_SPEAKERS), test.data.read_all_utt2spk().items())
    write_trials(output.stage(TRIALS), trials.iterate_labeled_trials())
    points = metadata["points"]
    return f"{len(points)} points of {len({point['system'] for point in points})} systems"


def sweep_features(options: SweepFeaturesOptions) -> str:
    data = DataDirectories(options.background, options.enroll, options.test)
    sets = {name: Features.open(path) for name, path in data._asdict().items()}
    points = _plan_points(options, data)
    trials = read_trials(options.trials)
    _run_points(options, points, trials)
    # The metadata is recorded instead of `options`, because it also depends on the rankings and on all three sets.
    metadata = _build_metadata(options, sets, points, trials)
    score_files = [path for point in points for path in point.list_score_files(options.repeat_count)]
    inputs = [options.trials, *sets["test"].tables(), *score_files]
    output = Output(options.exp, "sweep_features", metadata, inputs)
    return output.make(partial(_write_sweep, output, metadata, sets["test"], trials))


if __name__ == "__main__":
    cli.run_command(sweep_features, SweepFeaturesOptions, __doc__)
