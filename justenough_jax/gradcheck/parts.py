"""Check a layer, an activation or a cost that was written for our network."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import as_real
from justenough_jax.gradcheck.calculus import random_like
from justenough_jax.gradcheck.checker import check
from justenough_jax.gradcheck.findings import Report
from justenough_jax.network import Activation, Cost, costs, layers, state
from justenough_jax.network.forward import as_inputs


def check_part(part: Any, *inputs: Any, seed: int = 0, rtol: float = 0) -> Report:
    """`check_part(layer, a)`, `check_part(activation, n)` or `check_part(cost, n, t)`.

    Each input is a batch. An activation's may be left out, and is then spread from −6 to 6. A
    layer's may be whole numbers, such as tokens: then only its parameters are checked.
    """
    rng = np.random.default_rng(seed)
    if isinstance(part, Activation) and len(inputs) <= 1:
        problem = _activation(
            part, as_real(inputs[0] if inputs else rng.uniform(-6, 6, (8, 8))), rng
        )
    elif isinstance(part, Cost) and len(inputs) == 2:
        problem = _cost(part, as_real(inputs[0]), jnp.asarray(inputs[1]), rng)
    elif isinstance(part, layers.AnyLayer) and len(inputs) == 1:
        problem = _layer(part, as_inputs(inputs[0]), rng)
    else:
        raise InputError("Give a layer and its input a, an Activation, or a Cost with n and t.")
    return check(*problem, seed=seed, rtol=rtol)


def _layer(layer: layers.AnyLayer, a: jax.Array, rng: np.random.Generator) -> tuple:
    """Frozen leaves and whole numbers are held fixed."""
    n, given = layers.checked([layer])[0].forward(a), {"layer": layer, "a": a}
    is_fixed = {"layer": state.frozen([layer], a)[0], "a": checks.is_whole(a)}

    def part(tree: dict, fixed: bool) -> dict:
        return jax.tree.map(lambda own, x: x if own == fixed else None, is_fixed, tree)

    def whole(at: dict, rest: dict) -> dict:
        return jax.tree.map(lambda fixed, x, y: y if fixed else x, is_fixed, at, rest)

    def loss(at: dict, rest: dict, s: jax.Array) -> jax.Array:
        at = whole(at, rest)
        return jnp.sum(s * at["layer"].forward(at["a"]))

    def grad(at: dict, rest: dict, s: jax.Array) -> dict:
        at = whole(at, rest)
        gradient, back = layers.checked([at["layer"]])[0].backward(at["a"], s)
        return part({"layer": gradient, "a": back}, fixed=False)

    return loss, grad, part(given, False), part(given, True), jnp.asarray(random_like(n, rng))


def _activation(sigma: Activation, n: jax.Array, rng: np.random.Generator) -> tuple:
    return (
        lambda at, s: jnp.sum(s * sigma.function(at["n"])),
        lambda at, s: {"n": s * sigma.derivative(at["n"])},
        {"n": n},
        jnp.asarray(random_like(n, rng)),
    )


def _cost(cost: Cost, n: jax.Array, t: jax.Array, rng: np.random.Generator) -> tuple:
    rules = {"n": cost.sensitivity, "t": cost.target_slope}
    free = {
        name: x for name, x in (("n", n), ("t", t)) if rules[name] and x.dtype.kind not in "biu"
    }

    def loss(at: dict, t: jax.Array, weights: jax.Array) -> jax.Array:
        return jnp.sum(weights * cost.value(at["n"], at.get("t", t)))

    def grad(at: dict, t: jax.Array, weights: jax.Array) -> dict:
        gradients = {name: rules[name](at["n"], at.get("t", t)) for name in at}  # type: ignore[misc]
        return {name: costs.by_row(weights, x.ndim) * x for name, x in gradients.items()}

    return loss, grad, free, t, jnp.asarray(random_like(costs.checked(cost, n, t).value(n, t), rng))
