"""Names for places that take only ASCII."""

import unicodedata

_SPELT = str.maketrans(
    {
        "ä": "ae",
        "ö": "oe",
        "ü": "ue",
        "Ä": "Ae",
        "Ö": "Oe",
        "Ü": "Ue",
        "ß": "ss",
        "°": "deg",
        "µ": "u",
        "‰": "permille",
    }
)


def in_ascii(text: str) -> str:
    """The text as an engineer would spell it without special letters."""
    return "".join(map(_letter, text.translate(_SPELT)))


def _letter(character: str) -> str:
    """Without its accent; a Greek letter by its name; anything else by its number."""
    name = unicodedata.name(character, "")
    if name.startswith("GREEK") and " LETTER " in name:
        letter = name.split(" LETTER ")[1].split(" WITH ")[0].replace("LAMDA", "LAMBDA")
        return letter.title() if "CAPITAL" in name else letter.lower()
    without_accent = unicodedata.normalize("NFKD", character).encode("ascii", "ignore").decode()
    return without_accent or f"U+{ord(character):04X}"
