"""Curvature from a and S: beside BackPACK's hooks, and beside `vmap` of autodiff."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.race import Peer, Race, Runner
from justenough_jax import network
from justenough_jax.network import Convolution, Flatten, MaxPool, curvature

KEY = jax.random.key(0)
DENSE = network.init(KEY, (784, 256, 256, 10)), "relu", (256, 784)
CONVOLUTIONAL = (
    (
        *(x for n in ((1, 16), (16, 32)) for x in (Convolution.init(KEY, 5, *n), MaxPool(2))),
        Flatten(),
        *network.init(KEY, (512, 128, 10)),
    ),
    ("identity", "relu", "identity", "relu", "identity", "relu"),
    (128, 28, 28, 1),
)


def in_backpack(params: Any, activation: Any, x: Any, labels: Any, name: str) -> Runner:
    """Each layer's result, in its own layout."""
    import backpack
    import torch

    from benchmarks import torch_layers

    warnings.filterwarnings("ignore", "Full backward hook")
    if x.ndim == 4:
        *first, hidden, last = params
        rows = hidden.weights.reshape(16, 32, -1).swapaxes(0, 1).reshape(512, -1)
        params, x = (*first, hidden._replace(weights=rows), last), x.transpose(0, 3, 1, 2)
    layers = [
        m
        for m in torch_layers.sequential(params, activation, True)
        if type(m) is not torch.nn.Identity
    ]
    model, cost = (
        backpack.extend(torch.nn.Sequential(*layers)),
        backpack.extend(torch.nn.CrossEntropyLoss()),
    )
    x, labels = torch.tensor(np.array(x)), torch.tensor(np.array(labels)).long()
    extension = getattr(backpack.extensions, name)()

    def run() -> Any:
        model.zero_grad()
        with backpack.backpack(extension):
            cost(model(x), labels).backward()
        return [getattr(each, extension.savefield) for each in model.parameters()]

    return run


def close(found: Any, wanted: Any) -> bool:
    return bool(np.linalg.norm(found - np.asarray(wanted)) < 1e-3 * np.linalg.norm(found))


def same_leaves(ours: Any, theirs: Any, scale: float = 1) -> bool:
    """Entry by entry, in whatever order they are laid out."""
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    return all(close(np.sort(a, None), scale * np.sort(np.asarray(b), None)) for a, b in pairs)


def same_factors(ours: list, theirs: list) -> bool:
    """BackPACK sums a convolution's S over the places before it squares them, so that B differs."""
    own = [(b, a[:-1, :-1]) for a, b in (x for x in ours if isinstance(x, curvature.Factors))]
    convolutions = sum(isinstance(each, MaxPool) for each in ours)  # one follows each
    pairs = enumerate(zip(own, theirs[::2], strict=True))
    return all(same_leaves(x[i < convolutions :], y[i < convolutions :]) for i, (x, y) in pairs)


def jacobians(params: Any, x: jax.Array) -> list:
    return jax.tree.leaves(jax.vmap(jax.jacrev(network.logits), (None, 0))(params, x))


@jax.jit
def diagonal_by_autodiff(params: Any, x: jax.Array) -> Any:
    """In parts, since all the Jacobians at once would take 3 GB."""

    def of_row(x: jax.Array) -> Any:
        n, back = jax.vjp(lambda at: network.logits(at, x), params)
        y = jax.nn.softmax(n)
        roots = jnp.sqrt(y)[:, None] * (jnp.eye(len(y)) - y)
        return jax.tree.map(lambda g: (g**2).sum(axis=0), jax.vmap(back)(roots)[0])

    def of_part(x: jax.Array) -> Any:
        return jax.tree.map(lambda g: g.mean(axis=0), jax.vmap(of_row)(x))

    return jax.tree.map(
        lambda g: g.mean(axis=0), jax.lax.map(of_part, x.reshape(32, -1, x.shape[1]))
    )


@jax.jit
def kernel_by_autodiff(params: Any, x: jax.Array) -> jax.Array:
    each = (j.reshape(*j.shape[:2], -1) for j in jacobians(params, x))
    return sum(jnp.einsum("mcp,ndp->mncd", j, j) for j in each)  # type: ignore[return-value]


def races() -> Iterator[Race]:
    for kind, (params, activation, shape) in {
        "dense": DENSE,
        "convolutional": CONVOLUTIONAL,
    }.items():
        x, labels = jax.random.normal(KEY, shape), jax.random.randint(KEY, shape[:1], 0, 10)
        quantities: dict[str, tuple[Callable, Callable]] = {
            "DiagGGNExact": (curvature.gauss_newton_diagonal, same_leaves),
            "Variance": (curvature.gradient_variance, partial(same_leaves, scale=len(x) ** 2)),
            "KFLR": (curvature.kronecker_factors, same_factors),
        }
        for name, (ours, agrees) in quantities.items():
            peers = {
                "BackPACK": Peer(
                    partial(in_backpack, params, activation, x, labels, name), agrees, 2
                )
            }
            work = f"`{ours.__name__}`, {kind}, {len(x)} rows"
            yield Race(work, partial(ours, params, x, labels, activation=activation), peers)
    yield diagonal()
    params, x = DENSE[0], jax.random.normal(KEY, (64, 784))
    autodiff = Peer(lambda: partial(kernel_by_autodiff, params, x), close, 100)
    ours = partial(curvature.ntk, params, x, x)
    yield Race("`ntk`, dense, 64 × 64 rows", ours, {"`vmap` of autodiff": autodiff})


def diagonal() -> Race:
    params, x, labels = DENSE[0], jax.random.normal(KEY, DENSE[2]), jnp.zeros(256, int)
    autodiff = Peer(lambda: partial(diagonal_by_autodiff, params, x), same_leaves, 100)
    ours = partial(curvature.gauss_newton_diagonal, params, x, labels)
    return Race("`gauss_newton_diagonal`, dense, 256 rows", ours, {"`vmap` of autodiff": autodiff})
