"""A bench that sets spark and lambda by itself, as its operator or automation would."""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Dataset
from kennfeld.core.settings import Settings

_MAX_SECANT_STEPS = 8
_FIRST_SPARK_STEP = 4.0  # deg
_FIRST_LAMBDA_STEP = 0.05
_LIMIT_TOLERANCE = 0.005  # relative


class BenchRules(Settings):
    """How the bench sets spark and lambda.

    Spark is set for the engine's target CA50, and retarded to keep knock and peak pressure. Lambda is 1, or
    the least enrichment that keeps the exhaust temperature. A point fails if it is unstable, or if no
    setting keeps the limits.

    Attributes:
        knock: The limit of the knock integral.
        peak_pressure_bar: The limit of the cylinder pressure.
        exhaust_temp_c: The limit of the exhaust temperature, in degC.
        cov_imep_percent: The variation of IMEP above which a point counts as unstable.
    """

    knock: PositiveFloat = 1.0
    peak_pressure_bar: PositiveFloat = 90.0
    exhaust_temp_c: PositiveFloat = 900.0
    cov_imep_percent: PositiveFloat = 5.0

    def choose_settings(
        self,
        run: Callable[[Any], Dataset],
        plan: Dataset,
        *,
        spark_range: tuple[float, float],
        min_lambda: float,
    ) -> tuple[Floats, Floats]:
        """The spark advance and the lambda at each point.

        Retarding the spark heats the exhaust, so the two searches are nested: each lambda that is tried
        gets its own spark.

        Args:
            run: From points to the engine's true outputs. It sets the spark for CA50 where none is given.
            plan: The engine's other inputs.
            spark_range: The lowest and the highest advance.
            min_lambda: The richest mixture.
        """
        min_spark, max_spark = spark_range
        spark = np.zeros(len(plan))

        def run_rows(rows: Integers, settings: dict[str, Floats]) -> Dataset:
            return run(dict(plan.select(rows).items()) | settings)

        def try_lambda(rows: Integers, excess_air: Floats) -> Floats:
            """Set `spark` for this mixture, and give the excess of the exhaust temperature with it."""
            at_target = run_rows(rows, {"lambda": excess_air})
            temperature_excess = self._temperature_excess(at_target)

            def try_spark(among: Integers, advance: Floats) -> Floats:
                data = run_rows(rows[among], {"spark": advance, "lambda": excess_air[among]})
                temperature_excess[among] = self._temperature_excess(data)
                return self._knock_or_pressure_excess(data)

            spark[rows] = _lower_to_limit(
                try_spark,
                start=np.clip(np.nan_to_num(at_target["spark"]), min_spark, max_spark),
                start_excess=self._knock_or_pressure_excess(at_target),
                first_step=_FIRST_SPARK_STEP,
                minimum=min_spark,
            )
            return temperature_excess

        stoichiometric = np.ones(len(plan))
        excess_air = _lower_to_limit(
            try_lambda,
            start=stoichiometric,
            start_excess=try_lambda(np.arange(len(plan)), stoichiometric),
            first_step=_FIRST_LAMBDA_STEP,
            minimum=min_lambda,
        )
        return spark, excess_air

    def rejected(self, truth: Dataset) -> dict[str, Flags]:
        """By cause, the points that fail with the chosen settings, from their true outputs."""
        excess = np.fmax(self._knock_or_pressure_excess(truth), self._temperature_excess(truth))
        return {
            "the combustion is unstable": truth["cov_imep"] > self.cov_imep_percent,
            "no spark and lambda keep the limits": excess > _LIMIT_TOLERANCE,
        }

    def _knock_or_pressure_excess(self, data: Dataset) -> Floats:
        """The logarithm of the larger ratio to its limit, which is nearly linear in the spark advance."""
        ratio = np.maximum(data["knock"] / self.knock, data["peak_pressure"] / self.peak_pressure_bar)
        return np.asarray(np.log(ratio))

    def _temperature_excess(self, data: Dataset) -> Floats:
        return np.asarray(data["exhaust_temp"] / self.exhaust_temp_c - 1)


def _lower_to_limit(
    excess_at: Callable[[Integers, Floats], Floats],
    *,
    start: Floats,
    start_excess: Floats,
    first_step: float,
    minimum: float,
) -> Floats:
    """Where the start exceeds a limit, the value below it at which the excess is zero, by the secant method.

    Each value that has been lowered is the last one that `excess_at(rows, values)` was given for its row.
    """
    values = start.copy()
    rows = np.flatnonzero(start_excess > 0)  # those that are still searching
    if not len(rows):
        return values
    previous = start[rows]
    previous_excess = start_excess[rows]
    trial = start[rows] - first_step
    for _ in range(_MAX_SECANT_STEPS):
        trial = np.clip(trial, minimum, start[rows])
        values[rows] = trial
        excess = excess_at(rows, trial)
        with np.errstate(all="ignore"):
            step = np.nan_to_num(excess * (trial - previous) / (excess - previous_excess), posinf=0, neginf=0)
        searching = abs(step) > 1e-3 * first_step
        if not searching.any():
            break
        rows = rows[searching]
        previous = trial[searching]
        previous_excess = excess[searching]
        trial = (trial - step)[searching]
    return values
