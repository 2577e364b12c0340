"""Run tasks as cluster jobs, through a launcher that has the contract of Kaldi's run.pl.

Tasks and results are pickled into the scratch directory of the step's output.
"""

import hashlib
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spkmi.errors import InputError, ShardError
from spkmi.runtime.nfs import wait_for_files
from spkmi.runtime.output import Output
from spkmi.runtime.parent_monitor import PARENTS_VARIABLE, format_process_id

# Kaldi's launchers export only PATH. These variables affect rounding, caching and provenance.
_EXPORTED_PREFIXES = ("OPENBLAS_", "NUMBA_", "SPKMI_FORCE", "SPKMI_STAGE", "SPKMI_AUDIO_CACHE")


def register_main_module() -> str:
    """Alias the command's module as __mp_main__, its name in results from child processes. Return the command file."""
    module = sys.modules["__mp_main__"] = sys.modules["__main__"]
    return str(Path(getattr(module, "__file__", "")).absolute())


def get_thread_count(cmd: str) -> int:
    """Return the --num-threads of the launcher command `cmd`, or 1."""
    match = re.search(r"--num[-_]threads[ =]+(\d+)", cmd)
    return int(match[1]) if match else 1


def get_result_path(task_path: Path) -> Path:
    """Name a result after the content of `task_path`, so that a rerun finds it whatever else has changed."""
    return task_path.with_name(f"{hashlib.sha256(task_path.read_bytes()).hexdigest()}.result")


def launch_tasks(cmd: str, tasks: Sequence[tuple[Any, ...]], output: Output, label: str) -> Iterator[Any]:
    """Run each of `tasks`, a generator function and its arguments, as a job of `cmd`. Yield all results in order.

    The logs are log/`label`.JOB.log in the directory of `output`. If an earlier run finished some of the jobs, only
    the others run, with the logs `label`.rerun.JOB.log.
    """
    name = re.sub(r"\W+", "_", label)
    task_directory = output.get_scratch_directory() / name
    task_paths = _write_tasks(tasks, task_directory)
    result_paths = list(map(get_result_path, task_paths))
    # The pending tasks form one job array, because concurrent calls of queue.pl would write the same script file.
    pending = {task: result for task, result in zip(task_paths, result_paths, strict=True) if not result.exists()}
    log_name = name if len(pending) == len(tasks) else f"{name}.rerun"
    log_paths = {
        result_path: Path(os.path.relpath(output.directory / "log" / f"{log_name}.{job}.log"))
        for job, result_path in enumerate(pending.values(), 1)
    }
    for log_path in log_paths.values():
        log_path.unlink(missing_ok=True)  # an earlier run's error must not be reported again
    _write_job_script(list(pending), task_directory)
    with _make_shell_safe_path(output.directory) as directory, _make_shell_safe_path(task_directory) as safe_directory:
        arguments = [str(directory / "log" / f"{log_name}.JOB.log"), "bash", str(safe_directory / "job.sh"), "JOB"]
        succeeded = not pending or _run_launcher([*_split_command(cmd), f"JOB=1:{len(pending)}", *arguments])
    wait_for_files(result_paths, lambda path: path.exists() or bool(_read_error(log_paths[path])), succeeded=succeeded)
    if failed_logs := [log_paths[path] for path in result_paths if not path.exists()]:
        log_path = next(filter(_read_error, failed_logs), failed_logs[0])
        raise ShardError(
            f"{len(failed_logs)} of {len(tasks)} jobs failed{_read_error(log_path)}. See {log_path}, then run again."
        )
    for result_path in result_paths:
        with result_path.open("rb") as stream:
            while stream.peek(1):
                yield pickle.load(stream)
    shutil.rmtree(task_directory, ignore_errors=True)


def _split_command(cmd: str) -> list[str]:
    try:
        return shlex.split(cmd)
    except ValueError:
        raise InputError(f"`cmd` must have balanced quotes, got {cmd!r}") from None


def _write_tasks(tasks: Sequence[tuple[Any, ...]], directory: Path) -> list[Path]:
    """Write each of `tasks` to a file in `directory`, and return their paths."""
    directory.mkdir(exist_ok=True)
    task_paths = [directory / f"{job}.task" for job in range(1, len(tasks) + 1)]
    for task_path, task in zip(task_paths, tasks, strict=True):
        task_path.write_bytes(pickle.dumps(task))
    return task_paths


def _write_job_script(task_paths: list[Path], directory: Path) -> None:
    """Write `directory`/job.sh, whose argument is the one-based index of one of `task_paths` to run."""
    worker = [sys.executable, "-m", "spkmi.runtime.worker", register_main_module(), str(directory.resolve())]
    variables = {name: value for name, value in os.environ.items() if name.startswith(_EXPORTED_PREFIXES)}
    variables[PARENTS_VARIABLE] = format_process_id()
    lines = [
        f"cd {shlex.quote(str(Path.cwd()))} || exit",
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
        f"task_numbers=({' '.join(path.stem for path in task_paths)})",
        f'exec {shlex.join(worker)} "${{task_numbers[$1 - 1]}}"',
    ]
    (directory / "job.sh").write_text("\n".join([*lines, ""]), encoding="utf-8")


@contextmanager
def _make_shell_safe_path(directory: Path) -> Iterator[Path]:
    """Yield a relative path to `directory` without special characters, because launchers do not quote paths."""
    relative_path = os.path.relpath(directory.resolve())
    if re.fullmatch(r"[\w.][\w./+-]*", relative_path, re.ASCII) and "JOB" not in relative_path:
        yield Path(relative_path)
        return
    link = Path(f".spkmi-{hashlib.sha256(os.fsencode(relative_path)).hexdigest()[:12]}")
    link.unlink(missing_ok=True)
    link.symlink_to(directory.resolve())
    try:
        yield link
    finally:
        link.unlink()


def _run_launcher(command: list[str]) -> bool:
    """Run `command`, and return whether it succeeded. That only sets the timeout for the jobs' results."""
    try:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise InputError(f"`cmd` must name a program on PATH, got {command[0]} ({error.strerror})") from None
    # On Ctrl-C, subprocess.run would kill the launcher before it has cancelled its jobs.
    return process.wait() == 0


def _read_error(log_path: Path) -> str:
    """Return the last error in the job log `log_path` in parentheses, or an empty string."""
    text = log_path.read_text("utf-8", "replace") if log_path.exists() else ""
    errors = re.findall(r"^job: error: (.*)$", text, re.MULTILINE)
    return f" ({errors[-1]})" if errors else ""
