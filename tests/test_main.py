import os

import pytest
from support import ROOT, run_checked

from spkmi.__main__ import find_commands


@pytest.mark.parametrize("name", find_commands())
def test_command_is_executable_listed_and_has_help(spkmi, name):
    assert os.access(find_commands()[name], os.X_OK)
    assert spkmi(name, "--help").startswith(f"usage: {name} ")
    assert spkmi().count(f"\n  {name} ") == 1


def test_help_lists_common_commands_first(spkmi):
    text = spkmi("--help")
    assert text.index("spkmi init demo") < text.index("\n  verify ") < text.index("\n  adapt_map ")


def test_step_runs_as_file_from_any_directory(trained):
    assert "EER" in run_checked(ROOT / "steps/compute_metrics.py", "trials", "scores", cwd=trained)
