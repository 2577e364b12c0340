import re
import sys

import pytest
from support import run_checked

from spkmi.runtime.output import Output
from spkmi.runtime.provenance import STAGE_VARIABLE
from spkmi.runtime.step_rules import REVISIONS


@pytest.fixture
def stage_directory(tmp_path):
    (tmp_path / "3").mkdir()
    return tmp_path / "3"


@pytest.fixture
def run_step(stage_directory, tmp_path, monkeypatch):
    """A function that runs a step with one input and one output file, by default as part of stage 3."""
    (tmp_path / "input").write_text("1")

    def make_output(in_stage=True, **options):
        output = Output(tmp_path / "out", "step", options, [tmp_path / "input"])
        with monkeypatch.context() as patch:
            patch.setenv(STAGE_VARIABLE, str(stage_directory) if in_stage else "")
            return output.make(lambda: str(output.stage("result").write_text("1")))

    return make_output


def test_edited_output_is_not_stale(spkmi, run_step, stage_directory, tmp_path):
    run_step()
    (tmp_path / "out/result").write_text("edited")
    assert not spkmi("check_stage", stage_directory)


def test_changed_input_is_stale(spkmi, run_step, stage_directory, tmp_path):
    run_step()
    (tmp_path / "input").write_text("2")
    assert re.search("/input .*--stage 3", spkmi.expect_error("check_stage", stage_directory))


def test_output_rewritten_with_other_options_is_stale(spkmi, run_step, stage_directory):
    run_step(size=1)
    run_step(in_stage=False, size=2)
    assert re.search("options.*--stage 3", spkmi.expect_error("check_stage", stage_directory))


def test_current_step_is_recorded_in_stage(spkmi, run_step, stage_directory, tmp_path):
    run_step(in_stage=False)
    assert run_step().endswith("(up to date)")
    (tmp_path / "input").unlink()
    assert "--stage 3" in spkmi.expect_error("check_stage", stage_directory)


def test_previous_revision_is_stale(spkmi, run_step, stage_directory, monkeypatch):
    run_step()
    monkeypatch.setitem(REVISIONS, "step", 2)
    assert re.search("version.*--stage 3", spkmi.expect_error("check_stage", stage_directory))


def test_check_stage_does_not_import_numpy():
    """A recipe runs check_stage once for each skipped stage, so its start-up time matters."""
    program = "import sys, spkmi.runtime.cli, spkmi.validation.recipe_stages; print('numpy' in sys.modules)"
    assert run_checked(sys.executable, "-c", program) == "False\n"
