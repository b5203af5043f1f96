"""What some of optax's optimisers need beyond a gradient. Each is known by its state's type, which
shows however it is chained or wrapped."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from jaxtyping import Array
from optax import contrib

from justenough_jax._support.errors import InputError

_REFUSED = {
    contrib.DifferentiallyPrivateAggregateState: (
        "needs each example's own gradient, and would take the rows of a weight matrix for those. "
        "network.clipped_gradient clips them without forming them"
    ),
    optax.LookaheadState: (
        "needs the network twice over, as optax.LookaheadParams. Give it network.backprop of their "
        "fast weights, in a loop of your own"
    ),
}


def check(state: Any) -> None:
    """Refuse an optimiser that a recipe cannot serve."""
    for kind, reason in _REFUSED.items():
        if _parts(state, kind):
            raise InputError(f"The optimiser with a {kind.__name__} {reason}.")


def extras(
    state: Any, value: Array, gradient: Any, cost: Callable, gradient_at: Callable
) -> dict[str, Any]:
    """The keywords for its `update`, given the batch's cost here and as a function."""
    if _parts(state, contrib.SAMState):  # which takes no others
        return {"grad_fn": lambda params, step: gradient_at(params)}
    for_hessian = {"obj_fn": cost} if _parts(state, contrib.HutchinsonState) else {}
    return {"value": value, "grad": gradient, "value_fn": cost, **for_hessian}


def settled(params: Any, state: Any) -> Any:
    """The weights to keep, if the optimiser takes its gradients at other ones. Otherwise None."""
    tree: Any = jax.tree.structure(params)
    for sam in _parts(state, contrib.SAMState):
        if tree == jax.tree.structure(sam.cache):  # it may have stopped on its step uphill
            return optax.tree.where(sam.steps_since_sync == 0, params, sam.cache)
    for averaging in _parts(state, contrib.ScheduleFreeState):
        if tree == jax.tree.structure(averaging.z):
            return contrib.schedule_free_eval_params(averaging, params)
    return None


def _parts(state: Any, kind: type) -> list:
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in nodes if isinstance(node, kind)]
