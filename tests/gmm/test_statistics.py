import numpy as np
import pytest
from scipy.special import softmax
from support import compute_joint_log_densities, compute_reference_log_likelihoods, draw_frames, make_random_gmm

from spkmi.gmm.statistics import compute_statistics

SHAPES = [(1, 1, 1), (3, 1, 100), (7, 5, 3), (33, 13, 2501), (512, 60, 401)]


@pytest.mark.parametrize(("size", "dim", "frame_count"), SHAPES)
def test_statistics_match_definition(rng, size, dim, frame_count):
    gmm = make_random_gmm(rng, size, dim)
    frames = rng.normal(0, 1.5, (frame_count, dim)).astype(np.float32)
    posteriors, statistics = softmax(compute_joint_log_densities(gmm, frames), axis=1), compute_statistics(gmm, frames)
    np.testing.assert_allclose(statistics.occupancy, posteriors.sum(axis=0), atol=3e-4)
    np.testing.assert_allclose(statistics.first_order, posteriors.T @ frames, atol=1e-3)
    np.testing.assert_allclose(statistics.second_order, posteriors.T @ frames**2, atol=3e-3)
    assert statistics.log_likelihood == pytest.approx(compute_reference_log_likelihoods(gmm, frames).sum(), rel=1e-6)


def test_statistics_add_across_shards(rng):
    gmm = make_random_gmm(rng, 8, 4)
    frames = draw_frames(rng, gmm, 1000)
    expected, actual = (
        compute_statistics(gmm, frames),
        compute_statistics(gmm, frames[:301]) + compute_statistics(gmm, frames[301:]),
    )
    for actual_value, expected_value in zip(vars(actual).values(), vars(expected).values(), strict=True):
        np.testing.assert_allclose(actual_value, expected_value, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("dim", [15, 16, 31, 32, 63, 64, 80])
def test_statistics_cover_dimensions_at_simd_boundary(rng, dim):
    gmm = make_random_gmm(rng, 5, dim)
    frames = draw_frames(rng, gmm, 4200)
    posteriors, statistics = softmax(compute_joint_log_densities(gmm, frames), axis=1), compute_statistics(gmm, frames)
    np.testing.assert_allclose(statistics.occupancy, posteriors.sum(axis=0), rtol=1e-5)
    np.testing.assert_allclose(statistics.second_order, posteriors.T @ frames**2, rtol=1e-5)
