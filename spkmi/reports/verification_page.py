"""The text and layout of the verification report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import median

from spkmi.backend.registry import LLR
from spkmi.evaluation.bootstrap import average_estimates, format_change, format_estimate
from spkmi.evaluation.verification_metrics import CALIBRATION_METRICS, DETECTION_METRICS, EER, SECONDARY_METRICS
from spkmi.reports import feature_plots
from spkmi.reports.front_end_search import add_search_section
from spkmi.reports.html import Page, format_number
from spkmi.reports.information_page import BITS_DEFINITION, InformationReport
from spkmi.reports.information_summary import summarize_information
from spkmi.reports.plotting import COLUMN_WIDTH, PAGE_WIDTH, FigurePlan, RenderedFigure
from spkmi.reports.verification_claims import check_eer_claims, check_ranking_claims
from spkmi.reports.verification_plots import plot_det_curves, plot_metric_by_dim
from spkmi.reports.verification_results import (
    BASELINE,
    MAIN_RANKINGS,
    MRMR_FROM_ALL,
    MRMR_FROM_BASELINE,
    SEARCHED,
    ExperimentSetup,
    SweepResults,
    SystemResult,
    get_primary_ranking,
)
from spkmi.reports.verification_summary import summarize_conditions, summarize_results
from spkmi.selection.mutual_information import MutualInformationTables
from spkmi.selection.ranking import CONDITIONAL
from spkmi.selection.stability import LONG_LIST_SIZE, SPLIT_COUNT
from spkmi.storage.information_tables import InformationMeasurement
from spkmi.storage.rankings import NamedRanking
from spkmi.storage.score_metadata import SubsystemMetadata

_MAX_LISTED_GROUPS, _MAX_LISTED_SUSPECTS = 40, 100
_EER_COLUMNS = (EER.title, "Change from baseline")


def _list_rank_columns(title: str, ranking: NamedRanking, names: Sequence[str]) -> list[list[str]]:
    """List the table columns, header first, with the rank of `names` in `ranking` and any selection frequencies."""
    indices = [ranking.names.index(name) if name in ranking.names else None for name in names]
    columns = [[title, *("" if index is None else str(index + 1) for index in indices)]]
    for size, frequencies in ranking.stability.items():
        columns.append([f"In top {size}", *("" if index is None else f"{frequencies[index]:.0%}" for index in indices)])
    return columns


def _add_columns(page: Page, columns: Sequence[Sequence[str]], text_columns: int = 1) -> None:
    header, *rows = zip(*columns, strict=True)
    page.add_table(header, rows, text_columns)


def _describe_subsystem(subsystem: SubsystemMetadata, *, has_vectors: bool) -> str:
    scorer = subsystem.backend_settings
    parts = [f"{subsystem.dim} features"]
    if not has_vectors:
        parts.append(f"relevance {scorer.relevance:g}")
    parts.append(f"likelihood ratio (top {scorer.top})" if scorer.method == LLR else scorer.method)
    if subsystem.nap_directory:
        parts.append("NAP")
    if subsystem.norm:
        parts.append(f"{subsystem.norm.method}-norm")
    return ", ".join(parts)


def _describe_models(setup: ExperimentSetup) -> str:
    options = setup.options
    method = options.get("method", LLR)
    scoring = f"scores use the top {options['top']} components" if method == LLR else f"the scoring method is {method}"
    if setup.has_vectors and options["num_gauss"] == 1:
        return (
            "The background mean is subtracted from each vector, and each column is divided by its within-speaker "
            f"standard deviation. A model is the mean of its vectors, and {scoring}."
        )
    warm_start = "Each UBM of the sweep is initialised from the next larger one. " if options["warm_start"] else ""
    return (
        f"{warm_start}Each UBM has {options['num_gauss']} Gaussians (--seed {options['seed']}), "
        f"MAP has relevance {options['relevance']:g}, and {scoring}."
    )


def _describe_repeats(setup: ExperimentSetup) -> str:
    if not setup.depends_on_seed:
        return "A single Gaussian does not depend on the seed, so each point ran once."
    if setup.repeat_count == 1:
        return "Each point has one UBM seed, so intervals omit the variation between seeds; --repeats 3 includes it."
    return (
        f"Each point is a mean over {setup.repeat_count} UBM seeds, and its interval is widened by Student's t "
        "interval of that mean. The variance between seeds is pooled over all points, in proportion to the error rate. "
        "A system outside the sweep, such as the fused system, has one seed, and gets that pooled variance for one "
        "run. The rankings are the same in each repeat. DET curves and calibration metrics are those of the first seed."
    )


@dataclass(frozen=True)
class VerificationReport:
    """The page that report_selection writes."""

    results: SweepResults
    setup: ExperimentSetup
    rankings: Mapping[str, Sequence[str]]  # feature names by system, best first
    all_rankings: Mapping[str, NamedRanking]  # also those of other features than the sweep's
    information: MutualInformationTables | None
    measurements: Sequence[InformationMeasurement]  # of the features, and then of any frequency bands

    def plan_figures(self) -> dict[str, FigurePlan]:
        return self._plan_information_figures() | self._plan_verification_figures()

    def render_html(self, rendered: Mapping[str, RenderedFigure]) -> str:
        """Lay out the page, with the `rendered` figures of `plan_figures`."""
        method = "speaker" if self.setup.has_vectors else "GMM-UBM"
        page = Page(f"Feature selection for {method} verification", self.setup.corpus)
        summary = summarize_results(self.results, self.setup, get_primary_ranking(self.rankings), self.all_rankings)
        page.add_paragraph(f"{summarize_information(*self.measurements)} {summary}" if self.measurements else summary)
        if self.setup.audit and (suspects := self.setup.audit.describe_suspects()):
            page.add_paragraph(f"Warning: wrong speaker labels may distort these results. {suspects}")
        page.add_paragraph(summarize_conditions(self.setup))
        self._add_speaker_information(page, rendered)
        self._add_best_features(page)
        self._add_claims(page)
        self._add_conditional_ranking(page)
        self._add_searched_system(page)
        self._add_extensions(page)
        page.add_heading("Figures")
        for name, plan in self._plan_verification_figures().items():
            page.add_figure(rendered[name], plan.caption)
        self._add_held_out_choices(page)
        self._add_sweep_table(page)
        self._add_label_audit(page)
        self._add_method(page)
        return page.to_html()

    def _get_label(self, system: str) -> str:
        """Label an mRMR `system` by its actual feature count. Its directory is always named mrmr-60 or mrmr-50."""
        return f"mrmr-{len(self.rankings[system])}" if system in self.rankings and system != CONDITIONAL else system

    def _format_eer_cells(self, result: SystemResult) -> list[str]:
        """Format `result` for the columns _EER_COLUMNS."""
        change = "" if result.system == BASELINE else format_change(self.results.compute_eer_change(result))
        return [format_estimate(result.eer, EER.digits), change]

    def _plan_information_figures(self) -> dict[str, FigurePlan]:
        reports = [InformationReport(self.setup.corpus, measurement) for measurement in self.measurements]
        return reports[0].plan_figures() | reports[-1].plan_band_figures() if reports else {}

    def _plan_verification_figures(self) -> dict[str, FigurePlan]:
        results, spec = self.results, self.setup.spec
        plot_metric = partial(plot_metric_by_dim, results=results, costs=self.setup.costs)
        main_systems = [system for system in results.swept_systems if system in (*MAIN_RANKINGS, SEARCHED)]
        plans = {}
        for metric in DETECTION_METRICS:
            caption = f"{metric.description} against the number of features."
            if metric is EER:
                caption += (
                    " Models are retrained at each point. Where a band excludes the baseline's line, the paired "
                    "difference is significant at the 95% level."
                )
            plot = partial(plot_metric, systems=main_systems, metric=metric)
            plans[metric.key] = FigurePlan(plot, (COLUMN_WIDTH, 2.7), caption)
        if self.rankings:
            plans["ranks"] = FigurePlan(
                partial(feature_plots.plot_ranks, spec=spec, rankings=self.rankings),
                feature_plots.get_feature_figure_size(spec),
                "The rank of each feature or, if there are many, of the best ones.",
            )
        caption = "DET curves. A K without a name is a subset that Algorithm 1 selected."
        plans["det"] = FigurePlan(partial(plot_det_curves, results=results), (COLUMN_WIDTH, 3.3), caption)
        plans |= self._plan_mutual_information_figures()
        if len(results.swept_systems) > len(main_systems):
            systems = [system for system in results.swept_systems if system not in (MRMR_FROM_BASELINE, SEARCHED)]
            plans["controls"] = FigurePlan(
                partial(plot_metric, systems=systems, metric=EER),
                (PAGE_WIDTH, 3.0),
                "The other rankings and the controls, all from the full set of features.",
            )
        return plans

    def _plan_mutual_information_figures(self) -> dict[str, FigurePlan]:
        if not self.information:
            return {}
        caption = "Redundancy: the mutual information of each pair of features, on a logarithmic scale."
        if not self.information.has_pair_tables:
            caption += " Because there are many features, it is estimated from their rank correlations."
        return {
            "redundancy": FigurePlan(
                partial(feature_plots.plot_redundancy, information=self.information),
                feature_plots.get_redundancy_figure_size(self.setup.spec),
                caption,
            ),
            "relevance": FigurePlan(
                partial(feature_plots.plot_relevance, information=self.information),
                feature_plots.get_feature_figure_size(self.setup.spec),
                "Each feature's mutual information with the speaker, and two permutation controls. Labels shuffled "
                "among frames give the estimator's bias for independent frames, so they understate it. Labels shuffled "
                "among recordings retain all between-recording variation; they need speakers with several recordings.",
            ),
        }

    def _add_speaker_information(self, page: Page, rendered: Mapping[str, RenderedFigure]) -> None:
        if not self.measurements:
            return
        report = InformationReport(self.setup.corpus, self.measurements[0])
        page.add_heading("Speaker information (1 − Cllr, in bits)")
        page.add_paragraph(
            f"{BITS_DEFINITION} Each feature is measured separately, before any normalisation. The rankings below "
            "measure something else: what a feature adds to the other features in the trained system."
        )
        for name, plan in self._plan_information_figures().items():
            page.add_figure(rendered[name], plan.caption)
        report.add_feature_tables(page)
        if report.measurement.phone_tables:
            report.add_phone_tables(page, report.measurement.phone_tables)

    def _add_best_features(self, page: Page) -> None:
        if not (primary_system := get_primary_ranking(self.rankings)):
            return
        spec, ranking = self.setup.spec, self.rankings[primary_system]
        page.add_heading("The best features")
        notation = " In names, c is a cepstrum, E the log energy, d_ a Δ and dd_ a ΔΔ." if spec.front_end else ""
        page.add_paragraph(
            "The paper's Algorithm 1 is mRMR: it scores a feature by its mutual information with the speaker, minus "
            "its redundancy with the other features. That includes any difference between the speakers' recordings, "
            "such as their microphones. The conditional ranking counts only what a speaker's recordings have in "
            f"common, across sessions if those are known.{notation}"
        )
        if self.all_rankings[primary_system].stability:
            page.add_paragraph(
                f"The background speakers were split at random {SPLIT_COUNT} times, and each half ranked the features. "
                "A percentage is how often both halves rank the feature among their best, so one that only fits these "
                "speakers gets a low one. Algorithm 1 also responds to redundancy and to differences between "
                "recordings, so its percentages can be high even with shuffled speaker labels."
            )
        group_by_name = dict(zip(spec.names, spec.column_groups, strict=True))
        has_groups, names = any(group_by_name.values()), ranking[:LONG_LIST_SIZE]
        columns = [["Feature", *names]]
        if has_groups:
            columns.append(["Group", *(group_by_name[name] for name in names)])
        for system, title in ((CONDITIONAL, "Rank: conditional"), (MRMR_FROM_ALL, "Rank: Algorithm 1")):
            if system in self.rankings:
                columns += _list_rank_columns(title, self.all_rankings[system], names)
        _add_columns(page, columns, text_columns=1 + has_groups)
        if has_groups:
            ranks_by_group: dict[str, list[int]] = {}
            for rank, name in enumerate(ranking, 1):
                ranks_by_group.setdefault(group_by_name[name] or "(none)", []).append(rank)
            groups = [(group, len(ranks), ranks[0], f"{median(ranks):g}") for group, ranks in ranks_by_group.items()]
            page.add_table(["Group", "Features", "Best rank", "Median rank"], groups[:_MAX_LISTED_GROUPS])

    def _add_claims(self, page: Page) -> None:
        if not self.setup.has_paper_features:
            return
        page.add_heading("The paper's claims, and this run")
        page.add_paragraph(
            "Fernández, Bonastre, Matrouf and Calvo, “Feature Selection Based on Information Theory for Speaker "
            "Verification”, made these claims on the male speakers of NIST SRE 2005. Their text gives no EER. "
            "Changes are in points of EER. A verdict on the EER is “undecided” if the interval includes zero and, for "
            f"a claim of equality, also an increase of {self.results.equivalence_margin:.2f}."
        )
        if self.setup.repeat_count == 1:
            page.add_paragraph(
                "With one UBM seed, the intervals are too narrow, and verdicts on the EER are provisional."
            )
        claims = check_ranking_claims(self.rankings[MRMR_FROM_ALL]) if MRMR_FROM_ALL in self.rankings else []
        claims += check_eer_claims(self.results)
        page.add_table(["Published", "Measured in this run", "Verdict"], claims, text_columns=3)

    def _add_conditional_ranking(self, page: Page) -> None:
        if not (pairs := self.results.pair_points(CONDITIONAL, MRMR_FROM_ALL)):
            return
        page.add_heading("Extension: the conditional ranking")
        criterion = "that each adds to the others" if self.setup.has_vectors else "conditional on the UBM component"
        page.add_paragraph(
            f"It ranks features by the speaker information {criterion}. The models and the scoring are the baseline's."
        )
        rows = [
            (point.dim, *self._format_eer_cells(point), format_change(point.eer - mrmr.eer)) for point, mrmr in pairs
        ]
        page.add_table(["K", *_EER_COLUMNS, "Change from Algorithm 1"], rows, text_columns=0)

    def _add_searched_system(self, page: Page) -> None:
        if self.setup.front_end_search:
            add_search_section(page, self.setup.front_end_search)
        if not (points := self.results.get_points(SEARCHED)):
            return
        if not self.setup.front_end_search:
            page.add_heading("Extension: the searched front end")
        page.add_table(["K", *_EER_COLUMNS], [(point.dim, *self._format_eer_cells(point)) for point in points], 0)
        if ranking := self.all_rankings.get(SEARCHED):
            names = ranking.names[:LONG_LIST_SIZE]
            _add_columns(page, [["Feature", *names], *_list_rank_columns("Rank: searched", ranking, names)])

    def _add_extensions(self, page: Page) -> None:
        if not (extensions := self.results.extensions):
            return
        page.add_heading("Extensions: systems outside the sweep")
        page.add_paragraph(
            "For Cllr and the actual DCF, each trial is calibrated on folds that contain neither of its speakers, "
            f"and the threshold is {self.setup.costs.threshold:.2f}."
        )
        calibration_metrics = CALIBRATION_METRICS[::-1]
        rows = [
            (
                result.system,
                *self._format_eer_cells(result),
                *(metric.format_value(result.evaluation.estimates[metric].value) for metric in SECONDARY_METRICS),
                *(f"{values[metric.key]:.4f}" if values else "" for metric in calibration_metrics),
            )
            for result, values, _ in extensions
        ]
        titles = [metric.title for metric in (*SECONDARY_METRICS, *calibration_metrics)]
        page.add_table(["System", *_EER_COLUMNS, *titles], rows)
        describe = partial(_describe_subsystem, has_vectors=self.setup.has_vectors)
        descriptions = [
            (result.system, " + ".join(map(describe, subsystems))) for result, _, subsystems in extensions if subsystems
        ]
        if descriptions:
            page.add_table(["System", "Scoring"], descriptions, text_columns=2)

    def _add_held_out_choices(self, page: Page) -> None:
        page.add_heading("Selecting K on held-out speakers")
        if not (baseline_eers := self.results.baseline.evaluation.half_eers):
            page.add_paragraph(
                "There are too few evaluation speakers to select K on one half and test it on the other."
            )
            return
        page.add_paragraph(
            "The minimum of a curve is optimistically biased. Here K is selected on one fixed half of the evaluation "
            "speakers and tested on the other, in both directions, and the two EERs are averaged. Trials between the "
            "halves are excluded, which gives the baseline "
            f"{format_estimate(average_estimates(baseline_eers), EER.digits)}%. "
            "A system whose EER is higher than the baseline's at every K, on one of the halves, has no second row."
        )
        rows = [
            (
                self._get_label(choice.system),
                choice.rule,
                " and ".join(map(str, choice.dims)),
                format_estimate(choice.eer, EER.digits),
                format_change(choice.eer_change),
            )
            for choice in self.results.compute_held_out_choices()
        ]
        page.add_table(
            ["System", "Rule", "Selected K", "Held-out EER (%)", "Change from baseline"], rows, text_columns=2
        )

    def _add_sweep_table(self, page: Page) -> None:
        page.add_heading("Every point of the sweep")
        points = self.results.points
        header = ["System", "K", *_EER_COLUMNS]
        rows = [[self._get_label(point.system), point.dim, *self._format_eer_cells(point)] for point in points]
        for metric in SECONDARY_METRICS:
            header += [metric.title, "Normalised"] if metric.get_normalizer else [metric.title]
            for row, point in zip(rows, points, strict=True):
                estimate = point.evaluation.estimates[metric]
                row.append(format_estimate(estimate, metric.digits))
                if metric.get_normalizer:
                    row.append(f"{estimate.value / metric.get_normalizer(self.setup.costs):.3f}")
        page.add_table(header, rows)

    def _add_label_audit(self, page: Page) -> None:
        if not (audit := self.setup.audit):
            return
        page.add_heading("Audit of the speaker labels")
        scope = f"{audit.unit_count:,} {audit.unit}s of {audit.speaker_count:,} speakers"
        if audit.target_score is None:
            page.add_paragraph(f"The labels are not audited, because the scores separate the {scope} too weakly.")
            return
        page.add_paragraph(
            f"The baseline's UBM scored {scope}, including the background, against each speaker. A score is in "
            f"standard deviations above the impostors' median, and the median target score is {audit.target_score:g}. "
            f"Suspect {audit.unit}s: {len(audit.sessions):,}; suspect pairs: {len(audit.pairs):,}. No label is changed."
        )
        format_score = partial(format_number, format_spec=".1f")
        if audit.sessions:
            page.add_paragraph(
                f"If a speaker has only two {audit.unit}s, both may be listed, because either may be the wrong one. "
                "Another microphone or an acted voice can also cause a mismatch, so listen before you relabel."
            )
            header = [audit.unit.capitalize(), "Label", "Scores as", "Score of the label", "Best other score"]
            rows = [
                (name, speaker, match or "no other speaker", format_score(score), format_score(match_score))
                for name, speaker, score, match, match_score in audit.sessions[:_MAX_LISTED_SUSPECTS]
            ]
            page.add_table(header, rows, text_columns=3)
        if audit.pairs:
            pairs = [
                (first, second, format_score(score)) for first, second, score in audit.pairs[:_MAX_LISTED_SUSPECTS]
            ]
            page.add_table(["Speaker", "May be the same person as", "Score"], pairs, text_columns=2)

    def _add_method(self, page: Page) -> None:
        setup, costs = self.setup, self.setup.costs
        page.add_heading("Data and method")
        for remark in setup.corpus_remarks:
            page.add_paragraph(remark)
        rows = [
            (name, *(f"{sizes[key]:,}" for key in ("utterances", "speakers", "frames", "no_speech")))
            for name, sizes in setup.set_sizes.items()
        ]
        page.add_table(["Set", "Recordings", "Speakers or models", "Speech frames", "Without usable speech"], rows)
        page.add_paragraph(
            "Recordings without usable speech are excluded from training; their trials score 0 and count in the "
            f"metrics. {_describe_models(setup)} "
            f"The DCF has C_miss = {costs.c_miss:g}, C_fa = {costs.c_fa:g} and P_target = {costs.p_target:g}."
        )
        page.add_paragraph(
            f"Intervals come from {setup.draw_count:,} bootstrap draws of the evaluation speakers. All systems share "
            "the draws, so the interval of a change is paired, and narrower than those of its two terms. "
            f"{_describe_repeats(setup)} Intervals are not corrected for multiple comparisons."
        )
