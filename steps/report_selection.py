#!/usr/bin/env python3
"""Write the verification report of a feature sweep: report.html, figures/ and results.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from spkmi.backend.calibration import compute_held_out_llrs
from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.evaluation.detection import CostModel
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.evaluation.verification_metrics import compute_calibration_metrics
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io.score_files import get_held_out_path, read_scores
from spkmi.io.trials import Trials
from spkmi.reports.verification_results import (
    MAIN_RANKINGS,
    MRMR_FROM_ALL,
    MRMR_FROM_BASELINE,
    SEARCHED,
    Evaluation,
    ExperimentSetup,
    Extension,
    SweepResults,
    SystemResult,
    average_evaluations,
)
from spkmi.runtime import cli
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.corpus_description import CORPUS_DESCRIPTION_FILE, read_corpus_description
from spkmi.storage.features import Features
from spkmi.storage.front_end_search import SEARCH_FILE, read_front_end_search
from spkmi.storage.information_tables import MEASUREMENT, read_measurement
from spkmi.storage.label_audit import AUDIT_FILE, read_audit
from spkmi.storage.normalization_choice import CHOICE_FILE, read_normalization_choice
from spkmi.storage.rankings import INFORMATION, RANKING, read_information, read_named_ranking
from spkmi.storage.score_metadata import read_score_metadata
from spkmi.storage.sweep_directory import (
    ENROLL_MODEL2SPK,
    SELECTION,
    SWEEP,
    TEST_SPEAKERS,
    TRIALS,
    get_repeat_scores,
    read_sweep_trials,
)
from spkmi.storage.undefined_values import describe_undefined_values
from spkmi.storage.versioned_json import read_versioned_json
from spkmi.validation.outliers import read_validated_scores

# These import matplotlib, which is slow to load and not needed if the report is up to date.
lazy from spkmi.reports.verification_page import VerificationReport
lazy from spkmi.reports.writing import write_report, write_results


@dataclass(frozen=True, kw_only=True)
class ReportSelectionOptions(CommandOptions):
    data: Path = argument("parent of the data directories; its corpus.json and enroll/model2spk are used if present")
    exp: Path = argument("output directory of sweep_features")
    finished: tuple[str, ...] = option((), "extensions to report: directories in <exp> with a file named scores")
    information: tuple[str, ...] = option(
        (), "output directories of measure_information in <exp>: of the features, then of bands"
    )
    audit: Path | None = option(None, "output directory of audit_labels")
    normalization_choice: Path | None = option(None, "output directory of choose_normalization")
    front_end_search: Path | None = option(None, "output directory of search_front_end")
    random_channel: bool = option(False, "state in the report that make_feats had this option")
    costs: CostModel = option_group(CostModel)
    bootstrap: BootstrapOptions = option_group(BootstrapOptions)
    jobs: Jobs = jobs_option(launchable=False)


class _ScoredSystem(NamedTuple):
    name: str
    dim: int
    score_files: tuple[str, ...]  # one for each repeat, relative to the experiment directory


class _Experiment(NamedTuple):
    """The contents of the experiment directory that the report covers."""

    sweep: Mapping[str, Any]  # sweep.json
    spec: FeatureSpec
    points: list[_ScoredSystem]  # the first is the baseline
    extensions: list[_ScoredSystem]
    ranking_directories: dict[str, Path]

    @property
    def score_files(self) -> list[str]:
        return list(dict.fromkeys(name for system in self.points + self.extensions for name in system.score_files))


def _read_extension(exp: Path, name: str) -> _ScoredSystem:
    dim = sum(subsystem.dim for subsystem in read_score_metadata(exp / name / "scores").subsystems)
    return _ScoredSystem(name, dim, (f"{name}/scores",))


def _read_experiment(options: ReportSelectionOptions) -> _Experiment:
    sweep = read_versioned_json(options.exp / SWEEP, dict)
    spec = FeatureSpec.from_json(sweep["space"])
    points = [_ScoredSystem(point["system"], point["dim"], get_repeat_scores(point)) for point in sweep["points"]]
    if not spec.is_paper_layout and MRMR_FROM_ALL in (point.name for point in points):
        # With other features than the paper's, the baseline has all of them, so the two mRMR systems are identical.
        points = [point for point in points if point.name != MRMR_FROM_BASELINE]
    extensions = [_read_extension(options.exp, name) for name in options.finished]
    systems = [point.name for point in points if point.name in (*MAIN_RANKINGS, SEARCHED)]
    directories = {system: options.exp / SELECTION / system for system in systems}
    return _Experiment(sweep, spec, points, extensions, directories)


def _evaluate_calibration(path: Path, trials: Trials, speakers: TrialSpeakers, costs: CostModel) -> dict[str, float]:
    """Compute the held-out calibration metrics of the score file `path`, or none if there are too few `speakers`.

    Scores that are not from calibrate_scores are calibrated here by the same method.
    """
    scores, is_target = read_validated_scores(path, trials), trials.is_target()
    if read_score_metadata(path).held_out_metrics:
        return compute_calibration_metrics(scores, read_scores(get_held_out_path(path), trials), is_target, costs)
    llrs = compute_held_out_llrs(scores[None], is_target, speakers)
    return {} if llrs is None else compute_calibration_metrics(scores, llrs, is_target, costs)


def _evaluate_experiment(
    options: ReportSelectionOptions, experiment: _Experiment, trials: Trials, speakers: TrialSpeakers
) -> SweepResults:
    is_target, speaker_counts = trials.is_target(), options.bootstrap.draw_speaker_counts(len(speakers.names))

    def evaluate_file(name: str) -> Evaluation:
        scores = read_scores(options.exp / name, trials)
        return Evaluation.from_scores(scores, is_target, speakers, speaker_counts, options.costs)

    files = experiment.score_files
    evaluations = dict(zip(files, list(options.jobs.map(evaluate_file, files, "bootstrap")), strict=True))

    systems = experiment.points + experiment.extensions
    means = average_evaluations([{name: evaluations[name] for name in system.score_files} for system in systems])
    results = {system: SystemResult(system.name, system.dim, mean) for system, mean in zip(systems, means, strict=True)}

    extensions = []
    for system in [experiment.points[0], *experiment.extensions] if experiment.extensions else ():
        path = options.exp / system.score_files[0]
        calibration_metrics = _evaluate_calibration(path, trials, speakers, options.costs)
        extensions.append(Extension(results[system], calibration_metrics, read_score_metadata(path).subsystems))
    return SweepResults([results[point] for point in experiment.points], extensions)


def _build_result_rows(experiment: _Experiment, results: SweepResults) -> list[dict[str, Any]]:
    """Build the rows of results.json: the points of the sweep, and then the extensions."""
    calibration_metrics = {extension.result: extension.calibration_metrics for extension in results.extensions}
    all_results = [*results.points, *(extension.result for extension in results.extensions[1:])]
    return [
        {
            "system": result.system,
            "dim": result.dim,
            **{metric.key: estimate.value for metric, estimate in result.evaluation.estimates.items()},
            "scores": system.score_files[0],
            "repeat_scores": system.score_files,
            "trials": TRIALS,
            **{metric.interval_key: estimate.interval for metric, estimate in result.evaluation.estimates.items()},
            "eer_change_interval": results.compute_eer_change(result).interval,
            **calibration_metrics.get(result, {}),
        }
        for system, result in zip(experiment.points + experiment.extensions, all_results, strict=True)
    ]


def _open_imported_background(data: Path) -> Features | None:
    """Open the unnormalised background features that a recipe imported into `data`, if there are any."""
    directory = data / "background_raw"
    return Features.open(directory) if (data / "own_feats").is_file() and directory.is_dir() else None


def _build_setup(
    options: ReportSelectionOptions, experiment: _Experiment, trials: Trials, speakers: TrialSpeakers
) -> ExperimentSetup:
    corpus, remarks, band_reason = read_corpus_description(options.data)
    if options.random_channel:
        corpus = f"{corpus}, random channels"
        remarks = [*remarks, "Each recording was passed through a different random filter."]
    if (features := _open_imported_background(options.data)) and (masked := describe_undefined_values(features)):
        remarks = [*remarks, masked]
    is_target = trials.is_target()
    return ExperimentSetup(
        corpus=corpus,
        corpus_remarks=remarks,
        spec=experiment.spec,
        set_sizes=experiment.sweep["sets"],
        options=experiment.sweep["options"],
        target_count=int(is_target.sum()),
        impostor_count=int((~is_target).sum()),
        speaker_count=len(speakers.names),
        draw_count=options.bootstrap.num_draws,
        repeat_count=len(experiment.points[0].score_files),
        costs=options.costs,
        same_session_target_count=experiment.sweep.get("same_session_targets"),
        band_reason=band_reason,
        audit=read_audit(options.audit) if options.audit else None,
        normalization_choice=read_normalization_choice(path) if (path := options.normalization_choice) else None,
        front_end_search=read_front_end_search(path) if (path := options.front_end_search) else None,
    )


def _write_outputs(options: ReportSelectionOptions, experiment: _Experiment, output: Output) -> str:
    trials, speakers = read_sweep_trials(options.exp, options.data)
    results = _evaluate_experiment(options, experiment, trials, speakers)
    setup = _build_setup(options, experiment, trials, speakers)
    directories, system_spaces = experiment.ranking_directories, experiment.sweep.get("system_spaces", {})
    rankings = {
        system: read_named_ranking(path, FeatureSpec.from_json(system_spaces.get(system, experiment.sweep["space"])))
        for system, path in directories.items()
        if (path / RANKING).is_file()
    }
    # The page compares these rankings feature by feature, so they must be of the sweep's own features.
    main_rankings = {system: rankings[system].names for system in rankings if system not in (SEARCHED, *system_spaces)}
    paths = (directories[system] for system in main_rankings)
    information = next((read_information(path) for path in paths if (path / INFORMATION).is_file()), None)
    measurements = [read_measurement(options.exp / name) for name in options.information]
    write_results(output, setup.corpus, _build_result_rows(experiment, results))
    report = VerificationReport(results, setup, main_rankings, rankings, information, measurements)
    path = write_report(output, report, setup.corpus)
    fused = f", fused {results.fused.eer.value:.2f}%" if results.fused else ""
    return f"{setup.corpus}: baseline EER {results.baseline.eer.value:.2f}%{fused}; open {path}"


def report_selection(options: ReportSelectionOptions) -> str:
    experiment = _read_experiment(options)
    inputs = [
        *(options.exp / name for name in (SWEEP, TRIALS, TEST_SPEAKERS, *experiment.score_files)),
        *(options.data / name for name in (CORPUS_DESCRIPTION_FILE, ENROLL_MODEL2SPK)),
        *(options.exp / name / MEASUREMENT for name in options.information),
        *(path / name for path in experiment.ranking_directories.values() for name in (RANKING, INFORMATION)),
        *([options.audit / AUDIT_FILE] if options.audit else []),
        *([options.normalization_choice / CHOICE_FILE] if options.normalization_choice else []),
        *([options.front_end_search / SEARCH_FILE] if options.front_end_search else []),
        *(features.tables() if (features := _open_imported_background(options.data)) else []),
    ]
    output = Output(options.exp, "report_selection", options, inputs)
    return output.make(partial(_write_outputs, options, experiment, output))


if __name__ == "__main__":
    cli.run_command(report_selection, ReportSelectionOptions, __doc__)
