"""The report's layout, in real browsers."""

import importlib

import pytest

from justenough_jax.report import page, scripts
from tests.browsers import browser  # noqa: F401

TOO_WIDE = """[...document.querySelectorAll("html, .formula, .code, .code div")]
  .filter(x => x.scrollWidth > x.clientWidth + 1).map(x => x.textContent.slice(0, 80))"""


def formulas_of(*lessons):
    run = {"runs": [], "claims": [], "errors": [], "study": None, "settings": [], "command": ""}
    experiment = {"name": "", "question": "", "explanation": []}
    sections = [run | {"experiment": experiment | {"lesson": lesson}} for lesson in lessons]
    summary = {"claims": [], "errors": []}
    return page.render("report", "report.html", sections=sections, summary=summary, are_ours=True)


@pytest.mark.parametrize("width", [390, 680, 1280], ids=["phone", "A4", "desktop"])
def test_no_formula_or_code_is_cut_off(browser, width):  # noqa: F811
    lessons = [importlib.import_module(f"experiments.{name}").LESSON for name in scripts.ours()]
    tab = browser.new_page(viewport={"width": width, "height": 800})
    tab.set_content(formulas_of(*lessons))
    assert tab.locator("math").count() > 50
    assert tab.evaluate(TOO_WIDE) == []
    tab.set_content(formulas_of(lessons[0]._replace(formulas=[r"\dfrac{" + "x " * 300 + "}{2}"])))
    assert tab.evaluate(TOO_WIDE)
