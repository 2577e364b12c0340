"""score_trials. Cosine and cohort scores are compared with direct NumPy and scikit-learn computations."""

import json

import kaldiio
import numpy as np
import pytest
from scipy.special import softmax
from scoring_data import get_scoring_arguments
from sklearn.decomposition import PCA
from support import (
    ROOT,
    compute_joint_log_densities,
    read_lines,
    read_scores,
    read_scp,
    write_feature_directory,
    write_lines,
)

from spkmi.io.kaldi_gmm import read_gmm

LAUNCHER = ROOT / "tests/runtime/launcher.sh"


def compute_supervector(gmm, frames):
    posteriors = softmax(compute_joint_log_densities(gmm, frames), axis=1)
    means = (posteriors.T @ frames + 14 * gmm.means) / (posteriors.sum(axis=0) + 14)[:, None]
    return ((means - gmm.means) * np.sqrt(gmm.weights[:, None] / gmm.variances)).ravel()


def train_and_score(spkmi, directory, name, *ubm_options, suffix="", job_count=2):
    """Run the steps from train_ubm to score_trials in `directory`/`name`, on the data directories with `suffix`."""
    ubm, models, scores = (directory / name / output for output in ("ubm", "models", "scores"))
    spkmi("train_ubm", "--nj", job_count, "--num-gauss", 4, *ubm_options, directory / f"background{suffix}", ubm)
    spkmi("adapt_map", "--nj", job_count, ubm, directory / f"enroll{suffix}", models)
    spkmi("score_trials", "--nj", job_count, models, directory / f"test{suffix}", directory / "trials", scores)
    return read_scores(scores)


def test_llrs_separate_speakers(spkmi, trained):
    assert json.loads(spkmi("compute_metrics", "--json", trained / "trials", trained / "scores"))["eer"] == 0


def test_ubm_columns_equal_preselected_columns(spkmi, voices):
    for name in ("background", "enroll", "test"):
        spkmi("select_feats", "--columns", "0,3-4", voices / name, voices / f"{name}3")
    expected = train_and_score(spkmi, voices, "copied", suffix="3")
    assert train_and_score(spkmi, voices, "direct", "--columns", "0,3-4") == expected
    spkmi("score_trials", voices / "direct/models", voices / "test3", voices / "trials", voices / "mixed")
    assert read_scores(voices / "mixed") == expected


def test_scores_are_independent_of_job_count(spkmi, voices, rng):
    write_feature_directory(voices / "background", {f"b-{index}": rng.normal(size=(9000, 6)) for index in range(9)})
    assert train_and_score(spkmi, voices, "one", job_count=1) == train_and_score(spkmi, voices, "five", job_count=5)


def test_rejects_models_of_replaced_ubm(spkmi, trained):
    spkmi("train_ubm", "--num-gauss", 4, "--seed", 1, trained / "background", trained / "other")
    (trained / "other/final.dubm").copy(trained / "models/final.dubm")
    message = spkmi.expect_error("score_trials", *get_scoring_arguments(trained, "out"))
    assert str(trained / "models/means.ark") in message
    assert "adapt_map" in message


def test_cosine_after_nap_matches_reference(spkmi, trained):
    gmm = read_gmm(trained / "ubm/final.dubm")
    background, enrollment, tests = (
        {key: compute_supervector(gmm, frames) for key, frames in read_scp(trained / name / "feats.scp").items()}
        for name in ("background", "enroll", "test")
    )
    by_speaker = np.reshape(list(background.values()), (6, 3, -1))
    axes = PCA(3).fit((by_speaker - by_speaker.mean(axis=1, keepdims=True)).reshape(18, -1)).components_
    vectors = {key.partition("-")[0]: vector for key, vector in enrollment.items()} | tests
    vectors |= {f"{key}[0:299]": vector for key, vector in background.items()}

    def compute_cosine(model, test):
        first, second = (vectors[name] - axes.T @ axes @ vectors[name] for name in (model, test))
        return first @ second / np.linalg.norm(first) / np.linalg.norm(second)

    spkmi("fit_sessions", "--num-directions", 3, trained / "ubm", trained / "background", trained / "sessions")
    nap_matrix = kaldiio.load_mat(str(trained / "sessions/sessions.mat"))
    np.testing.assert_allclose(np.abs(nap_matrix @ axes.T), np.eye(3), atol=1e-3)
    options = ["--method", "cosine", "--sessions", trained / "sessions", "--cohort", trained / "background"]
    spkmi("score_trials", *options, "--cohort-pairs", "true", *get_scoring_arguments(trained, "cosines"))
    scores = read_scores(trained / "cosines") | read_scores(trained / "cosines.cohort")
    assert len(scores) == 6 * 12 + 6 * 18 + 18 * 12 + 18 * 15
    assert scores == pytest.approx({pair: compute_cosine(*pair) for pair in scores}, abs=1e-4)


