"""A new layer, written, checked and trained: single-head attention (Vaswani and others, 2017).

    python examples/attention.py

Each sequence holds eight digits, one of them marked. The network must say which digit that is.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from justenough_jax import gradcheck, network
from justenough_jax.network import training


class Attention(NamedTuple):
    """n = P V, where P = softmax(Q Kᵀ / √d), and Q, K and V are a times these three matrices."""

    query: Array
    key: Array
    value: Array

    def forward(self, a: Array) -> Array:
        _, _, v, p = self.parts(a)
        return p @ v

    def backward(self, a: Array, s: Array) -> tuple["Attention", Array]:
        q, k, v, p = self.parts(a)
        in_p = s @ v.mT  # n = P V gives this, and Pᵀ S for V
        in_scores = p * (in_p - (in_p * p).sum(-1, keepdims=True)) / q.shape[-1] ** 0.5  # softmax
        gradients = in_scores @ k, in_scores.mT @ q, p.mT @ s  # in Q, K and V
        gradient = Attention(*(jnp.einsum("bti,btj->ij", a, each) for each in gradients))  # a Sᵀ
        return gradient, jnp.stack([s @ w.T for s, w in zip(gradients, self, strict=True)]).sum(0)

    def parts(self, a: Array) -> tuple[Array, Array, Array, Array]:
        q, k, v = (a @ weights for weights in self)
        return q, k, v, jax.nn.softmax(q @ k.mT / q.shape[-1] ** 0.5)


def sequences(key: Array, count: int) -> tuple[Array, Array]:
    """Each position holds a one-hot digit and a mark."""
    digit_key, mark_key = jax.random.split(key)
    digits = jax.random.randint(digit_key, (count, 8), 0, 10)
    marks = jax.nn.one_hot(jax.random.randint(mark_key, (count,), 0, 8), 8)
    x = jnp.concatenate([jax.nn.one_hot(digits, 10), marks[..., None]], axis=-1)
    return x, (digits * marks).sum(axis=1).astype(int)


keys = jax.random.split(jax.random.key(0), 6)
(x, labels), test = sequences(keys[0], 2000), sequences(keys[1], 1000)
t = network.one_hot(labels, 10)
params = (
    *network.init(keys[2], (11, 16)),
    Attention(*jax.random.normal(keys[3], (3, 16, 16)) / 4),
    network.Flatten(),
    *network.init(keys[4], (8 * 16, 10)),
)

report = gradcheck.check_part(params[1], jax.random.normal(keys[0], (4, 8, 16)))
print(report)

recipe = training.Recipe(optax.adam(0.01), batch_size=50, activation="identity")
trained, _ = training.train(keys[5], params, x, t, recipe, epochs=10)
accuracy = training.accuracy(trained, *test, activation="identity")
print(f"\nTest accuracy: {accuracy:.1%}")
