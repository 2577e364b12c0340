"""Held-out speaker information of arrays whose true value is known."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.information.estimation import EstimationTask, make_single_column_sets


def compute_gaussian_bits(correlation):
    """Integrate the Jensen-Shannon divergence between a pair with `correlation` and an independent pair."""
    grid = np.linspace(-7, 7, 701)
    target = multivariate_normal([0, 0], [[1, correlation], [correlation, 1]]).pdf(np.dstack(np.meshgrid(grid, grid)))
    nontarget = np.outer(norm.pdf(grid), norm.pdf(grid))
    terms = sum(density * np.log2(2 * density / (target + nontarget) + 1e-300) for density in (target, nontarget))
    return terms.sum() / 2 * (grid[1] - grid[0]) ** 2


def make_labels(speaker_count, sessions_per_speaker, samples_per_session):
    session = np.arange(speaker_count * sessions_per_speaker).repeat(samples_per_session)
    return session // sessions_per_speaker, session


def draw_columns(rng, speaker, session, correlations):
    """Draw a column for each of `correlations`. The session explains half of its within-speaker variance."""
    speaker_terms, session_terms, noise = (rng.normal(size=(len(speaker), len(correlations))) for _ in range(3))
    residual = np.sqrt((1 - np.array(correlations)) / 2) * (session_terms[session] + noise)
    return np.sqrt(correlations) * speaker_terms[speaker] + residual


def estimate_information(values, speaker, session, column_sets=None, seed=0):
    column_sets = column_sets or make_single_column_sets(list(map(str, range(values.shape[1]))))
    task = EstimationTask(values[:, None].astype(np.float32), speaker, session, column_sets)
    return task.estimate_information(BootstrapOptions(300, seed))


def test_estimate_matches_gaussian_closed_form(rng):
    labels, correlations = make_labels(600, 2, 2), [0.3, 0.6, 0.9, 0.98]
    estimates = estimate_information(draw_columns(rng, *labels, correlations), *labels)
    expected = list(map(compute_gaussian_bits, correlations))
    np.testing.assert_allclose([estimate.bits for estimate in estimates], expected, atol=0.03)
    assert max(abs(estimate.shuffled) for estimate in estimates) < 0.005


def test_intervals_have_nominal_coverage(rng):
    labels, correlations = make_labels(40, 3, 3), [0.3, 0.6, 0.9]
    true_bits = list(map(compute_gaussian_bits, correlations))
    runs = [estimate_information(draw_columns(rng, *labels, correlations), *labels, seed=seed) for seed in range(50)]
    is_covered = [[row.low <= bits <= row.high for row, bits in zip(run, true_bits, strict=True)] for run in runs]
    assert 0.91 <= np.mean(is_covered) < 1
    # The coverage must not come from intervals that are too wide.
    std, width = np.std([run[2].bits for run in runs]), np.mean([run[2].high - run[2].low for run in runs])
    assert width < 1.6 * 3.92 * std


def test_estimate_finds_one_speaker_column_among_session_columns(rng):
    labels = make_labels(40, 3, 4)
    values = draw_columns(rng, *labels, [0.9, *[0] * 200])
    all_columns, session_columns = estimate_information(values, *labels, {"all": range(201), "session": range(1, 201)})
    assert all_columns.bits > 0.2
    assert max(session_columns.bits, session_columns.shuffled, all_columns.shuffled) < 0.02


def test_estimate_finds_jointly_informative_columns(rng):
    speaker, session = make_labels(60, 3, 4)
    speaker_term, nuisance = rng.normal(size=60)[speaker], rng.normal(0, 10, len(speaker))
    values = np.column_stack([speaker_term + nuisance, nuisance, nuisance]) + rng.normal(0, 0.1, (len(speaker), 3))
    single, joint = estimate_information(values, speaker, session, {"single": [0], "joint": [0, 1, 2]})
    assert single.bits < 0.02 and joint.bits > 0.15


def test_twenty_samples_are_too_little_data(rng):
    labels = make_labels(10, 2, 1)
    (estimate,) = estimate_information(draw_columns(rng, *labels, [0.9]), *labels)
    assert np.isnan(estimate.bit_values).all() and estimate.samples == 20


def test_few_speakers_give_neither_strongly_negative_bits_nor_small_upper_bound(rng):
    labels = make_labels(8, 2, 2)
    column_sets = {str(start): range(start, start + 10) for start in range(0, 120, 10)}
    estimates = estimate_information(draw_columns(rng, *labels, [0.2] * 120), *labels, column_sets)
    measured = [estimate for estimate in estimates if estimate.is_measured]
    assert 0 < len(measured) < len(estimates)
    assert all(min(estimate.bit_values) >= -0.1 and estimate.high > 0.1 for estimate in measured)


@pytest.mark.parametrize("column_type", ["constant", "flag", "one_hot", "large", "duplicate"])
def test_estimate_is_finite_for_degenerate_columns(rng, column_type):
    speaker, session = make_labels(12, 2, 3)
    noise = rng.normal(size=(len(speaker), 1))
    column = {
        "constant": 0 * noise + 7,
        "flag": noise > 1,
        "one_hot": noise == noise.max(),
        "large": 1e14 * noise,
        "duplicate": noise,
    }[column_type]
    for estimate in estimate_information(column.repeat(4, axis=1), speaker, session, {"one": [0], "all": range(4)}):
        assert np.isfinite(estimate.bit_values).all() and estimate.bits < 0.05
