"""Loading the saved models and the virtual engines that a study names."""

from pathlib import Path

from kennfeld import engines, model_files
from kennfeld.core.errors import InputError
from kennfeld.models.model import Model
from kennfeld.models.protocol import FittedModel
from kennfeld.study.folder import MODEL
from kennfeld.study.stage import Job


def open_model(job: Job, name: str) -> FittedModel:
    """The model in this `.kfm` file."""
    if job.locate(name).resolve() == (job.folder.path / MODEL).resolve():
        raise InputError(
            f"{name} is what this run would replace",
            value=name,
            remedy="copy it beside the study and name the copy, or choose another --out",
        )
    return model_files.load(job.input(name))


def open_steady_model(job: Job, name: str) -> Model:
    """The same, for a setting that cannot use a dynamic model."""
    model = open_model(job, name)
    if not isinstance(model, Model):
        raise InputError(f"{name} holds a dynamic model", value=name, remedy="name a steady-state model")
    return model


def open_engine(job: Job, engine: str | Path | engines.Engine) -> engines.Engine:
    """A bundled engine, the one in a TOML file, or one that was given in Python."""
    if isinstance(engine, engines.Engine):
        return engine
    if engine not in engines.BUNDLED:
        path = job.input(str(engine))
        if path.is_file():
            return engines.load(path)
    return engines.load(engine, folder=job.home)  # it explains a name that is neither
