"""Writes reference.md from the source: `python docs/make_reference.py`."""

import inspect
import json
import re
import types
import typing
from pathlib import Path

from pydantic import BaseModel

import kennfeld as kf
from kennfeld.models.registry import model_kinds
from kennfeld.study.schema import Study

WORDS = {str: "text", float: "number", int: "whole number", bool: "true or false", Path: "text"}
PACKAGES = (
    "formats",
    "design",
    "engines",
    "models",
    "calibrate",
    "combustion",
    "thermal",
    "export",
    "solvers",
    "physics",
)


def cell(text):
    return " ".join(text.split()).replace("|", "\\|")


def summary(thing):
    return cell((inspect.getdoc(thing) or "").split("\n\n")[0])


def attributes(kind):
    """The entries under `Attributes:` of a class and its bases."""
    found = {}
    for base in reversed(kind.__mro__):
        section = inspect.cleandoc(base.__doc__ or "").partition("Attributes:\n")[2].split("\n\n")[0]
        found |= {
            name: cell(text)
            for name, text in re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", section, re.MULTILINE)
        }
    return found


def described(annotation, tables):
    """A type in words. The tables that it refers to are added to `tables`."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is typing.Annotated:
        is_object = type(parts[1]).__name__ == "InstanceOf"
        return "" if is_object else described(parts[0], tables)
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(filter(None, dict.fromkeys(described(part, tables) for part in parts)))
    if origin in (tuple, dict):
        return f"{'list' if origin is tuple else 'table'} of ({described(parts[-(origin is dict)], tables)})"
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        tables.setdefault(annotation)
        return f"[{annotation.__name__}](#{annotation.__name__.lower()})"
    return WORDS.get(annotation, "")


def keys(kind, tables):
    notes = attributes(kind)
    yield from (
        f"### {kind.__name__}",
        "",
        summary(kind),
        "",
        "| Key | Takes | Default | Meaning |",
        "|---|---|---|---|",
    )
    for name, field in kind.model_fields.items():
        if any(type(extra).__name__ == "InstanceOf" for extra in field.metadata):
            continue
        if takes := re.sub(r"\(([\w ]+)\)(?!\])", r"\1", described(field.annotation, tables)):
            usual = field.get_default(call_default_factory=True)
            is_plain = isinstance(usual, str | int | float | tuple) and usual not in ("", ())
            default = "required" if field.is_required() else f"`{json.dumps(usual)}`" if is_plain else ""
            yield f"| `{name}` | {cell(takes)} | {default} | {notes.get(name, '')} |"
    yield ""


def names(module):
    yield from (f"### `{module.__name__}`", "", "| Name | Does |", "|---|---|")
    for name in sorted(module.__all__):
        if inspect.isfunction(thing := getattr(module, name)):
            signature = inspect.signature(thing)
            shown = [p.replace(annotation=p.empty, default=p.empty) for p in signature.parameters.values()]
            yield f"| `{name}{inspect.Signature(shown)}` | {summary(thing)} |"
        elif inspect.isclass(thing):
            yield f"| `{name}` | {summary(thing)} |"
    yield ""


def reference():
    lines = [
        "# Reference",
        "",
        "Generated from the source by `docs/make_reference.py`. `help()` on any name gives its whole text.",
        "",
        "## The study file",
        "",
        "Beside `inputs` and `outputs`, `[model]` takes the keys of its `kind`: "
        + ", ".join(f"[{kind.__name__}](#{kind.__name__.lower()})" for kind in model_kinds().values())
        + ".",
        "",
    ]
    tables, done = {Study: None}, 0
    while done < len(tables):
        lines += keys(list(tables)[done], tables)
        tables |= dict.fromkeys(model_kinds().values())
        done += 1
    lines += ["## Python", "", *names(kf), *(line for name in PACKAGES for line in names(getattr(kf, name)))]
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8", newline="\n")
