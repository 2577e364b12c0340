import pytest
from support import ROOT, run_checked, run_process, write_lines


@pytest.fixture
def script(tmp_path):
    lines = [f". '{ROOT}/utils/spkmi_options.sh'", 'option num_gauss 512 "Gaussians"', 'option cmd "" "launcher"']
    return write_lines(
        tmp_path / "s.sh", ["#!/bin/bash", "# Does things.", *lines, 'parse_options "$@"', 'echo "$num_gauss|$cmd"']
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ([], "512|"),
        (["--num-gauss", "8", "--cmd=run.pl --mem 2G"], "8|run.pl --mem 2G"),
        (["--cmd", "$HOME `id` *", "--num_gauss", ""], "|$HOME `id` *"),
    ],
)
def test_values_are_not_evaluated(script, arguments, expected):
    assert run_checked("bash", script, *arguments) == expected + "\n"


@pytest.mark.parametrize(
    "arguments", [["--PATH", "x"], ["--cmd"], ["--cmd", "--num-gauss", "8"], ["positional"], ["--", "x"]]
)
def test_invalid_options_are_rejected(script, arguments):
    result = run_process("bash", script, *arguments, timeout=10)
    assert result.returncode == 2
    assert arguments[0] in result.stderr


def test_help_shows_header_and_defaults(script):
    text = run_checked("bash", script, "--help")
    assert text.startswith("Does things.")
    assert "Gaussians (default: 512)" in text


def test_kaldi_parse_options_is_not_shadowed():
    assert not list(ROOT.glob("*/parse_options.sh"))
