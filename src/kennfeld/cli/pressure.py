"""The `combustion` command."""

from pathlib import Path


def combustion(
    traces: Path,
    /,
    *,
    bore: float,
    stroke: float,
    rod: float,
    compression_ratio: float,
    out: Path = Path("combustion"),
    points: Path | None = None,
    speed: float | None = None,
    motored: Path | None = None,
    tdc_offset: float | None = None,
    peg: str = "auto",
    cutoff_order: float | None = None,
    closed: tuple[float, float] | None = None,
    wiebe: bool = False,
    angle: str | None = None,
    channels: tuple[str, ...] = (),
    unit: str = "bar",
    sheet: str | None = None,
) -> None:
    """Work out IMEP, heat release and burn angles from cylinder pressure.

    Args:
        traces: A table with a column of crank angles and one for each cycle, or a folder of such tables.
        bore: In mm.
        stroke: In mm.
        rod: The connecting rod's length in mm.
        compression_ratio: The geometric one.
        out: The folder for the tables and the plots.
        points: A table of operating points, whose column "file" names their traces.
        speed: In rpm; it improves the estimate of wall heat.
        motored: Motored cycles, from which the TDC offset is found.
        tdc_offset: Or the recorded angle of firing top dead centre, in degrees.
        peg: auto, polytropic, none, or the absolute pressure in bar at the end of intake.
        cutoff_order: Of the low-pass filter, in cycles a revolution; 0 for none. Default: 120.
        closed: The first and last angle of the heat release. Default: -90 115.
        wiebe: Also fit Wiebe functions to each cycle.
        angle: The column of angles. Default: the first.
        channels: A column of pressure. May be repeated.
        unit: Of the pressure, where the file states none.
        sheet: The worksheet, where several hold something.
    """
    from kennfeld.cli.terminal import progress_bars, show_result
    from kennfeld.study.pressure import analyse_files

    given = {
        "cylinder": {
            "bore_mm": bore,
            "stroke_mm": stroke,
            "rod_mm": rod,
            "compression_ratio": compression_ratio,
        },
        "speed_rpm": speed,
        "motored": motored and str(motored),
        "tdc_offset_deg": tdc_offset,
        "peg": peg,
        "cutoff_order": cutoff_order,
        "closed_deg": closed,
        "wiebe": wiebe,
        "angle": angle,
        "channels": channels,
        "unit": unit,
        "sheet": sheet,
    }
    with progress_bars() as progress:
        stated = {key: value for key, value in given.items() if value is not None}
        result = analyse_files(traces, out, points, progress, **stated)
    show_result(result)
