"""Compatibility with each release: its stored data gives the same results, and its manual's examples still run.

Each release is installed from git into a new environment, and runs its demo to produce the stored data.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from support import ENVIRONMENT, ROOT, read_examples, read_lines, read_scores, read_scp, run_checked

pytestmark = pytest.mark.slow

# For each release's commit, the absolute tolerances of a trial score and of a packaged system's LLR.
# An LLR is computed from audio, so it includes the rounding of the front end.
TOLERANCES = {"45f795b": (1e-5, 1e-3), "0b0c985": (0, 1e-3)}
MANUAL_COMMIT = "0b0c985"


class Release(NamedTuple):
    command: Path
    demo_directory: Path
    score_tolerance: float
    llr_tolerance: float


@pytest.fixture(scope="module", params=TOLERANCES)
def release(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    run_checked("git", "clone", "--no-checkout", ROOT, directory / "source")
    run_checked("git", "-C", directory / "source", "checkout", request.param)
    run_checked(sys.executable, "-m", "venv", directory / "env")
    run_checked(directory / "env/bin/pip", "install", directory / "source")
    run_checked(directory / "env/bin/spkmi", "init", "demo", directory / "demo")
    run_checked(directory / "demo/run.sh", "--dims", 24, "--iterations", 3, "--repeats", 1)
    return Release(directory / "env/bin/spkmi", directory / "demo", *TOLERANCES[request.param])


def list_speaker_directories(release):
    return sorted(release.demo_directory.glob("corpus/timit/TRAIN/DR*/*"))


def parse_llrs(recognize_output):
    fields = (line.split("\t") for line in recognize_output.splitlines())
    return {(path, speaker): float(llr) for path, _, speaker, llr in fields}


@pytest.mark.parametrize("system", ["exp/system", "timit/exp/system"])
def test_stored_system_and_speakers_give_same_llrs(spkmi, release, tmp_path, system):
    speaker_directories = list_speaker_directories(release)[:4]
    system_arguments = ["--speakers", tmp_path, release.demo_directory / system]
    for directory in speaker_directories:
        run_checked(release.command, "enroll", *system_arguments, directory.name, *directory.glob("SX*.WAV"))
    command = ["recognize", *system_arguments, *(directory / "SA1.WAV" for directory in speaker_directories)]
    expected = parse_llrs(run_checked(release.command, *command))
    assert len(set(expected.values())) == 16
    assert parse_llrs(spkmi(*command)) == pytest.approx(expected, abs=release.llr_tolerance)


def test_stored_ubm_models_and_features_give_same_scores(spkmi, release, tmp_path):
    data, baseline = release.demo_directory / "data", release.demo_directory / "exp/baseline"
    expected = read_scores(baseline / "scores")
    spkmi("adapt_map", baseline / "ubm", data / "enroll_norm", tmp_path / "models")
    for models in (baseline / "models", tmp_path / "models"):
        spkmi("score_trials", models, data / "test_norm", data / "test/trials", tmp_path / "scores")
        assert read_scores(tmp_path / "scores") == pytest.approx(expected, abs=release.score_tolerance)


def test_stored_nap_gives_same_cosine_scores(spkmi, release, tmp_path):
    data, baseline = release.demo_directory / "data", release.demo_directory / "exp/baseline"
    run_checked(release.command, "fit_sessions", baseline / "ubm", data / "background_norm", tmp_path / "sessions")
    command = ["score_trials", "--method", "cosine", "--sessions", tmp_path / "sessions"]
    command += [baseline / "models", data / "test_norm", data / "test/trials"]
    run_checked(release.command, *command, tmp_path / "expected")
    spkmi(*command, tmp_path / "actual")
    expected = read_scores(tmp_path / "expected")
    assert read_scores(tmp_path / "actual") == pytest.approx(expected, abs=release.score_tolerance)


@pytest.mark.parametrize(("test_set", "use_weights"), [("test_grid", False), ("test_whole", True)])
def test_stored_speaker_gmms_and_weights_give_same_decisions(spkmi, release, tmp_path, test_set, use_weights):
    data, exp = release.demo_directory / "timit/data", release.demo_directory / "timit/exp"
    options = ["--weights", exp / "weighted/weights"] if use_weights else []
    command = ["identify", *options, exp / "baseline/models", data / test_set]
    run_checked(release.command, *command, tmp_path / "expected")
    spkmi(*command, tmp_path / "actual")
    expected = read_lines(tmp_path / "expected/utt2spk.hyp")
    assert len(expected) == 144
    assert read_lines(tmp_path / "actual/utt2spk.hyp") == expected


def test_stored_ranking_selects_same_features(spkmi, release, tmp_path):
    ranking = release.demo_directory / "exp/selection/conditional/ranking"
    command = ["select_feats", "--ranking", ranking, "--dim", 24, release.demo_directory / "data/enroll_norm"]
    run_checked(release.command, *command, tmp_path / "expected")
    spkmi(*command, tmp_path / "actual")
    np.testing.assert_equal(read_scp(tmp_path / "actual/feats.scp"), read_scp(tmp_path / "expected/feats.scp"))


def test_stored_scores_give_same_metrics(spkmi, release):
    command = ["compute_metrics", "--json", release.demo_directory / "data/test/trials"]
    command += [release.demo_directory / "exp/best/scores"]
    expected, actual = json.loads(run_checked(release.command, *command)), json.loads(spkmi(*command))
    assert (actual["eer"], actual["min_dcf"]) == (expected["eer"], expected["min_dcf"])


def test_stored_scores_package_into_equivalent_system(spkmi, release, tmp_path):
    spkmi("package_system", release.demo_directory / "exp/best/scores", tmp_path / "repackaged")
    shutil.copytree(release.demo_directory / "exp/system", tmp_path / "stored")
    speaker_directory, llrs = list_speaker_directories(release)[0], {}
    for system in ("stored", "repackaged"):
        spkmi("enroll", tmp_path / system, "a", *speaker_directory.glob("SX*.WAV"))
        llrs[system] = parse_llrs(spkmi("recognize", tmp_path / system, speaker_directory / "SA1.WAV"))
    assert llrs["repackaged"] == pytest.approx(llrs["stored"], abs=release.llr_tolerance)


@pytest.fixture
def work_directory(demo, tmp_path):
    """A directory in which the manual's examples find ./demo, as the current code writes it."""
    (tmp_path / "demo").symlink_to(demo)
    return tmp_path


