"""Forms, as the page takes them: the few shapes that all settings come down to."""

from typing import Any, Literal

from pydantic import BaseModel

from kennfeld.workbench.forms.hints import Names


class Option(BaseModel):
    """One of the values that a setting may take."""

    value: str | int
    label: str
    is_for_paper: bool = False


class TextShape(BaseModel):
    """A text.

    Attributes:
        names: The study's names that it is one of, or that a formula may begin with.
        endings: If it names a file, those that the file may have.
        or_number: Is a text that reads as a number saved as one?
    """

    kind: Literal["text"] = "text"
    names: Names | None = None
    is_formula: bool = False
    endings: list[str] = []
    suggestions: list[str] = []
    or_number: bool = False


class NumberShape(BaseModel):
    """One number."""

    kind: Literal["number"] = "number"


class NumbersShape(BaseModel):
    """Numbers on one line.

    Attributes:
        count: How many there must be, if that is fixed.
        or_single: Is one number saved as itself, and not as a list of one? It then usually is a count.
    """

    kind: Literal["numbers"] = "numbers"
    count: int | None = None
    or_single: bool = False


class FlagShape(BaseModel):
    """True or false."""

    kind: Literal["flag"] = "flag"


class ChoiceShape(BaseModel):
    """One of a few values."""

    kind: Literal["choice"] = "choice"
    options: list[Option]


class ListShape(BaseModel):
    """Any number of items."""

    kind: Literal["list"] = "list"
    item: "Shape"


class NamedShape(BaseModel):
    """Items under names that the user gives, or picks from the study's `names`.

    Attributes:
        takes_unit_of_name: Is each item in the unit of the channel that it is named after?
    """

    kind: Literal["named"] = "named"
    item: "Shape"
    names: Names | None = None
    takes_unit_of_name: bool = False


class TableShape(BaseModel):
    """A fixed set of settings.

    Attributes:
        shorthand: The key that a bare value in the place of the table stands for.
    """

    kind: Literal["table"] = "table"
    settings: list["Setting"]
    shorthand: str | None = None


class EitherShape(BaseModel):
    """A value that may be written in several forms."""

    kind: Literal["either"] = "either"
    forms: list["Shape"]


class FreeShape(BaseModel):
    """A value of which the schema says nothing more. It is typed as JSON."""

    kind: Literal["free"] = "free"


class ProgramShape(BaseModel):
    """What the study runs. The page shows it, and cannot change it."""

    kind: Literal["program"] = "program"


Shape = (
    TextShape
    | NumberShape
    | NumbersShape
    | FlagShape
    | ChoiceShape
    | ListShape
    | NamedShape
    | TableShape
    | EitherShape
    | FreeShape
    | ProgramShape
)


class Setting(BaseModel):
    """One key of a table.

    Attributes:
        tier: Everyday settings are in view, and further ones folded away. Those that only reproduce a
            paper show when they are asked for.
    """

    key: str
    label: str
    help: str
    unit: str = ""
    example: str = ""
    default: Any = None
    is_required: bool = False
    tier: Literal["everyday", "further", "paper"] = "everyday"
    shape: Shape


class SectionForm(BaseModel):
    """A section of the study."""

    group: str
    setting: Setting


class StudyForms(BaseModel):
    """The forms of every study.

    Attributes:
        general: The keys that belong to no section.
        sections: The shape of `model` among them is that of its default kind.
        models: The shapes of that section, by `model_form`.
    """

    general: TableShape
    sections: list[SectionForm]
    models: dict[str, TableShape]
