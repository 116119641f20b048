"""What an engine's TOML file holds. The bundled files explain each constant."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Discriminator, Field, Tag, model_validator

from kennfeld.core.errors import suggestion
from kennfeld.core.settings import Settings
from kennfeld.physics import Cylinder, Friction

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Efficiency = Annotated[float, Field(gt=0, le=1)]
Exponent = Annotated[float, Field(gt=1, le=10)]
Timing = Annotated[float, Field(ge=-60, le=100)]
Kelvin = Annotated[float, Field(ge=200, le=1500)]


class Domain(NamedTuple):
    """An input's unit, and the widest range in which the equations mean anything."""

    unit: str
    least: float
    most: float


class Range(Settings):
    """How far an input can be moved, and where it stands when it is not given."""

    low: float
    high: float
    default: float | None = None

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.low >= self.high:
            raise ValueError(f"low = {self.low:g} must be below high = {self.high:g}")
        if self.default is not None and not self.low <= self.default <= self.high:
            raise ValueError(f"default = {self.default:g} must lie between {self.low:g} and {self.high:g}")
        return self


# Told apart by their form, so that a mistake in one is not also reported as a mistake in the other.
_RangeOrFixed = Annotated[
    Annotated[Range, Tag("range")] | Annotated[float, Tag("fixed")],
    Discriminator(lambda entry: "range" if isinstance(entry, dict | Range) else "fixed"),
]


class Noise(Settings):
    """Standard deviation of a bench reading: a share of the value, and a part in the output's unit."""

    relative: NonNegative = 0.0
    absolute: NonNegative = 0.0


class Valves(Settings):
    """Valve events with both cams at zero, and the valves' resistance to flow."""

    intake_opens_btdc_deg: Timing
    intake_closes_abdc_deg: Timing
    exhaust_opens_bbdc_deg: Timing
    exhaust_closes_atdc_deg: Timing
    sealing_lead_deg: NonNegative
    sealing_lead_deg_per_1000rpm: NonNegative
    blowdown_deg: Positive
    pressure_loss: Annotated[float, Field(ge=0, le=0.2)]
    overlap_flow: NonNegative


class Walls(Settings):
    """Heat exchange with the cylinder and the ports."""

    temperature_k: Kelvin
    woschni_factor: NonNegative
    intake_heating: Share
    exhaust_cooling: NonNegative


class Fuel(Settings):
    """The fuel's energy and its need of air."""

    heating_value_mj_kg: Positive
    stoichiometric_ratio: Positive


class Manifolds(Settings):
    """Intake and exhaust of a naturally aspirated engine."""

    air_temperature_k: Kelvin
    evaporation_cooling_k: NonNegative
    runner_diameter_mm: Positive
    ram_gain: NonNegative
    ram_sharpness: NonNegative
    back_pressure_kpa: NonNegative


class Flame(Settings):
    """Combustion, knock, stability and emissions of a spark-ignition engine."""

    duration_deg: Positive
    exponent: Exponent
    target_ca50_deg: float
    mixture_spread: Positive
    octane: Positive
    cyclic_variation: NonNegative
    crevice_share: Share
    nox_factor: NonNegative


class Turbocharger(Settings):
    """The air path of a turbodiesel, with low-pressure exhaust gas recirculation."""

    turbine_area_cm2: Positive
    vane_authority: Annotated[float, Field(ge=1)]
    turbine_efficiency: Efficiency
    compressor_efficiency: Efficiency
    compressor_flow_kg_s: Positive
    tailpipe_area_cm2: Positive
    egr_area_cm2: NonNegative
    coolant_temperature_k: Kelvin


class Spray(Settings):
    """Injection, combustion and emissions of a diesel engine."""

    nozzle_area_mm2: Positive
    cetane: Positive
    premixed_duration_deg: Positive
    mixing_duration_deg: Positive
    exponent: Exponent
    density_exponent: NonNegative
    mixture_spread: Positive
    nox_residence_ms: NonNegative
    soot_formation: NonNegative
    soot_oxidation_per_ms: NonNegative


class FullLoad(Settings):
    """The fuel that a diesel injects when `fuel` is not given."""

    fuel_mg: Positive
    rated_speed_rpm: Positive
    rise_per_1000rpm_less: float
    cut_per_1000m: float
    cut_rise_per_1000rpm_less: float


_BRAKE = {"torque": "Nm", "power": "kW", "bmep": "bar", "bsfc": "g/kWh"}
_CYCLE = {
    "imep": "bar",
    "peak_pressure": "bar",
    "wall_heat": "kW",
    "air_flow": "kg/h",
    "exhaust_pressure": "kPa",
    "exhaust_temp": "degC",
    "residual": "%",
    "burn_duration": "deg",
    "ca10": "deg",
    "ca50": "deg",
    "ca90": "deg",
}
_SHARED_INPUTS = {
    "speed": Domain("rpm", 50, 20_000),
    "intake_cam": Domain("deg", -60, 60),
    "exhaust_cam": Domain("deg", -60, 60),
}


