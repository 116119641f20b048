"""Tables for a notebook."""

from collections.abc import Iterable, Sequence
from html import escape
from itertools import islice

MAX_ROWS = 12
MAX_COLUMNS = 40


def html_table(
    caption: str, header: Sequence[object], rows: Iterable[Sequence[object]], max_rows: int = MAX_ROWS
) -> str:
    """The first rows and columns. All text is escaped."""
    first_rows = list(islice(rows, max_rows + 1))
    lines = [_html_row("th", header)]
    lines += [_html_row("td", row) for row in first_rows[:max_rows]]
    if len(first_rows) > max_rows:
        lines.append(_html_row("td", ["…"]))
    return f"<table><caption>{escape(caption)}</caption>{''.join(lines)}</table>"


def _html_row(tag: str, values: Sequence[object]) -> str:
    texts = [_text(value) for value in values[:MAX_COLUMNS]]
    if len(values) > MAX_COLUMNS:
        texts.append("…")
    cells = "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
    return f"<tr>{cells}</tr>"


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
