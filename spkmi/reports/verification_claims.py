"""The claims of the feature-selection paper, each compared with the results of a sweep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spkmi.evaluation.bootstrap import Estimate, average_estimates, format_change
from spkmi.frontend.feature_spec import DELTA_GROUPS, get_delta_group
from spkmi.reports.verification_results import MRMR_FROM_ALL, MRMR_FROM_BASELINE, SweepResults

# In the paper, these subset sizes equal the baseline's EER and give the lowest EER.
PAPER_EQUAL_DIM, PAPER_BEST_DIM = 34, 42


class Claim(NamedTuple):
    published: str
    measured: str
    verdict: str


def _get_verdict(*, holds: bool) -> str:
    return "agrees" if holds else "differs"


def _get_reduction_verdict(change: Estimate) -> str:
    """Return the verdict on a claim that `change` is negative."""
    return _get_verdict(holds=change.value < 0) if change.differs_from_zero else "undecided"


def _check_starting_set(results: SweepResults) -> list[Claim]:
    if not (pairs := results.pair_points(MRMR_FROM_BASELINE, MRMR_FROM_ALL)):
        return []
    change = average_estimates([point.eer - reference.eer for point, reference in pairs])
    published = "Selecting from the 50-feature baseline gives a lower error than selecting from all 60 features."
    measured = f"EER from 50 minus EER from 60, averaged over {len(pairs)} values of K: {format_change(change)}."
    return [Claim(published, measured, _get_reduction_verdict(change))]


def _check_best_dim(results: SweepResults) -> Claim:
    published = f"From the 50 features, K = {PAPER_BEST_DIM} is best, and slightly better than the baseline."
    if not (point := results.find_point(MRMR_FROM_BASELINE, PAPER_BEST_DIM)):
        return Claim(published, f"The sweep lacks K = {PAPER_BEST_DIM}.", "not tested")
    best_point = min(results.get_points(MRMR_FROM_BASELINE), key=lambda result: result.eer.value)
    change = results.compute_eer_change(point)
    measured = (
        f"Against the baseline, K = {point.dim} changes the EER by {format_change(change)}. "
        f"The lowest EER is at K = {best_point.dim}."
    )
    return Claim(published, measured, _get_reduction_verdict(change))


def _check_equal_dim(results: SweepResults) -> Claim:
    published = f"From the 50 features, K = {PAPER_EQUAL_DIM} equals the baseline's EER."
    if not (point := results.find_point(MRMR_FROM_BASELINE, PAPER_EQUAL_DIM)):
        return Claim(published, f"The sweep lacks K = {PAPER_EQUAL_DIM}.", "not tested")
    change = results.compute_eer_change(point)
    measured = f"Against the baseline, K = {point.dim} changes the EER by {format_change(change)}."
    verdict = "agrees" if results.equals_baseline(point) else "differs" if change.interval[0] > 0 else "undecided"
    return Claim(published, measured, verdict)


def check_eer_claims(results: SweepResults) -> list[Claim]:
    """Compare the paper's claims about the EER with `results`."""
    return [*_check_starting_set(results), _check_best_dim(results), _check_equal_dim(results)]


def check_ranking_claims(ranking: Sequence[str]) -> list[Claim]:
    """Compare the paper's claims about the ranks with `ranking`, the names of the 60 LFCC from best to worst."""
    static, _, double_deltas = groups = [
        [name for name in ranking if get_delta_group(name) == group] for group in DELTA_GROUPS
    ]
    mean_ranks = [float(np.mean([ranking.index(name) + 1 for name in names])) for names in groups]
    dropped_count = sum(name in double_deltas for name in ranking[-len(double_deltas) :])
    static_cepstra = [name for name in static if not name.endswith("E")]
    double_delta_cepstra = [name for name in double_deltas if not name.endswith("E")]
    return [
        Claim(
            "The ΔΔ features are dropped first.",
            f"{dropped_count} of the first {len(double_deltas)} features dropped are ΔΔ.",
            _get_verdict(holds=dropped_count > len(double_deltas) / 2),
        ),
        Claim(
            "The static features rank highest.",
            "Mean rank: static {:.1f}, Δ {:.1f}, ΔΔ {:.1f}.".format(*mean_ranks),
            _get_verdict(holds=mean_ranks[0] == min(mean_ranks)),
        ),
        Claim(
            "The energy ranks first of the 60.",
            f"The energy ranks {ranking.index('E') + 1}, and ΔE {ranking.index('d_E') + 1}.",
            _get_verdict(holds=ranking[0] == "E"),
        ),
        Claim(
            "Coefficient zero (the first column, c1) is the worst static cepstrum and the best ΔΔ one.",
            f"It ranks {static_cepstra.index('c1') + 1} of the {len(static_cepstra)} static cepstra, "
            f"and {double_delta_cepstra.index('dd_c1') + 1} of the ΔΔ ones.",
            _get_verdict(holds=static_cepstra[-1] == "c1" and double_delta_cepstra[0] == "dd_c1"),
        ),
    ]
