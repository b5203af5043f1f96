"""Fitting a classifier: bagged networks trained at once, and the best epoch kept."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from justenough_jax import devices, sampling
from justenough_jax.estimators.ensemble import mean_logits
from justenough_jax.information import softmax
from justenough_jax.network import augment, descent, training
from justenough_jax.network.costs import COSTS, one_hot
from justenough_jax.network.layers.dense import Params, init
from justenough_jax.network.tuned import one_at_a_time

ClassWeights = Float[Array, " classes"] | None


class Optimiser(NamedTuple):
    """How gradients are shaped into steps, with the peak rate and weight decay that suit that."""

    shaping: Callable[[], optax.GradientTransformation]
    rate: float
    weight_decay: float


OPTIMISERS = {
    "adamw": Optimiser(optax.scale_by_adam, 0.003, 0.05),
    "adam": Optimiser(optax.scale_by_adam, 0.003, 0),
    "rmsprop": Optimiser(optax.scale_by_rms, 0.001, 0),
    "momentum": Optimiser(partial(optax.trace, decay=0.9), 0.05, 0),
    "sgd": Optimiser(optax.identity, 0.3, 0),
}
# Each maps how far training has got, in thousandths, to a share of the peak learning rate.
SCHEDULES = {
    "one-cycle": optax.warmup_cosine_decay_schedule(1 / 25, 1, 200, 1000),
    "cosine": optax.cosine_decay_schedule(1, 1000),
    "constant": optax.constant_schedule(1),
}


class Hyperparameters(NamedTuple):
    """Every choice that shapes the training. `augment` is the images' shape, or None for none."""

    sizes: tuple[int, ...]
    activation: str
    cost: str
    optimiser: str
    rate: float
    schedule: str
    weight_decay: float
    batch_size: int
    epochs: int
    label_smoothing: float
    dropout: float
    members: int
    input_scale: float
    augment: tuple[int, ...] | None
    bfloat16: bool


class Part(NamedTuple):
    """Rows as they are stored, and which of them each member trains on."""

    x: Real[Array, "rows inputs"]
    labels: Int[Array, " rows"]
    bags: Int[Array, "members chosen"]


class Validation(NamedTuple):
    """The held-out rows."""

    x: Real[Array, "rows inputs"]
    labels: Int[Array, " rows"]


class Fit(NamedTuple):
    """Where training stands: each member's state, and the best ensemble so far."""

    states: training.State
    best: Params
    best_score: Float[Array, ""]


class Measures(NamedTuple):
    """One epoch. The best is the one with the lowest `brier`, the validation squared error."""

    training_cost: Any
    validation_cost: Any
    validation_accuracy: Any
    brier: Any


def bags(
    key: PRNGKeyArray, rows: Int[np.ndarray, " chosen"], members: int
) -> Int[np.ndarray, "members chosen"]:
    """A lone network sees every row. Each of several sees its own bootstrap sample: bagging."""
    if members == 1:
        return rows[None]
    return rows[np.asarray(sampling.integers(key, (members, len(rows)), len(rows)))]


def begin(key: PRNGKeyArray, steps_per_epoch: int, settings: Hyperparameters) -> Fit:
    pace = {
        "rate": settings.rate,
        "weight_decay": settings.weight_decay,
        "steps": settings.epochs * steps_per_epoch,
    }
    states = _first_states(key, jax.tree.map(np.float32, pace), _compiled_part(settings))
    return Fit(states, states.params, devices.put(np.float32(np.inf)))


def advance(
    fit: Fit,
    parts: Iterable[Part],
    validation: Validation,
    class_weights: ClassWeights,
    settings: Hyperparameters,
) -> tuple[Fit, Measures]:
    """One epoch of every member, and its score.

    Data too large for the device comes in several parts.
    """
    states, settings, costs, sizes = fit.states, _compiled_part(settings), [], []
    for part in parts:
        states, cost = _learn(states, part, class_weights, settings)
        costs.append(float(cost))  # waiting here keeps one part on the device at a time
        sizes.append(part.bags.shape[1])
    best, measures = _validate(
        states.params, fit.best, fit.best_score, validation, class_weights, settings
    )
    return Fit(states, *best), Measures(
        float(np.average(costs, weights=sizes)), *map(float, jax.device_get(measures))
    )


def first_cost(
    fit: Fit, validation: Validation, class_weights: ClassWeights, settings: Hyperparameters
) -> float:
    """The validation cost of networks that have not been trained yet."""
    _, (cost, _, _) = _validate(
        fit.best, fit.best, fit.best_score, validation, class_weights, _compiled_part(settings)
    )
    return float(cost)


