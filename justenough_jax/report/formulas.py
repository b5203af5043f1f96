"""Formulas as text, above the lines of source that compute them."""

import ast
import html
import inspect
import io
import keyword
import textwrap
import tokenize
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple
from xml.etree import ElementTree

from markupsafe import Markup

LONGEST_ASIDE = 3  # unmarked lines in a row, that are still shown
BREAKS = {"=", "≈", "≤", "+", "−", "∝"}


class Formula(NamedTuple):
    """A formula of a `Lesson`.

    Attributes:
        latex: The formula.
        function: What computes it.
        lines: Bits of that function's source. The statements that hold them are marked.
        where: What its symbols mean, and what the code calls them.
    """

    latex: str
    function: Callable | None = None
    lines: Sequence[str] = ()
    where: str = ""


class Line(NamedTuple):
    """Each of its `words` is a kind of token, and the text."""

    indent: int
    words: list[tuple[str, str]]
    is_marked: bool = False


class Listing(NamedTuple):
    """Formulas, each in pieces, with the lines that compute them and their function's `source`."""

    formulas: list[list[Markup]]
    where: str
    name: str = ""
    lines: Sequence[Line] = ()
    source: str = ""


def listings(formulas: Sequence[Formula | str | tuple]) -> Iterator[Listing]:
    """Neighbouring formulas of one function share its listing."""
    given = [Formula(each) if isinstance(each, str) else Formula(*each) for each in formulas]
    for function, neighbours in groupby(given, key=lambda each: each.function):
        group = list(neighbours)
        shown = [typeset(each.latex) for each in group]
        where = " ".join(filter(None, (each.where for each in group)))
        yield Listing(shown, where, *_code(function, [x for each in group for x in each.lines]))


def typeset(latex: str) -> list[Markup]:
    """MathML, or the LaTeX itself if it cannot be read. A narrow page folds between the pieces."""
    try:
        from latex2mathml.converter import convert_to_element  # an accelerator's host may lack it

        (formula,) = convert_to_element(latex.strip("$"), display="block")
    except Exception:  # it has a dozen errors, with no base class of their own
        return [Markup("<code>{}</code>").format(latex)]
    for element in formula.iter():  # its text holds character references, and perhaps a user's "<"
        element.text = element.text and html.unescape(element.text)
        element.attrib.pop("href", None)
    pieces, depth = [ElementTree.Element("math", displaystyle="true")], 0
    for element in formula:
        last = pieces[-1][-1].text if len(pieces[-1]) else "="
        if not depth and element.text in BREAKS and last not in BREAKS:
            pieces.append(ElementTree.Element("math", displaystyle="true"))
            element.set("form", "infix")
        depth += sum((x.text == "(") - (x.text == ")") for x in element.iter())
        pieces[-1].append(element)
    return [Markup(ElementTree.tostring(each, encoding="unicode")) for each in pieces]


def _code(function: Any, marks: Sequence[str]) -> tuple:
    """Its name, its lines without the docstring or any types, and its whole source."""
    try:
        plain = inspect.unwrap(function)
        name = f"{plain.__module__}.{plain.__qualname__}".removeprefix("justenough_jax.")
        source = textwrap.dedent(inspect.getsource(plain)).rstrip()
        tree, lines = ast.parse(source).body[0] if marks else None, _lines(source)
    except (AttributeError, OSError, SyntaxError, TypeError):  # none, built in, or part of a line
        return ()
    if not isinstance(tree, ast.FunctionDef):
        return name.removeprefix("_"), lines
    marked = _marked(tree, source, marks)
    first = tree.body[ast.get_docstring(tree) is not None].lineno - 1
    body = [i for i in range(first, len(lines)) if lines[i].words]
    arguments = ", ".join(each.arg for each in tree.args.args)
    shown = [Line(0, [("keyword", "def"), ("", f" {tree.name}({arguments}):")])]
    for is_marked, rows in groupby(body, marked.__contains__):
        own = [lines[i]._replace(is_marked=is_marked) for i in rows]
        is_shown = is_marked or len(own) <= LONGEST_ASIDE
        shown += own if is_shown else [Line(own[0].indent, [("comment", "…")])]
    return name.removeprefix("_"), shown, source


def _marked(function: ast.FunctionDef, source: str, marks: Sequence[str]) -> set[int]:
    """The lines, from 0, of each simple statement that holds a mark."""
    return {
        row
        for node in ast.walk(function)
        if isinstance(node, ast.Assign | ast.AugAssign | ast.Return | ast.Expr)
        and not isinstance(node.value, ast.Constant)
        and any(mark in str(ast.get_source_segment(source, node)) for mark in marks)
        for row in range(node.lineno - 1, node.end_lineno or 0)
    }


def _lines(source: str) -> list[Line]:
    """With the keywords and the comments told apart from the rest."""
    texts = source.splitlines()
    lines = [Line(len(text) - len(text.lstrip()), []) for text in texts]
    reached = [line.indent for line in lines]
    tokens: list[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError):  # a lambda's line may leave a bracket open
        tokens.extend(tokenize.generate_tokens(io.StringIO(source).readline))
    for kind, text, (row, start), (_, end), _ in tokens:
        if kind == tokenize.COMMENT or (kind == tokenize.NAME and keyword.iskeyword(text)):
            before = "", texts[row - 1][reached[row - 1] : start]
            lines[row - 1].words.extend(
                [before, ("comment" if text[0] == "#" else "keyword", text)]
            )
            reached[row - 1] = end
    for line, text, start in zip(lines, texts, reached, strict=True):
        line.words.extend([("", text[start:])] if text[start:] else [])
    return lines
