"""The bootstrap over speakers, and the speaker assignment that it resamples."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from spkmi.evaluation.bootstrap import BootstrapOptions, estimate_eer, estimate_metrics
from spkmi.evaluation.detection import CostModel, ScoreLevels
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.evaluation.verification_metrics import DETECTION_METRICS, EER


def make_trials(speaker_count, tests_per_speaker):
    """Return the labels and the speakers of all trials. Model and test ids do not reveal their speakers."""
    model, test = np.indices((speaker_count, speaker_count * tests_per_speaker)).reshape(2, -1)
    is_target = model == test // tests_per_speaker
    models = [f"m{index}" for index in range(speaker_count)]
    tests = [f"u{index}" for index in range(speaker_count * tests_per_speaker)]
    return is_target, TrialSpeakers.from_trials(models, model, tests, test, is_target)


def test_target_trials_merge_speaker_names():
    is_target, speakers = make_trials(5, 3)
    assert len(speakers.names) == 5
    assert np.array_equal(speakers.model == speakers.test, is_target)


def test_halves_have_disjoint_speakers():
    _, speakers = make_trials(9, 1)
    first, second = ({*speakers.model[mask], *speakers.test[mask]} for mask in speakers.split_trials_by_half())
    assert (len(first), len(second), first & second) == (5, 4, set())


CUSTOM_METRIC = replace(EER, key="min_hter", compute=lambda curve, _: (curve.miss + curve.false_alarm).min(axis=-1) / 2)


@pytest.mark.parametrize("metric", [*DETECTION_METRICS, CUSTOM_METRIC], ids=lambda metric: metric.key)
def test_draw_equals_metric_of_repeated_trials(rng, metric):
    is_target, speakers = make_trials(6, 2)
    scores = np.round(rng.normal(1.5 * is_target), 1)
    speaker_counts = BootstrapOptions(20).draw_speaker_counts(6)
    estimate = estimate_metrics(
        ScoreLevels.from_scores(scores, is_target), speakers, speaker_counts, CostModel(), [metric]
    )[metric]
    for actual, counts in zip(estimate.draws, speaker_counts.astype(int), strict=True):
        repeats = np.where(is_target, counts[speakers.model], counts[speakers.model] * counts[speakers.test])
        curve = ScoreLevels.from_scores(np.repeat(scores, repeats), np.repeat(is_target, repeats)).compute_curve()
        assert actual == pytest.approx(metric.compute(curve, CostModel()))


def test_interval_covers_true_eer_with_speaker_variation(rng):
    is_target, speakers = make_trials(30, 8)
    true_eer, speaker_counts = 100 * norm.cdf(-3 / (1 + np.sqrt(2))), BootstrapOptions(200).draw_speaker_counts(30)
    covered_count = 0
    for _ in range(60):
        scores = rng.normal(is_target * rng.normal(3, 1, 30)[speakers.model])
        low, high = estimate_eer(ScoreLevels.from_scores(scores, is_target), speakers, speaker_counts).interval
        covered_count += low <= true_eer <= high
    assert covered_count >= 51
