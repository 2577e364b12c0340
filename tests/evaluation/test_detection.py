from fractions import Fraction
from itertools import pairwise

import numpy as np
import pytest
from scipy.stats import norm

from spkmi.evaluation.detection import CostModel, ScoreLevels


def compute_exact_metrics(targets, impostors):
    """Compute the EER and minimum DCF of `targets` and `impostors` from every threshold, in rational arithmetic."""
    points = [
        (Fraction(sum(s < t for s in targets), len(targets)), Fraction(sum(s >= t for s in impostors), len(impostors)))
        for t in [*sorted({*targets, *impostors}), np.inf]
    ]
    for (miss0, alarm0), (miss1, alarm1) in pairwise(points):
        if miss0 < alarm0 and miss1 >= alarm1:
            fraction = (alarm0 - miss0) / (alarm0 - miss0 + miss1 - alarm1)
            return 100 * float(alarm0 + fraction * (alarm1 - alarm0)), min(0.1 * m + 0.99 * a for m, a in points)
    raise AssertionError("the rates must cross")


def compute_metrics(targets, impostors):
    curve = ScoreLevels.from_scores(
        np.append(targets, impostors), np.arange(len(targets) + len(impostors)) < len(targets)
    ).compute_curve()
    return float(curve.compute_eer()), float(curve.compute_min_dcf(CostModel()))


@pytest.mark.parametrize("score_count", [2, 5, 30, 10_000])
def test_metrics_match_exact_computation_with_ties(rng, score_count):
    for _ in range(60):
        targets = (rng.integers(score_count, size=rng.integers(1, 25)) + rng.integers(1 + score_count // 2)).tolist()
        impostors = rng.integers(score_count, size=rng.integers(1, 60)).tolist()
        assert compute_metrics(targets, impostors) == pytest.approx(compute_exact_metrics(targets, impostors))


@pytest.mark.parametrize(
    ("targets", "impostors", "eer", "dcf"),
    [([1] * 10, [1] * 10, 50, 0.1), ([0], [1, 2, 3], 100, 0.1), ([4, 5], [1, 2], 0, 0), ([2, 4], [1, 3], 50, 0.05)],
)
def test_metrics_handle_degenerate_scores(targets, impostors, eer, dcf):
    assert compute_metrics(targets, impostors) == pytest.approx((eer, dcf))


def test_gaussian_scores_have_closed_form_eer(rng):
    assert compute_metrics(rng.normal(2, 1, 100_000), rng.normal(0, 1, 100_000))[0] == pytest.approx(
        100 * norm.cdf(-1), abs=0.3
    )
