"""The `[model]` section: fit, score on unseen rows, and save."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pydantic import Field, GetJsonSchemaHandler, InstanceOf, ValidationError, model_validator
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

import kennfeld.combustion  # noqa: F401 (it defines a kind of model)
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.core.archive import pack
from kennfeld.core.dataset import Dataset
from kennfeld.core.docstrings import describe_properties
from kennfeld.core.errors import InputError, listing, located, suggestion
from kennfeld.core.files import write_atomically
from kennfeld.core.progress import Progress
from kennfeld.core.settings import Settings, settings_error
from kennfeld.core.stored import RECOMPUTED
from kennfeld.models.base.training import Training
from kennfeld.models.gmdh.equations import equations
from kennfeld.models.gmdh.neurons import Neurons
from kennfeld.models.gp.prior.differences import compare_with_prior
from kennfeld.models.gp.prior.matching import refuse_shared_rows
from kennfeld.models.gp.prior.recipe import RecipeWithPrior
from kennfeld.models.model import Model
from kennfeld.models.networks.network import Network
from kennfeld.models.networks.search import MLPSearch
from kennfeld.models.recipe import Recipe
from kennfeld.models.registry import model_kinds
from kennfeld.models.tables.recipe import Tables
from kennfeld.models.validation import Validation, validate
from kennfeld.models.validation.comparison import ModelComparison, by_name
from kennfeld.report.plots.limit_lines import limit_lines
from kennfeld.report.sections.model import (
    comparison_section,
    equation_section,
    model_section,
    network_section,
)
from kennfeld.report.sections.prior import prior_section
from kennfeld.study.folder import MODEL
from kennfeld.study.stage import Job, ReportEntry, StageOutput
from kennfeld.study.stages.data import Measurements
from kennfeld.study.stages.design import DesignSection
from kennfeld.study.stages.prior import describe_source, open_prior, simulate_prior, simulator_of

DEFAULT_KIND = "auto"

_CHANNEL_KEYS = ("inputs", "outputs")
_OWN_KEYS = (*_CHANNEL_KEYS, "compare")  # all others belong to the recipe


class ModelSection(Settings):
    """The steady-state models to fit to the study's rows.

    Attributes:
        inputs: The channels that the bench sets.
        outputs: The responses. Each gets a model of its own.
        compare: Further kinds to score on the same rows: each a name, or a table with `kind` and its keys.
        recipe: In Python, a recipe such as `kf.models.Polynomial()` may stand for `kind` and its keys.
    """

    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    compare: tuple[str | dict[str, Any] | InstanceOf[Recipe], ...] = ()
    recipe: InstanceOf[Recipe]

    @model_validator(mode="before")
    @classmethod
    def _make_recipe(cls, given: Any) -> Any:
        if not isinstance(given, dict) or isinstance(given.get("recipe"), Recipe):
            return given
        own = {key: value for key, value in given.items() if key in _OWN_KEYS}
        keys = {key: value for key, value in given.items() if key not in _OWN_KEYS}
        return own | {"recipe": _recipe_of(keys, beside=(*_OWN_KEYS, "file"))}

    @model_validator(mode="after")
    def _check_compared(self) -> Self:
        for recipe in (self.recipe, *map(_compared_recipe, self.compare)):
            simulator_of(_prior_of(recipe))
        return self

    @classmethod
    def __get_pydantic_json_schema__(
        cls, core_schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        """The section as it is written: the channels, beside the keys of one of the kinds."""
        names = {"type": "array", "items": {"type": "string"}, "minItems": 1}
        compared = {"type": "array", "items": {"type": ["string", "object"]}}
        alternatives = []
        for kind, recipe in model_kinds().items():
            recipe.model_rebuild()  # settings are built on first use
            own = handler.resolve_ref_schema(handler(recipe.__pydantic_core_schema__))
            properties = dict.fromkeys(_CHANNEL_KEYS, names) | {"compare": compared} | own["properties"]
            describe_properties(properties, recipe)
            describe_properties(properties, cls)
            required = [*_CHANNEL_KEYS, *own.get("required", ())]
            if kind != DEFAULT_KIND:
                required.append("kind")
            alternatives.append(own | {"properties": properties, "required": required})
        return {"title": cls.__name__, "oneOf": alternatives}

    def recipe_for(self, job: Job) -> Recipe:
        """The recipe, ready to be fitted. A simulator that is its prior is run now."""
        return self.with_simulated_prior(self.recipe_to_check(job), job)

    def recipe_to_check(self, job: Job) -> Recipe:
        """The recipe with the study's seed unless it has its own, and its files found. Nothing is run."""
        return _for_job(self.recipe, job)

    def with_simulated_prior(self, recipe: Recipe, job: Job, rows: Training | None = None) -> Recipe:
        """The recipe with a model in the place of a simulator. Without `[design]`, `rows` give the ranges."""
        simulator = simulator_of(_prior_of(recipe))
        if simulator is None:
            return recipe
        prior = simulate_prior(job, simulator, self.inputs, self.outputs, rows)
        return recipe.model_copy(update={"prior": prior})

    def compared_for(self, job: Job) -> dict[str, Recipe]:
        """`recipe_to_check`, and then those of `compare`, by name. One that is repeated counts once."""
        recipes = [self.recipe_to_check(job)]
        for entry in self.compare:
            recipe = _for_job(_compared_recipe(entry), job)
            if recipe not in recipes:
                recipes.append(recipe)
        return by_name(recipes)


