"""An engine's constants to and from TOML."""

import json
import tomllib
from typing import Any

from pydantic import ValidationError

from kennfeld.core.errors import InputError, suggestion
from kennfeld.engines.virtual.constants import Constants, Diesel, SparkIgnition

_KINDS: dict[str, type[Constants]] = {"spark-ignition": SparkIgnition, "diesel": Diesel}


def parse(content: bytes) -> Constants:
    """The constants in a TOML file."""
    try:
        return validate(tomllib.loads(content.decode("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not valid TOML in UTF-8 ({error}); correct it") from None


def validate(document: dict[str, Any]) -> Constants:
    """The constants in a parsed file, or an error that names each wrong key."""
    kind = str(document.get("kind", ""))
    if kind not in _KINDS:
        raise InputError(f'kind = "{kind}" is not a kind of engine; {suggestion(kind, _KINDS)}')
    try:
        return _KINDS[kind].model_validate(document)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            place = ".".join(str(part) for part in fault["loc"] if part not in ("range", "fixed"))
            value = "" if isinstance(fault["input"], dict) else f" = {fault['input']!r}"
            message = "is missing; add it" if fault["type"] == "missing" else fault["msg"]
            faults.append(f"{place}{value}: {message.removeprefix('Value error, ')}".removeprefix(": "))
        raise InputError("\n".join(faults)) from None


def render(constants: Constants) -> str:
    """TOML that `parse` reads back to the same constants."""
    document = constants.model_dump(exclude_none=True)
    tables = {name: table for name, table in document.items() if isinstance(table, dict)}
    lines = [f"{key} = {_value(value)}" for key, value in document.items() if key not in tables]
    for name, table in tables.items():
        lines += ["", f"[{name}]", *(f"{key} = {_value(value)}" for key, value in table.items())]
    return "\n".join(lines) + "\n"


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_value(entry)}" for key, entry in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
