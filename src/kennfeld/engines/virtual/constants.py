"""What an engine's TOML file holds. Angles are crank degrees."""

from typing import Annotated, ClassVar, Literal, NamedTuple, Self

from pydantic import Discriminator, Field, Tag, model_validator

from kennfeld.core.errors import suggestion
from kennfeld.core.settings import Settings
from kennfeld.engines.bench.faults import Noise
from kennfeld.physics import Cylinder, Friction

Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Efficiency = Annotated[float, Field(gt=0, le=1)]
Exponent = Annotated[float, Field(gt=1, le=10)]
Timing = Annotated[float, Field(ge=-60, le=100)]
Kelvin = Annotated[float, Field(ge=200, le=1500)]


class InputDomain(NamedTuple):
    """An input's unit, and the widest range in which the equations mean anything."""

    unit: str
    minimum: float
    maximum: float


class Range(Settings):
    """How far an input can be moved, and where it stands when it is not given.

    Attributes:
        low: The lowest value, in the input's unit.
        high: The highest.
        default: The value where a plan has none. Without one, the input must be given, unless the engine
            sets it itself.
    """

    low: float
    high: float
    default: float | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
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


class Valves(Settings):
    """Valve events with both cams at zero, and the valves' resistance to flow.

    Attributes:
        intake_opens_btdc_deg: Before top dead centre.
        intake_closes_abdc_deg: After bottom dead centre.
        exhaust_opens_bbdc_deg: Before bottom dead centre.
        exhaust_closes_atdc_deg: After top dead centre.
        sealing_lead_deg: The cylinder acts as sealed this long before the intake closes.
        sealing_lead_deg_per_1000rpm: What speed adds to that.
        blowdown_deg: How long the pressure takes to fall to the exhaust's, at a mean piston speed of 10 m/s.
        pressure_loss: The share of the pressure that is lost across a valve, at 10 m/s.
        overlap_flow: The share of the displacement that flows back in 40 deg of overlap, at 10 m/s.
    """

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
    """Heat exchange with the cylinder and the ports.

    Attributes:
        temperature_k: Of the walls.
        woschni_factor: A factor on Woschni's heat transfer coefficient.
        intake_heating: The share of its gap to the walls' temperature that fresh charge closes, at 10 m/s.
        exhaust_cooling: The transfer units of the exhaust port, at 1 kg/s for each m² of piston.
    """

    temperature_k: Kelvin
    woschni_factor: NonNegative
    intake_heating: Share
    exhaust_cooling: NonNegative


class Fuel(Settings):
    """The fuel's energy and its need of air.

    Attributes:
        heating_value_mj_kg: The lower heating value.
        stoichiometric_ratio: The kg of air that one kg of fuel needs.
    """

    heating_value_mj_kg: Positive
    stoichiometric_ratio: Positive


class Manifolds(Settings):
    """Intake and exhaust of a naturally aspirated engine.

    Attributes:
        air_temperature_k: In the intake manifold.
        evaporation_cooling_k: How much the fuel cools the charge at lambda 1.
        runner_diameter_mm: Of one intake runner.
        ram_gain: The relative rise of the trapped pressure where the runner resonates.
        ram_sharpness: The quality factor of that resonance.
        back_pressure_kpa: Of the exhaust above ambient, at 50 g/s.
    """

    air_temperature_k: Kelvin
    evaporation_cooling_k: NonNegative
    runner_diameter_mm: Positive
    ram_gain: NonNegative
    ram_sharpness: NonNegative
    back_pressure_kpa: NonNegative


class Flame(Settings):
    """Combustion, knock, stability and emissions of a spark-ignition engine.

    Attributes:
        duration_deg: From the spark to 99.9% burnt, at 10 m/s, 1 bar and a laminar flame speed of 0.7 m/s.
        exponent: Wiebe's m + 1.
        target_ca50_deg: After top dead centre. The spark is set for it where none is given.
        mixture_spread: The unevenness of lambda.
        octane: The fuel's octane number.
        cyclic_variation: The relative scatter of the burn duration, at a flame speed of 0.7 m/s.
        crevice_share: The crevices' volume over the clearance volume.
        nox_factor: A factor on the Zeldovich rate.
    """

    duration_deg: Positive
    exponent: Exponent
    target_ca50_deg: float
    mixture_spread: Positive
    octane: Positive
    cyclic_variation: NonNegative
    crevice_share: Share
    nox_factor: NonNegative


