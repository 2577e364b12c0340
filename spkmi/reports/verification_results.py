"""The results of a feature sweep: metrics with paired intervals, and a choice of K on held-out speakers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spkmi.arrays import Bools, Floats
from spkmi.evaluation.bootstrap import Estimate, average_estimates, estimate_eer, estimate_metrics
from spkmi.evaluation.detection import CostModel, ErrorCurve, ScoreLevels
from spkmi.evaluation.seed_variation import average_repeats
from spkmi.evaluation.speaker_folds import TrialSpeakers
from spkmi.evaluation.verification_metrics import EER, DetectionMetric
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.frontend.feature_spec import FeatureSpec
from spkmi.selection.ranking import CONDITIONAL
from spkmi.storage.front_end_search import FrontEndSearch
from spkmi.storage.label_audit import LabelAudit
from spkmi.storage.normalization_choice import NormalizationChoice
from spkmi.storage.score_metadata import SubsystemMetadata

# System names, which are also directory names and values in results.json.
BASELINE, FULL, FUSED = "baseline", "full", "best"
MRMR_FROM_ALL, MRMR_FROM_BASELINE = "mrmr-60", "mrmr-50"
SEARCHED = "searched"  # the conditional ranking of the front end that was selected on the background speakers
MAIN_RANKINGS = (MRMR_FROM_ALL, MRMR_FROM_BASELINE, CONDITIONAL)
# A system equals the baseline if the interval of its change excludes an increase above this fraction of the EER.
EQUIVALENCE_MARGIN = 0.1


def get_primary_ranking(rankings: Mapping[str, Sequence[str]]) -> str:
    """Return the name of the one of `rankings` that the report quotes, or "" if there is none."""
    return next((system for system in (CONDITIONAL, MRMR_FROM_ALL, *rankings) if system in rankings), "")


class ExperimentSetup(NamedTuple):
    """The data and the options of a sweep."""

    corpus: str
    corpus_remarks: Sequence[str]
    spec: FeatureSpec
    set_sizes: Mapping[str, Mapping[str, int]]
    options: Mapping[str, Any]  # of sweep_features
    target_count: int
    impostor_count: int
    speaker_count: int
    draw_count: int
    repeat_count: int
    costs: CostModel
    same_session_target_count: int | None  # None if the sessions are unknown
    band_reason: str
    audit: LabelAudit | None = None
    normalization_choice: NormalizationChoice | None = None
    front_end_search: FrontEndSearch | None = None

    @property
    def has_vectors(self) -> bool:
        return all(sizes["frames"] == sizes["utterances"] for sizes in self.set_sizes.values())

    @property
    def depends_on_seed(self) -> bool:
        return bool(self.options["num_gauss"] > 1)

    @property
    def has_paper_features(self) -> bool:
        return (
            self.spec.is_paper_layout and self.spec.front_end == CepstralExtractor() and self.spec.normalized == "cmvn"
        )


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The detection metrics of one score file, or their mean over the repeats of a system."""

    curve: ErrorCurve  # of the first repeat
    estimates: Mapping[DetectionMetric, Estimate]
    half_eers: tuple[Estimate, ...]  # for each half of the speakers; empty if a half lacks targets or impostors

    @classmethod
    def from_scores(
        cls, scores: Floats, is_target: Bools, speakers: TrialSpeakers, speaker_counts: Floats, costs: CostModel
    ) -> Evaluation:
        """Evaluate `scores` with the bootstrap draws `speaker_counts` (draws, speakers)."""
        levels, halves = ScoreLevels.from_scores(scores, is_target), speakers.split_trials_by_half()
        has_valid_halves = all(len(np.unique(is_target[mask])) == 2 for mask in halves)
        half_eers = tuple(
            estimate_eer(
                ScoreLevels.from_scores(scores[mask], is_target[mask]), speakers.select_trials(mask), speaker_counts
            )
            for mask in (halves if has_valid_halves else ())
        )
        return cls(levels.compute_curve(), estimate_metrics(levels, speakers, speaker_counts, costs), half_eers)


