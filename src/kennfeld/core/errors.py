"""Errors that a user can cause. Each gives the place, the value and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

MAX_LISTED = 12
MAX_QUOTED_CHARACTERS = 70


class KennfeldError(Exception):
    """Base of the errors that are shown without a traceback. The message is `place: problem; remedy`.

    Code that reacts to an error reads its fields, never its message.

    Args:
        problem: What is wrong. It quotes the value, if there is one.
        place: Where: a file with its row and channel, or a setting. Empty if it is not known.
        value: The value at fault, as it was given; None if there is no single one.
        remedy: What the user can do about it.

    Example:
        >>> error = InputError('"n.a." is not a number', place="row 14", value="n.a.", remedy="correct it")
        >>> print(error)
        row 14: "n.a." is not a number; correct it
        >>> error.value
        'n.a.'
    """

    exit_code = 2

    def __init__(self, problem: str, *, place: str = "", value: object = None, remedy: str = "") -> None:
        message = problem
        if place:
            message = f"{place}: {message}"
        if remedy:
            message = f"{message}; {remedy}"
        super().__init__(message)
        self.problem = problem
        self.place = place
        self.value = value
        self.remedy = remedy


class InputError(KennfeldError, ValueError):
    """A file, setting or formula is wrong. It has the fields of `KennfeldError`.

    Example:
        >>> import kennfeld as kf
        >>> try:
        ...     kf.Dataset({"torque [Nm]": [80, "n.a."]}, source="bench.csv").numbers("torque")
        ... except kf.InputError as error:
        ...     error.place, error.value, error.remedy
        ('bench.csv, row 2, "torque"', 'n.a.', 'correct it, or make it NaN')
    """


class InfeasibleError(KennfeldError):
    """The limits cannot be met. It has the fields of `KennfeldError`, and a command ends with its code.

    Example:
        >>> InfeasibleError("no setting meets NOx <= 1", remedy="relax the limit").exit_code
        3
    """

    exit_code = 3


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of the place of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        whole_place = f"{place}: {error.place}" if error.place else place
        raise InputError(error.problem, place=whole_place, value=error.value, remedy=error.remedy) from None


def suggestion(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or the choices."""
    by_folded = {option.casefold(): option for option in known}
    if not by_folded:
        return "there are none"
    # Columns that shared a name in their file are called `name #1`, `name #2` and so on.
    numbered = [option for option in by_folded if option.startswith(f"{name.casefold()} #")]
    close = numbered or get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        return "did you mean " + " or ".join(f'"{by_folded[option]}"' for option in close) + "?"
    return "choose from " + listing(f'"{option}"' for option in by_folded.values())


def listing(items: Iterable[object]) -> str:
    """Items joined by commas, cut short when there are many."""
    words = [str(item) for item in items]
    shown = ", ".join(words[:MAX_LISTED])
    if len(words) <= MAX_LISTED:
        return shown
    return f"{shown} and {len(words) - MAX_LISTED} more"


def shortened(text: str) -> str:
    """The text, cut to a length that a message can quote."""
    if len(text) <= MAX_QUOTED_CHARACTERS:
        return text
    return text[:MAX_QUOTED_CHARACTERS] + "…"
