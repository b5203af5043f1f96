"""Training. Every side starts from the same weights and takes the rows in the same order."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.race import TORCH_DEVICE, Peer, Race, Runner
from justenough_jax import estimators, network
from justenough_jax.network import Params, training

KEY = jax.random.key(0)


def problem(rows: int, inputs: int = 784) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sparse "pixels" whose labels can be learned, and the one-hot targets."""
    rng = np.random.default_rng(0)
    x = rng.random((rows, inputs), np.float32)
    x *= x > 0.8
    labels = ((x - x.mean()) @ rng.standard_normal((inputs, 10), np.float32)).argmax(axis=1)
    return x, labels, np.eye(10, dtype=np.float32)[labels]


def flops(params: Params, rows: int) -> float:
    """Forwards, the weights' gradients, and backwards through all but the first layer."""
    return 2.0 * rows * (3 * sum(layer.weights.size for layer in params) - params[0].weights.size)


def by_autodiff(
    params: Params, x: Any, t: Any, optimiser: Any, batch: int, activation: Any, cost: Any
) -> Runner:
    """What a JAX user would write: a jitted scan of `jax.grad`."""

    def loss(params: Params, a: jax.Array, t: jax.Array) -> jax.Array:
        for weights, bias in params[:-1]:
            a = activation(a @ weights + bias)
        return cost(a @ params[-1].weights + params[-1].bias, t).mean()

    def step(state: tuple, rows: tuple) -> tuple[tuple, None]:
        updates, moments = optimiser.update(jax.grad(loss)(state[0], *rows), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    batches = jax.device_put((x.reshape(-1, batch, x.shape[1]), t.reshape(-1, batch, 10)))
    epoch = jax.jit(
        lambda params, batches: jax.lax.scan(step, (params, optimiser.init(params)), batches)[0][0]
    )
    exact = None if jax.default_backend() == "cpu" else "highest"  # on a CPU, asking only slows it
    return jax.default_matmul_precision(exact)(lambda: epoch(params, batches))


def by_torch(
    params: Params,
    x: np.ndarray,
    targets: np.ndarray,
    is_lecture: bool,
    compiled: bool = False,
    fused: bool = True,
) -> Runner:
    import torch

    tensor, size = partial(torch.tensor, device=TORCH_DEVICE), 1 if is_lecture else 128
    layers = [torch.nn.Linear(*layer.weights.shape, device=TORCH_DEVICE) for layer in params]
    between = torch.nn.Sigmoid if is_lecture else torch.nn.ReLU
    parts = [part for layer in layers for part in (layer, between())]
    model = torch.nn.Sequential(*(parts if is_lecture else parts[:-1]))
    batches = list(zip(tensor(x).split(size), tensor(targets).split(size), strict=True))
    starts = [tensor(np.array(leaf).T.copy()) for leaf in jax.tree.leaves(params)]
    cost = torch.nn.MSELoss(reduction="sum") if is_lecture else torch.nn.CrossEntropyLoss()

    def loss(x: Any, t: Any) -> Any:
        return cost(model(x), t)

    loss_of = torch.compile(loss) if compiled else loss

    def epoch() -> list:
        for parameter, start in zip(model.parameters(), starts, strict=True):
            parameter.data.copy_(start)
        kind = partial(torch.optim.SGD, lr=0.3) if is_lecture else torch.optim.Adam
        optimiser = kind(model.parameters(), fused=fused)
        for batch in batches:
            optimiser.zero_grad()
            loss_of(*batch).backward()
            optimiser.step()
        return [(layers[-1].weight.detach().cpu().numpy().T,)]

    return epoch


def one_epoch(params: Params, x: np.ndarray, t: np.ndarray, recipe: training.Recipe) -> Runner:
    data, state = jax.block_until_ready(jax.device_put((x, t))), training.start(KEY, params, recipe)
    return lambda: training.epoch(state, *data, recipe)[0].params


def checked_early(
    params: Params,
    x: np.ndarray,
    t: np.ndarray,
    recipe: training.Recipe,
    rows: int,
    build: Callable[[np.ndarray, np.ndarray], Runner],
    target: float | None = None,
) -> Peer:
    """Training magnifies rounding differences, so results are compared after the first few rows."""

    def agrees(*_: object) -> bool:
        ours, theirs = one_epoch(params, x[:rows], t[:rows], recipe)(), build(x[:rows], t[:rows])()
        move, other = (np.asarray(w[-1][0]) - params[-1].weights for w in (ours, theirs))
        return bool(np.linalg.norm(move - other) < 0.01 * np.linalg.norm(move))

    return Peer(lambda: build(x, t), agrees, target)


def lecture_sgd(scale: int) -> Race:
    (x, _, t), params = problem(2000 * scale), network.lecture_init(KEY, (784, 500, 200, 10))

    def numpy_loop(x: np.ndarray, t: np.ndarray) -> list:
        layers = [[np.array(weights), np.array(bias)] for weights, bias in params]
        for example, target in zip(x, t, strict=True):
            a = [example]
            for weights, bias in layers:
                a.append(1 / (1 + np.exp(-(a[-1] @ weights + bias))))
            s = [-2 * a[3] * (1 - a[3]) * (target - a[3])]
            for i in (2, 1):
                s.insert(0, a[i] * (1 - a[i]) * (layers[i][0] @ s[0]))
            for (weights, bias), a_in, s_out in zip(layers, a, s, strict=False):
                weights -= np.outer(a_in, 0.3 * s_out)
                bias -= 0.3 * s_out
        return layers

    def tse(n: jax.Array, t: jax.Array) -> jax.Array:
        return ((t - jax.nn.sigmoid(n)) ** 2).sum(axis=1)

    recipe = training.lecture_recipe()._replace(shuffle=False)

    peer = partial(checked_early, params, x, t, recipe, 50)
    return Race(
        f"the lecture's SGD, 784-500-200-10, {len(x):,} steps",
        one_epoch(params, x, t, recipe),
        {
            "a jitted scan of jax.grad": peer(
                lambda x, t: by_autodiff(params, x, t, optax.sgd(0.3), 1, jax.nn.sigmoid, tse), 1.8
            ),
            "a NumPy loop": peer(lambda x, t: partial(numpy_loop, x, t), 8),
            "PyTorch, fused SGD": peer(partial(by_torch, params, is_lecture=True), 15),
            "PyTorch, default SGD": peer(partial(by_torch, params, is_lecture=True, fused=False)),
        },
        flops(params, len(x)),
    )


def adam(scale: int) -> Race:
    (x, _, t), params = problem(25_600 * scale), network.init(KEY, (784, 256, 128, 10))

    def scikit_learn(x: np.ndarray, t: np.ndarray) -> Runner:
        from sklearn.neural_network import MLPClassifier

        labels = t.argmax(axis=1)
        model = MLPClassifier((256, 128), alpha=0, batch_size=128, shuffle=False)
        model.partial_fit(x[:128], labels[:128], classes=np.arange(10))  # so it can take weights

        def epoch() -> list:
            model.coefs_ = [np.array(layer.weights) for layer in params]
            model.intercepts_ = [np.array(layer.bias) for layer in params]
            del model._optimizer
            return [(model.partial_fit(x, labels).coefs_[-1],)]

        return epoch

    def torch(x: np.ndarray, t: np.ndarray, compiled: bool = False) -> Runner:
        return by_torch(params, x, t.argmax(axis=1), is_lecture=False, compiled=compiled)

    def autodiff(x: np.ndarray, t: np.ndarray) -> Runner:
        return by_autodiff(
            params, x, t, optax.adam(1e-3), 128, jax.nn.relu, optax.softmax_cross_entropy
        )

    recipe = training.Recipe(optax.adam(1e-3), shuffle=False)
    peer = partial(checked_early, params, x, t, recipe, 10 * 128)
    return Race(
        f"Adam, batch 128, 784-256-128-10, {len(x):,} rows",
        one_epoch(params, x, t, recipe),
        {
            "PyTorch, fused Adam": peer(torch, 2.2),
            "the same with torch.compile": peer(partial(torch, compiled=True)),
            "scikit-learn": peer(scikit_learn, 3),
            "a jitted scan of jax.grad": peer(autodiff, 1),
        },
        flops(params, len(x)),
    )


def estimator(scale: int) -> Race:
    """What users run: from NumPy's rows to a fitted model, shuffled, with every check."""
    (x, labels, _), epochs = problem(30_000 * scale), 2
    model = estimators.MLPClassifier(
        (256, 128), solver="adam", learning_rate_init=1e-3, alpha=0, max_iter=epochs, random_state=0
    )

    def by_torch() -> Runner:
        import torch

        from benchmarks import torch_layers

        def fit() -> Any:
            fresh = torch_layers.sequential(first, "relu").to(TORCH_DEVICE)
            optimiser = torch.optim.Adam(fresh.parameters(), fused=True)
            inputs, classes = (torch.as_tensor(each, device=TORCH_DEVICE) for each in (x, labels))
            for _ in range(epochs):
                for batch in torch.randperm(len(x), device=TORCH_DEVICE).split(128):
                    optimiser.zero_grad()
                    torch_layers.loss(fresh, inputs[batch], classes[batch]).backward()
                    optimiser.step()
            return fresh(inputs[:2000]).argmax(1)

        first = jax.device_get(network.init(KEY, (784, 256, 128, 10)))
        return fit

    def as_well(ours: Any, theirs: np.ndarray) -> bool:
        return abs(ours.score(x[:2000], labels[:2000]) - np.mean(theirs == labels[:2000])) < 0.05

    work = f"`MLPClassifier.fit`, Adam, 784-256-128-10, {epochs} epochs of {len(x):,} rows"
    return Race(work, partial(model.fit, x, labels), {"PyTorch, fused": Peer(by_torch, as_well, 2)})


def seeds(scale: int) -> Race:
    x, _, t = jax.block_until_ready(jax.device_put(problem(20_000 * scale, 64)))
    recipe = training.Recipe(optax.adam(1e-3), 16)
    keys, sizes = jax.random.split(KEY, 16), (64, 32, 10)

    @jax.jit
    def one(key: jax.Array, x: jax.Array, t: jax.Array) -> jax.Array:
        init_key, order_key = jax.random.split(key)
        return training.train(order_key, network.init(init_key, sizes), x, t, recipe, 1)[1]

    together = jax.jit(jax.vmap(one, (0, None, None)))
    in_turn = Peer(
        lambda: lambda: [one(key, x, t) for key in keys],
        lambda a, b: jnp.allclose(a, jnp.stack(b), 1e-3),
        1,
    )
    work = f"16 seeds at once, 64-32-10, batch 16, {len(x):,} rows"
    return Race(
        work,
        lambda: together(keys, x, t),
        {"one after another": in_turn},
        16 * flops(network.init(KEY, sizes), len(x)),
    )
