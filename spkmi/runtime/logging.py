"""The logger, progress bars, and the run log of a recipe."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

lazy from tqdm import tqdm

from spkmi.errors import InputError

# A recipe sets this environment variable to its log/run.log.
_RUN_LOG_VARIABLE = "SPKMI_LOG"

log = logging.getLogger("spkmi")


def show_progress[Item](items: Sequence[Item], label: str) -> Iterator[Item]:
    """Iterate over `items`. On a terminal, show a bar named `label` once half a second has passed."""
    if len(items) < 2 or not (sys.stderr and sys.stderr.isatty()):
        return iter(items)
    return iter(tqdm(items, label, leave=False, delay=0.5))


def add_to_run_log(line: str) -> None:
    """Append `line` to the run log, if a recipe is running."""
    if path := os.environ.get(_RUN_LOG_VARIABLE):
        try:
            with Path(path).open("a", encoding="utf-8", errors="replace") as stream:
                stream.write(f"{line}\n")
        except OSError as error:
            raise InputError(f"{path} cannot be written ({error.strerror}). Free disk space and run again.") from None


def print_status(line: str) -> None:
    """Print `line` without breaking the progress bars, and append it to the run log."""
    tqdm.write(f"  {line}")
    sys.stdout.flush()
    add_to_run_log(f"  {line}")
