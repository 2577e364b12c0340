import pytest
from support import read_fields, write_lines

SCORES = ["a u1 -1", "b u1 -2", "b u2 3", "a u2 2", "a u3 0", "b u3 0", "a other 9"]


@pytest.fixture
def data(tmp_path):
    return write_lines(tmp_path / "data/utt2spk", ["u1 a", "u2 a", "u3 a"]).parent


def test_pick_speakers_selects_highest_score_unless_tied(spkmi, data, tmp_path):
    assert "66.67% (2 of 3 tests)" in spkmi(
        "pick_speakers", write_lines(tmp_path / "scores", SCORES), data, tmp_path / "out"
    )
    assert read_fields(tmp_path / "out/utt2spk.hyp") == [["u1", "a"], ["u2", "b"], ["u3", "<none>"]]


def test_pick_speakers_rejects_missing_score(spkmi, data, tmp_path):
    message = spkmi.expect_error("pick_speakers", write_lines(tmp_path / "scores", SCORES[1:]), data, tmp_path / "out")
    assert " u1." in message and "--same-gender false" in message


def test_pick_speakers_rejects_conflicting_duplicate_score(spkmi, data, tmp_path):
    scores = write_lines(tmp_path / "scores", [*SCORES, *SCORES, "b u2 99"])
    message = spkmi.expect_error("pick_speakers", scores, data, tmp_path / "out")
    assert str(scores) in message and "b u2" in message
