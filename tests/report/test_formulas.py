import importlib

import pytest

from justenough_jax.report import Formula, scripts
from justenough_jax.report.formulas import listings, typeset


@pytest.mark.parametrize("name", scripts.ours())
def test_each_formula_of_ours_has_its_lines_marked_and_its_symbols_defined(name):
    formulas = importlib.import_module(f"experiments.{name}").LESSON.formulas
    assert all(listing.where for listing in listings(formulas))
    for formula in (each for each in formulas if each.function):
        assert formula.lines
        for mark in formula.lines:
            (listing,) = listings([formula._replace(lines=[mark])])
            assert any(line.is_marked for line in listing.lines), mark


def long(x: float) -> float:
    """It is 2x, in the end."""
    x += 1
    x -= 1
    x += 2
    x -= 2
    return max(  # twice
        2 * x, x + x
    )


def test_a_listing_keeps_the_marked_statement_whole_and_a_plain_pair_shows_everything():
    marked, plain = (next(listings([x])) for x in (Formula("2x", long, ["2 * x"]), ("2x", long)))
    texts = ["".join(text for _, text in line.words) for line in marked.lines]
    assert texts == ["def long(x):", "…", "return max(  # twice", "2 * x, x + x", ")"]
    assert [line.is_marked for line in marked.lines] == [False, False, True, True, True]
    assert len(plain.lines) == 9


def test_a_formula_folds_only_outside_its_brackets():
    assert len(typeset(r"q = -(1 - 1/d)^{N-1} + \dfrac{a + b}{c}")) == 3


def test_a_lambda_whose_line_is_not_whole_is_still_shown():
    # fmt: off
    formulas = [
        ("2x", lambda x: 2 * x)]
    # fmt: on
    assert ("keyword", "lambda") in next(listings(formulas)).lines[0].words
