"""Make a data directory from a Kaldi read specifier, for import_feats and for the --feats option of other steps."""

import hashlib
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from spkmi.errors import InputError, format_names
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.io import kaldi_scp
from spkmi.io.kaldi_archive import index_archive
from spkmi.io.kaldi_specifiers import ReadSpecifier
from spkmi.io.text_tables import write_rows
from spkmi.runtime.checksums import RECORDS_DIRECTORY, get_creation_time_path
from spkmi.runtime.logging import log
from spkmi.runtime.output import Output
from spkmi.settings import option
from spkmi.storage.archives import list_script_inputs, read_script
from spkmi.storage.data_directory import FEATURE_NAMES, DataDir, copy_feature_names
from spkmi.storage.features import find_masked_sources
from spkmi.storage.imported_features import write_external_features
from spkmi.storage.undefined_values import load_arrays_with_nan


def _get_seekable_path(specifier: ReadSpecifier, output: Output) -> Path:
    """Return the archive or script file of `specifier`. A stream is first saved in `output`."""
    if not specifier.is_stream:
        return Path(specifier.source)
    path = output.stage("feats.ark") if specifier.table_type == "ark" else output.get_scratch_directory() / "feats.scp"
    specifier.save_stream(path)
    return path


def _index_records(specifier: ReadSpecifier, path: Path) -> tuple[dict[str, str], set[str]]:
    """Return the feats.scp value of each record in `path`, and the keys that a permissive `specifier` skips."""
    if specifier.table_type == "ark":
        offsets = index_archive(path, specifier.source, stop_at_error=specifier.is_permissive)
        return {key: f"{path.resolve()}:{offset}" for key, offset in offsets.items()}, set()
    table = read_script(path)
    if specifier.is_permissive:
        return table, set(kaldi_scp.probe_entries(table, path)[1])
    kaldi_scp.scan_entries(table, path)
    return table, set()


def _write_vectors(output: Output, table: dict[str, str], source: Path) -> None:
    """Write each vector that the script `table` from `source` refers to as a matrix of one row."""
    entries = kaldi_scp.scan_entries(table, source)
    rows = list(map(np.atleast_2d, load_arrays_with_nan(entries, find_masked_sources(entries))))
    spec = FeatureSpec.from_dim(rows[0].shape[1])
    write_external_features(output, spec, dict(zip(table, rows, strict=True)), source, clip_vectors=True)


def _write_data_directory(specifier_text: str, data: DataDir, output: Output) -> str:
    specifier = ReadSpecifier.from_text(specifier_text)
    path = _get_seekable_path(specifier, output)
    table, skipped = _index_records(specifier, path)
    if specifier.is_stream and specifier.table_type == "scp":
        output.protect_inputs(kaldi_scp.list_archives(table))
    selected = [utterance for utterance in data.utt2spk if utterance in table and utterance not in skipped]
    missing = [utterance for utterance in data.utt2spk if utterance not in table or utterance in skipped]
    if missing and not (specifier.is_permissive and selected):
        raise InputError(
            f"{specifier_text!r} has no features for {format_names(missing)} of {data.path}. "
            f"Add them, or write {specifier.table_type},p: to treat them as having no speech."
        )
    if missing:
        log.warning(
            "%s has no features for %s, so they count as having no speech", specifier_text, format_names(missing)
        )
    data.copy_to(output, selected, missing)
    copy_feature_names(data.path, output)
    table = {utterance: table[utterance] for utterance in selected}
    if kaldi_scp.has_vectors(table, path):
        _write_vectors(output, table, path)
        return f"{len(selected)} vectors; {len(missing)} utterances without one"
    if specifier.is_stream and specifier.table_type == "ark":
        staged_path, final_path = str(path.resolve()), str((output.directory / path.name).resolve())
        table = {utterance: value.replace(staged_path, final_path) for utterance, value in table.items()}
    data.copy_tables(output, ["vad.scp"], selected)
    write_rows(output.stage("feats.scp"), table.items())
    return f"{len(selected)} utterances; {len(missing)} without features"


def import_specifier(specifier_text: str, data_path: Path, output_directory: Path, *, overwrite: bool = False) -> str:
    """Copy the data directory `data_path` to `output_directory`, with the features of a Kaldi read specifier."""
    specifier, data = ReadSpecifier.from_text(specifier_text), DataDir.open(data_path)
    # The content of a stream is unknown until it is read, so the time keeps the output from being up to date.
    recorded_options = {"specifier": specifier_text, "read_at": time.time() if specifier.is_stream else None}
    files = [] if specifier.is_stream else [Path(specifier.source)]
    scripts = files if specifier.table_type == "scp" else []
    archives = (
        [path for script in scripts for path in kaldi_scp.list_archives(read_script(script))] if scripts else files
    )
    inputs = [
        *data.list_tables(),
        *(path for script in [data_path / "vad.scp", *scripts] for path in list_script_inputs(script)),
        *data.find_files(FEATURE_NAMES),
        *map(get_creation_time_path, archives),
    ]
    output = Output(output_directory, "import_feats", recorded_options, inputs, archives, overwrite=overwrite)
    return output.make(partial(_write_data_directory, specifier_text, data, output))


def feats_option() -> str:
    """Declare --feats, whose value is the `specifier` of `open_feature_source`."""
    return option("", "a Kaldi read specifier, such as 'ark:COMMAND |', instead of <data>/feats.scp")


@contextmanager
def open_feature_source(data: Path, specifier: str, output_directory: Path) -> Iterator[Path]:
    """Yield the data directory to read: `data`, or a temporary copy with the features of a non-empty `specifier`.

    The copy is inside `output_directory`, so that cluster jobs can read it.
    """
    if not specifier:
        yield data
        return
    # The name depends only on the command line, so that a rerun can resume.
    directory = (
        output_directory / RECORDS_DIRECTORY / f"feats.{hashlib.sha256(repr(sys.argv[1:]).encode()).hexdigest()[:12]}"
    )
    shutil.rmtree(directory, ignore_errors=True)
    try:
        import_specifier(specifier, data, directory)
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
