"""Fitting the links of a model in order: start of combustion, burn duration, burn angles, IMEP."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kennfeld.combustion.charge import ChargeFlow, Intake
from kennfeld.combustion.constants import fit_correlation
from kennfeld.combustion.regressors import BurnAngle, FedNetwork, Stage, fed
from kennfeld.combustion.roles import ANGLES, MEASURED, unit_line
from kennfeld.combustion.settings import CombustionSettings, Part
from kennfeld.core.arrays import Flags, Floats, Integers
from kennfeld.core.dataset import Channel
from kennfeld.core.errors import InputError, located
from kennfeld.models.base.candidate import Candidate
from kennfeld.models.base.chunks import in_chunks
from kennfeld.models.base.groups import shared_rows
from kennfeld.models.base.least_squares import lack_of_fit, neighbours
from kennfeld.models.base.regressor import Fit
from kennfeld.models.base.training import Sample, Training
from kennfeld.models.base.transforms import Transform
from kennfeld.models.networks.network import Network
from kennfeld.models.recipe import constant

_SHARES = {"ca10": 0.1, "ca50": 0.5, "ca90": 0.9}
_EXPONENTS, _USUAL_EXPONENT = (0.5, 8.0), 2.0


@dataclass(frozen=True, eq=False)
class Link:
    """A fit to the `known` ones of the rows `x`."""

    candidate: Candidate
    known: Flags
    x: Floats

    @property
    def stage(self) -> Stage:
        transform = self.candidate.transform
        return Stage(self.candidate.fit.regressor, transform.centre, transform.scale)

    def left_out(self, groups: list[Integers]) -> Floats:
        """Each row's prediction, in its units, when its group is left out."""
        candidate, values = self.candidate, in_chunks(self.stage.value, self.x)
        own = Sample(candidate.sample.channel, self.x, values, groups).select(self.known).groups
        residual = candidate.fit.held_out(candidate.target, own)
        values[self.known] = candidate.transform.inverse(candidate.target - residual)
        return values


