"""The next runs to measure: those that are expected to improve the calibration most."""

from typing import Any

import numpy as np

from kennfeld.calibrate.maps.problem import Constraint, check
from kennfeld.calibrate.maps.random_search import FORBIDDEN, Clouds, explore
from kennfeld.calibrate.maps.sampling import BACKGROUND
from kennfeld.calibrate.maps.structure import Grid
from kennfeld.calibrate.next_runs.acquisition import Stakes, stakes
from kennfeld.calibrate.next_runs.bench_space import BenchSpace
from kennfeld.calibrate.problem.quantities import Quantity, scope_of
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.arrays import Floats
from kennfeld.core.boundary import Boundary
from kennfeld.core.channels import derive
from kennfeld.core.dataset import Dataset, as_dataset
from kennfeld.core.errors import InputError
from kennfeld.core.formulas.scope import match_name
from kennfeld.core.maps import grid_points, interpolation
from kennfeld.core.parallel import one_blas_thread
from kennfeld.design.design import Design
from kennfeld.models.gp.latent import LatentProcess
from kennfeld.models.model import Model
from kennfeld.models.region.aborts import chance_of_completing, fit_aborts

MAX_COUNT = 500
_MOST_POINTS, _ROUNDS, _SPREAD_CANDIDATES = 81, 8, 300
_LEAST_CHANCE = 0.85
_OUTWARDS = 0.08  # a run beyond an optimum, by this share of its distance from the middle, encloses it
_UNBACKED = 0.5  # the regret of an operating point that lies outside the measured region


def suggest(
    model: Model,
    settings: Calibrate,
    count: int,
    *,
    design: Design | None = None,
    runs: Any = None,
    boundary: Any = None,
    seed: int = 0,
) -> Dataset:
    """A run sheet of `count` new points for this calibration.

    Args:
        design: The runs keep its ranges, resolutions and constraints. Without one, they stay in the
            measured region.
        runs: All runs so far. One with none of the model's responses was aborted, and is steered clear of.
            Default: the runs that the model was fitted on.
        boundary: The measured boundary of the design, if it has one.
    """
    if not 1 <= count <= MAX_COUNT:
        raise InputError(f"count = {count} must lie between 1 and {MAX_COUNT}")
    runs = None if runs is None else derive(as_dataset(runs), model.outputs, model.derivations)
    with one_blas_thread():
        space = BenchSpace.of(model, design, boundary, seed)
        aborts = _aborts(model, runs)

        def viability(rows: Floats) -> Floats:
            odds = space.contains(rows).astype(float)
            for name, table in settings.maps.items():
                along, ends = (
                    rows[:, model.inputs.index(match_name(name, model.inputs, "an input"))],
                    table.range,
                )
                odds *= (along >= ends[0]) & (along <= ends[1]) if ends else 1
            odds[odds > 0] = chance_of_completing(aborts, model.boundary.code(rows[odds > 0]))
            return np.where(odds >= _LEAST_CHANCE, odds, 0)

        grid, formulas, traces = check(settings, scope_of(model), space.hull)
        means = [Quantity.of(model, mean.expression) for mean in formulas.means]
        limits = [Constraint.of(model, limit, 0.5) for limit in formulas.limits]

        def judge(rows: Floats) -> tuple[Floats, Floats]:
            excess = [np.minimum(limit.excess.evaluate(rows) / limit.scale, 1e3) for limit in limits]
            return np.array([m.evaluate(rows) for m in means]), np.array(
                [*excess, FORBIDDEN * (viability(rows) == 0)]
            )

        axes = _thinned(grid)
        positions = grid_points(axes)
        even = np.full(len(positions), 1 / len(positions))
        shares = {name: interpolation(axes, t.positions).T @ t.weights for name, t in traces.items()}
        weights = np.array(
            [even if m.cycle is None else shares[m.cycle] + BACKGROUND * even for m in formulas.means]
        )
        testable = Boundary(space.hull.points[:, grid.axis_columns])
        start = grid.looked_up((grid.low + grid.high) / 2, positions)
        # A cell beyond the design's operating points is served by the nearest of them.
        start[:, grid.axis_columns] = testable.nearest(positions, np.ones(len(axes), dtype=bool))
        low, high = (grid.looked_up(end, positions)[:, grid.columns] for end in (grid.low, grid.high))
        clouds = explore(judge, grid, formulas, weights, start, (low, high), _ROUNDS)
        weights = weights * (clouds.missed.min(axis=1) < FORBIDDEN**2)

        at_stake = stakes(model, formulas, clouds, weights)
        optima = at_stake.x[: len(positions)]
        beyond = space.nearest(optima + _OUTWARDS * (optima - model.boundary.points.mean(axis=0)))
        beyond = np.where(viability(beyond)[:, None] > 0, beyond, space.nearest(optima))
        candidates = np.vstack([beyond, space.nearest(at_stake.x), space.pool[: _SPREAD_CANDIDATES + count]])
        enclosing = _Enclosing(model, grid, means, clouds, weights.mean(axis=0))
        chosen = _choose(model, at_stake, candidates, viability(candidates), enclosing, count)
    return space.run_sheet(chosen, runs, seed)


