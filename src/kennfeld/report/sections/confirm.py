"""The report on `[confirm]`: the model's predictions beside new measurements."""

import numpy as np

from kennfeld.calibrate.verify.confirmation import Confirmation, in_words
from kennfeld.report.page import ReportTable, Row, Section, Text, Tile, Verdict, count, numbered_rows


def confirmation_section(confirmation: Confirmation) -> Section:
    """Predicted beside measured at each bench point."""
    points = confirmation.points
    table = _error_table(confirmation)
    values = len(table.rows)
    confirmed = values - len(table.flagged)
    sentence = f"{confirmed} of {count(values, 'value')} in {points.source} are within their tolerance."
    if confirmation.breaches:
        sentence += f" As measured, {in_words(confirmation.breaches)}."

    cautions = []
    if not confirmation.inside.all():
        rows = numbered_rows(points.rows[~confirmation.inside])
        cautions.append(f"The confirmation leaves the measured region in {rows}.")
    if confirmation.fitted.any():
        rows = numbered_rows(points.rows[confirmation.fitted])
        cautions.append(f"The model was fitted at the settings of confirmation {rows}.")

    verdict = None
    if not confirmation.passed:
        headline = "The bench does not confirm the model"
        if confirmation.failure:
            headline += ": nothing was optimised"
        verdict = Verdict("bad", headline, confirmation.failure or sentence)
    tile = Tile(f"{confirmed} of {values}", "bench values confirmed")
    return Section("Confirmation", [Text(sentence), table], verdict=verdict, tiles=[tile], cautions=cautions)


def _error_table(confirmation: Confirmation) -> ReportTable:
    """A row for each measured value. An error beyond its tolerance is shaded."""
    points = confirmation.points
    x = points.matrix(points.names).tolist()
    header = ["Row", "Response", "Measured", "Predicted", "Error", "Tolerance"]
    header += [channel.header for channel, _ in points.items()]
    rows: list[Row] = []
    flagged = set()
    for check in confirmation.checks.values():
        unit = "%" if check.tolerance.is_relative else check.channel.unit
        tolerance = f"{check.tolerance.size:g} {unit}"
        for at in np.flatnonzero(np.isfinite(check.measured)):
            if check.missed[at]:
                flagged.add((len(rows), header.index("Error")))
            values = [check.measured[at], check.predicted[at], check.errors[at]]
            rows.append([points.rows[at], check.channel.header, *values, tolerance, *x[at]])
    return ReportTable(header, rows, frozenset(flagged))
