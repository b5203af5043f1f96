"""A trained classifier: one or more networks whose logits are averaged, and then calibrated."""

from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from justenough_jax import devices
from justenough_jax.estimators.calibration import Calibration
from justenough_jax.kernels import chunks
from justenough_jax.kernels.chunks import Scores
from justenough_jax.network.forward import logits
from justenough_jax.network.layers.dense import Params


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

    def scores(self, x: Real[np.ndarray, "rows inputs"]) -> Scores:
        """The mean logits."""
        members = devices.put(self.members)
        return chunks.over_rows(
            lambda x: mean_logits(members, x, self.input_scale, self.activation), x
        )

    def log_probabilities(self, x: Real[np.ndarray, "rows inputs"]) -> Scores:
        return self.calibration.log_probabilities(self.scores(x))


@partial(jax.jit, static_argnames="activation")
def mean_logits(
    members: Params, x: Real[ArrayLike, "rows inputs"], input_scale: ArrayLike, activation: str
) -> Float[Array, "rows classes"]:
    inputs = devices.split(jnp.asarray(x, jnp.float32)) * input_scale
    each = jax.lax.map(lambda params: logits(params, inputs, activation=activation), members)
    return devices.joined(each.mean(axis=0))
