"""The families side by side: static on held-out rows, adaptive in time order, and under disturbances."""

import logging
import warnings
from collections.abc import Mapping, Sequence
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
from kennfeld.models.base.training import DataWarning, Training

ComparedFamily: TypeAlias = Literal["physics", "direct", "hybrid", "corrected", "formula"]

logger = logging.getLogger(__name__)

# The two baselines.
MEAN = "training mean"
LAST = "last value"

EXTRAPOLATED_SHARE = 0.2  # of the rows
MIN_LATER_ROWS = 5


class Compare(Settings):
    """A comparison of the families of combustion models. In Python, the arguments of `compare`.

    Attributes:
        families: The families to compare. "corrected" is the hybrid with correctors. Default: all, but
            "physics" only with an `engine`.
        folds: The folds of the static cross-validation. Use 0, which skips it, for consecutive cycles.
        train_share: The first rows, on which the models for the run in time order are fitted.
        robustness: Also run the trials of noise, drift and extrapolation.
        noise: Levels of Gaussian noise, as shares of each channel's standard deviation. It is added to the
            inputs in one trial, and to the predicted SOC and burn duration in another.
        drift: By input or output, how far its sensor drifts. Default: one standard deviation of the
            intake pressure, or else of the first input.
        extrapolate: The input whose highest fifth is held out. Default: the speed, or else the first.

    Example:
        >>> Compare(families=["direct", "hybrid"], folds=0).train_share
        0.6
    """

    families: tuple[ComparedFamily, ...] | None = Field(default=None, min_length=1)
    folds: int = Field(default=5, ge=0, le=100)
    train_share: float = Field(default=0.6, gt=0, lt=1)
    robustness: bool = True
    noise: tuple[NonNegativeFloat, ...] = Field(default=(0.05, 0.1, 0.2, 0.4), min_length=1)
    drift: dict[str, float] = Field(default_factory=dict)
    extrapolate: str | None = None

    def recipes(self, recipe: Combustion, training: Training) -> dict[str, Combustion]:
        """Each family's recipe. Raises at once for whatever would make the comparison fail."""
        self._check(training)
        available = [name for name in get_args(ComparedFamily) if name != "physics" or recipe.engine]
        recipes: dict[str, Combustion] = {}
        for name in self.families or available:
            changes: dict[str, Any] = {"family": name, "corrector": "none"}
            if name == "corrected":
                corrector = "output" if recipe.corrector == "output" else "inputs"
                changes = {"family": "hybrid", "corrector": corrector}
            with located(name):
                recipes[name] = Combustion(**dict(recipe) | changes)
                recipes[name].check(training)
        return recipes

    def _check(self, training: Training) -> None:
        inputs = [channel.name for channel in training.inputs]
        outputs = [channel.name for channel in training.outputs]
        for name in self.drift:
            _require_channel("drift", name, inputs + outputs)
        if self.extrapolate:
            _require_channel("extrapolate", self.extrapolate, inputs)
        if self.folds == 1:
            raise InputError("folds = 1 holds nothing out", remedy="give 2 or more, or 0 for none")
        earlier = self.earlier(training)
        training.select(earlier).require_rows(f" in the first {self.train_share:.0%}")
        later = (~earlier).sum()
        if later < MIN_LATER_ROWS:
            raise InputError(f"only {later} rows come after the training rows", remedy="lower train_share")

    def earlier(self, training: Training) -> Flags:
        """The rows to fit on before the run in time order."""
        return np.arange(len(training.x)) < int(self.train_share * len(training.x))


def _require_channel(key: str, name: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f'{key}: the model has no such channel as "{name}"', remedy=suggestion(name, known))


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
        return {
            model: {channel.name: self.rmse(model, channel.name) for channel in self.outputs}
            for model in self.predicted
        }