class Constants(Settings):
    """What every engine has.

    Attributes:
        steps: Runge-Kutta steps from intake closing to exhaust opening.
        inputs: A range for each input that can be set; a number for each that is fixed.
    """

    DOMAINS: ClassVar[dict[str, Domain]]
    OUTPUTS: ClassVar[dict[str, str]]
    SCHEDULED: ClassVar[str]  # the input that the engine sets itself if it has no value
    LOAD: ClassVar[str]  # the input by which the bench holds a demanded torque
    FUEL_FLOW: ClassVar[str]
    EITHER: ClassVar[tuple[str, ...]] = ()  # two ways to state one input

    name: str
    cylinders: int = Field(ge=1)
    steps: int = Field(default=40, ge=16, le=2000)
    inputs: dict[str, _RangeOrFixed]
    cylinder: Cylinder
    valves: Valves
    walls: Walls
    friction: Friction
    fuel: Fuel
    noise: dict[str, Noise] = Field(default_factory=dict)

    @classmethod
    def sections(cls) -> dict[str, type[Settings]]:
        """The sections that hold physical constants."""
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        return {name: k for name, k in kinds.items() if isinstance(k, type) and issubclass(k, Settings)}

    def numbers(self) -> dict[str, float]:
        """Every physical constant, by a name such as `friction.constant_bar`."""
        return {f"{name}.{key}": value for name in self.sections() for key, value in getattr(self, name)}

    @model_validator(mode="after")
    def _inputs_are_known_and_possible(self) -> Self:
        for name, entry in self.inputs.items():
            if name not in self.DOMAINS:
                raise ValueError(f'[inputs]: unknown input "{name}"; {suggestion(name, self.DOMAINS)}')
            unit, least, most = self.DOMAINS[name]
            for value in (entry.low, entry.high) if isinstance(entry, Range) else (entry,):
                if not least <= value <= most:
                    raise ValueError(f"[inputs] {name}: {value:g} must lie in {least:g} to {most:g} {unit}")
        for name in self.DOMAINS:
            if name not in self.inputs and name not in self.EITHER:
                raise ValueError(f'[inputs] lacks "{name}"; give it a range, or a number to fix it')
        if self.EITHER and sum(name in self.inputs for name in self.EITHER) != 1:
            raise ValueError(f"[inputs] needs exactly one of {' and '.join(self.EITHER)}")
        return self

    @model_validator(mode="after")
    def _noise_is_on_readings(self) -> Self:
        readings = [name for name in self.OUTPUTS if name not in ("power", "bmep", "bsfc")]
        for name in self.noise:
            if name not in readings:
                raise ValueError(f'[noise]: "{name}" is not a reading; {suggestion(name, readings)}')
        return self


class SparkIgnition(Constants):
    """A naturally aspirated, port-injected engine."""

    DOMAINS = _SHARED_INPUTS | {
        "manifold_pressure": Domain("kPa", 5, 110),
        "spark": Domain("deg", -30, 80),
        "lambda": Domain("-", 0.6, 1.8),
        "fuel_air_ratio": Domain("-", 0.035, 0.11),
        "intake_length": Domain("mm", 20, 3000),
    }
    OUTPUTS = _BRAKE | {"fuel": "kg/h"} | _CYCLE | {"knock": "-", "cov_imep": "%", "nox": "ppm", "hc": "ppm"}
    SCHEDULED = "spark"
    LOAD = "manifold_pressure"
    FUEL_FLOW = "fuel"
    EITHER = ("lambda", "fuel_air_ratio")

    kind: Literal["spark-ignition"]
    manifolds: Manifolds
    flame: Flame


class Diesel(Constants):
    """A turbocharged engine with one direct injection a cycle."""

    DOMAINS = _SHARED_INPUTS | {
        "fuel": Domain("mg", 0.1, 1e5),
        "injection": Domain("deg", -20, 50),
        "rail_pressure": Domain("bar", 100, 3500),
        "egr": Domain("%", 0, 100),
        "vane": Domain("%", 0, 100),
        "exhaust_flap": Domain("%", 0, 90),
        "cooler": Domain("%", 0, 100),
        "compressor": Domain("-", 0.5, 2),
        "altitude": Domain("m", -500, 11_000),
    }
    OUTPUTS = (
        _BRAKE
        | {"fuel_flow": "kg/h"}
        | _CYCLE
        | {"soc": "deg", "intake_pressure": "kPa", "intake_temp": "degC", "lambda": "-", "egr_rate": "%"}
        | {"nox": "g/h", "soot": "g/h"}
    )
    SCHEDULED = LOAD = "fuel"
    FUEL_FLOW = "fuel_flow"

    kind: Literal["diesel"]
    turbocharger: Turbocharger
    spray: Spray
    full_load: FullLoad
