"""Reruns, interruptions and full disks."""

import json
import os
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from support import ENVIRONMENT, ROOT, get_corpus_options, run_checked, run_process

SRE05 = ROOT / "egs/sre05/run.sh"


def test_recipe_rerun_skips_current_stages_and_rejects_stale_ones(sre_corpus, tmp_path):
    corpus = shutil.copytree(sre_corpus, tmp_path / "corpus")
    command = [SRE05, *get_corpus_options(corpus), "--stop-stage", 6, "--work-dir", tmp_path]
    run_checked(*command, "--num-gauss", 8)
    scores = (tmp_path / "exp/baseline/scores").read_text()
    summaries = [
        line
        for line in run_checked(*command, "--num-gauss", 8).splitlines()
        if not line.startswith(("==", "compute_m"))
    ]
    assert len(summaries) == 18
    assert all(line.endswith("(up to date)") for line in summaries)

    assert "--stage 3" in run_process(*command, "--num-gauss", 4, "--stage", 5).stderr
    assert "--stage 0" in run_process(*command, "--num-gauss", 8, "--gender", "both", "--stage", 5).stderr
    assert "stage 0" in run_process(SRE05, "--gender", "both", "--stage", 5, "--work-dir", tmp_path).stderr
    first, second, *_ = sorted(corpus.glob("sre04/train/data/*.sph"))
    shutil.copy(second, first)
    assert "--stage 1" in run_process(SRE05, "--num-gauss", 8, "--stage", 5, "--work-dir", tmp_path).stderr
    assert (tmp_path / "exp/baseline/scores").read_text() == scores
    run_checked(*command, "--num-gauss", 8)
    assert (tmp_path / "exp/baseline/scores").read_text() != scores


def test_full_disk_preserves_previous_output(voices):
    command = ["spkmi", "select_feats", voices / "test", voices / "out", "--columns"]
    run_checked(*command, "0")
    before = (voices / "out/feats.ark").read_bytes()
    result = run_process(
        *command, "0-5", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
    )
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert str(voices / "out") in result.stderr
    assert (voices / "out/feats.ark").read_bytes() == before
    assert "6 of 6" in run_checked(*command, "0-5")


def start_process(*command):
    """Start `command` in a new session, so that orphaned processes can be found by their group."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, start_new_session=True, **quiet)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    processes = map(str.split, run_checked("ps", "-A", "-o", "pgid=", "-o", "stat=").splitlines())
    return not any(int(group) == process.pid and state[0] != "Z" for group, state in processes)


@pytest.mark.skipif(not shutil.which("ps"), reason="finding orphaned processes needs ps")
def test_killed_recipe_releases_lock_and_leaves_no_process(sre_corpus, tmp_path):
    command = [SRE05, *get_corpus_options(sre_corpus), "--num-gauss", 8, "--stop-stage", 4, "--work-dir", tmp_path]
    process = start_process(*command, "--num-iters", 10**8)
    try:
        wait_until((tmp_path / "exp/full/ubm/log/train_ubm.log").exists)
        assert "another run" in run_process(*command).stderr
        process.kill()
        process.wait()
        wait_until(lambda: has_ended(process))
    finally:
        if not has_ended(process):
            os.killpg(process.pid, signal.SIGKILL)
    assert "train_ubm: 8 Gaussians" in run_checked(*command)


def read_results(work_directory):
    results = {
        str(path.relative_to(work_directory)): json.loads(path.read_text())
        for path in work_directory.glob("**/exp/results.json")
    }
    assert results
    return results, {
        str(path.relative_to(work_directory)): path.read_text() for path in work_directory.glob("exp/**/scores")
    }


def get_recipe_options(recipe, request):
    if recipe == "sre05":
        return [
            *get_corpus_options(request.getfixturevalue("sre_corpus")),
            "--gender",
            "both",
            "--num-gauss",
            64,
            "--dims",
            34,
        ]
    if recipe == "timit":
        return ["--timit", request.getfixturevalue("timit_corpus")]
    if recipe == "demo":
        return ["--dims", 24, "--iterations", 3, "--repeats", 2, "--best", "false"]
    corpora = request.getfixturevalue("shared") / "corpora"
    if recipe == "own":
        return ["--audio", corpora / "LibriSpeech/dev-clean", "--num-gauss", 16, "--dims", 24, "--best", "false"]
    if recipe == "librispeech":
        return ["--corpus", corpora / "LibriSpeech", "--background", "train-clean-100", "--num-gauss", 32, "--dims", 24]
    return ["--corpus", corpora / "speechocean762", "--iterations", 10, "--thetas", "0 0.08"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["sre05", "timit", "librispeech", "speechocean", "own", "demo"])
def test_interrupted_recipe_matches_uninterrupted_results(recipe, request, tmp_path):
    command = [ROOT / "egs" / recipe / "run.sh", *get_recipe_options(recipe, request), "--work-dir"]
    start_time = time.monotonic()
    run_checked(*command, tmp_path / "uninterrupted")
    rng, seconds, interruption_count = np.random.default_rng(0), time.monotonic() - start_time, 0
    interruptions = [(os.kill, signal.SIGKILL), (os.killpg, signal.SIGKILL), (os.killpg, signal.SIGINT)]
    for attempt in range(9):
        run = start_process(*command, tmp_path / "interrupted")
        try:
            # Each run first skips the finished steps, so later attempts get more time.
            assert run.wait(seconds * rng.uniform(0.05, 0.15 + 0.04 * attempt)) == 0
            break
        except subprocess.TimeoutExpired:
            send, signal_number = interruptions[attempt % len(interruptions)]
            send(run.pid, signal_number)
            run.wait()
            interruption_count += 1
        wait_until(lambda run=run: has_ended(run))
    assert interruption_count >= 3
    run_checked(*command, tmp_path / "interrupted")
    assert read_results(tmp_path / "interrupted") == read_results(tmp_path / "uninterrupted")
