"""The base of every class that is both a Python argument list and a section of the study file."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from kennfeld.core.errors import InputError, suggestion
from kennfeld.core.explanations import explain


class Settings(BaseModel):
    """Frozen, keyword-only settings that refuse unknown keys with a spelling suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # so that type checkers go on deriving the signature from the fields

        def __init__(self, /, **given: Any) -> None:
            try:
                super().__init__(**given)
            except ValidationError as error:
                raise InputError(f"{type(self).__name__}: {explain(error, given)}") from None

        __init__.__pydantic_base_init__ = True  # nested settings are still checked as one document

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    raise ValueError(f'unknown key "{key}"; {suggestion(str(key), cls.model_fields)}')
        return given
