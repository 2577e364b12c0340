"""Intervals that cover the UBM's seed as well as the speakers."""

from itertools import combinations

import numpy as np
import pytest
from scipy.stats import t

from spkmi.evaluation.bootstrap import BootstrapOptions, Estimate, estimate_eer
from spkmi.evaluation.detection import ScoreLevels
from spkmi.evaluation.seed_variation import average_repeats
from spkmi.evaluation.speaker_folds import TrialSpeakers


def make_repeats(name, values):
    """Return repeats whose EERs are `values` in every draw of the speakers."""
    return {f"{name}{index}": Estimate(value, np.full(3, value)) for index, value in enumerate(values)}


@pytest.fixture(scope="module")
def repeat_eers():
    """The EERs of one system with 60 seeds. A seed shifts all its target scores, which no draw of speakers reveals."""
    rng, (model, test) = np.random.default_rng(0), np.indices((20, 200)).reshape(2, -1)
    speakers = TrialSpeakers(list(map(str, range(20))), model, test // 10)
    is_target, speaker_counts = model == test // 10, BootstrapOptions(100).draw_speaker_counts(20)
    scores = rng.normal(2.5 * is_target)
    levels = [ScoreLevels.from_scores(scores + shift * is_target, is_target) for shift in rng.normal(0, 0.3, 60)]
    return [estimate_eer(repeat_levels, speakers, speaker_counts) for repeat_levels in levels]


@pytest.mark.parametrize(("repeat_count", "system_count"), [(2, 2), (3, 2), (2, 8), (3, 8)])
def test_system_rarely_differs_from_itself(repeat_eers, rng, repeat_count, system_count):
    verdicts, single_seed_verdicts = [], []
    for _ in range(300):
        seeds = rng.choice(len(repeat_eers), (system_count, repeat_count), replace=False)
        first, second, *_ = average_repeats([{str(seed): repeat_eers[seed] for seed in row} for row in seeds])
        verdicts.append((first - second).differs_from_zero)
        single_seed_verdicts.append((repeat_eers[seeds[0, 0]] - repeat_eers[seeds[1, 0]]).differs_from_zero)
    assert np.mean(verdicts) <= 0.06
    assert np.mean(single_seed_verdicts) > 0.2


def test_large_differences_are_detected(rng):
    means = average_repeats([make_repeats(f"{eer}-", rng.normal(eer, 0.3, 3)) for eer in (8, 9.5, 11, 12.5)])
    assert all((first - second).differs_from_zero for first, second in combinations(means, 2))


def test_single_repeat_gets_pooled_variance():
    baseline, fused = average_repeats([make_repeats("a", [7, 8, 9]), make_repeats("b", [2])])
    quantile = t.ppf(0.975, 2)
    assert baseline.interval[1] == pytest.approx(8 + quantile / np.sqrt(3))
    assert fused.interval == pytest.approx((0, 2 + quantile / 2))
    assert (fused - baseline).interval[1] == pytest.approx(-6 + quantile * np.sqrt(1 / 3 + 1 / 4))


def test_systems_with_same_repeats_count_once_and_do_not_differ():
    repeats = make_repeats("a", [7, 8, 9])
    first, second = average_repeats([repeats, repeats])
    assert (first - second).interval == (0, 0)
    assert first.interval == average_repeats([repeats])[0].interval
