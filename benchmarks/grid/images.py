"""The gradient of a wider convolutional network: 32, 64 and 64 filters of 3 × 3."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np

from benchmarks.race import Peer, Race, Runner
from justenough_jax import network
from justenough_jax.network import Convolution, Flatten, MaxPool

KEY = jax.random.key(0)
ACTIVATIONS = "relu", "identity", "relu", "identity", "relu", "identity"


def gradient(batch: int, side: int) -> Race:
    first, second, third = (
        Convolution.init(KEY, 3, *channels, padding=1) for channels in ((3, 32), (32, 64), (64, 64))
    )
    last = network.init(KEY, (64 * (side // 4) ** 2, 10))
    params = first, second, MaxPool(2), third, MaxPool(2), Flatten(), *last
    x, labels = jax.random.normal(KEY, (batch, side, side, 3)), jax.numpy.arange(batch) % 10
    ours = jax.jit(partial(network.loss_and_gradient, activation=ACTIVATIONS))

    def by_torch() -> Runner:
        from benchmarks import torch_layers

        return torch_layers.gradient(params, ACTIVATIONS, x, labels)

    def agrees(found: Any, wanted: Any) -> bool:
        """In the first bias, which has come through every layer."""
        a, b = (jax.tree.leaves(each)[2] for each in (found, wanted))
        return bool(np.linalg.norm(a - b) < 1e-2 * np.linalg.norm(a))

    work = f"a convolutional network's gradient, {batch} images of {side} × {side}"
    peers = {"PyTorch, channels last": Peer(by_torch, agrees, 1)}
    return Race(work, partial(ours, params, x, labels), peers)


def races() -> Iterator[Race]:
    yield from (gradient(*shape) for shape in ((8, 32), (64, 32), (32, 56)))
