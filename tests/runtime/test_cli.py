import sys

import numpy as np
import pytest
from support import run_checked

import spkmi as api


def test_error_names_option_in_shell_and_parameter_in_python(spkmi, voices):
    assert "--num-gauss must" in spkmi.expect_error("train_ubm", "--num-gauss", 0, voices / "test", voices / "ubm")
    with pytest.raises(api.InputError, match=r"^`num_gauss`.* 0$"):
        api.train_ubm(np.eye(3), num_gauss=0)


def test_command_uses_one_blas_thread_after_early_numpy_import():
    """With more threads, a NAP matrix would round differently on each number of cores."""
    count = "lambda: str({pool['num_threads'] for pool in threadpoolctl.threadpool_info()})"
    program = f"import numpy, threadpoolctl; from spkmi.runtime import cli; cli.run_main({count}, 'threads')"
    assert run_checked("env", "-u", "OPENBLAS_NUM_THREADS", sys.executable, "-c", program) == "threads: {1}\n"
