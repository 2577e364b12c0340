"""Rankings of columns that are not normally distributed, through the API and the command."""

import json

import numpy as np
import pytest
from sklearn.metrics import mutual_info_score
from support import read_fields, write_feature_directory

from spkmi import rank_features

CRITERIA = ["backward", "forward", "relevance"]


@pytest.fixture
def y(rng):
    return rng.integers(3, size=6000)


@pytest.fixture
def X(rng, y):
    """Return four columns whose relevance descends in the order 2, 0, 3, 1."""
    return rng.normal(size=(len(y), 4)) + np.outer(y, [0.8, 0, 1.5, 0.4])


def compute_reference_bits(first, second):
    return mutual_info_score(first, second) / np.log(2)


@pytest.fixture(params=["function", "command"])
def rank_columns(request, spkmi, tmp_path):
    """Return a function from a labelled matrix to its order and relevance."""

    def run_ranking(X, y, criterion="backward"):
        if request.param == "function":
            ranking = rank_features(X, y, criterion)
            return ranking.order.tolist(), ranking.relevance
        data = write_feature_directory(tmp_path / "data", {f"s{label}-1": X[y == label] for label in set(y)})
        spkmi("rank_features", "--criterion", criterion, data, tmp_path / "out")
        relevance = json.loads((tmp_path / "out/information.json").read_text())["relevance"]
        return [int(column) for (column,) in read_fields(tmp_path / "out/ranking")], np.array(relevance)

    return run_ranking


@pytest.mark.parametrize("value", [200, -9999, 1e10])
def test_ranking_ignores_outliers(rank_columns, X, y, value):
    expected = rank_features(X, y)
    X[0, 2], X[7] = value, value
    order, relevance = rank_columns(X, y)
    assert order == expected.order.tolist()
    assert relevance == pytest.approx(expected.relevance, abs=0.004)


@pytest.mark.parametrize("transform", [np.exp, lambda x: np.exp(4 * x), lambda x: np.sinh(3 * x), lambda x: x**5])
def test_relevance_is_invariant_to_monotonic_map(rank_columns, X, y, transform):
    assert rank_columns(transform(X), y)[1] == pytest.approx(rank_features(X, y).relevance, abs=0.01)


def test_relevance_is_exact_for_discrete_columns(rank_columns, rng, y):
    columns = [
        rng.random(len(y)) < 0.2 + 0.2 * y,
        rng.random(len(y)) < 0.002 * y,
        rng.poisson(1 + y),
        np.where(rng.random(len(y)) < 0.1, 1000, y),
        1e6 + y,
    ]
    expected = [compute_reference_bits(column, y) for column in columns]
    assert rank_columns(np.column_stack(columns), y)[1] == pytest.approx(expected, abs=1e-9)


def test_relevance_resolves_zero_inflated_and_clustered_columns(rank_columns, rng, y):
    is_set = rng.random(len(y)) < 0.1
    inflated = is_set * 10.0**y * rng.uniform(1, 2, len(y))
    clustered = 10.0 ** (2 * y) + rng.normal(0, 0.1, len(y))
    expected = [compute_reference_bits(is_set * (1 + y), y), compute_reference_bits(y, y)]
    assert rank_columns(np.column_stack([inflated, clustered]), y)[1] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e12), (1e-200, 0), (1e200, 0)])
def test_relevance_is_invariant_to_extreme_scale_and_offset(X, y, scale, offset):
    assert rank_features(X * scale + offset, y).relevance == pytest.approx(rank_features(X, y).relevance, abs=0.01)


def test_relevance_ignores_max_float_sentinel(X, y):
    expected = rank_features(X, y).relevance
    X[0, 2], X[9, 0] = np.finfo(float).max, np.finfo(float).min
    assert rank_features(X, y).relevance == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_constant_and_near_constant_columns_rank_last(rank_columns, rng, y, criterion):
    correlated = rng.normal(size=(len(y), 1)) + rng.normal(0, 0.5, (len(y), 4)) + np.outer(y, [1, 0.8, 2, 0.6])
    X = np.column_stack([np.full(len(y), 0.1), np.arange(len(y)) < 5, correlated])
    assert rank_columns(X, y, criterion)[0][-2:] == [1, 0]


def test_flag_of_rare_class_ranks_first(rng):
    y = rng.random(6000) < 0.01
    assert rank_features(np.column_stack([rng.normal(y), rng.normal(0 * y), y]), y).order[0] == 2


@pytest.mark.parametrize("criterion", CRITERIA)
def test_flag_rank_is_independent_of_bin_count(rng, criterion):
    y = rng.integers(20, size=2000)
    noise, relevant_flag = rng.normal(size=(2000, 3)), rng.random(2000) < np.where(y % 2, 0.7, 0.3)
    assert rank_features(np.c_[noise, relevant_flag], y, criterion).order[0] == 3

    relevant, random_flag = rng.normal(size=(2000, 3)) + np.c_[y % 2, y // 2 % 2, y // 4 % 2], rng.random(2000) < 0.5
    assert rank_features(np.c_[random_flag, relevant], y, criterion).order[-1] == 0
