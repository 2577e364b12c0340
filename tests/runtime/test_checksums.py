import os

from support import write_feature_directory, write_lines

from spkmi.runtime import checksums


def test_large_archive_is_hashed_only_after_its_stat_changes(spkmi, tmp_path, rng, monkeypatch):
    data = write_feature_directory(tmp_path / "data", {"a": rng.normal(size=(5000, 60))})
    spkmi("select_feats", "--columns", "0-58", data, tmp_path / "selected")
    archive, hashed_paths, read_checksum = tmp_path / "selected/feats.ark", [], checksums._read_checksum
    monkeypatch.setattr(checksums, "_read_checksum", lambda path: hashed_paths.append(path) or read_checksum(path))
    original_checksum = checksums.compute_checksum(archive)
    assert not hashed_paths
    archive.touch()
    assert checksums.compute_checksum(archive) == original_checksum
    with archive.open("r+b") as stream:
        stream.seek(600_000)
        stream.write(b"1234")
    os.utime(archive, (1, 1))
    assert checksums.compute_checksum(archive) != original_checksum
    assert len(hashed_paths) == 2


def test_has_checksum_detects_changed_content(tmp_path):
    path = write_lines(tmp_path / "file", ["a"])
    recorded = checksums.compute_checksum(path)
    assert checksums.has_checksum(path, recorded)
    assert not checksums.has_checksum(write_lines(path, ["b"]), recorded)


def test_has_checksum_accepts_other_algorithm_only_for_existing_file(tmp_path):
    sha256 = "0" * 64
    assert checksums.has_checksum(write_lines(tmp_path / "file", ["a"]), sha256)
    assert not checksums.has_checksum(tmp_path / "missing", sha256)
