"""The report on the confirmation of a model at the bench."""

import numpy as np

from kennfeld.calibrate.confirmation import Confirmation, in_words
from kennfeld.core.errors import listing
from kennfeld.report.page import Block, Section, Table, Text, count


def confirmation_section(confirmation: Confirmation) -> Section:
    """Predicted beside measured at each bench point."""
    points, checks = confirmation.points, confirmation.checks.values()
    header = [
        "Row",
        "Response",
        "Measured",
        "Predicted",
        "Error",
        "Tolerance",
        *(c.header for c, _ in points.items()),
    ]
    rows: list[list[str | float]] = []
    flagged, x = set(), points.matrix(points.names).tolist()
    for check in checks:
        allowed = f"{check.tolerance.size:g} {'%' if check.tolerance.is_relative else check.channel.unit}"
        for at in np.flatnonzero(np.isfinite(check.measured)):
            flagged |= {(len(rows), 4)} if check.missed[at] else set()
            figures = check.measured[at], check.predicted[at], check.errors[at]
            rows.append([points.rows[at], check.channel.header, *figures, allowed, *x[at]])
    values = len(rows)
    sentence = (
        f"{values - len(flagged)} of {count(values, 'value')} in {points.source} are within their tolerance."
    )
    if confirmation.breaches:
        sentence += f" As measured, {in_words(confirmation.breaches)}."
    cautions = []
    if len(outside := points.rows[~confirmation.inside]):
        cautions.append(f"Confirmation row {listing(outside)} lies outside the measured region.")
    if confirmation.fitted.any():
        cautions.append(
            f"The model was fitted at the settings of confirmation row "
            f"{listing(points.rows[confirmation.fitted])}."
        )
    blocks: list[Block] = [
        Text(sentence),
        Table(header, rows, frozenset(flagged)),
    ]
    headline = "The bench does not confirm the model" + ": nothing was optimised" * bool(confirmation.failure)
    return Section(
        "Confirmation",
        blocks,
        None if confirmation.passed else ("bad", headline, confirmation.failure or sentence),
        tiles=[(f"{values - len(flagged)} of {values}", "bench values confirmed")],
        cautions=cautions,
    )
