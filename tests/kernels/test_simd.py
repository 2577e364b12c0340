import os
import subprocess
import sys

import pytest
from support import ROOT


@pytest.mark.slow
def test_kernels_are_correct_on_generic_cpu(tmp_path):
    """Vector widths depend on the CPU, so the native ones alone would leave the others untested."""
    settings = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", "-q", "tests/gmm", "tests/frontend", "tests/selection"]
    result = subprocess.run(command, cwd=ROOT, env=os.environ | settings, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