def test_launcher_gives_same_cosines_as_threads(spkmi, trained):
    spkmi("fit_sessions", "--num-directions", 3, trained / "ubm", trained / "background", trained / "sessions")
    options = ["--method", "cosine", "--sessions", trained / "sessions", "--cohort", trained / "background"]
    spkmi("score_trials", *options, *get_scoring_arguments(trained, "threads"))
    spkmi("score_trials", *options, "--cmd", LAUNCHER, "--nj", 2, *get_scoring_arguments(trained, "with space"))
    assert read_scores(trained / "with space") == read_scores(trained / "threads")


def test_cohort_llrs_equal_trial_llrs(spkmi, trained):
    background = read_scp(trained / "background/feats.scp")
    frames = np.concatenate([background[f"s{speaker}-background{index}"] for speaker in (0, 1) for index in (0, 1)])
    cohort = write_feature_directory(trained / "long", {"a-1": frames})
    spkmi("score_trials", "--cohort", cohort, *get_scoring_arguments(trained, "raw"))
    assert read_scores(trained / "raw") == read_scores(trained / "scores")

    segments = {"a-1[0:599]": frames[:600], "a-1[600:1199]": frames[600:]}
    data = write_feature_directory(trained / "segments", segments)
    write_lines(data / "utt2spk", (f"{name} {name}" for name in segments))
    spkmi("adapt_map", trained / "ubm", data, trained / "cohort")
    z_trials = write_lines(
        trained / "z.trials", (f"s{speaker} {segment}" for speaker in range(6) for segment in segments)
    )
    t_trials = write_lines(trained / "t.trials", (f"{segment} s2-test1" for segment in segments))
    spkmi("score_trials", trained / "models", data, z_trials, trained / "z")
    spkmi("score_trials", trained / "cohort", trained / "test", t_trials, trained / "t")
    expected, actual = read_scores(trained / "z") | read_scores(trained / "t"), read_scores(trained / "raw.cohort")
    assert {pair: actual[pair] for pair in expected} == pytest.approx(expected, abs=1e-5)


def test_sessions_require_cosine_method(spkmi, trained):
    arguments = ["--sessions", trained / "sessions", *get_scoring_arguments(trained, "out")]
    assert "--method cosine" in spkmi.expect_error("score_trials", *arguments)


def test_rejects_nap_of_another_ubm(spkmi, trained):
    spkmi("train_ubm", "--num-gauss", 4, "--seed", 1, trained / "background", trained / "other")
    spkmi("fit_sessions", trained / "other", trained / "background", trained / "sessions")
    options = ["--method", "cosine", "--sessions", trained / "sessions"]
    message = spkmi.expect_error("score_trials", *options, *get_scoring_arguments(trained, "out"))
    assert str(trained / "models/final.dubm") in message
    assert "fit_sessions" in message


def test_keeps_foreign_file_at_metadata_path(spkmi, trained):
    foreign = write_lines(trained / "results.json", ["user data"])
    assert str(foreign) in spkmi.expect_error("score_trials", *get_scoring_arguments(trained, "results"))
    assert read_lines(foreign) == ["user data"]


@pytest.mark.parametrize(("option", "name"), [("--sessions", "sessions"), ("--cohort", "test")])
def test_rejects_tests_in_background(spkmi, trained, option, name):
    spkmi("fit_sessions", trained / "ubm", trained / "test", trained / "sessions")
    arguments = ["--method", "cosine", option, trained / name, *get_scoring_arguments(trained, "out")]
    message = spkmi.expect_error("score_trials", *arguments)
    assert str(trained / name) in message
    assert "s0-test0" in message


def test_rejects_features_of_another_vad(spkmi, demo, tmp_path):
    paths = [demo / name for name in ("exp/best/part1/models", "data/test_wide", "data/test/trials")]
    assert "--deviations 2" in spkmi.expect_error("score_trials", *paths, tmp_path / "scores")
