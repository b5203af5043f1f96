"""One step of a recipe on one batch: a gradient, the optimiser's update, and the layers' state."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.network import _optimisers, rows, state
from justenough_jax.network.dropout import dropout_masks
from justenough_jax.network.forward import loss
from justenough_jax.network.gradient import loss_and_gradient
from justenough_jax.network.layers import in_tree_of, is_network, zero_filled
from justenough_jax.network.layers.convolution import Convolution
from justenough_jax.network.layers.dense import Layer

if TYPE_CHECKING:
    from justenough_jax.network.descent import Recipe


class Rows(NamedTuple):
    """A batch, and the key for its dropout. Its cost is the weighted mean, times any `scale`."""

    key: PRNGKeyArray
    x: Array
    t: Array
    weights: Array | None = None
    scale: Array | None = None


def take(
    params: Any, optimiser_state: Any, batch: Rows, recipe: "Recipe"
) -> tuple[Any, Any, Array]:
    """The parameters and the optimiser's state after the step, and the cost before it."""
    is_frozen, now = frozen(params, batch, recipe), state.in_training(params)
    masks = () if recipe.gradient else dropout_masks(batch.key, params, batch.x, recipe.dropout)

    def cost_at(moved: Any) -> Array:
        return cost(merged(is_frozen, now, moved), batch, recipe, masks)

    def both_at(moved: Any) -> tuple[Array, Any]:
        value, gradient = _cost_and_gradient(merged(is_frozen, now, moved), batch, recipe, masks)
        nothing = optax.tree.zeros_like(as_floats(params))
        return value, merged(is_frozen, nothing, zero_filled(params, gradient))

    value, gradient = both_at(now)
    extras = _optimisers.extras(optimiser_state, value, gradient, cost_at, lambda x: both_at(x)[1])
    updates, optimiser_state = optax.with_extra_args_support(recipe.optimiser).update(
        gradient, optimiser_state, as_floats(params), **extras
    )
    if _may_have_state(params):
        params = state.updated(params, batch.x, activation=recipe.activation, masks=masks)
    moved = optax.apply_updates(as_floats(params), updates)
    return merged(is_frozen, params, moved), optimiser_state, value


def cost(params: Any, batch: Rows, recipe: "Recipe", masks: tuple = ()) -> Array:
    """The batch's cost alone."""
    if recipe.gradient:
        return _cost_and_gradient(params, batch, recipe)[0]  # and XLA drops the gradient
    value = loss(params, batch.x, batch.t, **_options(batch, recipe, masks))
    return value if batch.scale is None else batch.scale * value


def frozen(params: Any, batch: Rows, recipe: "Recipe") -> Any:
    """True at each leaf that is no real number, or that its layer or the recipe gives as None."""
    trees = [jax.tree.map(lambda leaf: not is_real(leaf), params)]
    if _may_have_state(params):
        trees.append(state.frozen(params, batch.x))
    if recipe.gradient:
        _, gradient = jax.eval_shape(_cost_and_gradient, params, batch, recipe)
        trees.append(jax.tree.map(lambda _, given: given is None, params, gradient))
    return jax.tree.map(lambda *reasons: any(reasons), *trees)


def merged(is_frozen: Any, fixed: Any, moved: Any) -> Any:
    """The frozen leaves of one tree, and the others of another."""
    return jax.tree.map(lambda own, x, y: x if own else y, is_frozen, fixed, moved)


def as_floats(params: Any) -> Any:
    """As an optimiser sees them: with zeros for whole numbers and keys, which it cannot take."""
    return jax.tree.map(lambda x: x if is_real(x) else jnp.zeros(jnp.shape(x), "float32"), params)


def _cost_and_gradient(
    params: Any, batch: Rows, recipe: "Recipe", masks: tuple = ()
) -> tuple[Array, Any]:
    params = _in_bfloat16(params) if recipe.bfloat16 else params
    if not recipe.gradient:
        found = loss_and_gradient(params, batch.x, batch.t, **_options(batch, recipe, masks))
        return found if batch.scale is None else optax.tree.scale(batch.scale, found)
    given = recipe.gradient(batch.key, params, batch.x, batch.t)
    with suppress(ValueError, TypeError):
        value, gradient = given[0], in_tree_of(params, given[1])
        shapes = jax.tree.map(jnp.shape, [zero_filled(params, gradient), params])
        if len(given) == 2 and jnp.ndim(value) == 0 and shapes[0] == shapes[1]:
            return jnp.asarray(value), gradient
    raise InputError(
        "A recipe's gradient(key, params, x, t) must return a pair: the batch's mean cost, and a "
        f"tree like the parameters. It gave the shapes {jax.tree.map(jnp.shape, given)}."
    )


def _options(batch: Rows, recipe: "Recipe", masks: tuple) -> dict[str, Any]:
    weighted = {"row_weights": batch.weights, "masks": masks}
    return {"activation": recipe.activation, "cost": recipe.cost, **weighted}


def _may_have_state(params: Any) -> bool:
    return is_network(params) and not rows.are_plain(params)


def is_real(leaf: Any) -> bool:
    """Whether a gradient could move it."""
    return not checks.is_key(leaf) and jnp.issubdtype(jnp.result_type(leaf), jnp.inexact)


def _in_bfloat16(params: Any) -> Any:
    def has_products(node: Any) -> bool:
        return isinstance(node, Layer | Convolution)

    def rounded(leaf: Array) -> Array:
        return leaf.astype(jnp.bfloat16) if leaf.ndim > 1 else leaf

    return jax.tree.map(
        lambda node: jax.tree.map(rounded, node) if has_products(node) else node,
        params,
        is_leaf=has_products,
    )
