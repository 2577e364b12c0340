"""Map a function over shards, on threads, processes or cluster jobs, and combine the results in a fixed order.

The data and never the number of jobs determine the shards, so a result is the same on any number of threads or nodes.
A launcher pickles the function, which must therefore be a module-level one or a `partial` of one.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from itertools import pairwise
from operator import add
from typing import Any
lazy import ctypes
lazy import multiprocessing
lazy from concurrent.futures import ProcessPoolExecutor

lazy from threadpoolctl import ThreadpoolController

from spkmi.runtime.launcher import get_thread_count, launch_tasks, register_main_module
from spkmi.runtime.logging import show_progress
from spkmi.runtime.output import Output
from spkmi.runtime.parent_monitor import exit_with_parents, format_process_id

# Jobs return at most this many partial sums. With more shards, consecutive ones are added first.
_MAX_PARTIAL_SUMS = 256
# A recipe sets this environment variable to a directory that exists until the end of its run.
AUDIO_CACHE_VARIABLE = "SPKMI_AUDIO_CACHE"
# More utterances than this are probably short. Interpreter time then dominates, and processes outperform threads.
MAX_UTTERANCES_FOR_THREADS = 5000


def count_usable_cores() -> int:
    """Count the cores that the scheduler allows this process."""
    return os.process_cpu_count() or 1


@dataclass(frozen=True)
class Jobs:
    """`count` threads in this process or, with `cmd`, that many jobs through a launcher with run.pl's contract."""

    count: int = field(default_factory=count_usable_cores)
    cmd: str = ""
    output: Output | None = None

    def bind_output(self, output: Output) -> Jobs:
        """Return jobs that store their logs and unfinished results with `output` when they are launched."""
        return replace(self, output=output)

    def to_local(self) -> Jobs:
        """Return jobs without the launcher, for arrays that are already in this process."""
        return Jobs(min(self.count, count_usable_cores())) if self.cmd else self

    def map[Shard, Result](
        self, function: Callable[[Shard], Result], shards: Sequence[Shard], label: str, *, holds_gil: bool = False
    ) -> Iterator[Result]:
        """Yield `function` of each of `shards` in order, with only a few results in memory at a time.

        `label` names the progress bar and the logs. A function that `holds_gil` runs in processes instead of threads.
        """
        run_shards = partial(_map_in_pool, _create_process_pool if holds_gil else ThreadPoolExecutor, function)
        return self._launch_jobs(run_shards, shards, label) if self.cmd else run_shards(shards, self.count, label)

    def sum[Shard, Result](self, function: Callable[[Shard], Result], shards: Sequence[Shard], label: str) -> Result:
        """Sum `function` over `shards`, in their order."""
        if len(shards) == 1 and not self.cmd:
            with _single_threaded_blas:
                return function(shards[0])
        batch_size = -(-len(shards) // _MAX_PARTIAL_SUMS)
        batches = [shards[start : start + batch_size] for start in range(0, len(shards), batch_size)]
        return reduce(add, self.map(partial(_sum_batch, function), batches, label))

    def run_tasks[Item, Result](
        self, task: Callable[[Item, Jobs], Result], items: Sequence[Item], label: str
    ) -> Iterator[Result]:
        """Run a `task` that is parallel itself on each of `items`: one at a time, or as launched jobs."""
        if self.cmd:
            return self._launch_jobs(partial(_run_sequentially, task), items, label)
        return _run_sequentially(task, items, self.count, label)

    def _launch_jobs[Shard, Result](
        self, run_shards: Callable[..., Iterator[Result]], shards: Sequence[Shard], label: str
    ) -> Iterator[Result]:
        assert self.output, "launched jobs require an output; call bind_output()"
        job_count, thread_count = min(self.count, len(shards)), get_thread_count(self.cmd)
        bounds = [0, *(len(shards) * job // job_count for job in range(1, job_count + 1))]
        tasks = [(run_shards, shards[start:end], thread_count, label) for start, end in pairwise(bounds)]
        return launch_tasks(self.cmd, tasks, self.output, label)


@cache
def get_blas_controller() -> Any:
    return ThreadpoolController()


class _SingleThreadedBlas:
    """A reference-counted limit of one BLAS thread. The limit is process-wide, and callers' threads may overlap."""

    def __init__(self) -> None:
        self._lock, self._user_count = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._user_count:
                self._limit = get_blas_controller().limit(limits=1)
            self._user_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._user_count -= 1
            if not self._user_count:
                self._limit.restore_original_limits()


_single_threaded_blas = _SingleThreadedBlas()


def configure_allocator() -> None:
    """Stop glibc from returning a shard's arrays to the system, which would zero new pages for the next shard."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        trim_threshold, mmap_threshold = -1, -3
        mallopt(trim_threshold, 128 << 20)
        mallopt(mmap_threshold, 32 << 20)


def _initialize_process(parent: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    exit_with_parents(parent)
    configure_allocator()


def _create_process_pool(count: int) -> Executor:
    register_main_module()
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(count, context, _initialize_process, (format_process_id(),))


def _map_in_pool[Shard, Result](
    create_pool: Callable[[int], Executor],
    function: Callable[[Shard], Result],
    shards: Sequence[Shard],
    worker_count: int,
    label: str,
) -> Iterator[Result]:
    if worker_count == 1 or len(shards) == 1:
        with _single_threaded_blas:
            yield from map(function, show_progress(shards, label))
        return
    pool = create_pool(worker_count)
    try:
        with _single_threaded_blas:
            results = pool.map(function, shards, buffersize=2 * worker_count - 1)
            for _ in show_progress(range(len(shards)), label):
                yield next(results)
    finally:
        pool.shutdown(cancel_futures=True)


def _run_sequentially[Item, Result](
    task: Callable[[Item, Jobs], Result], items: Sequence[Item], thread_count: int, label: str
) -> Iterator[Result]:
    return (task(item, Jobs(thread_count)) for item in show_progress(items, label))


def _sum_batch[Shard, Result](function: Callable[[Shard], Result], shards: Sequence[Shard]) -> Result:
    return reduce(add, map(function, shards))
