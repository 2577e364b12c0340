"""The model of a speaker without speech, in the steps that follow adapt_map."""

import pytest
from support import read_fields, read_scores, write_lines


@pytest.fixture
def calibrated(spkmi, trained):
    """`trained`, with the models and LLRs of s0, s1 and a speaker without speech."""
    write_lines(trained / "enroll/no_speech", ["silent-0 silent"])
    utterances = write_lines(trained / "list", ["silent-0", "s0-enroll0", "s1-enroll0"])
    spkmi("subset_data", "--utterances", utterances, trained / "enroll", trained / "subset")
    spkmi("adapt_map", trained / "ubm", trained / "subset", trained / "subset_models")
    spkmi("make_trials", trained / "subset", trained / "test", trained / "pairs")
    spkmi("score_trials", trained / "subset_models", trained / "test", trained / "pairs", trained / "raw")
    spkmi("calibrate_scores", trained / "pairs", trained / "raw", trained / "llrs")
    return trained


def test_calibrate_scores_zeroes_silent_speaker(calibrated):
    llrs = read_scores(calibrated / "llrs")
    assert llrs["silent", "s5-test0"] == 0 > max(llrs["s0", "s5-test0"], llrs["s1", "s5-test0"])


@pytest.mark.parametrize(("command", "source"), [("pick_speakers", "llrs"), ("identify", "subset_models")])
def test_identification_skips_silent_speaker(spkmi, calibrated, command, source):
    spkmi(command, calibrated / source, calibrated / "test", calibrated / "out")
    assert {speaker for _, speaker in read_fields(calibrated / "out/utt2spk.hyp")} == {"s0", "s1"}
