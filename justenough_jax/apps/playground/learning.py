"""The playground's mathematics. The Python that the page hands out holds this source."""

from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from justenough_jax import network
from justenough_jax.network import training


def inputs(points: np.ndarray, features: tuple[str, ...]) -> np.ndarray:
    """The chosen functions of each point's two coordinates."""
    x, y = np.asarray(points, np.float32).T
    every = {
        "x": x,
        "y": y,
        "xx": x * x,
        "yy": y * y,
        "xy": x * y,
        "sinx": np.sin(x),
        "siny": np.sin(y),
    }
    return np.stack([every[name] for name in features], axis=1)


def begin(seed: int, sizes: tuple[int, ...]) -> training.State:
    """New weights, on Glorot's scale. Plain gradient descent has no other state."""
    rng = np.random.default_rng(seed)  # NumPy, so that a new shape has no generator to compile
    drawn = [
        (rng.uniform(-1, 1, (m, n)) * (6 / (m + n)) ** 0.5, np.zeros(n)) for m, n in pairwise(sizes)
    ]
    params = tuple(network.Layer(*jax.device_put(jax.tree.map(np.float32, each))) for each in drawn)
    return training.State(params, (), jax.random.key(seed % 2**31))


@partial(jax.jit, static_argnames=("activation", "cost", "batch", "epochs"))
def trained(
    state: training.State,
    x: Array | np.ndarray,
    t: Array | np.ndarray,
    rates: tuple[float, float, float, float],
    activation: tuple[str, ...],
    cost: str,
    batch: int,
    epochs: int = 1,
) -> training.State:
    """After more passes over the points. The rates are traced, so changing one compiles nothing."""
    rate, l1, l2, dropout = rates

    def change(gradient: Array, value: Array) -> Array:
        is_weight = value.ndim == 2  # the biases are not regularised
        return -rate * (gradient + is_weight * (l1 * jnp.sign(value) + l2 * value))

    descent = optax.GradientTransformation(
        lambda _: (), lambda gradient, _, params: (jax.tree.map(change, gradient, params), ())
    )
    recipe = training.Recipe(descent, batch, activation, cost, dropout=dropout)
    return training.fit(state.key, state.params, x, t, recipe, epochs).run.state
