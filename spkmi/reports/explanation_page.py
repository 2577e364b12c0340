"""The page of explain: each span's contribution to the LLR, above the spectrogram."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from spkmi.arrays import Floats
from spkmi.frontend.cepstra import CepstralExtractor
from spkmi.inference.explanation import UNLABELED, Explanation
from spkmi.io.spool import Rows
from spkmi.reports.html import Page, format_number
from spkmi.reports.plotting import BLUE, GREY, PAGE_WIDTH, VERMILION, FigurePlan, RenderedFigure, truncate_label

_MAX_SPECTROGRAM_COLUMNS = 2000
_MAX_PHONE_LABELS = 90
_DYNAMIC_RANGE = 8  # in natural-log magnitude, which is 70 dB
_STRONGEST_INTERVAL_FRACTION = 0.2
_CAPTION = (
    "The area of each bar is that span's contribution to the LLR. "
    "The cumulative sum starts at the calibration offset and ends at the LLR."
)


def _format_llr(llr: float) -> str:
    return format_number(llr, "+.2f")


@dataclass(frozen=True)
class ExplanationReport:
    trial_name: str
    explanation: Explanation
    samples: Rows  # resampled and denoised, as the front end receives them
    sample_rate: int

    def _compute_spectrogram(self) -> Floats:
        """Return log magnitudes, frequencies × frames."""
        rate = self.sample_rate
        front_end = CepstralExtractor(rate, fft_size=4096, num_filters=128, low_freq=0, high_freq=rate / 2, num_ceps=0)
        starts, window_size = front_end.get_frame_starts(len(self.samples)), front_end.window_samples
        stride = len(starts) // _MAX_SPECTROGRAM_COLUMNS + 1
        windows = [self.samples[start : start + window_size] for start in starts[::stride]]
        return front_end.compute_statics(np.concatenate(windows), window_size * np.arange(len(windows)))[:, :-1].T

    def _draw_figure(self, figure: Figure) -> None:
        spans = self.explanation.spans
        span_axes, cumulative_axes, spectrogram_axes = figure.subplots(3, sharex=True, height_ratios=[3, 2, 3])
        boundaries = np.array([*(span.start for span in spans), spans[-1].end])
        llrs = np.array([span.llr for span in spans])
        nats_per_second = llrs / np.diff(boundaries)
        span_axes.stairs(nats_per_second.clip(min=0), boundaries, fill=True, color=BLUE, label="For the speaker")
        span_axes.stairs(nats_per_second.clip(max=0), boundaries, fill=True, color=VERMILION, label="Against")
        span_axes.set_ylabel("Nats per second")
        figure.legend(loc="outside lower center", ncols=2)
        if self.explanation.has_phones and len(spans) <= _MAX_PHONE_LABELS:
            phones = [span for span in spans if span.label != UNLABELED]
            centers = [(span.start + span.end) / 2 for span in phones]
            phone_axis = span_axes.secondary_xaxis("top")
            phone_axis.set_xticks(centers, [truncate_label(span.label, 6) for span in phones])
            phone_axis.tick_params(labelsize=4.5, labelrotation=90, length=1.5)

        cumulative_axes.plot(boundaries, self.explanation.offset + np.append(0, llrs.cumsum()), color="black")
        cumulative_axes.axhline(0, color=GREY, linewidth=0.6)
        cumulative_axes.set_ylabel("Cumulative LLR")

        spectrogram, extent = self._compute_spectrogram(), (0, boundaries[-1], 0, self.sample_rate / 2000)
        min_level = spectrogram.max() - _DYNAMIC_RANGE
        spectrogram_axes.imshow(spectrogram, "Greys", aspect="auto", origin="lower", extent=extent, vmin=min_level)
        spectrogram_axes.set(xlabel="Time (s)", ylabel="Frequency (kHz)")
        spectrogram_axes.grid(False)

    def plan_figures(self) -> dict[str, FigurePlan]:
        return {"explanation": FigurePlan(self._draw_figure, (PAGE_WIDTH, 4.6), _CAPTION)}

    def _describe_strongest_interval(self) -> str:
        spans = self.explanation.spans
        span_count = max(round(_STRONGEST_INTERVAL_FRACTION * len(spans)), 1)
        sums = np.convolve([span.llr for span in spans], np.ones(span_count), "valid")
        first = int(sums.argmax())
        interval = f"{spans[first].start:.1f}–{spans[first + span_count - 1].end:.1f} s"
        return f"The interval with the most evidence for the speaker is {interval}, with {_format_llr(sums[first])}."

    def _add_phone_table(self, page: Page) -> None:
        rows = []
        for label, spans in self.explanation.group_by_label().items():
            seconds, llr = sum(span.end - span.start for span in spans), sum(span.llr for span in spans)
            rows.append((label, len(spans), f"{seconds:.2f}", _format_llr(llr)))
        page.add_heading("By phone")
        page.add_table(["Phone", "Instances", "Seconds", "Nats"], rows)

    def render_html(self, rendered: Mapping[str, RenderedFigure]) -> str:
        llr, offset = self.explanation.llr, self.explanation.offset
        page = Page("Contributions to the log-likelihood ratio", self.trial_name)
        page.add_paragraph(
            f"The log-likelihood ratio (LLR) is {_format_llr(llr)} nats, which favours "
            f"{'this' if llr > 0 else 'another'} speaker. It is the calibration offset, {_format_llr(offset)}, plus "
            f"{_format_llr(llr - offset)} from the speech. {self._describe_strongest_interval()}"
        )
        page.add_figure(rendered["explanation"], _CAPTION)
        page.add_heading("By subsystem")
        rows = [*self.explanation.sum_by_subsystem(), ("Offset", offset), ("LLR", llr)]
        page.add_table(["Subsystem", "Nats"], [(name, _format_llr(value)) for name, value in rows])
        if self.explanation.has_phones:
            self._add_phone_table(page)
        page.add_heading("Interpretation")
        page.add_paragraph(
            "A contribution is positive where the speech resembles the speaker more than impostors' speech does. The "
            "contributions apply to this trial only: they all depend on the recording's normalisation and duration, "
            "so removing a span would not change the LLR by exactly its contribution. One short span is weak evidence."
        )
        return page.to_html()
