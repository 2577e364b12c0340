"""Validation of the public API's scalars, paths and matrices. `name` is always the parameter's name for messages."""

import os
from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from spkmi.arrays import Floats
from spkmi.errors import InputError, format_names
from spkmi.evaluation.detection import CostModel
from spkmi.io.kaldi_scp import MAX_MAGNITUDE

Matrices = ArrayLike | Iterable[ArrayLike] | Mapping[str, ArrayLike]


def require_type[T](value: object, expected_type: type[T], name: str) -> T:
    """Return `value` if it is an instance of `expected_type`, and raise InputError otherwise."""
    if not isinstance(value, expected_type):
        raise InputError(f"`{name}` must be of type {expected_type.__name__}, got {type(value).__name__}")
    return value


def as_mapping(value: object, name: str) -> Mapping[Any, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"`{name}` must be a dict, got {type(value).__name__}")
    return value


def as_costs(costs: object) -> CostModel:
    return CostModel() if costs is None else require_type(costs, CostModel, "costs")


def as_path(path: Any, name: str = "path") -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"`{name}` must be a Path or a string without null characters, got {path!r:.80}")
    return Path(path)


def as_integer(value: Any, name: str, minimum: int, maximum: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not minimum <= int(value) <= maximum:
        bounds = f"of at least {minimum}" if maximum == np.inf else f"from {minimum} to {maximum}"
        raise InputError(f"`{name}` must be an integer {bounds}, got {value!r:.80}")
    return int(value)


def as_array(values: Any, name: str) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise InputError(
            f"`{name}` must have no masked values, got {np.ma.count_masked(values)}. Remove or fill those rows."
        )
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"`{name}` must have rows of equal length, got a ragged sequence") from None
    except (TypeError, RuntimeError) as error:  # tensors that NumPy cannot view
        raise InputError(f"`{name}` must be convertible to an array, got {type(values).__name__} ({error})") from None


def _as_numeric_column(column: ArrayLike, label: object, name: str) -> NDArray[Any]:
    """Convert `column`, which has `label` in the matrix `name`, to numbers."""
    values = np.asarray(column)
    dtype_code, actual = values.dtype.kind, str(values.dtype)
    if dtype_code in "biuf":
        return values
    if dtype_code in "SUT" or (dtype_code == "O" and any(isinstance(value, str | bytes) for value in values)):
        actual = "text"
    elif dtype_code == "O":
        try:
            return values.astype(float)
        except TypeError, ValueError:
            actual = "missing values or objects"
    raise InputError(f"column {label!r} of `{name}` must be numeric, got {actual}. Encode it as numbers, or omit it.")


def _is_data_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "items")


def as_matrix(X: Any, name: str = "X", max_magnitude: float = np.inf, *, allow_nan: bool = False) -> Floats:
    """Convert `X` to a matrix of shape (rows, columns) whose values are below `max_magnitude` in magnitude.

    float32 stays float32. Other types become float64, which preserves a column's variation under a large offset.
    `allow_nan` accepts NaN as an undefined value.
    """
    values = X if _is_data_frame(X) else as_array(X, name)
    if len(values.shape) != 2 or 0 in values.shape:
        raise InputError(
            f"`{name}` must be a non-empty matrix with a column for each feature, got shape {values.shape}"
        )
    labels = list(X.columns if _is_data_frame(X) else range(values.shape[1]))
    # Column by column, because NumPy would convert a table of mixed types to Python objects.
    if _is_data_frame(X) or values.dtype.kind not in "biuf":
        columns = X.items() if _is_data_frame(X) else enumerate(values.T)
        values = np.array([_as_numeric_column(column, label, name) for label, column in columns]).T
    values = values if values.dtype == np.float32 else values.astype(float, copy=False)
    checked = np.where(np.isnan(values), 0, values) if allow_nan else values
    if not (-max_magnitude < checked.min() and checked.max() < max_magnitude):
        if invalid := [repr(labels[column]) for column in np.flatnonzero(~np.isfinite(checked).all(axis=0))]:
            raise InputError(
                f"`{name}` must be finite, got NaN, missing values or infinity in column {format_names(invalid)}. "
                "Remove or fill those rows."
            )
        raise InputError(
            f"`{name}` must lie within ±{max_magnitude:g} so that its squares do not overflow, "
            f"got a magnitude of {np.abs(checked).max():g}. Scale it down."
        )
    return values


def as_frames(frames: Any, name: str, dtype: DTypeLike = np.float32, *, allow_nan: bool = False) -> Floats:
    """Convert `frames` to the contiguous (frames, columns) matrix of `dtype` that the kernels take."""
    return np.ascontiguousarray(as_matrix(frames, name, MAX_MAGNITUDE, allow_nan=allow_nan), dtype)


def as_recordings(X: Any, name: str, *, allow_nan: bool = False) -> tuple[list[Floats], bool]:
    """Convert `X`, a matrix or a list, dict or 3-D array of matrices, to a list. In a dict, a vector is one row.

    The second result is whether `X` is a single matrix. `allow_nan` accepts NaN as an undefined value.
    """
    items: dict[Any, Any]
    if isinstance(X, Mapping):
        items = {
            key: item if _is_data_frame(item) else np.atleast_2d(as_array(item, f"{name}[{key!r}]"))
            for key, item in X.items()
        }
    elif not isinstance(X, Iterable) or _is_data_frame(X) or isinstance(X, str) or getattr(X, "ndim", 1) in (0, 2):
        return [as_frames(X, name, allow_nan=allow_nan)], True
    else:
        items = dict(enumerate(X))
        if not (items and (_is_data_frame(items[0]) or as_array(items[0], name).ndim == 2)):
            return [as_frames(list(items.values()), name, allow_nan=allow_nan)], True
    if not items:
        raise InputError(f"`{name}` must contain at least one recording, got none")
    recordings = [as_frames(item, f"{name}[{key!r}]", allow_nan=allow_nan) for key, item in items.items()]
    if len(dims := sorted({recording.shape[1] for recording in recordings})) > 1:
        raise InputError(
            f"the recordings of `{name}` must have the same number of columns, got {format_names(list(map(str, dims)))}"
        )
    if len(headers := list(dict.fromkeys(tuple(item.columns) for item in filter(_is_data_frame, items.values())))) > 1:
        raise InputError(
            f"the DataFrames of `{name}` must have the same column names in the same order, "
            f"got {headers[0]!r:.80} and {headers[1]!r:.80}"
        )
    return recordings, False


def as_column_list(values: Any, dim: int, name: str) -> list[Any]:
    """Convert `values` to a list with one entry for each of `dim` columns."""
    if not isinstance(values, Iterable) or isinstance(values, str):
        raise InputError(f"`{name}` must be a list with one entry for each column, got {type(values).__name__}")
    if len(entries := list(values)) != dim:
        raise InputError(f"`{name}` must have {dim} entries, one for each column, got {len(entries)}")
    return entries


def get_column_names(X: Any, dim: int, names: Sequence[Any] | None) -> list[Any]:
    """Return `names` if given, or else the column labels of a DataFrame in `X`, or else the indices below `dim`."""
    if names is not None:
        return as_column_list(names, dim, "names")
    first = next(iter(X.values())) if isinstance(X, Mapping) else X[0] if isinstance(X, list | tuple) else X
    return list(first.columns if _is_data_frame(first) else range(dim))
