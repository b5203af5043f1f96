"""Gradients of a network with bugs planted in them, and correct ones that are hard to check."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from justenough_jax import network
from justenough_jax.network import Layer, Params

BATCH = 16
EVERY_LEAF = tuple(f"[{i}].{part}" for i in range(3) for part in Layer._fields)


class Specimen(NamedTuple):
    """A three-layer network's loss and gradient. `faulty` lists the leaves that a bug reaches."""

    name: str
    faulty: tuple[str, ...] = ()
    bug: str = ""
    activation: str = "relu"
    loss_scale: float = 1.0
    weight_scale: float = 1.0


BUGS = (
    Specimen("a flipped sign in one layer", ("[1].weights",), "sign"),
    Specimen("a flipped sign, with a tiny loss", ("[1].weights",), "sign", loss_scale=1e-12),
    Specimen("a zeroed bias gradient", ("[0].bias",), "zero"),
    Specimen("a 1% error in a bias", ("[1].bias",), "percent"),
    Specimen("one wrong bias entry", ("[2].bias",), "bias entry"),
    Specimen("one wrong weight entry", ("[0].weights",), "weight entry"),
    Specimen("a NaN", ("[2].weights",), "nan"),
    Specimen("a transposed matrix", ("[1].weights",), "transposed"),
    Specimen("no 1/batch", EVERY_LEAF, "sum"),
    Specimen("a stray ½, with a huge loss", EVERY_LEAF, "half", loss_scale=1e12),
    Specimen("a bias averaged twice", ("[2].bias",), "mean"),
    Specimen("weight decay that the loss lacks", ("[0].weights",), "decay"),
    Specimen("σ′ taken at the activation", EVERY_LEAF[:4], "at activation", "sigmoid"),
    Specimen("σ′ left out", EVERY_LEAF[:4], "no slope"),
    Specimen("W where Wᵀ belongs", EVERY_LEAF[:2], "untransposed"),
    Specimen("the lecture's update order", EVERY_LEAF[:4], "printed order", "sigmoid"),
    Specimen("a 1% error inside the loss's custom_vjp", ("[1].bias",), "custom_vjp"),
)
CORRECT = (
    Specimen("ReLU"),
    Specimen("sigmoid", activation="sigmoid"),
    Specimen("saturated sigmoid", activation="sigmoid", weight_scale=30),
    Specimen("a tiny loss", loss_scale=1e-20),
    Specimen("a huge loss", loss_scale=1e20),
    Specimen("an all-zero gradient", loss_scale=0),
)


def problem(specimen: Specimen, sizes: Sequence[int], dtype: str, seed: int) -> tuple:
    """The arguments of `gradcheck.check`. The two hidden layers must be of one size."""
    rng = np.random.default_rng(seed)
    params = tuple(
        Layer(rng.normal(0, specimen.weight_scale / m**0.5, (m, n)), np.zeros(n))  # type: ignore[arg-type]
        for m, n in pairwise(sizes)
    )
    x, t = rng.random((BATCH, sizes[0])), np.eye(sizes[-1])[rng.integers(0, sizes[-1], BATCH)]
    arrays = jax.tree.map(lambda a: np.asarray(a, dtype), (params, x, t, specimen.loss_scale))
    loss = _loss(specimen.activation, rigged=specimen.bug == "custom_vjp")
    return loss, partial(_backprop, specimen), *arrays


@cache
def _loss(activation: str, rigged: bool) -> Callable:
    @jax.custom_vjp
    def unchanged(bias: Array) -> Array:
        return bias

    unchanged.defvjp(lambda bias: (bias, None), lambda _, slope: (1.01 * slope,))

    @jax.jit
    def loss(params: Params, x: Array, t: Array, scale: Array) -> Array:
        if rigged:
            params = params[0], params[1]._replace(bias=unchanged(params[1].bias)), params[2]
        return scale * network.loss(params, x, t, activation=activation)

    return loss


def _backprop(
    specimen: Specimen, params: Params, x: np.ndarray, t: np.ndarray, scale: np.ndarray
) -> Params:
    """Backpropagation as a student would write it in NumPy, with at most one slip."""
    bug, relu = specimen.bug, specimen.activation == "relu"

    def sigma(n: np.ndarray) -> np.ndarray:
        return np.maximum(n, 0) if relu else (1 + np.tanh(n / 2)) / 2

    a, n = [x], []
    for weights, bias in params:
        n.append(a[-1] @ weights + bias)
        a.append(sigma(n[-1]))
    y = np.exp(n[-1] - n[-1].max(axis=1, keepdims=True))
    s = scale * (y / y.sum(axis=1, keepdims=True) - t) / len(x)
    gradient: list[np.ndarray] = []
    for i in (2, 1, 0):
        gradient[:0] = [a[i].T @ s, s.sum(axis=0)]
        if i > 0:
            weights = params[i].weights - (0.3 * gradient[0] if bug == "printed order" else 0)
            at = a[i] if bug == "at activation" else n[i - 1]
            slope = 1 if bug == "no slope" else at > 0 if relu else sigma(at) * (1 - sigma(at))
            s = slope * (s @ (weights if bug == "untransposed" and i == 1 else weights.T))

    spoil = _SPOILERS.get(bug, lambda g, p: g)
    leaves = zip(EVERY_LEAF, gradient, jax.tree.leaves(params), strict=True)
    spoilt = [spoil(g, p) if path in specimen.faulty else g for path, g, p in leaves]
    return jax.tree.unflatten(jax.tree.structure(params), spoilt)


def _scale_middling_entry(gradient: np.ndarray, factor: float) -> np.ndarray:
    sizes = np.sort(np.abs(gradient[gradient != 0]))
    position = np.argmax(np.abs(gradient) == sizes[len(sizes) // 2])
    gradient.flat[position] *= factor
    return gradient


_SPOILERS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "sign": lambda g, p: -g,
    "zero": lambda g, p: 0 * g,
    "percent": lambda g, p: 1.01 * g,
    "custom_vjp": lambda g, p: 1.01 * g,
    "bias entry": lambda g, p: _scale_middling_entry(g, 1.1),
    "weight entry": lambda g, p: _scale_middling_entry(g, -1),
    "nan": lambda g, p: _scale_middling_entry(g, np.nan),
    "transposed": lambda g, p: g.T,
    "sum": lambda g, p: BATCH * g,
    "half": lambda g, p: g / 2,
    "mean": lambda g, p: g / BATCH,
    "decay": lambda g, p: g + 1e-4 * p,
}
