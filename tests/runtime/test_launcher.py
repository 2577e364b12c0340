import json
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pytest
from support import (
    ROOT,
    make_fifo,
    read_lines,
    read_scores,
    synthesize_speech,
    write_audio_directory,
    write_feature_directory,
    write_lines,
)

from spkmi.runtime import nfs


@pytest.fixture
def cmd(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JOBS_RUN", str(tmp_path / "jobs"))
    return ["--nj", 3, "--cmd", shlex.quote(str(ROOT / "tests/runtime/launcher.sh"))]


@pytest.fixture(autouse=True)
def sleep_durations(monkeypatch):
    """The durations of the mocked sleeps while a step waits for its jobs' files."""
    durations = []
    monkeypatch.setattr(nfs, "time", SimpleNamespace(sleep=durations.append))
    return durations


@pytest.fixture
def large_data(tmp_path, rng):
    return write_feature_directory(tmp_path / "large", {f"s{n}-1": rng.normal(n / 9, 1, (9000, 6)) for n in range(9)})


def test_launched_jobs_match_local_results_in_path_with_shell_characters(spkmi, cmd, voices, large_data):
    for name, options in (("local", []), ("my JOB; $(touch injected)", cmd)):
        spkmi("rank_features", *options, large_data, voices / name)
        spkmi("train_ubm", *options, "--num-gauss", 4, "--num-iters", 1, large_data, voices / name)
        spkmi("adapt_map", *options, voices / name, voices / "enroll", voices / name)
        spkmi("score_trials", *options, voices / name, voices / "test", voices / "trials", voices / name / "scores")
    for file in ("information.json", "final.dubm", "scores"):
        assert (voices / name / file).read_bytes() == (voices / "local" / file).read_bytes()
    assert (voices / name / "log/MAP.3.log").exists()
    assert not [*voices.glob("injected"), *voices.glob(".spkmi-*")]


def test_rerun_submits_failed_jobs_as_one_array(spkmi, cmd, sleep_durations, tmp_path, monkeypatch):
    data = write_audio_directory(tmp_path / "data", {f"s-{n}": synthesize_speech(0.3, take=n) for n in range(6)})
    monkeypatch.setenv("FAIL_JOB", "[13]")
    assert re.search("2 of 3.*out/log/features.1.log", spkmi.expect_error("make_feats", *cmd, data, tmp_path / "out"))
    assert not (tmp_path / "out/feats.scp").exists()
    assert sum(sleep_durations) < 5
    monkeypatch.setenv("FAIL_JOB", "2")
    assert re.search("1 of 3.*features.rerun.2.log", spkmi.expect_error("make_feats", *cmd, data, tmp_path / "out"))
    monkeypatch.delenv("FAIL_JOB")
    assert "6 utterances" in spkmi("make_feats", *cmd, data, tmp_path / "out")
    expected_jobs = 1, 2, 3, "rerun.1", "rerun.2", "rerun.1"
    assert read_lines(tmp_path / "jobs") == [f"out/log/features.{job}.log" for job in expected_jobs]


def test_delayed_result_is_awaited(spkmi, cmd, sleep_durations, tmp_path, monkeypatch):
    def mock_sleep(seconds):
        sleep_durations.append(seconds)
        for hidden in tmp_path.glob("out/**/*.hidden") if sum(sleep_durations) > 60 else ():
            hidden.rename(hidden.with_suffix(""))

    monkeypatch.setattr(nfs.time, "sleep", mock_sleep)
    hide_command = "find out -name '*.result' -exec mv {} {}.hidden ';'"
    delaying_launcher = write_lines(tmp_path / "delaying.sh", [f'{cmd[-1]} "$@" && {hide_command}'])
    write_lines(tmp_path / "out/log/features.1.log", ["job: error: of an earlier run"])
    data = write_audio_directory(tmp_path / "data", {"s-1": synthesize_speech(0.3)})
    assert "1 utterances" in spkmi("make_feats", "--cmd", f"sh {delaying_launcher.name}", data, tmp_path / "out")
    assert 60 < sum(sleep_durations) < 65
    assert "never/log/features.1.log" in spkmi.expect_error("make_feats", "--cmd", "true", data, tmp_path / "never")


@pytest.mark.parametrize("variable", ["SPKMI_FORCE", "SPKMI_STAGE"])
def test_environment_variable_reaches_job(spkmi, variable, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(variable, str(tmp_path))
    data = write_audio_directory(tmp_path / "data", {"s-1": synthesize_speech(0.3)})
    write_lines(data / "wav.scp", [f"""s-1 test "${variable}" = {tmp_path} && cat {data}/s-1.wav |"""])
    launcher = f"env -u {variable} JOBS_RUN=jobs {shlex.quote(str(ROOT / 'tests/runtime/launcher.sh'))}"
    assert "1 utterances" in spkmi("make_feats", "--cmd", launcher, data, tmp_path / "out")


def test_job_error_reaches_user(spkmi, cmd, tmp_path):
    data = write_feature_directory(tmp_path / "data", {"a-1": np.eye(3), "b-1": np.full((3, 3), np.nan)})
    assert "utterance b-1" in spkmi.expect_error("select_feats", *cmd, "--columns", 0, data, tmp_path / "out")
    assert "absent.pl" in spkmi.expect_error(
        "select_feats", "--cmd", "absent.pl", "--columns", 0, data, tmp_path / "out"
    )


def test_sweep_points_run_as_jobs(spkmi, cmd, voices):
    for exp, options in (("local", []), ("launched", cmd)):
        sets = ["background", "enroll", "test", make_fifo(voices / f"{exp}.trials", (voices / "trials").read_bytes())]
        spkmi("rank_features", "background", f"{exp}/selection/a")
        spkmi("sweep_features", *options, "--num-gauss", 4, "--systems", "a", "--dims", "2 4", *sets, exp)
    assert len(read_lines(voices / "jobs")) == 3
    assert read_scores(voices / "launched/sweep/a/2/scores") == read_scores(voices / "local/sweep/a/2/scores")


def test_searches_and_repeats_run_as_jobs(spkmi, cmd, labelled):
    for exp, options in (("local", []), ("launched", cmd)):
        spkmi("search_ratio", *options, "--iterations", 2, "--thetas", "0 0.5", "data/train", "data/search", exp)
        spkmi("evaluate_ratio", *options, "--repeats", 2, "data/train", "data/test", exp, exp)
    for name in ("search.json", "errors.json"):
        assert json.loads((labelled.parent / "launched" / name).read_text()) == json.loads(
            (labelled.parent / "local" / name).read_text()
        )
