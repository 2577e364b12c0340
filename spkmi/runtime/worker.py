"""The entry point of a launched job: `python -m spkmi.runtime.worker COMMAND_FILE TASK_DIRECTORY JOB_NUMBER`."""

import io
import os
import pickle
import sys
from multiprocessing.spawn import import_main_path
from pathlib import Path
from typing import Any

from spkmi.runtime import cli
from spkmi.runtime.launcher import get_result_path


class _TaskUnpickler(pickle.Unpickler):
    """A task may name functions of the command's file, which is then imported as multiprocessing would import it."""

    def __init__(self, task_path: Path, command_file: str) -> None:
        super().__init__(io.BytesIO(task_path.read_bytes()))
        self._command_file = command_file

    def find_class(self, module: str, name: str) -> Any:
        if module == "__main__":
            import_main_path(self._command_file)
        return super().find_class(module, name)


def main() -> None:
    command_file, task_directory, job_number = sys.argv[1:]
    task_path = Path(task_directory, f"{job_number}.task")
    result_path = get_result_path(task_path)
    run_shards, *arguments = _TaskUnpickler(task_path, command_file).load()
    temporary_path = result_path.with_suffix(f".{os.getpid()}")
    with temporary_path.open("wb") as stream:
        for result in run_shards(*arguments):
            pickle.dump(result, stream, pickle.HIGHEST_PROTOCOL)
    temporary_path.replace(result_path)


if __name__ == "__main__":
    cli.run_main(main, "job")
