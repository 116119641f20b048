"""Any recipe as a scikit-learn estimator. Needs scikit-learn, which nothing else here does."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kennfeld.core.arrays import Floats
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.models.base.training import Training
from kennfeld.models.recipe import Recipe
from kennfeld.models.selection.auto import Auto


class RecipeRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits `recipe`, by default `Auto()`. The responses are named y0, y1 and so on.

    Args:
        recipe: Any recipe of `kennfeld.models`.

    Attributes:
        model_: The fitted `Model`.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> line = RecipeRegressor(Polynomial(degree=1)).fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 9])
        >>> line.predict([[2.5]]).round(3).tolist()
        [6.0]
    """

    def __init__(self, recipe: Recipe | None = None) -> None:
        self.recipe = recipe

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to the rows of `X`; `y` has one column or several."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, ensure_min_samples=4)
        numbered = [f"x{column}" for column in range(X.shape[1])]
        inputs = list(getattr(self, "feature_names_in_", numbered))
        outputs = [f"y{column}" for column in range(y.size // len(y))]
        channels = [Channel(name) for name in inputs + outputs]
        data = Dataset(dict(zip(channels, np.column_stack([X, y]).T, strict=True)))
        self.model_ = (self.recipe or Auto()).train(Training.collect(data, inputs, outputs))
        self._response_shape = y.shape[1:]
        return self

    def predict(self, X: Any, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The predictions and, on request, their standard deviations without measurement noise.

        Args:
            X: A row for each point, with the columns that `fit` was given.
            return_std: Return the standard deviations too.

        Returns:
            An array with a row for each point and the columns of `y`; with `return_std`, a pair of them.

        Example:
            >>> from kennfeld.models import Polynomial
            >>> line = RecipeRegressor(Polynomial(degree=1)).fit([[0], [1], [2], [3], [4]], [1, 3, 5, 7, 9])
            >>> mean, sigma = line.predict([[0.5], [2.5]], return_std=True)
            >>> mean.round(3).tolist(), sigma.shape
            ([2.0, 6.0], (2,))
        """
        check_is_fitted(self)
        model = self.model_
        data = model.as_data(validate_data(self, X, reset=False))

        def shaped(table: Dataset) -> Floats:
            return table.matrix(model.outputs).reshape(-1, *self._response_shape)

        mean = shaped(model.predict(data))
        if return_std:
            return mean, shaped(model.predict_std(data))
        return mean


Regressor = RecipeRegressor  # the short name, as in `kf.sklearn.Regressor`
