import json

import numpy as np
import pytest
from scipy.special import softmax
from support import compute_joint_log_densities, read_fields, read_lines, read_scores, read_scp, write_lines

from spkmi.gmm.model import DiagGmm
from spkmi.io.kaldi_gmm import read_gmm

SETS = ("background", "enroll", "test", "trials")
SWEEP_ARGUMENTS = ("--num-gauss", 4, "--systems", "custom", *SETS, "exp")


def test_sweep_point_matches_separate_commands(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    spkmi("rank_features", "background", "exp/selection/custom")
    spkmi("sweep_features", "--dims", "all", *SWEEP_ARGUMENTS)
    spkmi("report_selection", voices, "exp")
    results = json.loads((voices / "exp/results.json").read_text())
    expected_points = [("baseline", 6), ("full", 6), *(("custom", dim) for dim in range(1, 7))]
    assert [(row["system"], row["dim"]) for row in results] == expected_points

    columns = dict(read_fields(voices / "exp/selection/custom/columns"))["2"]
    spkmi("train_ubm", "--num-gauss", 4, "--columns", columns, "background", "ubm")
    spkmi("adapt_map", "ubm", "enroll", "models")
    spkmi("score_trials", "models", "test", "trials", "scores")
    assert read_scores(voices / "exp" / results[3]["scores"]) == read_scores(voices / "scores")


@pytest.mark.parametrize("repeat", [".", "repeat2"])
def test_warm_start_runs_one_em_iteration_from_marginal(spkmi, voices, monkeypatch, repeat):
    monkeypatch.chdir(voices)
    write_lines(voices / "exp/selection/custom/ranking", [4, 0, 3, 5, 1, 2])
    spkmi("sweep_features", "--dims", "2 3 4", "--warm-start", "true", "--num-iters", 8, *SWEEP_ARGUMENTS)
    larger, smaller = (read_gmm(voices / f"exp/sweep/custom/{dim}/{repeat}/ubm/final.dubm") for dim in (3, 2))
    frames = np.concatenate(list(read_scp(voices / "background/feats.scp").values()))[:, [0, 4]]
    marginal = DiagGmm(larger.weights, larger.means[:, [0, 2]], larger.variances[:, [0, 2]])
    posteriors = softmax(compute_joint_log_densities(marginal, frames), axis=1)
    np.testing.assert_allclose(smaller.means, posteriors.T @ frames / posteriors.sum(axis=0)[:, None], atol=1e-4)


def test_warm_start_defaults_to_stochastic_em_from_marginal(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    write_lines(voices / "exp/selection/custom/ranking", [4, 0, 3, 5, 1, 2])
    spkmi("sweep_features", "--dims", "2 3", "--warm-start", "true", "--repeats", 1, *SWEEP_ARGUMENTS)
    spkmi("train_ubm", "--init", "exp/sweep/custom/3/ubm/final.dubm", "--columns", "0,4", "background", "ubm")
    actual, expected = (read_gmm(voices / name / "final.dubm") for name in ("exp/sweep/custom/2/ubm", "ubm"))
    np.testing.assert_array_equal(actual.means, expected.means)


def read_repeat_files(exp):
    points = json.loads((exp / "sweep.json").read_text())["points"]
    return [exp / name for name in points[0]["repeat_scores"]]


def test_runs_with_different_seeds_share_no_repeat(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    for seed in (0, 1):
        spkmi("sweep_features", "--num-gauss", 4, "--seed", seed, *SETS, f"exp{seed}")
    assert len({path.read_text() for seed in (0, 1) for path in read_repeat_files(voices / f"exp{seed}")}) == 6
    assert list((voices / "exp0").rglob("*.ark")) == list((voices / "exp0/baseline/models").glob("*.ark"))


def test_repeats_are_reused_until_their_data_changes(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    spkmi("sweep_features", "--num-gauss", 4, "--repeats", 2, *SETS, "exp")
    write_times = [path.stat().st_mtime_ns for path in read_repeat_files(voices / "exp")]
    spkmi("sweep_features", "--num-gauss", 4, "--repeats", 3, *SETS, "exp")
    *reused_paths, _ = read_repeat_files(voices / "exp")
    assert [path.stat().st_mtime_ns for path in reused_paths] == write_times

    trials = read_lines(voices / "trials")[1:]
    write_lines(voices / "trials", trials)
    spkmi("sweep_features", "--num-gauss", 4, *SETS, "exp")
    assert [len(read_scores(path)) for path in read_repeat_files(voices / "exp")] == [len(trials)] * 3


def test_single_gaussian_is_not_repeated(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    spkmi("sweep_features", "--num-gauss", 1, *SETS, "exp")
    assert read_repeat_files(voices / "exp") == [voices / "exp/baseline/scores"]


def test_system_uses_its_own_data_directories(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    directory = voices / "exp/selection/searched"
    for name in SETS[:3]:
        spkmi("select_feats", "--columns", "1-4", name, f"{name}_own")
    spkmi("rank_features", "background_own", directory)
    sweep = ["--num-gauss", 4, "--systems", "searched", "--dims", "2 4 6", *SETS, "exp"]
    for name in SETS[:3]:
        if name == "test":
            assert "test cannot be found" in spkmi.expect_error("sweep_features", *sweep)
        (directory / name).symlink_to(voices / f"{name}_own")
    spkmi("sweep_features", *sweep)
    spkmi("report_selection", ".", "exp")
    rows = json.loads((voices / "exp/results.json").read_text())[2:]
    assert [(row["system"], row["dim"]) for row in rows] == [("searched", 2), ("searched", 4)]

    spkmi("train_ubm", "--num-gauss", 4, "background_own", "ubm")
    spkmi("adapt_map", "ubm", "enroll_own", "models")
    spkmi("score_trials", "models", "test_own", "trials", "scores")
    assert read_scores(voices / "exp" / rows[1]["scores"]) == read_scores(voices / "scores")


@pytest.mark.parametrize("method", ["llr", "cosine"])
def test_sweep_reuses_outputs_of_earlier_stages(spkmi, voices, monkeypatch, method):
    monkeypatch.chdir(voices)
    stages = {number: voices / "stages" / str(number) for number in (1, 2)}
    for stage in stages.values():
        stage.mkdir(parents=True)

    monkeypatch.setenv("SPKMI_STAGE", str(stages[1]))
    spkmi("train_ubm", "--num-gauss", 4, "--columns", "expert", "background", "exp/baseline/ubm")
    spkmi("adapt_map", "--nj", 1, "exp/baseline/ubm", "enroll", "exp/baseline/models")
    spkmi("score_trials", "--method", method, "exp/baseline/models", "test", "trials", "exp/baseline/scores")
    paths = [voices / "exp/baseline" / name for name in ("ubm/final.dubm", "models/final.dubm", "scores")]
    write_times = [path.stat().st_mtime_ns for path in paths]

    monkeypatch.setenv("SPKMI_STAGE", str(stages[2]))
    inputs = [voices / name for name in ("background", "enroll", "test", "trials")]
    spkmi("sweep_features", "--num-gauss", 4, "--method", method, *inputs, voices / "exp")
    assert [path.stat().st_mtime_ns for path in paths] == write_times

    monkeypatch.delenv("SPKMI_STAGE")
    for stage in stages.values():
        spkmi("check_stage", stage)
