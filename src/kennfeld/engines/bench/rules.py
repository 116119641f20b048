"""A bench that sets spark and lambda by itself, as its operator or automation would."""

from collections.abc import Callable, Collection

import numpy as np
from pydantic import PositiveFloat

from kennfeld.core.arrays import Floats, Integers
from kennfeld.core.dataset import Channel, Dataset
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.engines.bench.faults import Bench
from kennfeld.engines.simulation import Simulation, assemble
from kennfeld.engines.virtual.engine import Engine

_SECANT_STEPS = 8


class Rules(Settings):
    """Spark for the engine's target CA50, retarded to keep knock and peak pressure. Lambda 1, or the least
    enrichment that keeps the exhaust temperature. A point that is unstable or beyond help is left out.
    """

    knock: PositiveFloat = 1.0
    peak_pressure_bar: PositiveFloat = 90.0
    exhaust_temp_c: PositiveFloat = 900.0
    cov_imep_percent: PositiveFloat = 5.0

    def measure(
        self, engine: Engine, plan: Dataset, bench: Bench, seed: int, keep: Collection[str]
    ) -> Simulation:
        """Run the plan, with `spark` and `lambda` among the responses."""
        for name in ("spark", "lambda"):
            if name in plan or name not in engine.inputs:
                raise InputError(
                    f"rules set {name}, so it must be an input of the engine and not in the plan"
                )
        spark, mixture = self._settings(
            engine, Dataset({c: v for c, v in plan.items() if c.name not in keep})
        )
        set_by_rules = {Channel("spark", "deg"): spark, Channel("lambda", "-"): mixture}
        points = Dataset(dict(plan.items()) | set_by_rules, rows=plan.rows, source=plan.source)
        simulation = engine.measure(points, bench, seed=seed, keep=keep)
        truth = engine.measure(points, keep=keep).data
        reasons = {
            "the combustion is unstable": truth["cov_imep"] > self.cov_imep_percent,
            "no spark and lambda keep the limits": np.fmax(self._harshness(truth), self._heat(truth)) > 0.005,
        }
        causes = {failure.index: failure.cause for failure in simulation.failures}
        for cause, where in reasons.items():
            causes = dict.fromkeys(np.flatnonzero(where).tolist(), cause) | causes
        names, data = ("spark", "lambda", *simulation.responses), simulation.data
        given = Dataset({c: v for c, v in data.items() if c.name not in names}, rows=plan.rows)
        responses = {data.channel(name): data[name] for name in names}
        return assemble(given, responses, causes, f"the virtual engine {engine.constants.name}")

    def _harshness(self, data: Dataset) -> Floats:
        return np.asarray(
            np.log(np.maximum(data["knock"] / self.knock, data["peak_pressure"] / self.peak_pressure_bar))
        )

    def _heat(self, data: Dataset) -> Floats:
        return np.asarray(data["exhaust_temp"] / self.exhaust_temp_c - 1)

    def _settings(self, engine: Engine, plan: Dataset) -> tuple[Floats, Floats]:
        sparks, lambdas = engine.inputs["spark"], engine.inputs["lambda"]

        def run(rows: Integers, **settings: Floats) -> Dataset:
            return engine.run(dict(plan.select(rows).items()) | settings)

        spark = np.zeros(len(plan))

        def heat(rows: Integers, mixture: Floats) -> Floats:
            """With the spark set for this mixture."""
            given = {"lambda": mixture}
            best = run(rows, **given)
            spark[rows], excess = (
                np.clip(np.nan_to_num(best["spark"]), sparks.low, sparks.high),
                self._heat(best),
            )

            def harshness(at: Integers, advance: Floats) -> Floats:
                data = run(rows[at], spark=advance, **{"lambda": mixture[at]})
                excess[at] = self._heat(data)
                return self._harshness(data)

            spark[rows] = _lowered(harshness, spark[rows], self._harshness(best), 4.0, sparks.low)
            return excess

        mixture = np.ones(len(plan))
        mixture = _lowered(heat, mixture, heat(np.arange(len(plan)), mixture), 0.05, lambdas.low)
        return spark, mixture


def _lowered(
    excess: Callable[[Integers, Floats], Floats], start: Floats, first: Floats, step: float, least: float
) -> Floats:
    """Where `first` is positive, the value below `start` at which `excess` is zero, by the secant method."""
    values, rows = start.copy(), np.flatnonzero(first > 0)
    last, last_excess, trial = start[rows], first[rows], start[rows] - step
    for _ in range(_SECANT_STEPS if len(rows) else 0):
        values[rows] = trial = np.clip(trial, least, start[rows])
        found = excess(rows, trial)
        with np.errstate(all="ignore"):
            move = np.nan_to_num(found * (trial - last) / (found - last_excess), posinf=0, neginf=0)
        going = abs(move) > 1e-3 * step
        if not going.any():
            break
        rows, last, last_excess, trial = rows[going], trial[going], found[going], (trial - move)[going]
    return values
