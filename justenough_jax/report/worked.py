"""One example taken through a dense network and back, a line of the lecture at a time.

Every result is the library's own. The text only shows how a reader could get it.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, ArrayLike

from justenough_jax import network
from justenough_jax.network import ACTIVATIONS, Params

FUNCTIONS = {  # each one's value at {n}, and its slope there, where that value is {a}
    "sigmoid": ("1 / (1 + exp(−{n}))", "{a} × (1 − {a})"),
    "tanh": ("tanh({n})", "1 − {a}²"),
    "relu": ("max(0, {n})", "(1 if {n} > 0 else 0)"),
    "gelu": ("{n} × Φ({n})", "Φ({n}) + {n} × φ({n})"),
    "identity": ("{n}", "1"),
}
NORMAL = " Φ is the normal distribution function, and φ its density."


class Term(NamedTuple):
    """A named matrix, or a column. One unit's sum reads this `row` and `column`, or else all."""

    symbol: str
    values: np.ndarray
    row: int | None = None
    column: int | None = None


class Step(NamedTuple):
    """The `terms` are matrices with signs between, and the last is the result.

    That has a number for each unit of the `layer` or, for ΔW, each weight into it. The `sum` works
    out one of those.
    """

    line: str
    meaning: str
    layer: int
    terms: list[Any]
    sum: str = ""

    @property
    def result(self) -> Term:
        return self.terms[-1]

    def as_text(self) -> dict[str, Any]:
        """For `steps.html`, and for JSON."""

        def shown(term: Term) -> dict[str, Any]:
            rows = [list(map(written, row)) for row in np.c_[term.values].tolist()]
            return {"symbol": term.symbol, "rows": rows, "row": term.row, "column": term.column}

        terms = [each if isinstance(each, str) else shown(each) for each in self.terms]
        return {"line": self.line, "meaning": self.meaning, "terms": terms, "sum": self.sum}


class Worked(NamedTuple):
    """`gap` is the distance between our gradient and `jax.grad`'s, relative to their size."""

    steps: list[Step]
    cost: float
    cost_after: float
    gap: float


class Numbers(NamedTuple):
    """Lists run from the first layer to the last. `back` is W S, and the last slope a sigmoid's."""

    params: Any
    a: Any
    n: Any
    y: Any
    t: Any
    s: Any
    back: Any
    slopes: Any
    changes: Any
    cost: Any
    cost_after: Any
    gap: Any


def worked(
    params: Params, x: ArrayLike, t: ArrayLike, rate: float, activation: tuple[str, ...], cost: str
) -> Worked:
    """The pass for the input x and the target t, with an activation for each hidden layer."""
    known = jax.device_get(_numbers(params, x, t, rate, activation, cost))
    steps = [
        *_forwards(known, activation),
        *_at_the_end(known, cost),
        *_backwards(known, activation),
        *_updates(known, rate),
    ]
    return Worked(steps, float(known.cost), float(known.cost_after), float(known.gap))


def written(value: float) -> str:
    """To three decimals, or to three digits if those would hide it."""
    is_extreme = 0 < abs(value) < 0.01 or abs(value) >= 1e5
    text = f"{value:.2e}".replace("e-0", "e-") if is_extreme else f"{value:z.3f}"
    return "0" if value == 0 else text.replace("-", "−")


def _forwards(known: Numbers, activation: tuple[str, ...]) -> Iterator[Step]:
    meaning = "The example goes in, and t is its target. Numbers are rounded only to be shown."
    yield Step("a₀ = x", meaning, 0, [Term("t", known.t), "and", Term("a₀", known.a[0])])
    for i, ((weights, bias), a, n) in enumerate(zip(known.params, known.a, known.n, strict=True)):
        j, k, u = _low(i), _low(i + 1), _largest(n)
        terms = [Term(f"W{k}ᵀ", weights.T, u), Term(f"a{j}", a), "+", Term(f"b{k}", bias, u)]
        working = f"{_products(weights[:, u], a)} + {_factor(bias[u])}"
        meaning = "Each unit weighs its inputs, and adds its bias."
        yield _step(Term(f"n{k}", n, u), terms, working, meaning, i + 1)
        if i < len(activation):
            yield _activated(f"a{k}", activation[i], n, known.a[i + 1], i + 1)


