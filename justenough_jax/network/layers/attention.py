"""Multi-head self-attention (Vaswani and others, 2017).

One dense layer makes a query, a key and a value at each position. Each head has d of their units:

    P = softmax(Q Kᵀ / √d)        M = P V

A second dense layer turns the heads' M into n, and going back it gives G = ∂cost/∂M. The rest is
the rule for a product, twice, with softmax's between them:

    ∂V = Pᵀ G        ∂P = G Vᵀ        D = P (∂P − Σ P ∂P) / √d        ∂Q = D K        ∂K = Dᵀ Q

Where the causal mask makes P zero it makes D zero, so it needs no rule of its own.
"""

import math
from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.devices import matmul
from justenough_jax.network.layers import dense
from justenough_jax.network.layers.embedding import Sequences, check_sequences

Heads = Float[Array, "_batch _heads _time _d"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Attention:
    """softmax(Q Kᵀ / √d) V in each of the `heads` (Vaswani and others, 2017).

    The dense layer `inputs` gives Q, K and V side by side, and `output` mixes the heads. If it is
    `causal`, no position sees a later one.
    """

    inputs: dense.Layer
    output: dense.Layer
    heads: int = field(metadata={"static": True})
    causal: bool = field(default=True, metadata={"static": True})

    @staticmethod
    def init(
        key: PRNGKeyArray, units: int, heads: int, causal: bool = True, dtype: DTypeLike = float
    ) -> "Attention":
        """For sequences of so many `units`, which the `heads` share equally."""
        (inputs,), (output,) = (
            dense.init(key, (units, parts * units), dtype)
            for key, parts in zip(jax.random.split(key), (3, 1), strict=True)
        )
        if units % checks.whole_number("The number of heads", heads):
            raise InputError(f"{heads} heads cannot share {units} units equally.")
        return Attention(inputs, output, int(heads), bool(causal))

    def forward(self, a: Sequences) -> Sequences:
        (_, _, v), p = self._projected(a), self.weights(a)
        return self.output.forward(_joined(matmul(p, v)))

    def backward(self, a: Sequences, s: Sequences) -> tuple["Attention", Sequences]:
        (q, k, v), p = self._projected(a), self.weights(a)
        in_output, g = self.output.backward(_joined(matmul(p, v)), s)
        g = self._by_head(g)
        in_p = matmul(g, v.mT)
        d = p * (in_p - (p * in_p).sum(axis=-1, keepdims=True)) / math.sqrt(q.shape[-1])
        in_qkv = matmul(d, k), matmul(d.mT, q), matmul(p.mT, g)
        in_inputs, back = self.inputs.backward(a, jnp.concatenate([*map(_joined, in_qkv)], -1))
        return replace(self, inputs=in_inputs, output=in_output), back

    def weights(self, a: Sequences) -> Float[Array, "batch heads time time"]:
        """P: how much each position, in a row, attends to each, in a column."""
        q, k, _ = self._projected(a)
        scores = matmul(q, k.mT) / math.sqrt(q.shape[-1])
        if self.causal:
            scores = jnp.where(jnp.tri(a.shape[1], dtype=bool)[None, None], scores, -jnp.inf)
        e = jnp.exp(scores - scores.max(axis=-1, keepdims=True))
        return e * (1 / e.sum(axis=-1, keepdims=True))

    def _projected(self, a: Sequences) -> list[Heads]:
        """Q, K and V. Under jit they are found once, however often this is called."""
        check_sequences(self, a, len(self.inputs.weights))
        return [self._by_head(each) for each in jnp.split(self.inputs.forward(a), 3, axis=-1)]

    def _by_head(self, a: Sequences) -> Heads:
        return a.reshape(*a.shape[:2], self.heads, -1).swapaxes(1, 2)


def _joined(heads: Heads) -> Sequences:
    return jax.lax.collapse(heads.swapaxes(1, 2), 2)
