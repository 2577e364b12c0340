"""The archives that steps write, and the script files that index them.

A script file contains absolute paths. They still name the original archive after the directory has been copied, and
they name different content after the archive has been regenerated. `read_script` handles both cases.
"""

from collections.abc import Iterable
from pathlib import Path

from spkmi.errors import InputError
from spkmi.io.pipes import is_pipe
from spkmi.io.text_tables import read_keyed_table, write_rows
from spkmi.runtime.checksums import get_creation_time_path, is_created_after, is_stream, open_checksummed_writer
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import read_versioned_json
lazy from spkmi.io.kaldi_archive import append_record
lazy from spkmi.io.spool import Rows

VECTOR_SCRIPTS = ("xvector.scp", "ivector.scp")
SCRIPTS: tuple[str, ...] = ("feats.scp", "vad.scp", *VECTOR_SCRIPTS)


def get_archive_metadata_path(archive: Path | str) -> Path:
    """Return the path of the JSON file that describes `archive`."""
    return Path(f"{archive}.json")


def write_indexed_archive(
    output: Output, name: str, records: Iterable[tuple[str, Rows]], *, compress: bool = False
) -> dict[str, tuple[int, int]]:
    """Write `records` to `name`.ark and `name`.scp of `output`. Return each key's byte offset and row count, sorted."""
    staged_archive, staged_script = output.stage(f"{name}.ark"), output.stage(f"{name}.scp")
    final_archive = str(output.directory.resolve() / staged_archive.name)
    with open_checksummed_writer(staged_archive) as stream:
        index = {key: (append_record(stream, key, rows, compress=compress), len(rows)) for key, rows in records}
    index = dict(sorted(index.items()))
    write_rows(staged_script, ((key, f"{final_archive}:{offset}") for key, (offset, _) in index.items()))
    return index


def _read_original_path(archive: Path) -> str | None:
    """Return the path at which `archive` was written, if its metadata records one."""
    metadata_path = get_archive_metadata_path(archive)
    return read_versioned_json(metadata_path, lambda content: content.get("path")) if metadata_path.is_file() else None


def _list_ark_files(table: dict[str, str]) -> list[Path]:
    """List the .ark files in `table`, which spkmi may have written. This is ten times faster than parsing each line."""
    stems = {location.rpartition(".ark:")[0] for location in table.values() if not is_pipe(location)}
    return [Path(f"{stem}.ark") for stem in sorted(stems) if stem]


def _read_relocated_table(script_path: Path) -> dict[str, str]:
    """Read `script_path`. If its directory was copied or moved, refer to the archives that came with it."""
    table = read_keyed_table(script_path)
    archives = _list_ark_files(table)
    directory = script_path.parent.resolve()
    for archive in archives:
        local_copy = directory / archive.name
        if local_copy not in archives and local_copy.is_file() and _read_original_path(local_copy) == str(archive):
            table = {key: location.replace(f"{archive}:", f"{local_copy}:") for key, location in table.items()}
    return table


def read_script(script_path: Path) -> dict[str, str]:
    """Return the record location of each utterance in `script_path`. Raise InputError if an archive is newer.

    Valid offsets do not show that an archive is unchanged, because other settings often give the same frame counts.
    """
    table = _read_relocated_table(script_path)
    for archive in _list_ark_files(table):
        if is_created_after(archive, script_path) and archive.resolve().parent != script_path.parent.resolve():
            raise InputError(
                f"{script_path} refers to {archive}, which has been regenerated since. Recreate {script_path.parent} "
                f"from {archive.parent}, or touch {script_path.name} to accept the new content."
            )
    return table


def list_script_inputs(script_path: Path) -> list[Path]:
    """List the inputs of a step that copies lines of `script_path`: that file and its archives' creation times."""
    if is_stream(script_path):
        return [script_path]
    if not script_path.is_file():
        return []
    creation_time_paths = map(get_creation_time_path, _list_ark_files(_read_relocated_table(script_path)))
    return [script_path, *filter(Path.is_file, creation_time_paths)]
