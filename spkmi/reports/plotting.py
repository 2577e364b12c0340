"""The style and rendering of all figures: sized for a paper, and legible in greyscale and to colour-blind readers."""

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

# Figure widths in inches.
COLUMN_WIDTH = 3.5
PAGE_WIDTH = 7.0
# Okabe and Ito's palette.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY = "#6b6b6b"

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "text.parse_math": False,  # a $ in a user's feature name is not TeX
}


def truncate_label(text: str, max_length: int = 44) -> str:
    """Replace the middle of `text` by an ellipsis if it is longer than `max_length`."""
    return text if len(text) <= max_length else f"{text[: max_length // 2]}…{text[-(max_length // 2 - 1) :]}"


class FigurePlan(NamedTuple):
    draw: Callable[[Figure], None]
    size: tuple[float, float]  # width and height in inches
    caption: str


class RenderedFigure(NamedTuple):
    png: bytes
    pdf: bytes
    width: float  # inches


def render_figure(plan: FigurePlan, source: str) -> RenderedFigure:
    """Draw `plan` as PNG and PDF. The data's name, `source`, is printed on it, so that a copied figure keeps it."""
    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(plan.size, layout="constrained")
        figure.suptitle(source, x=0.99, ha="right", fontsize=6.5, color=GREY)
        plan.draw(figure)
        figure.savefig(png, format="png", dpi=300, pil_kwargs={"compress_level": 3})
        figure.set_layout_engine("none")
        figure.savefig(pdf, format="pdf", dpi=300, metadata={"CreationDate": None})
    return RenderedFigure(png.getvalue(), pdf.getvalue(), plan.size[0])
