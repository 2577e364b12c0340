import json
import os
import shutil
from dataclasses import dataclass

import kaldiio
import numpy as np
import pytest
from support import read_lines, read_scp, synthesize_speech, write_audio_directory, write_lines

from spkmi.errors import InputError
from spkmi.runtime.jobs import Jobs
from spkmi.runtime.options import CommandOptions, jobs_option, overwrite_option
from spkmi.runtime.output import Output
from spkmi.runtime.provenance import FORCE_VARIABLE
from spkmi.runtime.step_rules import NAMED_OUTPUT_FORMATS, REVISIONS
from spkmi.settings import option


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def data(tmp_path):
    return write_audio_directory(
        tmp_path / "data", {f"s{index}-1": synthesize_speech(voice=index) for index in range(3)}
    )


@pytest.fixture
def make_output(tmp_path):
    (tmp_path / "input").write_text("1")

    def run_step(text, names=("a", "sub/b"), fail=False, overwrite=False, **options):
        output = Output(tmp_path / "out", "step", options, [tmp_path / "input"], overwrite=overwrite)

        def write_files():
            for name in names:
                output.stage(name).write_text(text)
            if fail:
                raise InputError("failed")
            return text

        return output.make(write_files)

    return run_step


def test_step_reruns_only_after_change_in_options_inputs_or_files(make_output, tmp_path):
    assert make_output("first") == "first"
    (tmp_path / "input").write_text("1")
    assert make_output("second") == "first (up to date)"
    assert make_output("third", size=2) == "third"
    (tmp_path / "input").write_text("2")
    assert make_output("fourth", size=2) == "fourth"
    (tmp_path / "out/sub/b").unlink()
    assert make_output("fifth", size=2) == (tmp_path / "out/sub/b").read_text() == "fifth"


def test_failure_preserves_previous_output(make_output, tmp_path):
    make_output("first")
    with pytest.raises(InputError):
        make_output("second", fail=True, size=2)
    assert (tmp_path / "out/a").read_text() == "first"
    assert "failed" in (tmp_path / "out/log/step.log").read_text()
    assert make_output("third") == "first (up to date)"


def test_obsolete_file_is_removed(make_output, tmp_path):
    make_output("first")
    make_output("second", names=["a"], size=2)
    assert not (tmp_path / "out/sub/b").exists()


def test_edited_file_is_replaced_only_with_overwrite(make_output, tmp_path):
    make_output("first")
    (tmp_path / "out/a").write_text("edited")
    with pytest.raises(InputError, match=r"out/a.*`overwrite`"):
        make_output("second")
    assert (tmp_path / "out/a").read_text() == "edited"
    assert make_output("third", overwrite=True) == "third"


def test_new_revision_makes_output_stale(make_output, monkeypatch):
    make_output("first")
    monkeypatch.setitem(REVISIONS, "step", 2)
    assert make_output("second") == "second"


def test_record_without_revision_is_stale(make_output, tmp_path):
    make_output("first")
    path = tmp_path / "out/.spkmi/step.json"
    record = json.loads(path.read_text())
    del record["origin"]["revision"], record["media"]
    path.write_text(json.dumps(record))
    assert make_output("second") == "second"


def test_force_variable_reruns_always_or_once_per_run(make_output, monkeypatch):
    make_output("first")
    assert make_output("second", overwrite=True) == "second"
    monkeypatch.setenv(FORCE_VARIABLE, "1")
    assert [make_output("third"), make_output("fourth")] == ["third", "fourth"]
    monkeypatch.setenv(FORCE_VARIABLE, "run 7")
    assert [make_output("fifth"), make_output("sixth")] == ["fifth", "fifth (up to date)"]


def test_pipe_input_is_never_up_to_date(make_output, tmp_path):
    (tmp_path / "input").unlink()
    os.mkfifo(tmp_path / "input")
    assert [make_output("first"), make_output("second")] == ["first", "second"]


def test_concurrent_writer_is_rejected(tmp_path):
    with pytest.raises(InputError, match=tmp_path.name):
        Output(tmp_path, "step", {}).make(lambda: Output(tmp_path, "step", {}).make(str))


