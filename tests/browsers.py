"""Chromium and Firefox, where they and Playwright are installed."""

import os
import shutil

import pytest

driver = pytest.importorskip(
    "playwright.sync_api", reason="needs Playwright: run `make test-browser`"
)
NAMES = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
OFFLINE = "background-networking", "component-update", "sync", "quic"


@pytest.fixture(scope="module", params=NAMES)
def browser(request):
    path = next(filter(None, map(shutil.which, NAMES[request.param])), None)
    if not path:
        pytest.skip(f"needs {request.param} on the PATH")
    with driver.sync_playwright() as playwright:
        if request.param == "firefox":
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
            return
        yield playwright.chromium.launch(
            executable_path=path,
            args=[f"--disable-{each}" for each in OFFLINE],
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
        )
