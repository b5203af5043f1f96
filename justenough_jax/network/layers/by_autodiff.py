"""A layer whose rule is yet to be derived. It is the only one that calls autodiff."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax

from justenough_jax.network.layers import Batch


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ByAutodiff:
    """n = `function(params, a)`, taken backwards by `jax.vjp`: to try an idea before deriving it.

    The `params` are any tree, in which whole numbers are frozen. Define the function once, because
    a new one is compiled afresh.
    """

    function: Callable[[Any, Batch], Batch] = field(metadata={"static": True})
    params: Any = ()

    def forward(self, a: Batch) -> Batch:
        return self.function(self.params, a)

    def backward(self, a: Batch, s: Batch) -> tuple["ByAutodiff", Batch]:
        n, pull_back = jax.vjp(self.function, self.params, a)
        gradient, back = jax.tree.map(
            lambda x: None if x.dtype == jax.dtypes.float0 else x, pull_back(s.astype(n.dtype))
        )
        return replace(self, params=gradient), back
