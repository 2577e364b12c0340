import json

import numpy as np
import pytest
from support import read_report_text, write_lines


def test_report_selection_describes_scored_systems(spkmi, trained, monkeypatch):
    monkeypatch.chdir(trained)
    spkmi("rank_features", "--columns", "0-4", "background", "exp/selection/mrmr-60")
    sweep = ["--num-gauss", 4, "--systems", "mrmr-60", "--dims", 3]
    spkmi("sweep_features", *sweep, "background", "enroll", "test", "trials", "exp")
    spkmi("score_trials", "--method", "cosine", "--cohort", "background", "models", "test", "trials", "cosines")
    spkmi("normalize_scores", "--method", "s", "cosines", "exp/best/scores")
    spkmi("report_selection", "--finished", "best", ".", "exp")

    page = read_report_text(trained)
    assert "<td>6 features, relevance 14, cosine, s-norm</td>" in page
    assert "NAP" not in page
    assert "<td>mrmr-5</td>" in page
    assert "mrmr-60" not in page
    assert '"mrmr-60"' in (trained / "exp/results.json").read_text()
    assert "In top 2" in page

    rows = json.loads((trained / "exp/results.json").read_text())
    assert [len(row["repeat_scores"]) for row in rows] == [3, 3, 3, 1]
    for row, line in zip(rows, spkmi("compare_runs", ".").splitlines()[1:], strict=True):
        eers = [
            json.loads(spkmi("compute_metrics", "--json", "trials", f"exp/{path}"))["eer"]
            for path in row["repeat_scores"]
        ]
        assert row["eer"] == pytest.approx(np.mean(eers))
        assert "[{:+z.2f}, {:+z.2f}]".format(*row["eer_change_interval"]).replace("-", "−") in line


def test_report_selection_escapes_names(spkmi, voices, monkeypatch):
    monkeypatch.chdir(voices)
    system, corpus = "_<img&$\\frac$", "<script>$x^$</script>"
    sets = [part for name in ("background", "enroll", "test", "trials") for part in (f"--{name}", name)]
    spkmi("prepare_own", *sets, "--allow-shared-speakers", "true", "--corpus-name", corpus, "data")
    spkmi("rank_features", "background", f"exp/selection/{system}")
    spkmi("sweep_features", "--num-gauss", 2, "--systems", system, "--dims", 2, *sets[1::2], "exp")
    spkmi("report_selection", "data", "exp")
    page = (voices / "exp/report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;$x^$" in page
    assert "<td>_&lt;img&amp;$\\frac$</td>" in page


def test_report_selection_names_masked_columns(spkmi, voices, monkeypatch, rng):
    monkeypatch.chdir(voices)
    for speaker in "ab":
        frames = rng.normal(size=(100, 3))
        frames[:25, 1] = np.nan
        (voices / "files" / speaker).mkdir(parents=True)
        np.savetxt(voices / "files" / speaker / "1.csv", frames, delimiter=",", header="F1,F5,F2", comments="")
    spkmi("import_feats", "files", "data/background_raw")
    write_lines(voices / "data/own_feats", ["feats.scp frames"])
    spkmi("rank_features", "background", "exp/selection/mrmr-60")
    sweep = ["--num-gauss", 2, "--systems", "mrmr-60", "--dims", 2]
    spkmi("sweep_features", *sweep, "background", "enroll", "test", "trials", "exp")
    spkmi("report_selection", "data", "exp")
    assert "F5 (25%)" in read_report_text(voices)
