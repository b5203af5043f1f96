"""The compiled steps of fitting a classifier: bagged networks, trained and measured all at once."""

import inspect
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax import devices
from justenough_jax.estimators import sparse_rows
from justenough_jax.estimators.ensemble import mean_logits
from justenough_jax.estimators.feeding import Part
from justenough_jax.information import softmax
from justenough_jax.network import augment, descent, loss_and_gradient, training
from justenough_jax.network.costs import COSTS, one_hot, tuned
from justenough_jax.network.layers.dense import Layer, Params, init
from justenough_jax.network.tuned import one_at_a_time


class Hyperparameters(NamedTuple):
    """The numbers that steer the optimiser. They are traced, so a search over them compiles once.

    `penalty` is the factor of ½ Σ W² in the cost, and `steps` the length of the schedule.
    """

    rate: Any
    weight_decay: Any
    penalty: Any
    momentum: Any
    beta_1: Any
    beta_2: Any
    epsilon: Any
    steps: Any


class Optimiser(NamedTuple):
    """How gradients are shaped into steps, with the peak rate and weight decay that suit that."""

    shaping: Callable[[Hyperparameters], optax.GradientTransformation]
    rate: float
    weight_decay: float = 0


def _adam(hyper: Hyperparameters) -> optax.GradientTransformation:
    return optax.scale_by_adam(hyper.beta_1, hyper.beta_2, hyper.epsilon)


OPTIMISERS = {
    "adamw": Optimiser(_adam, 0.003, 0.05),
    "adam": Optimiser(_adam, 0.003),
    "rmsprop": Optimiser(lambda hyper: optax.scale_by_rms(eps=hyper.epsilon), 0.001),
    "momentum": Optimiser(lambda hyper: optax.trace(hyper.momentum), 0.05),
    "nesterov": Optimiser(lambda hyper: optax.trace(hyper.momentum, nesterov=True), 0.05),
    "sgd": Optimiser(lambda hyper: optax.identity(), 0.3),
}
# Each maps how far training has got, in thousandths, to a share of the peak learning rate.
SCHEDULES = {
    "one-cycle": optax.warmup_cosine_decay_schedule(1 / 25, 1, 200, 1000),
    "cosine": optax.cosine_decay_schedule(1, 1000),
    "constant": optax.constant_schedule(1),
}


class Design(NamedTuple):
    """Every choice that compiled code is tied to. `augment` is the images' shape, or None.

    Weights that do not `decay`, by either means, let single steps go in blocks.
    """

    sizes: tuple[int, ...]
    activation: str
    cost: str
    optimiser: str
    schedule: str
    batch_size: int
    label_smoothing: float
    dropout: float
    members: int
    input_scale: float
    augment: tuple[int, ...] | None
    bfloat16: bool
    decay: bool


class Measures(NamedTuple):
    """One epoch. `brier` is the validation squared error."""

    training_cost: Any
    validation_cost: Any = np.nan
    validation_accuracy: Any = np.nan
    brier: Any = np.nan


def advance(
    states: training.State, parts: Iterable[Part], hyper: Hyperparameters, design: Design
) -> tuple[training.State, float]:
    """One epoch of every member, and the mean cost met on the way."""
    totals = np.zeros(2)
    for part in parts:
        states, sums = _learn(states, part, hyper, design)
        totals += jax.device_get(sums)  # waiting here keeps one part on the device at a time
    return states, float(totals[0] / totals[1])


def measure(members: Params, parts: Iterable[Part], design: Design) -> tuple[float, ...]:
    """The ensemble's mean cost, accuracy and squared error."""
    totals = sum(jax.device_get(_measure(members, part, design)).astype(float) for part in parts)
    return tuple((totals[0] / totals[1]).tolist())  # type: ignore[index]


def by_lbfgs(
    members: Params,
    parts: list[Part],
    hyper: Hyperparameters,
    design: Design,
    steps: int,
    tolerance: float,
) -> tuple[Params, list[float]]:
    """A lone network after SciPy's L-BFGS on all the rows at once, and each step's cost."""
    from scipy.optimize import minimize

    shapes, tree = jax.tree.flatten(jax.device_get(members))
    ends, costs = np.cumsum([x.size for x in shapes])[:-1], []

    def unflattened(theta: np.ndarray) -> Params:
        pairs = zip(np.split(theta.astype(np.float32), ends), shapes, strict=True)
        return jax.tree.unflatten(tree, (x.reshape(like.shape) for x, like in pairs))

    def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
        params = devices.put(unflattened(theta), devices.place_of(parts[0].x))
        totals: Any = sum(
            jax.device_get(_whole(params, x, hyper, design)).astype(float) for x in parts
        )
        return totals[1] / totals[0], totals[2:] / totals[0]

    def note(intermediate_result: Any) -> None:
        costs.append(float(intermediate_result.fun))

    start = np.concatenate(shapes, None, dtype=float)
    options = {"maxiter": steps, "gtol": tolerance}
    result = minimize(cost, start, jac=True, method="L-BFGS-B", callback=note, options=options)
    return unflattened(result.x), costs or [float(result.fun)]


@partial(jax.jit, static_argnames="design")
def first_states(key: PRNGKeyArray, members: Params | None, design: Design) -> training.State:
    """Each member's state before training: with these weights, or else with random ones."""

    def one(key: PRNGKeyArray, params: Params | None) -> training.State:
        init_key, step_key = jax.random.split(key)
        params = params or init(init_key, design.sizes, jnp.float32)
        return training.start(step_key, params, _recipe(design))

    return devices.joined(jax.vmap(one)(jax.random.split(key, design.members), members))


def _is_weights(params: Params) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


