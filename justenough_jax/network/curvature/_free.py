"""The parameters that can move, apart from the frozen leaves."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from justenough_jax._support.errors import InputError
from justenough_jax.network import state
from justenough_jax.network.layers import Batch, Layers, in_tree_of


class Free:
    """The leaves that are not frozen, as a list, and the way back to a whole tree."""

    def __init__(self, params: Layers, x: Batch) -> None:
        self.params, self.is_frozen = params, jax.tree.leaves(state.frozen(params, x))
        self.leaves = self.of(params)

    def of(self, tree: Any) -> list[Array]:
        if jax.tree.map(jnp.shape, jax.tree.leaves(tree)) != jax.tree.map(
            jnp.shape, jax.tree.leaves(self.params)
        ):
            raise InputError("The vector must be a tree like the parameters.")
        pairs = zip(
            jax.tree.leaves(tree), jax.tree.leaves(self.params), self.is_frozen, strict=True
        )
        return [jnp.asarray(x, jnp.result_type(like)) for x, like, frozen in pairs if not frozen]

    def tree(self, leaves: list[Array], fill: Callable[[Array], Array] = jnp.zeros_like) -> Any:
        given, pairs = iter(leaves), zip(jax.tree.leaves(self.params), self.is_frozen, strict=True)
        return in_tree_of(self.params, [fill(x) if frozen else next(given) for x, frozen in pairs])

    def along(self, function: Callable[[Any], Any], v: Any) -> tuple[Any, Any]:
        """The function of the parameters, and its derivative in the direction v."""
        return jax.jvp(
            lambda leaves: function(self.tree(leaves, jnp.asarray)), (self.leaves,), (self.of(v),)
        )
