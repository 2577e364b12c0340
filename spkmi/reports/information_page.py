"""The report of measure_information, and the sections of it that the recipes' reports include."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from spkmi.information.cross_validation import FOLD_COUNT, MIN_SPEAKER_COUNT
from spkmi.information.estimation import ALL_SPEECH, MAX_ABSENT_BITS, MIN_SAMPLE_COUNT, InformationEstimate
from spkmi.information.phones import PAUSES, PhoneEstimate, PhoneTables
from spkmi.reports.html import Page, format_number
from spkmi.reports.information_plots import plot_bands, plot_class_bands, plot_estimates, plot_phones
from spkmi.reports.information_summary import summarize_information
from spkmi.reports.plotting import PAGE_WIDTH, FigurePlan, RenderedFigure
from spkmi.storage.information_tables import (
    INSUFFICIENT_DATA_NOTE,
    InformationMeasurement,
    sort_estimates,
    sort_phone_estimates,
)

BITS_DEFINITION = (
    "Speaker information is 1 − Cllr, in bits, for deciding whether two samples have the same speaker. It is measured "
    "on held-out speakers: 0 is chance, and 1 is a certain decision. Brackets are 95% intervals over speakers. One "
    f"that includes 0 and ends above {MAX_ABSENT_BITS} bits is inconclusive: it needs more speakers."
)
_MAX_FEATURE_COUNT, _MAX_GROUP_COUNT, _MAX_PHONE_COUNT = 20, 40, 60


def format_bits(estimate: InformationEstimate) -> str:
    """Format the bits of `estimate` with their interval."""
    if not estimate.is_measured:
        return INSUFFICIENT_DATA_NOTE
    text = "{} [{}, {}]".format(*map(format_number, (estimate.bits, estimate.low, estimate.high)))
    return f"{text}, inconclusive" if estimate.is_inconclusive else text


def format_compensated_bits(estimate: PhoneEstimate) -> str:
    return format_bits(estimate.compensated) if estimate.compensated else "not measured"


def _format_row(estimate: InformationEstimate) -> list[str]:
    shuffled = format_number(estimate.shuffled) if estimate.is_measured else ""
    return [estimate.name, format_bits(estimate), shuffled, f"{estimate.samples:,}"]


def _add_estimate_table(page: Page, title: str, estimates: Sequence[InformationEstimate], max_count: int) -> None:
    page.add_table(
        [title, "Bits", "Shuffled", "Samples"], list(map(_format_row, sort_estimates(estimates)[:max_count]))
    )


def _add_phone_table(page: Page, title: str, estimates: Sequence[PhoneEstimate]) -> None:
    rows = []
    for estimate in sort_phone_estimates(estimates):
        name, bits, *details = _format_row(estimate.equal)
        rows.append([name, bits, format_compensated_bits(estimate), *details, format_bits(estimate.natural)])
    header = [title, "Bits in equal amounts", "Compensated", "Shuffled", "Samples", "Bits at its natural frequency"]
    page.add_table(header, rows)


def _plan_bar_chart(estimates: Sequence[InformationEstimate], caption: str) -> FigurePlan:
    return FigurePlan(partial(plot_estimates, estimates=estimates), (PAGE_WIDTH, 1.0 + 0.14 * len(estimates)), caption)


@dataclass(frozen=True)
class InformationReport:
    corpus: str
    measurement: InformationMeasurement

    def plan_figures(self) -> dict[str, FigurePlan]:
        if not any(estimate.is_measured for estimate in self.measurement.features):
            return {}
        best_features = sort_estimates(self.measurement.features)[:_MAX_FEATURE_COUNT]
        plans = {
            "feature_bits": _plan_bar_chart(best_features, "The single features with the most speaker information.")
        }
        if len(groups := self.measurement.groups[-_MAX_GROUP_COUNT:]) > 1:
            plans["group_bits"] = _plan_bar_chart(groups, "The joint speaker information of each group of features.")
        return plans | self.plan_phone_figures() | self.plan_band_figures()

    def plan_phone_figures(self) -> dict[str, FigurePlan]:
        phones = sort_phone_estimates(self.measurement.phone_tables.phones) if self.measurement.phone_tables else []
        if not (estimates := [phone for phone in phones if phone.equal.is_measured][:_MAX_PHONE_COUNT]):
            return {}
        caption = "The speaker information of each phone with 95% intervals, as given and less each session's mean."
        return {"phone_bits": FigurePlan(partial(plot_phones, estimates=estimates), (PAGE_WIDTH, 2.8), caption)}

    def plan_band_figures(self) -> dict[str, FigurePlan]:
        bands = self.measurement.bands
        if not any(estimate.is_measured for estimate in bands.get(ALL_SPEECH, [])):
            return {}
        caption = (
            "The speaker information of each frequency band, from its level relative to the other bands. "
            "It includes the response of any microphone that a speaker always uses."
        )
        plans = {"band_bits": FigurePlan(partial(plot_bands, estimates=bands[ALL_SPEECH]), (PAGE_WIDTH, 2.5), caption)}
        if class_bands := {name: estimates for name, estimates in bands.items() if name != ALL_SPEECH}:
            caption = "The same for each phone class, in equal amounts. Grey cells have too little data."
            size = PAGE_WIDTH, 1.1 + 0.22 * len(class_bands)
            plans["class_by_band"] = FigurePlan(partial(plot_class_bands, bands=class_bands), size, caption)
        return plans

    def add_feature_tables(self, page: Page) -> None:
        frame_count, sample = self.measurement.sample_frames, "one row of the features"
        if frame_count > 1:
            sample = f"the mean and standard deviation of {frame_count} frames of speech"
        sentences = [f"A sample is {sample}, and there are {self.measurement.speaker_count} speakers."]
        if self.measurement.normalization != "none":
            sentences.append(
                "Normalisation removed each recording's mean, which holds most of a feature's information."
            )
        if self.measurement.has_relative_levels:
            sentences.append("Log energies are relative to their recording's level, so the gain has no effect.")
        if self.measurement.undefined_values:
            sentences.append(self.measurement.undefined_values)
        if len(self.measurement.features) > _MAX_FEATURE_COUNT:
            sentences.append(f"These are the best {_MAX_FEATURE_COUNT}, and features.tsv has the others.")
        page.add_paragraph(" ".join(sentences))
        _add_estimate_table(page, "Feature", self.measurement.features, _MAX_FEATURE_COUNT)
        _add_estimate_table(page, "Group", self.measurement.groups, _MAX_GROUP_COUNT)

    @staticmethod
    def add_phone_tables(page: Page, tables: PhoneTables) -> None:
        text = (
            f"For equal amounts, a sample is the middle 30 ms of {tables.tokens_per_sample} spoken instances, in all "
            "the features together. At its natural frequency, it is all the instances in "
            f"{tables.phones_per_passage} phones of continuous speech, which may be none. A phone or class has too "
            f"little data unless {MIN_SPEAKER_COUNT} speakers have two samples of it, and there are "
            f"{MIN_SAMPLE_COUNT} samples. Compensated bits are for equal amounts, less each session's mean. That "
            "removes a fixed microphone or gain from cepstra and log spectra, but also the speaker's own long-term "
            "spectrum, so rely only on an order that holds both as given and compensated."
        )
        if any(estimate.equal.name == PAUSES for estimate in tables.classes):
            text += " The pauses show the speaker information in the room, the microphone and the breathing."
        page.add_paragraph(text)
        if tables.classes:
            _add_phone_table(page, "Class", tables.classes)
        _add_phone_table(page, "Phone", tables.phones)

    def render_html(self, rendered: Mapping[str, RenderedFigure]) -> str:
        page = Page("Speaker information", self.corpus)
        page.add_paragraph(summarize_information(self.measurement))
        page.add_paragraph(BITS_DEFINITION)
        for name, plan in self.plan_figures().items():
            page.add_figure(rendered[name], plan.caption)
        page.add_heading("Features")
        self.add_feature_tables(page)
        if self.measurement.phone_tables:
            page.add_heading("Phones")
            self.add_phone_tables(page, self.measurement.phone_tables)
        page.add_heading("Method")
        page.add_paragraph(
            "The two samples of one speaker always come from different sessions. Anything that a speaker's sessions "
            "share, such as a microphone, still counts as speaker information."
            if self.measurement.has_sessions
            else "The two samples of one speaker come from different recordings, or from the halves of a single one. "
            "The channel is included: microphone and room count as speaker information. Add utt2session to avoid that."
        )
        page.add_paragraph(
            f"Bits are 1 − Cllr of a two-covariance model, over {FOLD_COUNT} folds of speakers. They are a lower "
            "bound, and fall slightly below 0 where there is no information. A row that falls further has too "
            "little data. Shuffled labels assign each session to a random speaker. Intervals are not corrected for "
            "the number of rows."
        )
        return page.to_html()
