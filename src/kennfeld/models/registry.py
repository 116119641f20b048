"""The kinds of model that a study can name under `[model] kind`.

To define a subclass of `Recipe` with a `kind` of its own is to register it, inside the package or outside:

    class Plane(Recipe):
        kind: Literal["plane"] = "plane"
"""

import inspect
from collections.abc import Iterator

from kennfeld.core.errors import InputError
from kennfeld.models.recipe import Recipe


def model_kinds() -> dict[str, type[Recipe]]:
    """Each imported subclass of `Recipe` that has a `kind` of its own, by that kind."""
    kinds: dict[str, type[Recipe]] = {}
    for recipe in _descendants(Recipe):
        if "kind" not in inspect.get_annotations(recipe):
            continue
        kind = recipe.model_fields["kind"].default
        earlier = kinds.get(kind, recipe)
        # A notebook defines the same class again whenever its cell is run.
        if _full_name(earlier) != _full_name(recipe):
            raise InputError(
                f'{_full_name(earlier)} and {_full_name(recipe)} both have kind = "{kind}"',
                remedy="rename your own",
            )
        kinds[kind] = recipe
    return dict(sorted(kinds.items()))


def _descendants(parent: type[Recipe]) -> Iterator[type[Recipe]]:
    for child in parent.__subclasses__():
        yield child
        yield from _descendants(child)


def _full_name(recipe: type[Recipe]) -> str:
    return f"{recipe.__module__}.{recipe.__qualname__}"