def test_record_omits_options_that_cannot_change_output(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class StepOptions(CommandOptions):
        size: int = option(1, "")
        jobs: Jobs = jobs_option()
        overwrite: bool = overwrite_option()

    def run_step(**values):
        return Output(tmp_path, "step", StepOptions(**values)).make(lambda: "built")

    assert run_step(overwrite=True) == "built"
    assert run_step(jobs=Jobs(7, "run.pl")) == "built (up to date)"
    assert [run_step(overwrite=True), run_step(size=2)] == ["built", "built"]


@pytest.mark.parametrize(("step", "table"), [("make_feats", "feats.scp"), ("compute_vad", "vad.scp")])
def test_foreign_table_is_replaced_only_with_overwrite(spkmi, data, step, table):
    if step == "compute_vad":
        spkmi("make_feats", data, data)
    arguments = [data, data] if step == "make_feats" else [data]
    write_lines(data / table, ["foreign content"])
    assert "--overwrite true" in spkmi.expect_error(step, *arguments)
    assert read_lines(data / table) == ["foreign content"]
    spkmi(step, "--overwrite", "true", *arguments)
    assert len(read_lines(data / table)) == 3


def test_externally_rewritten_archive_is_not_replaced(spkmi, data):
    spkmi("make_feats", data, data)
    kaldiio.save_ark(str(data / "feats.ark"), {"foreign": np.eye(2)})
    assert "--overwrite true" in spkmi.expect_error("make_feats", data, data)


def test_file_with_unverifiable_checksum_is_not_replaced(spkmi, data):
    spkmi("make_feats", data, data)
    record_path = data / ".spkmi/make_feats.json"
    record = json.loads(record_path.read_text())
    record["files"]["feats.ark"] = "0" * 64
    record_path.write_text(json.dumps(record))
    assert "--overwrite true" in spkmi.expect_error("make_feats", data, data)


def test_output_cannot_replace_input(spkmi, trained):
    options = ["--use-vad", "false", "--overwrite", "true"]
    assert "is an input" in spkmi.expect_error("normalize_feats", *options, "test", "test")
    assert "is an input" in spkmi.expect_error("score_trials", "models", "test", "trials", "trials")


def test_output_cannot_replace_hard_link_to_input(spkmi, trained):
    shutil.copy("scores", "cohort_scores")
    os.link("scores", "link")
    assert "is an input" in spkmi.expect_error("normalize_scores", "--cohort-scores", "cohort_scores", "scores", "link")


def test_rerun_in_output_directory_preserves_inputs(spkmi, data, tmp_path):
    spkmi("make_feats", data, "out")
    spkmi("make_feats", "--high-freq", 3000, "out", "out")
    for name in ("utt2spk", "wav.scp"):
        assert read_lines(tmp_path / "out" / name) == read_lines(data / name)
    assert (tmp_path / "out/spk2utt").exists()


def test_import_preserves_archive_that_its_script_refers_to(spkmi, voices):
    spkmi("import_feats", "ark:cat test/raw.ark |", "test", "out")
    shutil.copy("out/feats.scp", "saved.scp")
    spkmi("import_feats", "scp:cat saved.scp |", "test", "out")
    np.testing.assert_equal(read_scp(voices / "out/feats.scp"), read_scp(voices / "test/feats.scp"))


def test_scores_cannot_replace_symlink_or_fifo(spkmi, trained):
    (trained / "link").symlink_to(trained / "scores")
    os.mkfifo(trained / "fifo")
    for name in ("link", "fifo"):
        assert "regular file" in spkmi.expect_error("score_trials", "models", "test", "trials", name)
    assert (trained / "link").is_symlink()


@pytest.mark.parametrize(
    "lines", [["s0 s0-test0 target"], ["s0 a 1", "s0 b 0"], ["s0 a 1.0", "s0 b -1.0"], ["1 10 11"], ["a 0.5 1.5"]]
)
def test_named_output_cannot_replace_other_format(spkmi, trained, lines):
    path = write_lines(trained / "table", lines)
    assert "not a score file" in spkmi.expect_error("score_trials", "models", "test", "trials", path)
    assert "not a score file" in spkmi.expect_error("calibrate_scores", "--overwrite", "true", "trials", "scores", path)
    assert "not a DET curve" in spkmi.expect_error("compute_metrics", "--det", path, "trials", "scores")
    assert read_lines(path) == lines


@pytest.mark.parametrize("lines", [["m t -0.25"], []])
def test_scores_replace_score_file(spkmi, trained, lines):
    path = write_lines(trained / "existing", lines)
    spkmi("score_trials", "models", "test", "trials", path)
    assert read_lines(path) == read_lines(trained / "scores")


def test_det_curve_replaces_det_curve(spkmi, trained):
    path = write_lines(trained / "det", ["threshold\tmiss\tfalse_alarm"])
    spkmi("compute_metrics", "--det", path, "trials", "scores")
    assert len(read_lines(path)) > 2


def test_submission_format_excludes_key_with_same_field_count(tmp_path):
    submission_format = NAMED_OUTPUT_FORMATS["write_nist_submission"]
    assert submission_format.matches_file(write_lines(tmp_path / "a", ["1conv4w n 1conv4w m M1 abcd a t 0.5"]))
    assert not submission_format.matches_file(write_lines(tmp_path / "b", ["m1 abcd ENG 1 a 10 m x m"]))
