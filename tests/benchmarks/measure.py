"""Measurement of a command's time and memory, and Markdown table output."""

import os
import subprocess
import tempfile
import time
from typing import NamedTuple

ONE_THREAD = dict.fromkeys(["OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")
# An installed package has cached bytecode, so enable it whatever the caller's environment is.
ENVIRONMENT = ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": ""}


class Measurement(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    megabytes: float  # the peak RSS of the largest process
    output: str


def measure_command(*command):
    with tempfile.TemporaryFile("w+") as output:
        start_time = time.monotonic()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=os.environ | ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds, process.returncode = time.monotonic() - start_time, status
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(f"{command} failed:\n{text}")
    return Measurement(usage.ru_utime + usage.ru_stime, wall_seconds, usage.ru_maxrss / 1024, text)


def measure_step(name, *arguments):
    return measure_command("spkmi", name, *arguments)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_heading(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
