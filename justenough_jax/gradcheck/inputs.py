"""The user's parameters as plain float64 vectors, one for each leaf, and the way back."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from justenough_jax import devices
from justenough_jax._support.errors import InputError

Vector = Float[np.ndarray, " entries"]
Point = list[Vector]
EPS32 = float(np.finfo(np.float32).eps)


class Inputs:
    """`params` and `args`. The *free* leaves are the floats in `params`, apart from any `held`.

    `names` replaces their paths in the report. The *data* are the arrays in `args`.
    """

    def __init__(
        self, params: Any, args: tuple, held: Collection[str] = (), names: Sequence[str] = ()
    ) -> None:
        self.params, self.args = params, args
        self._leaves, self._tree = jax.tree.flatten((params, args))
        own = jax.tree_util.tree_leaves_with_path(params)
        paths = [path_name(keys) for keys, _ in own]
        self._free = [i for i, (_, x) in enumerate(own) if is_float(x) and paths[i] not in held]
        self._data = [i for i, x in enumerate(self._leaves) if i >= len(own) and is_array(x)]
        if not self._free:
            raise InputError("The parameters hold no floating-point numbers to differentiate.")
        self.keys = [own[i][0] for i in self._free]
        self.paths = list(names) or [paths[i] for i in self._free]
        self.passed_over = [path for i, path in enumerate(paths) if i not in self._free]
        self.given = [self._leaves[i] for i in self._free]
        self.point = [as_vector(leaf) for leaf in self.given]
        self.has_float64 = any(
            isinstance(x, jax.Array) and x.dtype in (np.float64, np.complex128)
            for x in self._leaves
        )

    def free(self, leaf: int, vector: Vector, wide: bool, on_device: bool = True) -> Any:
        """A new array like that leaf, so that the user's own is never touched."""
        return _like(self.given[leaf], vector, wide, on_device)

    def data(self, wide: bool, jitter: Callable | None = None) -> list:
        """`jitter` disturbs the floats, but not whole numbers, which may be labels."""

        def datum(leaf: Any) -> Any:
            vector = as_vector(leaf)
            if jitter:
                vector = np.where(vector == np.round(vector), vector, jitter(vector))
            return _like(leaf, vector, wide, on_device=True)

        return [datum(x) if is_float(x) else x for x in map(self._leaves.__getitem__, self._data)]

    def rebuilt(self, free: Sequence, data: Sequence) -> tuple:
        """`(params, *args)` with these leaves."""
        leaves = list(self._leaves)
        for position, value in zip(self._free + self._data, [*free, *data], strict=True):
            leaves[position] = value
        params, args = jax.tree.unflatten(self._tree, leaves)
        return params, *args

    def as_vectors(self, gradient: Sequence) -> Point:
        """A gradient's leaves as slopes along the vectors. JAX conjugates a complex gradient."""
        return [
            np.zeros_like(vector) if leaf is None else as_vector(np.conj(np.asarray(leaf)))
            for leaf, vector in zip(gradient, self.point, strict=True)
        ]

    def shape(self, leaf: int) -> tuple[int, ...]:
        """The shape that a leaf's vector stands for."""
        return np.shape(self.given[leaf]) + (2,) * np.iscomplexobj(self.given[leaf])

    def batch_sizes(self) -> frozenset[int]:
        arrays = [self._leaves[i] for i in self._data]
        return frozenset(len(x) for x in arrays if x.ndim and len(x) > 1)


def path_name(keys: tuple) -> str:
    """A leaf's path, such as `[0].weights`."""
    return jax.tree_util.keystr(keys) or "params"


def is_float(leaf: Any) -> bool:
    """Whether a leaf has a derivative. Integers, keys, strings and empty arrays do not."""
    if isinstance(leaf, float | complex):
        return True
    return is_array(leaf) and leaf.size > 0 and jnp.issubdtype(leaf.dtype, jnp.inexact)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def eps_of(*leaves: Any) -> float:
    """The rounding of the coarsest float among these."""
    floats = filter(is_float, leaves)
    return max(
        (devices.epsilon(np.asarray(leaf).dtype) for leaf in floats),
        default=devices.epsilon(np.float64),
    )


def as_vector(leaf: Any) -> Vector:
    """A leaf's entries in a row. A complex entry takes two places."""
    wide = np.complex128 if np.iscomplexobj(leaf) else np.float64
    return np.array(leaf, dtype=wide, order="C").reshape(-1).view(np.float64)


def _like(model: Any, vector: Vector, wide: bool, on_device: bool) -> Any:
    widest = np.complex128 if np.iscomplexobj(model) else np.float64
    dtype = widest if wide else np.asarray(model).dtype
    array = vector.view(widest).reshape(np.shape(model)).astype(dtype)
    return jnp.asarray(array) if on_device and isinstance(model, jax.Array) else array
