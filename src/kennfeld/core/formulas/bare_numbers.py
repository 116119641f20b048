"""Finding the columns in whose unit a study has written bare numbers, such as the 1073 of `T <= 1073`."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel

from kennfeld.core.channels import ChannelSettings
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.conditions import Condition
from kennfeld.core.formulas.expressions import Expression, parse_limits
from kennfeld.core.formulas.parsing import further_calls

# The numbers under these keys are not in the unit of the channel that they stand beside.
_OTHER_NUMBERS = ("channels", "delay", "weights")


@dataclass(frozen=True)
class NumberUse:
    """A place where a bare number goes with a channel.

    Attributes:
        place: A formula in quotes, or a setting.
        is_zero: Its only number is 0, which means the same in most units.
    """

    name: str
    place: str
    is_zero: bool = False


def bare_numbers(
    study: BaseModel, entries: Mapping[str, ChannelSettings], is_column: Callable[[str], bool]
) -> list[NumberUse]:
    """The uses of bare numbers, traced back through `[channels]` to the files' columns.

    An entry that states a unit ends the trace, since the numbers are then in that unit.
    """
    settings = list(_settings(study, ""))
    uses = [use for path, value in settings for use in _uses(path, value)]
    uses += _uses_by_position(settings)
    for name, entry in reversed(list(entries.items())):
        own = [use for use in uses if use.name.casefold() == name.casefold()]
        uses = [use for use in uses if use not in own]
        source = entry.source or name
        operands: tuple[str, ...] = (source,)
        if not is_column(source):
            with suppress(InputError):  # [channels] reports it
                operands = Expression.parse(source, further_calls(source)).names
            uses += _uses_in_formula(source)
        if not entry.unit:
            uses += [replace(use, name=operand) for use in own for operand in operands]
    return uses


def _settings(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Every value that the study gives, at any depth, with the keys that lead to it."""
    yield path, value
    if isinstance(value, BaseModel):
        for key, part in value:
            if key in value.model_fields_set and key not in _OTHER_NUMBERS:
                yield from _settings(part, f"{path}.{key}".lstrip("."))
    elif isinstance(value, dict):
        for part in value.values():
            yield from _settings(part, path)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _settings(part, path)


def _uses(path: str, value: Any) -> list[NumberUse]:
    """The uses in a formula, or in a table by channel such as `fixed = { speed = 2000 }`."""
    if isinstance(value, str):
        return _uses_in_formula(value)
    if isinstance(value, dict):
        numeric = [name for name, part in value.items() if not isinstance(part, str)]
        return [NumberUse(str(name), path) for name in numeric if not getattr(value[name], "unit", "")]
    return []


def _uses_by_position(settings: list[tuple[str, Any]]) -> list[NumberUse]:
    """The uses that name no channel: one tolerance for all outputs, and the breakpoints of tables."""
    by_path = dict(reversed(settings))  # a list comes before its items, which have the same path
    inputs = by_path.get("model.inputs", ())
    outputs = by_path.get("model.outputs", ())
    uses = []
    for path, value in by_path.items():
        if path.endswith(".tolerance") and isinstance(value, float | int):
            uses += [NumberUse(name, path) for name in outputs]
        if path.startswith("model.") and path.endswith(".tables"):
            uses += [NumberUse(name, "model.tables") for name in (*inputs, *outputs)]
    return uses


def _uses_in_formula(text: str) -> list[NumberUse]:
    parts = [_without_times(part) for part in _parsed(text)]
    numbers = {number for part in parts for number in part.numbers}
    if not numbers:
        return []
    return [
        NumberUse(name, place=f'"{text}"', is_zero=numbers == {0}) for part in parts for name in part.names
    ]


def _without_times(formula: Expression) -> Expression:
    """The 0.5 of `delay(x, 0.5)` is in seconds, whatever the unit of x."""
    for function in ("delay", "lowpass"):
        formula = formula.with_calls(function, lambda signal=0.0, *_: signal)
    return formula


def _parsed(text: str) -> list[Expression]:
    """The text as a limit, a condition or a formula; nothing if it is none of these."""
    calls = further_calls(text)
    with suppress(InputError):
        return [limit.excess for limit in parse_limits(text, calls)]
    with suppress(InputError):
        return [side for side in Condition.parse(text, calls=calls).sides if isinstance(side, Expression)]
    with suppress(InputError):
        return [Expression.parse(text, calls)]
    return []
