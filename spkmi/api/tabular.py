"""The base class of results that are tables, which shows them as text, as HTML in a notebook, and as a DataFrame."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from spkmi.errors import InputError

if TYPE_CHECKING:
    import pandas

_MAX_DISPLAYED_ROWS = 20


def _format_html_row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


class TabularResult:
    __slots__ = ()

    def _get_columns(self) -> Mapping[str, Sequence[Any] | NDArray[Any]]:
        """Return the columns by header. The first holds the row names."""
        raise NotImplementedError

    def to_frame(self) -> pandas.DataFrame:
        """Return a pandas DataFrame with a row for each feature or group, indexed by its name."""
        try:
            import pandas
        except ImportError:
            raise InputError("to_frame() requires pandas. Run pip install pandas.") from None
        columns = self._get_columns()
        return pandas.DataFrame(columns).set_index(next(iter(columns)))

    def _format_rows(self) -> list[list[str]]:
        """Return the header and the first rows as text, with a last row that counts any omitted ones."""
        columns = self._get_columns()
        rows = list(zip(*columns.values(), strict=True))
        lines = [list(columns)]
        for row in rows[:_MAX_DISPLAYED_ROWS]:
            lines.append([f"{cell:z.3f}" if isinstance(cell, float) else str(cell) for cell in row])
        if len(rows) > _MAX_DISPLAYED_ROWS:
            lines.append([f"… {len(rows) - _MAX_DISPLAYED_ROWS} more", *[""] * (len(columns) - 1)])
        return lines

    def __repr__(self) -> str:
        rows = self._format_rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map(str.rjust, row, widths, strict=True)).rstrip() for row in rows)

    def _repr_html_(self) -> str:
        header, *rows = self._format_rows()
        body = "".join(_format_html_row("td", row) for row in rows)
        return f"<table><thead>{_format_html_row('th', header)}</thead><tbody>{body}</tbody></table>"