def read_released_examples(page, language, work_directory):
    """Return the code blocks in `language` of the manual's `page` at MANUAL_COMMIT."""
    path = work_directory / f"{page}.md"
    path.write_text(run_checked("git", "-C", ROOT, "show", f"{MANUAL_COMMIT}:docs/{page}.md"), encoding="utf-8")
    return read_examples(path, language)


def run_released_shell_examples(page, work_directory, *wrapper, env=None):
    script = read_released_examples(page, "bash", work_directory)
    run_checked(*wrapper, "bash", "-euo", "pipefail", "-c", script, cwd=work_directory, env=env)


@pytest.mark.parametrize("page", ["steps", "own-data", "packaged-systems", "information"])
def test_released_shell_examples_run(work_directory, page):
    run_released_shell_examples(page, work_directory)


def test_released_kaldi_examples_run(work_directory, kaldi):
    search_path = f"{ENVIRONMENT['PATH']}{os.pathsep}{kaldi.directory}"
    run_released_shell_examples("kaldi", work_directory, env={"PATH": search_path})
    assert len(read_lines(work_directory / "likelihoods")) == 80


@pytest.mark.skipif(not shutil.which("slurmctld") or os.geteuid() != 0, reason="needs root and Slurm")
def test_released_cluster_examples_run(work_directory):
    run_released_shell_examples("clusters", work_directory, ROOT / "tests/runtime/with_slurm.sh")


@pytest.mark.parametrize("page", ["api", "methods", "packaged-systems", "architecture"])
def test_released_python_examples_run(work_directory, page):
    script = read_released_examples(page, "python", work_directory)
    run_checked(sys.executable, "-c", script, cwd=work_directory, env={"MPLBACKEND": "agg"})
