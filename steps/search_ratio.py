#!/usr/bin/env python3
"""Search for the ratio of phone classes that maximises the mean speaker information.

Every search point retrains every speaker model. Writes <dir>/ratio and points.tsv. An interrupted search resumes.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
lazy from tqdm import tqdm

from spkmi.arrays import Floats
from spkmi.errors import InputError
from spkmi.gmm.speaker_models import SpeakerGmmOptions
from spkmi.phonetic.ratio_search import (
    PAPER_THETA,
    RatioEvaluation,
    SearchOptions,
    SearchPoint,
    SearchResult,
    find_best_point,
    run_search,
    select_theta,
)
from spkmi.pipeline.identification_task import IdentificationTask
from spkmi.pipeline.labeled_audio import LabeledAudio, LabeledAudioOptions, create_audio_output
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.logging import log, print_status
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group, overwrite_option
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.phone_ratios import cache_in_journal, write_search_result

_ITERATIONS_PER_STATUS = 20


@dataclass(frozen=True, kw_only=True)
class SearchRatioOptions(CommandOptions):
    train: Path = argument("data directory of the training sentences, with phones.ctm")
    search: Path = argument("data directory of the held-out sentences, with phones.ctm")
    output_directory: Path = argument("output directory", metavar="dir")
    thetas: tuple[float, ...] = option(
        (PAPER_THETA,), "values of θ, each with one search; the lowest error rate on <search> selects one"
    )
    optimizer: SearchOptions = option_group(SearchOptions)
    gmms: SpeakerGmmOptions = option_group(SpeakerGmmOptions)
    audio: LabeledAudioOptions = option_group(LabeledAudioOptions)
    jobs: Jobs = jobs_option()
    overwrite: bool = overwrite_option()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.thetas or not all(0 <= theta <= 1 for theta in self.thetas):
            raise InputError(
                f"`thetas` must be one or more numbers between 0 and 1, as in '0 0.08 0.5', got {list(self.thetas)}"
            )


def _log_progress(bar: tqdm, theta: float, points: list[SearchPoint]) -> None:
    """Log the newest of `points`, and advance the progress `bar` to its iteration."""
    *previous_points, point = points
    log.info("θ %g, iteration %d: %s gives %.4f", theta, point.iteration, point.ratio.round(4), point.objective)
    previous_iteration = previous_points[-1].iteration if previous_points else 0
    if 0 < previous_iteration < point.iteration and previous_iteration % _ITERATIONS_PER_STATUS == 0:
        objective = find_best_point(previous_points).objective
        print_status(f"θ = {theta:g}, iteration {previous_iteration}: I(p) = {objective:.4f} bits")
    bar.update(point.iteration - bar.n)


def _search_with_theta(
    options: SearchRatioOptions,
    training: LabeledAudio,
    held_out: LabeledAudio,
    journal_directory: Path,
    theta: float,
    jobs: Jobs,
) -> tuple[Floats, RatioEvaluation, list[SearchPoint]]:
    """Return the natural ratio, the evaluation of the frame grid, and the points of the search with `theta`."""
    task, gmms = IdentificationTask.from_audio(training, held_out, jobs), options.gmms
    natural_ratio = training.compute_natural_ratio(task.count_class_frames())
    evaluate_ratio = cache_in_journal(
        lambda ratio: task.evaluate_models(task.train_models(ratio, gmms), ratio, gmms.seed),
        journal_directory,
        repr(theta),
    )
    with tqdm(desc=f"θ = {theta:g}", total=options.optimizer.iterations, leave=False, disable=None) as bar:
        baseline = evaluate_ratio(None)
        points = run_search(natural_ratio, evaluate_ratio, theta, options.optimizer, partial(_log_progress, bar, theta))
    return natural_ratio, baseline, points


def _write_search(options: SearchRatioOptions, training: LabeledAudio, held_out: LabeledAudio, output: Output) -> str:
    thetas = sorted(set(options.thetas))
    search = partial(_search_with_theta, options, training, held_out, output.get_scratch_directory())
    results = options.jobs.bind_output(output).run_tasks(search, thetas, "search")
    natural_ratios, baselines, point_lists = zip(*results, strict=True)
    points_by_theta = dict(zip(thetas, point_lists, strict=True))
    task = IdentificationTask.from_audio(training, held_out, options.jobs)
    shuffled = task.evaluate_models(task.train_shuffled_models(options.gmms), None, options.gmms.seed)
    result = SearchResult(
        class_names=options.audio.classes.names,
        natural_ratio=natural_ratios[0],
        baseline=baselines[0],
        shuffled_information=np.nan_to_num(shuffled.information).tolist(),
        options=options.optimizer,
        points_by_theta=points_by_theta,
        theta=select_theta(points_by_theta),
    )
    write_search_result(output, result)

    best_point = result.best_point
    point_count = len({tuple(point.ratio) for points in points_by_theta.values() for point in points})
    proportions = (f"{name} {value:.1%}" for name, value in zip(result.class_names, best_point.ratio, strict=True))
    return (
        f"{point_count} distinct points; θ = {result.theta:g} gives I(p) = {best_point.objective:.4f} bits "
        f"at {', '.join(proportions)}"
    )


def search_ratio(options: SearchRatioOptions) -> str:
    training, held_out = (LabeledAudio.from_directory(path, options.audio) for path in (options.train, options.search))
    classes = options.audio.classes
    if len(classes.names) < 2:
        raise InputError(f"{classes.source}: a ratio needs at least 2 classes, got one class. Define more.")
    output = create_audio_output(options.output_directory, "search_ratio", options, [training, held_out])
    return output.make(partial(_write_search, options, training, held_out, output))


if __name__ == "__main__":
    cli.run_command(search_ratio, SearchRatioOptions, __doc__, config=True)
