"""Single gradients: clipped example by example, and through convolutions."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.networks import KEY, flops, problem
from benchmarks.race import TORCH_DEVICE, Peer, Race, Runner
from experiments import convolution as experiment
from justenough_jax import network

REPEATS = 20  # one gradient is too brief to time well


def repeated(function: Callable, *arguments: Any, times: int = REPEATS) -> Runner:
    return lambda: [jax.block_until_ready(function(*arguments)) for _ in range(times)][-1]


def alike(ours: Any, theirs: Any) -> bool:
    """The first layer's bias, which every other layer's rule has had a hand in."""
    a, b = (np.asarray(jax.tree.leaves(each)[1]) for each in (ours, theirs))
    return bool(np.linalg.norm(a - b) < 1e-2 * np.linalg.norm(a))


def in_torch(model: Any, arrays: list[np.ndarray]) -> Any:
    import torch

    for parameter, array in zip(model.parameters(), arrays, strict=True):
        parameter.data.copy_(torch.tensor(np.array(array)))
    return model.to(TORCH_DEVICE)


def clipping(scale: int) -> Race:
    params, max_norm = network.init(KEY, (784, 500, 200, 10)), 1.0
    rows, labels, targets = problem(256 * scale)
    x, t = jax.device_put((rows, targets))

    @jax.jit
    def by_vmap(params: network.Params, x: jax.Array, t: jax.Array) -> list:
        def loss(params: network.Params, a: jax.Array, t: jax.Array) -> jax.Array:
            for weights, bias in params[:-1]:
                a = jax.nn.relu(a @ weights + bias)
            return optax.softmax_cross_entropy(a @ params[-1].weights + params[-1].bias, t)

        each = jax.tree.leaves(jax.vmap(jax.grad(loss), (None, 0, 0))(params, x, t))
        return [total / len(x) for total in optax.per_example_global_norm_clip(each, max_norm)[0]]

    def by_opacus() -> Runner:
        import torch
        from opacus.grad_sample import GradSampleModuleFastGradientClipping
        from opacus.optimizers import DPOptimizerFastGradientClipping
        from opacus.utils.fast_gradient_clipping_utils import DPLossFastGradientClipping

        warnings.filterwarnings("ignore", "Full backward hook")
        parts = [(torch.nn.Linear(*layer.weights.shape), torch.nn.ReLU()) for layer in params]
        plain = torch.nn.Sequential(*[part for pair in parts for part in pair][:-1])
        in_torch(plain, [leaf.T for leaf in jax.tree.leaves(params)])
        model = GradSampleModuleFastGradientClipping(plain, max_grad_norm=max_norm)
        optimiser = DPOptimizerFastGradientClipping(
            torch.optim.SGD(model.parameters(), lr=0),
            noise_multiplier=0,
            max_grad_norm=max_norm,
            expected_batch_size=len(x),
        )
        cost = DPLossFastGradientClipping(model, optimiser, torch.nn.CrossEntropyLoss())
        inputs, classes = (torch.tensor(each, device=TORCH_DEVICE) for each in (rows, labels))

        def step() -> list:
            optimiser.zero_grad()
            cost(model(inputs), classes).backward()
            return [0, plain[0].bias.grad.cpu().numpy() / len(x)]

        return repeated(step)

    def unclipped(ours: Any, plain: Any) -> bool:
        return alike(network.clipped_gradient(params, x, t, np.inf), plain)

    once = repeated(by_vmap, params, x, t, times=1)
    return Race(
        f"{REPEATS} clipped gradients, 784-500-200-10, batch {len(x):,}",
        repeated(network.clipped_gradient, params, x, t, max_norm),
        {
            "`vmap(grad)` and optax's clipping": Peer(lambda: once, alike, 80, 1 / REPEATS),
            "Opacus's ghost clipping": Peer(by_opacus, alike, 4),
            "our own, unclipped": Peer(
                lambda: repeated(network.backprop, params, x, t), unclipped, round(1 / 1.3, 2)
            ),
        },
        REPEATS * flops(params, len(x)),
    )


def convolutional_problem(batch: int) -> tuple:
    """The images are noise, so that no two entries of a pool tie."""
    images = jax.random.uniform(KEY, (batch, 28, 28, 1))
    return experiment.build(KEY, 28, experiment.Config()), images, jax.device_put(problem(batch)[2])


def convolutional_gradient(params: network.Layers, x: jax.Array, t: jax.Array) -> Any:
    return network.backprop(params, x, t, activation=experiment.ACTIVATIONS)


def convolution(scale: int) -> Race:
    params, x, t = arguments = convolutional_problem(128 * scale)

    def by_autodiff(pool: Callable) -> Runner:
        gradient = jax.jit(jax.grad(partial(experiment.textbook, pool=pool)))
        exact = None if jax.default_backend() == "cpu" else "highest"
        return jax.default_matmul_precision(exact)(repeated(gradient, *arguments))

    def by_reshaping(a: jax.Array) -> jax.Array:
        return a.reshape(len(a), a.shape[1] // 2, 2, a.shape[2] // 2, 2, -1).max(axis=(2, 4))

    def by_torch(layout: str) -> Runner:
        import torch
        from torch import nn

        torch.backends.cudnn.allow_tf32 = False
        w1, b1, w2, b2, w3, b3, w4, b4 = jax.tree.leaves(params)
        w1, w2 = w1.transpose(3, 2, 0, 1), w2.transpose(3, 2, 0, 1)
        w3 = w3.reshape(4, 4, 32, -1).transpose(3, 2, 0, 1).reshape(-1, 512)
        model = nn.Sequential(
            *(nn.Conv2d(1, 16, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Conv2d(16, 32, 5), nn.MaxPool2d(2), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 10)),
        )
        place = {"device": TORCH_DEVICE, "memory_format": getattr(torch, layout)}
        in_torch(model, [w1, b1, w2, b2, w3, b3, w4.T, b4]).to(**place)
        images = torch.tensor(np.array(x).reshape(-1, 1, 28, 28)).to(**place)
        labels = torch.tensor(np.array(t).argmax(axis=1), device=TORCH_DEVICE)

        def step() -> list:
            model.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            return [0, model[0].bias.grad.cpu().numpy()]

        return repeated(step)

    peers = {
        "`jax.grad` of `lax.conv`, pooled by reshaping": (partial(by_autodiff, by_reshaping), 1),
        "the same, with `reduce_window`": (partial(by_autodiff, experiment.pooled), 1),
        "PyTorch, channels last": (partial(by_torch, "channels_last"), None),
        "PyTorch, default layout": (partial(by_torch, "contiguous_format"), None),
    }
    products = 2 * 24**2 * 25 * 16 + 3 * (8**2 * 400 * 32 + 512 * 128 + 128 * 10)
    return Race(
        f"{REPEATS} gradients of the convolutional network, batch {len(x):,}",
        repeated(jax.jit(convolutional_gradient), *arguments),
        {name: Peer(build, alike, target) for name, (build, target) in peers.items()},
        REPEATS * 2.0 * products * len(x),
    )
