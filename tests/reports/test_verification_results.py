import numpy as np
import pytest

from spkmi.evaluation.bootstrap import Estimate
from spkmi.evaluation.verification_metrics import EER
from spkmi.reports.verification_claims import check_eer_claims
from spkmi.reports.verification_results import Evaluation, SweepResults, SystemResult


def make_result(system, dim, *half_eers):
    estimates = tuple(Estimate(value, np.full(3, value)) for value in half_eers)
    return SystemResult(system, dim, Evaluation(None, {}, estimates))


def test_held_out_choice_is_evaluated_on_other_half():
    points = [("baseline", 50, 10, 10), ("x", 20, 9, 16), ("x", 30, 1, 10), ("x", 40, 12, 2)]
    lowest, smallest = SweepResults([make_result(*point) for point in points]).compute_held_out_choices()
    assert (lowest.dims, lowest.eer.value, lowest.eer_change.value) == ((30, 40), 11, 1)
    assert (smallest.dims, smallest.eer.value) == ((20, 30), 8.5)


@pytest.mark.parametrize(
    ("eer", "seed_error", "verdict"),
    [(9.9, 0.1, "agrees"), (10.3, 0.1, "agrees"), (9.9, 1, "undecided"), (12, 1, "undecided"), (12, 0.1, "differs")],
)
def test_noise_cannot_make_subset_equal_baseline(eer, seed_error, verdict):
    baseline = SystemResult("baseline", 50, Evaluation(None, {EER: Estimate(10, np.full(3, 10))}, ()))
    subset_eer = Estimate(eer, np.full(3, eer), {"scores": seed_error}, degrees_of_freedom=20)
    results = SweepResults([baseline, SystemResult("mrmr-50", 34, Evaluation(None, {EER: subset_eer}, ()))])
    assert check_eer_claims(results)[-1].verdict == verdict
