"""A builder of self-contained HTML pages. It takes plain text, and escapes all of it."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from spkmi.reports.plotting import COLUMN_WIDTH, RenderedFigure

_CSS = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: #fff; max-width: 60rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { font-size: 1.6rem; margin-bottom: .2rem } h2 { font-size: 1.2rem; margin-top: 2.2rem; break-after: avoid }
.source { color: #555; margin-top: 0; font-size: 1.1rem }
.table { overflow-x: auto }
table { border-collapse: collapse; margin: 1rem 0; font-size: .9rem; font-variant-numeric: tabular-nums;
        border-block: 2px solid #1c1c1c }
th, td { padding: .25rem .8rem; text-align: left; vertical-align: top }
th { vertical-align: bottom; border-bottom: 1px solid #1c1c1c }
tbody tr:nth-child(even) { background: #f5f5f5 } tr { break-inside: avoid }
.number { text-align: right } td.number { white-space: nowrap }
figure { display: inline-block; vertical-align: top; box-sizing: border-box; width: 100%; margin: 1rem 0;
         padding: 0 .6rem; break-inside: avoid }
@media (min-width: 40rem) { figure.column { width: 50% } }
img { width: 100% } figcaption { font-size: .85rem; color: #444 }
"""


def format_number(value: float | None, format_spec: str = ".2f") -> str:
    """Format `value` with a true minus sign, omitted if it rounds to 0. None becomes a dash."""
    return "–" if value is None else format(value, format_spec.replace(".", "z.")).replace("-", "−")


def _format_row(tag: str, cells: Sequence[object], text_columns: int) -> str:
    """Format `cells` as `tag` elements of a table row. Those after the first `text_columns` are aligned as numbers."""
    attributes = ["" if column < text_columns else ' class="number"' for column in range(len(cells))]
    elements = (f"<{tag}{attributes[column]}>{escape(str(cell))}</{tag}>" for column, cell in enumerate(cells))
    return f"\n<tr>{''.join(elements)}</tr>"


class Page:
    def __init__(self, title: str, source: str) -> None:
        self._title = f"{title}: {source}"
        self._elements = [f'<h1>{escape(title)}</h1><p class="source">{escape(source)}</p>']
        self._figure_count = 0

    def add_heading(self, text: str) -> None:
        self._elements.append(f"\n<h2>{escape(text)}</h2>")

    def add_paragraph(self, text: str) -> None:
        self._elements.append(f"\n<p>{escape(text)}</p>")

    def add_code(self, lines: Iterable[str]) -> None:
        self._elements.append(f"\n<pre>{escape('\n'.join(lines))}</pre>")

    def add_table(self, header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
        """Add a table of `rows` under `header`. The columns after the first `text_columns` hold numbers."""
        head = _format_row("th", header, text_columns)
        body = "".join(_format_row("td", row, text_columns) for row in rows)
        self._elements.append(f'\n<div class="table"><table><thead>{head}</thead><tbody>{body}</table></div>')

    def add_figure(self, figure: RenderedFigure, caption: str) -> None:
        self._figure_count += 1
        self._elements.append(
            f'<figure class="{"column" if figure.width <= COLUMN_WIDTH else "page"}">'
            f'<img alt="{escape(caption)}" src="data:image/png;base64,{b64encode(figure.png).decode()}">'
            f"<figcaption><b>Figure {self._figure_count}.</b> {escape(caption)}</figcaption></figure>"
        )

    def to_html(self) -> str:
        return (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{escape(self._title)}</title><style>{_CSS}</style></head>\n"
            f"<body>{''.join(self._elements)}\n</body></html>\n"
        )
