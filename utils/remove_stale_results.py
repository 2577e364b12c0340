#!/usr/bin/env python3
"""Remove the scores, reports and packaged systems of a recipe's earlier runs that its last run has superseded.

A recipe runs this when it exits. Features, models, enrolled speakers and files that you wrote or edited are kept.
"""

from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import format_names
from spkmi.runtime import cli
from spkmi.runtime.logging import log
from spkmi.runtime.options import CommandOptions, argument
from spkmi.settings import option
from spkmi.validation.recipe_stages import remove_stale_results


@dataclass(frozen=True, kw_only=True)
class RemoveStaleResultsOptions(CommandOptions):
    work_directory: Path = argument("directory with data/ and exp/")
    first_stage: int = option(0, "first stage of the run; the results of earlier ones are kept", minimum=0)
    end_stage: int = option(0, "first stage that the run did not complete or pass over", minimum=0)
    finished: str = option("", "numbers of the stages that the run completed, separated by spaces")


def remove_results(options: RemoveStaleResultsOptions) -> None:
    passed_stages, finished_stages = range(options.first_stage, options.end_stage), options.finished.split()
    if paths := remove_stale_results(options.work_directory.resolve(), passed_stages, set(map(int, finished_stages))):
        log.warning("removed the results of an earlier run in %s", format_names(paths))


if __name__ == "__main__":
    cli.run_command(remove_results, RemoveStaleResultsOptions, __doc__)
