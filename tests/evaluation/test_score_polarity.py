import numpy as np
import pytest
from support import write_feature_directory, write_lines

import spkmi as api
from spkmi.errors import InputError
from spkmi.evaluation.score_polarity import check_score_polarity

IS_TARGET = np.eye(20, dtype=bool).repeat(5, axis=1)  # models × tests


def write_experiment(directory, scores):
    """Write the trials, the `scores` (models × tests) and the data directory of IS_TARGET, and return their paths."""
    tests = [f"s{test // 5}-{test}" for test in range(IS_TARGET.shape[1])]
    pairs = [f"s{model} {test}" for model in range(len(IS_TARGET)) for test in tests]
    return (
        write_lines(directory / "trials", map("{} {:d}".format, pairs, IS_TARGET.ravel().tolist(), strict=True)),
        write_lines(directory / "scores", map("{} {}".format, pairs, scores.ravel(), strict=True)),
        write_feature_directory(directory / "data", dict.fromkeys(tests, np.eye(2))),
    )


def test_commands_reject_distances(spkmi, tmp_path, rng):
    trials, scores, data = write_experiment(tmp_path, rng.normal(8 - 2 * IS_TARGET))
    assert "distances" in spkmi.expect_error("compute_metrics", trials, scores)
    assert "distances" in spkmi.expect_error("calibrate_scores", trials, scores, tmp_path / "llrs")
    assert "distances" in spkmi.expect_error("pick_speakers", scores, data, tmp_path / "picked")


@pytest.mark.parametrize("name", ["eer", "min_dcf", "cllr", "plot_det"])
def test_api_rejects_distances(name, rng):
    with pytest.raises(InputError, match="distances"):
        getattr(api, name)(rng.normal(8 - 2 * IS_TARGET), IS_TARGET)


@pytest.mark.parametrize("sign", [1, -1])
def test_chance_level_scores_calibrate_to_small_llrs(spkmi, tmp_path, rng, sign):
    trials, scores, _ = write_experiment(tmp_path, sign * rng.normal(size=IS_TARGET.shape))
    spkmi("calibrate_scores", trials, scores, tmp_path / "llrs")
    assert abs(np.loadtxt(tmp_path / "llrs", usecols=2)).mean() < 0.3


@pytest.mark.parametrize("trial_count", [4, 20, 2000])
def test_chance_level_scores_give_no_warning(rng, caplog, trial_count):
    for _ in range(100):
        check_score_polarity(rng.normal(size=trial_count), np.arange(trial_count) % 4 == 0, "scores")
    assert not caplog.records


def test_weakly_inverted_scores_give_warning(rng, caplog):
    is_target = np.arange(4000) % 2 == 0
    check_score_polarity(rng.normal(-0.5 * is_target), is_target, "scores")
    assert "distances" in caplog.text


def test_inverted_scores_of_few_models_give_only_warning(rng, caplog):
    check_score_polarity(rng.normal(-2 * IS_TARGET.ravel()), IS_TARGET.ravel(), "scores", model_count=4)
    assert "distances" in caplog.text
