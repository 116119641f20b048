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
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kennfeld.core.errors import KennfeldError
from kennfeld.export.c.files import c_code, render
from kennfeld.export.precision import Program
from kennfeld.models.protocol import ModelFunction

# By `sys.platform`: the system's name in FMI 2, that in FMI 3, and the ending of a shared library.
_SYSTEMS = {
    "win32": ("win", "windows", "dll"),
    "darwin": ("darwin", "darwin", "dylib"),
    "linux": ("linux", "linux", "so"),
}
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}
_STATUS_TEXT = "0: valid; 1: an input is out of range; 2: one is not finite"
_NO_COMPILER = "No C compiler was found, so the FMU holds only sources. Set CC, or compile it on import."


@dataclass(frozen=True, kw_only=True)
class FmuVariable:
    """An entry of `ModelVariables` in the model description."""

    name: str
    unit: str = ""
    causality: str
    start: float = 0.0
    description: str = ""


def fmu_bytes(program: Program, name: str, fmi: int) -> tuple[bytes, str]:
    """The FMU of a program in double, and a note if it has no binary."""
    code = c_code(program, name).files
    sources = {file: code[file] for file in (f"{name}.h", f"{name}.c")}
    variables = _variables(program.function)
    # The token ties the description to the binary, and is the same whenever the model is.
    digest = hashlib.sha256(repr((sources, variables)).encode()).digest()
    context = {
        "fmi": fmi,
        "token": f"{{{uuid.UUID(bytes=digest[:16])}}}",
        "variables": variables,
        "starts": [variable.start for variable in variables if variable.causality != "independent"],
        "units": list(dict.fromkeys(variable.unit for variable in variables if variable.unit)),
        "description": _printable(program.function.description),
    }
    sources[f"{name}_fmu.c"] = render("fmu.c", program, name, context)
    if fmi == 3:
        sources["buildDescription.xml"] = render("buildDescription.xml", program, name, context)

    members = {"modelDescription.xml": render("modelDescription.xml", program, name, context).encode()}
    members |= {f"sources/{file}": text.encode() for file, text in sources.items()}
    compiler = _find_compiler()
    if compiler is None:
        return _zipped(members), _NO_COMPILER
    members[_binary_path(name, fmi)] = _compiled(compiler, sources, name)
    return _zipped(members), ""


def _variables(function: ModelFunction) -> list[FmuVariable]:
    """In the order of their value references: inputs, outputs, status, start values and time."""
    variables = []
    for channel, low, high in zip(function.inputs, function.low, function.high, strict=True):
        description = f"{low:g} to {high:g}" if np.isfinite(low) else "NaN for none"
        middle = float(low + high) / 2
        variables.append(
            FmuVariable(
                name=channel.name, unit=channel.unit, causality="input", start=middle, description=description
            )
        )
    for channel in function.outputs:
        variables.append(FmuVariable(name=channel.name, unit=channel.unit, causality="output"))
    variables.append(FmuVariable(name="status", causality="output", description=_STATUS_TEXT))
    for channel, value in zip(function.start_channels, function.probe_start, strict=False):
        name = f"start_{channel.name}"
        variables.append(FmuVariable(name=name, unit=channel.unit, causality="parameter", start=float(value)))
    time = FmuVariable(name="time", unit="s", causality="independent")
    return [*_with_valid_names(variables, reserved=time.name), time]


def _with_valid_names(variables: list[FmuVariable], reserved: str) -> list[FmuVariable]:
    """Printable names that differ from each other, and from the reserved one."""
    taken = {reserved}
    valid = []
    for variable in variables:
        name = _printable(variable.name)
        while name in taken:
            name += "_"
        taken.add(name)
        valid.append(replace(variable, name=name, unit=_printable(variable.unit)))
    return valid


def _printable(text: str) -> str:
    """XML cannot hold control characters, even escaped."""
    return "".join(character if character.isprintable() else " " for character in text)


def _zipped(members: dict[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for member, content in members.items():
            archive.writestr(zipfile.ZipInfo(member), content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def _binary_path(name: str, fmi: int) -> str:
    fmi2_system, fmi3_system, ending = _SYSTEMS.get(sys.platform, _SYSTEMS["linux"])
    if fmi == 2:
        return f"binaries/{fmi2_system}64/{name}.{ending}"
    machine = _MACHINES.get(platform.machine().lower(), platform.machine())
    return f"binaries/{machine}-{fmi3_system}/{name}.{ending}"


def _find_compiler() -> str | None:
    for command in (os.environ.get("CC") or "cc", "gcc", "clang"):
        path = shutil.which(command)
        if path:
            return path
    return None


def _compiled(compiler: str, sources: dict[str, str], name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(text, "utf-8")
        line = [compiler, "-std=c99", "-O2", "-shared", "-fPIC", f"{name}_fmu.c", "-o", "binary.out", "-lm"]
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode:
            raise KennfeldError(
                f"{compiler} could not compile the FMU; set CC to another:\n{done.stderr[-2000:]}"
            )
        return Path(folder, "binary.out").read_bytes()
