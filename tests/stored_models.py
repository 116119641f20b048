"""One small model of each kind. `python tests/stored_models.py` stores those that this version lacks.

A stored file is never made again: it shows that every later version opens it and predicts the same.
The files directly in tests/stored are the oldest of each kind, and other tests use them as ready models.
"""

import shutil
import tempfile
from pathlib import Path

import analyser_logs
import numpy as np
import swept
import ve_log
from thermal_models import KINDS, drive_log, tiny_blend, tiny_model

import kennfeld as kf
from kennfeld.core.storable import ConvertedValues, ListedValues
from kennfeld.models import GMDH, MLP, RBF, Auto, GaussianProcess, MLPSearch, Polynomial, Tables

STORED = Path(__file__).parent / "stored"
INPUTS = ["speed", "load", "spark"]
RECIPES = {
    "auto": Auto(),
    "gp": GaussianProcess(rough="matern32", warp=True, transform="log"),
    "polynomial": Polynomial(degree=3, transform="sqrt", non_negative=("nox",)),
    "rbf": RBF(transform="reciprocal"),
    "gmdh": GMDH(),
    "mlp": MLP(
        hidden=(7, 5, 4, 4), activation=("tansig", "elliotsig", "logsig", "radbas"), epochs=40, ensemble=2
    ),
    "tables": Tables(
        formula="A(speed, load) * B(spark - speed / 400)", tables={"A": {"x": 4}, "B": {"x": 5}}
    ),
}


def static(recipe):
    random = np.random.default_rng(0)
    speed, load, spark = random.uniform([1000, 20, 0], [5000, 100, 40], (70, 3)).T
    data = {
        "speed [rpm]": speed,
        "load [%]": load,
        "spark [deg]": spark,
        "torque [Nm]": 2 * load * (1 - 5e-4 * (spark - 10 - speed / 400) ** 2) + random.normal(0, 0.5, 70),
        "nox [ppm]": 100 * np.exp(load / 60 + spark / 40)
        + 40 * abs(np.sin(speed / 900))
        + random.normal(0, 3, 70),
    }
    outputs = ["torque"] if recipe.kind == "tables" else ["torque", "nox"]
    return recipe.fit(data, inputs=INPUTS, outputs=outputs)


def with_a_prior():
    """A smooth response and an onset, both of an engine whose timing has moved."""

    def bench(rows, shift):
        random = np.random.default_rng(rows)
        speed, spark = random.uniform([1000, 0], [5000, 40], (rows, 2)).T
        torque = 120 + 12 * np.sin(speed / 700) - 0.04 * (spark + shift - 10 - speed / 400) ** 2
        knock = np.maximum(spark + shift - 18 - speed / 500, 0)
        noise = random.normal(0, 0.2, (2, rows))
        return {
            "speed [rpm]": speed,
            "spark [deg]": spark,
            "torque": torque + noise[0],
            "knock": knock + noise[1],
        }

    channels = {"inputs": ["speed", "spark"], "outputs": ["torque", "knock"]}
    earlier = Auto().fit(bench(80, shift=0), **channels)
    return Auto(prior=earlier).fit(bench(60, shift=2), **channels)


def combustion(family):
    ranges = {"speed": (2000, 4000), "fuel": (12, 28), "injection": (2, 14), "vane": (20, 70)}
    plan = {
        name: np.random.default_rng(len(name) + at).uniform(*ends, 70)
        for at, (name, ends) in enumerate(ranges.items())
    }
    data = kf.engines.Simulate(engine="diesel", noise=1).run(plan, seed=1).data
    engine = {"bore_mm": 81, "stroke_mm": 95.5, "rod_mm": 144, "compression_ratio": 16.5, "cylinders": 4}
    recipe = kf.combustion.Combustion(
        family=family, roles={"injection_btdc": "injection"}, engine=engine, starts=2, epochs=30
    )
    inputs = [*ranges, "intake_pressure", "intake_temp", "exhaust_pressure"]
    return recipe.fit(data, inputs=inputs, outputs=["soc", "burn_duration", "ca50", "imep"])


