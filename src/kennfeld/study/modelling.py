"""The `[model]` section: fit, score on unseen rows, and save."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, InstanceOf, model_validator

from kennfeld.core.errors import InputError, listing, suggestion
from kennfeld.core.formulas.expressions import CYCLE_MEAN, Limit, parse_limits
from kennfeld.core.settings import Settings
from kennfeld.core.store import fingerprint
from kennfeld.formats.ecu.map_files import write_maps
from kennfeld.models.equations import equations
from kennfeld.models.networks.network import Network
from kennfeld.models.networks.search import MLPSearch
from kennfeld.models.neurons import Neurons
from kennfeld.models.recipe import Recipe
from kennfeld.models.tables.recipe import fitted_tables
from kennfeld.models.training import Training
from kennfeld.models.validation import Validation, validate
from kennfeld.report.sections.model import equation_section, model_section, network_section, tables_section
from kennfeld.study.folder import MODEL, TABLE_FILES
from kennfeld.study.holding_out import fitted_and_unseen, validation_scheme
from kennfeld.study.job import Job
from kennfeld.study.kinds import KINDS

if TYPE_CHECKING:
    from kennfeld.study.schema import Study

_ROLES = ("inputs", "outputs")


class ModelSection(Settings):
    """The channels, and the recipe that `kind` and all other keys make."""

    inputs: tuple[str, ...] = Field(min_length=1)
    outputs: tuple[str, ...] = Field(min_length=1)
    recipe: InstanceOf[Recipe]

    @model_validator(mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        kind = str(given.get("kind", "auto"))
        if kind not in KINDS:
            raise InputError(f'there is no kind "{kind}"; {suggestion(kind, KINDS)}')
        known = [*_ROLES, *KINDS[kind].model_fields]
        for key in given:
            if key not in known:
                owners = listing(f'"{name}"' for name, other in KINDS.items() if key in other.model_fields)
                remedy = f"it belongs to kind = {owners}" if owners else suggestion(key, known)
                raise InputError(f'unknown key "{key}"; {remedy}')
        recipe = KINDS[kind].model_validate({key: v for key, v in given.items() if key not in _ROLES})
        return {role: given[role] for role in _ROLES if role in given} | {"recipe": recipe}


def collect_rows(job: Job) -> None:
    """Find the rows to be fitted, so that mistakes show before the wait."""
    if section := job.study.model:
        data, _ = fitted_and_unseen(job)
        with job.within("model"):
            job.training = Training.collect(
                data, section.inputs, section.outputs, validation_scheme(job).groups
            )
            study_recipe(job, section).check(job.training)


def fit_model(job: Job) -> None:
    """Fit and validate, or take both from the cache, and write the model file."""
    if (section := job.study.model) is None:
        return
    recipe, scheme, (data, test) = study_recipe(job, section), validation_scheme(job), fitted_and_unseen(job)
    channels: dict[str, Any] = {"inputs": section.inputs, "outputs": section.outputs}

    def compute() -> Validation:
        method: dict[str, Any] = {"folds": scheme.folds or 5, "groups": scheme.groups, "test": test}
        return validate(recipe, data, **channels, **method, design=job.study.design, progress=job.progress)

    with job.within("model"):
        held_out = None if test is None else Training.collect(test, **channels)
        key = job.cache.key(
            fingerprint((job.training, held_out)),
            repr(recipe),
            repr((scheme.folds, scheme.groups, job.study.design)),
        )
        validation = job.cache.get("model", key, compute)
    model = replace(validation.model, derivations=job.derivations, preprocessing=job.preprocessing)
    model.save(job.output(MODEL))
    job.result.model, job.result.validation = model, replace(validation, model=model)
    summary = _summary(validation) | {"recipe": recipe}
    job.record("model", summary, model_section(validation, limits=limit_lines(job.study, model.outputs)))
    if written := {
        r.channel.name: equations(model, r.channel.name)
        for r in model.responses
        if isinstance(r.regressor, Neurons)
    }:
        job.record("equations", written, equation_section(written))
    if tables := fitted_tables(model):
        marks = {table.label: np.where(table.hits == 0, "no hits", "") for table in tables}
        title = job.result.title + (" (from simulated data)" if job.result.simulated else "")
        for name in TABLE_FILES:
            write_maps(job.output(name), [table.map for table in tables], title=title, marks=marks)
        job.record("tables", tables, tables_section(tables))
    if network := next((r.regressor for r in model.responses if isinstance(r.regressor, Network)), None):
        job.record("networks", _training_summary(network), network_section(network, model.inputs))


def study_recipe(job: Job, section: ModelSection) -> Recipe:
    """The recipe, with the study's seed unless it has its own, and a place for a search to resume from."""
    recipe = section.recipe
    if isinstance(recipe, MLPSearch):
        recipe = recipe.model_copy(
            update={
                "store": job.folder.confine(
                    job.path.parent / (recipe.store or job.folder.cache.resolve() / "networks")
                )
            }
        )
    return job.seeded(recipe)


def limit_lines(study: "Study", outputs: list[str]) -> dict[str, list[float]]:
    """For each response, the constants that the study's limits compare it with."""
    lines: dict[str, list[float]] = {}
    sections = (study.calibrate, study.optimize)
    for text in dict.fromkeys(text for section in sections if section for text in section.limits):
        for limit in _parsed(text):
            match limit.excess.tree:
                case ("Sub", str(name), float(level)) | ("Sub", float(level), str(name)) if name in outputs:
                    lines.setdefault(name, []).append(level)
    return lines


def _parsed(text: str) -> list[Limit]:
    with suppress(InputError):  # its own section reports the mistake
        return parse_limits(text, [CYCLE_MEAN])
    return []


def _summary(validation: Validation) -> dict[str, Any]:
    responses = {
        held_out.channel.name: {
            "unit": held_out.channel.unit,
            "model": response.regressor.describe(),
            "transform": response.transform.kind,
            "held_out": held_out.scores,
            "pure_error": held_out.pure_error,
            "suspected_outliers": held_out.outliers,
            "discounted_rows": validation.model.rows[response.discounted],
            "blocked_ratio": response.blocked_ratio,
        }
        for held_out, response in zip(validation.responses, validation.model.responses, strict=True)
    }
    return {
        "inputs": validation.model.inputs,
        "validation": validation.method,
        "confounded_with_run_order": validation.confounded,
        "responses": responses,
    }


def _training_summary(network: Network) -> dict[str, Any]:
    figures = ("epochs", "stop", "effective_weights", "log_evidence", "training_error", "validation_error")
    members = [
        {"network": str(m.architecture)} | {n: getattr(m, n) for n in figures} for m in network.training
    ]
    return {"members": members, "search": network.search}
