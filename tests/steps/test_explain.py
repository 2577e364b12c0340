import json

import numpy as np
import pytest
import soundfile
from support import synthesize_speech, write_lines


@pytest.fixture
def trial(demo, spkmi, tmp_path):
    """The arguments of a trial whose audio is 4 s of the claimed speaker, followed by 4 s of another."""
    soundfile.write(tmp_path / "enroll.wav", synthesize_speech(15, voice=30), 8000)
    soundfile.write(
        tmp_path / "both.wav", np.append(synthesize_speech(4, voice=30, take=1), synthesize_speech(4, voice=32)), 8000
    )
    claim = ["--speakers", tmp_path / "speakers", demo / "exp/system", "<i>me"]
    spkmi("enroll", *claim, tmp_path / "enroll.wav")
    return [*claim, tmp_path / "both.wav"]


@pytest.fixture
def explanation(spkmi, trial, tmp_path):
    spkmi("explain", *trial, tmp_path / "out")
    return json.loads((tmp_path / "out/explanation.json").read_text())


def test_contributions_sum_to_verify_llr(spkmi, trial, explanation):
    expected = float(spkmi("verify", *trial).split("\t")[2])
    for key in ("spans", "subsystems"):
        assert explanation["offset"] + sum(item["llr"] for item in explanation[key]) == pytest.approx(
            expected, abs=1e-3
        )


def test_spans_are_contiguous_and_favor_target_half(explanation):
    spans = explanation["spans"]
    assert [span["start"] for span in spans] == [0, *(span["end"] for span in spans[:-1])]
    assert sum(span["llr"] * (1 if span["end"] <= 4 else -1) for span in spans) > 1


def test_report_escapes_speaker_name(explanation, tmp_path):
    assert "<i>" not in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_ctm_labels_spans(spkmi, trial, tmp_path):
    ctm = write_lines(tmp_path / "ctm", ["me-both 1 0.5 3.5 AA1", "me-both 1 4.0 3 S", "other 1 0 1 M"])
    spkmi("explain", "--ctm", ctm, *trial, tmp_path / "out")
    explanation = json.loads((tmp_path / "out/explanation.json").read_text())
    assert [span["label"] for span in explanation["spans"]] == ["unlabelled", "AA", "S", "unlabelled"]
    assert explanation["offset"] + sum(explanation["labels"].values()) == pytest.approx(explanation["llr"], abs=1e-3)
    assert next(iter(explanation["labels"])) == "AA"


@pytest.mark.parametrize(("lines", "expected"), [(["u1 1 0 1 M", "u2 1 0 1 M"], "u1, u2"), (["u1 1 0 20 M"], "20 s")])
def test_rejects_ctm_of_other_audio(spkmi, trial, tmp_path, lines, expected):
    assert expected in spkmi.expect_error(
        "explain", "--ctm", write_lines(tmp_path / "ctm", lines), *trial, tmp_path / "out"
    )
