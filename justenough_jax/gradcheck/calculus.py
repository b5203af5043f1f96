"""Reduce a function with any outputs, and each of its derivatives, to a loss and a gradient.

Everything here is a function of `(free, held)`: a list of the arrays to differentiate in, and a
pytree of the rest. The arithmetic suits both JAX's arrays and PyTorch's tensors.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax.gradcheck import pytorch
from justenough_jax.gradcheck.differences import nudged, scale_of, size_of
from justenough_jax.gradcheck.inputs import Inputs, as_vector, eps_of, is_float
from justenough_jax.gradcheck.program import Program

COORDINATES = 6  # in a larger leaf, forward mode is checked along this many random directions
NUDGE = 0.05  # of each input, to see how far the outputs go
OFF_AXIS = 0.1  # of a turn: a real weight would hide a missing conjugate
TANGENT = -1.75  # not 1, which would hide a rule that is not linear in its tangent


class Function(NamedTuple):
    """`call(free, held)`, and the place where it is to be checked."""

    call: Callable[[list, Any], Any]
    free: list
    held: Any

    @property
    def is_pytorch(self) -> bool:
        return pytorch.is_tensor(self.free[0])

    def program(self, names: Sequence[str] = (), is_gradient: bool = False) -> Program:
        """As the engine takes it, from arrays to a list of the outputs that have derivatives."""

        def floats(free: list, held: Any) -> Any:
            return _floats(self.call(free, held))

        call: Callable = floats
        if self.is_pytorch:
            call = pytorch.on_arrays(floats, (self.free, self.held), is_gradient)
        inputs = Inputs(pytorch.as_numpy(self.free), (pytorch.as_numpy(self.held),), names=names)
        return Program(inputs, lambda *arrays: call(*inputs.rebuilt(*arrays)), is_jitted=False)


def as_losses(f: Function, program: Program, rng: np.random.Generator) -> tuple[Function, Function]:
    """A sum of the outputs with random weights, in which each leaf of them counts about equally.

    The second is curved, and has the same gradient here. Its weights move with the outputs, so its
    second derivative also tests how a backward rule depends on its cotangent.
    """
    outputs = list(map(np.asarray, program(program.inputs.point)))
    moved = [np.full_like(y, np.nan) for y in outputs]
    with suppress(Exception):  # outside its domain, a function may raise anything
        moved = list(map(np.asarray, program(nudged(program.inputs.point, NUDGE, rng))))
    reach = list(map(_reach, outputs, moved))
    weights = [
        _array(f, random_like(y, rng) * min(max(reach) / own, 1 / eps_of(y)))
        for y, own in zip(outputs, reach, strict=True)
    ]
    bends = [math.sqrt(y.size) / own / 2 for y, own in zip(outputs, reach, strict=True)]

    def straight(free: list, held: Any) -> Any:
        pairs = zip(_floats(f.call(free, held[0])), held[1], strict=True)
        return sum((weights * y).real.sum() for y, weights in pairs)

    def curved(free: list, held: Any) -> Any:
        terms = zip(_floats(f.call(free, held[0])), *held[1:], bends, strict=True)
        return sum(
            (weights * (y + (y - here) * ((y - here) * bend))).real.sum()
            for y, weights, here, bend in terms
        )

    heres = [_array(f, y) for y in outputs]
    return Function(straight, f.free, (f.held, weights)), Function(
        curved, f.free, (f.held, weights, heres)
    )


def reverse(loss: Function) -> Function:
    """The gradient, by reverse mode."""
    if loss.is_pytorch:
        return loss._replace(call=lambda free, held: pytorch.reverse(loss.call, free, held))
    return loss._replace(call=jax.grad(loss.call))


def forward(loss: Function, rng: np.random.Generator) -> Function:
    """The slope along one random direction, by forward mode."""
    arrays = pytorch.as_numpy(loss.free)
    tangents = [_array(loss, random_like(x, rng) * scale_of(as_vector(x))) for x in arrays]

    def slope(free: list, held: Any) -> Any:
        return _jvp(loss, free, held[0], list(map(_cast, held[1], free)))

    return Function(slope, loss.free, (loss.held, tangents))


def in_coordinates(
    loss: Function, rng: np.random.Generator, is_traceable: bool
) -> tuple[Function, Function]:
    """The loss in terms of a few coordinates for each leaf, and its gradient by forward mode."""
    bases = [_basis(x, rng) for x in pytorch.as_numpy(loss.free)]
    ones = [np.ones(basis.shape[-1], basis.real.dtype) for basis in bases]
    ends = np.cumsum([len(each) for each in ones]).tolist()
    spans = [slice(end - len(each), end) for end, each in zip(ends, ones, strict=True)]
    tangents = TANGENT * np.eye(ends[-1], dtype=np.float32)

    def moved(coordinates: list, held: Any) -> Any:
        inner, start, bases, _ = held
        steps = (basis @ _cast(c - 1, basis) for basis, c in zip(bases, coordinates, strict=True))
        return loss.call([_cast(x + step, x) for x, step in zip(start, steps, strict=True)], inner)

    def gradient(coordinates: list, held: Any) -> list:
        def slope(row: Any) -> Any:
            parts = [_cast(row[span], c) for span, c in zip(spans, coordinates, strict=True)]
            return _jvp(reduced, coordinates, held, parts) / TANGENT

        if is_traceable:
            slopes = jax.lax.map(slope, held[-1])
        else:
            slopes = np.array(pytorch.as_numpy([slope(row) for row in held[-1]]))
        return [slopes[span] for span in spans]

    held = loss.held, loss.free, [_array(loss, basis) for basis in bases], _array(loss, tangents)
    reduced = Function(moved, [_array(loss, each) for each in ones], held)
    return reduced, reduced._replace(call=gradient)


def _jvp(loss: Function, free: list, held: Any, tangents: list) -> Any:
    if loss.is_pytorch:
        return pytorch.forward(loss.call, free, held, tangents)
    return jax.jvp(lambda free: loss.call(free, held), (list(free),), (tangents,))[1]


def _basis(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Directions, along a last axis: a small real leaf's entries, and otherwise random ones."""
    count = min(COORDINATES, len(as_vector(x)))
    basis = random_like(np.broadcast_to(x[..., None], (*x.shape, count)), rng)
    if count == x.size and not np.iscomplexobj(x):
        basis = np.eye(count, dtype=basis.dtype).reshape(basis.shape)
    return basis * scale_of(as_vector(x))


