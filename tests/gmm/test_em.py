import numpy as np
import pytest
from sklearn.mixture import GaussianMixture
from support import compute_reference_log_likelihoods, draw_frames, make_random_gmm

from spkmi.gmm.em import compute_variance_floor, update_parameters
from spkmi.gmm.model import DiagGmm
from spkmi.gmm.statistics import compute_statistics


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_em_matches_scikit_learn(rng):
    frames = draw_frames(rng, make_random_gmm(rng, 6, 4), 4000)
    gmm = make_random_gmm(rng, 6, 4)
    initialization = {"weights_init": gmm.weights, "means_init": gmm.means, "precisions_init": 1 / gmm.variances}
    reference = GaussianMixture(6, covariance_type="diag", max_iter=5, tol=0, reg_covar=0, **initialization).fit(
        frames.astype(float)
    )
    for _ in range(5):
        gmm = update_parameters(gmm, compute_statistics(gmm, frames), 1e-9)
    np.testing.assert_allclose(gmm.weights, reference.weights_, atol=1e-5)
    np.testing.assert_allclose(gmm.means, reference.means_, atol=1e-4)
    np.testing.assert_allclose(gmm.variances, reference.covariances_, atol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_em_never_lowers_likelihood(seed):
    rng = np.random.default_rng(seed)
    dim = rng.integers(1, 12)
    frames = draw_frames(rng, make_random_gmm(rng, 5, dim), 800)
    frames[:60] = frames[0]  # so that the variance floor is reached
    gmm = make_random_gmm(rng, rng.integers(2, 24), dim)
    history = []
    for _ in range(25):
        statistics = compute_statistics(gmm, frames)
        gmm = update_parameters(gmm, statistics, compute_variance_floor(statistics, 0.01))
        history.append(compute_reference_log_likelihoods(gmm, frames).mean())
    assert np.diff(history).min() > -1e-6
    assert history[-1] > history[0]


def test_em_stays_finite_with_empty_component_and_constant_column(rng):
    frames = np.column_stack([rng.normal(size=300), np.full(300, 7.3)])
    gmm = DiagGmm(np.full(2, 0.5), np.array([[0, 7.3], [500, 7.3]]), np.ones((2, 2)))
    for _ in range(3):
        statistics = compute_statistics(gmm, frames)
        gmm = update_parameters(gmm, statistics, compute_variance_floor(statistics, 0.01))
    assert np.isfinite(gmm.coefficients).all()
    assert gmm.means[1, 0] == 500
    assert gmm.weights[1] < 1e-5
    assert gmm.variances[0, 1] == pytest.approx(0.01)
