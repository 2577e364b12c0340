"""Exit when a parent process does. After kill -9, a recipe cannot stop its steps, nor a step its jobs."""

import os
import threading
import time

# The environment variable that lists the parent processes, as host:pid words.
PARENTS_VARIABLE = "SPKMI_PARENTS"


def format_process_id() -> str:
    """Return this process as host:pid."""
    return f"{os.uname().nodename}:{os.getpid()}"


def _parse_local_pids(parents: str) -> list[int]:
    entries = [word.rpartition(":") for word in parents.split()]
    return [int(pid) for host, _, pid in entries if host == os.uname().nodename]


def _is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def has_parent_exited(parents: str) -> bool:
    """Return whether one of `parents` ran on this host and has exited."""
    return not all(map(_is_alive, _parse_local_pids(parents)))


def exit_with_parents(parents: str) -> None:
    """Exit as soon as one of `parents` does. Those on another node or outside this container are not monitored."""
    pids = list(filter(_is_alive, _parse_local_pids(parents)))

    def watch_parents() -> None:
        while all(map(_is_alive, pids)):
            time.sleep(0.1)
        os._exit(1)

    if pids:
        threading.Thread(target=watch_parents, daemon=True).start()
