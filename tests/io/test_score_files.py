"""The join of a score file with a trial list."""

import unicodedata

import pytest
from support import write_lines

from spkmi.errors import InputError
from spkmi.io.score_files import read_scores
from spkmi.io.trials import read_trials


def read_joined_scores(directory, trial_lines, score_lines):
    trials = read_trials(write_lines(directory / "trials", trial_lines))
    return read_scores(write_lines(directory / "scores", score_lines), trials).tolist()


@pytest.mark.parametrize(("trial_extension", "score_extension"), [(".wav", ""), ("", ".FLAC")])
def test_ids_match_without_file_extension(tmp_path, trial_extension, score_extension):
    trial_lines = [line.format(trial_extension) for line in ("1 a/1{0} a/2.5{0}", "0 a/1{0} b/2{0}")]
    score_lines = [line.format(score_extension) for line in ("a/1{0} b/2{0} 0 0.25", "a/1{0} a/2.5{0} 1 0.75")]
    assert read_joined_scores(tmp_path, trial_lines, score_lines) == [0.75, 0.25]


@pytest.mark.parametrize(
    ("trial_tests", "score_tests"),
    [(["x"], ["x.wav", "x.mp3"]), (["x.wav", "x.mp3"], ["x"]), (["x.wav"], ["x.mp3"]), (["x"], ["x.left"])],
)
def test_ambiguous_extension_is_named(tmp_path, trial_tests, score_tests):
    with pytest.raises(InputError, match=f"{trial_tests[0]} and {score_tests[0]} .* extension"):
        read_joined_scores(tmp_path, [f"m {test}" for test in trial_tests], [f"m {test} 0.5" for test in score_tests])


def test_exact_id_takes_precedence_over_id_with_extension(tmp_path):
    assert read_joined_scores(tmp_path, ["m x"], ["m x.wav 0.25", "m x 0.75"]) == [0.75]


def test_unknown_trial_id_with_extension_is_named(tmp_path):
    trials = read_trials(write_lines(tmp_path / "trials", ["m x.wav"]))
    with pytest.raises(InputError, match=r"x\.wav and x .* extension"):
        trials.validate_ids(["m"], tmp_path, ["w", "x"], tmp_path)


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_ids_match_across_unicode_forms(tmp_path, forms):
    trial_line, score_line = map(unicodedata.normalize, forms, ["José Zoë-1", "José Zoë-1 0.5"], strict=True)
    assert read_joined_scores(tmp_path, [trial_line], [score_line]) == [0.5]
