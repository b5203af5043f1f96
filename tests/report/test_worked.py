"""A reader with a calculator: every number of a worked pass, from the page's own text."""

import math
import re

import lxml.html
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from scipy.stats import norm

from justenough_jax.network import ACTIVATIONS, Layer
from justenough_jax.report import page
from justenough_jax.report.worked import worked

FUNCTIONS = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda n: np.maximum(n, 0),
    "gelu": lambda n: n * norm.cdf(n),
    "identity": lambda n: n,
}
CALCULATOR = FUNCTIONS | {"exp": math.exp, "ln": np.log, "Φ": norm.cdf, "φ": norm.pdf}
CALCULATOR |= {
    "softmax": softmax,
    "diag": lambda f, n: np.diagflat((f(n + 1e-9) - f(n - 1e-9)) / 2e-9),
}
ROUNDING = {"rtol": 0.01, "atol": 0.004}


def as_python(text):
    for old, new in {"−": "-", "×": "*", "²": "**2"}.items():
        text = text.replace(old, new)
    return re.sub(r"diag (\w+)′\(", r"diag(\1,", text)


def recomputed(html):
    """Each matrix by its name, once it is known to follow from those before it."""
    known = {}
    for number, step in enumerate(lxml.html.fromstring(html).xpath("//ol[@class='steps']/li")):
        words, matrices = [], []
        for term in step.xpath("div[@class='terms']/*"):
            if term.tag == "span":
                words.append(term.text)
                continue
            name = term.findtext(".//caption")
            rows = [[float(as_python(x.text)) for x in row] for row in term.iter("tr")]
            plain = np.transpose(rows) if name.endswith("ᵀ") else np.array(rows)
            is_result = words[-1:] == ["="]
            assert name.rstrip("ᵀ") in known or is_result or not number or name[0] in "Wbα"
            assert_allclose(known.setdefault(name.rstrip("ᵀ"), plain), plain)
            if words[-1:] == ["·"] or (words and re.fullmatch(r"m\[\d]|−2", words[-1])):
                words.append("*" if words[-1] == "−2" or matrices[-1].size == 1 else "@")
            words.append(f"m[{len(matrices)}]")
            matrices.append(np.array(rows))
        if not number:
            continue
        working = as_python(" ".join(words[:-2])).replace("· @", "·").replace("· *", "·")
        working = working.replace(" ·", ".T @")
        assert_allclose(eval(working, CALCULATOR | {"m": matrices}), matrices[-1], **ROUNDING)
        entry, working, result = as_python(step.findtext("p[@class='sum']")).split(" = ")
        place = tuple(int(x) - 1 for x in re.findall("[0-9]", entry))
        assert float(result) == matrices[-1][place].item()
        assert_allclose(eval(working, dict(CALCULATOR)), float(result), **ROUNDING)
    return known


def one_page(activation, cost):
    rng = np.random.default_rng(0)
    shapes = (3, 4), (4, 2), (2, 3)
    params = tuple(Layer(rng.uniform(-1, 1, x), rng.uniform(0, 1, x[1])) for x in shapes)
    one = worked(params, rng.normal(size=3), np.eye(3)[1], 0.3, (activation, "tanh"), cost)
    return page.render("report", "steps.html", steps=[step.as_text() for step in one.steps])


@pytest.mark.parametrize(
    ("activation", "cost"),
    list(zip(ACTIVATIONS, ["xe", "tse", "squared", "xe", "tse"], strict=True)),
)
def test_every_number_follows_from_those_shown(activation, cost):
    html = one_page(activation, cost)
    assert {"t", "b₁", "A₁", "W₂S₂", "S₁", "ΔW₁", "Δb₃"} <= recomputed(html).keys()
    assert f"{activation}(n₁)" in html


def test_one_wrong_number_is_noticed():
    html = one_page("sigmoid", "xe")
    for cell in list(re.finditer(r">([0-9.]+)</td>", html))[3::9]:
        with pytest.raises(AssertionError):
            recomputed(f"{html[: cell.start(1)]}{float(cell[1]) + 0.2}{html[cell.end(1) :]}")
