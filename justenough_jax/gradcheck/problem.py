"""The user's loss and gradient, seen as functions of plain float64 vectors, one for each leaf."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from justenough_jax._support.errors import InputError
from justenough_jax.gradcheck.inspection import Inspection, inspect

Vector = Float[np.ndarray, " entries"]
Point = list[Vector]
EPS32 = float(np.finfo(np.float32).eps)
EPS64 = float(np.finfo(np.float64).eps)


def is_float(leaf: Any) -> bool:
    """Whether a leaf has a derivative. Integers, keys, strings and empty arrays do not."""
    if isinstance(leaf, float | complex):
        return True
    return is_array(leaf) and leaf.size > 0 and jnp.issubdtype(leaf.dtype, jnp.inexact)


def is_array(leaf: Any) -> bool:
    return isinstance(leaf, jax.Array | np.ndarray | np.generic)


def as_vector(leaf: Any) -> Vector:
    """A leaf's entries in a row. A complex entry takes two places."""
    wide = np.complex128 if np.iscomplexobj(leaf) else np.float64
    return np.array(leaf, dtype=wide, order="C").reshape(-1).view(np.float64)


class Problem:
    """One precision of the problem: as the user gave it, or `widened` to float64."""

    def __init__(self, loss: Callable, params: Any, args: tuple, widened: bool = False) -> None:
        self.user_loss, self.params, self.args, self.widened = loss, params, args, widened
        with_paths, self._tree = jax.tree_util.tree_flatten_with_path((params, args))
        self._leaves = [leaf for _, leaf in with_paths]
        own = len(jax.tree.leaves(params))
        self._free = [i for i in range(own) if is_float(self._leaves[i])]
        self._data = [i for i, leaf in enumerate(self._leaves) if i >= own and is_array(leaf)]
        if not self._free:
            raise InputError("The parameters hold no floating-point numbers to differentiate.")
        self.paths = [jax.tree_util.keystr(with_paths[i][0][1:]) or "params" for i in self._free]
        self.given = [self._leaves[i] for i in self._free]
        self.point = [as_vector(leaf) for leaf in self.given]
        has_float64 = any(isinstance(x, jax.Array) and x.dtype == np.float64 for x in self._leaves)
        self._x64 = widened or has_float64 or jax.config.read("jax_enable_x64")

    @contextmanager
    def settings(self) -> Iterator[None]:
        """JAX's settings for this precision, which are put back afterwards."""
        with jax.enable_x64(self._x64), jax.default_matmul_precision("highest"):
            yield

    @cached_property
    def inspection(self) -> Inspection | None:
        """None if the loss cannot be traced, for instance because it is written in NumPy."""
        try:
            with self.settings():
                traced = jax.make_jaxpr(self._flat_loss)(*self._inputs)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError, TypeError, ValueError):
            return None
        return inspect(traced.jaxpr, len(self._free))

    @cached_property
    def eps(self) -> float:
        """The rounding that the loss works to."""
        if self.inspection:
            return self.inspection.eps
        types = [np.asarray(each).dtype for each in (self._call(self._inputs[0]), *self._inputs[0])]
        return max(float(jnp.finfo(t).eps) for t in types if jnp.issubdtype(t, jnp.inexact))

    def loss(self, changes: dict[int, Vector]) -> float:
        """The loss, with some leaves moved from the point."""
        free = list(self._inputs[0])
        with self.settings():
            for leaf, vector in changes.items():
                free[leaf] = self._shaped(leaf, vector, on_device=not self._compiled)
        value = self._call(free)
        if np.size(value) != 1 or np.iscomplexobj(value):
            raise InputError(f"The loss must be one real number, not an array {np.shape(value)}.")
        return float(np.asarray(value).item())

    def call(self, function: Callable, point: Point, jitter: Callable | None = None) -> Any:
        """`function(params, *args)` at this point. `jitter` disturbs the floats in `args`."""
        with self.settings():
            free = [self._shaped(leaf, vector) for leaf, vector in enumerate(point)]
            data = [self._datum(self._leaves[i], jitter) for i in self._data]
            params, args = self._rebuilt(free, data)
            return function(params, *args)

    def autodiff(self, point: Point, jitter: Callable | None = None) -> Point:
        """`jax.grad` of the loss."""
        with self.settings():
            free = [self._shaped(leaf, vector) for leaf, vector in enumerate(point)]
            data = [self._datum(self._leaves[i], jitter) for i in self._data]
            return [as_slopes(leaf) for leaf in self._autodiff(free, data)]

    def moved_to(self, point: Point) -> "Problem":
        """The same problem at another point, with nothing compiled again."""
        moved = Problem(self.user_loss, self.params, self.args, self.widened)
        moved.point = point
        vars(moved).update(
            {name: getattr(self, name) for name in ("inspection", "_compiled", "_autodiff")}
        )
        return moved

    def _call(self, free: list) -> Any:
        with self.settings():
            if self._compiled:
                return self._compiled(free, self._inputs[1])
            return self._flat_loss([leaf.copy() for leaf in free], self._inputs[1])

    def _flat_loss(self, free: Sequence, data: Sequence) -> Any:
        params, args = self._rebuilt(free, data)
        return self.user_loss(params, *args)

    @cached_property
    def _compiled(self) -> Callable | None:
        if self.inspection is None:
            return None
        return self._flat_loss if self._is_jitted else jax.jit(self._flat_loss)

    @cached_property
    def _autodiff(self) -> Callable:
        gradient = jax.grad(lambda free, data: jnp.reshape(self._flat_loss(free, data), ()))
        return jax.jit(gradient) if self.inspection and not self._is_jitted else gradient

    @property
    def _is_jitted(self) -> bool:
        """Then we call it as it is, and its compiled code is reused from check to check."""
        return isinstance(self.user_loss, jax.stages.Wrapped)

    @cached_property
    def _inputs(self) -> tuple[list, list]:
        with self.settings():
            free = [self._shaped(leaf, vector) for leaf, vector in enumerate(self.point)]
            return free, [self._datum(self._leaves[i]) for i in self._data]

    def _rebuilt(self, free: Sequence, data: Sequence) -> tuple[Any, tuple]:
        leaves = list(self._leaves)
        for position, value in zip(self._free + self._data, [*free, *data], strict=True):
            leaves[position] = value
        return jax.tree.unflatten(self._tree, leaves)

    def _shaped(self, leaf: int, vector: Vector, on_device: bool = True) -> Any:
        return self._like(self.given[leaf], vector, on_device)

    def _datum(self, leaf: Any, jitter: Callable | None = None) -> Any:
        if not is_float(leaf):
            return leaf
        vector = as_vector(leaf)
        if jitter:  # whole numbers may be labels, and have no rounding error anyway
            vector = np.where(vector == np.round(vector), vector, jitter(vector))
        return self._like(leaf, vector, on_device=True)

    def _like(self, model: Any, vector: Vector, on_device: bool) -> Any:
        """A new array with the shape and kind of `model`, so that the user's are never touched."""
        wide = np.complex128 if np.iscomplexobj(model) else np.float64
        dtype = wide if self.widened else np.asarray(model).dtype
        array = vector.view(wide).reshape(np.shape(model)).astype(dtype)
        return jnp.asarray(array) if on_device and isinstance(model, jax.Array) else array


def as_slopes(gradient: Any) -> Vector:
    """A gradient's leaf as slopes along `as_vector`. JAX conjugates a complex leaf's gradient."""
    return as_vector(np.conj(gradient) if np.iscomplexobj(gradient) else gradient)
