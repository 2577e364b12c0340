"""Invalid trial ids, options and config files are named in the error message."""

import pytest
from support import read_lines, read_scores, write_lines


@pytest.mark.parametrize(
    ("line", "expected"), [("s9 s0-test0 nontarget", "models s9"), ("s0 s0-test9 target", "utterances s0-test9")]
)
def test_score_trials_rejects_unknown_id(spkmi, trained, line, expected):
    original_scores = read_scores(trained / "scores")
    write_lines(trained / "trials", [*read_lines(trained / "trials"), line])
    assert expected in spkmi.expect_error(
        "score_trials", *(trained / name for name in ("models", "test", "trials", "scores"))
    )
    assert read_scores(trained / "scores") == original_scores


@pytest.mark.parametrize(
    "options",
    [
        ["--num-gaus", 4],
        ["--num-gauss"],
        ["--num-gauss", 0],
        ["--num-gauss", 10**9],
        ["--variance-floor", "nan"],
        ["--nj", 0],
    ],
)
def test_train_ubm_rejects_invalid_option(spkmi, voices, options):
    assert options[0] in spkmi.expect_error("train_ubm", voices / "background", voices / "ubm", *options)


def test_make_feats_rejects_unknown_config_option(spkmi, tmp_path):
    assert "line 2" in spkmi.expect_error(
        "make_feats", "--config", write_lines(tmp_path / "c", ["", "--dither=0"]), "a", "b"
    )
