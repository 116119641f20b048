"""Running this file writes the simulated data of three demos: `spark-map`, `earlier-engine` and
`cylinder-pressure`."""

from pathlib import Path

import numpy as np

import kennfeld as kf
from kennfeld.study.schema import load_study

DEMOS = Path(kf.__file__).parent / "study" / "demos"

SPEEDS = [1500, 2000, 2500, 3000, 3750, 4500]
LOADS = [45, 55, 65, 75, 85, 95]

ENCODER_OFFSET_DEG = 1.5
LOSS_ANGLE_DEG = 0.7
CYCLES = 4
PRESSURE_POINTS = {"speed": [1500, 2000, 3000], "fuel": [12, 20, 28], "injection": [4, 8, 13]}


def measured(engine, plan, digits):
    """The plan with noisy readings of the responses in `digits`, rounded as a bench would log them."""
    data = engine.measure(plan, kf.engines.Bench(noise=1), seed=0).data
    factors = [name for name in plan.names if name not in ("run", "role")]
    columns = {data.channel(name).header: data[name] for name in factors}
    return columns | {data.channel(name).header: data[name].round(digits[name]) for name in digits}


def spark_map(values):
    rounded = 0.75 * np.round(values / 0.75)
    axes = (kf.Channel("speed", "rpm"), kf.Channel("load", "kPa"))
    return kf.Map("KF_SPARK", SPEEDS, LOADS, rounded, quantity=kf.Channel("spark", "deg"), axes=axes)


def write_spark_map_demo(folder):
    design = kf.design.Design(
        runs=90,
        factors={
            "speed": {"range": [1300, 4700], "unit": "rpm", "resolution": 50},
            "manifold_pressure": {"range": [40, 100], "unit": "kPa", "resolution": 1},
            "spark": {"range": [0, 45], "unit": "deg", "resolution": 0.75},
        },
        constraints=["spark <= 64 - 0.45 * manifold_pressure + speed / 500"],
    )
    columns = measured(kf.engines.load("si"), design.plan(seed=0).runs, {"torque": 2, "knock": 3})
    renamed = {header.replace("manifold_pressure", "load"): values for header, values in columns.items()}
    kf.formats.write_table(folder / "bench.csv", kf.Dataset(renamed))

    # The series map is too cautious. The proposal advances it, and goes too far at low speed and high load.
    speed, load = np.meshgrid(SPEEDS, LOADS)
    series = 24 + speed / 300 - 0.25 * load
    proposal = series + 3 + 9 * (load - 45) / 50 * (4500 - speed) / 3000
    kf.formats.write_maps(folder / "series.dcm", [spark_map(series)], title="Made-up series calibration")
    kf.formats.write_maps(folder / "proposal.dcm", [spark_map(proposal)], title="Made-up proposal")


def write_earlier_engine_demo(folder):
    earlier = load_study(folder / "study.toml").design
    design = kf.design.Design(runs=30, factors=earlier.factors, constraints=earlier.constraints)
    changes = {"cylinder.compression_ratio": 12, "flame.duration_deg": 58}
    variant = kf.engines.load("si").with_constants(changes)
    columns = measured(variant, design.plan(seed=2).runs, {"bsfc": 1, "exhaust_temp": 1})
    kf.formats.write_table(folder / "variant.csv", kf.Dataset(columns))


def write_traces(path, angle_deg, cycles_bar):
    columns = {f"cycle {number} [bar]": cycle.round(2) for number, cycle in enumerate(cycles_bar, start=1)}
    kf.formats.write_table(path, kf.Dataset({"angle [deg]": angle_deg + ENCODER_OFFSET_DEG} | columns))


def write_cylinder_pressure_demo(folder):
    rng = np.random.default_rng(0)
    engine = kf.engines.load("diesel")
    names = []
    for speed, fuel, injection in zip(*PRESSURE_POINTS.values(), strict=True):
        point = {"speed": speed, "fuel": fuel * rng.normal(1, 0.01, CYCLES), "injection": injection}
        traces = engine.traces(point, step_deg=1)
        # A piezoelectric sensor gives no absolute level.
        readings = traces.pressure_bar - 0.8 + rng.normal(0, 0.01, traces.pressure_bar.shape)
        names.append(f"{speed}rpm.csv")
        write_traces(folder / "traces" / names[-1], traces.angle_deg, readings)
    headers = ("speed [rpm]", "fuel [mg]", "injection [deg]")
    points = dict(zip(headers, PRESSURE_POINTS.values(), strict=True))
    kf.formats.write_table(folder / "points.csv", kf.Dataset({"file": names} | points))

    # A polytropic compression whose peak comes early by the loss angle, as that of a motored engine does.
    cylinder = kf.physics.Cylinder(bore_mm=81, stroke_mm=95.5, rod_mm=144, compression_ratio=16.5)
    angle = np.arange(-180.0, 180.0)
    motored = (cylinder.volume(np.pi) / cylinder.volume(np.radians(angle + LOSS_ANGLE_DEG))) ** 1.35
    write_traces(folder / "motored.csv", angle, [motored])


if __name__ == "__main__":
    write_spark_map_demo(DEMOS / "spark-map")
    write_earlier_engine_demo(DEMOS / "earlier-engine")
    write_cylinder_pressure_demo(DEMOS / "cylinder-pressure")
