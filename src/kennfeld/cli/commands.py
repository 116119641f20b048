"""The commands. Each imports what it needs when it runs, so that `--help` answers at once."""

import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, CycloptsError, Parameter

from kennfeld.core.compiled import keep_compiled_code
from kennfeld.core.errors import InfeasibleError, KennfeldError, listing
from kennfeld.core.garbage import collect_rarely
from kennfeld.core.progress import Progress
from kennfeld.core.version import __version__

# Exit codes.
_DONE = 0
_DIFFERENT = 1
_BAD_INPUT = 2
_INTERRUPTED = 130

app = App(
    name="kennfeld",
    help="Model-based engine calibration: from bench data to validated models and audited ECU maps.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@Parameter(name="*")
@dataclass(frozen=True)
class Reading:
    """How to read a table.

    Args:
        sheet: The worksheet, where several hold something.
        missing_values: A cell that means "not measured", such as -9999. May be repeated.
        decimal: The decimal sign, where the file does not show it.
        header_row: The row that holds the names, where it is not found.
        delimiter: The character between the cells, where it is not found.
        encoding: The code page of a text file, such as cp1250, where it is not found.
        day_first: Read 01/02/2025 as 1 February. It is needed only where the dates do not show it.
        channels: Load only this channel, and the clock. May be repeated.
        dbc: The database that decodes a CAN log.
        step: Give a row every so many seconds.
        time: The log's clock, if it is not named like one.
    """

    sheet: str | None = None
    missing_values: tuple[str, ...] = ()
    decimal: Literal[".", ","] | None = None
    header_row: Annotated[int | None, Parameter(validator=lambda _, row: _require_positive(row))] = None
    delimiter: Literal[",", ";", "\t", "|", " "] | None = None
    encoding: str | None = None
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    channels: tuple[str, ...] = ()
    dbc: Path | None = None
    step: float | None = None
    time: str | None = None


def _require_positive(row: int | None) -> None:
    if row is not None and row < 1:
        raise ValueError("Rows are numbered from 1.")


@app.command(sort_key=0)
def demo(
    name: str = "si-maps",
    /,
    *,
    out: Path | None = None,
    names: Annotated[bool, Parameter(name="--list")] = False,
    verbose: bool = False,
) -> None:
    """Copy a bundled study into a folder and run it.

    Args:
        name: Which demo.
        out: The folder. Default: kennfeld-demo/NAME.
        names: Only list the demos.
        verbose: Show each stage, and the steps of long solves.
    """
    from kennfeld.cli.terminal import say
    from kennfeld.study.demo import copy_demo, demo_titles

    if names:
        say("\n".join(f"{known:20}{title}" for known, title in demo_titles().items()))
        return
    for study, folder in copy_demo(name, out or Path("kennfeld-demo", name)):
        run(study, out=folder, verbose=verbose)


@app.command(sort_key=1)
def inspect(
    file: Path,
    /,
    *,
    reading: Reading = Reading(),
    a2l: Annotated[Path | None, Parameter(name="--a2l")] = None,
) -> None:
    """Print a file's rows, channels, units, ranges and missing counts as they were read.

    Args:
        file: A table or a log; or an ECU dataset, whose labels are printed.
        a2l: The A2L file that describes the dataset, which may then be Intel HEX or S-records too.
    """
    from kennfeld.cli.terminal import progress_bars, show_data, show_labels
    from kennfeld.formats import read, read_calibration
    from kennfeld.formats.registry import is_dataset_file

    if a2l or is_dataset_file(file):
        show_labels(read_calibration(file, a2l=a2l, encoding=reading.encoding))
        return
    with progress_bars():
        data = read(file, **asdict(reading))
    show_data(data)


@app.command(sort_key=2)
def init(file: Path, /, *, out: Path = Path("study.toml"), reading: Reading = Reading()) -> None:
    """Write a commented starting study for a data file.

    Args:
        file: The measurements.
        out: The study file to write.
    """
    from kennfeld.cli.terminal import progress_bars, say
    from kennfeld.study.starter import write_starter

    with progress_bars():
        write_starter(file, out, **asdict(reading))
    say(f"Wrote {out}. Check its inputs and outputs, then pass it to `kennfeld run`.")


@app.command(sort_key=3)
def run(
    study: Path, /, *, out: Path | None = None, scheduler: str | None = None, verbose: bool = False
) -> None:
    """Run every stage whose section is in the study file.

    Args:
        study: The TOML file.
        out: The run folder. Default: STUDY-run, beside the study.
        scheduler: The address of a Dask scheduler, for candidates, folds and simulator runs.
        verbose: Show each stage, and the steps of long solves.
    """
    from kennfeld.cli.terminal import show_result
    from kennfeld.study import runner

    with _running_study(verbose=verbose) as progress:
        result = runner.run(study, out, scheduler=scheduler, progress=progress)
    show_result(result)


@app.command(sort_key=4)
def export(
    model: Path,
    /,
    *,
    to: tuple[Literal["c", "onnx", "fmu"], ...],
    out: Path,
    precision: Literal["float", "double"] = "float",
    float_only: bool = False,
    prefix: str | None = None,
    fmi: Literal[2, 3] = 2,
    distil: Literal["mlp", "tables"] | None = None,
    rom_bytes: int | None = None,
    a2l: Annotated[Path | None, Parameter(name="--a2l")] = None,
    encoding: str | None = None,
    verbose: bool = False,
) -> None:
    """Write a saved model, or the maps of a dataset, as C, ONNX or an FMU.

    Args:
        model: A model.kfm, or a DCM, CDFX or xlsx file.
        to: The format. May be repeated.
        out: The folder.
        precision: The type of the inputs and outputs in C and ONNX.
        float_only: Use no double, not even inside, and refuse if that loses accuracy.
        prefix: The name of the files, and the beginning of every name in the C. Default: model, or maps.
        fmi: The version of an FMU.
        distil: Export a small model that imitates this one.
        rom_bytes: The most that its constants may take. Default: 4096.
        a2l: The A2L file that describes the dataset, which may then be Intel HEX or S-records too.
        encoding: The code page of a DCM or CDFX file, such as cp1250; needed only where it is not found.
        verbose: Show each stage, and the steps of long solves.
    """
    from kennfeld.cli.terminal import progress_bars, say, show_kept, show_table
    from kennfeld.export import Export
    from kennfeld.report.page import ReportTable
    from kennfeld.report.sections.export import export_section
    from kennfeld.study.stages.export import export_file, is_dataset

    if prefix is None:
        prefix = "maps" if is_dataset(model) else "model"
    distilling: Any = _given({"into": distil, "rom_bytes": rom_bytes})
    settings = Export(
        to=to, precision=precision, float_only=float_only, prefix=prefix, fmi=fmi, distil=distilling or None
    )
    with progress_bars(verbose=verbose) as progress:
        exported, kept = export_file(model, out, settings, progress, a2l=a2l, encoding=encoding)
    section = export_section([exported])
    say(f"Wrote into {out}:", "bold")
    for block in section.blocks:
        if isinstance(block, ReportTable):
            show_table(block)
    for caution in section.cautions:
        say(f"Note: {caution}", "yellow")
    show_kept(kept)


@app.command(sort_key=4)
def predict(model: Path, file: Path, /, *, out: Path, reading: Reading = Reading()) -> None:
    """Write a saved model's predictions for the rows of a file.

    Args:
        model: A model.kfm.
        file: A file like those that the model was fitted on.
        out: The CSV file to write.
    """
    from kennfeld.cli.terminal import progress_bars, say
    from kennfeld.study.predictions import INSIDE, predict_file

    with progress_bars():
        table, notes = predict_file(model, file, out, **asdict(reading))
    say(f"Wrote {out}: {int(table[INSIDE].sum()):,} of {len(table):,} rows lie inside the measured region.")
    for note in notes:
        say(f"{note}.")


@app.command(sort_key=5)
def suggest(
    study: Path,
    /,
    *,
    count: int | None = None,
    rounds: int | None = None,
    out: Path | None = None,
    verbose: bool = False,
) -> None:
    """Run a study, and write the runs that would improve its maps most into suggested.csv.

    Args:
        study: The TOML file. It needs a [calibrate] section.
        count: The runs of one batch. Default: that of [suggest], or 20.
        rounds: How many batches [simulate] first runs by itself. Default: that of [suggest], or 3.
        out: The run folder. Default: STUDY-run, beside the study.
        verbose: Show each stage, and the steps of long solves.
    """
    from kennfeld.cli.terminal import show_result
    from kennfeld.study import runner

    with _running_study(verbose=verbose) as progress:
        result = runner.run_and_suggest(study, out, count=count, rounds=rounds, progress=progress)
    show_result(result)


@app.command(sort_key=6)
def evaluate(study: Path, /, *datasets: Path, out: Path | None = None, verbose: bool = False) -> int:
    """Audit existing ECU datasets against a study, side by side. Exits with 3 if one fails the audit.

    Args:
        study: The TOML file. It needs a [calibrate] section.
        datasets: One or more. The others are compared with the first.
        out: The folder for evaluation.html and evaluation.json. Default: STUDY-evaluation, beside the study.
        verbose: Show each stage.
    """
    from kennfeld.cli.terminal import show_result
    from kennfeld.study import evaluation

    with _running_study(verbose=verbose) as progress:
        result = evaluation.evaluate(study, datasets, out, progress=progress)
    show_result(result)
    return InfeasibleError.exit_code if result.failure else _DONE


@app.command(sort_key=6)
def diff(
    before: Path,
    after: Path,
    /,
    *,
    tolerance: float = 0,
    out: Path | None = None,
    exit_code: bool = False,
    a2l: Annotated[Path | None, Parameter(name="--a2l")] = None,
    encoding: str | None = None,
) -> int:
    """Print the labels that differ between two ECU datasets.

    Args:
        before: A DCM, CDFX or xlsx file.
        after: Another, in any of these formats.
        tolerance: Values that differ by no more than this count as equal.
        out: Also write diff.html into this folder, with the cells' differences as tables and plots.
        exit_code: Exit with 1 if any label differs, as git diff does.
        a2l: The A2L file that describes both, which may then be Intel HEX or S-records too.
        encoding: The code page of a DCM or CDFX file, such as cp1250; needed only where it is not found.
    """
    from kennfeld.cli.terminal import say, show_kept
    from kennfeld.formats import compare_calibrations, read_calibration

    old = read_calibration(before, a2l=a2l, encoding=encoding)
    new = read_calibration(after, a2l=a2l, encoding=encoding)
    differences = compare_calibrations(old, new, tolerance=tolerance)
    for difference in differences:
        say(f"{difference.status:8}{difference.label}: {difference.summary}")
    say(f"{len(differences)} of {len({*old.parameters, *new.parameters})} labels differ.")
    unread = dict.fromkeys(old.unread + new.unread)
    if unread:
        say(f"Note: {len(unread)} of them cannot be read, and were not compared: {listing(unread)}", "yellow")
    if out:
        from kennfeld.study.evaluation import DIFF_PAGE, write_diff

        show_kept(write_diff(old, new, differences, out))
        say(f"Wrote {out / DIFF_PAGE}.")
    return _DIFFERENT if exit_code and differences else _DONE


@app.command(sort_key=7)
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
    missing_values: tuple[str, ...] = (),
    decimal: Literal[".", ","] | None = None,
) -> None:
    """Work out IMEP, heat release and burn angles from cylinder pressure.

    Args:
        traces: A table with a column of crank angles and one for each cycle, or a folder of such tables.
        bore: The cylinder's diameter in mm.
        stroke: The piston's travel in mm.
        rod: The connecting rod's length in mm.
        compression_ratio: The geometric compression ratio.
        out: The folder for the tables and the plots.
        points: A table of operating points, whose column "file" names their traces.
        speed: The engine speed in rpm. It improves the estimate of wall heat.
        motored: Motored cycles, from which the TDC offset is found.
        tdc_offset: The recorded angle of firing top dead centre in degrees, in place of --motored.
        peg: auto, polytropic, none, or the absolute pressure in bar at the end of intake.
        cutoff_order: The low-pass filter's cut-off in cycles per revolution; 0 for none. Default: 120.
        closed: The first and last angle of the heat release. Default: -90 115.
        wiebe: Also fit Wiebe functions to each cycle.
        angle: The column of angles. Default: the first.
        channels: A column of pressure. May be repeated.
        unit: The unit of the pressure, where the file states none.
        sheet: The worksheet, where several hold something.
        missing_values: A cell that means "not measured", such as -9999. May be repeated.
        decimal: The decimal sign, where the file does not show it.
    """
    from kennfeld.cli.terminal import progress_bars, show_result
    from kennfeld.study.stages.pressure import PressureSection
    from kennfeld.study.traces import analyse_traces

    keys = {
        "traces": str(traces),
        "cylinder": {
            "bore_mm": bore,
            "stroke_mm": stroke,
            "rod_mm": rod,
            "compression_ratio": compression_ratio,
        },
        "speed_rpm": speed,
        "motored": str(motored) if motored else None,
        "tdc_offset_deg": tdc_offset,
        "peg": peg,
        "cutoff_order": cutoff_order,
        "closed_deg": closed,
        "wiebe": wiebe,
        "angle": angle,
        "channels": channels,
        "unit": unit,
        "sheet": sheet,
        "missing_values": missing_values,
        "decimal": decimal,
    }
    with progress_bars() as progress:
        result = analyse_traces(PressureSection(**_given(keys)), points, out, progress)
    show_result(result)


