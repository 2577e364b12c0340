"""The step calls that recipes make, with each step replaced by a stub."""

import os
import re
import resource
from functools import partial
from pathlib import Path

import pytest
from support import ENVIRONMENT, ROOT, read_lines, run_checked, run_process, write_lines

RECIPES = sorted(path.parent.name for path in ROOT.glob("egs/*/run.sh"))


@pytest.mark.parametrize("recipe", RECIPES)
def test_help_lists_common_options(recipe, tmp_path):
    text = run_checked(ROOT / "egs" / recipe / "run.sh", "--help", cwd=tmp_path)
    assert all(f"  --{name} " in text for name in ("stage", "stop-stage", "nj", "cmd", "work-dir"))


@pytest.fixture
def run_with_stubs(tmp_path):
    """A function that runs a recipe with stubs as its steps, and returns the process and the stubs' calls."""
    stub = write_lines(
        tmp_path / "bin/step", ["#!/bin/sh", 'echo "${0##*/} force=$SPKMI_FORCE $*" >>"$CALLS"', "echo result"]
    )
    stub.chmod(0o755)
    for step in ROOT.glob("[slu]*/*.py"):
        if step.parent.name in ("steps", "local", "utils"):
            (stub.parent / step.name).symlink_to(stub)
    # path.sh does not reorder PATH if it already contains steps/.
    path = os.pathsep.join([str(stub.parent), str(ROOT.resolve() / "steps"), ENVIRONMENT["PATH"]])
    sources = {
        "demo": [],
        "librispeech": ["--corpus", "c"],
        "own": ["--audio", "c"],
        "speechocean": ["--corpus", "c", "--ctm", "c"],
        "sre05": ["--sre04", "a", "--sre05-train", "b", "--sre05-test", "c", "--keys", "d"],
        "timit": ["--timit", "c"],
    }

    for directory in ("exp/best", "exp/ablation", "timit/exp/best"):
        (tmp_path / "work" / directory).mkdir(parents=True)
    write_lines(tmp_path / "work/data/options", ["--band=wide"])

    def run_recipe(directory, *arguments, **options):
        calls = write_lines(tmp_path / "calls", [])
        command = [directory / "run.sh", *sources[directory.name], "--work-dir", "work", *arguments]
        result = run_process(*command, env={"PATH": path, "CALLS": str(calls)}, cwd=tmp_path, **options)
        # Only a second run in the work directory makes the omitted call.
        return result, [call for call in read_lines(calls) if not call.startswith("remove_stale_results")]

    return run_recipe


@pytest.mark.parametrize("recipe", RECIPES)
def test_copied_recipe_runs_same_steps_with_copied_configs(spkmi, run_with_stubs, recipe, tmp_path):
    def expand_configs(calls):
        return [[read_config(Path(word)) if "/conf" in word else word for word in call.split()] for call in calls]

    def read_config(path):
        return [file.read_text() for file in sorted(path.iterdir())] if path.is_dir() else path.read_text()

    spkmi("init", recipe, tmp_path / recipe)
    # Without --nj the demo's two recipes run concurrently, and their calls have no fixed order.
    result, calls = run_with_stubs(tmp_path / recipe, "--nj", 1)
    assert (result.returncode, result.stderr) == (0, "")
    assert calls[-1].startswith("package_system")
    assert not any(str(ROOT / "egs") in call for call in calls)
    assert expand_configs(calls) == expand_configs(run_with_stubs(ROOT / "egs" / recipe, "--nj", 1)[1])


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("free_bytes", [0, 40])
def test_unwritable_log_fails_recipe(run_with_stubs, recipe, free_bytes, tmp_path):
    """With 0 `free_bytes` the first stage title cannot be written, and with 40 a later one."""
    write_lines(tmp_path / "work/log/run.log", ["x" * (99_999 - free_bytes)])
    set_limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100_000, 100_000))
    result, _ = run_with_stubs(ROOT / "egs" / recipe, preexec_fn=set_limit)
    assert result.returncode
    assert re.search(r"error: .*run\.log", result.stderr)
    assert "Stage 2" not in result.stdout


def test_copied_recipe_fails_without_installation(spkmi, run_with_stubs, tmp_path):
    spkmi("init", "timit", tmp_path / "timit")
    script = tmp_path / "timit/path.sh"
    script.write_text(script.read_text().replace("/path.sh", "/moved/path.sh"))
    assert run_with_stubs(script.parent)[0].returncode


def test_force_applies_from_first_stage(run_with_stubs):
    def get_forced_steps(*arguments):
        _, calls = run_with_stubs(ROOT / "egs/demo", "--stage", 2, "--stop-stage", 2, *arguments)
        return {call.split()[0] for call in calls if "force= " not in call}

    assert (
        get_forced_steps("--force", "true")
        == get_forced_steps("--force")
        == {"compute_vad.py", "normalize_feats.py", "sample_frames.py"}
    )
    assert get_forced_steps() == get_forced_steps("--force=F") == set()


