"""Writing a model or maps as C, ONNX or an FMU."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from kennfeld.core.errors import InputError
from kennfeld.core.files import PathLike, write_atomically
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.export.c_files import c_code
from kennfeld.export.distilling import AddedError, Distil, distil
from kennfeld.export.fmu import fmu_bytes
from kennfeld.export.functions import functions_of
from kennfeld.export.onnx_file import onnx_files
from kennfeld.export.precision import Precision, prepare

Format = Literal["c", "onnx", "fmu"]


def _identifier(prefix: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,30}", prefix):
        raise InputError("give up to 31 letters, digits and _, beginning with a letter")
    return prefix


class Export(Settings):
    """The formats, and how to write them. The same class is the `[export]` section.

    Attributes:
        precision: Of the interface of C and ONNX. An FMU is always in double.
        prefix: The name of the files, and the beginning of every name that the C declares.
        fmi: The version of an FMU.
        distil: Export a small model that imitates this one.
    """

    to: Annotated[
        tuple[Format, ...],
        BeforeValidator(lambda to: [to] if isinstance(to, str) else to),
        Field(min_length=1),
    ] = ("c",)
    precision: Precision = "float"
    prefix: Annotated[str, AfterValidator(_identifier)] = "model"
    fmi: Literal[2, 3] = 2
    distil: Distil | None = None


@dataclass(frozen=True)
class Part:
    """One function in one format.

    Attributes:
        error: Its largest deviation from Python on the test rows, as a share of an output's range.
        rom_bytes: Of C, the constants; `ram_bytes` is its stack and state.
    """

    files: tuple[str, ...]
    precision: Precision
    error: float
    note: str
    rom_bytes: int | None = None
    ram_bytes: int | None = None


@dataclass(frozen=True, eq=False)
class Exported:
    """Files by name, what they hold, and the error that distilling added to each output."""

    files: dict[str, bytes]
    parts: tuple[Part, ...]
    added: dict[str, AddedError]

    def write(self, folder: PathLike) -> list[Path]:
        """Put the files into this folder."""
        for name, content in self.files.items():
            write_atomically(Path(folder, name), content)
        return [Path(folder, name) for name in self.files]


def export(subject: Any, settings: Export | None = None, *, progress: Progress = silent) -> Exported:
    """Trace a model or maps, check the result against Python, and make the files.

    Example:
        >>> export(model, Export(to=["c", "onnx"], prefix="torque")).write("generated")  # doctest: +SKIP
    """
    settings, added = settings or Export(), {}
    if settings.distil:
        small = distil(subject, settings.distil, precision=settings.precision, progress=progress)
        subject, added = small.model, small.errors
    tasks = [(function, to) for function in functions_of(subject) for to in dict.fromkeys(settings.to)]
    files, parts, programs = dict[str, bytes](), [], {}
    for done, (function, to) in enumerate(tasks):
        progress("Exporting", done, len(tasks))
        precision: Precision = "double" if to == "fmu" else settings.precision
        if (key := (function, precision)) not in programs:
            programs[key] = prepare(function, precision)
        program, name = programs[key], settings.prefix + function.ending
        note, sizes = program.note, list[int]()
        if to == "c":
            code = c_code(program, name)
            made = {file: text.encode() for file, text in code.files.items()}
            sizes = [code.constant_bytes, code.stack_bytes + code.state_bytes]
        elif to == "onnx":
            made = onnx_files(program, name)
        else:
            content, note = fmu_bytes(program, name, settings.fmi)
            made = {f"{name}.fmu": content}
        files |= made
        parts.append(Part(tuple(made), precision, program.error, note, *sizes))
    progress("Exporting", len(tasks), len(tasks))
    return Exported(files, tuple(parts), added)
