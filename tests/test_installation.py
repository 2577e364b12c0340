"""Clean environments, from the committed tree. These install every dependency, so they are slow."""

import os
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.slow


def run_isolated(*command, **options):
    """Run `command` without this checkout on PATH or any SPKMI_ variable, and return its standard output."""
    search_path = [
        directory for directory in os.environ["PATH"].split(os.pathsep) if not directory.startswith(str(ROOT.resolve()))
    ]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SPKMI_")}
    environment["PATH"] = os.pathsep.join(search_path)
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_demo_does_not_modify_site_packages(tmp_path, source):
    run_isolated(sys.executable, "-m", "venv", tmp_path / "env")
    pip, spkmi, requirement = tmp_path / "env/bin/pip", tmp_path / "env/bin/spkmi", f"git+{ROOT.resolve().as_uri()}"
    if source == "wheel":
        run_isolated(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, requirement)
        (requirement,) = tmp_path.glob("*.whl")
    run_isolated(pip, "install", requirement)
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.glob("env/lib/**/*") if path.is_file()}

    assert {"make_feats", "train_ubm", "score_trials"} < set(run_isolated(spkmi).split())
    run_isolated(spkmi, "init", "demo", "my demo", cwd=tmp_path)
    run_isolated("my demo/run.sh", "--dims", 24, "--iterations", 3, "--repeats", 1, cwd=tmp_path)
    assert (tmp_path / "my demo/exp/report.html").exists()
    assert (tmp_path / "my demo/timit/exp/report.html").exists()
    assert {
        path: path.stat().st_mtime_ns for path in tmp_path.glob("env/lib/**/*") if path.is_file()
    } == modification_times


def test_clone_with_unicode_path_creates_venv(tmp_path):
    clone = tmp_path / "my spkmï 字"
    run_isolated("git", "clone", ROOT, clone)
    run_isolated(clone / "egs/demo/run.sh", cwd=tmp_path)
    assert (clone / "egs/demo/timit/exp/report.html").exists()
    assert run_isolated("git", "status", "--porcelain", cwd=clone) == ""
