"""Download and unpack corpora from OpenSLR, and find the root of an unpacked copy."""

import shutil
import sys
import tarfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from spkmi.errors import InputError
from spkmi.io.text_tables import read_keyed_table
from spkmi.runtime.options import CommandOptions, argument
from spkmi.settings import option


@dataclass(frozen=True, kw_only=True)
class DownloadOptions(CommandOptions):
    checksums: Path = argument("lines of: part archive algorithm:checksum")
    corpus: Path = argument("directory to download into")
    mirror: str = option("https://www.openslr.org/resources", "base URL of the archives")


def _fetch_archive(url: str, checksum: str, archive_path: Path, staging_directory: Path) -> None:
    """Download `url` to `archive_path` atomically, unless that file already has `checksum`.

    An interrupted download leaves files only in `staging_directory`.
    """
    try:
        import pooch
        import requests
    except ImportError:
        raise InputError('downloads require pooch. Run pip install ".[download]" in the checkout.') from None

    pooch.get_logger().setLevel("WARNING")
    try:
        if archive_path.is_file() and pooch.hashes.hash_matches(archive_path, checksum):
            return
        downloader = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 20, timeout=60)
        downloaded = pooch.retrieve(url, checksum, archive_path.name, staging_directory, downloader=downloader)
        Path(downloaded).replace(archive_path)
    except requests.RequestException as error:
        response = error.response
        cause = type(error).__name__ if response is None else f"HTTP {response.status_code} {response.reason}"
        raise InputError(
            f"{url}: download failed ({cause}). Try another `mirror`, or pass a copy to the recipe with --corpus."
        ) from None
    except ValueError as error:
        cause = str(error).partition(". ")[0]
        raise InputError(f"{url}: checksum failed ({cause}). Run again, or try another `mirror`.") from None


def _extract_archive(archive_path: Path, directory: Path) -> None:
    """Extract `archive_path` into `directory`. The filter rejects special files, and paths or links that leave it."""
    try:
        with tarfile.open(archive_path, "r|*") as archive:
            archive.extractall(directory, filter="data")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{archive_path} cannot be unpacked ({error}). Delete it and run again.") from None


def _download_part(url: str, checksum: str, directory: Path, member: str) -> None:
    """Create `directory`/`member` atomically from the archive at `url`, and add the files that are beside it there."""
    target, archive_path = directory / member, directory / url.rpartition("/")[2]
    staging_directory = directory / f".{archive_path.name}.partial"
    extracted = staging_directory / member
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        staging_directory.mkdir(parents=True)
        _fetch_archive(url, checksum, archive_path, staging_directory)
        _extract_archive(archive_path, staging_directory)
        if not extracted.is_dir():
            raise InputError(f"{url}: expected the directory {member} in the archive, got none. Check `mirror`.")
        target.parent.mkdir(parents=True, exist_ok=True)
        for sibling in extracted.parent.iterdir():
            if sibling.is_file() and not (target.parent / sibling.name).exists():
                sibling.replace(target.parent / sibling.name)
        extracted.replace(target)
    except OSError as error:
        raise InputError(
            f"{directory} cannot be written ({error.strerror}). Free disk space, or choose another directory."
        ) from None
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
    archive_path.unlink()


def download_parts(options: DownloadOptions, members: Mapping[str, str]) -> str:
    """Download the missing parts of a corpus. `members` maps each part to the directory that its archive contains."""
    archives = read_keyed_table(options.checksums, "part archive algorithm:checksum", comment="#")
    if unknown := [part for part in members if part not in archives]:
        raise InputError(f"{options.checksums}: expected one of the parts {', '.join(archives)}, got {unknown[0]}")
    missing = {part: member for part, member in members.items() if not (options.corpus / member).is_dir()}
    for part, member in missing.items():
        relative_url, checksum = archives[part].split()
        _download_part(f"{options.mirror.rstrip('/')}/{relative_url}", checksum, options.corpus, member)
    return f"{len(missing)} downloaded, {len(members) - len(missing)} already present"


def find_corpus_root(corpus: Path, root_name: str, required_file: str) -> Path:
    """Return the directory with `required_file`: `corpus`, or its subdirectory `root_name` that the archives create."""
    for root in (corpus, corpus / root_name):
        if (root / required_file).is_file():
            return root
    raise InputError(f"`corpus` must be the {root_name} directory, which contains {required_file}, got {corpus}")