@stored("combustion.comparison")
@dataclass(frozen=True, eq=False)
class CombustionComparison:
    """The result of `compare`. A family's own name is its static model; "hybrid, adaptive" follows feedback.

    Attributes:
        training: All rows.
        models: Each family, fitted to the earlier rows.
        earlier: Which rows those are, and `fitted` the models' predictions there: training errors.
        in_time: The later rows, in order.
        folded: All rows, by cross-validation.
        traces: By family, the adaptive constants over the later rows, shape (rows, constants).
        constants: Those of the physics model.
        noise: By "internal" and "external", the later rows at each of `levels`.
        drift: The last of the later rows, after the sensors have drifted by `drifts`.
        beyond: The rows with the highest values of the input `extrapolated`, by models of the others.

    See `compare` for an example.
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


_DEFAULTS = Compare()


def compare(
    recipe: Combustion,
    data: Any,
    *,
    inputs: Sequence[str],
    outputs: Sequence[str],
    groups: str | None = None,
    families: Sequence[ComparedFamily] | None = None,
    folds: int = _DEFAULTS.folds,
    train_share: float = _DEFAULTS.train_share,
    robustness: bool = _DEFAULTS.robustness,
    noise: Sequence[float] = _DEFAULTS.noise,
    drift: Mapping[str, float] | None = None,
    extrapolate: str | None = None,
    progress: Progress = silent,
) -> CombustionComparison:
    """Fit and score the families, each with the other settings of `recipe`. The rows are in time order.

    Rows that cannot be used are named in a `DataWarning`.

    Args:
        recipe: The roles, the engine and the networks' settings. Its family is replaced.
        data: A Dataset, a dict of arrays or a data frame.
        inputs: Names of the input channels.
        outputs: Names of the responses.
        groups: A column; rows with the same value in it stay in one fold.
        families: "corrected" is the hybrid with correctors. Default: all; physics only with an `engine`.
        folds: Of the static cross-validation; 0 skips it, as consecutive cycles need.
        train_share: The first rows, on which the models for the run in time order are fitted.
        robustness: Also run the trials of noise, drift and extrapolation.
        noise: Levels of Gaussian noise, as shares of each channel's standard deviation.
        drift: By channel, how far its sensor drifts, in its unit. Default: one standard deviation of the
            intake pressure, or else of the first input.
        extrapolate: The input whose highest fifth is held out. Default: the speed, or else the first.
        progress: Called as the models are finished.

    Returns:
        The fitted models, and their predictions for rows that they had not seen.

    Example:
        >>> injection = np.random.default_rng(0).uniform(0, 10, 40)
        >>> data = {"injection [deg]": injection, "ca50 [deg]": 15 - injection + 0.1 * np.sin(9 * injection)}
        >>> found = compare(
        ...     Combustion(), data, inputs=["injection"], outputs=["ca50"],
        ...     families=["direct"], folds=0, robustness=False,
        ... )
        >>> found.in_time.rmse("direct", "ca50") < found.in_time.rmse("last value", "ca50")
        True
    """
    training = Training.collect(as_dataset(data), inputs, outputs, groups)
    for note in training.notes:
        warnings.warn(note, DataWarning, stacklevel=2)
    given: dict[str, Any] = {
        "families": families,
        "folds": folds,
        "train_share": train_share,
        "robustness": robustness,
        "noise": noise,
        "drift": drift or {},
        "extrapolate": extrapolate,
    }
    return run_comparison(recipe, training, Compare(**given), progress)


def run_comparison(
    recipe: Combustion, training: Training, settings: Compare, progress: Progress
) -> CombustionComparison:
    """`compare`, for rows that have been collected already."""
    recipes = settings.recipes(recipe, training)
    positions = recipe.roles.positions(training)
    names = [channel.name for channel in training.inputs]
    extrapolated = settings.extrapolate or names[positions.get("speed", 0)]

    # Each split marks the rows to fit on.
    earlier = settings.earlier(training)
    splits = {"time": earlier}
    column = training.x[:, names.index(extrapolated)]
    lower = column <= np.quantile(column, 1 - EXTRAPOLATED_SHARE)
    if settings.robustness and not lower.all():
        splits["extrapolation"] = lower
    folds = {}
    if settings.folds:
        fold = fold_of_rows(training, settings.folds, recipe.seed)
        folds = {f"fold {number}": fold != number for number in np.unique(fold)}
    splits |= folds
    models = _fit_splits(recipes, training, splits, progress)

    def score(split: str, rows: Flags) -> Scored:
        return _score_static(models[split], training, fitted=splits[split], scored=rows)

    later = training.select(~earlier)
    tracks = {
        name: model.follow(model.boundary.code(later.x), later.y, model.responses)
        for name, model in models["time"].items()
    }
    adaptive = {
        f"{name}, adaptive": track.predicted.matrix(track.predicted.names) for name, track in tracks.items()
    }
    static = score("time", ~earlier)
    physics = models["time"].get("physics")
    comparison = CombustionComparison(
        training=training,
        models=models["time"],
        earlier=earlier,
        fitted=score("time", earlier),
        in_time=replace(static, predicted=_baselines_last(static.predicted | adaptive)),
        folded=_joined([score(split, ~kept) for split, kept in folds.items()]),
        traces={name: track.constants.matrix(track.constants.names) for name, track in tracks.items()},
        constants=tuple(physics.constants()) if physics else (),
    )
    if not settings.robustness:
        return comparison

    logger.info("Running the trials of noise and drift")
    sensor = positions.get("intake_pressure", 0)
    drifts = settings.drift or {names[sensor]: float(training.x[earlier, sensor].std())}
    drift_trial, readings = drifted(comparison.models, later, drifts, recipe.seed)
    return replace(
        comparison,
        levels=settings.noise,
        noise=_score_noise(comparison, later, settings.noise, recipe.seed),
        drifts=drifts,
        drift=_score_trial(comparison, drift_trial, readings),
        extrapolated=extrapolated,
        beyond=score("extrapolation", ~lower) if "extrapolation" in splits else None,
    )


def _fit_splits(
    recipes: dict[str, Combustion], training: Training, splits: dict[str, Flags], progress: Progress
) -> dict[str, dict[str, CombustionModel]]:
    """The models by split and family, fitted side by side."""
    logger.info("Fitting %d families on %d splits of the rows", len(recipes), len(splits))
    tasks = [(recipe, training.select(kept)) for kept in splits.values() for recipe in recipes.values()]
    fitted = iter(
        parallel_map(_train, tasks, label="Comparing combustion models", progress=progress, portable=True)
    )
    return {split: {name: next(fitted) for name in recipes} for split in splits}


def _score_static(
    models: dict[str, CombustionModel], training: Training, *, fitted: Flags, scored: Flags
) -> Scored:
    """The models' predictions for the `scored` rows, beside baselines that saw the `fitted` ones."""
    predicted = {name: _predict(model, training.x[scored]) for name, model in models.items()}
    mean = np.nanmean(training.y[fitted], axis=0)
    predicted[MEAN] = np.tile(mean, (scored.sum(), 1))
    predicted[LAST] = last_values(training.y, mean)[scored]
    return Scored(
        outputs=training.outputs, rows=training.rows[scored], measured=training.y[scored], predicted=predicted
    )


