import numpy as np
from support import read_scores, read_scp, write_lines


def assert_selected_columns(spkmi, voices, options, expected_columns):
    spkmi("select_feats", *options, voices / "test", voices / "out")
    expected = read_scp(voices / "test/feats.scp")["s1-test0"][:, expected_columns]
    np.testing.assert_array_equal(read_scp(voices / "out/feats.scp")["s1-test0"], expected)


def test_columns_option_preserves_listed_order(spkmi, voices):
    assert_selected_columns(spkmi, voices, ["--columns", "5,1-2"], [5, 1, 2])


def test_ranking_option_selects_top_columns(spkmi, voices):
    ranking = write_lines(voices / "ranking", [4, 0, 3])
    assert_selected_columns(spkmi, voices, ["--ranking", ranking, "--dim", 2], [0, 4])


def test_copied_columns_score_like_train_ubm_columns(spkmi, voices, monkeypatch):
    def train_models(directory, suffix, *options):
        spkmi("train_ubm", "--num-gauss", 4, *options, f"background{suffix}", directory)
        spkmi("adapt_map", directory, f"enroll{suffix}", directory)

    def compute_scores(models, test):
        spkmi("score_trials", models, test, "trials", f"{models}/{test}.scores")
        return read_scores(voices / models / f"{test}.scores")

    monkeypatch.chdir(voices)
    for name in ("background", "enroll", "test"):
        spkmi("select_feats", "--columns", "0,3-4", name, f"{name}_selected")
    train_models("copied", "_selected")
    train_models("direct", "", "--columns", "0,3-4")
    expected = compute_scores("copied", "test_selected")
    assert compute_scores("direct", "test") == expected
    assert compute_scores("direct", "test_selected") == expected
