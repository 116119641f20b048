"""The base of every class that is both a Python argument list and a section of the study file."""

import inspect
import json
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    ValidationError,
    model_validator,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, ErrorDetails

from kennfeld.core.docstrings import describe_properties
from kennfeld.core.errors import InputError, located, shortened, suggestion

# Our words for those of pydantic's errors whose own messages speak of Python.
_CAUSES = {
    "missing": "has too few items",
    "tuple_type": "should be a list in square brackets",
    "dict_type": "should be a table of names and values",
    "model_type": "should be a table of settings",
    "string_type": "should be text in quotes",
    "float_parsing": "should be a number, with a point as the decimal sign",
    "too_short": "should hold at least {min_length}",
    "too_long": "should hold at most {max_length}",
}


def text_as_list(given: Any) -> Any:
    """A single text stands for a list of one."""
    return [given] if isinstance(given, str) else given


# A list of texts, of which a single one needs no brackets.
OneOrMoreTexts = Annotated[tuple[str, ...], BeforeValidator(text_as_list)]


class _SignatureOfFields:
    """What `help()` shows of a class of settings.

    Pydantic supplies this only once it has built the class's validator, which `defer_build` puts off.
    """

    def __get__(self, instance: BaseModel | None, owner: type[BaseModel]) -> inspect.Signature:
        if instance is not None:
            raise AttributeError("__signature__")
        parameters = []
        for name, field in owner.model_fields.items():
            parameter = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=field.annotation)
            if not field.is_required():
                parameter = parameter.replace(default=field.get_default(call_default_factory=True))
            parameters.append(parameter)
        return inspect.Signature(parameters, return_annotation=None)


class Settings(BaseModel):
    """Frozen, keyword-only settings that refuse unknown keys with a spelling suggestion."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # so that type checkers go on deriving the signature from the fields

        def __init__(self, /, **given: Any) -> None:
            """Takes the keywords of the class's signature, and raises InputError if one is wrong."""
            try:
                super().__init__(**given)
            except ValidationError as error:
                with located(type(self).__name__):
                    raise settings_error(error, given) from None

        __init__.__pydantic_base_init__ = True  # nested settings are still checked as one document

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        super().__pydantic_init_subclass__(**options)
        cls.__signature__ = _SignatureOfFields()  # type: ignore[assignment]

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        """Each key gets its description from the docstring."""
        schema = handler(core_schema)
        describe_properties(handler.resolve_ref_schema(schema).get("properties", {}), cls)
        return schema

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            for key in given:
                if key not in cls.model_fields:
                    remedy = suggestion(str(key), cls.model_fields)
                    raise InputError(f'unknown key "{key}"', value=key, remedy=remedy)
        return given


def join_dotted_keys(table: Any) -> Any:
    """TOML reads an unquoted `spray.cetane` as a table within a table. Make it one key again."""
    if not isinstance(table, dict):
        return table
    joined: dict[str, Any] = {}
    for name, entry in table.items():
        if isinstance(entry, dict):
            joined |= {f"{name}.{key}": value for key, value in entry.items()}
        else:
            joined[name] = entry
    return joined


def explain(refusal: ValidationError, document: dict[str, Any]) -> str:
    """Why settings were refused, in one sentence that names the key and the value."""
    return str(settings_error(refusal, document))


def settings_error(refusal: ValidationError, document: dict[str, Any]) -> InputError:
    """The first fault of a document that pydantic refused, placed at its table and key."""
    return _placed(_most_telling(refusal.errors(), document), document)


def settings_errors(
    refusal: ValidationError, document: dict[str, Any]
) -> list[tuple[tuple[str | int, ...], InputError]]:
    """One fault for each faulty value of the document, with the keys that lead to it."""
    found = []
    remaining = refusal.errors()
    while remaining:
        error = _most_telling(remaining, document)
        found.append((tuple(_path(error, document)), _placed(error, document)))
        rivals = _rivals(remaining, document)
        remaining = [other for other in remaining if other not in rivals]
    return found


def _placed(error: ErrorDetails, document: dict[str, Any]) -> InputError:
    names = [key for key in _path(error, document) if isinstance(key, str)]
    given = error["input"]
    if isinstance(given, dict):
        if error["type"] == "missing":
            return InputError(f'{_table(names) or "it"} lacks "{error["loc"][-1]}"', remedy="add it")
        return _with_cause(error, place=_table(names), value=None)
    quoted = shortened(json.dumps(given, ensure_ascii=False, default=str))
    place = f"{names[-1]} = {quoted}"
    if len(names) > 1:
        place = f"{_table(names[:-1])} {place}"
    return _with_cause(error, place=place, value=given)


def _most_telling(errors: list[ErrorDetails], document: dict[str, Any]) -> ErrorDetails:
    """The error of the first faulty value. If that may take several forms, of the form it is closest to."""

    def closeness(error: ErrorDetails) -> tuple[bool, int]:
        has_right_type = not error["type"].endswith("_type")
        return has_right_type, len(_path(error, document))

    return max(_rivals(errors, document), key=closeness)


def _rivals(errors: list[ErrorDetails], document: dict[str, Any]) -> list[ErrorDetails]:
    """The errors of the first faulty value, and of the values within it."""
    first_path = _path(errors[0], document)
    return [error for error in errors if _path(error, document)[: len(first_path)] == first_path]


def _with_cause(error: ErrorDetails, place: str, value: Any) -> InputError:
    context = error.get("ctx", {})
    if error["type"] in _CAUSES:
        return InputError(_CAUSES[error["type"]].format_map(context), place=place, value=value)
    raised = context.get("error")
    if isinstance(raised, InputError):
        place = ": ".join(part for part in (place, raised.place) if part)
        return InputError(raised.problem, place=place, value=value, remedy=raised.remedy)
    cause = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return InputError(cause, place=place, value=value)


def _table(names: list[str]) -> str:
    return f"[{'.'.join(names)}]" if names else ""


def _path(error: ErrorDetails, document: Any) -> list[str | int]:
    """The error's keys through the document, without the names that pydantic gives to forms of a value."""
    keys = []
    for key in error["loc"]:
        is_key = isinstance(document, dict) and key in document
        is_position = isinstance(document, list) and key in range(len(document))
        if is_key or is_position:
            keys.append(key)
            document = document[key]
    return keys
