"""Downloads from the `mirror` fixture, a server on loopback."""

import hashlib
import io
import resource
import tarfile
from functools import partial

import pytest
from support import ROOT, run_process, write_lines

from spkmi.corpora.librispeech import LibriSpeechOptions
from spkmi.io.text_tables import read_keyed_table

SUBSETS = LibriSpeechOptions().background + LibriSpeechOptions().eval


@pytest.fixture
def server(mirror, rng):
    """`mirror`, with an archive of each default subset."""
    for subset in SUBSETS:
        with tarfile.open(mirror.directory / f"{subset}.tar.gz", "w:gz") as archive:
            for name in ("SPEAKERS.TXT", f"{subset}/1/1/1-1-0000.flac"):
                member = tarfile.TarInfo(f"LibriSpeech/{name}")
                member.size = 20_000
                archive.addfile(member, io.BytesIO(rng.bytes(member.size)))
    return mirror


def make_command(server, directory):
    """Write the current checksums of the archives of `server`, and return a command that downloads to `directory`."""
    digests = {
        subset: hashlib.sha256((server.directory / f"{subset}.tar.gz").read_bytes()).hexdigest() for subset in SUBSETS
    }
    lines = [f"{subset} {subset}.tar.gz sha256:{digest}" for subset, digest in digests.items()]
    return [
        "download_librispeech",
        "--mirror",
        server.url,
        write_lines(server.directory / "checksums", lines),
        directory,
    ]


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_default_subsets_have_checksums():
    assert set(SUBSETS) <= read_keyed_table(ROOT / "egs/librispeech/conf/checksums", comment="#").keys()


def test_corrupt_or_missing_archive_leaves_no_subset(spkmi, server, tmp_path):
    command, archive = make_command(server, tmp_path / "out"), server.directory / "test-other.tar.gz"
    archive.write_bytes(b"not the archive")
    assert "test-other.tar.gz: checksum" in spkmi.expect_error(*command)
    archive.unlink()
    error = spkmi.expect_error(*command)
    assert all(text in error for text in ("test-other.tar.gz", "HTTP 404", "--mirror"))
    assert list_names(tmp_path / "out") == ["LibriSpeech"]
    assert list_names(tmp_path / "out/LibriSpeech") == ["SPEAKERS.TXT", "train-clean-5"]


def test_full_disk_leaves_no_files(server, tmp_path):
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (9000, 9000))
    command = make_command(server, tmp_path / "out")
    assert "disk space" in run_process("spkmi", *command, preexec_fn=set_limit, env={"no_proxy": "127.0.0.1"}).stderr
    assert list_names(tmp_path / "out") == []


def test_rerun_removes_files_of_killed_download(spkmi, server, tmp_path):
    command = make_command(server, tmp_path / "out")
    script = "import os, pooch.core, spkmi.__main__; pooch.core.hash_matches = lambda *_, **__: os._exit(9)"
    result = run_process("python3", "-c", f"{script}; spkmi.__main__.main()", *command, env={"no_proxy": "127.0.0.1"})
    assert result.returncode == 9
    spkmi(*command)
    assert list_names(tmp_path / "out") == ["LibriSpeech"]


def test_existing_archive_is_not_downloaded(spkmi, server):
    spkmi(*make_command(server, server.directory))
    assert (server.directory / "LibriSpeech/dev-clean").is_dir()
    assert not server.requests


def test_existing_subset_is_not_downloaded(spkmi, server, tmp_path):
    assert "3 downloaded" in spkmi(*make_command(server, tmp_path / "out"))
    assert "0 downloaded" in spkmi(*make_command(server, tmp_path / "out"))
    assert len(server.requests) == 3


@pytest.mark.parametrize("name", ["../../escaped", "absolute", "link"])
def test_archive_cannot_write_outside_directory(spkmi, server, tmp_path, name):
    member = tarfile.TarInfo(str(tmp_path / "escaped") if name == "absolute" else name)
    if name == "link":
        member.type, member.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(server.directory / "train-clean-5.tar.gz", "w:gz") as archive:
        archive.addfile(member, io.BytesIO())
        archive.addfile(tarfile.TarInfo("link/escaped"), io.BytesIO())
    assert "train-clean-5.tar.gz" in spkmi.expect_error(*make_command(server, tmp_path / "out"))
    assert not (tmp_path / "out/LibriSpeech").exists()
    assert not (tmp_path / "escaped").exists()
