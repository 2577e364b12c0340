"""Run a command: set up the process, parse the options, and print a one-line summary or an error without traceback."""

import atexit
import gc
import logging
import os
import re
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path

from spkmi.errors import InputError
from spkmi.runtime.jobs import configure_allocator, get_blas_controller
from spkmi.runtime.logging import add_to_run_log, log
from spkmi.runtime.option_parser import OptionParser
from spkmi.runtime.options import CommandOptions
from spkmi.runtime.parent_monitor import PARENTS_VARIABLE, exit_with_parents, has_parent_exited
from spkmi.runtime.provenance import STAGE_VARIABLE

# Parallelism is across shards. A BLAS thread pool would only spin, and round differently on each number of cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Importing numba or reading a large table creates many long-lived objects and no cycles, which make collection slow.
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)


def _spell_parameters(message: str, spellings: Mapping[str, str]) -> str:
    """Replace each backquoted parameter name in `message` by its command-line form in `spellings`."""
    return re.sub(r"`(\w+)`", lambda match: spellings.get(match[1], match[0]), message)


class _WarningFormatter(logging.Formatter):
    def __init__(self, command_name: str, spellings: Mapping[str, str]) -> None:
        super().__init__(f"{command_name}: warning: %(message)s")
        self._spellings = spellings

    def format(self, record: logging.LogRecord) -> str:
        return _spell_parameters(super().format(record), self._spellings)


def run_command[Options: CommandOptions](
    command: Callable[[Options], str | None], options_class: type[Options], help: str | None, *, config: bool = False
) -> None:
    """Parse the command line into `options_class`, and run `command` on it. `config` adds Kaldi's --config."""
    parser = OptionParser(Path(sys.argv[0]).stem, options_class, help, config=config)
    run_main(lambda: command(parser.parse_options(sys.argv[1:])), spellings=parser.spellings)


def run_main(
    main: Callable[[], str | None], job_name: str = "", *, spellings: Mapping[str, str] = frozendict()
) -> None:
    """Set up the process, run `main`, and print the summary that it returns or the error that it raises.

    A launched job passes its `job_name`. Messages show the parameters in `spellings` as the command line spells them.
    """
    if sys.getfilesystemencoding() != "utf-8":
        # Tables are UTF-8 in every locale, so the paths in them must be too.
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    name, parents = job_name or Path(sys.argv[0]).stem, os.environ.get(PARENTS_VARIABLE, "")
    exit_with_parents(parents)
    # A recipe's local/ scripts outlive it if it is killed between two of their steps.
    if STAGE_VARIABLE in os.environ and not job_name and has_parent_exited(parents):
        sys.exit(f"{name}: error: the recipe that started this command has ended. Run the recipe again.")
    if os.environ.get("OPENBLAS_NUM_THREADS") == "1":
        get_blas_controller().limit(limits=1)  # NumPy may have been imported before the variable was set
    configure_allocator()
    logging.raiseExceptions = False  # a full disk is reported once, by the step
    console = logging.StreamHandler()
    console.setLevel(logging.WARNING)
    console.setFormatter(_WarningFormatter(name, spellings))
    log.addHandler(console)
    try:
        if summary := main():
            print(f"{name}: {summary}")
            add_to_run_log(f"{name}: {summary}")
    except InputError as error:
        sys.exit(f"{name}: error: {_spell_parameters(str(error), spellings)}")
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}. Check the path and its permissions." if error.filename else error
        sys.exit(f"{name}: error: {cause}")
    except UnicodeEncodeError as error:
        sys.exit(f"{name}: error: expected a UTF-8 file name, got {error.object.strip()[:200]!a}. Rename the file.")
    except MemoryError:
        sys.exit(f"{name}: error: out of memory. Lower --nj or the model size, or use a machine with more memory.")
    except KeyboardInterrupt:
        print(f"{name}: interrupted; earlier results are intact", file=sys.stderr)
        sys.exit(128 + signal.SIGINT)
    finally:
        log.removeHandler(console)
