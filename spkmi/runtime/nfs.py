"""Wait for files that other nodes wrote. NFS may show a new file a minute late."""

import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from spkmi.runtime.logging import log

# In seconds. The first is about that of slurm.pl. After a known failure, waiting only improves the error message.
_TIMEOUT_AFTER_SUCCESS = 75.0
_TIMEOUT_AFTER_FAILURE = 2.0
_MAX_POLL_INTERVAL = 3.0


def _invalidate_directory_cache(directory: Path) -> None:
    """Modify `directory`, which makes the NFS client drop its cached listing."""
    with suppress(OSError), tempfile.NamedTemporaryFile(dir=directory, prefix=".refresh"):
        pass


def wait_for_files(files: Iterable[Path], is_ready: Callable[[Path], bool], *, succeeded: bool) -> None:
    """Poll until `is_ready` is true of all `files`, or until a timeout. `succeeded` is the launcher's status."""
    timeout = _TIMEOUT_AFTER_SUCCESS if succeeded else _TIMEOUT_AFTER_FAILURE
    elapsed, interval, has_warned = 0.0, 0.05, False
    while (files := [file for file in files if not is_ready(file)]) and elapsed < timeout:
        if elapsed > _TIMEOUT_AFTER_FAILURE and not has_warned:
            log.warning("the jobs have ended, but %s is not visible yet; waiting up to %.0f s", files[0], timeout)
            has_warned = True
        time.sleep(interval)
        elapsed += interval
        interval = min(1.5 * interval, _MAX_POLL_INTERVAL)
        for directory in {file.parent for file in files}:
            _invalidate_directory_cache(directory)