def average_evaluations(systems: Sequence[Mapping[str, Evaluation]]) -> list[Evaluation]:
    """Average each of `systems` over its repeats, which are keyed by score file, with intervals that cover seeds."""
    first_repeats = [next(iter(repeats.values())) for repeats in systems]
    estimates = {
        metric: average_repeats([{name: run.estimates[metric] for name, run in runs.items()} for runs in systems])
        for metric in first_repeats[0].estimates
    }
    half_eers = [
        average_repeats([{name: run.half_eers[half] for name, run in runs.items()} for runs in systems])
        for half in range(len(first_repeats[0].half_eers))
    ]
    return [
        Evaluation(
            first_repeat.curve,
            {metric: means[index] for metric, means in estimates.items()},
            tuple(means[index] for means in half_eers),
        )
        for index, first_repeat in enumerate(first_repeats)
    ]


class SystemResult(NamedTuple):
    """The evaluation of one system with `dim` features."""

    system: str
    dim: int
    evaluation: Evaluation

    @property
    def eer(self) -> Estimate:
        return self.evaluation.estimates[EER]


class Extension(NamedTuple):
    """A system that is not part of the sweep."""

    result: SystemResult
    calibration_metrics: Mapping[str, float]  # from held-out calibration; empty if there are too few speakers
    subsystems: Sequence[SubsystemMetadata]  # from its score metadata


class HeldOutChoice(NamedTuple):
    system: str
    rule: str
    dims: tuple[int, ...]  # selected on the first half of the speakers, and on the second
    eer: Estimate
    eer_change: Estimate  # from the baseline


@dataclass(frozen=True)
class SweepResults:
    """All points of a sweep, and the extensions that are compared with its baseline."""

    points: Sequence[SystemResult]
    extensions: Sequence[Extension] = ()  # if there are any, the first is the baseline

    @property
    def swept_systems(self) -> list[str]:
        return list(dict.fromkeys(point.system for point in self.points if point.system not in (BASELINE, FULL)))

    @property
    def baseline(self) -> SystemResult:
        return self.get_points(BASELINE)[0]

    @property
    def fused(self) -> SystemResult | None:
        return next((extension.result for extension in self.extensions if extension.result.system == FUSED), None)

    def get_points(self, system: str) -> list[SystemResult]:
        return [point for point in self.points if point.system == system]

    def find_point(self, system: str, dim: int) -> SystemResult | None:
        return next((point for point in self.get_points(system) if point.dim == dim), None)

    def pair_points(self, system: str, reference: str) -> list[tuple[SystemResult, SystemResult]]:
        """Pair the points of `system` and `reference` at each K that both have."""
        return [(point, match) for point in self.get_points(system) if (match := self.find_point(reference, point.dim))]

    def compute_eer_change(self, result: SystemResult) -> Estimate:
        """Return the paired difference between the EER of `result` and that of the baseline."""
        return result.eer - self.baseline.eer

    @property
    def equivalence_margin(self) -> float:
        """The largest increase of the EER, in points, that counts as equal to the baseline."""
        return EQUIVALENCE_MARGIN * self.baseline.eer.value

    def equals_baseline(self, result: SystemResult) -> bool:
        """Test `result` for non-inferiority. A wider interval can only fail this test."""
        return self.compute_eer_change(result).interval[1] <= self.equivalence_margin

    def compute_held_out_choices(self) -> list[HeldOutChoice]:
        """Select K on one half of the speakers and evaluate it on the other, and average both directions."""
        baseline_eers = self.baseline.evaluation.half_eers
        choices = []
        for system in self.swept_systems if baseline_eers else ():
            for rule, points in self._select_points(system).items():
                eer = average_estimates([point.evaluation.half_eers[1 - half] for half, point in enumerate(points)])
                dims = tuple(point.dim for point in points)
                choices.append(HeldOutChoice(system, rule, dims, eer, eer - average_estimates(baseline_eers)))
        return choices

    def _select_points(self, system: str) -> dict[str, list[SystemResult]]:
        """Return the point of `system` that each rule selects on each half. A rule that fails on a half is omitted."""
        points = sorted(self.get_points(system), key=lambda point: point.dim)
        lowest, smallest = [], []
        for half, baseline_eer in enumerate(self.baseline.evaluation.half_eers):
            eers = [point.evaluation.half_eers[half].value for point in points]
            lowest.append(points[eers.index(min(eers))])
            smallest += [point for point, eer in zip(points, eers, strict=True) if eer <= baseline_eer.value][:1]
        rules = {"lowest EER": lowest, "smallest K with no higher EER": smallest}
        return {rule: selected for rule, selected in rules.items() if len(selected) == 2}
