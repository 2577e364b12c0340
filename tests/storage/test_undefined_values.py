"""Undefined values from import to the speaker information and the normalised features."""

import numpy as np
import pytest
from support import read_fields, read_scp, write_lines

from spkmi import read_features, write_features
from spkmi.storage.features import Features
from spkmi.storage.undefined_values import describe_undefined_values


@pytest.fixture
def frames(rng, tmp_path):
    """Write data/, where the pitch is defined in half the frames, and nothing is in the first ten."""
    matrices = {name: np.float32(rng.normal([pitch, 0], 5, (400, 2))) for name, pitch in (("ann", 220), ("bob", 100))}
    for matrix in matrices.values():
        matrix[:200, 0] = matrix[:10] = np.nan
    write_features(tmp_path / "data", matrices, {name: name for name in matrices}, names=["F0", "F1"])
    return matrices


def test_archive_has_speaker_independent_fill_values(frames, tmp_path):
    for name, stored in read_scp(tmp_path / "data/feats.scp").items():
        np.testing.assert_array_equal(stored[200:], frames[name][200:])
        assert stored[:200, 0].mean() == pytest.approx(160, abs=15)


def test_fill_values_keep_correlation_between_columns(rng, tmp_path):
    complete = rng.normal(size=(4000, 1)) * 3 + rng.normal(size=(4000, 3))
    is_undefined = rng.random(complete.shape) < [0.7, 0.3, 0]
    write_features(tmp_path / "data", {"ann": np.where(is_undefined, np.nan, complete)}, {"ann": "ann"})
    filled = read_scp(tmp_path / "data/feats.scp")["ann"][is_undefined[:, 0]]
    np.testing.assert_allclose(np.corrcoef(filled.T), np.corrcoef(complete.T), atol=0.04)


def test_mask_follows_ranges_in_script(frames, tmp_path):
    location = (tmp_path / "data/feats.scp").read_text().split()[-1]
    write_lines(tmp_path / "part/feats.scp", [f"bob {location}[190:209,0:0]"])
    write_lines(tmp_path / "part/utt2spk", ["bob bob"])
    np.testing.assert_array_equal(read_features(tmp_path / "part").frames["bob"], frames["bob"][190:210, :1])


def test_select_feats_keeps_mask(spkmi, frames, tmp_path):
    spkmi("select_feats", "--columns", 1, tmp_path / "data", tmp_path / "out")
    np.testing.assert_array_equal(read_features(tmp_path / "out").frames["ann"], frames["ann"][:, 1:])


def test_normalization_uses_only_defined_values(spkmi, frames, tmp_path):
    spkmi("normalize_feats", "--use-vad", "false", tmp_path / "data", tmp_path / "out")
    selected = frames["ann"][10:]
    expected = (selected - np.nanmean(selected, axis=0)) / np.nanstd(selected, axis=0)
    np.testing.assert_allclose(read_features(tmp_path / "out").frames["ann"], expected, atol=1e-4)
    assert not Features.open(tmp_path / "out").spec.has_every_frame


@pytest.mark.usefixtures("frames")
def test_description_gives_fraction_of_each_column(tmp_path):
    assert "F0 (50%), F1 (2.5%)" in describe_undefined_values(Features.open(tmp_path / "data"))


def write_aligned_tables(directory, rng):
    """Write phones.ctm, and tables that start at 0.2 s.

    F0 depends on the speaker in m, and is undefined in s. F1 is noise, and the speaker decides how often it is defined.
    """
    ctm_lines = []
    for speaker, session in np.ndindex(16, 2):
        phones, frames = rng.choice(["m", "s", "aa"], size=100), rng.normal(size=(1000, 2))
        frames[phones.repeat(10) == "m", 0] += speaker
        frames[phones.repeat(10) == "s", 0] = np.nan
        frames[rng.random(1000) < speaker / 12, 1] = np.nan
        rows = [f"{index / 100 + 0.005:.3f},{first:.3f},{second:.3f}" for index, (first, second) in enumerate(frames)]
        write_lines(directory / f"in/s{speaker:02}/k{session}/a.csv", ["time,F0,F1", *rows[20:]])
        ctm_lines += [f"s{speaker:02}-k{session}-a 1 {index / 10} 0.1 {name}" for index, name in enumerate(phones)]
    write_lines(directory / "phones.ctm", ctm_lines)


def test_only_defined_values_give_speaker_information(spkmi, rng, tmp_path):
    write_aligned_tables(tmp_path, rng)
    spkmi("import_feats", tmp_path / "in", tmp_path / "data")
    spkmi("measure_information", "--ctm", tmp_path / "phones.ctm", tmp_path / "data", tmp_path / "bits")
    rows = [row for name in ("features", "phones") for row in read_fields(tmp_path / f"bits/{name}.tsv")[1:]]
    bits = {row[0]: float(row[1]) for row in rows}
    assert bits["m"] > 0.4 and bits["F0"] > 0.25
    assert max(bits["s"], bits["aa"], bits["F1"]) < 0.05
    assert "F0 (3" in (tmp_path / "bits/report.html").read_text()
