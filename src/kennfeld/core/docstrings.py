"""The descriptions of settings, which stand once: in their class's docstring."""

import inspect
import re
from typing import Any

_ENTRY = re.compile(r"^    (\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)


def attribute_descriptions(kind: type) -> dict[str, str]:
    """The entries under `Attributes:` of a class and its bases, each on one line."""
    found = {}
    for base in reversed(kind.__mro__):
        after_heading = inspect.cleandoc(base.__doc__ or "").partition("Attributes:\n")[2]
        for name, text in _ENTRY.findall(after_heading.split("\n\n")[0]):
            found[name] = " ".join(text.split())
    return found


def describe_properties(properties: dict[str, Any], kind: type) -> None:
    """Give the properties of a JSON schema the descriptions that this class has for them."""
    for name, description in attribute_descriptions(kind).items():
        if name in properties:
            properties[name] = properties[name] | {"description": description}