class Turbocharger(Settings):
    """The air path of a turbodiesel, with low-pressure exhaust gas recirculation.

    Attributes:
        turbine_area_cm2: The effective area with the vanes half closed.
        vane_authority: The open area over the closed one.
        turbine_efficiency: At its best, bearings included.
        compressor_efficiency: At its best.
        compressor_flow_kg_s: The corrected flow of best efficiency.
        tailpipe_area_cm2: The effective area with the flap open.
        egr_area_cm2: The effective area with the valve open.
        coolant_temperature_k: Of the charge-air cooler.
    """

    turbine_area_cm2: Positive
    vane_authority: Annotated[float, Field(ge=1)]
    turbine_efficiency: Efficiency
    compressor_efficiency: Efficiency
    compressor_flow_kg_s: Positive
    tailpipe_area_cm2: Positive
    egr_area_cm2: NonNegative
    coolant_temperature_k: Kelvin


class Spray(Settings):
    """Injection, combustion and emissions of a diesel engine.

    Attributes:
        nozzle_area_mm2: The effective area of one injector.
        cetane: The fuel's cetane number.
        premixed_duration_deg: Of the premixed burn.
        mixing_duration_deg: What mixing adds to the injection's length, at 10 m/s, 1000 bar and 25 kg/m³.
        exponent: Wiebe's m + 1 of the mixing-controlled burn.
        density_exponent: How much a thin charge slows the mixing; 0.5 for a free jet.
        mixture_spread: The unevenness of lambda.
        nox_residence_ms: How long burnt gas stays at flame temperature.
        soot_formation: The share of the mixing-controlled fuel that becomes soot, at 100 bar and 2000 K.
        soot_oxidation_per_ms: The rate at 100 bar, 2000 K and 10% oxygen.
    """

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


class FullLoadSchedule(Settings):
    """The fuel that a diesel injects when `fuel` is not given.

    Attributes:
        fuel_mg: For one stroke, at rated speed and sea level.
        rated_speed_rpm: The speed at which that holds.
        rise_per_1000rpm_less: The share that is added for each 1000 rpm below rated speed.
        cut_per_1000m: The share that is taken off for each 1000 m of altitude, at rated speed.
        cut_rise_per_1000rpm_less: What is added to that cut for each 1000 rpm below rated speed.
    """

    fuel_mg: Positive
    rated_speed_rpm: Positive
    rise_per_1000rpm_less: float
    cut_per_1000m: float
    cut_rise_per_1000rpm_less: float


_BRAKE_OUTPUTS = {"torque": "Nm", "power": "kW", "bmep": "bar", "bsfc": "g/kWh"}
_CYCLE_OUTPUTS = {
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
    "speed": InputDomain("rpm", 50, 20_000),
    "intake_cam": InputDomain("deg", -60, 60),
    "exhaust_cam": InputDomain("deg", -60, 60),
}