@pytest.mark.parametrize("recipe", ["librispeech", "timit"])
def test_recipe_forwards_configs_in_order(run_with_stubs, recipe):
    options = ["--config", "b.conf", "--skip_bad", "--config=a.conf", "--stop-stage", 1]
    _, calls = run_with_stubs(ROOT / "egs" / recipe, *options)
    calls = [call for call in calls if not call.startswith("check_room")]
    assert " --config b.conf --config a.conf " in calls[1]
    assert calls[1].count("--config") == 2
    assert " --skip-bad true " in calls[1]


@pytest.mark.parametrize("recipe", ["sre05", "librispeech", "own"])
def test_sweep_gets_repeats_and_any_searched_system(run_with_stubs, tmp_path, recipe):
    def get_sweep_call(*arguments):
        _, calls = run_with_stubs(ROOT / "egs" / recipe, "--stop-stage", 7, *arguments)
        return calls[-1]

    assert " --repeats 5 --systems mrmr-60 mrmr-50 conditional work/" in get_sweep_call("--repeats", 5)
    write_lines(tmp_path / "work/exp/searched/front_end.conf", [])
    (tmp_path / "work/exp/selection/searched").mkdir(parents=True)
    assert " conditional searched " in get_sweep_call()
    assert "searched" not in get_sweep_call("--searched", "false")


def test_recipe_inherits_only_experiment_options(run_with_stubs):
    for flag in ("--num-gaus", "--trials"):
        result, calls = run_with_stubs(ROOT / "egs/librispeech", flag, 8)
        assert (result.returncode, calls) == (2, [])
    _, calls = run_with_stubs(ROOT / "egs/librispeech", "--num_gauss", 8, "--seed=5", "--stop-stage", 4)
    assert " --num-gauss 8 --num-iters  --seed 5 " in calls[-1]


@pytest.mark.parametrize(
    ("recipe", "stage_number", "disabling_option"),
    [("sre05", 8, ["--best", "false"]), ("timit", 7, ["--systems", "weighted"])],
)
def test_recipe_without_fused_system_ends_with_report(
    spkmi, run_with_stubs, tmp_path, recipe, stage_number, disabling_option
):
    """The stage is disabled or deleted, and exp/best from an earlier run must be ignored."""
    directory = tmp_path / recipe
    spkmi("init", recipe, directory)
    assert " best/" in run_with_stubs(directory)[1][-2]
    disabled_run = run_with_stubs(directory, *disabling_option)
    script = (directory / "run.sh").read_text()
    (directory / "run.sh").write_text(re.sub(rf"(?ms)^if [^\n]* stage {stage_number} .*?^fi$", "", script))
    for result, calls in (disabled_run, run_with_stubs(directory)):
        assert result.returncode == 0
        assert calls[-1].startswith("report_")
        assert "best" not in calls[-1]


@pytest.mark.parametrize(
    ("recipe", "arguments"),
    [
        ("sre05", ["--systems", "ica"]),
        ("sre05", ["--dims", "many"]),
        ("sre05", ["--repeats", "0"]),
        ("sre05", ["--band", "narrow"]),
        ("sre05", ["--normalization", "zscore"]),
        ("sre05", ["--band", "wide", "--ablation"]),
        ("sre05", ["--best", "false", "--ablation"]),
        ("sre05", ["--best-configs", "a.conf", "--ablation"]),
        ("sre05", ["--sre04", "a", "--background", "b"]),
        ("sre05", ["--stop-stage", "1", "--stage", "2"]),
        ("timit", ["--systems", "ica"]),
        ("timit", ["--ctm", "a.ctm"]),
        ("own", ["--data", "a"]),
        ("demo", ["--study", "3"]),
        ("librispeech", ["--force", "maybe"]),
        ("timit", ["--force", "maybe"]),
    ],
)
def test_invalid_option_is_rejected_before_any_step(run_with_stubs, recipe, arguments):
    result, calls = run_with_stubs(ROOT / "egs" / recipe, *arguments)
    assert (result.returncode, calls) == (2, [])
    assert f"error: {arguments[0]} " in result.stderr


@pytest.mark.parametrize(
    ("study", "corpus"), [("verification", "sre"), ("1", "sre"), ("identification", "timit"), ("2", "timit")]
)
def test_demo_study_selects_one_recipe(run_with_stubs, study, corpus):
    _, calls = run_with_stubs(ROOT / "egs/demo", "--study", study, "--stop-stage", 0)
    assert [call.split()[0] for call in calls] == [f"synthesize_{corpus}.py", f"prepare_{corpus}.py"]