def _at_the_end(known: Numbers, cost: str) -> Iterator[Step]:
    last, n, y, t = len(known.n), known.n[-1], known.y, known.t
    k, e, u, s = _low(last), t - y, _largest(t - y), known.s[-1]
    if cost == "xe":
        powers = [f"exp({written(each)})" for each in n]
        terms = ["softmax(", Term(f"n{k}", n), ")"]
        meaning = "The outputs become probabilities, which are the network's answer."
        yield _step(Term("y", y, u), terms, f"{powers[u]} / ({' + '.join(powers)})", meaning, last)
        terms = ["−", Term("t", t), "· ln(", Term("y", y), ")"]
        logs = (f"{written(p)} × ln({written(q)})" for p, q in zip(t, y, strict=True) if p)
        working = f"−({' + '.join(logs)})"
        yield _step(Term("XE", known.cost), terms, working, "The cost is the cross-entropy.", last)
    else:
        yield _activated("y", "sigmoid" if cost == "tse" else "identity", n, y, last)
    terms, working = [Term("t", t, u), "−", Term("y", y, u)], f"{written(t[u])} − {_factor(y[u])}"
    yield _step(Term("e", e, u), terms, working, "The error is how far y is from the target.", last)
    terms, working = ["−", Term("e", e, u)], f"−{_factor(e[u])}"
    if cost != "xe":
        both, meaning = [Term("e", e), "·", Term("e", e)], "The cost is the total squared error."
        yield _step(Term("TSE", known.cost), both, _products(e, e), meaning, last)
        terms, working = ["−2", Term("e", e, u)], f"−2 × {_factor(e[u])}"
    if cost == "tse":
        yield (slopes := _slopes("sigmoid", n, y, known.slopes[-1], last, u))
        terms.insert(1, slopes.result)
        working = f"−2 × {_factor(known.slopes[-1][u])} × {_factor(e[u])}"
    meaning = "The sensitivity is how fast the cost would rise if each n rose."
    meaning += " Under softmax and XE it is y − t." * (cost == "xe")
    yield _step(Term(f"S{k}", s, u), terms, working, meaning, last)


def _backwards(known: Numbers, activation: tuple[str, ...]) -> Iterator[Step]:
    for i in reversed(range(len(activation))):
        k, j, u = _low(i + 1), _low(i + 2), _largest(known.s[i])
        weights, later, back = known.params[i + 1].weights, known.s[i + 1], known.back[i + 1]
        terms, sent = [Term(f"W{j}", weights, u), Term(f"S{j}", later)], Term(f"W{j}S{j}", back, u)
        meaning = "S goes back along the weights that brought each a forwards."
        yield _step(sent, terms, _products(weights[u], later), meaning, i + 1)._replace(
            line=sent.symbol
        )
        slopes = _slopes(activation[i], known.n[i], known.a[i + 1], known.slopes[i], i + 1, u)
        yield slopes
        working, meaning = _products(known.slopes[i][[u]], back[[u]]), "Each slope scales its part."
        yield _step(Term(f"S{k}", known.s[i], u), [slopes.result, sent], working, meaning, i + 1)


def _updates(known: Numbers, rate: float) -> Iterator[Step]:
    for i in reversed(range(len(known.n))):
        j, k, a, s, (weights, bias) = _low(i), _low(i + 1), known.a[i], known.s[i], known.changes[i]
        v, u, alpha = _largest(a), _largest(s), Term("α", np.array(rate))
        terms = ["−", alpha, Term(f"a{j}", a, v), Term(f"S{k}ᵀ", s[None], 0, u)]
        working = f"−{written(rate)} × {_products(a[[v]], s[[u]])}"
        meaning = "Each weight moves downhill, by its input times its unit's S."
        yield _step(Term(f"ΔW{k}", weights, v, u), terms, working, meaning, i + 1)
        terms, working = ["−", alpha, Term(f"S{k}", s, u)], f"−{written(rate)} × {_factor(s[u])}"
        yield _step(Term(f"Δb{k}", bias, u), terms, working, "A bias has the input 1.", i + 1)


