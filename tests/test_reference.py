"""Comparisons with reference outputs of SPro, ALIZE, Kaldi and sph2pipe."""

import shutil

import kaldiio
import numpy as np
import pytest
import soundfile
from support import (
    compute_kernel_log_likelihoods,
    compute_reference_log_likelihoods,
    read_scores,
    read_scp,
    write_lines,
)

from spkmi.errors import InputError
from spkmi.io import kaldi_scp
from spkmi.io.audio import read_audio
from spkmi.io.kaldi_archive import read_archive
from spkmi.io.kaldi_gmm import read_gmm, write_gmm
from spkmi.io.text_tables import read_keyed_table


def read_single_record(path):
    ((_, array),) = kaldiio.load_ark(str(path))
    return array


def test_features_match_spro_and_vad_matches_alize(spkmi, shared, tmp_path):
    reference_directory = shared / "reference/lia"
    write_lines(tmp_path / "wav.scp", [f"u {reference_directory / 'speech.wav'}"])
    write_lines(tmp_path / "utt2spk", ["u s"])
    spkmi("make_feats", tmp_path, tmp_path / "out")
    spkmi("compute_vad", tmp_path / "out")
    np.testing.assert_allclose(
        read_scp(tmp_path / "out/feats.scp")["u"], read_single_record(reference_directory / "lfcc60.ark"), atol=1e-4
    )
    assert np.array_equal(read_scp(tmp_path / "out/vad.scp")["u"], read_single_record(reference_directory / "vad.ark"))


def test_scores_match_alize(spkmi, shared, tmp_path):
    reference_directory = shared / "reference/lia"
    for name in ("enroll", "test"):
        records = dict(kaldiio.load_ark(str(reference_directory / f"{name}.ark")))
        write_lines(tmp_path / name / "utt2spk", (f"{key} {key}" for key in records))
        kaldiio.save_ark(str(tmp_path / name / "a.ark"), records, scp=str(tmp_path / name / "feats.scp"))
    (tmp_path / "ubm").mkdir()
    shutil.copy(reference_directory / "final.dubm", tmp_path / "ubm")
    spkmi("adapt_map", tmp_path / "ubm", tmp_path / "enroll", tmp_path / "models")
    spkmi("score_trials", tmp_path / "models", tmp_path / "test", reference_directory / "trials", tmp_path / "scores")
    assert read_scores(tmp_path / "scores") == pytest.approx(read_scores(reference_directory / "scores"), abs=2e-5)


@pytest.mark.parametrize(
    ("name", "decoded"),
    [("cm", "cm_decoded"), ("cm2", "cm2_decoded"), ("cm3", "cm3_decoded"), ("fm", "fm"), ("vad", "vad")],
)
def test_scp_entries_match_kaldi(shared, monkeypatch, name, decoded):
    monkeypatch.chdir(shared / "reference/kaldi")
    script = shared / f"reference/kaldi/{name}.scp"
    entries = kaldi_scp.scan_entries(read_keyed_table(script), script)
    expected = dict(kaldiio.load_ark(f"{decoded}.ark"))
    assert [entry.key for entry in entries] == list(expected)
    for entry, array in zip(entries, kaldi_scp.load_arrays(entries), strict=True):
        np.testing.assert_allclose(array, expected[entry.key], atol=1e-5)


def test_archives_match_kaldiio(shared):
    reference_directory = shared / "reference/kaldi"
    for path in [
        *reference_directory.glob("*.ark"),
        reference_directory / "src.txt",
        reference_directory / "frame_loglikes.txt",
    ]:
        actual, expected = dict(read_archive(path)), dict(kaldiio.load_ark(str(path)))
        assert actual.keys() == expected.keys() != set()
        for key, array in expected.items():
            np.testing.assert_allclose(actual[key], array, atol=1e-5)


@pytest.mark.parametrize("name", ["final.dubm", "final.dubm.txt"])
def test_kaldi_model_gives_kaldi_likelihoods(shared, name):
    reference_directory = shared / "reference/kaldi"
    gmm, expected = (
        read_gmm(reference_directory / name),
        dict(kaldiio.load_ark(str(reference_directory / "frame_loglikes.txt"))),
    )
    for key, frames in kaldiio.load_ark(str(reference_directory / "fm.ark")):
        np.testing.assert_allclose(compute_reference_log_likelihoods(gmm, frames), expected[key], atol=1e-4)
        np.testing.assert_allclose(compute_kernel_log_likelihoods(gmm, frames), expected[key], atol=1e-4)


def test_model_is_written_in_kaldi_layout(shared, tmp_path):
    original = shared / "reference/kaldi/final.dubm"
    write_gmm(tmp_path / "copy", read_gmm(original))
    actual, expected = (tmp_path / "copy").read_bytes(), original.read_bytes()
    gconsts_offset = expected.index(b"FV ") + 8
    assert actual[:gconsts_offset] == expected[:gconsts_offset]
    assert actual[gconsts_offset + 8 :] == expected[gconsts_offset + 8 :]
    np.testing.assert_allclose(
        *(np.frombuffer(data, "<f4", 2, gconsts_offset) for data in (actual, expected)), rtol=1e-6
    )


def test_sphere_variants_match_sph2pipe(shared):
    paths = sorted((shared / "reference/sphere").glob("*.sph"))
    rejected = set()
    for path in paths:
        try:
            read_audio(path, 0)
        except InputError:
            rejected.add(path.stem)
            continue
        expected, rate = soundfile.read(path.with_suffix(".wav"), dtype="int16", always_2d=True)
        for channel, samples in enumerate(expected.T):
            audio = read_audio(path, channel)
            assert audio.rate == rate
            assert np.array_equal(audio.samples, samples), path
    assert {"truncated", "header_only"} <= rejected <= {"truncated", "header_only", "hdr2048_fields_late", "real_rate"}
    assert len(paths) > len(rejected)


def test_shorten_with_understated_sample_count_is_read_completely(shared, tmp_path):
    original = shared / "reference/sphere/shorten_pcm_2ch.sph"
    expected = soundfile.read(original.with_suffix(".wav"), dtype="int16")[0][:, 1]
    understated = original.read_bytes().replace(b"sample_count -i %d" % len(expected), b"sample_count -i 1000")
    assert understated != original.read_bytes()
    (tmp_path / "a.sph").write_bytes(understated)
    assert np.array_equal(read_audio(tmp_path / "a.sph", 1).samples, expected)
