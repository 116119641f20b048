"""Figures as plain plotly dictionaries, which are built many times faster than plotly's objects."""

import html
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kennfeld.core.arrays import Flags, Floats, Integers

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
RED = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
SERIES = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, YELLOW)

GREY = "#8793A1"
INK = "#1C2733"
BAND = "rgba(0,114,178,0.2)"
SHADE = "rgba(135,147,161,0.22)"

MAX_POINTS = 2000
# For points whose `customdata` are rows of the data.
ROW_POINTS: dict[str, Any] = {
    "hovertemplate": "row %{customdata}<br>%{x:.5g}, %{y:.5g}<extra></extra>",
}

_AXIS = {
    "gridcolor": "#E7ECF2",
    "linecolor": "#B9C3CE",
    "showline": True,
    "zeroline": False,
    "automargin": True,
}


def label(text: str, width: int | None = None) -> str:
    """A user's text as plotly shows it literally, wrapped to `width` characters if given."""
    lines = [""]
    for word in text.replace("_", "_\0").replace(" ", " \0").split("\0"):
        if width and lines[-1] and len(lines[-1]) + len(word.rstrip()) > width:
            lines.append("")
        lines[-1] += word
    escaped = (
        html.escape(line, quote=False).replace("%{", "%&#123;").replace("$", "&#36;") for line in lines
    )
    return "<br>".join(escaped)


def subsample(count: int, limit: int = MAX_POINTS) -> Integers:
    """The positions of all points or, where there are too many to draw, of a fixed random sample."""
    if count <= limit:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, limit, replace=False))


def subsample_of(marked: Flags, limit: int = MAX_POINTS) -> Integers:
    """As `subsample`, among the marked points."""
    positions = np.flatnonzero(marked)
    return positions[subsample(len(positions), limit)]


def extremes(values: Floats, limit: int = MAX_POINTS) -> Integers:
    """About `limit` positions of a trace: its ends, and the minimum and maximum of each stretch.

    A line through these loses no peak. Several traces, as the columns of `values`, share the positions.
    """
    steps = len(values)
    if steps <= limit:
        return np.arange(steps)
    positions = [np.array([0, steps - 1])]
    traces = np.reshape(values, (steps, -1)).T
    length = math.ceil(2 * len(traces) * steps / limit)
    firsts = np.arange(0, steps, length)
    for trace in traces:
        stretches = np.pad(trace, (0, -steps % length), mode="edge").reshape(-1, length)
        positions.append(firsts + np.nan_to_num(stretches, nan=np.inf).argmin(axis=1))
        positions.append(firsts + np.nan_to_num(stretches, nan=-np.inf).argmax(axis=1))
    return np.unique(np.concatenate(positions))


def unit_suffix(unit: str) -> str:
    """What follows a title, as in " [Nm]"; empty without a unit."""
    return f" [{unit}]" if unit else ""


