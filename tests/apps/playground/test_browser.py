"""The playground, used in a real browser."""

import json
import os
import shutil
import subprocess
import sys

import pytest

driver = pytest.importorskip(
    "playwright.sync_api", reason="needs Playwright: run `make test-browser`"
)
BROWSER = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = pytest.mark.skipif(not BROWSER, reason="needs Chromium or Chrome on the PATH")
OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
)
MODEL = "Bokeh.documents[0].get_model_by_name"


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, "-m", "justenough_jax", "playground", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield json.loads(server.stdout.readline())["url"]
        server.kill()


@pytest.fixture(scope="module")
def browser():
    with driver.sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        yield playwright.chromium.launch(
            executable_path=BROWSER, args=OFFLINE, chromium_sandbox=not is_root
        )


class Tab:
    def __init__(self, context, address):
        self.page, self.requests, self.errors = context.new_page(), [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(address)
        self.until("window.Bokeh?.documents[0]?.is_idle && words()[0] == 'epoch 0'")

    def until(self, condition):
        self.page.wait_for_function(self.script(condition))

    def get(self, expression):
        return self.page.evaluate(self.script(expression))

    def script(self, expression):
        helpers = f"const m = x => {MODEL}(x), words = () => m('words').data.text"
        return f"() => {{ {helpers}; return {expression} }}"

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def choose(self, title, label):
        self.page.get_by_label(title, exact=True).select_option(label=label)

    def tap(self, across, down):
        self.page.locator(".bk-Figure").first.click(position={"x": across, "y": down})

    def sees(self, text):
        driver.expect(self.page.get_by_text(text).first).to_be_visible(timeout=20_000)

    def train(self, epochs):
        goal = self.epoch + epochs
        self.press("Play")
        self.until(f"+words()[0].replace(/\\D/g, '') >= {goal}")
        self.press("Pause")
        self.page.get_by_role("button", name="Play").wait_for()

    @property
    def epoch(self):
        return int(self.get("words()[0]").split()[1].replace(",", ""))


@pytest.fixture
def open_tab(browser, address):
    context, tabs = browser.new_context(), []
    yield lambda query="": tabs.append(Tab(context, address + query)) or tabs[-1]
    context.close()
    for tab in tabs:
        assert tab.errors == []
        assert [
            url for url in tab.requests if not url.startswith((address, "data:", "blob:"))
        ] == []


def test_it_learns_in_one_tab_alone_and_its_python_gives_the_same_losses(open_tab, tmp_path):
    other, tab = open_tab("?data=xor"), open_tab("?rate=0.1&dropout=0.1&units=6")
    tab.train(20)
    tab.choose("Learning rate α", "0.03")
    tab.choose("Its strength", "0.001")
    tab.until("location.search.includes('strength')")
    tab.train(5)
    tab.press("Python")
    tab.until("m('python').visible")
    _, *losses = tab.get("words()")
    assert float(losses[1].split()[-1]) < 0.3
    assert (other.epoch, other.get("m('data').value")) == (0, "xor")
    (tmp_path / "again.py").write_text(tab.get("m('python').value"), encoding="utf-8")
    assert (
        subprocess.check_output([sys.executable, tmp_path / "again.py"], text=True).splitlines()
        == losses
    )
    tab.press("Reset")
    tab.until("words()[0] == 'epoch 0'")
    tab.press("Step")
    tab.until("words()[0] == 'epoch 1'")


def test_the_address_keeps_the_settings_and_a_bad_one_is_said(open_tab):
    tab = open_tab("?rate=<b>fast</b>&layers=1")
    tab.sees("not '<b>fast</b>'")
    tab.choose("Data", "spiral")
    tab.choose("Classes", "3")
    tab.choose("Activation 1", "relu")
    tab.press("x₁x₂")
    tab.until("m('edges').data.weight.length == 3 * 4 + 4 * 3")
    again = open_tab(tab.get("location.search"))
    assert again.get("words()") == tab.get("words()")
    assert again.get("m('activations1').value") == "relu"


def test_backprop_is_stepped_through_on_drawn_points(open_tab):
    tab = open_tab("?data=drawn&layers=1&cost=tse")
    tab.press("Play")
    tab.sees("too few points")
    for count, across in enumerate((100, 250, 120, 270), 1):
        tab.choose("A tap will", f"draw class {2 - count % 2}")
        tab.tap(across, 40 * count)
        tab.until(f"m('seen').data.x.length + m('unseen').data.x.length == {count}")
    tab.choose("A tap will", "pick a point")
    tab.tap(100, 200)
    for line, numbers in (
        ("a₀ = x", 2),
        ("n₁ = W₁ᵀ a₀ + b₁", 4),
        ("a₁ = σ(n₁)", 4),
        ("n₂", 2),
        ("y = σ(n₂)", 2),
        ("e = t − y", 2),
        ("S₂ = −2 A₂ e", 2),
        ("S₁ = A₁ W₂ S₂", 4),
        ("ΔW₂ = −α a₁ S₂ᵀ", 8),
    ):
        tab.until(
            f"m('line').text.includes('{line}') && m('numbers').data.text.length == {numbers}"
        )
        tab.press("Next")
    tab.sees("agrees with jax.grad")


def test_a_file_is_read_and_a_bad_one_gets_a_message(open_tab):
    def upload(text):
        file = {
            "name": f"mine{len(text)}.csv",
            "mimeType": "text/csv",
            "buffer": text.encode("cp1252"),
        }
        tab.page.locator("input[type=file]").set_input_files(file)

    tab = open_tab("?data=file")
    rows = [f"{i},5;{i % 7};{'abc'[i % 3]}<i>" for i in range(30)]
    upload("\n".join(["Länge;Höhe;Art", *rows, ";3;a<i>"]))
    tab.sees("Using 30 of 31 rows")
    tab.train(2)
    assert "a<i>" in tab.get("m('names').data.text")
    tab.choose("Up", "Art")
    tab.sees("'Art' holds no numbers")
    assert tab.get("m('seen').data.x.length") == 0
    upload("only\n1\n2\n3")
    tab.sees("needs two columns of numbers")


def test_divergence_is_said_and_a_phone_needs_no_sideways_scrolling(open_tab):
    tab = open_tab("?data=hills&activations=identity&rate=10&layers=6&units=8")
    tab.press("Play")
    tab.sees("has diverged")
    tab.page.set_viewport_size({"width": 390, "height": 800})
    tab.until("document.documentElement.scrollWidth <= 390")
