"""A commented starting study for a data file."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import write_atomically
from kennfeld.core.formulas.expressions import as_operand
from kennfeld.core.timebase import has_clock
from kennfeld.formats.reading import read
from kennfeld.study.file_names import relative_name
from kennfeld.study.roles import guess_roles

_TO_BE_MAXIMISED = re.compile("torque|moment|power|leistung|mep|efficiency|wirkungsgrad")
_BREAKPOINTS = 8
_LOG_HINT = "## Each row counts as a steady point. For transients, use [logs] in place of [data]."


def write_starter(file: Path, out: Path, **options: Any) -> None:
    """Write a study that runs as it is, with the channels' roles guessed.

    `options` are arguments of `read`, and become keys of `[data]`.
    """
    if out.exists():
        raise InputError(f"{out} exists already", remedy="delete it, or choose another --out")
    data = read(file, **options)
    inputs, outputs = guess_roles(data)
    if options.get("dbc"):
        options["dbc"] = relative_to_study(Path(options["dbc"]), out)

    lines = [f"title = {_toml(file.stem)}", "seed = 0", ""]
    if has_clock(data):
        lines.append(_LOG_HINT)
    lines += _data_lines(relative_to_study(file, out), options, inputs[0])
    lines += _model_lines(inputs, outputs)
    if len(inputs) > 1:
        lines += _calibration_lines(starting_calibration(data, inputs, outputs))
    write_atomically(out, "\n".join([*lines, ""]).encode())


def starting_calibration(data: Dataset, inputs: list[str], outputs: list[str]) -> dict[str, Any]:
    """A `[calibrate]` section that runs: the first inputs are its axes, and the others its maps."""
    axis_count = min(2, len(inputs) - 1)
    axes = {name: starting_breakpoints(data, name) for name in inputs[:axis_count]}
    maps = {name: {"resolution": _resolution(_levels(data, name))} for name in inputs[axis_count:]}
    sense = "maximize" if _TO_BE_MAXIMISED.search(outputs[0].casefold()) else "minimize"
    limits = []
    if outputs[-1] in data:
        limits.append(f"{as_operand(outputs[-1])} <= {np.nanpercentile(data[outputs[-1]], 90):.3g}")
    return {
        sense: as_operand(outputs[0]),
        "limits": limits,
        "confidence": 0.9,
        "axes": axes,
        "maps": maps,
    }


def starting_breakpoints(data: Dataset, name: str) -> list[float]:
    """Evenly spaced within the measured range, and rounded to the second digit of their spacing."""
    levels = _levels(data, name)
    even = np.linspace(levels[0], levels[-1], _BREAKPOINTS + 2)[1:-1]
    spacing = even[1] - even[0]
    decimals = 1 - int(np.floor(np.log10(spacing or 1)))
    rounded: list[float] = even.round(decimals).tolist()
    return rounded


def _resolution(levels: Floats) -> float:
    """The largest power of ten that is at most a hundredth of the range."""
    exponent = np.floor(np.log10(np.ptp(levels) / 100 or 1))
    return float(f"1e{exponent:.0f}")


def _data_lines(file: str, options: dict[str, Any], example: str) -> list[str]:
    return [
        "[data]",
        f"file = {_toml(file)}   # relative to this file",
        *(f"{key} = {_toml(value)}" for key, value in options.items() if value or value is False),
        '# exclude = [{ rows = [14], reason = "misfire" }]',
        f"# keep = [{_toml(f'{as_operand(example)} > 0')}]   # conditions that a row must meet",
        f"# steady = {{ band = {{ {_toml(example)} = 1 }}, duration = 10 }}   # a log's settled windows",
        "",
        "# [channels]   # short names, other units and derived channels",
        f"# short_name = {_toml(example)}",
    ]


def _model_lines(inputs: list[str], outputs: list[str]) -> list[str]:
    return [
        "",
        "[model]",
        'kind = "auto"',
        "# Check both lists: they are guessed. Inputs are what the bench sets.",
        f"inputs = {_toml(inputs)}",
        f"outputs = {_toml(outputs)}",
    ]


def _calibration_lines(section: dict[str, Any]) -> list[str]:
    """The section as comments."""
    lines = ["[calibrate]"]
    lines += [f"{key} = {_toml(value)}" for key, value in section.items() if key not in ("axes", "maps")]
    lines.append("[calibrate.axes]   # first x, then y")
    lines += [f"{_toml(name)} = {_toml(points)}" for name, points in section["axes"].items()]
    for name, table in section["maps"].items():
        lines.append(f"[calibrate.maps.{_toml(name)}]")
        lines.append(f"resolution = {table['resolution']:g}   # the ECU's step")
    hint = "## For ECU maps, remove one # from the lines below and set your own objective, limits and axes."
    return ["", hint, *(f"# {line}" for line in lines)]


def relative_to_study(file: Path, study: Path) -> str:
    """The name by which this study finds the file."""
    return relative_name(file, study.resolve().parent)


def _levels(data: Dataset, name: str) -> Floats:
    return np.unique(data[name][~np.isnan(data[name])])


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
