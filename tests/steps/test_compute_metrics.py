import gzip
import json

import numpy as np
import pytest
from scipy.special import expit
from scoring_data import read_score_columns, write_two_systems
from sklearn.isotonic import IsotonicRegression
from support import make_fifo, read_fields, read_lines, run_process, write_lines


def run_metrics(spkmi, directory):
    return json.loads(spkmi("compute_metrics", "--json", directory / "trials", directory / "scores"))


@pytest.fixture
def scored_trials(tmp_path, rng):
    trials = [(f"m{model}", f"id{test}/x.wav", model == test % 5) for model in range(5) for test in range(20)]
    write_lines(
        tmp_path / "trials",
        (f"{model} {test} {'target' if is_target else 'nontarget'}" for model, test, is_target in trials),
    )
    write_lines(tmp_path / "scores", (f"{model} {test} {rng.normal(is_target)}" for model, test, is_target in trials))
    return tmp_path


def test_compute_metrics_writes_det_curve_of_scores_joined_by_id(spkmi, tmp_path):
    trials = write_lines(tmp_path / "trials", ["a x target", "a y nontarget", "b x nontarget", "b y target"])
    scores = write_lines(tmp_path / "scores", ["b y 4", "c z 9", "b x 3", "a y 1", "a x 2"])
    metrics = json.loads(spkmi("compute_metrics", "--json", "--det", tmp_path / "det", trials, scores))
    assert metrics == pytest.approx(
        {"eer": 50, "min_dcf": 0.05, "min_dcf_normalized": 0.5, "targets": 2, "impostors": 2}
    )
    points = [[1, 0, 1], [2, 0, 0.5], [3, 0.5, 0.5], [4, 0.5, 0], [np.inf, 1, 0]]
    assert np.array(read_fields(tmp_path / "det")[1:], float).tolist() == points


@pytest.mark.parametrize(
    ("layout", "target_label", "impostor_label"),
    [
        ("{model} {test} {label}", "Target", "NONTARGET"),
        ("{model} {test} {label}", "tgt", "imp"),
        ("{model} {test} {label}", 1, 0),
        ("{label} {model} {test}", 1, 0),
    ],
)
def test_compute_metrics_accepts_other_label_spellings(spkmi, scored_trials, layout, target_label, impostor_label):
    expected, trials = run_metrics(spkmi, scored_trials), read_fields(scored_trials / "trials")
    write_lines(
        scored_trials / "trials",
        (
            layout.format(model=model, test=test, label=target_label if label == "target" else impostor_label)
            for model, test, label in trials
        ),
    )
    assert run_metrics(spkmi, scored_trials) == expected


def test_compute_metrics_distinguishes_digit_models_from_labels(spkmi, tmp_path):
    write_lines(tmp_path / "scores", ["0 u 2", "1 u 1"])
    write_lines(tmp_path / "trials", ["0 u target", "1 u nontarget"])
    assert run_metrics(spkmi, tmp_path)["eer"] == 0
    write_lines(tmp_path / "trials", ["0 u 1", "1 u 0"])
    assert "first or last" in spkmi.expect_error("compute_metrics", tmp_path / "trials", tmp_path / "scores")


def test_compute_metrics_reads_gzip_and_ignores_extra_scores(spkmi, scored_trials):
    (scored_trials / "trials.gz").write_bytes(gzip.compress((scored_trials / "trials").read_bytes()))
    write_lines(
        scored_trials / "scores",
        ["other trial 9", *(f"{model} {test} 0.25" for model, test, _ in read_fields(scored_trials / "trials"))],
    )
    assert (
        json.loads(spkmi("compute_metrics", "--json", scored_trials / "trials.gz", scored_trials / "scores"))["eer"]
        == 50
    )


