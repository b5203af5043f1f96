"""The loop over epochs: it keeps the best one's weights, and stops when patience runs out."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax.network.descent import State


class Run(NamedTuple):
    """All that is needed to carry on after an epoch.

    Attributes:
        state: Of training, as it stands.
        kept: The weights of the best epoch.
        epochs: How many have been done.
        best_epoch: Counted from 1.
        least: The cost by which it was judged.
        record: The least of the costs that patience watches.
        waited: The epochs since that fell.
    """

    state: State
    kept: Any
    epochs: Any = 0
    best_epoch: Any = 0
    least: Any = math.inf
    record: Any = math.inf
    waited: Any = 0


class Epoch(NamedTuple):
    """How an epoch ended. If no cost is `judged`, the latest `params` count as the best."""

    state: State
    params: Any
    measures: Any
    judged: Any
    watched: Any


Advance = Callable[[Run], Epoch]


def after(run: Run, epoch: Epoch, tolerance: float = 0) -> Run:
    """The run with one more epoch. It has gained if it beat the record by the tolerance."""
    best = epoch.params, run.epochs + 1, run.least if epoch.judged is None else epoch.judged
    if epoch.judged is not None:
        is_best = (epoch.judged < run.least) | (run.epochs == 0)
        best = _either(is_best, best, (run.kept, run.best_epoch, run.least))
    record = _either(epoch.watched < run.record, epoch.watched, run.record)
    waited = _either(epoch.watched < run.record - tolerance, 0, run.waited + 1)
    return Run(epoch.state, best[0], run.epochs + 1, *best[1:], record, waited)


def each_epoch(
    run: Run, advance: Advance, epochs: int, patience: float = math.inf, tolerance: float = 0
) -> Iterator[tuple[Run, Any]]:
    """The run and the measures after each of so many more epochs, while patience lasts."""
    for _ in range(epochs):
        if run.waited >= patience:
            return
        epoch = advance(run)
        run = after(run, epoch, tolerance)
        yield run, epoch.measures


def scanned(run: Run, advance: Advance, epochs: int, patience: float = math.inf) -> tuple[Run, Any]:
    """The same under `jit` or `vmap`, where every epoch has measures: NaN, if it was not run."""

    def one(run: Run) -> tuple[Run, Any]:
        epoch = advance(run)
        return after(run, epoch), jax.tree.map(devices.as_real, epoch.measures)

    def stopped(run: Run) -> tuple[Run, Any]:
        return run, optax.tree.full_like(jax.eval_shape(one, run)[1], jnp.nan)

    def step(run: Run, _: None) -> tuple[Run, Any]:
        if patience == math.inf:
            return one(run)
        return jax.lax.cond(run.waited < patience, one, stopped, run)

    return jax.lax.scan(step, run, length=epochs)


def _either(holds: Any, new: Any, old: Any) -> Any:
    if checks.is_known(holds):
        return new if holds else old
    return optax.tree.where(holds, new, old)
