#!/usr/bin/env python3
"""Fail if the steps of a recipe's stage would now give other results.

A recipe runs this for each stage before --stage. It writes nothing.
"""

from dataclasses import dataclass
from pathlib import Path

from spkmi.runtime import cli
from spkmi.runtime.options import CommandOptions, argument
from spkmi.validation.recipe_stages import check_stage


@dataclass(frozen=True, kw_only=True)
class CheckStageOptions(CommandOptions):
    record: Path = argument("data/.spkmi/stages/N in a work directory")


if __name__ == "__main__":
    cli.run_command(lambda options: check_stage(options.record), CheckStageOptions, __doc__)
