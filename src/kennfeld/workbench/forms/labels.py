"""What the page calls a setting."""

from kennfeld.workbench.forms import hints


def label_and_unit(key: str, owner: str = "") -> tuple[str, str]:
    """Of this key of the class `owner`. An ending such as `_mm` is its unit."""
    ending = next((ending for ending in hints.UNITS if key.endswith(ending)), "")
    label = hints.LABELS.get(f"{owner}.{key}") or hints.LABELS.get(key) or in_words(key.removesuffix(ending))
    return label, hints.UNITS.get(ending, "")


def in_words(key: str) -> str:
    """A key or an option as the beginning of a sentence."""
    return key.replace("_", " ").capitalize()
