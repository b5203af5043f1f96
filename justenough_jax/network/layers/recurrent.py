"""A gated recurrent unit (Cho and others, 2014), and backpropagation through time (Werbos, 1990).

One dense layer reads the input, giving x, and one reads the last state h, giving u. Each gives
three parts, for a reset gate, an update gate and a candidate:

    r = σ(x_r + u_r)      z = σ(x_z + u_z)      c = tanh(x_c + r u_c)      h′ = z h + (1 − z) c

Let G = ∂cost/∂h′: this step's S, and what the next step sent back. Then

    ∂x_c = G (1 − z)(1 − c²)      ∂x_z = G (h − c) z (1 − z)      ∂x_r = ∂x_c u_c r (1 − r)

∂u is the same, but that ∂u_c = r ∂x_c. To the step before goes z G, and the dense rule's W ∂u.
Every step uses the same weights, so to their gradient each step is one more example.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax.network.layers import dense
from justenough_jax.network.layers.embedding import Sequences, check_sequences

Rows = Float[Array, "_batch _units"]


class GRU(NamedTuple):
    """A gated recurrent unit (Cho and others, 2014). n is its state at each time, begun from 0.

    The dense layers read the `inputs` and the `recurrent` state. Each gives its part of the reset
    gate, the update gate and the candidate, side by side.
    """

    inputs: dense.Layer
    recurrent: dense.Layer

    @staticmethod
    def init(key: PRNGKeyArray, inputs: int, units: int, dtype: DTypeLike = float) -> "GRU":
        """For sequences of so many `inputs`, with a state of so many `units`."""
        first, second = jax.random.split(key)
        return GRU(
            *dense.init(first, (inputs, 3 * units), dtype),
            *dense.init(second, (units, 3 * units), dtype),
        )

    def forward(self, a: Sequences) -> Sequences:
        return self._through_time(a)[0].swapaxes(0, 1)

    def backward(self, a: Sequences, s: Sequences) -> tuple["GRU", Sequences]:
        def step(from_later: Rows, now: tuple[Rows, ...]) -> tuple[Rows, Any]:
            s, h, r, z, c, u_c = now
            g = s + from_later
            in_c = g * (1 - z) * (1 - c**2)
            in_z = g * (h - c) * z * (1 - z)
            in_r = in_c * u_c * r * (1 - r)
            in_x, in_u = jnp.hstack([in_r, in_z, in_c]), jnp.hstack([in_r, in_z, r * in_c])
            return z * g + self.recurrent.backward(h, in_u)[1], (in_x, in_u)

        states, *gates = self._through_time(a)
        h = jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]])  # what each step began from
        nothing = jnp.zeros(h.shape[1:], jnp.result_type(h, s))
        _, (in_x, in_u) = jax.lax.scan(step, nothing, (s.swapaxes(0, 1), h, *gates), reverse=True)
        in_inputs, back = self.inputs.backward(a.swapaxes(0, 1), in_x)
        return GRU(in_inputs, self.recurrent.backward(h, in_u)[0]), back.swapaxes(0, 1)

    def _through_time(self, a: Sequences) -> tuple[Array, ...]:
        """h′, r, z, c and u_c, with time first. In one array, XLA finds them once for both ways."""

        def step(h: Rows, x: Rows) -> tuple[Rows, Array]:
            x_r, x_z, x_c = jnp.split(x, 3, axis=-1)
            u_r, u_z, u_c = jnp.split(self.recurrent.forward(h), 3, axis=-1)
            r, z = jax.lax.logistic(x_r + u_r), jax.lax.logistic(x_z + u_z)
            c = jnp.tanh(x_c + r * u_c)
            h = z * h + (1 - z) * c
            return h, jnp.stack([h, r, z, c, u_c])

        check_sequences(self, a, len(self.inputs.weights))
        x, units = self.inputs.forward(a.swapaxes(0, 1)), len(self.recurrent.weights)
        first = jnp.zeros((len(a), units), jnp.result_type(x, *self.recurrent))
        return jnp.unstack(jax.lax.scan(step, first, x)[1], axis=1)