class EngineConstants(Settings):
    """What every engine has.

    Attributes:
        name: By which results are labelled.
        cylinders: Their number.
        steps: Runge-Kutta steps from intake closing to exhaust opening.
        inputs: A range for each input that can be set; a number for each that is fixed.
        cylinder: The geometry of one.
        valves: Their timing and their losses.
        walls: Heat exchange.
        friction: Mechanical losses.
        fuel: Its heating value and its need of air.
        noise: The standard deviation of each reading on a good bench.
    """

    DOMAINS: ClassVar[dict[str, InputDomain]]
    OUTPUTS: ClassVar[dict[str, str]]  # the unit of each
    SCHEDULED: ClassVar[str]  # the input that the engine sets itself if it has no value
    LOAD: ClassVar[str]  # the input by which the bench holds a demanded torque
    FUEL_FLOW: ClassVar[str]  # the output from which BSFC follows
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
        sections = {}
        for name, field in cls.model_fields.items():
            if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
                sections[name] = field.annotation
        return sections

    def numbers(self) -> dict[str, float]:
        """Every physical constant, by a name such as `friction.constant_bar`."""
        numbers = {}
        for section in self.sections():
            for key, value in getattr(self, section):
                numbers[f"{section}.{key}"] = value
        return numbers

    @model_validator(mode="after")
    def _check_inputs(self) -> Self:
        for name, entry in self.inputs.items():
            if name not in self.DOMAINS:
                raise ValueError(f'[inputs]: unknown input "{name}"; {suggestion(name, self.DOMAINS)}')
            unit, minimum, maximum = self.DOMAINS[name]
            extremes = [entry.low, entry.high] if isinstance(entry, Range) else [entry]
            for value in extremes:
                if not minimum <= value <= maximum:
                    raise ValueError(
                        f"[inputs] {name}: {value:g} must lie in {minimum:g} to {maximum:g} {unit}"
                    )
        for name in self.DOMAINS:
            if name not in self.inputs and name not in self.EITHER:
                raise ValueError(f'[inputs] lacks "{name}"; give it a range, or a number to fix it')
        if self.EITHER and sum(name in self.inputs for name in self.EITHER) != 1:
            raise ValueError(f"[inputs] needs exactly one of {' and '.join(self.EITHER)}")
        return self

    @model_validator(mode="after")
    def _check_noise(self) -> Self:
        readings = [name for name in self.OUTPUTS if name not in ("power", "bmep", "bsfc")]
        for name in self.noise:
            if name not in readings:
                raise ValueError(f'[noise]: "{name}" is not a reading; {suggestion(name, readings)}')
        return self


class SparkIgnition(EngineConstants):
    """A naturally aspirated, port-injected engine.

    Attributes:
        kind: Names this kind of engine in its file.
        manifolds: The intake and the exhaust.
        flame: Combustion and emissions.
    """

    DOMAINS = _SHARED_INPUTS | {
        "manifold_pressure": InputDomain("kPa", 5, 110),
        "spark": InputDomain("deg", -30, 80),
        "lambda": InputDomain("-", 0.6, 1.8),
        "fuel_air_ratio": InputDomain("-", 0.035, 0.11),
        "intake_length": InputDomain("mm", 20, 3000),
    }
    OUTPUTS = (
        _BRAKE_OUTPUTS
        | {"fuel": "kg/h"}
        | _CYCLE_OUTPUTS
        | {"knock": "-", "cov_imep": "%", "nox": "ppm", "hc": "ppm"}
    )
    SCHEDULED = "spark"
    LOAD = "manifold_pressure"
    FUEL_FLOW = "fuel"
    EITHER = ("lambda", "fuel_air_ratio")

    kind: Literal["spark-ignition"]
    manifolds: Manifolds
    flame: Flame


class Diesel(EngineConstants):
    """A turbocharged engine with one direct injection a cycle.

    Attributes:
        kind: Names this kind of engine in its file.
        turbocharger: The air path.
        spray: Injection, combustion and emissions.
        full_load: The fuel where none is given.
    """

    DOMAINS = _SHARED_INPUTS | {
        "fuel": InputDomain("mg", 0.1, 1e5),
        "injection": InputDomain("deg", -20, 50),
        "rail_pressure": InputDomain("bar", 100, 3500),
        "egr": InputDomain("%", 0, 100),
        "vane": InputDomain("%", 0, 100),
        "exhaust_flap": InputDomain("%", 0, 90),
        "cooler": InputDomain("%", 0, 100),
        "compressor": InputDomain("-", 0.5, 2),
        "altitude": InputDomain("m", -500, 11_000),
    }
    OUTPUTS = (
        _BRAKE_OUTPUTS
        | {"fuel_flow": "kg/h"}
        | _CYCLE_OUTPUTS
        | {"soc": "deg", "intake_pressure": "kPa", "intake_temp": "degC", "lambda": "-", "egr_rate": "%"}
        | {"nox": "g/h", "soot": "g/h"}
    )
    SCHEDULED = "fuel"
    LOAD = "fuel"
    FUEL_FLOW = "fuel_flow"

    kind: Literal["diesel"]
    turbocharger: Turbocharger
    spray: Spray
    full_load: FullLoadSchedule
