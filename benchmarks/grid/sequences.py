"""The gradient of a language model: a transformer, and a GRU."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.race import Peer, Race, Runner
from experiments import english
from justenough_jax import network

KEY, KINDS = jax.random.key(0), 65


def gradient(name: str, build: Any, target: float, **sizes: int) -> Race:
    config = english.Config(**sizes)  # type: ignore[arg-type]
    params = build(KEY, KINDS, config)
    x, t = jax.random.randint(KEY, (2, config.batch, config.context), 0, KINDS)
    ours, autodiff = (
        partial(jax.jit(partial(each, activation="identity")), params, x, t)
        for each in (network.loss_and_gradient, jax.value_and_grad(network.loss))
    )

    def by_torch() -> Runner:
        from benchmarks import torch_layers

        return torch_layers.gradient(params, "identity", x, t)

    def agrees(found: Any, wanted: Any) -> bool:
        """In the loss, and the gradient of the embedding, which has come through every layer."""
        first, second = (jax.tree.leaves(each)[:2] for each in (found, wanted))
        return np.allclose(first[0], second[0]) and np.allclose(first[1], second[1], atol=1e-6)

    size = f"{optax.tree.size(params):,} weights, {config.batch} × {config.context} tokens"
    peers = {
        "`jax.grad`": Peer(lambda: autodiff, agrees, 1),
        "PyTorch": Peer(by_torch, agrees, target),
    }
    return Race(f"{name}, {size}", ours, peers)


def races() -> Iterator[Race]:
    for blocks, units, batch, context in ((4, 128, 12, 64), (2, 64, 16, 32), (2, 256, 8, 256)):
        sizes = {"blocks": blocks, "units": units, "heads": 4, "batch": batch, "context": context}
        yield gradient("a transformer", english.transformer, 1.2, **sizes)
    for units, batch in ((64, 16), (128, 32)):
        yield gradient("a GRU", english.recurrent, 1, units=units, batch=batch, context=64)
