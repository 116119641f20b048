"""One sample through the exported C at -O2, beside onnxruntime called from Python with a batch of one.

The networks have random weights, and the Gaussian processes are fitted to simulated rows. With
--thermal, it times the default thermal models of the virtual vehicle instead.
"""

import subprocess
import sys
import tempfile
import timeit
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime

import kennfeld as kf
from kennfeld.export import Export, export
from kennfeld.export.functions import functions_of
from kennfeld.models import MLP, GaussianProcess

MAIN = """
#include <stdio.h>
#include <time.h>
#include "model.h"
static float rows[64][MODEL_INPUTS] = {%s}, outputs[MODEL_OUTPUTS];
int main(void) {
    double least = 1e9;
    %s
    for (int repeat = 0; repeat < 40; repeat++) {
        clock_t start = clock();
        long calls = 0;
        do for (int i = 0; i < 640; i++, calls++) %s rows[i %% 64], outputs);
        while (clock() - start < CLOCKS_PER_SEC / 100);
        double each = (double)(clock() - start) / CLOCKS_PER_SEC / calls;
        least = each < least ? each : least;
    }
    printf("%%g", least);
}
"""


def fitted(recipe, rows, outputs):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (rows, 4))
    y = np.sin(x @ random.normal(size=(4, outputs))) + random.normal(0, 0.05, (rows, outputs))
    names = [f"c{at}" for at in range(4 + outputs)]
    return recipe.fit(dict(zip(names, np.hstack([x, y]).T, strict=True)), inputs=names[:4], outputs=names[4:])


def network(*hidden):
    model, shape = fitted(MLP(hidden=(2,), epochs=2), 50, 4), MLP(hidden=hidden).architecture(4, 4)
    members = ((shape, shape.start(np.random.default_rng(0))),)
    responses = (replace(r, regressor=replace(r.regressor, members=members)) for r in model.responses)
    return replace(model, responses=tuple(responses))


def thermal():
    logs = kf.engines.VirtualVehicle().synthetic_trips(6, 1000)
    channels = {"inputs": ["rpm", "speed", "load", "ambient", "valve", "fan"], "outputs": ["coolant", "oil"]}
    recipes = kf.thermal.HeatNetwork(), kf.thermal.Hybrid(epochs=20), kf.thermal.TCN(epochs=5)
    return {recipe.kind: recipe.fit(logs, **channels) for recipe in recipes}


def braces(rows):
    return ", ".join("{" + ", ".join(map(str, row)) + "}" for row in rows)


def measure(name, model, folder):
    exported, function = export(model, Export(to=["c", "onnx"])), functions_of(model)[0]
    exported.write(folder)
    rows = np.nan_to_num(function.probes[:64])
    first = braces([function.probe_start])
    start = f"static model_state state; float start[] = {first}; model_init(&state, start);"
    calls = (start, "model_step(&state,") if function.start else ("", "model_predict(")
    Path(folder, "main.c").write_text(MAIN % (braces(rows), *calls))
    subprocess.run(
        "gcc -O2 -std=c99 -c model.c && gcc -O2 main.c model.o -lm", shell=True, cwd=folder, check=True
    )
    ours = float(subprocess.check_output([Path(folder, "a.out")]))
    rom = sum(map(int, subprocess.check_output(["size", Path(folder, "model.o")]).split()[6:8]))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(Path(folder, "model.onnx"), options)
    feed = {"inputs": rows[:1].astype(np.float32)}
    if function.start:
        first = onnxruntime.InferenceSession(Path(folder, "model_init.onnx"))
        feed["state"] = first.run(None, {"start": function.probe_start[None].astype(np.float32)})[0]
    peer = min(timeit.repeat(lambda: session.run(["outputs"], feed), number=50, repeat=40)) / 50
    inside = "double" if exported.parts[0].note else "float"
    print(f"{name}: {1e6 * ours:.3f} us in {inside}, {rom} bytes of ROM")
    print(f"    onnxruntime: {1e6 * peer:.1f} us, {peer / ours:.1f}x")


if __name__ == "__main__":
    models = (
        thermal()
        if "--thermal" in sys.argv
        else {
            "4-20-20-4": network(20, 20),
            "4-152-152-4, 24,628 weights": network(152, 152),
            "GP, 100 rows": fitted(GaussianProcess(), 100, 1),
            "GP, 1,000 rows": fitted(GaussianProcess(), 1000, 1),
        }
    )
    for name, model in models.items():
        with tempfile.TemporaryDirectory() as folder:
            measure(name, model, folder)
