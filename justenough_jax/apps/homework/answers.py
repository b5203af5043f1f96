"""Each quantity's right value, from our own network, and what the usual mistakes would make it."""

from itertools import pairwise, product
from typing import NamedTuple

import jax
import numpy as np

from justenough_jax import information, network

OVERFLOWS = "the softmax overflows. Subtract the largest n first: the ratios stay the same"
TRANSPOSED = "W is transposed"
Layers = dict[int, np.ndarray]


class Quantity(NamedTuple):
    """`mistakes` has, under each mistake's description, the value that it leads to."""

    name: str
    rule: str
    right: np.ndarray
    mistakes: dict[str, np.ndarray]


class Problem(NamedTuple):
    """A network, one example, the right n, a and S for it, and a learning rate."""

    W: Layers
    b: Layers
    t: np.ndarray
    n: Layers
    a: Layers
    S: Layers
    rate: float


def problem(
    rng: np.random.Generator, sizes: tuple[int, ...], rate: float, offset: float
) -> Problem:
    """The logits are near `offset`. Call it in float64."""
    params = tuple(
        network.Layer(*jax.device_put([rng.normal(size=shape), rng.normal(size=shape[1])]))
        for shape in pairwise(sizes)
    )
    params = (*params[:-1], network.Layer(params[-1][0], params[-1][1] + offset))
    x, t = rng.normal(size=sizes[0]), np.eye(sizes[-1])[rng.integers(sizes[-1])]
    (a, n), y, s = jax.device_get(_passes(params, x, t))
    weights, biases = (
        dict(enumerate(map(np.asarray, each), 1)) for each in zip(*params, strict=True)
    )
    inputs, outputs = dict(enumerate(n, 1)), dict(enumerate((*a, y)))
    return Problem(weights, biases, t, inputs, outputs, dict(enumerate(s, 1)), rate)


def softmax(n: np.ndarray) -> Quantity:
    y, e = np.asarray(information.softmax(n)), np.exp(n)
    mistakes = {
        "the exponentials are not divided by their sum": e,
        "the exponentials are left out": n / n.sum(),
        "that is the sigmoid of each entry, which ignores the others": _sigma(n),
        OVERFLOWS: e / e.sum(),
    }
    return Quantity(f"softmax({', '.join(f'{x:g}' for x in n)})", "exp(n) / Σ exp(n)", y, mistakes)


def cross_entropy(t: np.ndarray, y: np.ndarray) -> Quantity:
    right = np.asarray(information.cross_entropy(t, y))
    mistakes = {
        "the minus sign is missing": -right,
        "the logarithm should be the natural one, not to base 2": right / np.log(2),
        "the logarithm should be the natural one, not to base 10": right / np.log(10),
        "that is a mean over the classes, not a sum": right / len(t),
        "the terms are not added up": -t * np.log(y),
        "t and y are swapped": -np.sum(y * np.log(t)),
    }
    return Quantity("xe(t, y)", "−Σ t ln y", right, mistakes)


def forward(p: Problem) -> list[Quantity]:
    """n[1], a[1], n[2] and so on."""
    quantities = [Quantity("a[0]", "x", p.a[0], {})]
    for i, n in p.n.items():
        mistakes = {"the bias is left out": n - p.b[i]}
        if _is_square(p.W[i]):
            mistakes[f"{TRANSPOSED}: going forwards it is W.T @ a"] = p.W[i] @ p.a[i - 1] + p.b[i]
        if i > 1:
            mistakes[f"it is fed n[{i - 1}] in place of a[{i - 1}]"] = p.n[i - 1] @ p.W[i] + p.b[i]
        quantities.append(Quantity(f"n[{i}]", f"W[{i}]ᵀ a[{i - 1}] + b[{i}]", n, mistakes))
        naive_softmax = np.exp(n) / np.exp(n).sum()
        mistakes = {
            "the activation is left out": n,
            "the last layer takes softmax, not σ": _sigma(n),
            OVERFLOWS if i == len(p.n) else "softmax is for the last layer only": naive_softmax,
        }
        rule = f"{'softmax' if i == len(p.n) else 'σ'}(n[{i}])"
        quantities.append(Quantity(f"a[{i}]", rule, p.a[i], mistakes))
    return quantities


