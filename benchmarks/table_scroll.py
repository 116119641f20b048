"""Frame times in the workbench's Data view while a table of 100,000 rows and 30 channels scrolls.

The data are made up. It needs Playwright and Chromium. At 60 frames a second, a frame takes 16.7 ms.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page, sync_playwright

import kennfeld as kf

CHANNELS = 30
SLOW_FRAME_MS = 25  # at least one frame was dropped

# Scrolls by `pixels` in each frame, and gives the time from each frame to the next. A frame counts as
# behind if the table does not show other rows than in the frame before.
SCROLL = """async (table, { pixels, frames }) => {
    const nextFrame = () => new Promise(requestAnimationFrame);
    const firstRow = () => table.querySelector("[role=rowheader]").textContent;
    table.scrollTop = 0;
    await nextFrame();
    let before = await nextFrame();
    const times = [];
    let behind = 0;
    for (let frame = 0; frame < frames; frame++) {
        const shown = firstRow();
        table.scrollTop += pixels;
        const now = await nextFrame();
        times.push(now - before);
        before = now;
        if (firstRow() === shown) behind += 1;
    }
    return { times, behind };
}"""
# From a key or a click until the frame after the one that shows its result.
RESPOND = """async (table, { key, repeats }) => {
    const times = [];
    for (let repeat = 0; repeat < repeats; repeat++) {
        const start = performance.now();
        table.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        times.push(performance.now() - start);
    }
    return times;
}"""


def write_study(folder: Path, rows: int) -> None:
    """A log of random walks."""
    random = np.random.default_rng(0)
    columns = {"time [s]": np.arange(rows) / 10}
    for number in range(1, CHANNELS):
        columns[f"channel_{number} [bar]"] = np.cumsum(random.normal(size=rows)).round(3)
    kf.formats.write_table(folder / "log.csv", kf.Dataset(columns))
    (folder / "study.toml").write_text('data.file = "log.csv"')


def summary(times: list[float]) -> str:
    """The median, the 95th percentile and the maximum."""
    median, high = np.percentile(times, [50, 95])
    return f"median {median:.1f} ms, 95th percentile {high:.1f} ms, maximum {max(times):.1f} ms"


def browser_processor_ms() -> float:
    """The processor time of the browser's processes so far. Unlike frame times, it suits a busy machine."""
    browser = [child for child in psutil.Process().children(recursive=True) if "chrom" in child.name()]
    return 1000 * sum(child.cpu_times().user + child.cpu_times().system for child in browser)


def measure(page: Page, frames: int) -> None:
    """Print the times of each way to move through the table."""
    table = page.get_by_role("grid", name="Rows")
    page.wait_for_selector(".scatter-matrix canvas")
    page.wait_for_timeout(1000)

    def scroll(title: str, pixels: float) -> None:
        before = browser_processor_ms()
        found = table.evaluate(SCROLL, {"pixels": pixels, "frames": frames})
        slow = sum(time > SLOW_FRAME_MS for time in found["times"])
        print(f"{title}: {summary(found['times'])}; {slow} of {frames} frames slow, {found['behind']} behind")
        print(f"    {(browser_processor_ms() - before) / frames:.1f} ms of processor time for each frame")

    def press(title: str, key: str, repeats: int) -> None:
        before = browser_processor_ms()
        times = table.evaluate(RESPOND, {"key": key, "repeats": repeats})
        print(f"{title}: {summary(times)}")
        print(f"    {(browser_processor_ms() - before) / repeats:.1f} ms of processor time for each key")

    press("Arrow down, which also redraws 15 scatter plots", "ArrowDown", frames // 10)
    page.get_by_role("button", name="Enlarge the table").click()
    page.wait_for_timeout(1000)
    whole = table.evaluate("table => table.scrollHeight - table.clientHeight")
    scroll("Full window, at the speed of a wheel", 48)
    scroll("Full window, dragged from top to bottom", whole / frames)
    table.evaluate(RESPOND, {"key": "ArrowRight", "repeats": 2})
    press("Sorting", "Enter", 2)
    scroll("Sorted, dragged from top to bottom", whole / frames)


def main() -> None:
    """Serve the study, and open it in a window of 1920 x 1080."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--frames", type=int, default=300)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_study(Path(folder), arguments.rows)
        command = [sys.executable, "-m", "kennfeld", "serve", folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = re.search(r"http\S+", server.stdout.readline())[0]
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
                )
                page = browser.new_page(viewport={"width": 1920, "height": 1080})
                page.set_default_timeout(120_000)
                page.goto(f"{address}#/data?study=study.toml")
                measure(page, arguments.frames)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