@dataclass
class Figure:
    """Traces on a grid of panels.

    Attributes:
        gaps: The space between columns and between rows, as shares of the figure.
    """

    height: int = 360
    rows: int = 1
    columns: int = 1
    gaps: tuple[float, float] = (0.08, 0.08)
    data: list[dict[str, Any]] = field(default_factory=list)
    layout: dict[str, Any] = field(default_factory=dict)

    def panel(self, row: int = 0, column: int = 0, x: str = "", y: str = "") -> "Panel":
        """Axes at this place in the grid, with titles that are escaped already."""
        number = row * self.columns + column + 1
        suffix = "" if number == 1 else str(number)
        width = (1 + self.gaps[0]) / self.columns
        height = (1 + self.gaps[1]) / self.rows
        across = [column * width, (column + 1) * width - self.gaps[0]]
        down = [1 - (row + 1) * height + self.gaps[1], 1 - row * height]
        for name, other, title, domain in (("x", "y", x, across), ("y", "x", y, down)):
            own = {"anchor": other + suffix, "domain": np.clip(domain, 0, 1).tolist()}
            self.layout[f"{name}axis{suffix}"] = _AXIS | own | {"title": {"text": title, "standoff": 6}}
        return Panel(self, suffix)

    def outer_panel(self, row: int, column: int, x: str, y: str) -> "Panel":
        """As `panel`, with titles and tick labels only along the grid's bottom and left edges."""
        is_bottom = row == self.rows - 1
        is_left = column == 0
        panel = self.panel(row, column, x if is_bottom else "", y if is_left else "")
        panel.axis("x")["showticklabels"] = is_bottom
        panel.axis("y")["showticklabels"] = is_left
        return panel

    def legend(self) -> None:
        """Show the named traces above the panels."""
        self.layout |= {
            "showlegend": True,
            "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
        }

    def as_dict(self) -> dict[str, Any]:
        """What plotly takes."""
        common = {
            "height": self.height,
            "margin": {"l": 50, "r": 15, "t": 15, "b": 45},
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
            "paper_bgcolor": "white",
            "plot_bgcolor": "white",
            "showlegend": False,
            "hovermode": "closest",
            # That button uploads the data. Set here, it stays off however a notebook shows the figure.
            "modebar": {"remove": ["sendChartToCloud"]},
        }
        return {"data": self.data, "layout": common | self.layout}


@dataclass(frozen=True)
class Panel:
    """One pair of axes."""

    figure: Figure
    suffix: str

    def axis(self, name: str) -> dict[str, Any]:
        """The settings of "x" or "y", to change."""
        settings: dict[str, Any] = self.figure.layout[f"{name}axis{self.suffix}"]
        return settings

    def add(self, kind: str, **trace: Any) -> None:
        """Add a trace of this plotly type. It is in the legend if it has a name."""
        placed = {"type": kind, "xaxis": f"x{self.suffix}", "yaxis": f"y{self.suffix}"}
        self.figure.data.append(placed | {"showlegend": "name" in trace, "name": ""} | trace)

    def histogram(self, counts: Integers, edges: Floats) -> None:
        """Draw the result of `numpy.histogram`."""
        self.add("bar", x=(edges[1:] + edges[:-1]) / 2, y=counts, marker={"color": BLUE})

    def legend_square(self, name: str, colour: str, size: float) -> None:
        """Explain a coloured area in the legend."""
        self.points([None], [None], colour, size, name=name, marker={"symbol": "square", "opacity": 1})

    def points(self, x: Any, y: Any, colour: str = BLUE, size: float = 5, **trace: Any) -> None:
        marker = {"color": colour, "size": size, "opacity": 0.65} | trace.pop("marker", {})
        self.add("scatter", x=x, y=y, mode="markers", marker=marker, **trace)

    def line(self, x: Any, y: Any, colour: str = BLUE, dash: str = "solid", **trace: Any) -> None:
        line = {"color": colour, "width": 2 if dash == "solid" else 1.3, "dash": dash}
        self.add("scatter", x=x, y=y, line=line, **{"mode": "lines"} | trace)

    def band(self, x: Floats, low: Floats, high: Floats, **trace: Any) -> None:
        outline = {"x": np.r_[x, x[::-1]], "y": np.r_[low, high[::-1]], "mode": "none", "hoverinfo": "skip"}
        self.add("scatter", fill="toself", fillcolor=BAND, **outline, **trace)

    def shade(self, start: float, stop: float) -> None:
        """Grey out a stretch of x."""
        refs = {
            "xref": f"x{self.suffix}",
            "yref": f"y{self.suffix} domain",
            "x0": start,
            "x1": stop,
            "y0": 0,
            "y1": 1,
        }
        style = {"type": "rect", "fillcolor": SHADE, "line": {"width": 0}, "layer": "below"}
        self.figure.layout.setdefault("shapes", []).append(refs | style)
