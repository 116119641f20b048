"""The commands as a user runs them, each in a new process. Needs ../shared."""

import json
import tempfile
from pathlib import Path

from timing import SHARED, command


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, data = Path(name), SHARED / "data/bosch-si/engine1_normalized.xlsx"
        study, out = folder / "bosch.toml", folder / "bosch-run"
        text = (
            (SHARED / "studies/bosch_maps.toml").read_text().replace("../data", (SHARED / "data").as_posix())
        )
        print(f"--help                          {command('--help', repeats=5):6.2f} s")
        print(
            f"inspect, 795 rows of xlsx       {command('inspect', data, '--sheet', 'data', repeats=3):6.2f} s"
        )
        for label, limit in (("cold", "1.0"), ("one limit changed", "0.9"), ("unchanged", "0.9")):
            study.write_text(text.replace("NOx <= 1.0", f"NOx <= {limit}"))
            print(f"Bosch study, {label:19}{command('run', study):6.2f} s")
        seconds = command("predict", out / "model.kfm", data, "--out", folder / "out.csv", repeats=3)
        print(f"predict, 795 rows x 5 responses {seconds:6.2f} s")
        seconds = command("demo", "--out", folder / "demo")
        loss = json.loads((folder / "demo/results.json").read_text("utf-8"))["true_loss"]["percent"]
        print(f"demo, cold                      {seconds:6.2f} s, true loss {loss:.3f}% (simulated)")


if __name__ == "__main__":
    main()
