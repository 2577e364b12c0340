import numpy as np
import pytest

from spkmi.validation.outliers import find_score_outliers

IS_TARGET = np.eye(40, dtype=bool).repeat(6, axis=1).ravel()
DISTRIBUTIONS = {
    "separated": lambda rng, size: rng.normal(1000 * IS_TARGET),
    "skewed": lambda rng, size: np.where(IS_TARGET, rng.normal(20, 15, size), 10 - rng.gamma(1.5, 40, size)),
    "student": lambda rng, size: rng.standard_t(3, size) + 5 * IS_TARGET,
    "cauchy": lambda rng, size: rng.standard_cauchy(size) + 5 * IS_TARGET,
    "posteriors": lambda rng, size: 1 / (1 + np.exp(-rng.normal(30 * IS_TARGET - 20, 5))),
    "binary": lambda rng, size: 1.0 * (rng.random(size) < np.where(IS_TARGET, 0.9, 0.01)),
}


@pytest.mark.parametrize("draw_scores", DISTRIBUTIONS.values(), ids=DISTRIBUTIONS)
def test_valid_scores_have_no_outliers(rng, draw_scores):
    assert not any(len(find_score_outliers(draw_scores(rng, len(IS_TARGET)), IS_TARGET)) for _ in range(20))