def _aborts(model: Model, runs: Dataset | None) -> LatentProcess | None:
    """The classifier of these runs, or else the model's own."""
    if runs is None:
        return model.evidence.aborts if model.evidence else None
    x = model.input_matrix(runs)
    known = ~np.isnan(x).any(axis=1)
    aborted = np.asarray(np.isnan(runs.matrix(model.outputs)).all(axis=1))
    return fit_aborts(model.boundary.code(x[known]), aborted[known])


def _thinned(grid: Grid) -> tuple[Floats, ...]:
    most = round(_MOST_POINTS ** (1 / len(grid.breakpoints)))
    picks = (
        np.linspace(0, len(axis) - 1, min(most, len(axis))).round().astype(int) for axis in grid.breakpoints
    )
    return tuple(axis[at] for axis, at in zip(grid.breakpoints, picks, strict=True))


class _Enclosing:
    """What each operating point loses because its optimum lies outside the measured region."""

    def __init__(
        self, model: Model, grid: Grid, means: list[Quantity], clouds: Clouds, importance: Floats
    ) -> None:
        self._points, self._grid, self._means, self._pulls = (
            model.boundary.points,
            grid,
            means,
            clouds.pricing.pulls,
        )
        self._optima, self._importance = clouds.x[np.arange(len(clouds.x)), clouds.best], importance
        self._is_outside = ~model.region().contains(self._optima)

    def losses(self, added: Floats) -> Floats:
        """The region is taken to grow as the hull of the runs does when these are added."""
        hull, free = Boundary(np.vstack([self._points, added])), self._grid.free
        nearest = hull.nearest(self._optima, free)
        unbacked = (abs(nearest - self._optima) / hull.span)[:, ~free].max(axis=1) > 1e-3
        nearest[:, ~free] = self._optima[:, ~free]
        changes = np.array([mean.evaluate(nearest) - mean.evaluate(self._optima) for mean in self._means])
        regret = np.minimum(abs(np.nan_to_num(np.sum(self._pulls * changes, axis=0))), 2)
        return np.asarray(self._is_outside * self._importance * (regret + _UNBACKED * unbacked))


def _choose(
    model: Model, at_stake: Stakes, candidates: Floats, chances: Floats, enclosing: _Enclosing, count: int
) -> Floats:
    """One by one, the candidate that saves most, given that those before it will have been measured."""
    known, coded = len(at_stake.x), model.boundary.code(candidates)
    links, joints, noises, variances = [], [], [], np.full(len(at_stake.costs), 1e-30)
    for name, weights in at_stake.weights.items():
        response, joint = model.response(name), at_stake.doubts(name, np.vstack([at_stake.x, candidates]))
        variances += np.maximum(np.sum(weights @ joint[:known, :known] * weights, axis=1), 0)
        links.append(weights @ joint[:known, known:])
        joints.append(joint[known:, known:].copy())
        noises.append(response.noise_at(coded) ** 2 + 1e-8)
    first, chosen = variances.copy(), list[int]()
    for _ in range(count):
        if not chances.any():
            raise InputError(
                f"only {len(chosen)} new runs keep the design's constraints and stay clear of the aborted "
                "ones; ask for fewer"
            )
        totals = [
            np.maximum(joint.diagonal(), 0) + noise for joint, noise in zip(joints, noises, strict=True)
        ]
        drops = sum(
            (link**2 / total for link, total in zip(links, totals, strict=True)),
            np.zeros((len(first), len(coded))),
        )
        left = np.maximum(variances[:, None] - drops, 0)
        savings = (at_stake.costs / np.sqrt(first)) @ (np.sqrt(variances)[:, None] - np.sqrt(left)) + 1e-30
        losses = enclosing.losses(candidates[chosen])
        savings[: len(losses)] += losses
        chosen.append(pick := int(np.argmax(savings * chances)))
        chances = np.where((candidates == candidates[pick]).all(axis=1), 0, chances)
        variances = left[:, pick]
        for link, joint, total in zip(links, joints, totals, strict=True):
            link -= np.outer(link[:, pick], gain := joint[pick] / total[pick])
            joint -= np.outer(joint[pick], gain)
    return candidates[chosen]
