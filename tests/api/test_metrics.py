import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import log_loss, roc_curve

import spkmi


@pytest.fixture
def is_target(rng):
    return rng.random(4000) < 0.3


@pytest.fixture
def llrs(rng, is_target):
    return rng.normal(np.where(is_target, 2, -2), 2)


def test_eer_and_min_dcf_match_scikit_learn_roc(llrs, is_target):
    false_alarm_rates, hit_rates, _ = roc_curve(is_target, llrs, drop_intermediate=False)
    miss_rates = 1 - hit_rates
    expected_eer = 100 * false_alarm_rates[abs(miss_rates - false_alarm_rates).argmin()]
    assert spkmi.eer(llrs, is_target) == pytest.approx(expected_eer, abs=0.1)
    expected_dcf = (0.1 * miss_rates + 0.99 * false_alarm_rates).min()
    assert spkmi.min_dcf(llrs, is_target.astype(int)) == pytest.approx(expected_dcf)


def test_cllr_matches_balanced_log_loss(llrs, is_target):
    weights = np.where(is_target, 1 / is_target.sum(), 1 / (~is_target).sum())
    expected = log_loss(is_target, expit(llrs), sample_weight=weights) / np.log(2)
    assert spkmi.cllr(pd.Series(llrs), np.where(is_target, "target", "nontarget")) == pytest.approx(expected)


def test_det_curve_crosses_diagonal_at_eer(llrs, is_target):
    x, y = norm.cdf(spkmi.plot_det(llrs, is_target, Figure().subplots(), label="a").lines[0].get_data())
    assert x[abs(x - y).argmin()] == pytest.approx(spkmi.eer(llrs, is_target) / 100, abs=0.005)
