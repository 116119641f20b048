"""Every benchmark, one after another. It takes some hours; arguments pick scripts by a part of their name.

A script whose peer is not installed fails with that package's name, and the others still run.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
HELPERS = {"all", "changed_engines", "timing", "virtual_tests"}
ARGUMENTS = {
    "accuracy": [["--outliers"], ["--peer"]],
    "control": [["models"], ["loop"], ["c"]],
    "dynamic_models": [["score"], ["time", "10"], ["coolant"]],
    "exported_code": [[], ["--thermal"]],
    "live_test": [["si", "10"], ["diesel", "10"]],
    "network_search": [[], ["--rows", "150"], ["--rows", "150", "--seeds", "5"]],
    "prior": [["si"], ["diesel"], ["si", "time"]],
    "suggested_runs": [["si"], ["diesel"]],
}

# A pinned OpenBLAS kernel would hide what this processor can do.
environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
failed = []
for script in sorted(HERE.glob("*.py")):
    if script.stem not in HELPERS and any(word in script.stem for word in sys.argv[1:] or [""]):
        for arguments in ARGUMENTS.get(script.stem, [[]]):
            print("\n##", title := " ".join([script.name, *arguments]), flush=True)
            if subprocess.run([sys.executable, script, *arguments], env=environment, check=False).returncode:
                failed.append(title)
sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)
