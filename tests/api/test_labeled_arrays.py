"""DataFrames and labels as arguments of rank_features."""

import numpy as np
import pandas as pd
import pytest

from spkmi import InputError, rank_features


@pytest.fixture
def y(rng):
    return rng.integers(3, size=6000)


@pytest.fixture
def X(rng, y):
    """Return four columns whose relevance descends in the order 2, 0, 3, 1."""
    return rng.normal(size=(len(y), 4)) + np.outer(y, [0.8, 0, 1.5, 0.4])


@pytest.fixture
def table(X):
    columns = {"a": X[:, 0], "b": X[:, 1] > 0, "c": X[:, 2].round().astype(int), "d": X[:, 3]}
    return pd.DataFrame(columns, index=np.arange(len(X))[::-1])


def test_continuous_labels_are_rejected(X):
    for labels in (X[:, 2], X[:, 2].round(1), X[:, 2].astype(object)):
        with pytest.raises(InputError, match=r"`y`.*continuous"):
            rank_features(X, labels)


def test_nearly_unique_labels_are_rejected(X):
    with pytest.raises(InputError, match=r"`y`.*6000 rows, got 5000"):
        rank_features(X, np.arange(6000) % 5000)


def test_integer_valued_float_labels_are_classes(X, y):
    assert rank_features(X, y.astype(float), "relevance").order.tolist() == [2, 0, 3, 1]


@pytest.mark.parametrize("dtype", ["Int64", "category", "string", "object", "float"])
def test_missing_label_is_rejected(X, y, dtype):
    with pytest.raises(InputError, match=r"`y`.*missing"):
        rank_features(X, pd.Series(y).astype(dtype).where(X[:, 0] < 3))


@pytest.mark.parametrize("dtype", ["category", "string", "object"])
def test_data_frame_matches_numeric_matrix(table, y, dtype):
    expected = rank_features(table.to_numpy(float), y).relevance
    labels = pd.Series(np.array(["x", "y", "z"])[y], dtype=dtype)
    for frame in (table, table.convert_dtypes(), table.astype({"c": "category"}), table.to_numpy()):
        for label_column in (labels, labels.to_frame()):
            assert rank_features(frame, label_column).relevance == pytest.approx(expected)


@pytest.mark.parametrize(
    "corrupt_column",
    [
        lambda column: column.astype(str),
        lambda column: column.where(column > 0),
        lambda column: column.astype("Int64").where(column > 0),
        lambda column: (column > 1).astype("boolean").where(column > 0),
        lambda column: pd.to_datetime(column),
    ],
)
def test_non_numeric_value_error_names_column(table, y, corrupt_column):
    with pytest.raises(InputError, match="column 'c'"):
        rank_features(table.assign(c=corrupt_column(table["c"])), y)
