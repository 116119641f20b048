"""A regressor cannot lose an ability by leaving it out."""

from dataclasses import dataclass

import numpy as np
import pytest

from kennfeld.models import GaussianProcess
from kennfeld.models.base.regressor import ParametricRegressor, Regressor

X = np.linspace(-1, 1, 8)[:, None]
ARGUMENTS = {
    "covariance_with": (X,),
    "noise_factor": (X,),
    "smooth": (),
    "mean_only": (),
    "with_capped_length_scales": (),
}


@dataclass(frozen=True, eq=False)
class Wrapper(ParametricRegressor):
    parts: tuple[Regressor, ...]

    def mean(self, x):
        return self.parts[0].mean(x)

    def variance(self, x):
        return self.parts[0].variance(x)

    def spread(self, x):
        return x[:, :0]

    def describe(self):
        return "a wrapper"


@pytest.mark.parametrize("ability", ARGUMENTS)
def test_a_regressor_that_leaves_an_ability_out_cannot_be_built(ability):
    methods = dict.fromkeys({"mean", "variance", "describe", *ARGUMENTS} - {ability}, lambda *_: None)
    with pytest.raises(TypeError, match=ability):
        type("Forgetful", (Regressor,), methods)()


@pytest.mark.parametrize("ability", ARGUMENTS)
def test_a_parametric_wrapper_refuses_to_hide_what_a_gaussian_process_knows(ability):
    model = GaussianProcess().fit({"x": X[:, 0], "y": np.sin(X[:, 0])}, inputs=["x"], outputs=["y"])
    wrapper = Wrapper(parts=(model.responses[0].regressor,))
    with pytest.raises(TypeError, match=f"holds a Kriging.*pass {ability} on"):
        getattr(wrapper, ability)(*ARGUMENTS[ability])
