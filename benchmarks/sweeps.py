"""Many small networks, one for each seed."""

from typing import Any

import jax
import numpy as np
import optax

from benchmarks.networks import KEY, flops
from benchmarks.race import TORCH_DEVICE, Peer, Race, Runner
from justenough_jax import network, sweep
from justenough_jax.data import examples
from justenough_jax.network import training

SIZES, EPOCHS, BATCH, RATE = (64, 64, 10), 20, 32, 0.003
IN_PYTORCH = 4  # networks, since it takes them in turn


def digits(scale: int) -> Race:
    count, (rows, labels) = 64 * scale, examples.handwriting(False, 0).train
    x, t = jax.device_put((rows, network.one_hot(labels, 10)))
    recipe = training.Recipe(optax.adam(RATE), BATCH)

    def trial(key: jax.Array, x: jax.Array, t: jax.Array) -> dict[str, jax.Array]:
        init_key, order_key = jax.random.split(key)
        _, costs = training.train(order_key, network.init(init_key, SIZES), x, t, recipe, EPOCHS)
        return {"cost": costs[-1]}

    def by_torch() -> Runner:
        import torch

        inputs, classes = (
            torch.tensor(rows, device=TORCH_DEVICE),
            torch.tensor(labels, device=TORCH_DEVICE).long(),
        )

        def one(seed: int) -> float:
            torch.manual_seed(seed)
            layers = torch.nn.Linear(*SIZES[:2]), torch.nn.ReLU(), torch.nn.Linear(*SIZES[1:])
            model = torch.nn.Sequential(*layers).to(TORCH_DEVICE)
            optimiser = torch.optim.Adam(model.parameters(), RATE, fused=True)
            for _ in range(EPOCHS):
                for batch in torch.randperm(len(inputs), device=TORCH_DEVICE).split(BATCH):
                    optimiser.zero_grad()
                    torch.nn.functional.cross_entropy(
                        model(inputs[batch]), classes[batch]
                    ).backward()
                    optimiser.step()
            return torch.nn.functional.cross_entropy(model(inputs), classes).item()

        return lambda: [one(seed) for seed in range(IN_PYTORCH)]

    def as_well(ours: Any, theirs: Any) -> bool:
        """Its random numbers are other ones, so only the mean final cost can be compared."""
        return bool(0.5 < np.mean(theirs) / np.mean(ours) < 2)

    keys, together = (
        jax.vmap(jax.random.fold_in, (None, 0))(KEY, np.arange(count)),
        jax.jit(jax.vmap(trial, (0, None, None))),
    )
    return Race(
        f"a sweep of {count:,} networks, 64-64-10, {EPOCHS} epochs of digits",
        lambda: sweep.run(trial, KEY, count, args=(x, t)).table["cost"],
        {
            "`jit(vmap(…))`": Peer(
                lambda: lambda: together(keys, x, t)["cost"],
                lambda a, b: np.allclose(a, b, 0.05),
                1.6,
            ),
            f"a PyTorch loop, scaled up from {IN_PYTORCH}": Peer(
                by_torch, as_well, 12, IN_PYTORCH / count
            ),
        },
        count * EPOCHS * flops(network.init(KEY, SIZES), len(x)),
    )
