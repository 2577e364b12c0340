"""Script files and VADs whose archives have been copied or regenerated."""

import os
import shutil

import kaldiio
import numpy as np
import pytest
import soundfile
from support import read_lines, read_scp, synthesize_speech, write_audio_directory, write_lines


@pytest.fixture
def raw(spkmi, tmp_path, monkeypatch):
    """The features and VAD of three utterances, in ./raw, computed from ./data."""
    monkeypatch.chdir(tmp_path)
    write_audio_directory(
        tmp_path / "data", {name: synthesize_speech(3, voice=index) for index, name in enumerate("abc")}
    )
    spkmi("make_feats", "data", "raw")
    spkmi("compute_vad", "raw")
    return tmp_path / "raw"


def assert_stale_vad_error(message):
    assert "vad.scp" in message
    assert "compute_vad" in message


def test_touched_audio_leaves_features_up_to_date(spkmi, raw, tmp_path):
    (tmp_path / "data/a.wav").touch()
    assert "up to date" in spkmi("make_feats", "data", "raw")


def test_replaced_audio_with_same_size_and_mtime_invalidates_features_and_vad(spkmi, raw, tmp_path):
    path = tmp_path / "data/b.wav"
    stat = path.stat()
    soundfile.write(path, synthesize_speech(3, voice=7), 8000)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert path.stat().st_size == stat.st_size
    assert "up to date" not in spkmi("make_feats", "data", "raw")
    assert_stale_vad_error(spkmi.expect_error("normalize_feats", "raw", "norm"))


def test_regenerated_features_invalidate_vad(spkmi, raw):
    spkmi("subset_data", "--num-speakers", 2, "raw", "subset")
    spkmi("make_feats", "--preemphasis", 0, "data", "raw")
    assert "feats.ark, which has been regenerated" in spkmi.expect_error("normalize_feats", "subset", "out")
    assert_stale_vad_error(spkmi.expect_error("normalize_feats", "raw", "out"))
    assert_stale_vad_error(spkmi.expect_error("select_feats", "--columns", 1, "raw", "out"))


@pytest.mark.parametrize(("vad", "cause"), [(np.ones(299), "300 frames"), (np.full(300, 0.7), "0 and 1")])
def test_invalid_vad_record_is_rejected(spkmi, voices, vad, cause):
    data = voices / "enroll"
    decisions = {key: np.ones(300) for key in read_scp(data / "feats.scp")} | {"s3-enroll0": vad}
    kaldiio.save_ark(str(data / "v.ark"), decisions, scp=str(data / "vad.scp"))
    message = spkmi.expect_error("normalize_feats", data, voices / "out")
    assert cause in message
    assert "s3-enroll0" in message


def test_copied_directory_reads_its_copied_archives(spkmi, raw, tmp_path):
    spkmi("normalize_feats", "raw", "before")
    shutil.copytree(raw, "backup")
    spkmi("make_feats", "--random-channel", "true", "data", "raw")
    spkmi("compute_vad", "--deviations", 1, "raw")
    spkmi("subset_data", "backup", "subset")
    for name in ("backup", "subset"):
        spkmi("normalize_feats", name, "after")
        np.testing.assert_equal(read_scp(tmp_path / "after/feats.scp"), read_scp(tmp_path / "before/feats.scp"))


def test_copied_directory_detects_stale_vad(spkmi, raw):
    shutil.copytree(raw, "backup")
    spkmi("make_feats", "--random-room", "true", "data", "backup")
    assert_stale_vad_error(spkmi.expect_error("normalize_feats", "backup", "norm"))


@pytest.fixture
def subsets(spkmi, raw):
    """Two subsets of ./raw: one from subset_data, and one as Kaldi's scripts write it."""
    spkmi("subset_data", "--num-speakers", 2, "raw", "subset")
    for name in ("feats.scp", "utt2spk"):
        write_lines(raw.parent / "kaldi_subset" / name, read_lines(raw / name)[:1])
    return "subset", "kaldi_subset"


def test_subset_accepts_identically_regenerated_archive(spkmi, raw, subsets):
    spkmi("make_feats", "--overwrite", "true", "data", "raw")
    (raw / "feats.ark").touch()
    for name in subsets:
        spkmi("train_ubm", "--num-gauss", 2, name, "ubm")


def test_subset_rejects_changed_vad_archive(spkmi, subsets):
    spkmi("compute_vad", "--deviations", 1, "raw")
    assert "vad.ark, which has been regenerated" in spkmi.expect_error("normalize_feats", "subset", "norm")


def test_subset_rejects_changed_feature_archive_until_recreated(spkmi, subsets):
    spkmi("make_feats", "--random-channel", "true", "data", "raw")
    for name in subsets:
        assert "feats.ark, which has been regenerated" in spkmi.expect_error("train_ubm", "--num-gauss", 2, name, "ubm")
    spkmi("subset_data", "--num-speakers", 2, "raw", "subset")
    spkmi("train_ubm", "--num-gauss", 2, "subset", "ubm")