@dataclass(frozen=True, eq=False)
class RowSplit:
    """Which rows are fitted, and which are scored. `[validation]` decides it.

    Attributes:
        training: The model's channels in the fitted rows.
        held_out: The same in the test rows. Without these, `folds` are held out in turn.
        data: The whole fitted rows. Only what is in `training` matters to a fit, so a new channel, for a
            limit say, changes no cache key.
        test: Likewise for `held_out`.
    """

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    groups: str | None
    folds: int
    training: Training
    held_out: Training | None
    data: Dataset = field(metadata=RECOMPUTED)
    test: Dataset | None = field(metadata=RECOMPUTED)


def resolve_prior(job: Job, section: ModelSection, split: RowSplit) -> StageOutput | None:
    """Put a model in the place of the prior's file or simulator, once for all later stages."""
    if _prior_of(section.recipe) is None:
        return None
    with job.within("model"):
        recipe = section.with_simulated_prior(section.recipe_to_check(job), job, split.training)
        prior = _prior_of(recipe)
        if isinstance(prior, Model) and split.held_out is not None:
            refuse_shared_rows(prior, split.held_out)
    return StageOutput(results=[section.model_copy(update={"recipe": recipe})])


def fit_model(
    job: Job,
    section: ModelSection,
    measurements: Measurements,
    split: RowSplit,
    design: DesignSection | None,
    calibrate: Calibrate | None,
    optimize: Optimize | None,
) -> StageOutput:
    """Fit and validate, or take both from the cache, and write the model file."""
    recipe = section.recipe_for(job)
    with job.within("model"):
        validation = job.cache.call("model", _validate, recipe, split, design, recipe.seed)
    model = replace(
        validation.model,
        derivations=measurements.derivations,
        preprocessing=measurements.preprocessing,
        simulated=measurements.simulated,
    )
    write_atomically(job.output(MODEL), job.cache.call_in_memory(pack, model))
    outputs = [response.channel for response in model.responses]
    report = model_section(validation, limits=limit_lines(limits_of(calibrate, optimize), outputs))
    entry = ReportEntry("model", _summary(validation) | {"recipe": recipe}, report)
    return StageOutput(results=[model, replace(validation, model=model)], entries=[entry])


def describe_prior(job: Job, section: ModelSection, model: Model) -> StageOutput | None:
    """Report how far the model follows its prior, and where the new engine differs."""
    prior = _prior_of(section.recipe)
    if not isinstance(prior, Model):
        return None
    comparison = compare_with_prior(model, prior)
    as_written: ModelSection = dict(job.settings)["model"]
    source = describe_source(_prior_of(as_written.recipe))
    summary = {
        "source": source,
        "rows": len(prior.rows),
        "simulated": prior.simulated,
        "responses": {difference.channel.name: difference for difference in comparison.differences},
        "new_responses": comparison.new_responses,
        "new_inputs": comparison.new_inputs,
        "held_inputs": comparison.held_inputs,
        "rows_beyond": comparison.rows_beyond,
    }
    entry = ReportEntry("prior", summary, prior_section(comparison, source))
    return StageOutput(results=[comparison], entries=[entry])


def check_compared_kinds(job: Job, section: ModelSection, training: Training) -> None:
    """Refuse a kind that does not suit the rows before the first fit."""
    with job.within("model"):
        recipes = section.compared_for(job)
    for name, recipe in recipes.items():
        with job.within("model"), located(f"compare: {name}"):
            recipe.check(training)


def compare_kinds(
    job: Job, section: ModelSection, split: RowSplit, validation: Validation, design: DesignSection | None
) -> StageOutput | None:
    """Score the kinds of `compare` on the folds of the study's own model, or take that from the cache."""
    if not section.compare:
        return None
    recipes = section.compared_for(job)
    own_name, *other_names = recipes
    fold_seed = recipes[own_name].seed
    validations = {own_name: validation}
    for position, name in enumerate(other_names):
        with job.within("model"), located(f"compare: {name}"):
            recipes[name] = section.with_simulated_prior(recipes[name], job, split.training)
            validations[name] = job.cache.call(
                f"compared{position}", _validate, recipes[name], split, design, fold_seed
            )
    comparison = ModelComparison(validations)
    summary = {name: _summary(validations[name]) | {"recipe": recipe} for name, recipe in recipes.items()}
    entry = ReportEntry("model_comparison", summary, comparison_section(comparison))
    return StageOutput(results=[comparison], entries=[entry])


