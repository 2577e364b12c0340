from pathlib import Path

import pytest
from support import read_lines, write_lines


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    """./enroll and ./test, each with one utterance of each of the speakers a, b and c."""
    monkeypatch.chdir(tmp_path)
    for name in ("enroll", "test"):
        write_lines(Path(name, "utt2spk"), (f"{speaker}-{name} {speaker}" for speaker in "abc"))


def test_test_utterance_without_speech_is_paired_by_gender(spkmi):
    write_lines(Path("test/no_speech"), ["d-test d"])
    for name in ("enroll", "test"):
        write_lines(Path(name, "spk2gender"), ["a m", "b f", "c f", "d m"])
    spkmi("make_trials", "enroll", "test", "trials")
    assert [line for line in read_lines(Path("trials")) if "d-test" in line] == ["a d-test nontarget"]


def test_model2spk_defines_targets(spkmi):
    write_lines(Path("enroll/model2spk"), ["a b", "b b", "c z"])
    spkmi("make_trials", "enroll", "test", "trials")
    targets = [line for line in read_lines(Path("trials")) if line.endswith(" target")]
    assert targets == ["a b-test target", "b b-test target"]


def test_sets_without_common_speaker_are_rejected(spkmi):
    write_lines(Path("test/utt2spk"), ["z-test z"])
    assert "no speaker" in spkmi.expect_error("make_trials", "enroll", "test", "trials")
