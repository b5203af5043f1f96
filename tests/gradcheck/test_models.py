"""Models that are not MLPs: each must pass, and a 5% error in any one leaf must be pinned on it."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from justenough_jax import gradcheck


def attention(p, x):
    """The key's bias has no effect on the loss, so its gradient is nothing but rounding."""
    h = p["embedding"][p["tokens"]] + x[:, :6]
    h = (h - h.mean(-1, keepdims=True)) / h.std(-1, keepdims=True)
    scores = (h @ p["query"]) @ (h @ p["key"] + p["shift"][None]).T
    return jax.nn.logsumexp(jax.nn.softmax(scores) @ h, axis=-1).mean()


def convolution(p, x):
    image = jax.lax.conv(x[None, None], p["kernel"], (1, 1), "SAME")
    pooled = jax.nn.relu(image).reshape(3, 4, 2, 4, 2).max(axis=(2, 4))
    return jnp.sum(pooled.reshape(3, 16) * p["dense"]) ** 2


def float32_scan(p, x):
    def step(h, x):
        return jnp.tanh(p["w"] @ h + p["u"] * x), None

    return jax.lax.scan(step, jnp.zeros(8, jnp.float32), x)[0].sum()


def inner_cast(p, x):
    return jnp.mean(jax.nn.relu((x @ p["w"]).astype(jnp.float32) + p["u"][None]) ** 2)


def dropout(p, x):
    keep = jax.random.bernoulli(jax.random.key(0), 0.8, x.shape)
    return jnp.mean(jnp.tanh(keep * (x @ p["w"]) + p["u"][None]) ** 2)


def gaussian_process(p, x):
    kernel = jnp.exp(p["u"][0] - (((x[:, None] - x[None]) * p["w"][None, :1]) ** 2).sum(-1))
    root = jnp.linalg.cholesky(kernel + 1e-2 * jnp.eye(8, dtype=x.dtype))
    return jnp.sum(jnp.linalg.solve(root, x[0]) ** 2) / 2 + jnp.log(jnp.diag(root)).sum()


def unequal_scales(p, x):
    return 1e4 + jnp.sum(jnp.sin(p["w"] * x)) + 1e-9 * jnp.sum(p["u"] ** 3)


SQUARE = {"w": (8, 8), "u": (8,)}
MODELS = {
    attention: {"embedding": (5, 6), "query": (6, 4), "key": (6, 4), "shift": (4,)},
    convolution: {"kernel": (3, 1, 3, 3), "dense": (3, 16)},
    **dict.fromkeys([float32_scan, inner_cast, dropout, gaussian_process, unequal_scales], SQUARE),
}


def examine(loss, grad, shapes, seed):
    rng = np.random.default_rng(seed)
    params = {name: jnp.float32(rng.normal(0, 0.4, shape)) for name, shape in shapes.items()}
    params["tokens"], x = jnp.arange(8) % 5, jnp.float32(rng.normal(size=(8, 8)))
    report = gradcheck.check(loss, grad, params, x, seed=seed)
    assert (report.verdict, report.precision) == ("pass", "float64"), report
    for name in shapes.keys() - {"shift"}:

        def wrong(p, x, name=name):
            right = grad(p, x)
            return {**right, name: 1.05 * right[name]}

        report = gradcheck.check(loss, wrong, params, x, seed=seed)
        assert report.faulty == (f"['{name}']",), report
        assert "constant factor, 1.05" in str(report)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.__name__)
def test_a_model(model):
    examine(jax.jit(model), jax.jit(jax.grad(model, allow_int=True)), MODELS[model], seed=0)
