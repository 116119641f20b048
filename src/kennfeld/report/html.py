"""A report as one HTML file."""

from functools import cache
from importlib.resources import files
from typing import Any

from kennfeld.report.serialised import ReportOut


def render(report: ReportOut) -> str:
    """A page that needs no network. All text is escaped."""
    assets = files("kennfeld.report") / "assets"
    style = "".join((assets / name).read_text("utf-8") for name in ("report.css", "blocks.css"))
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    page: str = _template().render(
        report=report,
        style=style,
        behaviour=(assets / "report.js").read_text("utf-8"),
        plotly=plotly.read_text("utf-8"),
    )
    return page


@cache
def _template() -> Any:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("kennfeld.report", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")