def describe_equations(model: Model) -> StageOutput | None:
    """Report the formulas of GMDH models."""
    names = [response.channel.name for response in model.responses if isinstance(response.regressor, Neurons)]
    if not names:
        return None
    formulas = {name: equations(model, name) for name in names}
    return StageOutput(entries=[ReportEntry("equations", formulas, equation_section(formulas))])


def describe_network(model: Model) -> StageOutput | None:
    """Report the training of a neural network."""
    for response in model.responses:
        network = response.regressor
        if isinstance(network, Network):
            section = network_section(network, model.inputs)
            return StageOutput(entries=[ReportEntry("networks", _training_summary(network), section)])
    return None


def limits_of(*sections: Calibrate | Optimize | None) -> list[str]:
    """The limits of those of the sections that the study has."""
    return [text for section in sections if section for text in section.limits]


def _for_job(recipe: Recipe, job: Job) -> Recipe:
    if isinstance(recipe, MLPSearch):
        store = recipe.store or job.folder.cache.resolve() / "networks"
        recipe = recipe.model_copy(update={"store": job.folder.confine(job.home / store)})
    if isinstance(recipe, Tables) and job.base is not None:
        recipe = recipe.with_base(job.base)
    prior = _prior_of(recipe)
    if isinstance(prior, str) and simulator_of(prior) is None:
        recipe = recipe.model_copy(update={"prior": open_prior(job, prior)})
    return job.seeded(recipe)


def _prior_of(recipe: Recipe) -> object:
    return recipe.prior if isinstance(recipe, RecipeWithPrior) else None


def _compared_recipe(entry: str | dict[str, Any] | Recipe) -> Recipe:
    if isinstance(entry, Recipe):
        return entry
    keys = {"kind": entry} if isinstance(entry, str) else entry
    with located("compare"):
        try:
            return _recipe_of(keys)
        except ValidationError as error:
            raise settings_error(error, keys) from None


def _recipe_of(keys: dict[str, Any], beside: Sequence[str] = ()) -> Recipe:
    """The recipe of these keys. A misspelt one may have meant one of those `beside` them."""
    kinds = model_kinds()
    kind = str(keys.get("kind", DEFAULT_KIND))
    if kind not in kinds:
        raise InputError(f'there is no kind "{kind}"', remedy=suggestion(kind, kinds))
    known = [*beside, *kinds[kind].model_fields]
    for key in keys:
        if key in known:
            continue
        owners = [f'"{name}"' for name, other in kinds.items() if key in other.model_fields]
        if owners:
            raise InputError(f'unknown key "{key}"', remedy=f"it belongs to kind = {listing(owners)}")
        raise InputError(f'unknown key "{key}"', remedy=suggestion(key, known))
    return kinds[kind].model_validate(keys)


def _validate(
    recipe: Recipe, split: RowSplit, design: DesignSection | None, fold_seed: int, *, progress: Progress
) -> Validation:
    return validate(
        recipe,
        split.data,
        inputs=split.inputs,
        outputs=split.outputs,
        folds=split.folds,
        fold_seed=fold_seed,
        groups=split.groups,
        test=split.test,
        design=design,
        progress=progress,
    )


def _summary(validation: Validation) -> dict[str, Any]:
    model = validation.model
    responses = {}
    for held_out, response in zip(validation.responses, model.responses, strict=True):
        responses[held_out.channel.name] = {
            "unit": held_out.channel.unit,
            "model": response.regressor.describe(),
            "transform": response.transform.kind,
            "held_out": held_out.scores,
            "pure_error": held_out.pure_error,
            "suspected_outliers": held_out.outliers,
            "discounted_rows": model.rows[response.discounted],
            "blocked_ratio": response.blocked_ratio,
        }
    return {
        "inputs": model.inputs,
        "validation": validation.method,
        "confounded_with_run_order": validation.confounded,
        "responses": responses,
    }


def _training_summary(network: Network) -> dict[str, Any]:
    members = [
        {
            "network": str(member.architecture),
            "epochs": member.epochs,
            "stop": member.stop,
            "effective_weights": member.effective_weights,
            "log_evidence": member.log_evidence,
            "training_error": member.training_error,
            "validation_error": member.validation_error,
        }
        for member in network.training
    ]
    return {"members": members, "search": network.search}
