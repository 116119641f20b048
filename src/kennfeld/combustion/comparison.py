"""The families side by side: static on held-out rows, adaptive in time order, and under disturbances."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat

from kennfeld.combustion.correctors import fold_of_rows
from kennfeld.combustion.model import CombustionModel, Constant
from kennfeld.combustion.recipe import Combustion
from kennfeld.combustion.robustness import Trial, drifted, noisy
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel, as_dataset
from kennfeld.core.errors import InputError, located, suggestion
from kennfeld.core.parallel import parallel_map
from kennfeld.core.progress import Progress, silent
from kennfeld.core.settings import Settings
from kennfeld.core.stored import stored
from kennfeld.models.base.training import Training

Name: TypeAlias = Literal["physics", "direct", "hybrid", "corrected"]

MEAN, LAST = "training mean", "last value"
_EXTRAPOLATED = 0.2  # of the rows
_LEAST_LATER = 5


class Compare(Settings):
    """How to compare: the arguments of `compare`, and the `[combustion]` section.

    Attributes:
        families: "corrected" is the hybrid with correctors. Default: all; physics only with an `engine`.
        folds: Of the static cross-validation; 0 skips it, as consecutive cycles need.
        train_share: The first rows, on which the models for the run in time order are fitted.
        robustness: Also run the trials of noise, drift and extrapolation.
        noise: Levels of Gaussian noise, as shares of each channel's standard deviation.
        drift: By input or output, how far its sensor drifts. Default: one standard deviation of the
            intake pressure, or else of the first input.
        extrapolate: The input whose highest fifth is held out. Default: the speed, or else the first.
    """

    families: tuple[Name, ...] | None = Field(default=None, min_length=1)
    folds: int = Field(default=5, ge=0, le=100)
    train_share: float = Field(default=0.6, gt=0, lt=1)
    robustness: bool = True
    noise: tuple[NonNegativeFloat, ...] = Field(default=(0.05, 0.1, 0.2, 0.4), min_length=1)
    drift: dict[str, float] = Field(default_factory=dict)
    extrapolate: str | None = None

    def recipes(self, recipe: Combustion, training: Training) -> dict[str, Combustion]:
        """Each family's recipe. Raises at once for whatever would make the comparison fail."""
        inputs, outputs = ([c.name for c in side] for side in (training.inputs, training.outputs))
        for key, names, known in (
            ("drift", self.drift, inputs + outputs),
            ("extrapolate", [self.extrapolate], inputs),
        ):
            for name in names:
                if name and name not in known:
                    raise InputError(
                        f'{key}: the model has no such channel as "{name}"; {suggestion(name, known)}'
                    )
        if self.folds == 1:
            raise InputError("folds = 1 holds nothing out; give 2 or more, or 0 for none")
        earlier = self.earlier(training)
        training.select(earlier).require_rows(f" in the first {self.train_share:.0%}")
        if (~earlier).sum() < _LEAST_LATER:
            raise InputError(f"only {(~earlier).sum()} rows come after the training rows; lower train_share")
        every = [name for name in get_args(Name) if name != "physics" or recipe.engine]
        recipes: dict[str, Combustion] = {}
        for name in self.families or every:
            own: dict[str, Any] = {"family": name, "corrector": "none"}
            if name == "corrected":
                own = {
                    "family": "hybrid",
                    "corrector": "output" if recipe.corrector == "output" else "inputs",
                }
            with located(name):
                recipes[name] = Combustion(**dict(recipe) | own)
                recipes[name].check(training)
        return recipes

    def earlier(self, training: Training) -> Flags:
        """The rows to fit on before the run in time order."""
        return np.arange(len(training.x)) < int(self.train_share * len(training.x))


@stored("combustion.scored")
@dataclass(frozen=True, eq=False)
class Scored:
    """Predictions for rows that the models had not seen, by model; shapes are (rows, outputs).

    Attributes:
        rows: Their numbers in the file.
    """

    outputs: tuple[Channel, ...]
    rows: Integers
    measured: Floats
    predicted: dict[str, Floats]

    def rmse(self, model: str, output: str) -> float:
        """Over the rows in which the output was measured."""
        at = [channel.name for channel in self.outputs].index(output)
        errors = (self.predicted[model] - self.measured)[~np.isnan(self.measured[:, at]), at]
        return float(np.sqrt(np.mean(errors**2))) if len(errors) else float("nan")

    def table(self) -> dict[str, dict[str, float]]:
        """The RMSE by model and output."""
        return {model: {c.name: self.rmse(model, c.name) for c in self.outputs} for model in self.predicted}


@stored("combustion.comparison")
@dataclass(frozen=True, eq=False)
class Comparison:
    """The result of `compare`. A family's own name is its static model; "hybrid, adaptive" follows feedback.

    Attributes:
        models: Each family, fitted to the earlier rows.
        earlier: Which rows those are, and `fitted` the models' predictions there: training errors.
        in_time: The later rows, in order.
        folded: All rows, by cross-validation.
        traces: By family, the adaptive constants over the later rows, shape (rows, constants).
        constants: Those of the physics model.
        noise: By "internal" and "external", the later rows at each of `levels`.
        drift: The last of the later rows, after the sensors have drifted by `drifts`.
        beyond: The rows with the highest values of the input `extrapolated`, by models of the others.
    """

    training: Training
    models: dict[str, CombustionModel]
    earlier: Flags
    fitted: Scored
    in_time: Scored
    folded: Scored | None
    traces: dict[str, Floats]
    constants: tuple[Constant, ...]
    levels: tuple[float, ...] = ()
    noise: dict[str, tuple[Scored, ...]] = field(default_factory=dict)
    drifts: dict[str, float] = field(default_factory=dict)
    drift: Scored | None = None
    extrapolated: str = ""
    beyond: Scored | None = None