@lru_cache(maxsize=32)
def _recipe(design: Design) -> training.Recipe:
    """The hyperparameters are part of the optimiser's state, where each epoch sets them."""

    def rate_at(hyper: Hyperparameters, count: Array) -> Array:
        return hyper.rate * SCHEDULES[design.schedule](count / hyper.steps * 1000)

    def optimiser(*numbers: Any, **named: Any) -> optax.GradientTransformation:
        """The penalty is part of the gradient, and weight decay is not. Both spare the biases."""
        hyper = Hyperparameters(*numbers, **named)
        return optax.chain(
            optax.add_decayed_weights(hyper.penalty, _is_weights),
            OPTIMISERS[design.optimiser].shaping(hyper),
            optax.add_decayed_weights(hyper.weight_decay, _is_weights),
            optax.scale_by_learning_rate(partial(rate_at, hyper)),
        )

    def rates(state: Any, steps: int) -> tuple[Array, Any]:
        counts = state.count + jnp.arange(steps, dtype=jnp.float32)
        each = jnp.broadcast_to(rate_at(Hyperparameters(**state.hyperparams), counts), steps)
        return each, optax.tree.set(state, count=state.count + steps)

    optimiser.__signature__ = inspect.signature(Hyperparameters)  # type: ignore[attr-defined]
    injected = optax.inject_hyperparams(optimiser, hyperparam_dtype=jnp.float32)
    init, update = injected(*np.ones(len(Hyperparameters._fields)).tolist())
    is_plain = design.optimiser == "sgd" and not design.decay
    return training.Recipe(
        one_at_a_time.PlainSGD(init, update, rates)
        if is_plain
        else optax.GradientTransformation(init, update),
        design.batch_size,
        design.activation,
        design.cost,
        shuffle=False,  # the host does that sooner
        dropout=design.dropout,
        prepare=partial(_prepared, design),
        bfloat16=design.bfloat16,
        split=design.members == 1,
        descent=one_at_a_time.in_blocks if is_plain else descent.in_batches,
    )


def _prepared(
    design: Design, key: PRNGKeyArray | None, x: Array, labels: Array
) -> tuple[Array, Array]:
    x = x.astype(jnp.float32) * design.input_scale if x.ndim == 2 else x  # or else it is packed
    if design.augment and key is not None:
        x = augment.distort(key, x.reshape(len(x), *design.augment[:2], -1)).reshape(x.shape)
    return x, one_hot(labels, design.sizes[-1], design.label_smoothing).astype(jnp.float32)


def _penalty(params: Params, hyper: Hyperparameters) -> Float[Array, ""]:
    return hyper.penalty / 2 * sum(jnp.sum(layer.weights**2) for layer in params)


def _weights(part: Part) -> tuple[Array, Array]:
    """For each stored row, whether the first member takes it, and its weight."""
    is_listed = jnp.arange(part.order.shape[1]) < part.taken
    is_taken = jnp.zeros(len(part.x), jnp.float32).at[part.order[0]].add(is_listed)
    return is_taken, is_taken if part.importance is None else is_taken * part.importance


@partial(jax.jit, static_argnames="design")
def _learn(
    states: training.State, part: Part, hyper: Hyperparameters, design: Design
) -> tuple[training.State, Array]:
    """Devices share the batches of a lone network, and the members of an ensemble."""
    recipe = _recipe(design)

    def epoch(state: training.State, order: Array) -> tuple[training.State, Array]:
        state = state._replace(
            optimiser_state=state.optimiser_state._replace(hyperparams=hyper._asdict())
        )
        data = descent.Data(part.x, part.labels, order, part.importance, part.used)
        state, cost = recipe.descent(sparse_rows.reading(part.x, state), data, recipe)
        return sparse_rows.with_first(Layer, state), cost + _penalty(state.params, hyper)

    if design.members == 1:  # batched products are slower than plain ones, even in a batch of one
        alone = epoch(*jax.tree.map(lambda leaf: leaf[0], (states, part.order)))
        states, costs = jax.tree.map(lambda leaf: leaf[None], alone)
    else:
        states, costs = jax.vmap(epoch)(*devices.split((states, part.order)))
    return devices.joined((states, jnp.stack([costs.mean(), 1]) * part.taken))


@partial(jax.jit, static_argnames="design")
def _measure(members: Params, part: Part, design: Design) -> Float[Array, "2 3"]:
    """The sums behind `measure`, and what to divide them by."""
    x, t = _prepared(design, None, part.x, part.labels)
    n = mean_logits(sparse_rows.reading(x, members), x, None, design.activation)
    is_taken, weights = _weights(part)
    is_right, squares = n.argmax(axis=1) == part.labels, jnp.sum((softmax(n) - t) ** 2, axis=1)
    each = jnp.stack([tuned(COSTS[design.cost], n, t).value(n, t), is_right, squares])
    weights = jnp.stack([weights, is_taken, weights])
    return devices.joined(jnp.stack([weights * each, weights]).sum(axis=2))


@partial(jax.jit, static_argnames="design")
def _whole(
    members: Params, part: Part, hyper: Hyperparameters, design: Design
) -> Float[Array, " numbers"]:
    """The rows' weight, and that times their cost and each entry of its gradient."""
    params, (_, weights) = jax.tree.map(lambda leaf: leaf[0], members), _weights(part)
    x, t = _prepared(design, None, part.x, part.labels)
    params = sparse_rows.reading(x, params)
    value, gradient = loss_and_gradient(
        params, x, t, activation=design.activation, cost=design.cost, row_weights=weights
    )
    penalised = optax.add_decayed_weights(hyper.penalty, _is_weights)
    gradient, _ = penalised.update(gradient, penalised.init(params), params)
    numbers, _ = ravel_pytree((jnp.float32(1), value + _penalty(params, hyper), gradient))
    return devices.joined(weights.sum() * numbers)
