"""Commands in a user's scp files. As in Kaldi, an entry that ends in | is run by the shell."""

import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from spkmi.errors import InputError, SetupError

# pipefail returns only the last failure, and a SIGPIPE there would hide a real failure before it.
_STATUS_PREFIX = "spkmi-pipe-statuses:"
_STATUS_WRAPPER = f'{{ %s\n}}; status=$? all="${{PIPESTATUS[*]}}"; echo "{_STATUS_PREFIX}$all" >&2; exit $status'
_SIGPIPE_STATUS = 128 + signal.SIGPIPE
_NOT_EXECUTABLE_STATUSES = (126, 127)
_CONDITIONAL_AFTER_PIPELINE = re.compile(r"\|.*(&&|\|\|)")
_QUOTED_TEXT_OR_PIPE = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|[>|]\||\|&?""")
# Copies its input. Once the reader has exited, it discards up to 4 GiB, so that a finite writer can finish.
_DRAIN_COMMAND = f"{{ cat 2>/dev/null || head -c {1 << 32} >/dev/null; }}"


def is_pipe(entry: str) -> bool:
    return entry.endswith("|")


@dataclass(frozen=True)
class _CommandResult:
    stdout: bytes
    stderr: str
    failure_statuses: list[int]
    may_be_broken_pipe: bool = False


def _run_command(command: str, stdout: BinaryIO | int) -> _CommandResult:
    """Run `command` in bash, and collect the exit status of each program of a pipeline."""
    is_pipeline = "|" in command
    arguments = ["bash", "-o", "pipefail", "-c", _STATUS_WRAPPER % command if is_pipeline else command]
    process = subprocess.run(arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=subprocess.PIPE)
    stderr = process.stderr.decode(errors="replace")
    if not process.returncode:
        return _CommandResult(process.stdout, stderr, [])
    match = re.search(rf"{_STATUS_PREFIX}([\d ]*[1-9][\d ]*)", stderr)
    *earlier_statuses, last_status = map(int, match[1].split()) if match else [process.returncode]
    # The shell treats SIGPIPE as a failure, so a command that depends on the pipeline has not run as intended.
    allowed_statuses = (0,) if _CONDITIONAL_AFTER_PIPELINE.search(command) else (0, _SIGPIPE_STATUS)
    failures = [status for status in earlier_statuses if status not in allowed_statuses]
    if last_status:
        failures.append(last_status)
    may_be_broken_pipe = is_pipeline and bool(failures) and last_status in (0, _SIGPIPE_STATUS)
    return _CommandResult(process.stdout, re.sub(rf"{_STATUS_PREFIX}[\d ]+", "", stderr), failures, may_be_broken_pipe)


def _insert_drains(command: str) -> str:
    """Rewrite `command` so that no program's output is closed early."""
    return _QUOTED_TEXT_OR_PIPE.sub(lambda match: f"| {_DRAIN_COMMAND} |" if match[0] == "|" else match[0], command)


def run_pipe(entry: str, stdout: BinaryIO | int = subprocess.PIPE) -> bytes:
    """Run the scp `entry`, and return its output unless `stdout` is an empty file that receives it.

    Raise InputError if any program of the pipeline fails, other than because a later one has stopped reading.
    """
    command = entry.removesuffix("|").strip()
    result = _run_command(command, stdout)
    setup_statuses = [status for status in result.failure_statuses if status in _NOT_EXECUTABLE_STATUSES]
    if result.may_be_broken_pipe and not setup_statuses:
        # FFmpeg and Python catch SIGPIPE and exit as for any error. Only a run without it distinguishes the two.
        if not isinstance(stdout, int):
            os.ftruncate(stdout.fileno(), os.lseek(stdout.fileno(), 0, os.SEEK_SET))
        result = _run_command(_insert_drains(command), stdout)
    if not result.failure_statuses:
        return result.stdout
    lines = result.stderr.strip().split("\n")
    # Kaldi prints its error before its stack trace.
    message = next((line for line in lines if line.startswith("ERROR")), lines[-1]) or "no message"
    error_class, status = (
        (SetupError, setup_statuses[0]) if setup_statuses else (InputError, result.failure_statuses[-1])
    )
    raise error_class(f"the command {command!r} failed with status {status} ({message}). Test it in a shell.")


def list_referenced_files(entry: str) -> list[Path]:
    """List the files that the scp `entry` reads: its path, or those words of its command that name existing files."""
    if not is_pipe(entry):
        return [Path(entry)]
    try:
        words = shlex.split(entry.removesuffix("|")) if any(quote in entry for quote in "'\"\\") else entry.split()
        candidates = [Path(re.sub(r"^(ark|scp)[a-z,]*:|(:\d+)?\|?$", "", word)) for word in words]
        return [path for path in candidates if path.is_file()]
    except ValueError, OSError:
        return []
