"""A fitted model: predictions by name and in the data's units, and the `.kfm` file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import Derivation, derive
from kennfeld.core.dataset import Channel, Dataset, as_dataset
from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.notebook import html_table
from kennfeld.core.on_demand import OnDemand
from kennfeld.core.stored import stored
from kennfeld.core.units import difference_unit
from kennfeld.formats.prepare.preprocessing import Preprocessing, with_preprocessing
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.response import Predictor, Response
from kennfeld.models.protocol import Ability, FittedModel, ModelFunction, Predictions, prediction_table
from kennfeld.models.region.evidence import Evidence
from kennfeld.models.region.measured import EvidenceRegion, MeasuredRegion
from kennfeld.models.static import delay_notes, resampled_times, static_function

AnyPredictor = TypeVar("AnyPredictor", bound=Predictor)


@dataclass(frozen=True, eq=False)
class PendingResponses:
    """Responses that can predict already, and whose errors are estimated when something first needs them.

    Attributes:
        finish: Returns the whole responses. They must predict just as `predictors` do.
    """

    predictors: tuple[Predictor, ...]
    finish: Callable[[], tuple[Response, ...]]

    def __call__(self) -> tuple[Response, ...]:
        return self.finish()


@stored("model", upgrade=with_preprocessing)
@dataclass(frozen=True, eq=False, repr=False)
class Model(FittedModel):
    """An immutable model of one or more responses.

    Every method takes a Dataset, a dict or a data frame, and finds its inputs by name. Inputs in
    other units are converted. A row with a missing input gives NaN and is not inside. In a log, the
    channels to which the study gave a `delay` are first moved earlier, as they were for the fit.

    Attributes:
        boundary: The convex hull of the rows that the model was fitted on, with the inputs' ranges.
        rows: The number of each of those rows in the data file.
        derivations: The study's `[channels]`, with which raw files are prepared.
        preprocessing: How the study read those files, resampled them and undid their delays.
        evidence: What defines the measured region; None where that is the hull.
        simulated: Whether the study that fitted it had its rows from a simulator.

    Example:
        >>> from kennfeld.models import Polynomial
        >>> data = {"spark [deg]": [0, 5, 10, 15, 20], "torque [Nm]": [90, 95, 100, 105, 110]}
        >>> model = Polynomial(degree=1).fit(data, inputs=["spark"], outputs=["torque"])
        >>> model.predict({"spark": [12]})["torque"].round(6).tolist()
        [102.0]
        >>> model.inside({"spark": [12, 40]}).tolist()
        [True, False]
    """

    abilities = frozenset({Ability.ROW_BY_ROW})

    input_channels: tuple[Channel, ...]
    boundary: Boundary
    rows: Integers
    responses: OnDemand[tuple[Response, ...]] = OnDemand()  # noqa: RUF009
    derivations: tuple[Derivation, ...] = ()
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    # Gathering it takes longer than a small fit, and a model that only predicts never needs it.
    evidence: OnDemand[Evidence | None] = OnDemand(default=None)  # noqa: RUF009
    simulated: bool = False

    @property
    def inputs(self) -> list[str]:
        """The inputs' names."""
        return [channel.name for channel in self.input_channels]

    @property
    def outputs(self) -> list[str]:
        """The responses' names."""
        return [predictor.channel.name for predictor in self._predictors]

    def __repr__(self) -> str:
        return f"<Model: {listing(self.inputs)} -> {listing(self.outputs)}; {len(self.rows)} rows>"

    def _repr_html_(self) -> str:
        rows = [
            [
                r.channel.header,
                r.regressor.describe(),
                np.sqrt(np.nanmean((r.measured - r.leave_one_out) ** 2)),
            ]
            for r in self.responses
        ]
        caption = f"Model of {listing(c.header for c in self.input_channels)}, from {len(self.rows):,} rows"
        return html_table(caption, ["Response", "Model", "Leave-one-out RMSE"], rows, len(rows))

    def response(self, name: str) -> Response:
        """The part that predicts one output."""
        if name not in self.outputs:
            raise InputError(f'the model has no output "{name}"', remedy=suggestion(name, self.outputs))
        return self.responses[self.outputs.index(name)]

    def predict(self, data: Any) -> Dataset:
        """The prediction of each output. For a transformed response it is the median.

        Args:
            data: A Dataset, a dict of arrays or a data frame, with the inputs.

        Returns:
            A column for each output, in its own unit, and a row for each row of `data`.

        Example:
            >>> from kennfeld.models import Polynomial
            >>> data = {"spark [deg]": [0, 5, 10, 15, 20], "torque [Nm]": [90, 95, 100, 105, 110]}
            >>> model = Polynomial(degree=1).fit(data, inputs=["spark"], outputs=["torque"])
            >>> model.predict({"spark": [4, 12]})["torque"].round(6).tolist()
            [94.0, 102.0]
        """
        return self._each(self._predictors, data, lambda r, x: r.value(r.regressor.mean(x)))

    def predict_std(self, data: Any) -> Dataset:
        """The standard deviation of each prediction, without measurement noise.

        Args:
            data: A Dataset, a dict of arrays or a data frame, with the inputs.

        Returns:
            A column for each output, in its own unit, or in `Δ°C` for `°C`. For a transformed response
            it is half the width of the interval of one sigma.
        """
        std = self._each(self.responses, data, lambda r, x: r.spread(r.regressor.mean(x), r.sigma(x)))
        return Dataset({Channel(c.name, difference_unit(c.unit)): column for c, column in std.items()})

    def predict_quantile(self, data: Any, probability: float) -> Dataset:
        """The value that each true response stays below with this probability.

        Args:
            data: A Dataset, a dict of arrays or a data frame, with the inputs.
            probability: Between 0 and 1, exclusive.

        Returns:
            A column for each output, in its own unit.
        """
        from scipy.special import ndtri

        if not 0 < probability < 1:
            raise InputError(f"the probability must lie between 0 and 1, not {probability}")
        z = float(ndtri(probability))
        return self._each(self.responses, data, lambda r, x: r.value(r.regressor.mean(x) + z * r.sigma(x)))

    def inside(self, data: Any) -> Flags:
        """Does each row lie in the region in which every response was measured?

        Args:
            data: A Dataset, a dict of arrays or a data frame, with the inputs.

        Returns:
            True or False for each row. A row with a missing input is not inside.

        Example:
            >>> from kennfeld.models import Polynomial
            >>> data = {"spark [deg]": [0, 5, 10, 15, 20], "torque [Nm]": [90, 95, 100, 105, 110]}
            >>> model = Polynomial(degree=1).fit(data, inputs=["spark"], outputs=["torque"])
            >>> model.inside({"spark": [12, 40, float("nan")]}).tolist()
            [True, False, False]
        """
        return self.region().contains(self.input_matrix(data))

    def region(self, outputs: Sequence[str] | None = None) -> MeasuredRegion:
        """The region in which all these responses were measured. Default: all the model's."""
        responses = self.responses if outputs is None else tuple(map(self.response, outputs))
        if self.evidence is None:
            return self._common_hull(responses)
        names = {response.channel.name for response in responses or self.responses}
        coverages = tuple(c for c in self.evidence.coverages if names.intersection(c.responses))
        smooth = tuple(response.smooth() for response in responses)
        return EvidenceRegion(
            box=self.boundary, evidence=self.evidence, coverages=coverages, responses=smooth
        )

    def in_hole(self, data: Any) -> Flags:
        """Is any response less certain at each row than at every measured point that is left out?"""
        excess = self._each(self.responses, data, lambda r, x: r.sigma(x) - 1.001 * r.largest_loo_sigma)
        return np.asarray((excess.matrix(self.outputs) > 0).any(axis=1))

    def input_matrix(self, data: Any) -> Floats:
        """The inputs in the model's order and units, shape (rows, inputs)."""
        return self._inputs_as_given(self.preprocessing.aligned(as_dataset(data)))

    def as_data(self, x: Floats) -> Dataset:
        """The reverse of `input_matrix`."""
        return Dataset(dict(zip(self.input_channels, x.T, strict=True)), advanced=self.inputs)

    def predictions(self, data: Dataset, *, time: str | None = None) -> Predictions:
        """What `kennfeld predict` writes: a row for each row of `data`."""
        rows = self.as_data(self.input_matrix(data))
        outputs = tuple(response.channel for response in self.responses)
        table = prediction_table(
            outputs,
            values=self.predict(rows).matrix(self.outputs),
            std=self.predict_std(rows).matrix(self.outputs),
            inside=self.inside(rows),
            time=resampled_times(self.preprocessing, data, time),
        )
        return Predictions(table=table, outputs=outputs, notes=delay_notes(self.preprocessing, data))

    def functions(self) -> list[ModelFunction]:
        """What is exported: the prediction of one row."""
        return [static_function(self.input_channels, self.boundary, self.responses)]

    @property
    def _predictors(self) -> tuple[Predictor, ...]:
        """What predicts each output. Unlike `responses`, it never sets off the estimation of errors."""
        given = vars(self)["responses"]
        if isinstance(given, PendingResponses):
            return given.predictors
        return self.responses

    def _inputs_as_given(self, data: Dataset) -> Floats:
        derived = derive(data, self.inputs, self.derivations)
        return np.column_stack([derived.numbers(c.name, c.unit) for c in self.input_channels])

    def _common_hull(self, responses: Sequence[Response]) -> Boundary:
        """The hull of the rows that lie within the hull of each response's own rows."""
        points = self.boundary.points
        inside = np.ones(len(points), dtype=bool)
        for response in responses:
            missing = np.isnan(response.measured)
            if missing.any():
                inside[missing] &= Boundary(points[~missing]).contains(points[missing])
        return self.boundary if inside.all() else Boundary(points[inside])

    def _each(
        self, responses: Sequence[AnyPredictor], data: Any, compute: Callable[[AnyPredictor, Floats], Floats]
    ) -> Dataset:
        coded = self.boundary.code(self.input_matrix(data))
        values = in_chunks(lambda x: np.column_stack([compute(r, x) for r in responses]), coded)
        values[np.isnan(coded).any(axis=1)] = np.nan
        return Dataset({r.channel: column for r, column in zip(responses, values.T, strict=True)})
