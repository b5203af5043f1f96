"""The playground's frame rate and delays, in a headless Chromium on the same cores as its server.

    python -m benchmarks.playground [PICTURE.png]

It needs what `make test-browser` installs. It can also take the README's picture.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from typing import Any

from playwright.sync_api import sync_playwright

from benchmarks.__main__ import table

SETUPS = {
    "the default, 2-4-2-2": "",
    "the largest, 7-8-8-8-8-8-8-6": "?data=spiral&classes=6&layers=6&units=8"
    "&features=x,y,xx,yy,xy,sinx,siny",
}
PICTURED = "?data=spiral&classes=3&layers=2&units=6,4&features=x,y,sinx,siny&rate=0.1&training=80"
MODEL = "Bokeh.documents[0].get_model_by_name"
EPOCH = f"+{MODEL}('figures').value.split('\\n')[0].replace(/\\D/g, '')"
SECONDS = 5
# The browser's own frames in which there was a new epoch to show.
COUNT_FRAMES = f"""async () => {{
    let frames = 0, shown = {EPOCH}
    const end = performance.now() + {1000 * SECONDS}
    for (; performance.now() < end; shown = {EPOCH}) {{
        await new Promise(requestAnimationFrame)
        frames += {EPOCH} != shown
    }}
    return frames
}}"""


def main() -> None:
    command = [sys.executable, "-m", "justenough_jax", "playground", "--port", "0", "--json"]
    uncached = os.environ | {"JAX_COMPILATION_CACHE_DIR": ""}
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, env=uncached) as server,
        sync_playwright() as driver,
    ):
        try:
            assert server.stdout
            address = json.loads(server.stdout.readline())["url"]
            browser = driver.chromium.launch(
                executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
            )
            page = browser.new_page(viewport={"width": 1100, "height": 900})
            rows = [[name, *measured(page, address + query)] for name, query in SETUPS.items()]
            table(
                ["network", "frames a second", "a new shape is drawn in", "and trains after"], rows
            )
            for path in sys.argv[1:]:
                picture(page, address + PICTURED, path)
        finally:
            server.kill()


def measured(page: Any, address: str) -> list[str]:
    def seconds(action: Any, until: str) -> float:
        start = time.perf_counter()
        action()
        page.wait_for_function(until)
        return time.perf_counter() - start

    played(page, address, epochs=10)
    rate = page.evaluate(COUNT_FRAMES) / SECONDS
    page.get_by_role("button", name="Pause").click()
    drawn = seconds(lambda: page.get_by_label("Units 1").select_option("5"), f"{EPOCH} == 0")
    trained = seconds(page.get_by_role("button", name="Step").click, f"{EPOCH} == 1")
    return [f"{rate:.0f}", f"{drawn:.1f} s", f"{trained:.1f} s more"]


def played(page: Any, address: str, epochs: int) -> None:
    page.goto(address)
    page.wait_for_function(f"window.Bokeh?.documents[0]?.is_idle && {MODEL}('figures').value")
    page.get_by_role("button", name="Play").click()
    page.wait_for_function(f"{EPOCH} >= {epochs}")


def picture(page: Any, address: str, path: str) -> None:
    played(page, address, epochs=60)
    page.locator(".bk-Figure").first.click(position={"x": 250, "y": 100})
    for _ in range(13):
        page.get_by_role("button", name="Next").click()
    page.get_by_text("S₂ = A₂").wait_for()
    page.screenshot(path=path)


if __name__ == "__main__":
    main()
