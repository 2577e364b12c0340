import json

import numpy as np
import pytest
from scipy.special import expit
from scoring_data import get_scoring_arguments, read_score_columns, write_two_systems
from sklearn.linear_model import LogisticRegression
from support import read_scores, write_lines

MODELS, UTTERANCES = np.divmod(np.arange(40 * 240), 240)
IS_TARGET = MODELS == UTTERANCES // 6
PAIRS = [f"s{model} u{utterance}" for model, utterance in zip(MODELS, UTTERANCES, strict=True)]


@pytest.fixture
def systems(tmp_path, rng):
    return write_two_systems(tmp_path, rng)


def write_column(path, values):
    return write_lines(path, (f"{pair} {value}" for pair, value in zip(PAIRS, values, strict=True)))


def predict_posteriors(inputs, is_target):
    return LogisticRegression(alpha=1e-9, class_weight="balanced").fit(inputs, is_target).predict_proba(inputs)[:, 1]


def test_fusion_matches_balanced_logistic_regression(spkmi, systems):
    spkmi("calibrate_scores", *(systems / name for name in ("trials", "a", "b", "fused")))
    is_target, first, second, llrs = read_score_columns(systems, "a", "b", "fused")
    # A fusion is shrunk slightly toward Fisher's discriminant.
    np.testing.assert_allclose(expit(llrs), predict_posteriors(np.column_stack([first, second]), is_target), atol=0.02)


def test_equal_weights_calibrate_sum(spkmi, systems):
    spkmi("calibrate_scores", "--equal-weights", "true", *(systems / name for name in ("trials", "a", "b", "fused")))
    is_target, first, second, llrs = read_score_columns(systems, "a", "b", "fused")
    np.testing.assert_allclose(expit(llrs), predict_posteriors((first + second)[:, None], is_target), atol=0.01)


def test_like_applies_calibration_to_unlabeled_trials(spkmi, systems):
    trials, first, second, fused = (systems / name for name in ("trials", "a", "b", "fused"))
    spkmi("calibrate_scores", trials, first, second, fused)
    spkmi(
        "calibrate_scores", "--like", fused, write_lines(systems / "new", ["s1 s2-0"]), first, second, systems / "out"
    )
    assert read_scores(systems / "out") == {("s1", "s2-0"): read_scores(fused)["s1", "s2-0"]}


def test_like_rejects_wrong_file_count(spkmi, systems):
    trials, first, second, fused = (systems / name for name in ("trials", "a", "b", "fused"))
    spkmi("calibrate_scores", trials, first, second, fused)
    assert "2 score files, got 1" in spkmi.expect_error(
        "calibrate_scores", "--like", fused, trials, first, systems / "out"
    )


def test_omitted_output_keeps_last_input(spkmi, systems):
    assert "--overwrite true" in spkmi.expect_error(
        "calibrate_scores", systems / "trials", systems / "a", systems / "b"
    )


def test_like_rejects_swapped_systems(spkmi, trained):
    trials, llrs, cosines, fused = (trained / name for name in ("trials", "scores", "cosines", "fused"))
    spkmi("score_trials", "--method", "cosine", *get_scoring_arguments(trained, "cosines"))
    spkmi("calibrate_scores", trials, llrs, cosines, fused)
    spkmi("calibrate_scores", "--like", fused, trials, llrs, cosines, trained / "again")
    message = spkmi.expect_error("calibrate_scores", "--like", fused, trials, cosines, llrs, trained / "out")
    assert str(cosines) in message
    assert f"system 1 of {fused}" in message


def test_like_rejects_scores_of_another_ubm(spkmi, trained):
    trials, scores, llrs = (trained / name for name in ("trials", "scores", "llrs"))
    spkmi("calibrate_scores", trials, scores, llrs)
    spkmi("train_ubm", "--num-gauss", 2, trained / "background", trained / "ubm")
    spkmi("adapt_map", trained / "ubm", trained / "enroll", trained / "models")
    spkmi("score_trials", *get_scoring_arguments(trained, "scores"))
    assert f"system 1 of {llrs}" in spkmi.expect_error(
        "calibrate_scores", "--like", llrs, trials, scores, trained / "out"
    )


def test_like_accepts_metadata_without_checksums(spkmi, trained):
    trials, scores, llrs = (trained / name for name in ("trials", "scores", "llrs"))
    spkmi("calibrate_scores", trials, scores, llrs)
    metadata = json.loads((trained / "llrs.json").read_text())
    del metadata["parts"][0]["checksums"], metadata["parts"][0]["cohort_vectors"]  # as 0.1.0 wrote it
    (trained / "llrs.json").write_text(json.dumps(metadata))
    spkmi("calibrate_scores", "--like", llrs, trials, scores, trained / "out")
    assert read_scores(trained / "out") == read_scores(llrs)


def test_like_accepts_well_separated_scores(spkmi, tmp_path, rng):
    trials = write_column(tmp_path / "trials", np.where(IS_TARGET, "target", "nontarget"))
    scores = write_column(tmp_path / "scores", rng.normal(1000 * IS_TARGET))
    spkmi("calibrate_scores", trials, scores, tmp_path / "fitted")
    spkmi("calibrate_scores", "--like", tmp_path / "fitted", trials, scores, tmp_path / "again")
    assert read_scores(tmp_path / "again") == read_scores(tmp_path / "fitted")


def test_held_out_llr_ignores_trials_of_its_speakers(spkmi, systems):
    scores, probes = read_scores(systems / "a"), [("s3", "s3-0"), *(("s3", f"s{n}-0") for n in range(4, 12))]
    shifted = {
        (model, test): score + 3 * ((model, test) not in probes and "s3" in (model, test.partition("-")[0]))
        for (model, test), score in scores.items()
    }
    write_lines(systems / "shifted", (f"{model} {test} {score}" for (model, test), score in shifted.items()))
    for name in ("a", "shifted"):
        spkmi("calibrate_scores", systems / "trials", systems / name, systems / f"{name}.llr")
    before, after = (read_scores(systems / f"{name}.llr.held_out") for name in ("a", "shifted"))
    assert [after[pair] for pair in probes] == [before[pair] for pair in probes]
    assert any(after[pair] != before[pair] for pair in scores if shifted[pair] == scores[pair])


@pytest.mark.parametrize(("value", "trial_index"), [(-1e10, 0), (1e10, 0), (9999, 7), (-9999, 7)])
def test_rejects_outlier_score(spkmi, tmp_path, rng, value, trial_index):
    trials = write_column(tmp_path / "trials", np.where(IS_TARGET, "target", "nontarget"))
    scores = rng.normal(3 * IS_TARGET, 1, (2, len(PAIRS))) * [[1], [20]]
    first, second = write_column(tmp_path / "a", scores[0]), write_column(tmp_path / "b", scores[1])
    spkmi("calibrate_scores", trials, first, second, tmp_path / "clean")
    scores[1, trial_index] = value
    corrupt, one_trial = (
        write_column(tmp_path / "corrupt", scores[1]),
        write_lines(tmp_path / "one", [PAIRS[trial_index]]),
    )
    commands = [[trials, corrupt], [trials, first, corrupt], ["--equal-weights", "true", trials, first, corrupt]]
    commands += [["--like", tmp_path / "clean", path, first, corrupt] for path in (trials, one_trial)]
    for arguments in commands:
        message = spkmi.expect_error("calibrate_scores", *arguments, tmp_path / "out")
        assert str(corrupt) in message
        assert f"{PAIRS[trial_index]} (" in message
