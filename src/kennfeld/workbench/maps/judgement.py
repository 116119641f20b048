"""What stays in view beside the maps: the verdict, the objective, the cycle results and the margins."""

from collections.abc import Sequence
from dataclasses import dataclass

from kennfeld.calibrate.maps.result import Calibration
from kennfeld.calibrate.problem.settings import Calibrate
from kennfeld.calibrate.problem.units import FormulaUnits
from kennfeld.models.dynamic import DynamicModel
from kennfeld.models.model import Model
from kennfeld.report.page import Tone, Verdict
from kennfeld.report.sections.calibrate import cautions, what_was_audited
from kennfeld.report.sections.transient import qualified_by_cycles


@dataclass(frozen=True, kw_only=True)
class KeyFigure:
    """A predicted figure of the maps.

    Attributes:
        base: The same with the base dataset.
        unedited: The same before the hand edits; None if there are none.
    """

    name: str
    unit: str
    value: float
    base: float | None
    unedited: float | None


@dataclass(frozen=True, kw_only=True)
class LimitMargin:
    """One limit.

    Attributes:
        margin: Its least margin, negative where it is broken; None where its formula has no value.
        price: The objective gained for each unit by which it is relaxed.
    """

    text: str
    unit: str
    margin: float | None
    price: float | None


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """The audit of the maps as they stand.

    Attributes:
        findings: Why they fail, a sentence for each finding.
        cautions: What to know before trusting maps that pass.
        figures: The objective, then the means over cycles, then the totals of cycles in time.
    """

    passed: bool
    tone: Tone
    headline: str
    sentence: str
    findings: list[str]
    cautions: list[str]
    figures: list[KeyFigure]
    limits: list[LimitMargin]


def judge(
    calibration: Calibration,
    optimised: Calibration,
    settings: Calibrate,
    model: Model | DynamicModel,
    other_cautions: Sequence[str],
) -> Judgement:
    """`calibration` has the hand edits, and `optimised` does not. No edit changes `other_cautions`."""
    units = FormulaUnits.of(model)
    verdict = _verdict(calibration, settings)
    limits = []
    for text, margin in calibration.audit.least_margins.items():
        limit = LimitMargin(
            text=text,
            unit=units.of_margin(text),
            margin=margin if abs(margin) < float("inf") else None,
            price=calibration.prices.get(text),
        )
        limits.append(limit)
    return Judgement(
        passed=calibration.audit.passed,
        tone=verdict.tone,
        headline=verdict.headline,
        sentence=verdict.sentence,
        findings=calibration.reasons,
        cautions=[*(cautions(calibration) if calibration.audit.passed else []), *other_cautions],
        figures=_key_figures(calibration, optimised, settings, units),
        limits=limits,
    )


def _verdict(calibration: Calibration, settings: Calibrate) -> Verdict:
    if not calibration.audit.passed:
        headline = "The edited maps fail their audit" if calibration.edits else "The limits cannot be met"
        return Verdict("bad", headline, "These maps cannot be downloaded.")
    verdict = Verdict("good", "The maps pass their audit", f"They {what_was_audited(calibration, settings)}.")
    return qualified_by_cycles(verdict, calibration.runs.values())


def _key_figures(
    calibration: Calibration, optimised: Calibration, settings: Calibrate, units: FormulaUnits
) -> list[KeyFigure]:
    base = calibration.base
    has_edits = calibration.edits > 0
    objective = KeyFigure(
        name=f"mean {settings.goal}" if settings.goal_is_over_cells else settings.goal,
        unit=units.of_objective(settings.goal),
        value=calibration.objective,
        base=base.objective if base else None,
        unedited=optimised.objective if has_edits else None,
    )
    figures = [objective]
    for text, value in calibration.means.items():
        if text == settings.goal:
            continue
        mean = KeyFigure(
            name=text,
            unit=units.of_figure(text),
            value=value,
            base=base.means[text] if base else None,
            unedited=optimised.means[text] if has_edits else None,
        )
        figures.append(mean)
    for cycle, run in calibration.runs.items():
        for name, cumulative in run.cumulative.items():
            total = KeyFigure(
                name=f"{name}, total over {cycle or 'the cycle'}",
                unit=cumulative.unit,
                value=cumulative.value,
                base=base.runs[cycle].cumulative[name].value if base else None,
                unedited=optimised.runs[cycle].cumulative[name].value if has_edits else None,
            )
            figures.append(total)
    return figures
