#!/usr/bin/env python3
"""Print a tab-separated table of verification metrics, averaged over several runs, with paired intervals.

The runs must have the same trials. Each bootstrap draw of the speakers is applied to every run and system. The
intervals also cover the variation between the repeats of all runs.
"""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from spkmi.errors import InputError, format_names
from spkmi.evaluation.bootstrap import (
    BootstrapOptions,
    Estimate,
    estimate_eer,
    format_change,
    format_estimate,
)
from spkmi.evaluation.detection import ScoreLevels
from spkmi.evaluation.seed_variation import average_repeats
from spkmi.evaluation.verification_metrics import CALIBRATION_METRICS, EER, SECONDARY_METRICS, Metric
from spkmi.io.score_files import read_scores
from spkmi.reports.verification_results import BASELINE
from spkmi.runtime import cli
from spkmi.runtime.checksums import compute_checksum
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, argument, jobs_option, option_group
from spkmi.settings import option
from spkmi.storage.sweep_directory import TRIALS, get_repeat_scores, read_sweep_trials
from spkmi.storage.versioned_json import RESULTS_FILE, read_results

# These are averaged from results.json. Only the EER is recomputed from the scores, for its paired interval.
_STORED_METRICS = (*SECONDARY_METRICS, *reversed(CALIBRATION_METRICS))

type _ResultRow = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class CompareRunsOptions(CommandOptions):
    work_directories: tuple[Path, ...] = argument("the --work-dir of each finished run", metavar="work-dir")
    against: str = option(BASELINE, "the reference row for the changes, as SYSTEM or SYSTEM:K")
    bootstrap: BootstrapOptions = option_group(BootstrapOptions)
    jobs: Jobs = jobs_option(launchable=False)


def _read_result_rows(work_directory: Path) -> dict[str, _ResultRow]:
    """Read the results of the run in `work_directory`, keyed by SYSTEM:K."""
    rows = read_results(work_directory / "exp" / RESULTS_FILE, ("system", "dim", "scores"))
    return {f"{row['system']}:{row['dim']}": row for row in rows}


def _find_reference(against: str, names: Sequence[str]) -> str:
    matches = [name for name in names if against in (name, name.rpartition(":")[0])]
    if len(matches) != 1:
        raise InputError(f"`against` must be one row that every run has ({format_names(names, 100)}), got {against}")
    return matches[0]


def _format_mean(metric: Metric, rows: Sequence[_ResultRow]) -> str:
    """Format the mean of `metric` over `rows`, or return "" if a row lacks it."""
    if not all(metric.key in row for row in rows):
        return ""
    return metric.format_value(fmean(row[metric.key] for row in rows))


def compare_runs(options: CompareRunsOptions) -> None:
    directories = options.work_directories
    runs = [_read_result_rows(directory) for directory in directories]
    trials, speakers = read_sweep_trials(directories[0] / "exp", directories[0] / "data")
    for directory in directories[1:]:
        if (directory / "exp" / TRIALS).read_bytes() != trials.path.read_bytes():
            raise InputError(
                f"{directory} has other trials than {directories[0]}. Compare runs on the same corpus and protocol."
            )
    names = [name for name in runs[0] if all(name in run for run in runs)]
    reference = _find_reference(options.against, names)
    speaker_counts = options.bootstrap.draw_speaker_counts(len(speakers.names))

    def estimate_repeat_eer(path: Path) -> tuple[str, Estimate]:
        """Key the EER by the content of `path`, so that runs with the same seed do not count as two repeats."""
        levels = ScoreLevels.from_scores(read_scores(path, trials), trials.is_target())
        return str(compute_checksum(path)), estimate_eer(levels, speakers, speaker_counts)

    def estimate_run_eers(name: str) -> list[dict[str, Estimate]]:
        return [
            dict(estimate_repeat_eer(directory / "exp" / path) for path in get_repeat_scores(run[name]))
            for directory, run in zip(directories, runs, strict=True)
        ]

    run_eers = dict(zip(names, list(options.jobs.map(estimate_run_eers, names, "bootstrap")), strict=True))
    eers = dict(zip(names, average_repeats([ChainMap(*run_eers[name]) for name in names]), strict=True))
    reference_eer = eers[reference]
    header = ["system", EER.abbreviation, f"change from {reference}", "relative", "each run"]
    print(*header, *(metric.abbreviation for metric in _STORED_METRICS), sep="\t")
    for name, eer in eers.items():
        run_means = [fmean(estimate.value for estimate in repeats.values()) for repeats in run_eers[name]]
        cells = [
            format_estimate(eer, EER.digits),
            format_change(eer - reference_eer),
            f"{eer.value / reference_eer.value - 1:+.1%}" if reference_eer.value else "",
            " ".join(map(EER.format_value, run_means)),
            *(_format_mean(metric, [run[name] for run in runs]) for metric in _STORED_METRICS),
        ]
        print(name, *cells, sep="\t")


if __name__ == "__main__":
    cli.run_command(compare_runs, CompareRunsOptions, __doc__)
