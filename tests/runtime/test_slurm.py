import json
import os
import re
import shutil
from types import SimpleNamespace

import pytest
from support import (
    ROOT,
    get_corpus_options,
    read_examples,
    read_lines,
    read_scores,
    run_checked,
    run_process,
    write_lines,
)

from spkmi.errors import InputError
from spkmi.runtime import nfs
from spkmi.runtime.slurm import JobArray

SLURM = ROOT / "tests/runtime/with_slurm.sh"
needs_slurm = pytest.mark.skipif(
    not shutil.which("slurmctld") or os.geteuid() != 0,
    reason="needs root, and slurmctld, slurmd, slurm-client and munge",
)


def test_job_array_parses_range_between_options():
    job_array = JobArray.from_arguments(
        ["--mem", "2G", "N=2:5", "--num-threads", "4", "--max-jobs-run=3", "log.N", "echo", "A=1:2"]
    )
    assert job_array == JobArray(
        ["--mem=2G", "--cpus-per-task=4", "--array=2-5%3"], "N", range(2, 6), "log.N", ["echo", "A=1:2"]
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("-p gpu -Aproject -t 10", "-p gpu -Aproject -t 10"),
        ("--exclusive", "--exclusive"),
        (
            "--no-requeue -H --exclusive user --nice -5 --requeue",
            "--no-requeue -H --exclusive=user --nice=-5 --requeue",
        ),
        ("--new-flag --export A=1 --mail_type=END", "--new-flag --export=A=1 --mail-type=END"),
        ("--gpu 2 --num_threads 4", "--gres=gpu:2 --cpus-per-task=4"),
        ("--mem 2G --gpu 0 --mem 0 --partition=", ""),
        ("-V -sync y -pe smp 3 --quiet", "--cpus-per-task=3"),
    ],
)
@pytest.mark.parametrize("array", [[], ["JOB=1"]])
def test_kaldi_options_translate_to_sbatch_options(options, expected, array):
    job_array = JobArray.from_arguments([*options.split(), *array, "a.log", "echo", "-n"])
    assert (job_array.sbatch_options, job_array.log) == ([*expected.split(), "--array=1-1"], "a.log")


@pytest.fixture
def sleep_durations(tmp_path, monkeypatch):
    """The mocked sleep durations. A mock sbatch on PATH runs two jobs and then $FINAL_COMMAND."""
    lines = ["#!/usr/bin/env bash", 'printf "%s\\n" "$@" >options', "script=$(cat) status=0", "echo 7"]
    lines += ['for job in 1 2; do SLURM_ARRAY_TASK_ID=$job bash -c "$script" || status=1; done']
    write_lines(tmp_path / "bin/sbatch", [*lines, 'eval "$FINAL_COMMAND"', "exit $status"]).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    durations = []
    monkeypatch.setattr(nfs, "time", SimpleNamespace(sleep=durations.append))
    return durations


def test_empty_arguments_reach_command(spkmi, sleep_durations, tmp_path):
    spkmi("sbatch", "--mem", "", "-tc", 1, "JOB=1:2", "JOB.log", "printf", "%s,", "", "a JOB", "", ">out.JOB")
    assert (tmp_path / "out.2").read_text() == ",a 2,,"
    assert [option for option in read_lines(tmp_path / "options") if "mem" in option or "array" in option] == [
        "--array=1-2%1"
    ]
    assert not sleep_durations


@pytest.mark.parametrize("delay_command", ["mv 2.log complete", "cp 2.log complete; head -n 2 complete >2.log"])
def test_delayed_log_is_awaited(spkmi, sleep_durations, delay_command, tmp_path, monkeypatch):
    def mock_sleep(seconds):
        sleep_durations.append(seconds)
        if sum(sleep_durations) > 50:
            (tmp_path / "complete").replace(tmp_path / "2.log")

    monkeypatch.setattr(nfs.time, "sleep", mock_sleep)
    monkeypatch.setenv("FINAL_COMMAND", f"{delay_command}; echo from an orphaned process >>1.log")
    spkmi("sbatch", "JOB=1:2", "JOB.log", "true")
    assert 50 < sum(sleep_durations) < 55


@pytest.mark.parametrize(("final_command", "max_seconds"), [("", 0), ("rm 2.log", 5)])
def test_failure_is_reported_without_long_timeout(spkmi, sleep_durations, final_command, max_seconds, monkeypatch):
    monkeypatch.setenv("FINAL_COMMAND", final_command)
    assert re.search("1 / 2.* 2.log", spkmi.expect_error("sbatch", "JOB=1:2", "JOB.log", "test", "JOB", "=", 1))
    assert sum(sleep_durations) <= max_seconds


@pytest.mark.parametrize("arguments", [[], ["--mem"], ["JOB=0:2", "JOB.log", "true"], ["JOB=1:2", "one.log", "true"]])
def test_invalid_arguments_are_rejected(arguments):
    with pytest.raises(InputError):
        JobArray.from_arguments(arguments)


@pytest.mark.slow
@needs_slurm
def test_sbatch_follows_run_pl_contract(tmp_path):
    options = ["-p", "shared", "-V", "--mem", "0", "--gpu", "0", "--num_threads", "1", "--quiet", "--no-requeue"]
    command = ["echo", "job  JOB", "|", "tee", "out.JOB", "&&", "test", "JOB", "!=", "2"]
    result = run_process(SLURM, "spkmi", "sbatch", *options, "JOB=1:3", "log/a.JOB.log", *command, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (1, "sbatch: error: 1 / 3 failed, log is in log/a.2.log\n")
    assert (tmp_path / "out.3").read_text() == "job  3\n"
    assert "# Ended (code 0)" in (tmp_path / "log/a.1.log").read_text()


@pytest.mark.slow
@needs_slurm
def test_recipes_on_slurm_match_local_results(sre_corpus, timit_corpus, tmp_path):
    model_options = ["--num-gauss", 16, "--num-iters", 2, "--dims", 24]
    verification = [ROOT / "egs/sre05/run.sh", *get_corpus_options(sre_corpus), *model_options]
    identification = [ROOT / "egs/timit/run.sh", "--timit", timit_corpus, "--iterations", 5, "--repeats", 2]
    for name, recipe in (("1", verification), ("2", identification)):
        run_checked(*recipe, "--work-dir", f"local{name}", cwd=tmp_path)
        run_checked(
            SLURM, *recipe, "--cmd", "spkmi sbatch --mem 1G", "--nj", 2, "--work-dir", f"on slurm{name}", cwd=tmp_path
        )
        local, launched = (
            json.loads((tmp_path / f"{prefix}{name}/exp/results.json").read_text()) for prefix in ("local", "on slurm")
        )
        assert launched == local
    scores = [read_scores(tmp_path / prefix / "exp/sweep/mrmr-60/24/scores") for prefix in ("local1", "on slurm1")]
    assert scores[0] == scores[1]
    assert "# Ended (code 0)" in (tmp_path / "on slurm1/exp/baseline/ubm/log/EM_2.1.log").read_text()


@pytest.mark.slow
@needs_slurm
def test_cluster_examples_in_manual_run(demo, tmp_path):
    (tmp_path / "demo").symlink_to(demo)
    run_checked(SLURM, "bash", "-euo", "pipefail", "-c", read_examples("docs/clusters.md", "bash"), cwd=tmp_path)
