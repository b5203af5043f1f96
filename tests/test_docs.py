import inspect
import pkgutil
import re
from pathlib import Path

import pytest

from docs import hooks
from tests import faults

CHECKOUT = Path(__file__).parents[1]
MATHEMATICS = {
    *("anonymity", "geometry", "information", "moments", "montecarlo"),
    *("naive_bayes", "network", "probability", "sampling", "summation"),
}


@pytest.mark.parametrize(
    "page", [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_every_function_in_the_table_of_formulas_exists():
    sections = (CHECKOUT / "docs/formulas.md").read_text(encoding="utf-8").split("\n## `")[1:]
    assert sections
    for section in sections:
        module = "justenough_jax." + section.partition("`")[0]
        for name in re.findall(r"`([\w.]+)\(", section):
            owner, _, function = f"{module}.{name}".rpartition(".")
            assert callable(getattr(pkgutil.resolve_name(owner), function))


def test_every_formula_that_an_experiment_checks_has_a_fault_to_plant():
    assert faults.claimed().keys() == faults.FAULTS.keys()
    for name in faults.FAULTS:
        file, source = faults.with_fault(name)
        compile(source, file, "exec")


def test_the_reference_has_every_documented_function():
    sections = (CHECKOUT / "docs/formulas.md").read_text(encoding="utf-8").split("\n## `")[1:]
    listed = {
        f"{module}.{name}" for module in hooks.public_modules() for name in hooks.members(module)
    }
    for section in sections:
        module = section.partition("`")[0]
        assert {f"{module}.{name}" for name in re.findall(r"`([\w.]+)\(", section)} <= listed


@pytest.mark.parametrize("module", hooks.public_modules())
def test_a_docstring_of_the_mathematics_names_its_arguments_and_its_result(module):
    for name, member in hooks.members(module).items():
        text = member.__doc__
        assert text, name
        if module.partition(".")[0] in MATHEMATICS and not inspect.isclass(member):
            arguments = inspect.signature(member).parameters
            assert [x for x in arguments if not re.search(rf"`{x}`|\b{x}: ", text)] == [], name
            assert "returns" in text.lower(), name