def compare(
    recipe: Combustion,
    data: Any,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    groups: str | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Comparison:
    """Fit and score the families, each with the other settings of `recipe`. The rows are in time order.

    Args:
        groups: A column; rows with the same value in it stay in one fold.
        settings: Those of `Compare`.
    """
    training = Training.collect(as_dataset(data), inputs, outputs, groups)
    return run_comparison(recipe, training, Compare(**settings), progress)


def run_comparison(
    recipe: Combustion, training: Training, settings: Compare, progress: Progress
) -> Comparison:
    """`compare`, for rows that have been collected already."""
    recipes, earlier = settings.recipes(recipe, training), settings.earlier(training)
    positions, names = recipe.roles.positions(training), [channel.name for channel in training.inputs]
    edge = names.index(settings.extrapolate) if settings.extrapolate else positions.get("speed", 0)
    lower = training.x[:, edge] <= np.quantile(training.x[:, edge], 1 - _EXTRAPOLATED)
    fold = fold_of_rows(training, settings.folds or 1, recipe.seed)
    splits = {"time": earlier} | ({"edge": lower} if settings.robustness and not lower.all() else {})
    splits |= {f"fold {k}": fold != k for k in np.unique(fold)} if settings.folds else {}
    tasks = [(split, name) for split in splits for name in recipes]
    work = [(recipes[name], training.select(splits[split])) for split, name in tasks]
    found = parallel_map(_train, work, label="Comparing combustion models", progress=progress, portable=True)
    models = dict(zip(tasks, found, strict=True))

    def static(split: str, rows: Flags) -> Scored:
        predicted = {name: _predict(models[split, name], training.x[rows]) for name in recipes}
        mean = np.nanmean(training.y[splits[split]], axis=0)
        baselines = {MEAN: np.tile(mean, (rows.sum(), 1)), LAST: last_values(training.y, mean)[rows]}
        return Scored(training.outputs, training.rows[rows], training.y[rows], predicted | baselines)

    timed, later, in_time = (
        {n: models["time", n] for n in recipes},
        training.select(~earlier),
        static("time", ~earlier),
    )
    tracks = {name: m.follow(m.boundary.code(later.x), later.y, m.responses) for name, m in timed.items()}
    adaptive = {f"{name}, adaptive": t.predicted.matrix(t.predicted.names) for name, t in tracks.items()}
    in_time = replace(in_time, predicted=_baselines_last(in_time.predicted | adaptive))
    comparison = Comparison(
        training, timed, earlier, static("time", earlier), in_time,
        _joined([static(split, ~kept) for split, kept in splits.items() if split.startswith("fold")]),
        {name: track.constants.matrix(track.constants.names) for name, track in tracks.items()},
        tuple(timed["physics"].constants()) if "physics" in timed else (),
    )  # fmt: skip
    if not settings.robustness:
        return comparison

    def scored(trial: Trial, history: Floats) -> Scored:
        """With baselines that see the same measurements."""
        mean, rows = in_time.predicted[MEAN], trial.scored
        last = last_values(np.vstack([training.y[earlier], history]), mean[0])[-len(history) :]
        predicted = {name: p[rows] for name, p in (trial.predicted | {MEAN: mean, LAST: last}).items()}
        return Scored(training.outputs, later.rows[rows], history[rows], predicted)

    noise = {
        place: tuple(
            scored(noisy(timed, later, place, level, recipe.seed), later.y) for level in settings.noise
        )
        for place in ("internal", "external")
    }
    sensor = positions.get("intake_pressure", 0)
    drifts = settings.drift or {names[sensor]: float(training.x[earlier, sensor].std())}
    return replace(
        comparison,
        levels=settings.noise,
        noise={place: trials for place, trials in noise.items() if len(trials[0].predicted) > 2},
        drifts=drifts,
        drift=scored(*drifted(timed, later, drifts, recipe.seed)),
        extrapolated=names[edge],
        beyond=static("edge", ~lower) if "edge" in splits else None,
    )


def last_values(y: Floats, first: Floats) -> Floats:
    """For each row, the latest measurement before it; `first` until there is one."""
    history = np.vstack([first, y[:-1]])
    latest = np.maximum.accumulate(np.where(np.isnan(history), 0, np.arange(len(y))[:, None]), axis=0)
    return np.take_along_axis(history, latest, axis=0)


def _train(task: tuple[Combustion, Training]) -> CombustionModel:
    return task[0].train(task[1], workers=1)


def _predict(model: CombustionModel, x: Floats) -> Floats:
    return model.predict(model.as_data(x)).matrix(model.outputs)


def _baselines_last(predicted: dict[str, Floats]) -> dict[str, Floats]:
    return dict(sorted(predicted.items(), key=lambda entry: entry[0] in (MEAN, LAST)))


def _joined(parts: list[Scored]) -> Scored | None:
    if not parts:
        return None
    rows, measured = np.concatenate([p.rows for p in parts]), np.vstack([p.measured for p in parts])
    order = np.argsort(rows)
    predicted = {name: np.vstack([p.predicted[name] for p in parts])[order] for name in parts[0].predicted}
    return Scored(parts[0].outputs, rows[order], measured[order], predicted)
