"""A dataclass field whose value is computed when it is first read."""

from collections.abc import Callable
from dataclasses import MISSING
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class OnDemand(Generic[Value]):
    """The field takes its value, or a function without arguments that computes it.

    Saving and `dataclasses.replace` read every field, so they see only values. The function should be
    one that can be pickled.
    """

    def __init__(self, default: Any = MISSING) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:  # this is how `dataclass` asks for the default
            default: Value = self._default
            return default
        given = vars(instance)[self._name]
        value: Value = given() if callable(given) else given
        vars(instance)[self._name] = value
        return value

    def __set__(self, instance: object, given: Value | Callable[[], Value]) -> None:
        vars(instance)[self._name] = given
