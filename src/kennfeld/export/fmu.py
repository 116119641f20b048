"""A co-simulation FMU around the C code, for FMI 2.0 or 3.0."""

import hashlib
import io
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kennfeld.core.errors import KennfeldError
from kennfeld.export.c.files import c_code, render
from kennfeld.export.functions import Function
from kennfeld.export.precision import Program

_SYSTEMS = {"win32": ("win", "windows", "dll"), "darwin": ("darwin", "darwin", "dylib")}


class Variable(NamedTuple):
    name: str
    unit: str
    causality: str
    start: float
    description: str


def fmu_bytes(program: Program, name: str, fmi: int) -> tuple[bytes, str]:
    """The FMU of a program in double, and a note if it has no binary."""
    code, variables = c_code(program, name).files, _variables(program.function)
    sources = {file: code[file] for file in (f"{name}.h", f"{name}.c")}
    digest = hashlib.sha256(repr((sources, variables)).encode()).digest()
    shared = {"fmi": fmi, "token": f"{{{uuid.UUID(bytes=digest[:16])}}}"}
    sources[f"{name}_fmu.c"] = render(
        "fmu.c", program, name, **shared, starts=[v.start for v in variables[:-1]]
    )
    if fmi == 3:
        sources["buildDescription.xml"] = render("buildDescription.xml", program, name)
    units = [unit for unit in dict.fromkeys(variable.unit for variable in variables) if unit]
    about = {"variables": variables, "units": units, "description": _plain(program.function.description)}
    members = {
        "modelDescription.xml": render("modelDescription.xml", program, name, **shared, **about).encode()
    }
    members |= {f"sources/{file}": text.encode() for file, text in sources.items()}
    note = "No C compiler was found, so the FMU holds only sources. Set CC, or compile it on import."
    if compiler := next(
        filter(None, map(shutil.which, (os.environ.get("CC") or "cc", "gcc", "clang"))), None
    ):
        members[_binary_path(name, fmi)], note = _compiled(compiler, sources, name), ""
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue(), note


def _variables(function: Function) -> list[Variable]:
    """In the order of their value references."""
    found = [
        Variable(
            c.name,
            c.unit,
            "input",
            float(low + high) / 2,
            f"{low:g} to {high:g}" if np.isfinite(low) else "NaN for none",
        )
        for c, low, high in zip(function.inputs, function.low, function.high, strict=True)
    ]
    found += [Variable(channel.name, channel.unit, "output", 0.0, "") for channel in function.outputs]
    found.append(
        Variable("status", "", "output", 0.0, "0: valid; 1: an input is out of range; 2: one is not finite")
    )
    found += [
        Variable(f"start_{channel.name}", channel.unit, "parameter", float(value), "")
        for channel, value in zip(function.start_channels, function.probe_start, strict=False)
    ]
    names = ["time"]
    for variable in found:
        names.append(_plain(variable.name))
        while names.count(names[-1]) > 1:
            names[-1] += "_"
    found = [v._replace(name=name, unit=_plain(v.unit)) for v, name in zip(found, names[1:], strict=True)]
    return [*found, Variable("time", "s", "independent", 0.0, "")]


def _plain(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(character if character.isprintable() else " " for character in text)


def _binary_path(name: str, fmi: int) -> str:
    short, long, ending = _SYSTEMS.get(sys.platform, ("linux", "linux", "so"))
    machine = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine())
    return f"binaries/{f'{short}64' if fmi == 2 else f'{machine}-{long}'}/{name}.{ending}"


def _compiled(compiler: str, sources: dict[str, str], name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(text, "utf-8")
        flags = "-std=c99", "-O2", "-shared", "-fPIC"
        line = [compiler, *flags, f"{name}_fmu.c", "-o", "binary.out", "-lm"]
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise KennfeldError(
                f"{compiler} could not compile the FMU; set CC to another:\n{done.stderr[-2000:]}"
            )
        return Path(folder, "binary.out").read_bytes()