def _compiled_part(settings: Hyperparameters) -> Hyperparameters:
    """The pace is kept in the optimiser's state, so that a search over it compiles only once.

    Only single steps compile differently with no weight decay, since they can go in blocks.
    """
    may_decay = settings.weight_decay > 0 or settings.batch_size > 1
    return settings._replace(rate=0, weight_decay=float(may_decay), epochs=0)


@lru_cache(maxsize=32)
def _recipe(settings: Hyperparameters) -> training.Recipe:
    def paced(rate: Array, weight_decay: Array, steps: Array) -> optax.GradientTransformation:
        """Weight decay is decoupled from the gradient, and spares the biases."""
        return optax.chain(
            OPTIMISERS[settings.optimiser].shaping(),
            optax.add_decayed_weights(
                weight_decay, lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params)
            ),
            optax.scale_by_schedule(
                lambda step: -rate * SCHEDULES[settings.schedule](step / steps * 1000)
            ),
        )

    optimiser = optax.inject_hyperparams(paced)(rate=0.0, weight_decay=0.0, steps=1.0)

    def rates(state: Any, steps: int) -> tuple[Array, Any]:
        pace = state.hyperparams
        shares = SCHEDULES[settings.schedule](
            (state.count + jnp.arange(steps)) / pace["steps"] * 1000
        )
        return jnp.broadcast_to(pace["rate"] * shares, steps), state._replace(
            count=state.count + steps
        )

    is_plain = settings.optimiser == "sgd" and not settings.weight_decay
    if is_plain:
        optimiser = one_at_a_time.PlainSGD(optimiser.init, optimiser.update, rates)

    def prepare(key: PRNGKeyArray, x: Array, labels: Array) -> tuple[Array, Array]:
        x = x.astype(jnp.float32) * settings.input_scale
        if settings.augment:
            x = augment.distort(key, x.reshape(len(x), *settings.augment[:2], -1)).reshape(x.shape)
        return x, one_hot(labels, settings.sizes[-1], settings.label_smoothing).astype(jnp.float32)

    return training.Recipe(
        optimiser,
        settings.batch_size,
        settings.activation,
        settings.cost,
        dropout=settings.dropout,
        prepare=prepare,
        bfloat16=settings.bfloat16,
        split=settings.members == 1,
        descent=one_at_a_time.in_blocks if is_plain else descent.in_batches,
    )


@partial(jax.jit, static_argnames="settings")
def _first_states(
    key: PRNGKeyArray, pace: dict[str, Array], settings: Hyperparameters
) -> training.State:
    def one(key: PRNGKeyArray) -> training.State:
        init_key, order_key = jax.random.split(key)
        state = training.start(
            order_key, init(init_key, settings.sizes, jnp.float32), _recipe(settings)
        )
        return state._replace(optimiser_state=state.optimiser_state._replace(hyperparams=pace))

    return jax.vmap(one)(jax.random.split(key, settings.members))


@partial(jax.jit, static_argnames="settings")
def _learn(
    states: training.State, part: Part, class_weights: ClassWeights, settings: Hyperparameters
) -> tuple[training.State, Array]:
    """Devices share the batches of a lone network, and the members of an ensemble."""
    importance = None if class_weights is None else class_weights[part.labels]

    def epoch(state: training.State, bag: Array) -> tuple[training.State, Array]:
        return training.epoch(state, part.x, part.labels, _recipe(settings), bag, importance)

    if (
        settings.members == 1
    ):  # batched products are slower than plain ones, even for a batch of one
        alone = epoch(*jax.tree.map(lambda leaf: leaf[0], (states, part.bags)))
        states, costs = jax.tree.map(lambda leaf: leaf[None], alone)
    else:
        states, costs = jax.vmap(epoch)(*devices.split((states, part.bags)))
    return devices.joined((states, costs.mean()))


@partial(jax.jit, static_argnames="settings")
def _validate(
    members: Params,
    best: Params,
    best_score: Array,
    held: Validation,
    class_weights: ClassWeights,
    settings: Hyperparameters,
) -> tuple[tuple[Params, Array], tuple[Array, Array, Array]]:
    n = mean_logits(members, held.x, settings.input_scale, settings.activation)
    t = one_hot(held.labels, settings.sizes[-1], settings.label_smoothing).astype(n.dtype)
    weights = None if class_weights is None else class_weights[held.labels]
    brier = jnp.average(jnp.sum((softmax(n) - t) ** 2, axis=1), weights=weights)
    cost = jnp.average(COSTS[settings.cost].value(n, t), weights=weights)
    kept = optax.tree.where(brier < best_score, (members, brier), (best, best_score))
    return kept, (cost, jnp.mean(n.argmax(axis=1) == held.labels), brier)
