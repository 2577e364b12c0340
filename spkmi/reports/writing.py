"""The output files of a report: report.html, its figures and results.json."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from spkmi.reports.plotting import FigurePlan, RenderedFigure, render_figure
from spkmi.runtime.logging import show_progress
from spkmi.runtime.output import Output
from spkmi.storage.versioned_json import RESULTS_FILE


class Report(Protocol):
    def plan_figures(self) -> Mapping[str, FigurePlan]: ...

    def render_html(self, rendered: Mapping[str, RenderedFigure]) -> str: ...


def write_results(output: Output, corpus: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """Write `rows` to results.json, each labelled with `corpus`."""
    labeled_rows = [{**row, "corpus": corpus} for row in rows]
    output.stage(RESULTS_FILE).write_text(json.dumps(labeled_rows, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def write_report(output: Output, report: Report, corpus: str) -> Path:
    """Write the page and figures of `report`, labelled with `corpus`. Return the page's path."""
    plans = show_progress(list(report.plan_figures().items()), "figures")
    rendered = {name: render_figure(plan, corpus) for name, plan in plans}
    for name, figure in rendered.items():
        output.stage(f"figures/{name}.png").write_bytes(figure.png)
        output.stage(f"figures/{name}.pdf").write_bytes(figure.pdf)
    output.stage("report.html").write_text(report.render_html(rendered), encoding="utf-8", errors="replace")
    return output.directory / "report.html"
