"""The kinds of model that `[model]` can name."""

from kennfeld.combustion import Combustion
from kennfeld.models import GMDH, MLP, RBF, Auto, GaussianProcess, MLPSearch, Polynomial, Recipe, Tables

_RECIPES: tuple[type[Recipe], ...] = (
    Auto,
    GaussianProcess,
    Polynomial,
    RBF,
    GMDH,
    MLP,
    MLPSearch,
    Tables,
    Combustion,
)

KINDS: dict[str, type[Recipe]] = {recipe.model_fields["kind"].default: recipe for recipe in _RECIPES}
