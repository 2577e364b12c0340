"""Detection of a recipe's stale stages and removal of its stale results, from the entries that its steps recorded."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from spkmi.errors import InputError
from spkmi.io.directory_tree import walk_files
from spkmi.runtime.checksums import RECORDS_DIRECTORY, compute_checksum, get_stat_signature
from spkmi.runtime.provenance import read_record
from spkmi.runtime.step_rules import LISTING_STEPS, get_revision
from spkmi.storage.data_directory import DataDir

# These steps read all files of a directory tree.
_TREE_STEPS = frozenset({"prepare_folder", "import_feats"})
# Users read or deploy the outputs of these steps. Those of the others are intermediate, and a later run may reuse them.
_RESULT_STEPS = frozenset(
    {"audit_labels", "calibrate_scores", "compute_metrics", "evaluate_ratio", "evaluate_weights", "identify"}
    | {"measure_information", "normalize_scores", "package_system", "report_ratio", "report_selection"}
    | {"choose_normalization", "score_trials", "search_front_end", "sweep_features", "write_nist_submission"}
)


def _find_changed_inputs(record: dict[str, Any]) -> Iterator[str]:
    for path, checksum in record["origin"]["inputs"].items():
        if compute_checksum(path) != checksum:
            yield path
    for path, (signature, checksum) in record["media"].items():
        if get_stat_signature(path) != signature and not (checksum and compute_checksum(path) == checksum):
            yield path


def _find_added_files(media: Collection[str], entry_time: float) -> Iterator[Path]:
    """Find files of the types of `media` that have been added to their tree, or moved into it, since `entry_time`."""
    root = Path(os.path.commonpath([Path(path).parent for path in media]))
    suffixes = {Path(path).suffix for path in media}
    for path in walk_files(root):
        if path.suffix in suffixes and str(path) not in media:
            lineage = [path, *(parent for parent in path.parents if root in parent.parents)]
            if any(item.lstat().st_ctime > entry_time for item in lineage):
                yield path


def _find_added_inputs(step: str, record: dict[str, Any], entry_time: float) -> Iterator[Path]:
    """Find inputs newer than `entry_time` that `record` cannot list: a data directory's new table, or more audio."""
    inputs = set(map(Path, record["origin"]["inputs"]))
    directories = [path.parent for path in inputs if path.name == "wav.scp" and path.with_name("utt2spk") in inputs]
    paths = {
        table for path in directories for table in DataDir.open(path).list_tables() if table.resolve() not in inputs
    }
    if step in LISTING_STEPS:
        paths |= {Path(path).parent for path in record["media"]}
    yield from (path for path in sorted(paths) if path.stat().st_ctime > entry_time)
    if step in _TREE_STEPS and record["media"] and "specifier" not in record["origin"]["options"]:
        yield from _find_added_files(record["media"], entry_time)


def _get_stale_reason(entry: dict[str, Any], entry_time: float) -> str | None:
    """Return why the output of `entry` is stale, or None. Outputs that the user supplied or edited are not stale."""
    if "config" in entry:
        return None if compute_checksum(entry["config"]) == entry["checksum"] else f"{entry['config']} has changed"
    step, record = entry["step"], read_record(Path(entry["record"]))
    if not record:
        return None
    if "origin" not in record:
        return f"{step} was interrupted while it replaced its output"
    directory = record["origin"]["directory"]
    if record["origin"].get("revision") != get_revision(step):
        return f"{directory} was written by another version of {step}, whose results may differ"
    if record["origin"]["options"] != entry["options"]:
        return f"{directory} has since been written with other options of {step}"
    if changed_path := next(chain(_find_changed_inputs(record), _find_added_inputs(step, record, entry_time)), None):
        return f"{directory} is out of date, because {changed_path} has changed"
    return None


def check_stage(stage_directory: Path) -> None:
    """Raise InputError if an entry in `stage_directory`, whose name is the stage number, is stale."""
    for path in sorted(path for path in stage_directory.iterdir() if path.suffix == ".json"):
        entry = read_record(path)
        if reason := _get_stale_reason(entry, path.stat().st_mtime) if entry else f"{path} is corrupt":
            raise InputError(f"{reason}; rerun from --stage {stage_directory.name}")


def _list_step_records(stage_directory: Path, work_directory: Path) -> dict[Path, str]:
    """Return the step of each record that `stage_directory` names. A copied `work_directory` has another's records."""
    entries = map(read_record, stage_directory.glob("*.json"))
    steps = {Path(entry["record"]): entry["step"] for entry in entries if "record" in entry}
    return {path: step for path, step in steps.items() if path.is_relative_to(work_directory)}


def _has_replaced_input(record_path: Path) -> bool:
    """Return whether an input of the record `record_path` has changed. Audio that is only missing may be unmounted."""
    record = read_record(record_path)
    changed_paths = _find_changed_inputs(record) if "origin" in record else ()
    return any(path not in record["media"] or Path(path).exists() for path in changed_paths)


def _remove_output(record_path: Path) -> bool:
    """Remove the unmodified files of `record_path`, its log, and directories that become empty. Return if any were."""
    directory, files = record_path.parent.parent, read_record(record_path).get("files", {})
    paths = [directory / name for name, checksum in files.items() if compute_checksum(directory / name) == checksum]
    for path in [*paths, record_path, record_path.with_suffix(".lock"), directory / f"log/{record_path.stem}.log"]:
        path.unlink(missing_ok=True)
        with suppress(OSError):
            os.removedirs(path.parent)
    return bool(paths)


def remove_stale_results(work_directory: Path, passed_stages: range, finished_stages: Collection[int]) -> list[str]:
    """Remove the results of earlier runs that the last run did not confirm, and return their directories.

    That run reached the end of `passed_stages`, of which it executed `finished_stages`. Any other results of
    `passed_stages` are removed. Those of a later stage are removed if an input of it or of an earlier one has changed.
    """
    stages_directory = work_directory / "data" / RECORDS_DIRECTORY / "stages"
    confirmed: dict[Path, str] = {}
    unconfirmed: dict[int, dict[Path, str]] = {}
    for directory in stages_directory.glob("[0-9]*"):
        stage, steps = int(directory.stem), _list_step_records(directory, work_directory)
        if stage < passed_stages.start or (stage in finished_stages and not directory.suffix):
            confirmed |= steps
        else:
            unconfirmed.setdefault(stage, {}).update(steps)

    directories, is_stale = set(), False
    for stage, steps in sorted(unconfirmed.items()):
        steps = {path: step for path, step in steps.items() if path not in confirmed}
        if stage not in passed_stages:
            is_stale = is_stale or any(map(_has_replaced_input, steps))
        if is_stale or stage in passed_stages:
            removed = [path for path, step in steps.items() if step in _RESULT_STEPS and _remove_output(path)]
            directories |= {str(path.parent.parent.relative_to(work_directory)) for path in removed}
            if removed and stage not in finished_stages:
                (stages_directory / str(stage) / "finished").unlink(missing_ok=True)
    for stage in range(passed_stages.stop):
        shutil.rmtree(stages_directory / f"{stage}.earlier", ignore_errors=True)
    return sorted(directories)