def features():
    sweeps = kf.models.Sweeps(over="spark", features=swept.FEATURES).fit(
        swept.stopped_at_knock(swept.sweeps())
    )
    return GaussianProcess().fit(sweeps.rows, inputs=[*swept.INPUTS, "spark"], outputs=["mbt", "best"])


STATIC = {kind: lambda recipe=recipe: static(recipe) for kind, recipe in RECIPES.items()}
STATIC["prior"] = with_a_prior
STATIC |= {
    f"combustion-{family}": lambda family=family: combustion(family) for family in ("physics", "hybrid")
}
STATIC["features"] = features
STATIC["combustion-wiebe-factor"] = lambda: combustion("hybrid")


DYNAMIC = {kind: lambda kind=kind: tiny_model(kind) for kind in KINDS} | {"blend": tiny_blend}


def predictions(model):
    """Means and sigmas between some of its rows, or over a drive."""
    if hasattr(model, "free_run"):
        return (run := model.free_run(drive_log(seed=5))).matrix(run.names)[::60]
    rows = model.as_data((model.boundary.points[:5] + model.boundary.points[5:10]) / 2)
    return np.hstack(
        [model.predict(rows).matrix(model.outputs), model.predict_std(rows).matrix(model.outputs)]
    )


def between_rows(model):
    """Points between some of its rows, and one beyond them all."""
    points = model.boundary.points
    return model.as_data(np.vstack([(points[:5] + points[5:10]) / 2, 1.02 * model.boundary.high]))


def within_a_plan():
    curve = {"factor": "b", "over": "a", "points": [[0, 0.9], [1, 1]]}
    factors = {name: [0, 1] for name in "abc"}
    design = kf.design.Design(runs=25, factors=factors, constraints=["a + c <= 1.8"], full_load=curve)
    a, b, c = design.plan(0).runs.matrix(list("abc")).T
    data = {"a": a, "b": b, "c": c, "y": a * b + np.sin(c)}
    model = Polynomial().fit(data, inputs=list("abc"), outputs=["y"], design=design)
    return model, kf.Dataset({"a": [0.93, 0.1, 0.5], "b": [0.5, 0.93, 0.5], "c": [0.93, 0.5, 0.5]})


def corrected_curves():
    """Two curves of a dataset whose A2L file says which values can be stored."""
    random = np.random.default_rng(0)
    speed, load = random.uniform(0, 4, (2, 200))
    in_steps = ConvertedValues(data_type="UBYTE", limits=(0, 99), raw_range=(0, 255), numerator=(0.25, 0))
    listed = ListedValues(data_type="UBYTE", limits=(0, 30), values=np.geomspace(1, 30, 256))
    base = {
        "A": kf.Map("A", np.arange(5.0), None, np.full(5, 50.0), storable=in_steps),
        "B": kf.Map("B", np.arange(5.0), None, np.full(5, 1.0), storable=listed),
    }
    tables = {"A": {}, "B": {"pinned": [{"at": [0], "value": 1}]}}
    data = {"speed": speed, "load": load, "y": 51 + speed + 2 * load + random.normal(0, 0.1, 200)}
    recipe = Tables(formula="A(speed) + B(load)", tables=tables, base=base)
    return recipe.fit(data, inputs=["speed", "load"], outputs=["y"])


STUDY = """
[ecu]
dataset = "ve.dcm"
[data]
file = "log.csv"
delay = { lambda = 0.4 }
[channels]
air = "VE(rpm, map) * lowpass(map, 0.2)"
rpm = { unit = "1/s" }
[model]
kind = "polynomial"
inputs = ["air", "rpm"]
outputs = ["lambda"]
"""


