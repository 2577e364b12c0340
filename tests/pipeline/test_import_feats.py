"""Kaldi read specifiers in import_feats and in the --feats option."""

import shutil

import kaldiio
import numpy as np
import pytest
from support import read_fields, read_lines, read_scores, read_scp, run_checked, write_feature_directory, write_lines


@pytest.mark.parametrize(
    "specifier",
    [
        "scp:test/feats.scp",
        "ark,s,cs:test/raw.ark",
        "t,ark:text.ark",
        "ark,bg,o:cat test/raw.ark |",
        "scp,ns:sort -r test/feats.scp |",
    ],
)
def test_feats_option_gives_same_scores_for_each_specifier(spkmi, trained, monkeypatch, specifier):
    monkeypatch.chdir(trained)
    kaldiio.save_ark("text.ark", read_scp(trained / "test/feats.scp"), text=True)
    write_lines(trained / "bare/utt2spk", read_lines(trained / "test/utt2spk"))
    spkmi("score_trials", "--feats", specifier, "models", "bare", "trials", "out/scores")
    assert read_scores(trained / "out/scores") == read_scores(trained / "scores")
    assert not list(trained.glob("out/.spkmi/feats*"))


def test_import_feats_reads_standard_input(voices):
    with (voices / "test/raw.ark").open("rb") as archive:
        run_checked("spkmi", "import_feats", "ark:-", voices / "test", voices / "out", stdin=archive)
    np.testing.assert_equal(read_scp(voices / "out/feats.scp"), read_scp(voices / "test/feats.scp"))


def test_permissive_script_skips_unreadable_entry(spkmi, voices):
    first, *others = read_lines(voices / "test/feats.scp")
    script = write_lines(voices / "incomplete.scp", [first.replace("raw.ark", "missing.ark"), *others])
    assert "missing.ark" in spkmi.expect_error("import_feats", f"scp:{script}", voices / "test", voices / "out")
    spkmi("import_feats", f"scp,p:{script}", voices / "test", voices / "out")
    assert (read_fields(voices / "out/no_speech"), read_lines(voices / "out/feats.scp")) == (
        [["s0-test0", "s0"]],
        others,
    )
    shutil.copy(voices / "test/raw.ark", voices / "test/missing.ark")
    assert "12 utterances" in spkmi("import_feats", f"scp,p:{script}", voices / "test", voices / "out")


def test_unchanged_stream_keeps_step_up_to_date(spkmi, voices):
    command = ["rank_features", "--feats", f"ark:cat {voices}/test/raw.ark |", voices / "test", voices / "out"]
    spkmi(*command)
    assert "up to date" in spkmi(*command)
    write_feature_directory(
        voices / "test", {key: -frames for key, frames in read_scp(voices / "test/feats.scp").items()}
    )
    assert "up to date" not in spkmi(*command)


@pytest.mark.parametrize(
    ("specifier", "expected"),
    [
        ("ark:head -c 9000 test/raw.ark |", "truncated"),
        ("ark:cat test/raw.ark; false |", "status 1"),
        ("ark:cat enroll/raw.ark |", "s0-test0"),
        ("ark:cat test/raw.ark test/raw.ark |", "s0-test0"),
        ("test/raw.ark", "read specifier"),
        ("ark,scp:a,b", "read specifier"),
    ],
)
def test_feats_option_rejects_invalid_stream(spkmi, voices, monkeypatch, specifier, expected):
    monkeypatch.chdir(voices)
    assert expected in spkmi.expect_error("rank_features", "--feats", specifier, "test", "out")
