"""An engine's constants to and from TOML."""

import json
import tomllib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

from pydantic import ValidationError

from kennfeld.core.errors import InputError, suggestion
from kennfeld.engines.virtual.constants import Diesel, EngineConstants, SparkIgnition

BUNDLED = ("si", "lpg", "diesel", "v12")
_KINDS: dict[str, type[EngineConstants]] = {"spark-ignition": SparkIgnition, "diesel": Diesel}


def read_bundled(name: str) -> bytes:
    """The file of one of the `BUNDLED` engines."""
    return (files("kennfeld.engines.virtual") / "bundled" / f"{name}.toml").read_bytes()


def parse(content: bytes) -> EngineConstants:
    """The constants in a TOML file."""
    try:
        return validate(tomllib.loads(content.decode("utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"not valid TOML in UTF-8 ({error})", remedy="correct it") from None


def validate(document: dict[str, Any]) -> EngineConstants:
    """The constants in a parsed file, or an error that names each wrong key."""
    kind = str(document.get("kind", ""))
    if kind not in _KINDS:
        raise InputError(f'kind = "{kind}" is not a kind of engine', remedy=suggestion(kind, _KINDS))
    try:
        return _KINDS[kind].model_validate(document)
    except ValidationError as error:
        raise InputError("\n".join(_describe(fault) for fault in error.errors())) from None


def _describe(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors, as `key = value: what is wrong`."""
    place = ".".join(str(part) for part in fault["loc"] if part not in ("range", "fixed"))
    if not isinstance(fault["input"], dict):
        place += f" = {fault['input']!r}"
    message: str = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "missing":
        message = "is missing; add it"
    if not place:
        return message
    return f"{place}: {message}"


def render(constants: EngineConstants) -> str:
    """TOML that `parse` reads back to the same constants."""
    document = constants.model_dump(exclude_none=True)
    tables = {name: table for name, table in document.items() if isinstance(table, dict)}
    lines = [f"{key} = {_toml_value(value)}" for key, value in document.items() if key not in tables]
    for name, table in tables.items():
        lines += ["", f"[{name}]"]
        lines += [f"{key} = {_toml_value(value)}" for key, value in table.items()]
    return "\n".join(lines) + "\n"


def _toml_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml_value(entry)}" for key, entry in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
