"""The process in which studies run."""

import time

from kennfeld.workbench.documents import version_of
from kennfeld.workbench.worker import Worker

STUDY = """
design = { runs = 500, factors = { spark = [0, 50] } }
bench = { function = "adapter.py:apply", start = { spark = 10 }, protect = ["knock <= 1"] }
"""
ADAPTER = """
import pathlib, time

def apply(settings, purpose):
    time.sleep(1.5 if purpose == "safe" else 0.05)
    with pathlib.Path(__file__).with_name("requests.txt").open("a") as log:
        log.write(f"{purpose} {settings['spark']:g}\\n")
    return {"knock": 0.1}
"""


def test_closing_the_workbench_waits_until_the_engine_is_safe(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    (tmp_path / "adapter.py").write_text(ADAPTER)
    requests = tmp_path / "requests.txt"
    worker = Worker(tmp_path)

    worker.start("study.toml", "not the version that is there", drives_bench=True)
    while worker.status.is_active:
        time.sleep(0.05)
    assert "changed after the test was confirmed" in worker.status.message
    assert not requests.exists()

    worker.start("study.toml", version_of(tmp_path / "study.toml"), drives_bench=True)
    while worker.status.is_active and not requests.exists():
        time.sleep(0.05)
    worker.close()
    assert requests.read_text().splitlines()[-1] == "safe 10"
