"""Our own backward pass, put through the checker."""

from functools import partial
from itertools import pairwise, product

import jax
import numpy as np

from justenough_jax import network
from justenough_jax.gradcheck.checker import check
from justenough_jax.gradcheck.findings import Report

DEPTHS = (0, 1, 3)
INPUTS = 7
WIDTH = 6
CLASSES = 5
BATCH = 9


def cases() -> list[tuple[str, str, int]]:
    """Every activation, cost and number of hidden layers."""
    return list(product(network.ACTIVATIONS, network.COSTS, DEPTHS))


def check_case(activation: str, cost: str, depth: int, seed: int = 0) -> Report:
    """Check `network.backprop` in float32, with random weights, biases and soft targets."""
    rng = np.random.default_rng(seed)
    params = tuple(
        network.Layer(
            *map(jax.numpy.float32, (rng.normal(0, m**-0.5, (m, n)), rng.normal(0, 0.3, n)))
        )
        for m, n in pairwise((INPUTS, *[WIDTH] * depth, CLASSES))
    )
    x = rng.standard_normal((BATCH, INPUTS), np.float32)
    t = rng.dirichlet(np.ones(CLASSES), BATCH).astype(np.float32)
    loss = partial(network.loss, activation=activation, cost=cost)
    grad = partial(network.backprop, activation=activation, cost=cost)
    return check(loss, grad, params, x, t, seed=seed)
