"""The order in which a report is read: what was asked for first, and then what it rests on."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, get_args

from kennfeld.report.page import Overview, Section

Topic: TypeAlias = Literal["result", "model", "data", "plan", "provenance"]

# By the sections' keys. Every other section is a result.
_KEYS: dict[Topic, tuple[str, ...]] = {
    "model": (
        "model",
        "dynamic",
        "thermal",
        "prior",
        "model_comparison",
        "combustion",
        "equations",
        "formulas",
        "networks",
        "acceptance",
        "learning_curve",
        "sobol",
    ),
    "data": ("data", "trips", "sweeps", "pressure", "drift", "screening", "bench"),
    "plan": ("design", "transient", "simulation", "comparison", "engine_fit"),
    "provenance": ("provenance",),
}


def topic_of(section: Section) -> Topic:
    """What the section is about."""
    for topic, keys in _KEYS.items():
        if section.key in keys:
            return topic
    return "result"


def in_reading_order(sections: Sequence[Section]) -> list[Section]:
    """Sort sections by topic. Within its topic, the section that gives the page's verdict comes first."""
    verdict = Overview.of(sections).verdict

    def rank(section: Section) -> tuple[int, bool]:
        gives_verdict = verdict is not None and section.verdict is verdict
        return get_args(Topic).index(topic_of(section)), not gives_verdict

    return sorted(sections, key=rank)
