"""A whole study, and the reading of its file. Each section's class lives beside the stage that runs it."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Discriminator, Field, NonNegativeInt, Tag, ValidationError, model_validator

from kennfeld.calibrate.live.settings import LiveBench, require_single_points
from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.combustion import Compare
from kennfeld.core.channels import ChannelSettings
from kennfeld.core.errors import InputError, located, shortened
from kennfeld.core.files import read_bytes
from kennfeld.core.settings import Settings, explain
from kennfeld.export import Export
from kennfeld.formats.encoding import decode
from kennfeld.formats.limits import MAX_STUDY_BYTES, check_size
from kennfeld.models.sweeps.recipe import Sweeps
from kennfeld.study.stages.confirm import ConfirmSection
from kennfeld.study.stages.control import ControlSection
from kennfeld.study.stages.data import DataSection
from kennfeld.study.stages.design import DesignSection
from kennfeld.study.stages.drive import DriveSection
from kennfeld.study.stages.dynamic import DynamicModelSection
from kennfeld.study.stages.ecu import EcuSection
from kennfeld.study.stages.logs import LogsSection
from kennfeld.study.stages.model import ModelSection
from kennfeld.study.stages.pressure import PressureSection
from kennfeld.study.stages.saved_model import SavedModelSection
from kennfeld.study.stages.screen import ScreenSection
from kennfeld.study.stages.simulate import SimulateSection
from kennfeld.study.stages.suggest import SuggestSection
from kennfeld.study.stages.torque_structure import TorqueStructureSection
from kennfeld.study.stages.transient import TransientSection
from kennfeld.study.stages.validation import ValidationSection
from kennfeld.thermal.comparison import Thermal
from kennfeld.thermal.predictive.settings import PredictiveCooling

_GIVE_ROWS = ("data", "simulate", "bench", "pressure")
_GIVE_DRIVES = ("logs", "drive", "transient.simulate")
_NEED_NOTHING = ("design", *_GIVE_ROWS, *_GIVE_DRIVES)
# For a section, the sections of which it needs at least one.
_NEEDS = {
    "channels": (*_GIVE_ROWS, *_GIVE_DRIVES),
    "bench": ("design",),
    "sweeps": ("data", "simulate", "pressure"),
    "torque_structure": ("sweeps", "calibrate"),
    "screen": _GIVE_ROWS,
    "model": (*_GIVE_ROWS, *_GIVE_DRIVES),
    "validation": ("model",),
    "combustion": ("model",),
    "control": ("model",),
    "optimize": ("model",),
    "confirm": ("model",),
    "calibrate": ("model",),
    "export": ("model", "thermal"),
    "suggest": ("calibrate",),
    "thermal": _GIVE_DRIVES,
    "cooling": _GIVE_DRIVES,
}
_NEED_A_FIT = ("validation", "combustion")
_NEED_A_STEADY_MODEL = (
    "validation",
    "combustion",
    "control",
    "optimize",
    "confirm",
    "torque_structure",
    "suggest",
)

# What copying from a page adds: no-break spaces, and a code fence. The first group matches strings and
# comments, only so that they are passed over.
_PASTED = re.compile(
    r"""("{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*'|#.*)|\u00a0|^```\w*$""",
    re.MULTILINE,
)


class _DynamicKeys(dict[str, Any]):
    """The keys of `[model]` in a study with logs. The keys alone do not tell that the model is dynamic."""


def _section_of(study: Any, name: str) -> Any:
    """A section such as "transient.simulate", of a study or of its keys; None if it is not there."""
    for key in name.split("."):
        study = study.get(key) if isinstance(study, dict) else getattr(study, key, None)
    return study


def has_drives(keys: dict[str, Any]) -> bool:
    """Do these keys of a study give it logs or drives, and so a dynamic model?"""
    return any(_section_of(keys, section) is not None for section in _GIVE_DRIVES)


def _form_of_model(given: Any) -> str:
    if isinstance(given, _DynamicKeys | DynamicModelSection):
        return "dynamic"
    names_a_file = isinstance(given, dict) and "file" in given
    return "saved" if names_a_file or isinstance(given, SavedModelSection) else "fitted"


FittedOrSaved = Annotated[
    Annotated[ModelSection, Tag("fitted")]
    | Annotated[SavedModelSection, Tag("saved")]
    | Annotated[DynamicModelSection, Tag("dynamic")],
    Discriminator(_form_of_model),
]


