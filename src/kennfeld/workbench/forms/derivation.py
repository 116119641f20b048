"""From the study's JSON schema to its forms, so that a new setting appears on the page by itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias, TypeVar

from kennfeld.study.schema import Study, has_drives
from kennfeld.study.stages.model import DEFAULT_KIND
from kennfeld.study.stages.prior import SimulatedPrior
from kennfeld.workbench.documents import PROGRAM_KEYS
from kennfeld.workbench.forms import hints
from kennfeld.workbench.forms.labels import in_words, label_and_unit
from kennfeld.workbench.forms.sections import OTHER, SECTIONS, Heading
from kennfeld.workbench.forms.shapes import (
    ChoiceShape,
    EitherShape,
    FlagShape,
    FreeShape,
    ListShape,
    NamedShape,
    NumberShape,
    NumbersShape,
    Option,
    ProgramShape,
    SectionForm,
    Setting,
    Shape,
    StudyForms,
    TableShape,
    TextShape,
)
from kennfeld.workbench.wording import for_page

Schema: TypeAlias = dict[str, Any]
Hint = TypeVar("Hint")

SAVED = "saved"
DYNAMIC = "dynamic"

_PRIOR_HELP = (
    "An earlier engine: the file of its model or, with settings, a virtual engine. "
    "Each response follows it as far as the new rows bear it out."
)


def model_form(content: dict[str, Any]) -> str:
    """Which of `StudyForms.models` fits the model of a study with this content."""
    model = content.get("model")
    keys = model if isinstance(model, dict) else {}
    if "file" in keys:
        return SAVED
    if has_drives(content):
        return DYNAMIC
    return str(keys.get("kind", DEFAULT_KIND))


@cache
def study_forms() -> StudyForms:
    """The forms of every study."""
    return forms_of(Study.model_json_schema())


def forms_of(schema: Schema) -> StudyForms:
    """The forms of a study with this JSON schema."""
    derivation = _Derivation(schema["$defs"])
    models = _model_shapes(derivation)
    general = []
    sections = []
    for key, described in schema["properties"].items():
        place = _Place("Study", key)
        shape = models[DEFAULT_KIND] if key == "model" else derivation.shape(described, place)
        setting = _setting(place, described, shape)
        if isinstance(shape, TableShape | NamedShape):
            heading = SECTIONS.get(key, Heading(setting.label, OTHER, setting.help))
            setting.label = heading.title
            setting.help = heading.purpose
            sections.append(SectionForm(group=heading.group, setting=setting))
        else:
            general.append(setting)
    order = {key: position for position, key in enumerate(SECTIONS)}
    sections.sort(key=lambda section: order.get(section.setting.key, len(order)))
    return StudyForms(general=TableShape(settings=general), sections=sections, models=models)


@dataclass(frozen=True)
class _Place:
    """A key, and the class that has it."""

    owner: str
    key: str

    @property
    def full_key(self) -> str:
        return f"{self.owner}.{self.key}"

    def hint(self, table: Mapping[str, Hint]) -> Hint | None:
        return table.get(self.full_key, table.get(self.key))


@dataclass(frozen=True)
class _Derivation:
    """`definitions` are the schemas that a `$ref` leads to."""

    definitions: dict[str, Schema]

    def shape(self, schema: Schema, place: _Place, *, offer_names: bool = True) -> Shape:
        """The names of a hint go to the outermost texts or keys, and so are not offered further in."""
        if "$ref" in schema:
            return self.shape(self.definitions[schema["$ref"].rpartition("/")[2]], place)
        alternatives = _alternatives(schema)
        if place.full_key in hints.OBJECTS_IN_PYTHON:
            alternatives = alternatives[:1]
        if alternatives:
            return _either([self.shape(each, place, offer_names=offer_names) for each in alternatives])
        if "enum" in schema or "const" in schema:
            return _choice(schema.get("enum") or [schema["const"]], place)
        match schema.get("type"):
            case "string":
                return _text(place, offer_names=offer_names)
            case "number" | "integer":
                return NumberShape()
            case "boolean":
                return FlagShape()
            case "array":
                return self._list(schema, place, offer_names=offer_names)
            case "object" if "properties" in schema:
                return self.table(schema)
            case "object" if isinstance(schema.get("additionalProperties"), dict):
                return self._named(schema["additionalProperties"], place, offer_names=offer_names)
        return FreeShape()

    def table(self, schema: Schema) -> TableShape:
        """The settings of a class, with the everyday ones first."""
        owner = schema["title"]
        properties = schema["properties"]
        required = schema.get("required", [])
        everyday = hints.EVERYDAY.get(owner, "").split()
        if not everyday and (len(properties) <= hints.MAX_KEYS_UNFOLDED or not required):
            everyday = list(properties)

        settings = []
        for key in dict.fromkeys([*everyday, *required, *properties]):
            if key not in properties:
                continue
            place = _Place(owner, key)
            shape = ProgramShape() if key in PROGRAM_KEYS else self.shape(properties[key], place)
            setting = _setting(place, properties[key], shape)
            setting.is_required = key in required
            if place.full_key in hints.PAPER_KEYS:
                setting.tier = "paper"
            elif key not in everyday and key not in required:
                setting.tier = "further"
            settings.append(setting)
        shorthand = hints.SHORTHANDS.get(owner, "file" if "file" in properties else None)
        return TableShape(settings=settings, shorthand=shorthand)

    def _list(self, schema: Schema, place: _Place, *, offer_names: bool) -> Shape:
        fixed_items = schema.get("prefixItems", [])
        item_schema = {"anyOf": fixed_items} if fixed_items else schema.get("items", {})
        item = self.shape(item_schema, place, offer_names=offer_names)
        if isinstance(item, NumberShape):
            return NumbersShape(count=len(fixed_items) or None)
        return ListShape(item=item)

    def _named(self, item_schema: Schema, place: _Place, *, offer_names: bool) -> Shape:
        item = self.shape(item_schema, place, offer_names=False)
        names = place.hint(hints.NAMES) if offer_names else None
        takes_unit = place.key in hints.IN_UNIT_OF_NAME or place.full_key in hints.IN_UNIT_OF_NAME
        named = NamedShape(item=item, names=names, takes_unit_of_name=takes_unit)
        if place.key in hints.NAME_LISTS and not isinstance(item, NamedShape | EitherShape):
            return EitherShape(forms=[named, ListShape(item=TextShape(names=names))])
        return named


def _alternatives(schema: Schema) -> list[Schema]:
    """A key is left out in the place of being null, so that is no alternative."""
    if isinstance(schema.get("type"), list):
        return [{"type": name} for name in schema["type"]]
    return [each for each in schema.get("anyOf", ()) if each.get("type") != "null"]


def _either(shapes: list[Shape]) -> Shape:
    """One control where that can take all the forms, and otherwise a choice between them."""
    forms = [shape for at, shape in enumerate(shapes) if shape not in shapes[:at]]
    texts = [shape for shape in forms if isinstance(shape, TextShape)]
    if texts and texts[0].endings and ListShape(item=texts[0]) in forms:
        return ListShape(item=texts[0])

    if NumberShape() in forms:
        for at, shape in enumerate(forms):
            with_number = _with_number(shape)
            if with_number:
                forms[at] = with_number
                forms.remove(NumberShape())
                break
    return forms[0] if len(forms) == 1 else EitherShape(forms=forms)


def _with_number(shape: Shape) -> Shape | None:
    """The shape that takes a single number too, if there is one."""
    if isinstance(shape, NumbersShape):
        return shape.model_copy(update={"or_single": True})
    if isinstance(shape, TextShape):
        return shape.model_copy(update={"or_number": True})
    if isinstance(shape, ChoiceShape):
        return TextShape(suggestions=[str(option.value) for option in shape.options], or_number=True)
    return None


def _text(place: _Place, *, offer_names: bool) -> TextShape:
    names = "channels" if place.owner in hints.CLASSES_OF_CHANNELS else place.hint(hints.NAMES)
    return TextShape(
        names=names if offer_names else None,
        is_formula=place.key in hints.FORMULAS,
        endings=list(place.hint(hints.FILE_ENDINGS) or ()),
        suggestions=list(place.hint(hints.SUGGESTIONS) or ()),
    )


def _choice(values: list[str | int], place: _Place) -> ChoiceShape:
    for_paper = place.hint(hints.PAPER_OPTIONS) or ()
    options = [
        Option(
            value=value,
            label=hints.OPTION_LABELS.get(str(value)) or in_words(str(value)),
            is_for_paper=value in for_paper,
        )
        for value in values
    ]
    return ChoiceShape(options=options)


def _setting(place: _Place, schema: Schema, shape: Shape) -> Setting:
    label, unit = label_and_unit(place.key, place.owner)
    return Setting(
        key=place.key,
        label=label,
        help=_help(schema.get("description", "")),
        unit=unit,
        example=place.hint(hints.EXAMPLES) or "",
        default=schema.get("default"),
        shape=shape,
    )


def _help(description: str) -> str:
    """Without the marks of code, and with the titles of the sections that it names."""
    return for_page(description.replace("`", ""))


def _model_shapes(derivation: _Derivation) -> dict[str, TableShape]:
    """The keys of `[model]` depend on its kind. Each kind's form offers the other kinds, and a saved file."""
    definitions = derivation.definitions
    saved = derivation.table(definitions["SavedModelSection"])
    file = saved.settings[0].model_copy(update={"is_required": False, "tier": "further"})
    recipes = {each["properties"]["kind"]["const"]: each for each in definitions["ModelSection"]["oneOf"]}
    # The study's schema says of a prior only that it may be a table.
    simulated_prior = SimulatedPrior.model_json_schema()

    shapes = {DYNAMIC: derivation.table(definitions["DynamicModelSection"])}
    for kind, recipe in recipes.items():
        summary = recipe.get("description", "").partition("\n\n")[0]
        choice = {"enum": list(recipes), "default": DEFAULT_KIND, "description": summary}
        required = [key for key in recipe["required"] if key != "kind"]
        properties = recipe["properties"] | {"kind": choice}
        if "prior" in properties:
            properties["prior"] = {"description": _PRIOR_HELP, "anyOf": [{"type": "string"}, simulated_prior]}
        shapes[kind] = derivation.table(recipe | {"properties": properties, "required": required})
        compare = next(setting for setting in shapes[kind].settings if setting.key == "compare")
        compare.shape = ListShape(item=EitherShape(forms=[TextShape(suggestions=list(recipes)), FreeShape()]))
    for shape in shapes.values():
        shape.settings.append(file)
    return shapes | {SAVED: saved}
