"""Several recipes, scored on the same unseen rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.notebook import html_table
from kennfeld.core.progress import Progress, silent
from kennfeld.design.design import Design
from kennfeld.models.recipe import Recipe
from kennfeld.models.validation.held_out import Validation, validate


@dataclass(frozen=True, eq=False)
class ModelComparison:
    """How several recipes did on the same folds. `comparison["gp"]` is the `Validation` of one.

    Attributes:
        validations: By the recipe's kind. Recipes of one kind are numbered, as in "polynomial #2".

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"x": list(range(20)), "y": [x**2 for x in range(20)]}
        >>> recipes = [Polynomial(degree=1), Polynomial(degree=2)]
        >>> list(compare(recipes, data, inputs=["x"], outputs=["y"]).rmse("y"))
        ['polynomial', 'polynomial #2']
    """

    validations: Mapping[str, Validation]

    def __getitem__(self, name: str) -> Validation:
        if name not in self.validations:
            raise InputError(f'"{name}" was not compared', remedy=suggestion(name, self.validations))
        return self.validations[name]

    def _repr_html_(self) -> str:
        first = next(iter(self.validations.values()))
        rows = [[held.channel.header, *self.rmse(held.channel.name).values()] for held in first.responses]
        return html_table(f"RMSE in {first.method}", ["Response", *self.validations], rows, len(rows))

    def rmse(self, response: str) -> dict[str, float]:
        """Each recipe's held-out error in this response."""
        return {name: validation[response].scores.rmse for name, validation in self.validations.items()}

    def best(self, response: str) -> str:
        """The recipe with the smallest of those errors; of equals, the first."""
        errors = self.rmse(response)
        return min(errors, key=errors.__getitem__)


def compare(
    recipes: Sequence[Recipe],
    data: Any,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    folds: int = 5,
    groups: str | None = None,
    test: Any = None,
    design: Design | None = None,
    progress: Progress = silent,
) -> ModelComparison:
    """Score several recipes on the same folds, or on the same test set.

    The score of a recipe that you choose by this comparison is a little optimistic, since the choice has
    seen the scored rows. `Auto` makes its choice within each fold, so its score is not.

    Args:
        recipes: How to fit. The seed of the first decides the folds of all.
        data: A Dataset, a dict of arrays or a data frame.
        inputs: Names of the input channels.
        outputs: Names of the responses.
        folds: The number of folds.
        groups: A column; rows with the same value in it stay in one fold.
        test: Further rows to score on, in place of cross-validation.
        design: The plan that the runs followed; see `Recipe.fit`.
        progress: Called as the fits are finished.

    Returns:
        Each recipe's model of all rows, and its held-out predictions and scores.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"x": list(range(20)), "y": [x**2 for x in range(20)]}
        >>> recipes = [Polynomial(degree=1), Polynomial(degree=2)]
        >>> compare(recipes, data, inputs=["x"], outputs=["y"]).best("y")
        'polynomial #2'
    """
    if not recipes or not all(isinstance(recipe, Recipe) for recipe in recipes):
        raise InputError(
            "there must be a list of recipes to compare",
            value=recipes,
            remedy="give one such as [kf.models.GaussianProcess(), kf.models.Polynomial()]",
        )
    validations = {}
    for name, recipe in by_name(recipes).items():
        with located(name):
            validations[name] = validate(
                recipe,
                data,
                inputs=inputs,
                outputs=outputs,
                folds=folds,
                fold_seed=recipes[0].seed,
                groups=groups,
                test=test,
                design=design,
                progress=progress,
            )
    return ModelComparison(validations)


def by_name(recipes: Sequence[Recipe]) -> dict[str, Recipe]:
    """The recipes by their kind, and whether they have a prior. Those of one name are numbered."""
    named = {}
    kinds = []
    for recipe in recipes:
        kind = str(getattr(recipe, "kind", type(recipe).__name__))
        if getattr(recipe, "prior", None) is not None:
            kind += " with the prior"
        kinds.append(kind)
        number = kinds.count(kind)
        named[kind if number == 1 else f"{kind} #{number}"] = recipe
    return named
