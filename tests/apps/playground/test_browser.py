"""The playground, used in real browsers."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager

import openpyxl
import pytest

from tests.browsers import browser, driver  # noqa: F401
from tests.report.test_worked import recomputed

HELPERS = """const m = x => Bokeh.documents[0].get_model_by_name(x),
  epoch = () => +m('figures').value.split('\\n')[0].replace(/\\D/g, '')"""


@contextmanager
def serving():
    command = [sys.executable, "-m", "justenough_jax", "playground", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.kill()


@pytest.fixture(scope="module")
def address():
    with serving() as url:
        yield url


class Tab:
    def __init__(self, context, address):
        self.page, self.requests, self.errors = context.new_page(), [], []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(error))
        self.page.goto(address)
        self.until("window.Bokeh?.documents[0]?.is_idle && m('figures').value")

    def until(self, condition):
        self.page.wait_for_function(f"() => {{ {HELPERS}; return {condition} }}")

    def get(self, expression):
        return self.page.evaluate(f"() => {{ {HELPERS}; return {expression} }}")

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).click()

    def choose(self, title, label):
        self.page.get_by_label(title, exact=True).select_option(label=label)

    def tap(self, x, y):
        """At that place on the plane."""
        view = "Bokeh.index.find_one(m('output')).frame"
        place = self.get(f"({{x: {view}.x_scale.compute({x}), y: {view}.y_scale.compute({y})}})")
        self.page.locator(".bk-Figure").first.click(position=place)

    def upload(self, path):
        self.page.locator("input[type=file]").set_input_files(path)

    def sees(self, text):
        driver.expect(self.page.get_by_text(text).first).to_be_visible(timeout=20_000)

    def train(self, epochs):
        goal = self.get("epoch()") + epochs
        self.press("Play")
        self.until(f"epoch() >= {goal}")
        self.press("Pause")

    def assert_its_python_agrees(self, folder):
        self.until("m('python').value.includes(`after ${epoch().toLocaleString('en')} epochs`)")
        (folder / "again.py").write_text(self.get("m('python').value"), encoding="utf-8")
        printed = subprocess.check_output([sys.executable, folder / "again.py"], text=True)
        losses = re.findall(r"loss [\d.]+", self.get("m('figures').value"))
        assert re.findall(r"loss [\d.]+", printed) == losses != []


@pytest.fixture
def open_tab(browser, address):  # noqa: F811
    context, tabs = browser.new_context(viewport={"width": 1280, "height": 1400}), []
    yield lambda query="": tabs.append(Tab(context, address + query)) or tabs[-1]
    context.close()
    for tab in tabs:
        assert tab.errors == []
        assert [x for x in tab.requests if not x.startswith((address, "data:", "blob:"))] == []


def test_it_learns_in_one_tab_alone_and_its_python_gives_the_same_losses(open_tab, tmp_path):
    other, tab = open_tab("?data=xor"), open_tab("?rate=0.1&dropout=0.1&units=6")
    tab.train(20)
    tab.choose("Learning rate α", "0.03")
    tab.choose("Its strength", "0.001")
    tab.until("location.search.includes('strength')")
    tab.train(5)
    tab.sees(re.compile(r"250 test points: loss 0\.[0-2]\d+, (9\d|100)\.\d% right"))
    tab.press("Python")
    tab.assert_its_python_agrees(tmp_path)
    assert other.get("[epoch(), m('data').value]") == [0, "xor"]
    tab.choose("Data", "spiral")
    tab.until("epoch() == 0 && m('python').value.includes('spiral')")
    tab.get("void (HTMLAnchorElement.prototype.click = function () { window.link = this })")
    tab.get("void (navigator.clipboard.writeText = async text => { window.copied = text })")
    tab.press("Download"), tab.press("Copy"), tab.sees("Copied.")
    assert tab.get("fetch(link.href).then(x => x.text())") == tab.get("copied")
    assert tab.get("[link.download, copied == m('python').value]") == ["my_playground.py", True]
    tab.press("Step")
    tab.until("epoch() == 1")
    tab.press("Reset")
    tab.until("epoch() == 0")


def test_the_address_keeps_the_settings_and_a_bad_one_is_said(open_tab):
    tab = open_tab("?rate=<b>fast</b>&layers=1")
    tab.sees("not '<b>fast</b>'")
    tab.choose("Data", "spiral")
    tab.choose("Classes", "3")
    tab.choose("Activation 1", "relu")
    tab.page.get_by_text("x₁x₂").click()
    tab.until("m('edges').data.weight.length == 3 * 4 + 4 * 3")
    again = open_tab(tab.get("location.search"))
    assert again.get("m('figures').value") == tab.get("m('figures').value")
    assert again.get("m('activations1').value") == "relu"


def test_what_is_refused_does_not_stay_on_screen_and_play_keeps_the_focus(open_tab):
    tab = open_tab("?features=x&seed=3&units=3")
    tab.page.get_by_role("button", name="Play").focus()
    tab.get("m('busy').properties.text.change.connect(() => { window.said ??= m('busy').text })")
    tab.page.keyboard.press("Enter")
    tab.until("epoch() > 2 && said.includes('Compiling') && !m('busy').text")
    tab.page.keyboard.press("Enter")
    tab.page.get_by_role("button", name="Play").wait_for()
    only = tab.page.get_by_role("checkbox", name="x₁", exact=True)
    only.click()
    tab.sees("at least one input")
    driver.expect(only).to_be_checked()
    tab.page.get_by_label("Seed").select_text()
    tab.page.keyboard.type("1.5")
    tab.page.keyboard.press("Tab")
    tab.sees("not '1.5'")
    driver.expect(tab.page.get_by_label("Seed")).to_have_value("3")
    assert tab.get("epoch()") > 2


def test_four_drawn_points_of_xor_are_learned_and_stepped_through(open_tab, tmp_path):
    tab = open_tab("?data=drawn")
    tab.press("Play")
    tab.sees("too few points")
    tab.tap(-3.8, 0)
    for count, (x, y) in enumerate([(2, 2), (-2, 2), (-2, -2), (2, -2), (0, 1)], 1):
        tab.choose("Draw", f"class {1 + (x * y < 0)}")
        tab.tap(x, y)
        tab.sees(f"{count} training points")
    tab.train(1)
    for label, count in ("Clear", "No"), ("Undo", 5), ("Undo", 4):
        tab.press(label)
        tab.sees(f"{count} training points")
    assert tab.get("epoch()") > 0
    tab.press("Play")
    tab.sees("100.0% right")
    tab.tap(2.1, -2)
    tab.sees("A training point, of class 2")
    tab.press("Next")
    tab.sees("Step 2 of")
    assert tab.page.locator(".steps li").count() == 2
    tab.press("All")
    tab.sees("Δb₁ = −α S₁")
    assert "ΔW₁" in recomputed(tab.page.locator(".steps").evaluate("x => x.outerHTML"))
    tab.sees("agrees with jax.grad")
    tab.press("Python")
    tab.assert_its_python_agrees(tmp_path)


def test_a_tap_on_a_test_point_picks_it_if_it_is_shown(open_tab):
    tab = open_tab("?training=10")
    place = tab.get("[m('unseen').data.x[0], m('unseen').data.y[0]]")
    tab.page.get_by_text("Show test points").click()
    tab.tap(*place)
    tab.sees("A test point")


def test_a_file_is_read_and_can_be_mended_and_chosen_again(open_tab, tmp_path):
    tab, path = open_tab("?data=file"), tmp_path / "mine.csv"
    path.write_text("only\n1\n2\n3")
    tab.upload(path)
    tab.sees("needs a column of numbers")
    tab.page.wait_for_function("x => !x.value", arg=tab.page.query_selector("input[type=file]"))
    rows = [f"{i},5;{i % 7};{'abc'[i % 3]}<i>" for i in range(30)]
    path.write_text("\n".join(["Länge;Höhe;Art", *rows, ";3;a<i>"]), encoding="cp1252")
    tab.upload(path)
    tab.sees("Using 30 of 31 rows")
    tab.train(2)
    tab.sees("a<i>")
    tab.choose("Up", "Art")
    tab.sees("'Art' holds no numbers")
    assert tab.get("m('seen').data.x.length") == 0


def test_a_workbooks_questions_are_asked_on_the_page_and_its_units_are_kept(open_tab, tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("Houses")):
        for row in [("area", "price"), *((50 + i, f"{200 + 5 * i},500") for i in range(40))]:
            sheet.append(row)
    book.save(tmp_path / "two.xlsx")
    tab = open_tab("?data=file")
    tab.upload(tmp_path / "two.xlsx")
    tab.choose("Sheet", "Houses")
    tab.sees("could be for decimals or thousands. Choose below.")
    tab.choose("The decimal mark in price", "a point, as in 1.5")
    tab.sees("Using 40 of 40 rows")
    assert tab.get("m('cost').options")[0][1] == "squared error"
    assert "300,000" in tab.get("[...m('output').left[0].major_label_overrides.values()]")
    tab.tap(0, 0)
    tab.sees(re.compile(r"price is \d+,500, so t = .* The inputs are x₁\. "))


def test_thrashing_and_divergence_are_said_and_a_phone_needs_no_sideways_scrolling(open_tab):
    tab = open_tab("?rate=10")
    tab.press("Play")
    tab.sees("jumping up and down")
    tab.press("Pause")
    tab = open_tab("?data=hills&activations=identity&rate=10&layers=6&units=8")
    tab.tap(0, 0)
    tab.press("All")
    tab.page.set_viewport_size({"width": 390, "height": 800})
    tab.until("document.documentElement.scrollWidth <= 390")
    tab.press("Play")
    tab.sees("has diverged")
    assert tab.get("Number.isNaN(m('curves').data.training.at(-1))")


def test_a_lost_server_is_said(browser):  # noqa: F811
    with serving() as url:
        tab = Tab(browser.new_context(), url + "?data=xor")
    tab.sees("lost its server")
    assert tab.page.get_by_role("link", name="reload").evaluate("x => x.href").endswith("xor")