class Study(Settings):
    """The content of a study file. A stage runs if its section is there.

    In Python, each section is a dict of the same keys. `Study.model_json_schema()` describes them all.

    Attributes:
        title: The title of the report. Default: the name of the study file.
        description: A paragraph below the title.
        seed: The seed of every random choice. The same study and seed give the same numbers.
        design: A test plan.
        transient: A transient test plan, and the virtual engine that runs it.
        simulate: A virtual engine or another simulator that runs the plan.
        bench: A live bench that kennfeld drives, within protective limits.
        data: A file of measurements, in place of `[simulate]` or `[bench]`.
        pressure: Cylinder pressure, analysed into rows of data.
        logs: Measured drives or transient bench runs, for `[model]` or `[thermal]`.
        drive: Simulated drives of the virtual vehicle, in place of `[logs]`.
        ecu: The dataset that the study starts from.
        channels: Short names, units and derived channels.
        sweeps: A curve through each sweep, and its features.
        screen: Which factors matter.
        model: The models of the responses: fitted, or from a file. With logs, a dynamic model.
        validation: The rows on which the models are scored.
        combustion: A comparison of the families of combustion models.
        control: A cycle-to-cycle controller that inverts the model, and its trial.
        thermal: Dynamic models of temperatures, fitted to drives.
        cooling: A predictive strategy for valve and fan, over the study's thermal or dynamic model.
        optimize: The best settings at single operating points.
        confirm: New bench results to set beside the model.
        calibrate: The ECU's maps.
        torque_structure: The efficiency curve and the inverse of a torque map, written with the maps.
        suggest: What to measure next.
        export: C, ONNX or an FMU of the model and the maps.

    Example:
        >>> study = Study(data={"file": "bench.csv"}, model={"inputs": ["spark"], "outputs": ["torque"]})
        >>> study.model.recipe.kind
        'auto'
    """

    title: str = ""
    description: str = ""
    seed: NonNegativeInt = 0
    design: DesignSection | None = None
    transient: TransientSection | None = None
    simulate: SimulateSection | None = None
    bench: LiveBench | None = None
    data: DataSection | None = None
    pressure: PressureSection | None = None
    logs: LogsSection | None = None
    drive: DriveSection | None = None
    ecu: EcuSection | None = None
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    sweeps: Sweeps | None = None
    screen: ScreenSection | None = None
    model: FittedOrSaved | None = None
    validation: ValidationSection | None = None
    combustion: Compare | None = None
    control: ControlSection | None = None
    thermal: Thermal | None = None
    cooling: PredictiveCooling | None = None
    optimize: Optimize | None = None
    confirm: ConfirmSection | None = None
    calibrate: Calibrate | None = None
    torque_structure: TorqueStructureSection | None = None
    suggest: SuggestSection | None = None
    export: Export | None = None

    @property
    def sections(self) -> list[Settings]:
        """The settings of the stages that the study has."""
        return [value for _, value in self if isinstance(value, Settings)]

    def _present(self, sections: tuple[str, ...]) -> list[str]:
        return [section for section in sections if _section_of(self, section)]

    @model_validator(mode="before")
    @classmethod
    def _logs_make_the_model_dynamic(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(given.get("model"), dict):
            return given
        if has_drives(given) and "file" not in given["model"]:
            return given | {"model": _DynamicKeys(given["model"])}
        return given

    @model_validator(mode="after")
    def _dataset_is_default_base(self) -> Self:
        if self.ecu and self.calibrate:
            base = self.calibrate.base or self.ecu.dataset
            a2l = self.calibrate.a2l or self.ecu.a2l
            encoding = self.calibrate.encoding or self.ecu.encoding
            update = {"base": base, "a2l": a2l, "encoding": encoding}
            object.__setattr__(self, "calibrate", self.calibrate.model_copy(update=update))
        return self

    @model_validator(mode="after")
    def _modes_are_categories(self) -> Self:
        """The data may name the modes as `[calibrate]` does."""
        if not self.calibrate or not isinstance(self.model, ModelSection):
            return self
        for name, modes in self.calibrate.modes.items():
            entry = self.channels.get(name, ChannelSettings())
            if name in self.model.inputs and not entry.categories and not entry.source:
                others = {other: own for other, own in self.channels.items() if other != name}
                numbered = entry.model_copy(update={"categories": modes})
                object.__setattr__(self, "channels", {name: numbered} | others)
        return self

    def _refuse_work_of_a_fit(self) -> None:
        need_a_fit = self._present(_NEED_A_FIT)
        if need_a_fit:
            raise InputError(
                f"[{need_a_fit[0]}] belongs to a fit, but [model] names a saved file",
                remedy="remove it. To set new measurements beside a saved model, name them in [confirm]",
            )
        if self.suggest and self.suggest.rounds:
            raise InputError(
                "the rounds of [suggest] refit the model, but [model] names a saved file",
                remedy="remove rounds",
            )
        if self.channels and not self._present(_GIVE_ROWS):
            raise InputError(
                "[channels] has nothing to work on",
                remedy="remove it, since a saved model brings the channels of its own study",
            )

    @model_validator(mode="after")
    def _transient_plan_is_not_steady(self) -> Self:
        if self.transient is None:
            return self
        if self.bench:
            raise InputError(
                "[bench] drives to steady points, and cannot run the time table of [transient]",
                remedy="keep one. The bench's own automation runs transient-plan.csv, for [logs]",
            )
        if self.sweeps:
            raise InputError(
                "[sweeps] needs steady points, and [transient] plans none",
                remedy="give each a study of its own",
            )
        return self

    @model_validator(mode="after")
    def _bench_runs_no_sweeps(self) -> Self:
        """A live test may reorder its runs, or stop short of one in any factor, and does not name sweeps."""
        if self.bench is None:
            return self
        if self.design:
            require_single_points(self.design)
        if self.sweeps:
            raise InputError(
                "[sweeps] needs whole sweeps, but [bench] measures single points",
                remedy="remove [sweeps]. Or remove [bench], and name measured sweeps in [data]",
            )
        return self

    @model_validator(mode="after")
    def _complete(self) -> Self:
        has_saved_model = isinstance(self.model, SavedModelSection)
        if has_saved_model:
            self._refuse_work_of_a_fit()
        for section, needed in _NEEDS.items():
            if has_saved_model and section == "model":
                continue
            if getattr(self, section) and not self._present(needed):
                raise InputError(f"[{section}] has nothing to work on", remedy=f"add {_either(needed)}")
        if not self._present(_NEED_NOTHING) and not self.transient and not has_saved_model:
            raise InputError("there is nothing to run", remedy=f"add {_either(_NEED_NOTHING)}")
        return self

    @model_validator(mode="after")
    def _drives_alone(self) -> Self:
        drives = self._present(_GIVE_DRIVES)
        if not drives:
            return self
        sources = self._present(_NEED_NOTHING)
        if len(sources) > 1:
            raise InputError(f"[{sources[0]}] and [{drives[-1]}] are two sources of data", remedy="keep one")
        if self.thermal and self.model:
            raise InputError("[model] and [thermal] would each save a model", remedy="keep one")
        if not self.thermal and not isinstance(self.model, DynamicModelSection):
            raise InputError(
                f"[{drives[-1]}] gives trips for a dynamic model",
                remedy="add [thermal], or [model] with inputs and outputs",
            )
        steady = self._present(_NEED_A_STEADY_MODEL)
        if steady:
            raise InputError(
                f"[{steady[0]}] needs a steady-state model, and [{drives[-1]}] gives a dynamic one",
                remedy="remove it, or take steady points from the logs with [data]",
            )
        return self

    @model_validator(mode="after")
    def _bench_alone(self) -> Self:
        others = self._present(("data", "simulate", "pressure"))
        if self.bench and others:
            raise InputError(f"[bench] and [{others[0]}] are two sources of data", remedy="keep one")
        return self

    @model_validator(mode="after")
    def _simulator_has_work(self) -> Self:
        if self.simulate is None:
            return self
        if self.design and self.simulate.plan:
            raise InputError("[design] and the plan of [simulate] are two plans", remedy="keep one")
        has_plan = bool(self.design or self.simulate.plan)
        if has_plan and self.data:
            raise InputError(
                "[simulate] and [data] are two sources of data",
                remedy="keep one. To compare the simulator with measurements, name them in [simulate.bench]",
            )
        needs_rows = isinstance(self.model, ModelSection) or self.screen or self.channels
        lacks_rows = needs_rows and not self.data
        if not has_plan and (lacks_rows or not self.simulate.bench):
            raise InputError("[simulate] has no runs to make", remedy='add [design], or plan = "a run sheet"')
        return self


def load_study(path: Path) -> Study:
    """The checked content of a study file."""
    return parse_study(study_text(path), path.name)


def study_text(path: Path) -> str:
    """The file as TOML, however it was saved or pasted."""
    check_size(path, MAX_STUDY_BYTES)
    text = decode(read_bytes(path), path.name)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _PASTED.sub(lambda found: found[1] or " ", text)


def parse_study(text: str, name: str) -> Study:
    """The checked content of that text, or one plain message for whatever is wrong in it."""
    with located(name):
        try:
            return validated_study(tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise InputError(_syntax_message(str(error), text)) from None
        except RecursionError:
            raise InputError(
                "its brackets are nested too deeply", remedy="this is not a study file"
            ) from None


def validated_study(keys: dict[str, Any]) -> Study:
    """The study with these keys, or one plain message for the first mistake in them."""
    try:
        return Study.model_validate(keys)
    except ValidationError as error:
        raise InputError(explain(error, keys)) from None


def _either(sections: tuple[str, ...]) -> str:
    return " or ".join(f"[{section}]" for section in sections)


def _syntax_message(cause: str, text: str) -> str:
    line = ""
    position = re.search(r"at line (\d+)", cause)
    if position:
        line = text.split("\n")[int(position[1]) - 1].strip()
    if "\\" in line:
        remedy = "write a path with / or in 'single quotes', since a backslash in double quotes is an escape"
    elif re.search("[“”„]", line):
        remedy = 'use straight quotes: "'
    elif re.search(r"=\s*-?\d+,\d", line):
        remedy = "use a point as the decimal sign"
    elif "twice" in cause or "overwrite" in cause:
        remedy = "give each section and key once"
    else:
        remedy = 'a study is TOML: key = value, with text in "quotes" and lists in [brackets]'
    if line:
        return f"{cause} in `{shortened(line)}`; {remedy}"
    return f"{cause}; {remedy}"
