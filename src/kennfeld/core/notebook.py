"""Tables for a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

MOST_ROWS, _MOST_COLUMNS = 12, 40


def html_table(
    caption: str, header: Sequence[object], rows: Iterable[Sequence[object]], most: int = MOST_ROWS
) -> str:
    """The first rows and columns. All text is escaped."""

    def cells(tag: str, values: Sequence[object]) -> str:
        texts = (
            f"{value:.6g}" if isinstance(value, float) else str(value) for value in values[:_MOST_COLUMNS]
        )
        more = f"<{tag}>…</{tag}>" * (len(values) > _MOST_COLUMNS)
        return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}{more}</tr>"

    shown = list(islice(rows, most + 1))
    body = "".join(cells("td", row) for row in shown[:most]) + cells("td", ["…"]) * (len(shown) > most)
    return f"<table><caption>{escape(caption)}</caption>{cells('th', header)}{body}</table>"