@pytest.mark.parametrize(
    ("name", "change", "expected"),
    [
        ("scores", lambda lines: lines[1:], "no score for m0 id0/x.wav"),
        ("scores", lambda lines: [*lines, "m0 id0/x.wav 7"], "line 101"),
        ("scores", lambda lines: ["m0 id0/x.wav nan", *lines[1:]], "line 1"),
        ("scores", lambda lines: ["m0 id0/x.wav 0,5", *lines[1:]], "line 1"),
        ("trials", lambda lines: [line for line in lines if "non" in line], "no target"),
        ("trials", lambda lines: [line for line in lines if "non" not in line], "no impostor"),
        ("trials", lambda lines: [*lines, lines[0]], "line 101"),
        ("trials", lambda lines: ["m9 id9/x.wav targte", *lines], "line 1"),
        ("trials", lambda lines: [line.rpartition(" ")[0] for line in lines], "no labels"),
        ("trials", lambda lines: [], "no trials"),
    ],
)
def test_compute_metrics_rejects_invalid_table(spkmi, scored_trials, name, change, expected):
    write_lines(scored_trials / name, change(read_lines(scored_trials / name)))
    assert expected in spkmi.expect_error("compute_metrics", scored_trials / "trials", scored_trials / "scores")


def test_compute_metrics_reads_gzipped_fifos(spkmi, scored_trials):
    utt2spk = write_lines(scored_trials / "utt2spk", (f"id{index}/x.wav m{index % 5}" for index in range(20)))
    scores = [f"{score} {model} {test}" for model, test, score in read_fields(scored_trials / "scores")]
    files = utt2spk, scored_trials / "trials", write_lines(scored_trials / "scores", ["score model test", *scores])
    pipes = [make_fifo(file.with_suffix(".pipe"), gzip.compress(file.read_bytes())) for file in files]
    assert spkmi("compute_metrics", "--utt2spk", *pipes) == spkmi("compute_metrics", "--utt2spk", *files)


def test_compute_metrics_names_invalid_line_of_pipe(scored_trials):
    lines = read_lines(scored_trials / "trials")
    text = "\n".join([*lines, lines[0]])
    assert (
        "line 101" in run_process("spkmi", "compute_metrics", "/dev/stdin", scored_trials / "scores", input=text).stderr
    )


def test_compute_metrics_prints_every_metric(spkmi, scored_trials):
    utt2spk = write_lines(scored_trials / "utt2spk", (f"id{index}/x.wav m{index % 5}" for index in range(20)))
    arguments = "--calibrated", "true", "--utt2spk", utt2spk, scored_trials / "trials", scored_trials / "scores"
    values, summary = json.loads(spkmi("compute_metrics", "--json", *arguments)), spkmi("compute_metrics", *arguments)
    assert "EER {eer:.2f}% [{eer_interval[0]:.2f}, {eer_interval[1]:.2f}]".format(**values) in summary
    assert "minDCF {min_dcf:.4f} [{min_dcf_interval[0]:.4f}, ".format(**values) in summary
    assert "Cllr {cllr:.3f} (minimum {min_cllr:.3f}), actual DCF {actual_dcf:.4f}".format(**values) in summary


def test_cllr_and_actual_dcf_match_definitions(spkmi, tmp_path, rng):
    is_target, llrs = read_score_columns(write_two_systems(tmp_path, rng), "a")
    weights = np.where(is_target, 0.5 / is_target.sum(), 0.5 / (~is_target).sum())

    def compute_cllr(posteriors):
        return -weights @ np.log2(np.where(is_target, posteriors, 1 - posteriors))

    metrics = json.loads(
        spkmi("compute_metrics", "--json", "--calibrated", "true", tmp_path / "trials", tmp_path / "a")
    )
    optimal_posteriors = IsotonicRegression().fit_transform(llrs, is_target, sample_weight=weights)
    is_accepted = llrs >= np.log(9.9)
    miss_rate, false_alarm_rate = (~is_accepted[is_target]).mean(), is_accepted[~is_target].mean()
    assert metrics["cllr"] == pytest.approx(compute_cllr(expit(llrs)))
    assert metrics["min_cllr"] == pytest.approx(compute_cllr(optimal_posteriors))
    assert metrics["actual_dcf"] == pytest.approx(0.1 * miss_rate + 0.99 * false_alarm_rate)


def test_compute_metrics_reports_zero_eer_for_separable_speakers(spkmi, trained):
    assert run_metrics(spkmi, trained)["eer"] == 0
