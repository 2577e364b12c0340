"""Array type aliases, and the field-wise sum of dataclasses that hold arrays."""

from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]


def add_fields[Sums: Any](first: Sums, second: Sums) -> Sums:
    """Add the dataclasses `first` and `second` field by field. It serves as the `__add__` of accumulators."""
    return type(first)(*(getattr(first, field.name) + getattr(second, field.name) for field in fields(first)))
