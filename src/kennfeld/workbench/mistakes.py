"""What is wrong or still missing in a study, key by key.

A study is put together one change at a time, so most of its states are unfinished. Only a value that
could never be right for its key is refused.
"""

from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from kennfeld.core.settings import settings_errors
from kennfeld.study.schema import Study


@dataclass(frozen=True)
class Mistake:
    """One reason why a study cannot be run.

    Attributes:
        path: The keys that lead to the value or the table at fault.
        is_unfinished: Can it be cured by other keys, or by adding to this one?
    """

    path: tuple[str | int, ...]
    message: str
    is_unfinished: bool


def mistakes_in(content: dict[str, Any]) -> list[Mistake]:
    """Those that show without reading any file."""
    try:
        Study.model_validate(content)
    except ValidationError as refusal:
        return [
            Mistake(path=path, message=str(error), is_unfinished=error.value in (None, [], ""))
            for path, error in settings_errors(refusal, content)
        ]
    return []