def _activated(symbol: str, name: str, n: np.ndarray, a: np.ndarray, layer: int) -> Step:
    u, value = _largest(a), FUNCTIONS[name][0]
    meaning = f"Each unit gives {value.format(n='n')}.{NORMAL * (name == 'gelu')}"
    terms = [f"{name}(", Term(f"n{_low(layer)}", n, u), ")"]
    return _step(Term(symbol, a, u), terms, value.format(n=_factor(n[u])), meaning, layer)


def _slopes(name: str, n: np.ndarray, a: np.ndarray, slopes: Any, layer: int, u: int) -> Step:
    k, slope = _low(layer), FUNCTIONS[name][1]
    meaning = f"Where {name} takes n to a, its slope is {slope.format(n='n', a='a')}."
    terms = [f"diag {name}′(", Term(f"n{k}", n, u), ")"]
    working = slope.format(n=_factor(n[u]), a=_factor(a[u]))
    return _step(Term(f"A{k}", np.diag(slopes), u, u), terms, working, meaning, layer)


def _step(result: Term, terms: list, working: str, meaning: str, layer: int) -> Step:
    """The line is read off the terms, so that it cannot differ from them."""
    line = " ".join(each if isinstance(each, str) else each.symbol for each in terms)
    line = line.replace("( ", "(").replace(" )", ")")
    line = "−" + line[2:] if line.startswith("− ") else line
    at = tuple(i for i in (result.row, result.column) if i is not None)
    entry = result.symbol + (f"[{', '.join(str(i + 1) for i in at)}]" if at else "")
    shown = f"{entry} = {working} = {written(result.values[at])}"
    return Step(f"{result.symbol} = {line}", meaning, layer, [*terms, "=", result], shown)


def _products(a: np.ndarray, b: np.ndarray) -> str:
    return " + ".join(f"{_factor(x)} × {_factor(y)}" for x, y in zip(a, b, strict=True))


def _factor(value: float) -> str:
    return f"({written(value)})" if value < 0 else written(value)


def _largest(values: np.ndarray) -> int:
    """The unit to work out, which is never a dead one if there is any other."""
    return int(np.abs(values).argmax())


@partial(jax.jit, static_argnames=("activation", "cost"))
def _numbers(
    params: Params, x: Array, t: Array, rate: Array, activation: tuple[str, ...], cost: str
) -> Numbers:
    options: dict[str, Any] = {"activation": activation, "cost": cost}
    loss = partial(network.loss, x=x, t=t, **options)
    a, n = network.forward_pass(params, x, activation=activation)
    s = network.sensitivities(params, x, t, **options)
    gradient = network.backprop(params, x, t, **options)
    changes = jax.tree.map(lambda leaf: -rate * leaf, gradient)
    ours, theirs = ravel_pytree(gradient)[0], ravel_pytree(jax.grad(loss)(params))[0]
    size = jnp.maximum(jnp.abs(theirs).max(), jnp.finfo(theirs.dtype).eps)
    names = *activation, "sigmoid"
    return Numbers(
        *(params, a, n, network.forward(params, x, **options), t, s),
        back=[layer.backward(*each)[1] for layer, *each in zip(params, a, s, strict=True)],
        slopes=[ACTIVATIONS[name].derivative(each) for name, each in zip(names, n, strict=True)],
        changes=changes,
        cost=loss(params),
        cost_after=loss(jax.tree.map(jnp.add, params, changes)),
        gap=jnp.abs(ours - theirs).max() / size,
    )


def _low(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
