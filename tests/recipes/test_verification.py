"""egs/sre05, and its results in the demo."""

import json
import re
import shutil
import sys
from statistics import fmean

import pytest
from support import (
    ROOT,
    get_corpus_options,
    read_fields,
    read_lines,
    read_report_text,
    read_scores,
    run_checked,
    run_process,
)

SRE05 = ROOT / "egs/sre05/run.sh"


def test_results_match_compute_metrics(spkmi, demo):
    results = json.loads((demo / "exp/results.json").read_text())
    sweep_systems = ["mrmr-60", "mrmr-50", "conditional", "searched", "forward", "relevance", "random", "pca", "lda"]
    searched_dim = len(read_lines(demo / "exp/selection/searched/ranking"))
    expected = [("baseline", 50), ("full", 60), *((system, dim) for system in sweep_systems for dim in (34, 42))]
    expected = [(system, dim) for system, dim in expected if system != "searched" or dim <= searched_dim]
    assert [(row["system"], row["dim"]) for row in results[: len(expected) + 1]] == [*expected, ("best", 135)]
    assert len(results) == len(expected) + 17
    for row in results:
        repeats = [
            json.loads(spkmi("compute_metrics", "--json", demo / "exp" / row["trials"], demo / "exp" / scores))
            for scores in row["repeat_scores"]
        ]
        for key in ("eer", "min_dcf"):
            assert row[key] == pytest.approx(fmean(metrics[key] for metrics in repeats))
        # The harmonics subsystem alone barely separates the synthetic voices.
        max_eer = 50 if row["system"] == "best/part3" else 35
        assert 0 < row["eer_interval"][0] < row["eer"] < row["eer_interval"][1] < max_eer
        assert "Synthetic" in row["corpus"]
    baseline, best = results[0], results[len(expected)]
    assert best["eer"] < baseline["eer"]
    assert best["min_cllr"] < best["cllr"] < baseline["cllr"]


def test_reported_config_reproduces_searched_features(spkmi, demo, tmp_path):
    config = demo / "exp/searched/front_end.conf"
    assert f"<pre>{config.read_text().strip()}</pre>" in read_report_text(demo)
    spkmi("make_feats", "--config", config, demo / "data/enroll", tmp_path)
    assert (tmp_path / "feats.ark").read_bytes() == (demo / "exp/selection/searched/enroll/feats.ark").read_bytes()


def test_report_is_self_contained_and_names_corpus(demo):
    html = (demo / "exp/report.html").read_text(encoding="utf-8")
    names = ["controls", "det", "eer", "feature_bits", "group_bits", "min_dcf", "ranks", "redundancy", "relevance"]
    assert sorted(path.name for path in (demo / "exp/figures").iterdir()) == [
        f"{name}.{extension}" for name in names for extension in ("pdf", "png")
    ]
    assert [source[:14] for source in re.findall(r'(?:src|href)="([^"]*)', html)] == ["data:image/png"] * len(names)
    assert "Synthetic voices" in re.search("<title>.*</title>", html)[0]
    assert len(re.findall("<td>(agrees|differs|undecided)</td>", html)) == 7


def test_submission_has_nine_nist_fields(demo):
    scores = read_scores(demo / "exp/baseline/scores")
    keys = demo / "corpus/sre/keys"
    withdrawn = {row[0] for errata in keys.glob("*-error*") for row in read_fields(errata)}
    index = {tuple(row) for row in read_fields(keys / "1conv4w-1conv4w.ndx") if withdrawn.isdisjoint(row)}
    lines = read_fields(demo / "exp/baseline/submission.txt")
    assert {(model, gender, segment, channel) for _, _, _, gender, model, segment, channel, _, _ in lines} == index
    assert {tuple(line[:3]) for line in lines} == {("1conv4w", "n", "1conv4w")}
    assert sorted(float(line[8]) for line in lines) == sorted(scores.values())
    accepted, rejected = ([float(line[8]) for line in lines if line[7] == decision] for decision in "tf")
    assert min(accepted) > sorted(rejected)[len(rejected) // 2]


def test_missing_corpora_error_lists_sources(tmp_path):
    result = run_process(SRE05, "--work-dir", tmp_path / "work")
    assert result.returncode
    assert all(
        word in result.stderr for word in ("LDC2006S44", "LDC2011S01", "LDC2011S04", "openslr", "egs/librispeech")
    )
    assert not (tmp_path / "work").exists()


def test_step_failure_stops_recipe_without_modifying_corpus(sre_corpus, tmp_path):
    corpus = shutil.copytree(sre_corpus, tmp_path / "corpus")
    truncated = min(corpus.glob("sre05_test/data/speech/*.sph"))
    truncated.write_bytes(truncated.read_bytes()[:5000])
    modification_times = {path: path.stat().st_mtime_ns for path in corpus.rglob("*")}
    result = run_process(SRE05, *get_corpus_options(corpus), "--work-dir", tmp_path / "work")
    assert result.returncode
    assert re.search(rf"make_feats: error: .*{truncated.name}.*truncated.*\n$", result.stderr)
    assert "Stage 2" not in result.stdout
    assert {path: path.stat().st_mtime_ns for path in corpus.rglob("*")} == modification_times


@pytest.mark.slow
def test_recipe_runs_on_real_speech_in_ldc_layout(spkmi, shared, tmp_path):
    corpus = tmp_path / "ldc"
    run_checked(sys.executable, shared / "tools/as_ldc.py", "sre", shared / "corpora/LibriSpeech", corpus)
    directories = {"sre04": "LDC2006S44", "sre05-train": "LDC2011S01", "sre05-test": "LDC2011S04", "keys": "keys"}
    options = [part for name, directory in directories.items() for part in (f"--{name}", corpus / directory)]
    options += ["--gender", "both", "--num-gauss", 128, "--searched", "false"]
    run_checked(SRE05, *options, "--stop-stage", 6, "--work-dir", tmp_path)
    trials = sorted(
        [model, *test.split("-")[1:], label] for model, test, label in read_fields(tmp_path / "data/test/trials")
    )
    assert trials == sorted([*row[:3], row[4]] for row in read_fields(corpus / "truth"))
    sides = sorted(utterance.split("-")[::-1] for utterance, _ in read_fields(tmp_path / "data/background/utt2spk"))
    assert sides == sorted(row[:2] for row in read_fields(corpus / "truth_background"))
    metrics = spkmi("compute_metrics", "--json", tmp_path / "data/test/trials", tmp_path / "exp/baseline/scores")
    assert json.loads(metrics)["eer"] < 15
