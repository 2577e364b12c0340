from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp
from support import compute_joint_log_densities, compute_reference_log_likelihoods, draw_frames, make_random_gmm

from spkmi.gmm.model import DiagGmm
from spkmi.gmm.scoring import ModelBank

SHAPES = [(1, 1, 1), (3, 1, 100), (7, 5, 3), (33, 13, 2501), (512, 60, 401)]


@pytest.mark.parametrize(("size", "dim", "frame_count"), SHAPES)
@pytest.mark.parametrize("top", [1, 10, 1000])
def test_scores_match_definition(rng, size, dim, frame_count, top):
    ubm = make_random_gmm(rng, size, dim)
    frames = draw_frames(rng, ubm, frame_count)
    means = ubm.means + rng.normal(0, 0.4, (3, size, dim))
    background = compute_joint_log_densities(ubm, frames)
    is_top = (-background).argsort(axis=1).argsort(axis=1) < top
    expected = [
        logsumexp(np.where(is_top, compute_joint_log_densities(model, frames), background), axis=1).mean()
        for model in (replace(ubm, means=means[2]), replace(ubm, means=means[0]))
    ] - compute_reference_log_likelihoods(ubm, frames).mean()
    np.testing.assert_allclose(
        ModelBank.from_means(ubm, means, 3).score_trials([frames], [[2, 0]], top)[0], expected, atol=2e-5
    )


def test_outlier_frame_gets_exact_score():
    ubm = DiagGmm(np.ones(1), np.zeros((1, 1)), np.ones((1, 1)))
    bank = ModelBank.from_means(ubm, [np.full((1, 1), 2.0), np.full((1, 1), -2.0)], 2)
    np.testing.assert_allclose(bank.score_trials([np.full((1, 1), 300.0)], [[0, 1]], 10)[0], [598, -602], rtol=1e-6)


def test_batch_scores_equal_single_utterance_scores(rng):
    ubm = make_random_gmm(rng, 20, 40)
    bank = ModelBank.from_means(ubm, ubm.means + rng.normal(0, 0.4, (3, 20, 40)), 3)
    utterances = [draw_frames(rng, ubm, frame_count) for frame_count in (5, 70, 0, 53, 4000, 1)]
    models = [[0], [2, 1], [1], [], [0, 1, 2], [2]]
    for batch_scores, frames, indices in zip(bank.score_trials(utterances, models, 5), utterances, models, strict=True):
        np.testing.assert_allclose(batch_scores, bank.score_trials([frames], [indices], 5)[0], rtol=1e-12)


@pytest.mark.parametrize("dim", [15, 16, 31, 32, 63, 64, 80])
def test_scores_cover_dimensions_at_simd_boundary(rng, dim):
    gmm = make_random_gmm(rng, 5, dim)
    frames = draw_frames(rng, gmm, 4200)
    speaker = replace(gmm, means=gmm.means + 0.1)
    expected = (
        compute_reference_log_likelihoods(speaker, frames) - compute_reference_log_likelihoods(gmm, frames)
    ).mean()
    assert ModelBank.from_means(gmm, [speaker.means], 1).score_trials([frames], [[0]], 5)[0][0] == pytest.approx(
        expected, abs=2e-5
    )
