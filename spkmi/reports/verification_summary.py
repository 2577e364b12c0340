"""The opening paragraphs of the verification report: the main results, and the conditions that they depend on."""

from collections.abc import Mapping

from spkmi.evaluation.bootstrap import format_change, format_estimate
from spkmi.evaluation.verification_metrics import EER
from spkmi.reports.verification_results import (
    EQUIVALENCE_MARGIN,
    SEARCHED,
    ExperimentSetup,
    SweepResults,
)
from spkmi.selection.ranking import CONDITIONAL
from spkmi.selection.stability import format_best_features
from spkmi.storage.rankings import NamedRanking

_MEAN_REMOVAL_EFFECT = "which removes much of the channel effect, and also the speaker's long-term mean."
_NORMALIZATION_DESCRIPTIONS = {
    "cmvn": f"Each recording's features were normalised to mean 0 and variance 1, {_MEAN_REMOVAL_EFFECT}",
    "cmn": f"Each recording's mean was subtracted from its features, {_MEAN_REMOVAL_EFFECT}",
    "warp": f"Each recording's features were warped to a standard normal distribution, {_MEAN_REMOVAL_EFFECT}",
    "none": "The features were not normalised, so their means contribute, whether they reflect speaker or channel.",
}


def _describe_error_rates(results: SweepResults, setup: ExperimentSetup) -> str:
    baseline = results.baseline
    system = f"the {baseline.dim:,}-feature baseline"
    if baseline.dim >= setup.spec.dim:
        system = f"the baseline, which has all {baseline.dim:,} features"
    text = f"The equal error rate (EER) is {format_estimate(baseline.eer, EER.digits)}% for {system}"
    if results.fused:
        text += f", and {format_estimate(results.fused.eer, EER.digits)}% for the fused system"
    text += (
        f". The evaluation has {setup.target_count:,} target and {setup.impostor_count:,} impostor trials of "
        f"{setup.speaker_count} speakers, and brackets are 95% confidence intervals."
    )
    if setup.repeat_count > 1:
        text += f" They cover the speakers and the UBM's seed, and each K is a mean over {setup.repeat_count} seeds."
    elif setup.depends_on_seed:
        text += " They cover only the speakers: each K has one UBM seed, and another seed may change the conclusions."
    if not (results.fused or baseline).eer.value:
        text += " With no errors, the interval is uninformative; measuring the error rate needs more speakers."
    return text


def _describe_sessions(setup: ExperimentSetup) -> str:
    caveat = "reflect the microphone and room as well as the voice, and errors across sessions will be higher."
    if setup.same_session_target_count is None:
        return f"The sessions are unknown, so these figures {caveat}"
    if count := setup.same_session_target_count:
        return f"{count:,} of the target trials are within a session, so the figures {caveat}"
    return "Every target trial tests a model on another session than those of its enrolment."


def _describe_smallest_subset(results: SweepResults, system: str) -> str:
    """Describe the smallest K at which `system` equals the baseline, and any smaller K whose EER is no higher."""
    noun = "subset of the searched features" if system == SEARCHED else "subset"
    baseline_dim = results.baseline.dim
    subsets = [point for point in results.get_points(system) if point.dim < baseline_dim]
    if not subsets:
        return ""
    changes = {point.dim: results.compute_eer_change(point) for point in subsets}
    equal_dim = min((point.dim for point in subsets if results.equals_baseline(point)), default=baseline_dim)
    text = f"No evaluated {noun} with K < {baseline_dim:,} is shown to equal the baseline."
    if equal_dim < baseline_dim:
        text = (
            f"The smallest evaluated {noun} that equals the baseline is the top K = {equal_dim}: "
            f"the EER changes by {format_change(changes[equal_dim])} points."
        )
    if (dim := min((dim for dim, change in changes.items() if change.value <= 0), default=equal_dim)) < equal_dim:
        text += f" At K = {dim} the EER is no higher, but the interval is too wide: {format_change(changes[dim])}."
    elif equal_dim == baseline_dim:
        dim = min(changes, key=lambda dim: changes[dim].value)
        text += f" The closest is K = {dim}, where the EER changes by {format_change(changes[dim])} points."
    return text


def _describe_selection(results: SweepResults, system: str, rankings: Mapping[str, NamedRanking]) -> str:
    parts = []
    if system:
        method = "the conditional ranking" if system == CONDITIONAL else "mRMR (Algorithm 1)"
        parts.append(f"The best features, by {method}, are {format_best_features(*rankings[system])}.")
        if stability := rankings[system].stability:
            parts.append(
                "A percentage is how often both halves of a random split of the background speakers rank the feature "
                f"in their top {min(stability)}."
            )
        parts.append(_describe_smallest_subset(results, system))
    if SEARCHED in rankings:
        parts.append(f"The searched front end's best features are {format_best_features(*rankings[SEARCHED])}.")
        parts.append(_describe_smallest_subset(results, SEARCHED))
    if any(point.dim < results.baseline.dim for point in results.points if point.system in (system, SEARCHED)):
        parts.append(
            f"“Equal” means that the interval excludes an increase of more than {EQUIVALENCE_MARGIN:.0%} of the "
            f"baseline's EER, or {results.equivalence_margin:.2f} points."
        )
    return " ".join(filter(None, parts))


def _describe_band(setup: ExperimentSetup) -> str:
    if not (extractor := setup.spec.front_end):
        return "The features came from another program, so their frequency band is unknown."
    is_wideband = extractor.sample_rate > 8000
    text = (
        f"The band is {'wide' if is_wideband else 'telephone'}: the baseline's features cover "
        f"{extractor.low_freq:g}–{extractor.high_freq:g} Hz of audio at {extractor.sample_rate / 1000:g} kHz"
    )
    if setup.band_reason:
        return f"{text}, because {setup.band_reason}."
    return f"{text}." if is_wideband else f"{text}. --band wide includes higher frequencies, if the audio has them."


def summarize_results(
    results: SweepResults, setup: ExperimentSetup, system: str, rankings: Mapping[str, NamedRanking]
) -> str:
    """Return the paragraph on the best features of `system` in `rankings`, the error rates, and the sessions."""
    parts = [
        _describe_selection(results, system, rankings),
        _describe_error_rates(results, setup),
        _describe_sessions(setup),
    ]
    return " ".join(filter(None, parts))


def summarize_conditions(setup: ExperimentSetup) -> str:
    """Return the paragraph on the frequency band and the feature normalisation of `setup`."""
    normalization = _NORMALIZATION_DESCRIPTIONS.get(setup.spec.normalized or "none", "")
    if not setup.spec.is_normalization_known:
        normalization = normalization.replace("were not normalised", "were used as imported, and not normalised")
    if choice := setup.normalization_choice:
        normalization += f" The normalisation is {choice.method} because {choice.describe_evidence()}."
    return f"{_describe_band(setup)} {normalization}"
