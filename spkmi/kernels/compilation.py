"""The decorators that compile and cache numba kernels, and the allocation of aligned buffers for them."""

import math
import os
import threading
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numpy.typing import DTypeLike, NDArray

# The number of float32 values in a cache line.
CACHE_LINE = 16
_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_PRIVATE_METHODS = ("_load_overload", "_index_key")
_CONFIG_LOCK = threading.Lock()
_SIMD_FILE = str(Path(__file__).with_name("simd.py"))


class _FastLoadingCache(FunctionCache):  # type: ignore[misc]
    """A cache that skips numba's compiler initialisation on a hit, which halves the start-up time of a step.

    It calls private methods of numba. If those are missing, numba's default cache is used.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return self._load_overload(signature, context)
        except AttributeError, ImportError:  # the index names the argument types of another version
            self.flush()
            return None

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """Extend the key of `signature` by the files of inlined functions, whose changes numba ignores."""
        callees = (value.py_func for value in self._py_func.__globals__.values() if isinstance(value, Dispatcher))
        files = {__file__, _SIMD_FILE, *(callee.__code__.co_filename for callee in callees)}
        return super()._index_key(signature, codegen), *(Path(file).stat().st_mtime_ns for file in sorted(files))


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, and cache it on disk. It releases the GIL, so shards run in parallel on threads.

    A kernel allocates no arrays, so it needs neither reference counting nor the compilation of numba's runtime.
    """
    compiled: Any = numba.njit(nogil=True, _nrt=False, **_OPTIONS)(function)
    # numba would cache beside the source, which is in site-packages. Two threads may be importing kernels.
    with _CONFIG_LOCK:
        configured_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = configured_directory or str(
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spkmi"
        )
        try:
            if all(hasattr(FunctionCache, name) for name in _PRIVATE_METHODS):
                compiled._cache = _FastLoadingCache(compiled.py_func)
            else:
                compiled.enable_caching()
        except RuntimeError:
            pass  # No directory is writable, so the kernel is compiled on each run.
        finally:
            numba.config.CACHE_DIR = configured_directory
    return compiled


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for inlining into kernels. It must allocate no arrays, and Python cannot call it."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def as_kernel_input(array: NDArray[Any], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Return `array` as contiguous, read-only `dtype`, because numba would recompile a kernel for any other layout."""
    array = np.ascontiguousarray(array, dtype).view()
    array.setflags(write=False)
    return array


def round_up(width: int, multiple: int = CACHE_LINE) -> int:
    return -(-width // multiple) * multiple


def allocate_aligned(*shape: int, dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Allocate zeros of `shape` that start on a cache line. A load that spans two lines takes twice as long."""
    memory = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + 4 * CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % (4 * CACHE_LINE))


def cache_per_thread[Function: Callable[..., Any]](allocate: Function) -> Function:
    """Cache the last result of `allocate` in each thread, because it costs more than scoring a short utterance."""
    cached = threading.local()

    @wraps(allocate)
    def get_buffers(*sizes: int) -> Any:
        if getattr(cached, "sizes", None) != sizes:
            cached.buffers, cached.sizes = allocate(*sizes), sizes
        return cached.buffers

    return cast(Function, get_buffers)