def backward(p: Problem) -> list[Quantity]:
    """Every S from the last to the first, and then the new weights and biases."""
    last = len(p.n)
    s, slope = p.S[last], _slope(p.n[last])
    mistakes = {
        "the sign of e is wrong: e = t − y, so S = −e = y − t": -s,
        "with softmax and XE the last S has no σ′ in it": slope * s,
        "that is S for sigmoid and squared error, −2 A e": 2 * slope * s,
    }
    sensitivities = [_sensitivity(p, i) for i in reversed(range(1, last))]
    updates = [each for i in reversed(p.n) for each in _updates(p, i)]
    return [Quantity(f"S[{last}]", "−e", s, mistakes), *sensitivities, *updates]


def _sensitivity(p: Problem, i: int) -> Quantity:
    """A slip in the slope, in the weights, or in both."""
    above, later = p.W[i + 1], p.S[i + 1]
    slopes = {
        "": _slope(p.n[i]),
        "σ′ is left out": 1,
        "σ′ is taken at a, where it should be taken at n": _slope(p.a[i]),
        "σ′ is written as n (1 − n), but that form needs a": p.n[i] * (1 - p.n[i]),
        "σ is used in place of σ′": p.a[i],
    }
    early = "the weights are updated too early. Find every S before any W changes"
    weights = {"": above, early: above - p.rate * np.outer(p.a[i], later)}
    if _is_square(above):
        weights[f"{TRANSPOSED}: going back it is W @ S"] = above.T
        slopes["σ′ is taken at the n of the layer above"] = _slope(p.n[i + 1])
    mistakes = {
        "; and ".join(filter(None, (one, other))): slopes[one] * (weights[other] @ later)
        for one, other in product(slopes, weights)
    }
    mistakes["the sign is wrong"] = -mistakes.pop("")
    return Quantity(f"S[{i}]", f"A[{i}] W[{i + 1}] S[{i + 1}]", p.S[i], mistakes)


def _updates(p: Problem, i: int) -> list[Quantity]:
    def update(name: str, rule: str, old: np.ndarray, gradient: np.ndarray, more: dict) -> Quantity:
        gradients = {
            "it has not been updated": 0,
            "the step goes uphill. Subtract it": -gradient,
            "α is left out": gradient / p.rate,
        }
        mistakes = {text: old - p.rate * each for text, each in (gradients | more).items()}
        rule = f"{name} − α {rule}, with α = {p.rate:g}"
        return Quantity(name, rule, old - p.rate * gradient, mistakes)

    outer = np.outer(p.a[i - 1], p.S[i])
    slips = {
        "the outer product is transposed: it is np.outer(a, S)": outer.T,
        f"it uses a[{i}] in place of a[{i - 1}]": np.outer(p.a[i], p.S[i]),
        "a @ S is one number. The step is the matrix np.outer(a, S)": np.trace(outer),
    }
    return [
        update(f"W[{i}]", f"a[{i - 1}] S[{i}]ᵀ", p.W[i], outer, slips if _is_square(outer) else {}),
        update(f"b[{i}]", f"S[{i}]", p.b[i], p.S[i], {}),
    ]


@jax.jit
def _passes(params: network.Params, x: jax.Array, t: jax.Array) -> tuple:
    return (
        network.forward_pass(params, x, activation="sigmoid"),
        network.forward(params, x, activation="sigmoid"),
        network.sensitivities(params, x, t, activation="sigmoid"),
    )


def _sigma(n: np.ndarray) -> np.ndarray:
    return np.asarray(jax.jit(network.ACTIVATIONS["sigmoid"].function)(n))


def _slope(n: np.ndarray) -> np.ndarray:
    return np.asarray(jax.jit(network.ACTIVATIONS["sigmoid"].derivative)(n))


def _is_square(matrix: np.ndarray) -> bool:
    return matrix.shape[0] == matrix.shape[1]
