import os
import subprocess
import sys

PROGRAM = """
from typing import NamedTuple
from spkmi.kernels.compilation import compile_kernel

class {name}(NamedTuple):
    value: int

@compile_kernel
def double_value(holder):
    return 2 * holder.value

print(double_value({name}(21)))
"""


def test_kernel_recompiles_after_argument_type_is_renamed(tmp_path):
    for name in ("Before", "After"):
        (tmp_path / "kernel.py").write_text(PROGRAM.format(name=name))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        result = subprocess.run(
            [sys.executable, tmp_path / "kernel.py"], env=environment, capture_output=True, text=True
        )
        assert result.stdout == "42\n", result.stderr
        assert list((tmp_path / "cache").rglob("*.nbi"))
