"""Time and memory of `kf.read` on large CSV files, beside `pandas.read_csv` given the right options.

Each measurement runs in a new process, with the imports done before the clock starts. Memory is the growth
of the peak resident size. The files are random numbers. Usage: read_csv.py [MB ...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

CHANNELS, BLOCK_ROWS = 20, 20_000
# The delimiter, the decimal sign, and whether it is a log: a title, units, a clock and missing values.
DIALECTS = {"plain": (",", ".", False), "decimal commas": (";", ",", False), "log": (";", ",", True)}
MEASURE = """
import json, sys, time
import psutil
path, reader, options = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
if reader == "pandas":
    import pandas
    work = lambda: pandas.read_csv(path, **options)
else:
    import chardet, clevercsv, pyarrow.csv
    from kennfeld import read
    work = lambda: read(path)
before, wall, cpu = psutil.Process().memory_info().rss, time.perf_counter(), time.process_time()
table = work()
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
peak = next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([wall, cpu, (peak - before) / 1e6, len(table) * len(list(table)) * 8 / 1e6]))
"""


def write(path, megabytes, delimiter, decimal, is_log):
    """Write the file, and return the options that pandas needs for it."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(BLOCK_ROWS, CHANNELS)) * 10.0 ** rng.integers(0, 4, CHANNELS)
    cells = np.char.replace(np.char.mod("%.4f", values), ".", decimal).astype(object)
    names = [f"channel_{n}" for n in range(CHANNELS)]
    head = [delimiter.join(names)]
    if is_log:
        cells[rng.random(cells.shape) < 0.01] = "n.a."
        cells[:, 0] = [f"08:{n // 6000:02}:{n // 100 % 60:02},{n % 100:02}" for n in range(BLOCK_ROWS)]
        head = [
            "Bench 4",
            delimiter.join(["Time", *names[1:]]),
            delimiter.join(["", *["bar"] * (CHANNELS - 1)]),
        ]
    block = "".join(delimiter.join(row) + "\n" for row in cells.tolist())
    with path.open("w") as stream:
        stream.write("\n".join(head) + "\n")
        stream.writelines([block] * round(megabytes * 1e6 / len(block)))
    return {"sep": delimiter, "decimal": decimal} | (
        {"skiprows": [0, 2], "na_values": ["n.a."]} if is_log else {}
    )


def measure(path, reader, options):
    line = [sys.executable, "-c", MEASURE, str(path), reader, json.dumps(options)]
    return min(json.loads(subprocess.run(line, check=True, capture_output=True).stdout) for _ in range(2))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bench.csv")
        for megabytes in map(float, sys.argv[1:] or (20, 200)):
            for name, dialect in DIALECTS.items():
                options = write(path, megabytes, *dialect)
                (wall, cpu, grown, result), peer = (measure(path, r, options) for r in ("kennfeld", "pandas"))
                print(
                    f"{megabytes:g} MB, {name}: {wall:.2f} s ({cpu:.2f} s CPU); pandas {peer[0]:.2f} s "
                    f"({peer[1]:.2f} s CPU); memory +{grown:.0f} MB for a result of {result:.0f} MB"
                )
