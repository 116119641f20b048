"""A column of words, such as operating modes, as numbers."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Dataset
from kennfeld.core.errors import InputError, suggestion

MAX_CATEGORIES = 16


def _numbered(given: Any) -> Any:
    is_list = isinstance(given, list | tuple) and all(isinstance(name, str) for name in given)
    return {name: number for number, name in enumerate(given)} if is_list else given


def _distinct(categories: dict[str, float]) -> dict[str, float]:
    if len(set(categories.values())) < len(categories):
        raise InputError("two of them have the same value", remedy="give each its own")
    return categories


# The value of each word. A list of words stands for the values 0, 1 and so on.
Categories = Annotated[
    dict[str, float],
    BeforeValidator(_numbered),
    AfterValidator(_distinct),
    Field(min_length=2, max_length=MAX_CATEGORIES),
]


def category_values(data: Dataset, name: str, categories: Mapping[str, float]) -> Floats:
    """The value of each row's word, whatever its case; NaN for an empty cell. Numbers stay as they are.

    Example:
        >>> category_values(Dataset({"mode": ["Sport", "eco"]}), "mode", {"eco": 0, "sport": 1}).tolist()
        [1.0, 0.0]
    """
    if data.is_numeric(name):
        return data.numbers(name)
    by_word = {"": np.nan} | {word.casefold(): value for word, value in categories.items()}
    values = []
    for row, cell in zip(data.rows, data[name], strict=True):
        word = str(cell).strip()
        if word.casefold() not in by_word:
            raise InputError(
                f'"{word}" is not one of its categories',
                place=f'{data.source}, row {row}, "{name}"',
                value=word,
                remedy=suggestion(word, categories),
            )
        values.append(by_word[word.casefold()])
    return np.array(values, dtype=float)