def _score_noise(
    comparison: CombustionComparison, later: Training, levels: Sequence[float], seed: int
) -> dict[str, tuple[Scored, ...]]:
    scores = {}
    for place in ("internal", "external"):
        trials = [noisy(comparison.models, later, place, level, seed) for level in levels]
        # External noise applies only to models with a Wiebe relation.
        if trials[0].predicted:
            scores[place] = tuple(_score_trial(comparison, trial, later.y) for trial in trials)
    return scores


def _score_trial(comparison: CombustionComparison, trial: Trial, readings: Floats) -> Scored:
    """A trial on the later rows, beside baselines that see the same `readings`."""
    in_time = comparison.in_time
    mean = in_time.predicted[MEAN]
    history = np.vstack([comparison.training.y[comparison.earlier], readings])
    last = last_values(history, mean[0])[-len(readings) :]
    predicted = trial.predicted | {MEAN: mean, LAST: last}
    return Scored(
        outputs=in_time.outputs,
        rows=in_time.rows[trial.scored],
        measured=readings[trial.scored],
        predicted={name: values[trial.scored] for name, values in predicted.items()},
    )


def last_values(y: Floats, first: Floats) -> Floats:
    """For each row, the latest measurement before it; `first` until there is one."""
    history = np.vstack([first, y[:-1]])
    latest = np.maximum.accumulate(np.where(np.isnan(history), 0, np.arange(len(y))[:, None]), axis=0)
    return np.take_along_axis(history, latest, axis=0)


def _train(task: tuple[Combustion, Training]) -> CombustionModel:
    recipe, training = task
    return recipe.train(training, workers=1)


def _predict(model: CombustionModel, x: Floats) -> Floats:
    return model.predict(model.as_data(x)).matrix(model.outputs)


def _baselines_last(predicted: dict[str, Floats]) -> dict[str, Floats]:
    return dict(sorted(predicted.items(), key=lambda entry: entry[0] in (MEAN, LAST)))


def _joined(parts: list[Scored]) -> Scored | None:
    """The folds together, in the order of the rows; None if there are none."""
    if not parts:
        return None
    rows = np.concatenate([part.rows for part in parts])
    order = np.argsort(rows)
    return Scored(
        outputs=parts[0].outputs,
        rows=rows[order],
        measured=np.vstack([part.measured for part in parts])[order],
        predicted={
            name: np.vstack([part.predicted[name] for part in parts])[order] for name in parts[0].predicted
        },
    )
