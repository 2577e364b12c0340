import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax
from support import compute_joint_log_densities, compute_reference_log_likelihoods, draw_frames, make_random_gmm

from spkmi.errors import InputError
from spkmi.gmm.model import DiagGmm
from spkmi.phonetic.frame_weighting import (
    ComponentStatistics,
    FrameWeighting,
    WeightingOptions,
    compute_robust_scores,
    fit_class_weights,
    select_weighting,
)


@pytest.fixture
def gmms(rng):
    return [make_random_gmm(rng, 3, 4) for _ in range(5)]


@pytest.fixture
def bank(gmms):
    return DiagGmm(*(np.array([getattr(gmm, name) for gmm in gmms]) for name in ("weights", "means", "variances")))


def draw_membership(rng, frame_count):
    """Assign each frame at random to one of two classes or to a pause."""
    return np.eye(3, dtype=np.float32)[rng.integers(3, size=frame_count), :2]


def test_robust_scores_bound_outlier_frame():
    scores = np.array([[0.0] * 20 + [-5000], [-1.0] * 20 + [0]], np.float32)
    assert scores.sum(axis=1).argmax() == 1
    assert compute_robust_scores(scores, 4).sum(axis=1).argmax() == 0
    assert compute_robust_scores(scores, 4)[0, -1] == pytest.approx(-4)


def test_component_statistics_match_definitions(rng, gmms, bank):
    ubm = make_random_gmm(rng, 6, 4)
    frames = [draw_frames(rng, gmm, 200) for gmm in gmms]
    membership = [draw_membership(rng, 200) for _ in gmms]
    parts = [ComponentStatistics.from_frames(bank, ubm, frames[index], membership[index], index) for index in range(5)]
    statistics = sum(parts[1:], parts[0])

    frames, membership, speakers = np.concatenate(frames), np.concatenate(membership), np.repeat(range(5), 200)
    posteriors = softmax(compute_joint_log_densities(ubm, frames), axis=1)
    expected_probabilities = posteriors.T @ membership / posteriors.sum(axis=0)[:, None]
    assert statistics.estimate_class_probabilities() == pytest.approx(expected_probabilities, abs=1e-4)
    scores = np.array([compute_reference_log_likelihoods(gmm, frames) for gmm in gmms])
    scores -= (scores.sum(axis=0) - scores[speakers, range(1000)]) / 4
    for model in range(5):
        is_impostor = (speakers != model) & membership.any(axis=1)
        total = scores[model, is_impostor] @ posteriors[is_impostor] + 20 * scores[model, is_impostor].mean()
        expected_means = total / (posteriors[is_impostor].sum(axis=0) + 20)
        assert statistics.estimate_impostor_means()[:, model] == pytest.approx(expected_means, abs=1e-3)


def test_score_utterance_matches_formula_across_blocks(rng, gmms, bank):
    ubm = make_random_gmm(rng, 6, 4)
    offsets, frames = rng.normal(size=(6, 5)).astype(np.float32), draw_frames(rng, gmms[0], 60_000)
    membership = draw_membership(rng, len(frames))
    weighting = FrameWeighting(ubm, np.full((6, 2), 0.5, np.float32), offsets, np.array([0.5, 1.5]), 3.0, 0.25, 15)
    scores = np.array([compute_reference_log_likelihoods(gmm, frames) for gmm in gmms]).T
    scores -= 0.25 * softmax(compute_joint_log_densities(ubm, frames), axis=1) @ offsets
    expected = np.logaddexp(np.log(5) + log_softmax(scores, axis=1), -3).T @ membership @ [0.5, 1.5]
    assert weighting.score_utterance(bank, frames, membership) == pytest.approx(expected, rel=1e-4)


def test_fit_class_weights_recovers_true_weights(rng):
    # With unit-variance noise around a margin m, the true LLR is m times the score.
    speakers, margins = rng.integers(8, size=6000), np.array([1.5, 0.5, 1.0])
    class_scores = rng.normal(size=(6000, 8, 3)) + np.eye(8)[speakers, :, None] * margins
    assert fit_class_weights(class_scores, speakers, 0)[0] == pytest.approx(margins, abs=0.06)


def test_fit_class_weights_with_prior_matches_gradient_free_optimizer(rng):
    speakers = rng.integers(4, size=60)
    class_scores = rng.normal(size=(60, 4, 2)) + np.eye(4)[speakers, :, None] * [1.5, 0.2]

    def compute_loss(log_weights):
        scores = class_scores @ np.exp(log_weights)
        return (logsumexp(scores, axis=1) - scores[range(60), speakers]).sum() + 5 * np.var(log_weights)

    expected = minimize(compute_loss, [0, 0], method="Nelder-Mead", tol=1e-8)
    weights, loss = fit_class_weights(class_scores, speakers, 5)
    assert loss == pytest.approx(expected.fun)
    assert weights == pytest.approx(np.exp(expected.x) / np.exp(expected.x).mean(), abs=1e-3)


@pytest.mark.parametrize("margin", [0, 100])
def test_fit_class_weights_stays_uniform_on_uninformative_scores(margin):
    class_scores = np.eye(3)[:, :, None] * [margin, margin, 0]
    assert fit_class_weights(class_scores, np.arange(3), 20)[0] == pytest.approx(np.ones(3), abs=0.01)


@pytest.mark.parametrize(("margins", "expected_floor"), [([1, 2, 1], 16), ([2, 2.001, 1], 4)])
def test_select_weighting_takes_later_candidate_only_if_significantly_better(rng, margins, expected_floor):
    speakers = rng.integers(4, size=200)
    class_scores = rng.normal(size=(200, 1, 4, 1)) + np.eye(4)[speakers, None, :, None] * np.reshape(margins, (3, 1, 1))
    candidates = [FrameWeighting(None, None, None, np.ones(1), floor, 0, 15) for floor in (4, 16, 64)]
    assert select_weighting(candidates, class_scores, speakers, 20).floor == expected_floor


@pytest.mark.parametrize("floors", [(), (4, -1), (np.nan,), (99,)])
def test_weighting_options_reject_invalid_floors(floors):
    with pytest.raises(InputError, match="floors"):
        WeightingOptions(floors=floors)
