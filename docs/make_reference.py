"""Writes the generated pages of docs/reference from the source: `python docs/make_reference.py`.

The description of a key is its entry under `Attributes:` in the docstring of its class.
"""

import inspect
import json
import re
import types
import typing
from collections import deque
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

import kennfeld as kf
from kennfeld.cli.commands import Reading, app
from kennfeld.core.docstrings import attribute_descriptions
from kennfeld.formats.source import Source
from kennfeld.models.recipe import Recipe
from kennfeld.models.registry import model_kinds
from kennfeld.study.schema import Study
from kennfeld.study.stages.dynamic import DynamicModelSection
from kennfeld.study.stages.model import ModelSection
from kennfeld.study.stages.saved_model import SavedModelSection

FOLDER = Path(__file__).parent / "reference"
GENERATED = "<!-- Written by docs/make_reference.py. Edit the docstrings in the source, and run it again. -->"

TYPE_NAMES = {str: "text", float: "number", int: "integer", bool: "true or false", Path: "text"}
PACKAGES = (
    "formats",
    "design",
    "engines",
    "models",
    "calibrate",
    "combustion",
    "thermal",
    "dynamic",
    "export",
    "solvers",
    "physics",
)
SOURCE_HEADING = "Keys of every source"
MODEL_HEADINGS = {
    ModelSection: "`[model]`",
    Recipe: "`[model]` keys of every kind",
    SavedModelSection: "`[model]` from a file",
    DynamicModelSection: "`[model]` with logs",
}


@dataclass(frozen=True)
class Table:
    """A table of the study file.

    Attributes:
        settings: The class that checks it.
        path: The keys that lead to it. "NAME" stands for a key that the user chooses.
        heading: Its heading in the reference.
    """

    settings: type
    path: tuple[str, ...]
    heading: str


def cell(text):
    """The text as a cell of a Markdown table."""
    return " ".join(text.split()).replace("|", "\\|")


def summary(thing):
    """The first paragraph of a docstring."""
    return cell((inspect.getdoc(thing) or "").split("\n\n")[0])


def link(heading):
    anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
    return f"[{heading}](#{anchor})"


def descriptions(settings):
    """The entries under `Attributes:` of a class and its bases, by key."""
    return {"kind": "Selects this kind of model."} | attribute_descriptions(settings)


def is_python_only(metadata):
    """Does this mark an object, which no study file can hold?"""
    return any(type(extra).__name__ in ("InstanceOf", "SkipJsonSchema") for extra in metadata)


def is_settings(annotation):
    return inspect.isclass(annotation) and issubclass(annotation, BaseModel)


def nested_settings(annotation, path):
    """Each class of settings within a type, with the keys that lead to it."""
    origin = typing.get_origin(annotation)
    parts = typing.get_args(annotation)
    if is_settings(annotation):
        yield annotation, path
    elif origin is typing.Annotated:
        if not is_python_only(parts[1:]):
            yield from nested_settings(parts[0], path)
    elif origin is dict:
        yield from nested_settings(parts[1], (*path, "NAME"))
    else:
        for part in parts:
            yield from nested_settings(part, path)


def first_tables():
    """The study's sections. `[model]` has a table for each of its forms and for each kind of model."""
    # Kinds that this process has defined outside the package are left out.
    kinds = {name: kind for name, kind in model_kinds().items() if kind.__module__.startswith("kennfeld.")}
    tables = []
    for name, field in Study.model_fields.items():
        if name == "model":
            tables += [Table(form, ("model",), heading) for form, heading in MODEL_HEADINGS.items()]
            tables += [
                Table(kinds[kind], ("model",), f"`[model]` of kind `{kind}`") for kind in sorted(kinds)
            ]
            continue
        for settings, path in nested_settings(field.annotation, (name,)):
            tables.append(Table(settings, path, f"`[{'.'.join(path)}]`"))
        if name == "data":
            tables.append(Table(Source, ("data",), SOURCE_HEADING))
    return tables


def all_tables():
    """Every table, by its class. One that occurs in several places is named after its shortest path."""
    tables = {table.settings: table for table in first_tables()}
    waiting = deque(tables.values())
    while waiting:
        outer = waiting.popleft()
        for name, field in own_keys(outer.settings).items():
            for settings, path in nested_settings(field.annotation, (*outer.path, name)):
                if settings not in tables:
                    tables[settings] = Table(settings, path, f"`[{'.'.join(path)}]`")
                    waiting.append(tables[settings])
    return tables


def shared_base(settings):
    """The base class whose keys have a table of their own, so that they are listed once."""
    for base in (Source, Recipe):
        if issubclass(settings, base) and settings is not base:
            return base
    return None


def own_keys(settings):
    """The fields that a study file can set, without those that are just as in the shared base."""
    base = shared_base(settings)
    fields = {}
    for name, field in settings.model_fields.items():
        if is_python_only(field.metadata):
            continue
        if base and name in base.model_fields:
            inherited = base.model_fields[name]
            same_value = (field.annotation, default(field)) == (inherited.annotation, default(inherited))
            if same_value and descriptions(settings).get(name) == descriptions(base).get(name):
                continue
        fields[name] = field
    return fields


