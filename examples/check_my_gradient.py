"""A recurrent network with backpropagation through time written by hand, in NumPy.

    justenough gradcheck examples/check_my_gradient.py

It passes. Then break it: drop a `.T`, or the `2 *`, or change a `+=` to `=`, and check it again.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

rng = np.random.default_rng(0)
shapes = {"input": (3, 8), "recurrent": (8, 8), "output": (8,)}
params = {name: rng.standard_normal(shape, np.float32) / 3 for name, shape in shapes.items()}
args = rng.standard_normal((20, 5, 3), np.float32), rng.standard_normal(20, np.float32)


def loss(params: dict[str, Array], sequences: Array, targets: Array) -> Array:
    """The mean squared error of a prediction from the last hidden state."""
    state = jnp.zeros((len(sequences), 8))
    for x in sequences.swapaxes(0, 1):
        state = jnp.tanh(x @ params["input"] + state @ params["recurrent"])
    return jnp.mean((state @ params["output"] - targets) ** 2)


def grad(params: dict, sequences: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    states = [np.zeros((len(sequences), 8), sequences.dtype)]
    for x in sequences.swapaxes(0, 1):
        states.append(np.tanh(x @ params["input"] + states[-1] @ params["recurrent"]))

    error = 2 * (states[-1] @ params["output"] - targets) / len(targets)
    gradient = {name: np.zeros_like(value) for name, value in params.items()}
    gradient["output"] = states[-1].T @ error
    back = np.outer(error, params["output"])
    for step in reversed(range(sequences.shape[1])):
        s = back * (1 - states[step + 1] ** 2)
        gradient["input"] += sequences[:, step].T @ s
        gradient["recurrent"] += states[step].T @ s
        back = s @ params["recurrent"].T
    return gradient