def from_a_study():
    """A model that derives its inputs from a raw log, by a table of the ECU and a function of time."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ve_log.write_files(folder)
        (folder / "study.toml").write_text(STUDY, encoding="utf-8")
        return kf.run(folder / "study.toml", folder / "out").model, ve_log.drive(seed=2, rows=100)


def on_a_steady_base():
    speed, load = np.random.default_rng(0).uniform([1000, 10], [4000, 100], (40, 2)).T
    steady = {"speed [rpm]": speed, "load [%]": load, "nox [ppm]": analyser_logs.steady_nox(speed, load)}
    base = Polynomial().fit(steady, inputs=["speed", "load"], outputs=["nox"])
    model = analyser_logs.fitted(kf.dynamic.Auto(candidates=["lag"], base=base))
    return model, analyser_logs.bench_log(seed=5, steps=40)


def under_a_controller():
    """A heat network that knows how valve and fan followed the coolant."""
    trips = kf.engines.VirtualVehicle().synthetic_trips(7, 700)
    inputs = ["rpm", "speed", "fuel", "ambient", "valve", "fan"]
    model = kf.thermal.HeatNetwork().fit(trips[1:], inputs=inputs, outputs=["coolant"])
    return model, kf.Dataset({trips[0].channel(name).header: trips[0][name][-40:] for name in trips[0].names})


def with_probe(fit):
    """The model, and a table to try it on."""
    model = fit()
    return model, drive_log(seed=5, steps=40) if hasattr(model, "free_run") else between_rows(model)


def every_kind():
    """By name, a function that returns a model and a table to try it on."""
    fits = STATIC | DYNAMIC
    del fits["combustion-wiebe-factor"]
    fits["combustion-formula"] = lambda: combustion("formula")
    fits["mlp-search"] = lambda: static(MLPSearch(population=4, generations=0, epochs=10, ensemble=2))
    fits["rbf-shared"] = lambda: static(RBF(shared=True))
    fits["corrected-curves"] = corrected_curves
    return {name: lambda fit=fit: with_probe(fit) for name, fit in fits.items()} | {
        "within-a-plan": within_a_plan,
        "from-a-study": from_a_study,
        "on-a-steady-base": on_a_steady_base,
        "under-a-controller": under_a_controller,
    }


def store_models(folder):
    """Write each missing model, with a table to try it on and what `kennfeld predict` makes of that."""
    folder.mkdir(exist_ok=True)
    for name, make in every_kind().items():
        if (folder / f"{name}.kfm").exists():
            continue
        model, probe = make()
        kf.formats.write_table(folder / f"{name}.in.csv", probe)
        predicted = model.predictions(model.read(folder / f"{name}.in.csv")).table
        kf.formats.write_table(folder / f"{name}.out.csv", predicted)
        model.save(folder / f"{name}.kfm")


def short_live_test(journal, adapter):
    """Six runs, some of which stop at a protective limit. A journal that is complete drives nothing."""
    design = kf.design.Design(runs=6, factors={"speed": [1000, 5000], "spark": [0, 50]})
    bench = kf.calibrate.LiveBench(
        function=adapter, start={"speed": 3000, "spark": 10}, protect=["knock <= 1.2"]
    )
    return kf.calibrate.run_live_test(bench, design, journal, folder=journal.parent)


def knocking_engine(settings, purpose):
    knock = 1.2 * np.exp((settings["spark"] - 20 - settings["speed"] / 500) / 15)
    return {"knock": float(knock), "origin": "simulated"}


def store_journal(folder):
    """Write the journal of a live test, and the runs that it holds."""
    if not (folder / "journal.jsonl").exists():
        with tempfile.TemporaryDirectory() as name:
            test = short_live_test(Path(name, "journal.jsonl"), knocking_engine)
            shutil.copy(Path(name, "journal.jsonl"), folder)
        kf.formats.write_table(folder / "journal.out.csv", test.runs)


if __name__ == "__main__":
    store_models(STORED / kf.__version__)
    store_journal(STORED / kf.__version__)
