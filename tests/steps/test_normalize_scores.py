import numpy as np
import pytest
from scoring_data import append_score_matrix, get_scoring_arguments
from support import read_lines, read_scores, write_lines


def standardize_rows(scores, cohort_scores):
    return (scores - cohort_scores.mean(axis=1, keepdims=True)) / cohort_scores.std(axis=1, keepdims=True)


@pytest.mark.parametrize("method", ["z", "t", "zt", "s", "as"])
def test_method_matches_definition(spkmi, tmp_path, rng, method):
    models, tests, cohort = ([f"{prefix}{n}" for n in range(size)] for prefix, size in (("m", 3), ("t", 5), ("c", 9)))
    scores, z, t, pairs = (rng.normal(2, 3, shape) for shape in ((3, 5), (3, 9), (9, 5), (9, 9)))
    append_score_matrix(tmp_path / "raw", scores, models, tests)
    for block in ((z, models, cohort), (t, cohort, tests), (pairs, cohort, cohort), (scores, models, tests)):
        append_score_matrix(tmp_path / "cohort", *block)
    expected = {
        "z": standardize_rows(scores, z),
        "t": standardize_rows(scores.T, t.T).T,
        "zt": standardize_rows(standardize_rows(scores, z).T, standardize_rows(t, pairs).T).T,
        "s": (standardize_rows(scores, z) + standardize_rows(scores.T, t.T).T) / 2,
        "as": (standardize_rows(scores, np.sort(z)[:, -4:]) + standardize_rows(scores.T, np.sort(t.T)[:, -4:]).T) / 2,
    }[method]
    options = ["--method", method, "--num-closest", 4, "--cohort-scores", tmp_path / "cohort"]
    spkmi("normalize_scores", *options, tmp_path / "raw", tmp_path / "out")
    actual = read_scores(tmp_path / "out")
    np.testing.assert_allclose([[actual[model, test] for test in tests] for model in models], expected, atol=1e-6)


@pytest.mark.parametrize("method", ["z", "t", "zt", "as"])
def test_trials_without_speech_stay_zero(spkmi, trained, method):
    write_lines(trained / "test/no_speech", ["silent-test s0"])
    write_lines(trained / "enroll/no_speech", ["silent-0 silent"])
    spkmi("adapt_map", trained / "ubm", trained / "enroll", trained / "models")
    write_lines(trained / "trials", ["s0 silent-test", "silent s1-test0", "s1 s1-test0"])
    options = ["--method", "cosine", "--cohort", trained / "background", "--cohort-pairs", "true"]
    spkmi("score_trials", *options, *get_scoring_arguments(trained, "raw"))
    spkmi("normalize_scores", "--method", method, trained / "raw", trained / "normalized")
    silent_test, silent_model, target = read_scores(trained / "normalized").values()
    assert silent_test == silent_model == 0 < target


def test_requires_cohort(spkmi, trained):
    assert "score_trials --cohort" in spkmi.expect_error("normalize_scores", trained / "scores", trained / "out")


def test_zt_norm_requires_cohort_pairs(spkmi, trained):
    spkmi("score_trials", "--cohort", trained / "background", *get_scoring_arguments(trained, "raw"))
    assert "--cohort-pairs true" in spkmi.expect_error(
        "normalize_scores", "--method", "zt", trained / "raw", trained / "out"
    )


def test_rejects_input_as_output(spkmi, trained):
    spkmi("score_trials", "--cohort", trained / "background", *get_scoring_arguments(trained, "raw"))
    assert (
        "input"
        in spkmi.expect_error("normalize_scores", trained / "raw", trained / "raw").partition(f"{trained}/raw")[2]
    )


@pytest.mark.parametrize("options", [["--method", "zt"], ["--num-closest", 5]])
def test_duplicate_lines_and_subsets_keep_scores(spkmi, trained, options):
    cohort_options = ["--cohort", trained / "background", "--cohort-pairs", "true"]
    spkmi("score_trials", *cohort_options, *get_scoring_arguments(trained, "raw"))
    subset = write_lines(trained / "subset", 2 * [line for line in read_lines(trained / "raw") if "test0" in line])
    cohort = write_lines(trained / "subset.cohort", 2 * read_lines(trained / "raw.cohort"))
    assert "--cohort-scores" in spkmi.expect_error("normalize_scores", subset, trained / "subset.norm")
    spkmi("normalize_scores", *options, trained / "raw", trained / "raw.norm")
    spkmi("normalize_scores", *options, "--cohort-scores", cohort, subset, trained / "subset.norm")
    assert len(read_lines(trained / "subset.norm")) == 36
    assert read_scores(trained / "subset.norm").items() <= read_scores(trained / "raw.norm").items()


@pytest.mark.parametrize("outlier_pair", ["m c3", "c3 t"])
def test_rejects_outlier_cohort_score(spkmi, tmp_path, rng, outlier_pair):
    cohort = {pair: rng.normal() for n in range(30) for pair in (f"m c{n}", f"c{n} t")} | {outlier_pair: -9999}
    path = write_lines(tmp_path / "cohort", (f"{pair} {score}" for pair, score in cohort.items()))
    scores = write_lines(tmp_path / "scores", ["m t 2"])
    assert f"{outlier_pair} (-9999)" in spkmi.expect_error(
        "normalize_scores", "--cohort-scores", path, scores, tmp_path / "out"
    )
