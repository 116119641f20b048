"""From a move of the pointer to the redrawn page, for five responses by six inputs on 800-row processes.

The data are simulated. It needs Playwright and Chromium.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import kennfeld as kf

INPUTS, OUTPUTS = list("abcdef"), list("vwxyz")
# Each time runs from the pointer's event until the frame with the new predictions has been painted.
# The plots are drawn in the same task that changes those numbers.
WATCH = """() => {
    window.times = [];
    let start;
    addEventListener("pointermove", (event) => { start = event.timeStamp; }, true);
    const afterPaint = (then) => requestAnimationFrame(() => setTimeout(then));
    const observer = new MutationObserver(() => afterPaint(() => times.push(performance.now() - start)));
    for (const value of document.querySelectorAll(".explore-response strong")) {
        observer.observe(value, { characterData: true, subtree: true });
    }
}"""

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (800, 6))
    y = np.sin(x @ random.normal(size=(6, 5))) + random.normal(0, 0.02, (800, 5))
    kf.formats.write_table(
        Path(folder, "bench.csv"), kf.Dataset(dict(zip(INPUTS + OUTPUTS, np.hstack([x, y]).T, strict=True)))
    )
    text = f'data.file = "bench.csv"\nmodel = {{ kind = "gp", inputs = {INPUTS}, outputs = {OUTPUTS} }}'
    Path(folder, "study.toml").write_text(text)
    kf.run(Path(folder, "study.toml"))
    with subprocess.Popen(
        [sys.executable, "-m", "kennfeld", "serve", folder], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            browser = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
            )
            page = browser.new_page(viewport={"width": 1920, "height": 1080})
            page.goto(re.search(r"http\S+", server.stdout.readline())[0] + "#/explore?study=study.toml")
            box = page.wait_for_selector(".explore canvas").bounding_box()
            page.mouse.move(box["x"] + 5, box["y"] + 20)
            page.mouse.down()
            page.wait_for_timeout(3000)
            page.evaluate(WATCH)
            for step in range(1, 101):
                page.mouse.move(box["x"] + 5 + step * (box["width"] - 10) / 100, box["y"] + 20)
                page.wait_for_function(f"() => times.length >= {step}")
            median, high = np.percentile(page.evaluate("times"), [50, 95])
            print(f"median {median:.0f} ms, 95th percentile {high:.0f} ms")
        finally:
            server.terminate()
