"""Validation of the public API's class, speaker and session labels, and of the arrays that they label."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spkmi.api.arguments import as_array, as_recordings
from spkmi.arrays import Ints
from spkmi.errors import InputError, format_names
from spkmi.information.scatter import renumber_sessions
from spkmi.pipeline.frame_sources import ArrayFrames

# A few non-integer values, such as ratings in halves, are classes. More are a continuous variable.
_MAX_FRACTIONAL_CLASS_COUNT = 20

Labels = ArrayLike | Iterable[Any]


def _encode_labels(labels: Any, count: int, name: str) -> tuple[NDArray[Any], Ints]:
    """Return the distinct values of the `count` `labels` of the parameter `name`, and the index of each label."""
    values = labels.values() if isinstance(labels, Mapping) else labels
    array = as_array(list(values) if isinstance(values, Iterable) and not hasattr(values, "shape") else values, name)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(
            f"`{name}` must have shape ({count},), one label for each row or recording of `X`, got {array.shape}"
        )
    try:
        classes, indices = np.unique(array.ravel(), return_inverse=True)
        has_nan = (classes != classes).any()
    except TypeError:
        raise InputError(f"`{name}` must have labels of one type, got None, missing values or mixed types") from None
    if has_nan or (classes.dtype.kind == "f" and np.isinf(classes).any()):
        raise InputError(f"`{name}` must be finite, got NaN, missing values or infinity. Remove or fill those rows.")
    return classes, indices


def as_class_indices(y: Labels, row_count: int) -> Ints:
    """Convert the labels `y` to class indices of shape (row_count,)."""
    classes, indices = _encode_labels(y, row_count, "y")
    if len(classes) < 2:
        raise InputError("`y` must have at least 2 classes, got one class")
    has_many_classes = len(classes) > min(_MAX_FRACTIONAL_CLASS_COUNT, max(2, row_count / 2))
    if has_many_classes and any(isinstance(label, Real) and label % 1 for label in classes):
        raise InputError(
            f"`y` must contain classes, got a continuous variable with {len(classes)} values. "
            "Discretise it, for example by quantiles."
        )
    return indices


def _encode_aligned_labels(labels: Any, X: Any, count: int, name: str) -> Ints:
    """Convert `labels` to `count` indices. If `labels` and `X` are both dicts, they are matched by key."""
    if isinstance(labels, Mapping) and isinstance(X, Mapping):
        if missing := [str(key) for key in X if key not in labels]:
            raise InputError(
                f"`{name}` must have a label for each recording of `X`, got none for {format_names(missing)}"
            )
        labels = [labels[key] for key in X]
    return _encode_labels(labels, count, name)[1]


def as_frame_source(X: Any, speakers: Labels, sessions: Labels | None, *, allow_nan: bool = False) -> ArrayFrames:
    """Validate `X`, a matrix or several recordings, with `speakers` and `sessions` for its rows or recordings.

    `allow_nan` accepts NaN as an undefined value.
    """
    matrices, is_single_matrix = as_recordings(X, "X", allow_nan=allow_nan)
    recordings = matrices[0][:, None] if is_single_matrix else matrices
    speaker, session = _encode_aligned_labels(speakers, X, len(recordings), "speakers"), None
    if sessions is not None:
        session = renumber_sessions(speaker, _encode_aligned_labels(sessions, X, len(recordings), "sessions"))
    return ArrayFrames("`X`", recordings, speaker, session)
