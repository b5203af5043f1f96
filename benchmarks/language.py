"""The time to a validation loss of 1.88 nats on Tiny Shakespeare, and how much is the recipe's.

    python -m benchmarks.language

nanoGPT's README reports that loss for 4 blocks of 128 units, after 2,000 steps of AdamW on 12 × 64
characters. Each side here is timed from its first weights to its validation loss, compiling
included, and is scored on the whole of the last tenth.
"""

import time
from typing import Any

import jax
import numpy as np
import optax

from benchmarks.__main__ import table
from experiments import english
from justenough_jax.data import examples
from justenough_jax.network import training

CONFIG = english.Config(context=64, units=128, heads=4, blocks=4, batch=12, epochs=1)
KEY, KINDS = jax.random.key(0), 65
THEIR_STEPS, OUR_STEPS = 2000, 500
THEIR_RATE = optax.warmup_cosine_decay_schedule(1e-5, 1e-3, 100, THEIR_STEPS, 1e-4)


def ours(rows: tuple, held: tuple, is_muon: bool) -> float:
    adamw = optax.adamw(
        THEIR_RATE,
        0.9,
        0.99,
        weight_decay=0.1,
        mask=lambda p: jax.tree.map(lambda x: x.ndim > 1, p),
    )
    theirs = training.Recipe(optax.chain(optax.clip_by_global_norm(1), adamw), 12, "identity")
    recipe = english.recipe_for(OUR_STEPS, CONFIG) if is_muon else theirs
    params = jax.jit(english.transformer, static_argnums=(1, 2))(KEY, KINDS, CONFIG)
    return training.fit(KEY, params, rows[0], rows[1], recipe, 1, validation=held).history[
        "validation"
    ][0]


def by_torch(rows: tuple, held: tuple, is_muon: bool) -> float:
    import torch

    from benchmarks import torch_layers

    torch.manual_seed(0)
    model = torch_layers.sequential(english.transformer(KEY, KINDS, CONFIG), "identity")
    optimisers = _muon(model) if is_muon else _as_nanogpt(model)
    steps = np.arange(len(rows[0]) // CONFIG.batch)
    rates = (
        CONFIG.rate * np.minimum(1, 1.5 * (1 - steps / len(steps)))
        if is_muon
        else THEIR_RATE(steps)
    )
    for rate, x, t in zip(
        rates.tolist(), *(np.split(each, len(steps)) for each in rows), strict=True
    ):
        model.zero_grad()
        torch_layers.loss(model, x, t).backward()
        if not is_muon:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
    with torch.no_grad():
        parts = zip(*(np.array_split(each, 100) for each in held), strict=True)
        return sum(len(x) * torch_layers.loss(model, x, t).item() for x, t in parts) / len(held[0])


def _as_nanogpt(model: Any) -> list:
    """Its model has no biases, small normal weights, and one table for both ends."""
    import torch

    for module in model.modules():
        if hasattr(module, "bias"):
            module.bias = None
    model[-2].weight = model[0].weight
    matrices, gains = ([p for p in model.parameters() if p.ndim == n] for n in (2, 1))
    for weights in matrices:
        torch.nn.init.normal_(weights, std=0.02)
    for block in model[4:-4:2]:
        torch.nn.init.normal_([*block.parameters()][-1], std=0.02 / (2 * CONFIG.blocks) ** 0.5)
    groups = [{"params": matrices, "weight_decay": 0.1}, {"params": gains, "weight_decay": 0}]
    return [torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)]


def _muon(model: Any) -> list:
    import torch

    hidden = [p for p in model[4:-4].parameters() if p.ndim == 2]
    rest = [p for p in model.parameters() if all(p is not each for each in hidden)]
    muon = torch.optim.Muon(hidden, weight_decay=CONFIG.weight_decay)
    return [muon, torch.optim.Adam(rest, betas=(0.9, 0.99), fused=True)]


def main() -> None:
    tokens = np.unique(list(examples.english(full=True)[0]), return_inverse=True)[1].astype(
        np.int32
    )
    seen, unseen = np.split(tokens, [len(tokens) * 9 // 10])
    held, results = english.windows(unseen, CONFIG.context, CONFIG.context), []
    every = english.windows(seen, 1, CONFIG.context)
    for recipe, steps in (("nanoGPT's", THEIR_STEPS), ("Muon", OUR_STEPS)):
        chosen = np.random.default_rng(0).integers(len(every[0]), size=steps * CONFIG.batch)
        for name, side in (("PyTorch", by_torch), ("ours", ours)):
            start = time.perf_counter()
            loss = side((every[0][chosen], every[1][chosen]), held, recipe == "Muon")
            results.append(
                [recipe, name, f"{steps:,}", f"{loss:.3f}", f"{time.perf_counter() - start:.1f} s"]
            )
    table(["recipe", "library", "steps", "validation loss", "time"], results)


if __name__ == "__main__":
    main()
