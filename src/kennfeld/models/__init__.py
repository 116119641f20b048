"""Regressors on one interface, and their validation.

A recipe holds settings and is frozen; its `fit` returns an immutable `Model`.
"""

from kennfeld.models.acceptance import acceptance, learning_curve
from kennfeld.models.auto import Auto
from kennfeld.models.equations import equations
from kennfeld.models.gaussian_process import GaussianProcess
from kennfeld.models.gmdh import GMDH
from kennfeld.models.model import Model
from kennfeld.models.networks.mlp import MLP
from kennfeld.models.networks.search import MLPSearch
from kennfeld.models.polynomial import Polynomial
from kennfeld.models.rbf import RBF
from kennfeld.models.recipe import Recipe
from kennfeld.models.tables.recipe import Tables, fitted_maps, fitted_tables
from kennfeld.models.tables.settings import Table
from kennfeld.models.training import DataWarning
from kennfeld.models.validation import Validation, validate

__all__ = [
    "GMDH",
    "MLP",
    "RBF",
    "Auto",
    "DataWarning",
    "GaussianProcess",
    "MLPSearch",
    "Model",
    "Polynomial",
    "Recipe",
    "Table",
    "Tables",
    "Validation",
    "acceptance",
    "equations",
    "fitted_maps",
    "fitted_tables",
    "learning_curve",
    "validate",
]
