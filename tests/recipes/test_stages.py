"""How --stage skips earlier stages and checks their records."""

import shutil
import subprocess
import sys

import pytest
import soundfile
from support import (
    read_fields,
    read_lines,
    run_checked,
    run_process,
    synthesize_speech,
    write_audio_directory,
    write_lines,
)

RECIPE = """#!/usr/bin/env bash
recipe=$(cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"
config_option "front end" "$recipe/conf/mfcc.conf"
path_option audio audio "a data directory"
option num_ceps "" "cepstra"
read_recipe_options "$@"
start_recipe
if stage 1 "Features" audio config num_ceps; then
  echo entered >>entries
  make_feats.py "${configs[@]}" --num-ceps "$num_ceps" "$audio" "$data/feats"
  [ ! -f fail ]
fi
if stage 2 "Later"; then
  echo later
fi
finish_recipe
"""


@pytest.fixture
def run_recipe(spkmi, tmp_path):
    """A function that reruns a two-stage recipe, which has completed once."""
    spkmi("init", "timit", tmp_path / "recipe")
    (tmp_path / "recipe/run.sh").write_text(RECIPE)
    write_audio_directory(tmp_path / "audio", {"s-1": synthesize_speech(1)})
    write_lines(tmp_path / "recipe/conf/mfcc.conf", ["--num-ceps=12"])

    def run_script(*options):
        return run_process(tmp_path / "recipe/run.sh", "--work-dir", "work", *options, cwd=tmp_path)

    assert run_script().returncode == 0
    return run_script


def test_earlier_stage_is_checked_but_not_run(run_recipe, tmp_path):
    assert "make_feats: " in (tmp_path / "work/log/run.log").read_text()
    assert run_recipe("--stage", 2, "--audio", tmp_path / "audio").stdout == "== Stage 2: Later\nlater\n"

    def get_stage_error(*options):
        result = run_recipe("--stage", 2, *options)
        assert (result.returncode, result.stdout) == (1, "")
        assert "--stage 1" in result.stderr
        return result.stderr

    assert "--num-ceps 9" in get_stage_error("--num-ceps", 9)
    shutil.copytree(tmp_path / "work", tmp_path / "copy")
    assert "--work-dir" in get_stage_error("--work-dir", "copy")
    write_lines(tmp_path / "recipe/conf/mfcc.conf", ["--num-ceps=9"])
    assert "mfcc.conf" in get_stage_error()
    write_lines(tmp_path / "recipe/conf/mfcc.conf", ["--num-ceps=12"])
    write_lines(tmp_path / "audio/segments", ["s-1 s-1 0 0.5"])
    assert "audio/segments" in get_stage_error()
    shutil.rmtree(tmp_path / "work/data/.spkmi/stages")
    assert "no record" in get_stage_error()
    assert read_lines(tmp_path / "entries") == ["entered"]


def test_stage_failing_after_last_step_is_unfinished(run_recipe, tmp_path):
    (tmp_path / "fail").touch()
    assert run_recipe().returncode
    assert "stage 1 did not finish" in run_recipe("--stage", 2).stderr


RESULTS_RECIPE = """#!/usr/bin/env bash
recipe=$(cd "$(dirname "$0")" && pwd)
. "$recipe/path.sh" --no-install
. "$SPKMI_ROOT/utils/recipe.sh"
option results "a b" "names of the results"
read_recipe_options "$@"
start_recipe
if stage 1 "Copy"; then
  cp input scores
fi
if [ -n "$results" ] && stage 2 "Results"; then
  for name in $results; do
    calibrate_scores.py trials scores "$exp/$name/scores"
  done
fi
finish_recipe
"""


def test_rerun_removes_only_superseded_results(spkmi, rng, tmp_path):
    spkmi("init", "timit", tmp_path / "recipe")
    (tmp_path / "recipe/run.sh").write_text(RESULTS_RECIPE)
    pairs = [(f"m{model} m{speaker}-1", model == speaker) for model in range(10) for speaker in range(10)]
    write_lines(tmp_path / "trials", (f"{pair} {'target' if is_target else 'nontarget'}" for pair, is_target in pairs))

    def write_input():
        write_lines(tmp_path / "input", (f"{pair} {rng.normal(2 * is_target)}" for pair, is_target in pairs))

    def list_results(*options, work_directory="work"):
        run_checked(tmp_path / "recipe/run.sh", "--work-dir", work_directory, *options, cwd=tmp_path)
        return sorted(path.name for path in tmp_path.glob("work/exp/*"))

    write_input()
    assert list_results() == list_results("--stop-stage", 1) == ["a", "b"]
    shutil.copytree(tmp_path / "work", tmp_path / "copy")
    assert list_results("--results", "", work_directory="copy") == ["a", "b"]
    assert list_results("--results", "a") == ["a"]
    write_input()
    user_file = write_lines(tmp_path / "work/exp/a/notes", ["mine"])
    list_results("--stop-stage", 1)
    assert list(user_file.parent.iterdir()) == [user_file]


@pytest.mark.parametrize("added_name", ["new/1.wav", "empty/day/1.wav"])
def test_stage_check_notices_added_speaker(spkmi, tmp_path, monkeypatch, added_name):
    for directory in ("voices/a/day", "voices/b/day", "voices/empty", "0"):
        (tmp_path / directory).mkdir(parents=True)
    for take, speaker in enumerate("ab"):
        soundfile.write(tmp_path / f"voices/{speaker}/day/1.wav", synthesize_speech(0.2, take=take), 8000)
    monkeypatch.setenv("SPKMI_STAGE", str(tmp_path / "0"))
    spkmi("prepare_folder", tmp_path / "voices", tmp_path / "all")
    write_lines(tmp_path / "voices/README", ["not a recording"])
    spkmi("check_stage", tmp_path / "0")
    (entry,) = (tmp_path / "0").iterdir()
    while write_lines(tmp_path / "voices" / added_name, ["RIFF"]).stat().st_ctime <= entry.stat().st_mtime:
        pass  # until the file system's clock advances
    assert added_name in spkmi.expect_error("check_stage", tmp_path / "0")


def test_step_does_not_start_after_recipe_exits(tmp_path):
    with subprocess.Popen([sys.executable, "-S", "-c", ""]) as exited_process:
        pass
    host = run_checked("bash", "-c", "echo $HOSTNAME").strip()
    environment = {"SPKMI_PARENTS": f"{host}:{exited_process.pid}", "SPKMI_STAGE": str(tmp_path)}
    assert "recipe" in run_process("spkmi", "init", "demo", tmp_path / "demo", env=environment).stderr
    assert not (tmp_path / "demo").exists()


def test_copied_recipe_uses_edited_class_tables_and_piped_ctm(spkmi, labelled, tmp_path):
    spkmi("init", "timit", tmp_path / "recipe")
    for table in tmp_path.glob("recipe/conf/*.classes"):
        table.write_text(table.read_text(encoding="utf-8").replace(" nasals", " sonorants"), encoding="utf-8")
    command = '"$0" --own-data "$1" --ctm <(cat "$1/phones.ctm") --stop-stage 1'
    run_checked("bash", "-c", command, tmp_path / "recipe/run.sh", labelled / "all")
    assert "sonorants" in dict(read_fields(tmp_path / "recipe/exp/classes/shares"))
    assert read_lines(tmp_path / "recipe/data/piped/ctm") == read_lines(labelled / "all/phones.ctm")
