import json
from dataclasses import replace

import numpy as np
import pytest
from support import draw_frames, make_random_gmm, read_report_text, write_feature_directory, write_lines

SPEAKERS = [f"s{index:02}" for index in range(16)]
EVALUATION_SPEAKERS = SPEAKERS[:8]
SETS = ("background", "enroll", "test")


@pytest.fixture
def run_audit(spkmi, tmp_path, monkeypatch, rng):
    """A function that audits 16 speakers with 3 sessions. `voices` has the true speaker of each mislabelled session."""
    monkeypatch.chdir(tmp_path)
    ubm = make_random_gmm(rng, 8, 16)
    means = {speaker: ubm.means + rng.normal(0, 0.3, ubm.means.shape) for speaker in [*SPEAKERS, "unknown"]}

    def run(voices, *, has_sessions=True, edit_tables=lambda: None, options=()):
        matrices = {name: {} for name in SETS}
        for speaker in SPEAKERS:
            for index, name in enumerate(["enroll", "test", "test"]):
                session = f"{speaker}-{index}"
                gmm = replace(ubm, means=means[voices.get(session, speaker)] + rng.normal(0, 0.1, ubm.means.shape))
                name = name if speaker in EVALUATION_SPEAKERS else "background"
                matrices[name] |= {f"{session}{take}": draw_frames(rng, gmm, 200) for take in "ab"}
        for name in SETS:
            write_feature_directory(tmp_path / name, matrices[name])
            if has_sessions:
                write_lines(tmp_path / name / "utt2session", (f"{key} {key[:-1]}" for key in matrices[name]))
        trials = [(model, test) for model in EVALUATION_SPEAKERS for test in matrices["test"]]
        write_lines(
            tmp_path / "trials",
            (f"{model} {test} {'target' if test.startswith(model) else 'nontarget'}" for model, test in trials),
        )
        edit_tables()
        spkmi("train_ubm", "--num-gauss", 8, "background", "ubm")
        spkmi("audit_labels", *options, "ubm", *SETS, "trials", "audit")
        return json.loads((tmp_path / "audit/audit.json").read_text())

    return run


def get_matches(audit):
    return {row["session"]: row["matching_speaker"] for row in audit["sessions"]}


def get_pairs(audit):
    return [{row["first_speaker"], row["second_speaker"]} for row in audit["pairs"]]


def test_correct_labels_give_no_warning(spkmi, run_audit):
    audit = run_audit({})
    assert (audit["unit"], audit["unit_count"], audit["speaker_count"]) == ("session", 48, 16)
    assert audit["target_score"] > 3
    assert (audit["sessions"], audit["pairs"], spkmi.warnings) == ([], [], "")


@pytest.mark.parametrize(("first", "second"), [("s01-0", "s02-1"), ("s03-2", "s12-0"), ("s09-1", "s14-2")])
def test_swapped_sessions_are_named_in_any_set(spkmi, run_audit, first, second):
    voices = {first: second[:3], second: first[:3]}
    audit = run_audit(voices)
    assert (get_matches(audit), audit["pairs"]) == (voices, [])
    assert first in spkmi.warnings
    assert second in spkmi.warnings


def test_recordings_are_named_without_sessions(run_audit):
    audit = run_audit({"s04-1": "s10"}, has_sessions=False)
    assert get_matches(audit) == {"s04-1a": "s10", "s04-1b": "s10"}


def test_session_of_an_absent_speaker_matches_no_speaker(run_audit):
    assert get_matches(run_audit({"s05-1": "unknown"})) == {"s05-1": ""}


@pytest.mark.parametrize("alias", ["s06", "s11"])
def test_person_under_two_names_is_a_suspect_pair(spkmi, run_audit, alias):
    audit = run_audit({f"{alias}-{index}": "s00" for index in range(3)})
    assert (get_pairs(audit), audit["sessions"]) == ([{"s00", alias}], [])
    assert alias in spkmi.warnings


def test_model2spk_merges_the_models_of_one_person(run_audit, tmp_path):
    model2spk = write_lines(tmp_path / "model2spk", ["s06 s00"])
    audit = run_audit({f"s06-{index}": "s00" for index in range(3)}, options=["--model2spk", model2spk])
    assert (audit["speaker_count"], audit["pairs"]) == (15, [])


def test_utterances_without_speaker_labels_are_not_suspects(run_audit, tmp_path):
    def remove_labels():
        for path in (tmp_path / "test/utt2spk", tmp_path / "background/utt2spk"):
            write_lines(path, [f"{line.split()[0]} {line.split()[0]}" for line in path.read_text().splitlines()])

    audit = run_audit({}, edit_tables=remove_labels)
    assert (audit["speaker_count"], audit["sessions"], audit["pairs"]) == (8, [], [])


def test_shuffled_labels_give_no_audit(spkmi, run_audit):
    sessions = [f"{speaker}-{index}" for speaker in SPEAKERS for index in range(3)]
    audit = run_audit(dict(zip(sessions, np.random.default_rng(1).permutation(SPEAKERS * 3), strict=True)))
    assert (audit["target_score"], audit["sessions"], spkmi.warnings) == (None, [], "")


def test_rerun_and_report_repeat_the_suspects(spkmi, run_audit, tmp_path):
    run_audit({"s01-0": "s12"} | {f"s06-{index}": "s00" for index in range(3)})
    assert "up to date" in spkmi("audit_labels", "ubm", *SETS, "trials", "audit")
    assert "s01-0" in spkmi.warnings

    spkmi("rank_features", "background", "exp/selection/mrmr-60")
    spkmi("sweep_features", "--num-gauss", 2, "--systems", "mrmr-60", "--dims", 2, *SETS, "trials", "exp")
    spkmi("choose_normalization", "--use-vad", "false", "background", "choice")
    spkmi("report_selection", "--audit", "audit", "--normalization-choice", "choice", ".", "exp")
    page = read_report_text(tmp_path)
    assert "<td>s01-0</td><td>s01</td><td>s12</td>" in page
    assert "<td>s00</td><td>s06</td>" in page
    assert "% with cmvn" in page
