"""A trained classifier: one or more networks whose logits are averaged, and then calibrated."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax import devices
from justenough_jax.estimators.calibration import Calibration
from justenough_jax.estimators.kernels import chunks
from justenough_jax.estimators.kernels.chunks import Matrix, Resident, Scores
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.forward import logits
from justenough_jax.network.layers.dense import Params

ROWS_AT_ONCE = 1024
WORTH_A_COMPILED_CALL = 2**20  # multiplications
IN_NUMPY: dict[str, Callable] = {
    "relu": partial(np.maximum, 0),
    "tanh": np.tanh,
    "sigmoid": lambda n: np.tanh(n / 2) / 2 + 0.5,
    "identity": np.asarray,
}


class Ensemble(NamedTuple):
    """`members` is one `Params` whose leaves have a leading axis over the networks.

    Inputs are multiplied by `input_scale` on the device, so that pixels can stay bytes until then.
    """

    members: Params
    activation: str
    cost: str
    input_scale: float
    calibration: Calibration

    def networks(self) -> list[Params]:
        """The members, one by one."""
        return [jax.tree.map(itemgetter(i), self.members) for i in range(len(self.members[0].bias))]

    def as_one_network(self) -> Params:
        """Read-only layers that give the calibrated logits, or for two classes their difference."""
        if len(self.members[0].bias) > 1:
            raise AttributeError("An ensemble has several networks: see ensemble_.networks().")
        *layers, last = self.networks()[0]
        last = jax.tree.map(lambda x: x / np.float32(self.calibration.temperature), last)
        layers.append(jax.tree.map(np.diff, last) if len(last.bias) == 2 else last)
        layers[0] = layers[0]._replace(weights=layers[0].weights * np.float32(self.input_scale))
        return jax.tree.map(lambda x: np.broadcast_to(x, x.shape), tuple(layers))

    def resident(self) -> Resident:
        return Resident((self.members, np.float32(self.input_scale)))

    def scores(self, x: Matrix, resident: Resident | None = None) -> Scores:
        """The mean logits. Keep `resident`, and the weights are sent to the device only once."""
        if hasattr(x, "nnz"):
            size = ROWS_AT_ONCE
            return chunks.gathered(lambda i: self._on_host(x[i : i + size]), x.shape[0], size)
        work = x.shape[0] * sum(layer.weights.size for layer in self.members)
        if work < WORTH_A_COMPILED_CALL and self.activation in IN_NUMPY and chunks.is_for_numpy(x):
            return self._on_host(x.astype(float))
        members, scale = (resident or self.resident()).beside(x)
        run = partial(mean_logits, members, input_scale=scale, activation=self.activation)
        return chunks.over_rows(run, x, ROWS_AT_ONCE * devices.chunk_scale())

    def _on_host(self, x: Matrix) -> Scores:
        """`mean_logits`, for rows that are sparse, or too few to be worth a compiled call."""
        activation = IN_NUMPY.get(self.activation, ACTIVATIONS[self.activation].function)
        (first, *rest), each = self.members, []
        for i in range(len(first.bias)):
            n = (x @ first.weights[i]) * self.input_scale + first.bias[i]
            for weights, bias in rest:
                n = np.asarray(activation(n)) @ weights[i] + bias[i]
            each.append(n)
        return np.add.reduce(each) / len(each)

    def log_probabilities(self, x: Real[np.ndarray, "rows inputs"]) -> Scores:
        return self.calibration.log_probabilities(self.scores(x))


@partial(jax.jit, static_argnames="activation")
def mean_logits(
    members: Params, x: Real[ArrayLike, "rows ..."], input_scale: ArrayLike | None, activation: str
) -> Float[Array, "rows classes"]:
    """With no scale, x is ready as it is."""
    inputs = devices.split(x if input_scale is None else jnp.asarray(x, jnp.float32) * input_scale)
    each = jax.lax.map(lambda params: logits(params, inputs, activation=activation), members)
    return devices.joined(each.mean(axis=0))
