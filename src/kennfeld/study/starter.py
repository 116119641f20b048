"""A commented starting study for a data file."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.files import write_atomically
from kennfeld.core.formulas.expressions import as_operand
from kennfeld.core.timebase import is_time_name
from kennfeld.formats.reading import read

_SET_BY_THE_BENCH = re.compile(
    r"speed|rpm|drehzahl|load|pedal|throttle|spark|ignition|timing|inject|\bsoi\b|rail|\begr\b|\bcam|valve"
    r"|\bopen|lambda|air fuel|\bafr\b|vane|\bvgt\b|altitude|blend"
)
_WANTED = re.compile("torque|moment|power|leistung|mep|efficiency")
_BOOKKEEPING = re.compile(r"(run|no|nr|id|index|point|time|date|column)\b")
_BREAKPOINTS = 8
_LOG_HINT = "## Each row counts as a steady point. For a drive's temperatures, use [logs] and [thermal]."


def write_starter(file: Path, out: Path, **options: Any) -> None:
    """Write a study that runs as it is, with the channels' roles guessed from their names."""
    if out.exists():
        raise InputError(f"{out} exists already; delete it, or choose another --out")
    data = read(file, **options)
    names = [name for name in data if data.is_numeric(name) and len(_levels(data, name)) > 1]
    names = [name for name in names if not _BOOKKEEPING.match(_words(name))]
    if len(names) < 2:
        raise InputError(
            f"{data.source} has fewer than two channels that vary; check it with `kennfeld inspect`"
        )
    inputs = [name for name in names if _SET_BY_THE_BENCH.search(_words(name))]
    inputs = inputs if 0 < len(inputs) < len(names) else names[:-1]
    outputs = [name for name in names if name not in inputs]
    options |= {"dbc": _relative(Path(options["dbc"]), out)} if options.get("dbc") else {}
    lines = [
        f"title = {_toml(file.stem)}",
        "seed = 0",
        "",
        *([_LOG_HINT] if any(map(is_time_name, data)) else []),
        "[data]",
        f"file = {_toml(_relative(file, out))}   # relative to this file",
        *(f"{key} = {_toml(value)}" for key, value in options.items() if value or value is False),
        '# exclude = [{ rows = [14], reason = "misfire" }]',
        f"# keep = [{_toml(f'{as_operand(names[0])} > 0')}]   # conditions that a row must meet",
        f"# steady = {{ band = {{ {_toml(names[0])} = 1 }}, duration = 10 }}   # a log's settled windows",
        "",
        "# [channels]   # short names, other units and derived channels",
        f"# short_name = {_toml(names[0])}",
        "",
        "[model]",
        'kind = "auto"',
        "# Check both lists: they are guessed from the names. Inputs are what the bench sets.",
        f"inputs = {_toml(inputs)}",
        f"outputs = {_toml(outputs)}",
        *_calibration(data, inputs, outputs),
    ]
    write_atomically(out, "\n".join([*lines, ""]).encode())


def _relative(file: Path, study: Path) -> str:
    here, there = study.resolve().parent, file.resolve()
    return (Path(os.path.relpath(there, here)) if here.anchor == there.anchor else there).as_posix()


def starting_calibration(data: Dataset, inputs: list[str], outputs: list[str]) -> dict[str, Any]:
    """A `[calibrate]` section that runs: the first inputs are its axes, and the others its maps."""
    axes, maps = {}, {}
    for name in inputs[: min(2, len(inputs) - 1)]:
        levels = _levels(data, name)
        even = np.linspace(levels[0], levels[-1], _BREAKPOINTS + 2)[1:-1]
        axes[name] = even.round(1 - int(np.floor(np.log10(even[1] - even[0] or 1)))).tolist()
    for name in inputs[len(axes) :]:
        maps[name] = {
            "resolution": float(f"1e{np.floor(np.log10(np.ptp(_levels(data, name)) / 100 or 1)):.0f}")
        }
    return {
        "maximize" if _WANTED.search(_words(outputs[0])) else "minimize": as_operand(outputs[0]),
        "limits": [f"{as_operand(outputs[-1])} <= {np.nanpercentile(data[outputs[-1]], 90):.3g}"],
        "confidence": 0.9,
        "axes": axes,
        "maps": maps,
    }


def _calibration(data: Dataset, inputs: list[str], outputs: list[str]) -> list[str]:
    if len(inputs) < 2:
        return []
    section = starting_calibration(data, inputs, outputs)
    axes, maps = section.pop("axes"), section.pop("maps")
    lines = [
        "For ECU maps, remove one # from the lines below and set your own objective, limits and axes.",
        "[calibrate]",
        *(f"{key} = {_toml(value)}" for key, value in section.items()),
        "[calibrate.axes]   # first x, then y",
        *(f"{_toml(name)} = {_toml(points)}" for name, points in axes.items()),
    ]
    for name, table in maps.items():
        lines += [
            f"[calibrate.maps.{_toml(name)}]",
            f"resolution = {table['resolution']:g}   # the ECU's step",
        ]
    return ["", f"## {lines[0]}", *(f"# {line}" for line in lines[1:])]


def _levels(data: Dataset, name: str) -> np.ndarray[Any, Any]:
    return np.unique(data[name][~np.isnan(data[name])])


def _words(name: str) -> str:
    return name.casefold().replace("_", " ")


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
