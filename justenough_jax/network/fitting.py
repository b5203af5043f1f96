"""Fitting a classifier: bagged networks trained at once, and the best epoch kept."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Real

from justenough_jax import sampling
from justenough_jax.information import softmax
from justenough_jax.network import augment, training
from justenough_jax.network.costs import COSTS, one_hot
from justenough_jax.network.ensemble import mean_logits
from justenough_jax.network.layers import Params, init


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


class Plan(NamedTuple):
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


class Data(NamedTuple):
    """All rows, as they are stored, and which of them train and which validate."""

    x: Real[Array, "rows inputs"]
    labels: Int[Array, " rows"]
    training: Int[Array, " training"]
    validation: Int[Array, " validation"]
    class_weights: Float[Array, " classes"] | None


class Fit(NamedTuple):
    """Where training stands: each member's state and rows, and the best ensemble so far."""

    states: training.State
    bags: Int[Array, "members training"]
    best: Params
    best_score: Float[Array, ""]


class Measures(NamedTuple):
    """One epoch. The best is the one with the lowest `brier`, the validation squared error."""

    training_cost: Any
    validation_cost: Any
    validation_accuracy: Any
    brier: Any


def begin(key: PRNGKeyArray, rows: Int[Array, " training"], plan: Plan) -> Fit:
    """A lone network sees every row. Each of several sees its own bootstrap sample: bagging."""
    steps = plan.epochs * training.steps_per_epoch(len(rows), plan.batch_size)
    pace = {"rate": plan.rate, "weight_decay": plan.weight_decay, "steps": steps}
    state_key, bag_key = jax.random.split(key)
    states = _first_states(state_key, jax.tree.map(np.float32, pace), _compiled_part(plan))
    bags = (
        rows[None]
        if plan.members == 1
        else rows[sampling.integers(bag_key, (plan.members, len(rows)), len(rows))]
    )
    return Fit(states, bags, states.params, jnp.asarray(np.float32(np.inf)))


def advance(fit: Fit, data: Data, plan: Plan) -> tuple[Fit, Measures]:
    """One epoch of every member, and its score on the validation rows."""
    return _advance(fit, data, _compiled_part(plan))


def _compiled_part(plan: Plan) -> Plan:
    """The pace is kept in the optimiser's state, so that a search over it compiles only once."""
    return plan._replace(rate=0, weight_decay=0, epochs=0)


@lru_cache(maxsize=32)
def _recipe(plan: Plan) -> training.Recipe:
    def paced(rate: Array, weight_decay: Array, steps: Array) -> optax.GradientTransformation:
        """Weight decay is decoupled from the gradient, and spares the biases."""
        return optax.chain(
            OPTIMISERS[plan.optimiser].shaping(),
            optax.add_decayed_weights(
                weight_decay, lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params)
            ),
            optax.scale_by_schedule(
                lambda step: -rate * SCHEDULES[plan.schedule](step / steps * 1000)
            ),
        )

    optimiser = optax.inject_hyperparams(paced)(rate=0.0, weight_decay=0.0, steps=1.0)

    def prepare(key: PRNGKeyArray, x: Array, labels: Array) -> tuple[Array, Array]:
        x = x.astype(jnp.float32) * plan.input_scale
        if plan.augment:
            x = augment.distort(key, x.reshape(len(x), *plan.augment[:2], -1)).reshape(x.shape)
        return x, one_hot(labels, plan.sizes[-1], plan.label_smoothing).astype(jnp.float32)

    return training.Recipe(
        optimiser,
        plan.batch_size,
        plan.activation,
        plan.cost,
        dropout=plan.dropout,
        prepare=prepare,
    )


@partial(jax.jit, static_argnames="plan")
def _first_states(key: PRNGKeyArray, pace: dict[str, Array], plan: Plan) -> training.State:
    def one(key: PRNGKeyArray) -> training.State:
        init_key, order_key = jax.random.split(key)
        state = training.start(order_key, init(init_key, plan.sizes, jnp.float32), _recipe(plan))
        return state._replace(optimiser_state=state.optimiser_state._replace(hyperparams=pace))

    return jax.vmap(one)(jax.random.split(key, plan.members))


@partial(jax.jit, static_argnames="plan")
def _advance(fit: Fit, data: Data, plan: Plan) -> tuple[Fit, Measures]:
    recipe = _recipe(plan)
    importance = None if data.class_weights is None else data.class_weights[data.labels]

    def epoch(state: training.State, bag: Array) -> tuple[training.State, Array]:
        return training.epoch(state, data.x, data.labels, recipe, bag, importance)

    if plan.members == 1:  # batched products are slower than plain ones, even for a batch of one
        alone = epoch(*jax.tree.map(lambda leaf: leaf[0], (fit.states, fit.bags)))
        states, costs = jax.tree.map(lambda leaf: leaf[None], alone)
    else:
        states, costs = jax.vmap(epoch)(fit.states, fit.bags)

    n = mean_logits(states.params, data.x[data.validation], plan.input_scale, plan.activation)
    labels = data.labels[data.validation]
    t = one_hot(labels, plan.sizes[-1], plan.label_smoothing).astype(n.dtype)
    weights = None if importance is None else importance[data.validation]
    measures = Measures(
        costs.mean(),
        jnp.average(COSTS[plan.cost].value(n, t), weights=weights),
        jnp.mean(n.argmax(axis=1) == labels),
        jnp.average(jnp.sum((softmax(n) - t) ** 2, axis=1), weights=weights),
    )
    improved = measures.brier < fit.best_score
    best = optax.tree.where(improved, (states.params, measures.brier), (fit.best, fit.best_score))
    return Fit(states, fit.bags, *best), measures
