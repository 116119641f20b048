"""Errors that a user can cause. Each message gives the place, the value and the remedy."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MOST_LISTED = 12


class KennfeldError(Exception):
    """Base of the errors that are shown without a traceback."""

    exit_code = 2


class InputError(KennfeldError, ValueError):
    """A file, setting or expression is wrong."""


class InfeasibleError(KennfeldError):
    """The limits cannot be met."""

    exit_code = 3


def suggestion(name: str, known: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or the choices."""
    by_folded = {option.casefold(): option for option in known}
    twins = [option for option in by_folded if option.startswith(f"{name.casefold()} #")]
    if close := twins or get_close_matches(name.casefold(), by_folded, n=1):
        return "did you mean " + " or ".join(f'"{by_folded[option]}"' for option in close) + "?"
    if not by_folded:
        return "there are none"
    return "choose from " + listing(f'"{option}"' for option in by_folded.values())


def listing(items: Iterable[object]) -> str:
    """Items joined by commas, cut short when there are many."""
    words = [str(item) for item in items]
    rest = len(words) - _MOST_LISTED
    return ", ".join(words[:_MOST_LISTED]) + (f" and {rest} more" if rest > 0 else "")


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put `place` in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
