"""Makes the manual's pictures by running the demos: `python docs/make_pictures.py [PICTURE ...]`.

Each picture shows figures from the report of a demo. It needs Chromium and Playwright, and gcc for the
picture of exported code. The runs stay in build/demos, where a later call finds their finished stages.
"""

import ctypes
import html
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from plotly.io.json import to_json_plotly

import kennfeld as kf
from kennfeld.core.compiled import keep_compiled_code
from kennfeld.report.figure import BLUE, RED, Figure
from kennfeld.report.page import Figures, Heading, Tabs
from kennfeld.study.demo import copy_demo

PICTURES = Path(__file__).parent / "pictures"
RUNS = Path(__file__).parents[1] / "build" / "demos"

WIDTH = 960
MAP_HEIGHT = 330
STYLE = """
body { margin: 0; background: white; }
main { display: flex; padding: 8px; box-sizing: border-box; }
section { flex: 1; min-width: 0; }
h1 { font: 600 14px system-ui, sans-serif; color: #1C2733; margin: 4px 0; text-align: center; }
"""


@dataclass(frozen=True)
class Panel:
    """A figure of a picture, under its title."""

    title: str
    figure: Figure
    height: int = MAP_HEIGHT


@cache
def run_demo(name, study="study"):
    """The result of one study of a demo."""
    folders = {path.stem: (path, out) for path, out in copy_demo(name, RUNS / name)}
    return kf.run(*folders[study])


def flattened(blocks):
    for block in blocks:
        if isinstance(block, Tabs):
            for _, inner in block.tabs:
                yield from flattened(inner)
        else:
            yield block


def figures(result, section_title, heading=""):
    """The figures of a report's section, from the heading that begins with these words on."""
    section = next(each for each in result.sections if each.title.startswith(section_title))
    found = []
    is_reached = not heading
    for block in flattened(section.blocks):
        if isinstance(block, Heading) and block.text.startswith(heading):
            is_reached = True
        if is_reached and isinstance(block, Figures):
            found += block.figures
    if not found:
        raise LookupError(f'the section "{section.title}" has no figure under "{heading}"')
    return found


def tutorial():
    result = run_demo("spark-map")
    return [
        Panel("KF_SPARK [deg]", figures(result, "Maps", "KF_SPARK")[0]),
        Panel("The active constraint in each cell", figures(result, "Maps", "The active constraint")[0]),
    ]


def model_errors():
    knock = figures(run_demo("spark-map"), "Models", "Held-out predictions")[1]
    return [Panel("Held-out predictions of knock", knock, height=300)]


def readme():
    result = run_demo("si-maps")
    surface = figures(result, "Maps", "KF_SPARK")[1]
    # The panel's title names the height. At this size, the axis's own would cover that of the load.
    surface.layout["scene"]["zaxis"]["title"]["text"] = ""
    return [
        Panel("The optimised spark map [deg]", surface),
        Panel("The active limit in each cell", figures(result, "Maps", "The active constraint")[0]),
    ]


def base_maps():
    result = run_demo("si-maps")
    return [
        Panel("KF_SPARK [deg]", figures(result, "Maps", "KF_SPARK")[0]),
        Panel("The active constraint in each cell", figures(result, "Maps", "The active constraint")[0]),
    ]


def torque_structure():
    result = run_demo("torque-structure")
    return [
        Panel("KF_MBT [deg]", figures(result, "Maps", "KF_MBT")[0]),
        Panel("KL_SPARK_EFF", figures(result, "Torque structure", "KL_SPARK_EFF")[0]),
    ]


def cycle_budget():
    result = run_demo("diesel-cycle")
    return [
        Panel("KF_EGR [%]", figures(result, "Maps", "KF_EGR")[0]),
        Panel("Fuel [kg/h] against the NOx budget [g/h]", figures(result, "Maps", "The trade-off")[0]),
    ]


def altitude():
    result = run_demo("altitude")
    return [
        Panel("KF_SOI [deg]", figures(result, "Maps", "KF_SOI:")[0], height=290),
        Panel("KF_SOI_ALT [deg]", figures(result, "Maps", "KF_SOI_ALT")[0], height=290),
        Panel("KL_ALT", figures(result, "Maps", "KL_ALT")[0], height=290),
    ]


def table_from_log():
    values, _surface, _base, _new, change = figures(run_demo("ve-table"), "Fitted tables", "VE")[:5]
    return [Panel("The corrected VE table [%]", values), Panel("Its change from the dataset", change)]


def evaluate_demo():
    folder = run_demo("spark-map").folder
    datasets = [folder / name for name in ("series.dcm", "proposal.dcm", "maps.dcm")]
    return kf.evaluate(folder / "study.toml", datasets, folder / "review")


