import numpy as np
import pytest

import spkmi
from spkmi.backend.calibration import Calibration, compute_held_out_llrs
from spkmi.evaluation.speaker_folds import TrialSpeakers

SPEAKER_COUNT, TESTS_PER_SPEAKER = 40, 6
MODELS, UTTERANCES = np.divmod(np.arange(SPEAKER_COUNT**2 * TESTS_PER_SPEAKER), SPEAKER_COUNT * TESTS_PER_SPEAKER)
TEST_SPEAKERS = UTTERANCES // TESTS_PER_SPEAKER
IS_TARGET = MODELS == TEST_SPEAKERS
SPEAKERS = TrialSpeakers([f"s{index}" for index in range(SPEAKER_COUNT)], MODELS, TEST_SPEAKERS)


def compute_eer(scores, is_target=IS_TARGET):
    return spkmi.eer(scores, is_target)


def draw_correlated_systems(rng):
    """Draw one strong system and three weak ones, which share noise, speaker similarity and three hard speakers."""
    difficulty = np.zeros(SPEAKER_COUNT)
    difficulty[rng.choice(SPEAKER_COUNT, 3, replace=False)] = rng.uniform(1, 4, 3)
    noise, similarity = rng.normal(size=len(MODELS)), rng.normal(size=(SPEAKER_COUNT,) * 2)
    speaker_offsets = rng.normal(size=SPEAKER_COUNT)
    systems = []
    for separation, scale in ((5.5, 0.1), (4.5, 5), (3.5, 1), (3, 30)):
        target_means = separation + rng.normal(0.6 * speaker_offsets, 0.6)
        target_means -= difficulty * rng.uniform(0.3, 1.3, SPEAKER_COUNT)
        means = np.where(IS_TARGET, target_means[MODELS], rng.normal(0.4 * similarity, 0.4)[MODELS, TEST_SPEAKERS])
        systems.append(scale * rng.normal(means + noise / 2 + 3 * rng.normal(), 0.5))
    return np.array(systems)


def test_fit_recovers_llr_of_gaussian_scores(rng):
    is_target = np.arange(120_000) < 20_000
    calibration = Calibration.fit(rng.normal(np.where(is_target, 0.3, 0.1), 0.1)[None], is_target)
    assert (*calibration.weights, calibration.offset) == pytest.approx((20, -4), rel=0.03)


def test_fit_is_finite_for_separable_scores():
    is_target = np.arange(120_000) < 20_000
    assert 0 < Calibration.fit(1.0 * is_target[None], is_target).weights[0] < 30


def test_zero_llrs_cost_one_bit():
    assert spkmi.cllr(np.zeros(len(IS_TARGET)), IS_TARGET) == pytest.approx(1)


def test_held_out_fusion_matches_best_input_eer(rng):
    draws = [draw_correlated_systems(rng) for _ in range(10)]
    losses = [
        compute_eer(compute_held_out_llrs(scores, IS_TARGET, SPEAKERS)) - min(map(compute_eer, scores))
        for scores in draws
    ]
    assert np.mean(losses) < 0.1
    assert max(losses) < 1


def test_held_out_fusion_of_shuffled_labels_is_at_chance(rng):
    shuffled = rng.permutation(IS_TARGET)
    llrs = compute_held_out_llrs(np.vstack([draw_correlated_systems(rng) for _ in range(3)]), shuffled, SPEAKERS)
    assert compute_eer(llrs, shuffled) > 45
    assert spkmi.cllr(llrs, shuffled) > 0.99


def test_held_out_llrs_ignore_labels_of_their_speaker(rng):
    scores, has_speaker = draw_correlated_systems(rng), np.isin(MODELS, 3) | np.isin(TEST_SPEAKERS, 3)
    before, after = (compute_held_out_llrs(scores, labels, SPEAKERS) for labels in (IS_TARGET, IS_TARGET ^ has_speaker))
    assert np.array_equal(before[has_speaker], after[has_speaker])
    assert not np.allclose(before[~has_speaker], after[~has_speaker])


def test_fusion_ignores_duplicate_and_constant_systems(rng):
    scores = draw_correlated_systems(rng)[:1]
    padded = np.vstack([scores, 3 * scores, np.full_like(scores, 0.1)])
    expected = compute_held_out_llrs(scores, IS_TARGET, SPEAKERS)
    assert compute_held_out_llrs(padded, IS_TARGET, SPEAKERS) == pytest.approx(expected, abs=1e-4)
