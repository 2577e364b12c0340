import json

import pytest
from support import read_fields, write_lines


@pytest.fixture
def exp(spkmi, labelled, monkeypatch):
    """An experiment directory with the results of a minimal search and test. The working directory is `labelled`."""
    monkeypatch.chdir(labelled)
    spkmi("count_classes", "all", "exp/classes")
    spkmi("search_ratio", "--iterations", 1, "--num-gauss", 2, "train", "search", "exp/search")
    spkmi("evaluate_ratio", "--repeats", 1, "--num-gauss", 2, "train", "test", "exp/search", "exp/test")
    return labelled / "exp"


def test_report_ratio_adds_system_from_decisions(spkmi, exp):
    (first_utterance, _), *correct_decisions = read_fields(exp.parent / "test/utt2spk")
    write_lines(exp / "other/utt2spk.hyp", [f"{first_utterance} <none>", *map(" ".join, correct_decisions)])
    spkmi("report_ratio", "--systems", "other", ".", exp)
    results = json.loads((exp / "results.json").read_text())
    assert [row["system"] for row in results] == ["B+B", "P+B", "B+P", "P+P", "N+N", "other"]
    assert results[-1]["error_rate"] == pytest.approx(100 / 24)


def test_report_ratio_rejects_unpaired_systems(spkmi, exp):
    write_lines(exp / "other/utt2spk.hyp", ["an-extra-id b"])
    assert "an-extra-id" in spkmi.expect_error("report_ratio", "--systems", "other", ".", exp)
    assert "B+B" in spkmi.expect_error("report_ratio", "--systems", "test", ".", exp)
    write_lines(
        exp / "other/errors.json", [json.dumps(json.loads((exp / "test/errors.json").read_text()) | {"tests": [1]})]
    )
    assert "other/errors.json" in spkmi.expect_error("report_ratio", "--systems", "other", ".", exp)
