import json
import shutil

import numpy as np
import pytest
from support import read_lines, write_lines

SYSTEMS = ("baseline", "full")


@pytest.fixture
def write_run(tmp_path):
    """Return a function that writes a finished run, whose systems have noisy scores with the given seeds."""
    trials = [(f"s{model}", f"s{test // 4}-{test}") for model in range(12) for test in range(48)]
    is_target = np.array([test.startswith(f"{model}-") for model, test in trials])

    def write_files(name, *system_seeds):
        exp, points = tmp_path / name / "exp", []
        labels = np.where(is_target, "target", "nontarget")
        write_lines(exp / "sweep/trials", [f"{m} {t} {label}" for (m, t), label in zip(trials, labels, strict=True)])
        write_lines(exp / "sweep/test_utt2spk", sorted({f"{test} {test.partition('-')[0]}" for _, test in trials}))
        for system, seeds in zip(SYSTEMS, system_seeds, strict=True):
            for seed in seeds:
                scores = np.random.default_rng(seed).normal(2 * is_target)
                write_lines(exp / str(seed), [f"{m} {t} {score}" for (m, t), score in zip(trials, scores, strict=True)])
            points.append({"system": system, "dim": 6, "scores": str(seeds[0]), "repeat_scores": list(map(str, seeds))})
        write_lines(exp / "results.json", [json.dumps(points)])
        return exp.parent

    return write_files


def compare_runs(spkmi, *directories):
    return [line.split("\t") for line in spkmi("compare_runs", *directories).splitlines()[1:]]


def test_runs_are_pooled_as_repeats(spkmi, write_run):
    separate = compare_runs(spkmi, write_run("a", [0], [2]), write_run("b", [1], [3]))
    pooled = compare_runs(spkmi, write_run("c", [0, 1], [2, 3]))
    assert [row[:4] for row in separate] == [row[:4] for row in pooled]
    assert np.mean(list(map(float, separate[0][4].split()))) == pytest.approx(float(pooled[0][4]), abs=0.01)


def test_copied_run_does_not_narrow_intervals(spkmi, write_run, tmp_path):
    run = write_run("a", [0, 1], [2, 3])
    rows = compare_runs(spkmi, run, shutil.copytree(run, tmp_path / "copy"))
    assert [row[:4] for row in rows] == [row[:4] for row in compare_runs(spkmi, run)]


def test_changes_are_paired(spkmi, write_run):
    """The second run swaps the scores of the two systems, so their means are equal in every draw."""
    runs = write_run("a", [0], [1]), write_run("b", [1], [0])
    assert compare_runs(spkmi, *runs)[1][2] == "+0.00 [+0.00, +0.00]"
    assert "baseline:6" in spkmi.expect_error("compare_runs", "--against", "conditional", *runs)
    write_lines(runs[1] / "exp/sweep/trials", read_lines(runs[0] / "exp/sweep/trials")[1:])
    assert "trials" in spkmi.expect_error("compare_runs", *runs)