def compare_datasets():
    result = evaluate_demo()
    _series, _proposal, change = figures(result, "Datasets", "KF_SPARK")[:3]
    return [
        Panel("proposal.dcm minus series.dcm [deg]", change),
        Panel("The margin of proposal.dcm to knock <= 1", figures(result, "Datasets", "Limits")[1]),
    ]


def earlier_engine():
    run_demo("earlier-engine")
    result = run_demo("earlier-engine", "study-variant")
    return [Panel("Both engines along each input", figures(result, "The earlier engine")[0], height=400)]


def live_test():
    result = run_demo("live-test")
    return [
        Panel("Every reading of knock", figures(result, "Live test")[0], height=300),
        Panel("The expected loss of the maps", figures(result, "Live test", "Expected loss")[0], height=300),
    ]


def transient_emissions():
    result = run_demo("transient")
    return [
        Panel("The base and the new maps, as predicted", figures(result, "Maps", "drive.csv")[0], height=430),
        Panel("The new maps, predicted and true", figures(result, "True cycle results")[0], height=430),
    ]


def virtual_sensor():
    figure = figures(run_demo("thermal"), "Thermal", "Free run")[1]
    return [Panel("Free runs over a trip that no model saw", figure, height=430)]


def pressure_analysis():
    figure = figures(run_demo("cylinder-pressure"), "Cylinder pressure")[1]
    return [Panel("2000rpm.csv", figure, height=560)]


def combustion_control():
    figure = figures(run_demo("combustion", "study-control"), "Combustion control")[0]
    return [Panel("CA50 on the changed engine", figure, height=460)]


def compiled_predictions(model, rows):
    """Export the model as C, build it, and call it for each row."""
    folder = RUNS / "generated"
    kf.export.export(model, kf.export.Export(to="c")).write(folder)
    build = ["gcc", "-O2", "-shared", "-fPIC", "model.c", "-o", "model.so", "-lm"]
    subprocess.run(build, cwd=folder, check=True)
    predict = ctypes.CDLL(str(folder / "model.so")).model_predict
    inputs = rows.astype(np.float32)
    outputs = np.zeros((len(rows), len(model.outputs)), np.float32)
    for given, predicted in zip(inputs, outputs, strict=True):
        predict(np.ctypeslib.as_ctypes(given), np.ctypeslib.as_ctypes(predicted))
    return outputs


def export():
    model = run_demo("spark-map").model
    spark = np.linspace(3, 27, 17)
    points = kf.Dataset({"speed": 2000, "load": 85, "spark": spark})
    in_python = model.predict(points)
    in_c = compiled_predictions(model, points.matrix(model.inputs))
    panels = []
    for column, name in enumerate(model.outputs):
        figure = Figure()
        axes = figure.panel(x="spark [deg]", y=in_python.channel(name).header)
        axes.line(spark, in_python[name], BLUE, name="Python")
        axes.points(spark, in_c[:, column], RED, size=8, name="Compiled C")
        figure.legend()
        panels.append(Panel(f"{name} at 2000 rpm and 85 kPa", figure, height=280))
    return panels


MAKERS = {
    maker.__name__.replace("_", "-"): maker
    for maker in (
        readme,
        tutorial,
        model_errors,
        base_maps,
        torque_structure,
        cycle_budget,
        altitude,
        table_from_log,
        compare_datasets,
        earlier_engine,
        live_test,
        transient_emissions,
        virtual_sensor,
        pressure_analysis,
        combustion_control,
        export,
    )
}


def draw(page, panels, path):
    """Draw the panels side by side, and save them as a PNG file."""
    sections = "".join(
        f"<section><h1>{html.escape(panel.title)}</h1><div></div></section>" for panel in panels
    )
    page.evaluate("content => { document.body.innerHTML = content }", f"<main>{sections}</main>")
    for place, panel in zip(page.query_selector_all("section > div"), panels, strict=True):
        plot = panel.figure.as_dict()
        plot["layout"]["height"] = panel.height
        plot["config"] = {"displayModeBar": False}
        place.evaluate(
            "async (place, plot) => { await Plotly.newPlot(place, JSON.parse(plot)) }", to_json_plotly(plot)
        )
    page.locator("main").screenshot(path=path)


def main(names):
    keep_compiled_code()
    with sync_playwright() as playwright:
        arguments = ["--disable-background-networking", "--enable-unsafe-swiftshader", "--disable-lcd-text"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
        page = browser.new_page(viewport={"width": WIDTH, "height": 700})
        page.add_style_tag(content=STYLE)
        page.add_script_tag(content=(files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8"))
        for name in names or MAKERS:
            draw(page, MAKERS[name](), PICTURES / f"{name}.png")
            sys.stdout.write(f"Wrote {name}.png\n")


if __name__ == "__main__":
    main(sys.argv[1:])
