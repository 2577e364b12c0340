import numpy as np
import pytest
from scipy.stats import t

from spkmi.evaluation.bootstrap import BootstrapOptions
from spkmi.reports.identification_results import IdentificationResults


@pytest.fixture
def results():
    """Five repeats on 40 speakers. System "one" improves one speaker, and "many" improves ten."""
    baseline = np.tile([3] * 10 + [0] * 30, (5, 1))
    one, many = baseline.copy(), baseline // 3
    one[:, 0] = 0
    many[0, 0] = 0
    return IdentificationResults(
        {"B+B": baseline, "one": one, "many": many}, np.full(40, 3), BootstrapOptions().draw_speaker_counts(40)
    )


def test_significance_depends_on_speakers_not_repeats(results):
    assert results.compute_repeat_margin("one") == 0
    assert results.describe_significance("one") == "not significant"
    assert results.describe_significance("many") == "significantly better"
    assert results.describe_significance("B+B", "many") == "significantly worse"


def test_repeat_margin_matches_student_interval(results):
    rates = results.error_counts["many"].sum(axis=1) / 1.2
    assert results.compute_repeat_margin("many") == pytest.approx(t.ppf(0.975, 4) * rates.std(ddof=1) / np.sqrt(5))


def test_relative_gain_is_paired_over_speakers():
    baseline = np.arange(40)[None] % 5 * 4
    errors = {"B+B": baseline, "full": baseline // 2, "partial": baseline * 3 // 4}
    gain = IdentificationResults(
        errors, np.full(40, 20), BootstrapOptions().draw_speaker_counts(40)
    ).estimate_relative_gain("partial", "full")
    assert (gain.value, *gain.interval) == pytest.approx((50, 50, 50))
