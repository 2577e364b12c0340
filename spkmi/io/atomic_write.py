"""Atomic writing of a single file that is not part of a step's `Output`."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _link_exclusively(temporary_path: Path, path: Path) -> None:
    """Create `path` with the content of `temporary_path`. Raise FileExistsError if `path` exists."""
    try:
        path.hardlink_to(temporary_path)
    except FileExistsError:
        raise
    except OSError:  # FAT and some network file systems have no hard links, so an empty file reserves the name.
        path.touch(exist_ok=False)
        temporary_path.replace(path)


@contextmanager
def write_atomically(path: Path, *, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path to write, and rename it to `path` on success.

    Without `overwrite`, an existing `path` raises FileExistsError, so only one of several concurrent writers succeeds.
    """
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.draft")
    try:
        yield temporary_path
        if overwrite:
            temporary_path.replace(path)
        else:
            _link_exclusively(temporary_path, path)
    finally:
        temporary_path.unlink(missing_ok=True)
