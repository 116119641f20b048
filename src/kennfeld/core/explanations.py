"""Why settings were refused, in one sentence that names the key and the value."""

import json
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

_LONGEST_QUOTE = 70
_SHOULD_BE = {
    "tuple_type": "should be a list in square brackets",
    "dict_type": "should be a table of names and values",
    "model_type": "should be a table of settings",
    "string_type": "should be text in quotes",
    "float_parsing": "should be a number, with a point as the decimal sign",
    "too_short": "should hold at least {min_length}",
    "too_long": "should hold at most {max_length}",
}


def explain(refusal: ValidationError, document: dict[str, Any]) -> str:
    """The first fault. Where a value may take several forms, the one that it came closest to."""
    errors = refusal.errors()
    first = _keys(errors[0], document)
    rivals = [error for error in errors if _keys(error, document)[: len(first)] == first]
    error = max(rivals, key=lambda e: (not e["type"].endswith("_type"), len(_keys(e, document))))
    names = [key for key in _keys(error, document) if isinstance(key, str)]
    given = error["input"]
    if error["type"] == "missing" and isinstance(given, dict):
        place = f"[{'.'.join(names)}]" if names else "it"
        return f'{place} lacks "{error["loc"][-1]}"; add it'
    if error["type"] == "missing":
        cause = "has too few items"
    elif error["type"] in _SHOULD_BE:
        cause = _SHOULD_BE[error["type"]].format_map(error.get("ctx", {}))
    else:
        cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if isinstance(given, dict):
        return f"[{'.'.join(names)}]: {cause}" if names else cause
    table = f"[{'.'.join(names[:-1])}] " if len(names) > 1 else ""
    value = shortened(json.dumps(given, ensure_ascii=False, default=str))
    return f"{table}{names[-1]} = {value}: {cause}"


def _keys(error: ErrorDetails, document: Any) -> list[str | int]:
    """The error's path through the document, without the names that pydantic gives to forms of a value."""
    keys = []
    for key in error["loc"]:
        if key in (document if isinstance(document, dict) else ()) or (
            isinstance(document, list) and key in range(len(document))
        ):
            keys.append(key)
            document = document[key]
    return keys


def shortened(text: str) -> str:
    """The text, cut to a length that a message can quote."""
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
