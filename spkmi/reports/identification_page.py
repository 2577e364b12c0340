"""The text and layout of the identification report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from spkmi.arrays import Floats
from spkmi.evaluation.bootstrap import format_change, format_estimate
from spkmi.phonetic.ratio_search import SearchResult, find_best_point
from spkmi.reports.html import Page, format_number
from spkmi.reports.identification_plots import plot_error_rates, plot_ratios, plot_search
from spkmi.reports.identification_results import (
    BASELINE,
    CONTROL,
    LABEL_FREE,
    PROPOSED,
    PUBLISHED_CLASSES,
    PUBLISHED_ERRORS,
    PUBLISHED_IMPROVEMENT,
    PUBLISHED_INFORMATION,
    SYSTEM_DESCRIPTIONS,
    SYSTEMS,
    WEIGHTED,
    IdentificationResults,
)
from spkmi.reports.information_page import BITS_DEFINITION, InformationReport, format_bits, format_compensated_bits
from spkmi.reports.information_summary import summarize_information
from spkmi.reports.plotting import COLUMN_WIDTH, PAGE_WIDTH, FigurePlan, RenderedFigure
from spkmi.storage.information_tables import INSUFFICIENT_DATA_NOTE, InformationMeasurement


def _format_interval(interval: tuple[float, float] | None) -> str:
    return "–" if interval is None else "[{:.2f}, {:.2f}]".format(*interval)


@dataclass(frozen=True, kw_only=True)
class IdentificationReport:
    corpus: str
    corpus_remarks: Sequence[str]
    results: IdentificationResults
    natural_ratio: Floats  # over all labelled sentences, including the test sentences
    search: SearchResult
    split_counts: Mapping[str, int]  # the content of split.json
    gmm_options: Mapping[str, Any]
    information: InformationMeasurement | None

    def plan_figures(self) -> dict[str, FigurePlan]:
        search = self.search
        phone_figures = (
            InformationReport(self.corpus, self.information).plan_phone_figures() if self.information else {}
        )
        return phone_figures | {
            "errors": FigurePlan(
                partial(plot_error_rates, results=self.results),
                (PAGE_WIDTH, 2.6),
                "Identification error rates with 95% intervals. Grey dots are single repeats. B is the frame grid, P "
                "is sampled at the optimised ratio, and N at the natural ratio. The paper has no P+B or B+P value.",
            ),
            "search": FigurePlan(
                partial(plot_search, class_names=search.class_names, points=search.points_by_theta[search.theta]),
                (PAGE_WIDTH, 2.6),
                f"The search with θ = {search.theta:g}. It maximises I(p), which measures confidence. "
                "The error rate on the same sentences shows whether accuracy improves with it.",
            ),
            "shares": FigurePlan(
                partial(
                    plot_ratios,
                    class_names=search.class_names,
                    natural_ratio=self.natural_ratio,
                    optimized_ratio=search.best_point.ratio,
                ),
                (COLUMN_WIDTH, 2.6),
                "The natural ratio and the optimised ratio.",
            ),
        }

    def _describe_change(self, system: str, reference: str) -> str:
        change = format_change(self.results.estimate_change(system, reference))
        return f"the change of {change} points is {self.results.describe_significance(system, reference)}"

    def format_conclusion(self) -> str:
        """Compare the proposed system with the baseline in one clause."""
        rates = (f"{system} {self.results.estimate_error_rate(system).value:.2f}%" for system in (BASELINE, PROPOSED))
        return f"{' and '.join(rates)}; {self._describe_change(PROPOSED, BASELINE)}"

    def render_html(self, rendered: Mapping[str, RenderedFigure]) -> str:
        page = Page("The ratio of phoneme classes for speaker identification", self.corpus)
        self._add_summary(page)
        self._add_information(page)
        self._add_ratio_table(page)
        self._add_error_tables(page)
        self._add_extensions(page)
        page.add_heading("Figures")
        for name, plan in self.plan_figures().items():
            page.add_figure(rendered[name], plan.caption)
        self._add_search_table(page)
        self._add_method(page)
        return page.to_html()

    def _add_summary(self, page: Page) -> None:
        if self.information:
            page.add_paragraph(
                summarize_information(self.information._replace(features=[], groups=self.information.groups[-1:]))
            )
        page.add_paragraph(
            "B is the baseline's frame grid, with one frame every 10 ms, in which the phone classes have their natural "
            "proportions. P is frames sampled at the ratio that the search optimised, and N is frames sampled at the "
            "natural ratio. A system is named for its training frames and then its test frames, so the paper's method "
            "is P+P."
        )
        test_counts = self.results.test_counts
        page.add_paragraph(
            f"On {test_counts.sum():,} tests of {len(test_counts)} speakers, the error rates are "
            f"{self.format_conclusion()}. Against the control {CONTROL}, which is resampled at the natural ratio, "
            f"{self._describe_change(PROPOSED, CONTROL)}. "
            "Brackets are 95% intervals from a paired bootstrap over speakers."
        )

    def _add_information(self, page: Page) -> None:
        search, phone_estimates = self.search, self.information and self.information.phone_tables
        page.add_heading("Speaker information, and the paper's confidence")
        page.add_paragraph(
            "The paper's I_k measures confidence: it is the reduction in the entropy of the speaker posterior for a "
            "frame of class k, whether or not the decision is correct. Its chance level is the I_k of models that are "
            "trained with shuffled speaker labels. Only the part above that level depends on the speakers."
        )
        header = ["Class", "Confidence I_k", "I_k with shuffled labels"]
        chance_levels: Sequence[float | None] = search.shuffled_information or [None] * len(search.class_names)
        columns = [
            search.class_names,
            map(format_number, search.baseline.information),
            map(format_number, chance_levels),
        ]
        if phone_estimates:
            class_rows = {estimate.equal.name: estimate for estimate in phone_estimates.classes}
            rows = [class_rows.get(name) for name in search.class_names]
            columns.append([format_bits(row.equal) if row else INSUFFICIENT_DATA_NOTE for row in rows])
            columns.append([format_compensated_bits(row) if row else INSUFFICIENT_DATA_NOTE for row in rows])
            header += ["Held-out bits", "Compensated"]
        page.add_table(header, zip(*columns, strict=True))
        if phone_estimates:
            page.add_paragraph(f"Held-out bits have no such bias. {BITS_DEFINITION}")
            InformationReport.add_phone_tables(page, phone_estimates)

    def _add_ratio_table(self, page: Page) -> None:
        speaker_count = len(self.results.test_counts)
        page.add_heading("Table I: ratios and confidence")
        page.add_paragraph(
            "The baseline proportions count every labelled sentence. I_k is in bits, on the search sentences. Its "
            f"maximum is log₂ {speaker_count} = {np.log2(speaker_count):.2f} here, and 9.30 in the paper. "
            "The row All weights each I_k by its proportion."
        )
        class_names, best_point = self.search.class_names, self.search.best_point
        ratios = (self.natural_ratio, best_point.ratio)
        information = (self.search.baseline.information, best_point.information)
        header = ["Class", "Baseline (%)", "Optimised (%)", "Difference", "I_k, baseline", "I_k, optimised"]
        rows = [
            [
                name,
                format_number(100 * natural),
                format_number(100 * optimized),
                format_number(100 * (optimized - natural), "+.2f"),
                *map(format_number, bits),
            ]
            for name, natural, optimized, *bits in zip(class_names, *ratios, *information, strict=True)
        ]
        mean_bits = [format_number(float(ratio @ bits)) for ratio, bits in zip(ratios, information, strict=True)]
        rows.append(["All", "100", "100", "", *mean_bits])
        if set(class_names) == PUBLISHED_CLASSES.keys():
            header += ["Published baseline (%)", "Published optimised (%)", "Published I_k"]
            for row in rows[:-1]:
                row += map(format_number, PUBLISHED_CLASSES[row[0]])
            rows[-1] += ["100", "100", format_number(PUBLISHED_INFORMATION)]
        page.add_table(header, rows)

    def _add_error_tables(self, page: Page) -> None:
        results = self.results
        page.add_heading("Table II: error rate (%)")
        columns = [
            [
                results.estimate_error_rate(system).value,
                results.compute_repeat_margin(system),
                *(results.compute_repeat_interval(system) or (None, None)),
                results.compute_error_reduction(system) if system == PROPOSED else None,
            ]
            for system in (BASELINE, PROPOSED)
        ]
        columns += [[*PUBLISHED_ERRORS[BASELINE], None], [*PUBLISHED_ERRORS[PROPOSED], PUBLISHED_IMPROVEMENT]]
        labels = ["Mean", "95% half-width, over repeats", "Lower bound", "Upper bound", "Relative reduction (%)"]
        page.add_table(
            ["", "Baseline", "Proposed", "Published baseline", "Published proposed"],
            [
                [label, *(format_number(value, ".3f") for value in values)]
                for label, *values in zip(labels, *columns, strict=True)
            ],
        )
        page.add_paragraph(
            "The interval over repeats shows only the variation between seeds, and is clipped to 0–100%. Significance "
            "is based on the bootstrap, because it estimates whether a change generalises to other speakers."
        )
        rows = [
            [
                system,
                "" if system == BASELINE else results.describe_significance(system),
                format_estimate(results.estimate_error_rate(system), 2),
                _format_interval(results.compute_repeat_interval(system)),
                "" if system == BASELINE else format_change(results.estimate_change(system)),
            ]
            for system in SYSTEMS
        ]
        header = ["System", f"Against {BASELINE}", "Error rate (%)", "Over repeats", f"Change from {BASELINE}"]
        page.add_table(header, rows, text_columns=2)

    def _add_extensions(self, page: Page) -> None:
        results = self.results
        if not (systems := [system for system in results.error_counts if system not in SYSTEMS]):
            return
        page.add_heading("Extensions")
        page.add_paragraph(
            "These systems are not in the paper. For a system without a description, see the recipe's commands. "
            "If each speaker always has the same microphone and room, the channel contributes to identification, "
            "unless a system compensates for it."
        )
        rows = [
            [
                system,
                SYSTEM_DESCRIPTIONS.get(system, ""),
                format_estimate(results.estimate_error_rate(system), 2),
                format_change(results.estimate_change(system)),
                format_number(results.compute_error_reduction(system), ".0f"),
            ]
            for system in systems
        ]
        header = ["System", "Description", "Error rate (%)", f"Change from {BASELINE}", "Relative reduction (%)"]
        page.add_table(header, rows, text_columns=2)
        if {WEIGHTED, LABEL_FREE} <= set(systems) and results.estimate_change(WEIGHTED).interval[1] < 0:
            relative_gain = format_estimate(results.estimate_relative_gain(LABEL_FREE, WEIGHTED), 0)
            page.add_paragraph(f"Without labels, {relative_gain} percent of the gain of {WEIGHTED} remains.")

    def _add_search_table(self, page: Page) -> None:
        search = self.search
        page.add_heading("The search")
        page.add_paragraph(
            f"On the search sentences, the frame grid gives I(p) = {np.mean(search.baseline.information):.3f} bits and "
            f"an error rate of {search.baseline.error_rate:.2f}%. Each θ had {search.options.iterations} iterations. "
            "The lowest error rate on the search sentences selects θ, and the test sentences are not used."
        )
        rows = []
        for theta, points in search.points_by_theta.items():
            best_point = find_best_point(points)
            rows.append(
                [
                    f"{theta:g}" + (" (selected)" if theta == search.theta else ""),
                    len(points),
                    format_number(best_point.objective, ".3f"),
                    format_number(best_point.error_rate),
                    *(format_number(100 * proportion, ".1f") for proportion in best_point.ratio),
                ]
            )
        page.add_table(
            ["θ", "Points", "I(p)", "Search error (%)", *(f"{name} (%)" for name in search.class_names)], rows
        )

    def _add_method(self, page: Page) -> None:
        counts, options, results = self.split_counts, self.gmm_options, self.results
        page.add_heading("Data and method")
        for remark in self.corpus_remarks:
            page.add_paragraph(remark)
        page.add_paragraph(
            f"There are {counts['train']:,} training, {counts['search']:,} search and {counts['test']:,} test "
            f"sentences. {counts['unlabelled']} sentences had no phone labels, and {counts['dropped_speakers']} "
            "speakers were dropped because they had too few labelled sentences. "
            f"Each speaker's GMM has {options['num_gauss']} Gaussians and {options['num_iters']} EM iterations. "
            f"Each of the {len(results.error_counts[BASELINE])} repeats has a new initialisation and new sampling "
            "offsets, with the split and the optimised ratio fixed. The bootstrap has "
            f"{len(results.bootstrap_weights):,} resamples of the test speakers. Published values are the paper's, on "
            "all 630 speakers of TIMIT, and were not measured here."
        )
