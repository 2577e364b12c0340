import numpy as np
import pytest

from spkmi.phonetic.ratio_search import (
    RatioEvaluation,
    SearchOptions,
    SearchPoint,
    ThetaRule,
    find_best_point,
    run_search,
    select_theta,
)


@pytest.mark.parametrize(
    ("proportion", "information", "expected"),
    [
        (0.03, 4.0, 0.0),  # all three conditions hold
        (0.08, 4.0, 4.0),  # not below θ
        (0.03, 2.0, 2.0),  # not above the minimum information
        (0.03, np.nan, 0.0),  # no frames
    ],
)
def test_theta_rule_zeroes_only_overconfident_rare_class(proportion, information, expected):
    rule = ThetaRule(0.08, 1)
    rule.correct_information(np.array([0.2]), np.array([3.0]))
    assert rule.correct_information(np.array([proportion]), np.array([information])) == expected


def test_theta_rule_tracks_minimum_information():
    rule = ThetaRule(0.08, 1)
    points = np.array([(0.01, 5), (0.05, 3), (0.06, 4), (0.04, 4), (0.0, np.nan), (0.04, 4), (0.02, 2), (0.04, 4)])
    assert [rule.correct_information(point[:1], point[1:])[0] for point in points] == [5, 3, 4, 0, 0, 0, 2, 4]


def make_quadratic_objective(maximizer):
    return lambda ratio: RatioEvaluation(5 - (ratio - maximizer) ** 2, 0.0)


@pytest.mark.parametrize("maximizer", [[0.7, 0.3], [0.1, 0.2, 0.15, 0.05, 0.5], [0.3, 0.3, 0.4]])
def test_run_search_finds_maximum(maximizer):
    class_count = len(maximizer)
    points = run_search(np.full(class_count, 1 / class_count), make_quadratic_objective(maximizer), 0, SearchOptions())
    np.testing.assert_allclose(find_best_point(points).ratio, maximizer, atol=2e-3)
    assert [point.iteration for point in points[: class_count + 1]] == [0] * class_count + [1]


@pytest.mark.parametrize("seed", range(10))
def test_run_search_evaluates_only_valid_ratios(seed):
    rng = np.random.default_rng(seed)
    class_count = rng.integers(2, 9)
    natural_ratio, infeasible_maximizer = rng.dirichlet([1] * class_count), rng.normal(0, 3, class_count)
    points = run_search(natural_ratio, make_quadratic_objective(infeasible_maximizer), 0, SearchOptions(60))
    ratios = np.array([point.ratio for point in points])
    assert 0 <= ratios.min() < 0.02
    np.testing.assert_allclose(ratios.sum(axis=1), 1)


def test_run_search_runs_requested_iterations():
    objective = make_quadratic_objective([0.3, 0.1, 0.2, 0.2, 0.2])
    assert run_search(np.full(5, 0.2), objective, 0, SearchOptions(7))[-1].iteration == 7


@pytest.mark.parametrize(("error_rates", "expected"), [([2, 2, 1], 0.5), ([1, 1, 1], 0.1)])
def test_select_theta_prefers_low_error_then_paper_value(error_rates, expected):
    points_by_theta = {
        theta: [SearchPoint(0, np.ones(1), 1 - theta, np.ones(1), error_rate)]
        for theta, error_rate in zip((0, 0.1, 0.5), error_rates, strict=True)
    }
    assert select_theta(points_by_theta) == expected
