"""A last layer with many classes, and its cross-entropy: the loss and all three gradients."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.race import TORCH_DEVICE, Peer, Race, Runner
from justenough_jax import network
from justenough_jax.devices import matmul

KEY = jax.random.key(0)


def by_optax(layer: network.Layer, a: jax.Array, labels: jax.Array) -> jax.Array:
    logits = matmul(a, layer.weights) + layer.bias
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def last_layer(rows: int, units: int, classes: int) -> Race:
    (layer,), a = network.init(KEY, (units, classes)), jax.random.normal(KEY, (rows, units))
    labels = jax.random.randint(KEY, (rows,), 0, classes)
    ours, theirs = (
        jax.jit(jax.value_and_grad(loss, (0, 1))).lower(layer, a, labels).compile()
        for loss in (network.custom_vjp.linear_cross_entropy, by_optax)
    )

    def by_torch() -> Runner:
        import torch
        from torch.nn import functional

        arrays = (np.array(x, order="C") for x in (layer.weights.T, layer.bias, a))
        weights, bias, x = (
            torch.tensor(each, device=TORCH_DEVICE, requires_grad=True) for each in arrays
        )
        targets = torch.tensor(np.array(labels), device=TORCH_DEVICE).long()

        def run() -> Any:
            loss = functional.cross_entropy(functional.linear(x, weights, bias), targets)
            return loss, torch.autograd.grad(loss, (weights, bias, x))

        return run

    def agrees(found: Any, wanted: Any) -> bool:
        """In the loss, and the gradient in a."""
        pairs = ((jax.tree.leaves(x)[i] for x in (found, wanted)) for i in (0, -1))
        return all(np.linalg.norm(x - y) < 1e-4 * np.linalg.norm(x) for x, y in pairs)

    memory: list[Any] = [each.memory_analysis() for each in (ours, theirs)]
    share = memory[1].temp_size_in_bytes / memory[0].temp_size_in_bytes
    return Race(
        f"{rows:,} rows, {units} units, {classes:,} classes, in 1/{share:.0f} of optax's memory",
        partial(ours, layer, a, labels),
        {
            "optax": Peer(lambda: partial(theirs, layer, a, labels), agrees, 1.5),
            "PyTorch": Peer(by_torch, agrees, 2),
        },
    )


def races() -> Iterator[Race]:
    for shape in ((4096, 128, 8192), (8192, 64, 16384), (4096, 256, 32768), (768, 128, 65)):
        yield last_layer(*shape)