class Chain:
    """Fits each link once, when it is first needed. Making one checks the roles."""

    def __init__(self, settings: CombustionSettings, training: Training, x: Floats) -> None:
        """`x` holds the coded inputs; folds of one table share their coding."""
        self.settings, self.training, self.x = settings, training, x
        self.positions = settings.roles.positions(training)
        self.roles = {at: role for role, at in self.positions.items() if role in MEASURED}
        self.groups = [] if training.groups is None else shared_rows(training.groups)
        self.is_physics, self.is_direct = settings.family == "physics", settings.family == "direct"
        self.intake: Intake | None = None
        self.flow = ChargeFlow.of(training, self.positions) if settings.family == "hybrid" else None
        if not {"ca50", "imep"} & set(self.positions) and not (self.is_physics and "soc" in self.positions):
            raise InputError("no output has the role ca50 or imep; name one in roles")
        for at, role in self.roles.items():
            if role in ANGLES and unit_line(role, training.outputs[at], training.y[:, at])[0] != 1:
                raise InputError(
                    f'"{training.outputs[at].name}" must be in degrees; convert it in [channels]'
                )
        if self.is_physics or (not self.is_direct and "ca50" in self.positions):
            self._require_burn()
        if self.is_physics and settings.engine:
            self.intake = Intake.of(training, self.positions, settings.engine)
            self._require_delay(self.intake)
            if "imep" in self.positions:
                self._pascals()

    def part(self, kept: Flags) -> "Chain":
        """The same chain, to be fitted to some of the rows."""
        chain = Chain(self.settings, self.training.select(kept), self.x[kept])
        chain.intake, chain.flow = self.intake, self.flow
        return chain

    def candidate(self, output: int) -> Candidate:
        """The fit of one output."""
        role, y, channel = (
            self.roles.get(output, "other"),
            self.training.y[:, output],
            self.training.outputs[output],
        )
        has_burn = self.is_physics or (not self.is_direct and "ca50" in self.positions)
        with located(f'"{channel.name}"'):
            if has_burn and role == self._start_role:
                return self.start.candidate
            if has_burn and role == "burn_duration":
                return self.duration.candidate
            if has_burn and role in _SHARES and "ca50" in self.positions:
                return self._burn_angle(role, channel, y)
            if self.is_physics and role == "imep":
                equation = f"imep-{self.settings.imep_constants}"
                earlier = self.start.stage, self.duration.stage
                return self._link(channel, y, "imep", equation, earlier, self._pascals()).candidate
            parts: dict[str, Part] = {
                "soc": "soc",
                "burn_duration": "burn_duration",
                "ca50": "ca50",
                "imep": "imep",
            }
            return self._link(channel, y, parts.get(role, "other")).candidate

    @cached_property
    def start(self) -> Link:
        """The start of combustion, or CA10 where that stands in."""
        channel = self.training.outputs[self.positions[self._start_role]]
        return self._link(channel, self._measured(self._start_role), "soc", f"soc-{self.settings.delay}")

    @cached_property
    def duration(self) -> Link:
        """The burn duration as measured, or else from CA10 to CA90."""
        at = self.positions.get("burn_duration")
        channel = Channel("burn duration", "deg") if at is None else self.training.outputs[at]
        return self._link(channel, self._durations(), "burn_duration", "duration", (self.start.stage,))

    @property
    def _start_role(self) -> str:
        return "soc" if "soc" in self.positions else "ca10"

    def _measured(self, role: str) -> Floats:
        return self.training.y[:, self.positions[role]]

    def _durations(self) -> Floats:
        if "burn_duration" in self.positions:
            return self._measured("burn_duration")
        return self._measured("ca90") - self._measured("ca10")

    def _pascals(self) -> float:
        return unit_line("imep", self.training.outputs[self.positions["imep"]], self._measured("imep"))[0]

    def _require_burn(self) -> None:
        filled, only_start = set(self.positions), set(self.roles.values()) == {"soc"}
        for role, instead in (("soc", ["ca10"]), ("burn_duration", [] if only_start else ["ca10", "ca90"])):
            if role not in filled and not filled >= set(instead):
                raise InputError(
                    f"the {self.settings.family} family needs the role {role}, or else "
                    f"{' and '.join(instead)}; add it to the outputs and name it in roles, "
                    'or use family = "direct"'
                )
        if only_start:
            return
        if np.isfinite(durations := self._durations()).sum() < 4 or np.nanmedian(durations) <= 0:
            raise InputError(
                "the burn duration is missing or not positive; count angles after top dead centre"
            )
        if "ca50" in filled:
            rise = self._measured("ca50") - self._measured(self._start_role)
            if np.nansum(rise) <= 0:
                raise InputError(
                    f"ca50 does not lie after {self._start_role} in the rows that have both; "
                    "count both after top dead centre"
                )

    def _require_delay(self, intake: Intake) -> None:
        start, injection = self._measured(self._start_role), intake.point(self.x).injection
        delay, mirrored = start - injection, start + injection
        if np.nanmedian(delay) < 0 or np.nanstd(mirrored) < 0.5 * np.nanstd(delay):
            raise InputError(
                f"{self._start_role} does not follow the injection: the median delay is "
                f"{np.nanmedian(delay):.3g} deg; check whether the role is injection_btdc or injection_atdc"
            )

    def _sample(self, channel: Channel, y: Floats) -> tuple[Sample, Flags]:
        return Sample(channel, self.x, y, self.groups).select(~np.isnan(y)), ~np.isnan(y)

    def _link(
        self,
        channel: Channel,
        y: Floats,
        part: Part,
        equation: str = "",
        earlier: tuple[Stage, ...] = (),
        gain: float = 1.0,
    ) -> Link:
        """By the equation, in a unit `gain` times as small, if this is physics; else by a network."""
        (sample, known), settings = self._sample(channel, y), self.settings
        if not np.ptp(sample.y):
            return Link(constant(sample), known, self.x)
        transform = Transform.fit("none", sample.y)
        if self.intake and equation:
            search = {"starts": settings.starts, "seed": settings.seed}
            fit = fit_correlation(equation, self.intake, earlier, sample.x, gain * sample.y, **search)
        else:
            feeds: tuple[Stage | ChargeFlow, ...] = (self.flow, *earlier) if self.flow else earlier
            inputs = self.x.shape[1]
            wider = replace(sample, x=fed(sample.x, inputs, feeds))
            fit = settings.network(part, wider.x).fit_target(wider, transform.forward(sample.y))
            assert isinstance(fit.regressor, Network)
            fit = replace(fit, regressor=FedNetwork(fit.regressor, inputs, feeds))
        return Link(Candidate(sample, transform, fit), known, self.x)

    def _factor(self, role: str, half: float, exponent: float) -> float:
        """The share of the burn duration from the start to this burn angle, where `half` is CA50's."""
        begun = 0.0 if self._start_role == "soc" else _SHARES["ca10"]
        start, middle, own = (
            (-math.log1p(-share)) ** (1 / exponent) for share in (begun, 0.5, _SHARES[role])
        )
        return float(half * (own - start) / (middle - start))

    @cached_property
    def _shape(self) -> tuple[float, float, bool]:
        """The factor k from CA50; then the exponent from the other burn angles, if there are any."""
        from scipy.optimize import minimize_scalar

        start, duration = self.start.left_out(self.groups), self.duration.left_out(self.groups)
        rises = {
            r: self._measured(r) - start for r in _SHARES if r in self.positions and r != self._start_role
        }
        rise = rises.pop("ca50")
        half = float(np.nansum(rise * duration) / np.sum(duration[~np.isnan(rise)] ** 2))

        def cost(exponent: float) -> float:
            return sum(
                np.nansum((y - self._factor(r, half, exponent) * duration) ** 2) for r, y in rises.items()
            )

        return (
            half,
            float(minimize_scalar(cost, bounds=_EXPONENTS).x) if rises else _USUAL_EXPONENT,
            bool(rises),
        )

    def _burn_angle(self, role: str, channel: Channel, y: Floats) -> Candidate:
        (sample, known), (half, exponent, is_shaped) = self._sample(channel, y), self._shape
        if not np.ptp(sample.y):
            return constant(sample)
        transform, factor = Transform.fit("none", sample.y), self._factor(role, half, exponent)
        by_shape = (self._factor(role, half, 1 / (1 / exponent + 1e-6)) - factor) / 1e-6

        def misses(groups: list[Integers]) -> Floats:
            rows = [np.flatnonzero(known)[group] for group in groups]
            return sample.y - (self.start.left_out(rows) + factor * self.duration.left_out(rows))[known]

        # No single Wiebe function passes through all three angles of a real burn.
        offset = 0.0 if role == "ca50" else float(misses(sample.groups).mean())
        shape = factor, by_shape, offset, half, exponent, is_shaped
        relation = BurnAngle(self.start.stage, self.duration.stage, *shape, transform.centre, transform.scale)
        residual, inherited = (misses([]) - offset) / transform.scale, in_chunks(relation.variance, sample.x)
        own = max(float(np.mean(residual**2 - inherited)), float(np.mean(residual**2)) / 4, 1e-16)
        misfit = lack_of_fit(residual, neighbours(sample.x), own, 0.0)
        fit = Fit(
            replace(relation, lack_of_fit=misfit), (own - misfit) ** 0.5, residual, inherited + misfit,
            lambda _, groups: (misses(groups) - offset) / transform.scale, 1,
        )  # fmt: skip
        return Candidate(sample, transform, fit)