def random_like(y: Any, rng: np.random.Generator) -> np.ndarray:
    """Sizes from ½ to 2, of either sign or any phase. The first is negative: it may be alone."""
    y = np.asarray(y)
    turns = np.append(0.5, rng.random(y.size - 1))
    phases = np.where(turns < 0.5, 1, -1)
    if np.iscomplexobj(y):
        phases = np.exp(2j * np.pi * (turns + OFF_AXIS))
    draws = rng.uniform(0.5, 2, y.size) * phases
    return draws.reshape(y.shape).astype(np.promote_types(y.dtype, np.float32))


def _reach(y: np.ndarray, moved: np.ndarray) -> float:
    """About how far an output goes when the inputs change by their own size."""
    change, size = size_of(as_vector(moved) - as_vector(y)) / NUDGE, size_of(as_vector(y))
    return max(change if np.isfinite(change) else size, size * eps_of(y) ** 0.5) or 1


def _floats(outputs: Any) -> list:
    return [leaf for leaf in jax.tree.leaves(outputs) if has_derivative(leaf)]


def has_derivative(leaf: Any) -> bool:
    """Whether an array, a tensor or a number is of floats, and not empty."""
    if pytorch.is_tensor(leaf):
        return bool(leaf.numel() and (leaf.is_floating_point() or leaf.is_complex()))
    return is_float(leaf)


def _array(f: Function, values: Any) -> Any:
    return pytorch.as_tensor(values, f.free[0]) if f.is_pytorch else jnp.asarray(values)


def _cast(x: Any, like: Any) -> Any:
    return x.to(like.dtype) if pytorch.is_tensor(x) else x.astype(like.dtype)
