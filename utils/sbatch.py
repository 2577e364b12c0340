#!/usr/bin/env python3
"""Run jobs on Slurm, with the contract of Kaldi's run.pl.

usage: sbatch [option ...] [JOB=1:n] <log> <command...>

For a step or a recipe, write --cmd "spkmi sbatch --mem 2G". JOB is replaced in the log and the command.
--num-threads, --max-jobs-run, --gpu and --mem 0 are as in Kaldi.
Any other option, such as --partition gpu, -p gpu or --exclusive, goes to Slurm's sbatch.
"""

import sys

from spkmi.runtime import cli
from spkmi.runtime.slurm import JobArray


def main() -> None:
    if sys.argv[1:2] in (["-h"], ["--help"]):
        print((__doc__ or "").partition("\n\n")[2], end="")
    else:
        JobArray.from_arguments(sys.argv[1:]).run_jobs()


if __name__ == "__main__":
    cli.run_main(main)