@app.command(sort_key=8)
def serve(
    folder: Path = Path(), /, *, port: int = 0, host: str = "127.0.0.1", no_browser: bool = False
) -> None:
    """Open the workbench: a whole calibration in the browser.

    Args:
        folder: The only folder whose studies and data it can reach.
        port: The port to listen on. Default: any that is free.
        host: The address to listen on. Any but the default lets other machines connect, unencrypted.
        no_browser: Only print the address.
    """
    from kennfeld.cli.terminal import say
    from kennfeld.workbench import server

    def announce(address: str) -> None:
        say(f"The workbench is at {address}\nCtrl-C stops it.")

    server.serve(folder, host, port, announce, browse=not no_browser and sys.stdout.isatty())


@contextmanager
def _running_study(*, verbose: bool) -> Iterator[Progress]:
    """Show the progress of a study. If it is interrupted, tell what became of its results."""
    from kennfeld.cli.terminal import progress_bars

    try:
        with progress_bars(verbose=verbose) as progress:
            yield progress
    except KeyboardInterrupt:
        raise KeyboardInterrupt("Earlier results are untouched, and finished stages are kept.") from None


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the options that were left out, so that their settings keep their defaults."""
    return {key: value for key, value in options.items() if value is not None}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Returns 0 when done, 2 for bad input, 3 if the limits are not met.

    `diff --exit-code` returns 1 if the datasets differ.
    """
    keep_compiled_code()
    collect_rarely()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that simulators are stopped too
    try:
        code = app(arguments, exit_on_error=False)
    except CycloptsError:
        return _BAD_INPUT
    except KennfeldError as error:
        from kennfeld.cli.terminal import complain

        complain(str(error))
        return error.exit_code
    except UnicodeEncodeError as error:
        name = ascii(error.object[max(error.start - 20, 0) : error.end + 20])
        sys.stderr.write(f"{name} does not fit the locale's encoding; rename it, or set PYTHONUTF8=1\n")
        return _BAD_INPUT
    except KeyboardInterrupt as interrupt:
        sys.stderr.write(f"Stopped. {interrupt}".rstrip() + "\n")
        return _INTERRUPTED
    return int(code or _DONE)
