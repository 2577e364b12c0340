"""Write a step's files atomically, record their provenance, and determine whether they are up to date."""

import errno
import fcntl
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from spkmi import __version__
from spkmi.errors import InputError
from spkmi.runtime.checksums import (
    RECORDS_DIRECTORY,
    cache_checksum,
    compute_checksum,
    get_file_version,
    get_stat_signature,
    is_stream,
    record_creation_time,
)
from spkmi.runtime.logging import log
from spkmi.runtime.provenance import (
    add_stage_entry,
    format_input_path,
    format_media_path,
    get_forced_run_id,
    read_record,
    serialize_options,
)
from spkmi.runtime.step_rules import LISTING_STEPS, NAMED_OUTPUT_FORMATS, get_revision


def _get_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode of `path`, which all links to a file have in common."""
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_dev, stat.st_ino


class Output:
    """The files that one step writes into one directory."""

    def __init__(
        self,
        directory: Path,
        step: str,
        options: object,
        inputs: Iterable[Path] = (),
        media: Iterable[Path | str] = (),
        *,
        overwrite: bool = False,
        name: str = "",
        replace_named: bool = False,
        superseded_step: str = "",
    ) -> None:
        """Describe the output of `step` in `directory`.

        Args:
            options: the command's options dataclass, or a mapping. A change in them makes the output out of date.
            inputs: files that are compared by content.
            media: audio and archives, which are read only if their size or times have changed.
            overwrite: recompute, and replace files that the step did not write. `options.overwrite` does the same.
            name: the file name, for a step whose output is one file that the user names.
            replace_named: allow that file, but none beside it, to replace an existing file of its format.
            superseded_step: another step whose files in `directory` may be replaced.
        """
        target = directory / name
        if name == "-" or (name and (target.is_symlink() or (target.exists() and not target.is_file()))):
            raise InputError(f"the output of {step} must be a regular file, because it is replaced; got {target}")
        self.directory = directory
        self._step = step
        self._record_name = f"{step}.{name}" if name else step
        self._overwrite = overwrite or getattr(options, "overwrite", False)
        self._file_name = name
        self._replaceable_name = name if replace_named else None
        input_paths = list(inputs)
        self._reads_stream = any(map(is_stream, input_paths))
        self._media_signatures = {path: get_stat_signature(path) for path in map(format_media_path, media)}
        self._media_checksums: dict[str, str | None] = {}
        self._provenance: dict[str, Any] = {
            "revision": get_revision(step),
            "directory": str(directory.resolve()),
            "options": serialize_options(options),
            "inputs": {format_input_path(path): compute_checksum(path) for path in input_paths},
        }
        self._record_path = directory / RECORDS_DIRECTORY / f"{self._record_name}.json"
        self._staging_directory = directory / RECORDS_DIRECTORY / f"{self._record_name}.partial"
        self._scratch_root = directory / RECORDS_DIRECTORY / f"{self._record_name}.resume"
        self._record = read_record(self._record_path)
        self._superseded_record = (
            read_record(directory / RECORDS_DIRECTORY / f"{superseded_step}.json") if superseded_step else {}
        )
        self._staged_names: dict[str, None] = {}  # an ordered set

    def is_current(self) -> bool:
        """Return whether this revision, these options and these inputs produced the existing files."""
        run_id = get_forced_run_id()
        is_forced = run_id is not None and (run_id.lower() in ("1", "true") or run_id != self._record.get("forced_by"))
        if self._overwrite or is_forced or self._reads_stream:
            return False
        return self._has_same_provenance() and all(map(self._is_unmodified_output, self._record["files"]))

    def make(self, build: Callable[[], str]) -> str:
        """Run `build` unless the output is current. It writes to paths from `stage`, and returns a one-line summary."""
        summary = f"{self._record['summary']} (up to date)" if self.is_current() else self._run_build(build)
        record_path = self._record_path.resolve()
        entry = {"step": self._step, "record": str(record_path), "options": self._provenance["options"]}
        with self._report_full_disk():
            add_stage_entry(record_path, entry)
        return summary

    def stage(self, name: str) -> Path:
        """Return the temporary path of the file that will become `name` in the output directory."""
        path = self.directory / name
        if self._is_input(name):
            raise InputError(f"{path} is an input of {self._step}, and must not be replaced. Choose another output.")
        if path.is_dir():
            raise InputError(f"{path} is a directory, but {self._step} must write a file there. Choose another output.")
        if path.exists() and not self._is_unmodified_output(name):
            self._check_replaceable(name)
        self._staged_names[name] = None
        (self._staging_directory / name).parent.mkdir(parents=True, exist_ok=True)
        return self._staging_directory / name

    def protect_inputs(self, paths: Iterable[Path]) -> None:
        """Protect `paths`, inputs that were discovered while the step ran, from replacement and removal."""
        self._input_ids.update(filter(None, map(_get_file_id, paths)))

    def add_media_checksums(self, checksums: Mapping[str, str | None]) -> None:
        """Store `checksums` by path from the jobs that read the media, so that the commit need not read it again."""
        self._media_checksums.update(checksums)

    def get_scratch_directory(self) -> Path:
        """Return a directory for unfinished work. It survives a failed run while options and inputs are unchanged."""
        directory = self._scratch_root / self._scratch_name
        if not directory.is_dir():
            self.clear_scratch()
            directory.mkdir(parents=True)
        return directory

    def clear_scratch(self) -> None:
        shutil.rmtree(self._scratch_root, ignore_errors=True)

    @cached_property
    def _scratch_name(self) -> str:
        if self._reads_stream:
            return os.urandom(8).hex()
        versions = {path: get_file_version(Path(path)) for path in self._media_signatures}
        return hashlib.sha256(json.dumps([self._provenance, versions]).encode()).hexdigest()[:16]

    def _run_build(self, build: Callable[[], str]) -> str:
        with self._report_full_disk(), self._acquire_lock(), self._log_to_file():
            shutil.rmtree(self._staging_directory, ignore_errors=True)
            try:
                summary = build()
                self._commit_files(summary)
                self.clear_scratch()
            finally:
                shutil.rmtree(self._staging_directory, ignore_errors=True)
            log.info(summary)
        return summary

    def _check_replaceable(self, name: str) -> None:
        """Raise InputError unless the file `name`, which this step did not write, may be replaced."""
        path = self.directory / name
        file_format = NAMED_OUTPUT_FORMATS.get(self._step) if name == self._file_name else None
        if file_format and not file_format.matches_file(path):
            raise InputError(f"{path} exists and is not {file_format.description}. Move it, or choose another output.")
        if not (self._overwrite or name == self._replaceable_name):
            hint = "" if self._replaceable_name else ", or pass `overwrite` true"
            raise InputError(
                f"{path} exists and was not written by {self._step}, or was modified since. "
                f"Move it, or choose another output{hint}."
            )

    def _is_unmodified_output(self, name: str) -> bool:
        checksums = self._superseded_record.get("files", {}) | self._record.get("files", {})
        return name in checksums and compute_checksum(self.directory / name) == checksums[name]

    @cached_property
    def _input_ids(self) -> set[tuple[int, int] | None]:
        return {_get_file_id(Path(path)) for path in [*self._provenance["inputs"], *self._media_signatures]} - {None}

    def _is_input(self, name: str) -> bool:
        path = self.directory / name
        is_listed = str(path.resolve()) in self._provenance["inputs"] or str(path.absolute()) in self._media_signatures
        return is_listed or (path.exists() and _get_file_id(path) in self._input_ids)

    def _has_same_provenance(self) -> bool:
        signatures = self._media_signatures
        if self._record.get("origin") != self._provenance or self._record["media"].keys() != signatures.keys():
            return False
        media = self._record["media"]
        touched = {path: recorded for path, (signature, recorded) in media.items() if signature != signatures[path]}
        if not all(recorded and compute_checksum(path) == recorded for path, recorded in touched.items()):
            return False
        if touched:
            # With their new signatures recorded, the next run need not read these files.
            media |= {path: [signatures[path], recorded] for path, recorded in touched.items()}
            with suppress(OSError, InputError), self._acquire_lock():
                self._write_temporary_record(self._record).replace(self._record_path)
        return True

    def _get_media_checksum(self, path: str) -> str | None:
        """Return the checksum of the media file `path`, or None if it changed while the step ran."""
        try:
            value = None if self._step in LISTING_STEPS else self._media_checksums.get(path) or compute_checksum(path)
        except OSError:
            return None  # an unreadable file that --skip-bad skipped
        return value if get_stat_signature(path) == self._media_signatures[path] else None

    def _write_temporary_record(self, record: dict[str, Any], suffix: str = ".complete") -> Path:
        temporary_path = self._record_path.with_suffix(suffix)
        temporary_path.write_text(json.dumps(record), encoding="utf-8")
        return temporary_path

    def _commit_files(self, summary: str) -> None:
        """Replace the previous files by the staged ones, and record them with `summary`."""
        files = {name: compute_checksum(self._staging_directory / name) for name in self._staged_names}
        archives = {name: value for name, value in files.items() if name.endswith(".ark") and value}
        changed_archives = [
            name for name, value in archives.items() if compute_checksum(self.directory / name) != value
        ]
        media = {
            path: [signature, self._get_media_checksum(path)] for path, signature in self._media_signatures.items()
        }
        record = {
            "spkmi": __version__,
            "summary": summary,
            "files": files,
            "origin": self._provenance,
            "media": media,
            "forced_by": get_forced_run_id(),
        }

        # Everything that needs disk space happens before the first previous file is removed.
        complete_record = self._write_temporary_record(record)
        pending_record = self._write_temporary_record({"files": files}, ".pending")
        for directory in {(self.directory / name).parent for name in files}:
            directory.mkdir(parents=True, exist_ok=True)
        for name in changed_archives:
            record_creation_time(self.directory / name, self._staging_directory / name)

        previous_files = (self._record or self._superseded_record).get("files", {})
        previous_names = list(filter(self._is_unmodified_output, previous_files))
        # A previous output that is now an input belongs to the user, together with the files beside it.
        if any(map(self._is_input, previous_names)):
            previous_names = []
        # An index is removed before its archive and restored after it, so old and new never coexist.
        for name in reversed([*previous_names, *files]):
            (self.directory / name).unlink(missing_ok=True)
        pending_record.replace(self._record_path)
        for name in files:
            (self._staging_directory / name).replace(self.directory / name)
        complete_record.replace(self._record_path)
        self._record = record
        for name, value in archives.items():
            cache_checksum(self.directory / name, value)

    @contextmanager
    def _report_full_disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise InputError(
                f"{self.directory} cannot be written ({error.strerror}). Free disk space and run again."
            ) from None

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        self._record_path.parent.mkdir(parents=True, exist_ok=True)
        with self._record_path.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another {self._step} is writing {self.directory}. Wait until it ends.") from None
            except OSError:
                pass  # Some cluster file systems have no locks.
            yield

    @contextmanager
    def _log_to_file(self) -> Iterator[None]:
        log_path = self.directory / "log" / f"{self._record_name}.log"
        log_path.parent.mkdir(exist_ok=True)
        handler = logging.FileHandler(log_path, "w", "utf-8", errors="replace")
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.info("%s %s", self._step, json.dumps(self._provenance["options"]))
        try:
            yield
        except Exception as error:
            log.info("failed: %s", error)
            raise
        finally:
            log.removeHandler(handler)
            handler.close()