def type_in_words(annotation, tables):
    """What a key takes. It is empty for a value that only Python can give."""
    origin = typing.get_origin(annotation)
    parts = typing.get_args(annotation)
    if origin is typing.Annotated:
        return "" if is_python_only(parts[1:]) else type_in_words(parts[0], tables)
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(part)}`" for part in parts)
    if origin in (typing.Union, types.UnionType):
        forms = dict.fromkeys(type_in_words(part, tables) for part in parts)
        return " or ".join(form for form in forms if form)
    if origin is tuple:
        return f"list of {item_in_words(parts[0], tables)}"
    if origin is dict and parts[1] is typing.Any:
        return "table"
    if origin is dict:
        entry = item_in_words(parts[1], tables)
        return entry if is_settings(parts[1]) else f"{entry} by name"
    if annotation is Source:
        return "[source](#keys-of-every-source)"
    if is_settings(annotation):
        return link(tables[annotation].heading)
    return TYPE_NAMES.get(annotation, "")


def item_in_words(annotation, tables):
    """The type of the items of a list or a table."""
    words = type_in_words(annotation, tables)
    if words in ("number", "integer"):
        return f"{words}s"
    is_compound = any(word in words for word in (" or ", ", ", " by name"))
    return f"({words})" if is_compound else words


def default(field):
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, str | int | float | tuple) and value not in ("", ()):
        return f"`{json.dumps(value)}`"
    return ""


def key_rows(settings, names, tables):
    meanings = descriptions(settings)
    lines = ["| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
    for name in names:
        field = settings.model_fields[name]
        takes = type_in_words(field.annotation, tables)
        meaning = cell(meanings.get(name, ""))
        if takes:
            lines.append(f"| `{name}` | {cell(takes)} | {default(field)} | {meaning} |")
    return [*lines, ""]


def table_lines(table, level, tables):
    lines = [f"{'#' * level} {table.heading}", ""]
    if table.settings is Recipe:
        lines += ["Every kind of steady-state model takes these keys, unless its own table differs.", ""]
    else:
        lines += [summary(table.settings), ""]
    if shared_base(table.settings) is Source:
        lines += ["It also takes the [keys of every source](#keys-of-every-source).", ""]
    if table.settings is ModelSection:
        kinds = [other.heading for other in tables.values() if shared_base(other.settings) is Recipe]
        lines += ["The key `kind` selects the kind of model, which has further keys:", ""]
        lines += [*(f"- {link(heading)}" for heading in kinds), ""]
    return lines + key_rows(table.settings, own_keys(table.settings), tables)


def study_file_page():
    tables = all_tables()
    sections = {}
    for table in tables.values():
        sections.setdefault(table.path[0], []).append(table)

    lines = [
        GENERATED,
        "",
        "# The study file",
        "",
        "A study is a TOML file. `kennfeld run` runs every stage whose section is in it. File names are "
        "relative to the study file, and an unknown key is an error. In the headings below, `NAME` stands "
        "for a name that you choose. Values by name are a TOML table, such as `{ speed = 2000 }`. You can "
        "ignore the options that only [reproduce a paper](../explanations/published-methods.md).",
        "",
        "## Sections and top-level keys",
        "",
        *key_rows(Study, Study.model_fields, tables),
    ]
    for first, *nested in sections.values():
        lines += table_lines(first, 2, tables)
        for table in sorted(nested, key=lambda table: table.path):
            lines += table_lines(table, 3, tables)
    return "\n".join(lines)


def public_names(module):
    lines = [f"## `{module.__name__}`", "", "| Name | What it is or does |", "|---|---|"]
    for name in sorted(module.__all__):
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            parameters = inspect.signature(thing).parameters.values()
            bare = [each.replace(annotation=each.empty, default=each.empty) for each in parameters]
            lines.append(f"| `{name}{inspect.Signature(bare)}` | {summary(thing)} |")
        elif inspect.isclass(thing) and thing.__name__ != name:
            lines.append(f"| `{name}` | Another name for `{thing.__name__}`. |")
        elif inspect.isclass(thing):
            lines.append(f"| `{name}` | {summary(thing)} |")
    return [*lines, ""]


def python_page():
    lines = [
        GENERATED,
        "",
        "# Python names",
        "",
        "These are the public functions and classes. `help()` on any of them shows its arguments, and "
        "[Using Python](python.md) has examples. A class of settings takes the keys of its "
        "[section of the study file](study-file.md) as keyword arguments.",
        "",
        *public_names(kf),
    ]
    for package in PACKAGES:
        lines += public_names(getattr(kf, package))
    return "\n".join(lines)


def argument_row(argument):
    is_positional = argument.field_info.is_positional_only or argument.is_var_positional()
    if is_positional:
        names = [argument.field_info.name.upper()]
    else:
        names = [*argument.parameter.name, *(argument.parameter.negative or ())]
    spelt = ", ".join(f"`{name}`" for name in names)
    return f"| {spelt} | {cell(argument.parameter.help or '')} |"


def commands_page():
    lines = [
        GENERATED,
        "",
        "# Commands",
        "",
        "`kennfeld COMMAND --help` prints the same text. [Running a study](running.md#exit-codes) "
        "lists the exit codes.",
        "",
    ]
    header = ["| Argument | Meaning |", "|---|---|"]
    reading_rows = []
    for name in app:
        if name.startswith("-"):
            continue
        command = app[name]
        arguments = command.assemble_argument_collection(parse_docstring=True)
        own = [each for each in arguments if not each.keys and each.hint is not Reading]
        lines += [f"## `kennfeld {name}`", "", summary(command.default_command), ""]
        lines += [*header, *map(argument_row, own), ""]
        if any(each.hint is Reading for each in arguments):
            lines += ["It also takes the [options for reading a table](#options-for-reading-a-table).", ""]
            reading_rows = [argument_row(each) for each in arguments if each.keys]
    return "\n".join([*lines, "## Options for reading a table", "", *header, *reading_rows, ""])


def pages():
    """The text of each generated page, by its file."""
    return {
        FOLDER / "study-file.md": study_file_page(),
        FOLDER / "commands.md": commands_page(),
        FOLDER / "python-names.md": python_page(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
