"""The cases in which path.sh must not install anything."""

import os

from support import ROOT, run_process, write_lines


def test_venv_of_older_python_is_rejected_unmodified(tmp_path):
    for name in ("python3", "pip"):
        write_lines(tmp_path / "bin" / name, ["#!/bin/sh", "exit 1"])
        (tmp_path / "bin" / name).chmod(0o755)
    environment = {"SPKMI_VENV": str(tmp_path), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    result = run_process("bash", "-c", '. "$1"', "-", ROOT / "path.sh", env=environment)
    assert result.returncode == 1
    assert all(text in result.stderr for text in (str(tmp_path), "Python 3.15", "SPKMI_VENV"))
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["bin", "pip", "python3"]
