"""Formulas as text, beside the source of the functions that compute them."""

import html
import inspect
import textwrap
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup

Formula = str | tuple[str, Callable]  # LaTeX, and perhaps what computes it


class Listing(NamedTuple):
    """Formulas, and the name and source of their function, which may be empty."""

    formulas: list[Markup]
    name: str
    source: str


def listings(formulas: Sequence[Formula]) -> list[Listing]:
    """Neighbouring formulas of one function share its listing."""
    pairs = [(each, None) if isinstance(each, str) else each for each in formulas]
    return [
        Listing([typeset(latex) for latex, _ in group], *_source(function))
        for function, group in groupby(pairs, key=lambda pair: pair[1])
    ]


def typeset(latex: str) -> Markup:
    """MathML, which browsers draw by themselves; or the LaTeX itself, if it cannot be read."""
    try:
        from latex2mathml.converter import convert_to_element  # an accelerator's host may lack it

        formula = convert_to_element(latex.strip("$"), display="block")
    except Exception:  # it has a dozen errors, with no base class of their own
        return Markup("<code>{}</code>").format(latex)
    formula.attrib.pop("xmlns", None)
    for element in formula.iter():  # its text holds character references, and perhaps a user's "<"
        element.text = element.text and html.unescape(element.text)
        element.attrib.pop("href", None)
    return Markup(ElementTree.tostring(formula, encoding="unicode"))


def _source(function: Any) -> tuple[str, str]:
    try:
        plain = inspect.unwrap(function)
        name = f"{plain.__module__}.{plain.__qualname__}".removeprefix("justenough_jax.")
        return name.removeprefix("_"), textwrap.dedent(inspect.getsource(plain)).rstrip()
    except (AttributeError, OSError, TypeError):  # there is none, or it is built in
        return "", ""
