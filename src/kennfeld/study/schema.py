"""A whole study. Each section's class lives beside the stage that runs it."""

from typing import Self

from pydantic import Field, NonNegativeInt, model_validator

from kennfeld.calibrate.points.settings import Optimize
from kennfeld.calibrate.settings import Calibrate
from kennfeld.combustion import Compare
from kennfeld.core.channels import ChannelSettings
from kennfeld.core.errors import InputError
from kennfeld.core.settings import Settings
from kennfeld.export import Export
from kennfeld.study.holding_out import ValidationSection
from kennfeld.study.logs import DriveSection, LogsSection
from kennfeld.study.measurements import DataSection
from kennfeld.study.modelling import ModelSection
from kennfeld.study.optimizing import ConfirmSection
from kennfeld.study.planning import DesignSection
from kennfeld.study.pressure import PressureSection
from kennfeld.study.screening import ScreenSection
from kennfeld.study.simulating import SimulateSection
from kennfeld.study.suggesting import SuggestSection
from kennfeld.thermal.comparison import Thermal

_SOURCES = ("data", "simulate", "pressure")
_DRIVES = ("logs", "drive")
# For a section, the sections of which it needs at least one.
_NEEDS = {
    "channels": (*_SOURCES, *_DRIVES),
    "screen": _SOURCES,
    "model": _SOURCES,
    "validation": ("model",),
    "combustion": ("model",),
    "optimize": ("model",),
    "confirm": ("model",),
    "calibrate": ("model",),
    "export": ("model", "thermal"),
    "suggest": ("calibrate",),
    "thermal": _DRIVES,
}
_STARTS = ("design", *_SOURCES, *_DRIVES)


class Study(Settings):
    """The content of a study file. A stage runs if its section is there."""

    title: str = ""
    description: str = ""
    seed: NonNegativeInt = 0
    design: DesignSection | None = None
    simulate: SimulateSection | None = None
    data: DataSection | None = None
    pressure: PressureSection | None = None
    logs: LogsSection | None = None
    drive: DriveSection | None = None
    channels: dict[str, ChannelSettings] = Field(default_factory=dict)
    screen: ScreenSection | None = None
    model: ModelSection | None = None
    validation: ValidationSection | None = None
    combustion: Compare | None = None
    thermal: Thermal | None = None
    optimize: Optimize | None = None
    confirm: ConfirmSection | None = None
    calibrate: Calibrate | None = None
    suggest: SuggestSection | None = None
    export: Export | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for section, sources in _NEEDS.items():
            if getattr(self, section) and not any(getattr(self, source) for source in sources):
                raise InputError(f"[{section}] has nothing to work on; add {_either(sources)}")
        if not any(getattr(self, section) for section in _STARTS):
            raise InputError(f"there is nothing to run; add {_either(_STARTS)}")
        return self

    @model_validator(mode="after")
    def _drives_alone(self) -> Self:
        present = [section for section in _STARTS if getattr(self, section)]
        if present[-1] in _DRIVES and len(present) > 1:
            raise InputError(f"[{present[0]}] and [{present[-1]}] are two sources of data; keep one")
        if present[-1] in _DRIVES and not self.thermal:
            raise InputError(f"[{present[-1]}] gives trips for a dynamic model; add [thermal]")
        return self

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.simulate is None:
            return self
        if self.design and self.simulate.plan:
            raise InputError("[design] and the plan of [simulate] are two plans; keep one")
        if self.design or self.simulate.plan:
            if self.data:
                raise InputError(
                    "[simulate] and [data] are two sources of data; keep one. "
                    "To compare the simulator with measurements, name them in [simulate.bench]"
                )
        elif not self.simulate.bench or (not self.data and (self.model or self.screen or self.channels)):
            raise InputError('[simulate] has no runs to make; add [design], or plan = "a run sheet"')
        return self


def _either(sections: tuple[str, ...]) -> str:
    return " or ".join(f"[{section}]" for section in sections)
