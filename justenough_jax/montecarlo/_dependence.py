"""What a trial's program proves of its outcome: which entries the key cannot reach, and which are
always 0 or 1. Outcomes that have agreed so far prove neither.

Where an operation is not understood, all of its results are taken to depend on all its operands.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from justenough_jax._support.computation import Computation

_MOVING = {"broadcast_in_dim", "reshape", "rev", "slice", "split", "squeeze", "transpose"}
_JOINING = {"concatenate", "pad", "select_n", "stack"}
_SUMMING = {"cumsum", "reduce_sum"}
_ENTRYWISE = {
    *("abs", "add", "and", "convert_element_type", "copy", "cos", "div", "eq", "exp", "ge", "gt"),
    *("integer_pow", "le", "log", "lt", "max", "min", "mul", "ne", "neg", "not", "or", "pow"),
    *("sin", "sqrt", "square", "sub", "tanh"),
}
_INDICES = {  # which operands say where
    "select_n": slice(1),
    "gather": slice(1, 2),
    "scatter": slice(1, 2),
    "dynamic_slice": slice(1, None),
    "dynamic_update_slice": slice(2, None),
}


class Known(NamedTuple):
    """`varies` is one Boolean, or one for each entry. If it is False there may be a `value`."""

    varies: Any
    is_binary: bool = False
    value: Any = None


def of_outcome(trial: Computation, constants: list, args: tuple) -> Any:
    """A tree like the outcome, of what is `Known`."""
    given = [Known(True), *map(_fixed, jax.tree.leaves(args))]
    return jax.tree.unflatten(trial.outputs, _followed(trial.jaxpr, constants, given))


def _followed(jaxpr: Any, constants: Sequence, inputs: Sequence[Known]) -> list[Known]:
    known = dict(
        zip((*jaxpr.constvars, *jaxpr.invars), (*map(_fixed, constants), *inputs), strict=True)
    )

    def read(atom: Any) -> Known:
        found = _fixed(atom.val) if isinstance(atom, core.Literal) else known[atom]
        return found._replace(
            is_binary=found.is_binary or getattr(atom.aval, "dtype", 0) == np.dtype(bool)
        )

    for step in jaxpr.eqns:
        known.update(zip(step.outvars, _results(step, list(map(read, step.invars))), strict=True))
    return list(map(read, jaxpr.outvars))


def _fixed(value: Any) -> Known:
    return Known(False, _is_number(value) and value in (0, 1), value)


def _is_number(value: Any) -> bool:
    return np.ndim(value) == 0 and not isinstance(value, jax.Array) and value is not None


def _results(step: Any, operands: list[Known]) -> list[Known]:
    name, count = step.primitive.name, len(step.outvars)
    if name == "jit":
        return _followed(step.params["jaxpr"].jaxpr, step.params["jaxpr"].consts, operands)
    if name == "scan" and step.params["length"] and not step.effects:
        return _scanned(step, operands)
    if step.effects or "callback" in name:  # which may draw numbers of its own
        return [Known(True)] * count
    keeps_binary = name in (*_MOVING, *_JOINING, "convert_element_type", "mul")
    is_binary = keeps_binary and all(each.is_binary for each in operands)
    values = [each.value for each in operands]
    if all(value is not None for value in values) and not any(core.jaxprs_in_params(step.params)):
        return [Known(False, is_binary, value) for value in _bound(step, values)]
    return [Known(varies, is_binary) for varies in _reached(step, operands)]


def _scanned(step: Any, operands: list[Known]) -> list[Known]:
    """Its first step starts from what it was given. By a later one, the key may have spread."""
    body, length = step.params["jaxpr"], step.params["length"]

    def unstacked(outer: Sequence, inner: Sequence) -> int:
        return sum(x.aval.ndim == y.aval.ndim for x, y in zip(outer, inner, strict=True))

    carried = unstacked(step.outvars, body.jaxpr.outvars)
    end = unstacked(step.invars, body.jaxpr.invars)
    fixed, start = operands[: end - carried], operands[end - carried : end]
    sliced = [Known(each.varies is not False) for each in operands[end:]]

    def after(carry: Sequence[Known]) -> list[Known]:
        return _followed(body.jaxpr, body.consts, [*fixed, *carry, *sliced])

    first, reached, before = after(start), [each.varies is not False for each in start], None
    while reached != before:
        later, before = after(list(map(Known, reached))), reached
        reached = [x or y.varies is not False for x, y in zip(before, later, strict=False)]
    is_first = jnp.arange(length) == (length - 1) * step.params["reverse"]

    def stacked(early: Known, late: Known, shape: tuple) -> Known:
        if early.varies is late.varies and not np.ndim(late.varies):
            return Known(late.varies)
        rows = (jnp.broadcast_to(each.varies, shape) for each in (early, late))
        return Known(jnp.where(jnp.expand_dims(is_first, range(1, len(shape))), *rows))

    shapes = [each.aval.shape for each in step.outvars[carried:]]
    return [*map(Known, reached), *map(stacked, first[carried:], later[carried:], shapes)]


def _reached(step: Any, operands: list[Known]) -> list:
    """Which entries of each result the key can reach."""
    name, masks = step.primitive.name, [each.varies for each in operands]
    indices = range(len(operands))[_INDICES.get(name, slice(0))]
    if name in _ENTRYWISE and not all(mask is True for mask in masks):
        reached = reduce(_either, masks)
        for factor in (x.value for x in operands if name == "mul" and x.value is not None):
            if not (_is_number(factor) and factor != 0):
                reached = reached & (jnp.asarray(factor) != 0)
        return [
            jnp.broadcast_to(reached, step.outvars[0].aval.shape) if np.ndim(reached) else reached
        ]
    is_uneven = any(np.ndim(mask) for mask in masks) or (
        name not in (*_MOVING, *_SUMMING)
        and len({id(mask) for i, mask in enumerate(masks) if i not in indices}) > 1
    )
    is_understood = name in (*_MOVING, *_JOINING, *_SUMMING, *_INDICES)
    if is_uneven and is_understood and all(operands[i].value is not None for i in indices):
        stand_ins = [  # the same operation, on 1 for each entry that varies and 0 for the others
            each.value
            if i in indices
            else jnp.broadcast_to(each.varies, x.aval.shape).astype("float32")
            for i, (each, x) in enumerate(zip(operands, step.invars, strict=True))
        ]
        return [result != 0 for result in _bound(step, stand_ins)]
    wholes = (mask.any() if np.ndim(mask) else mask for mask in masks)
    return [reduce(_either, wholes, False)] * len(step.outvars)


def _either(a: Any, b: Any) -> Any:
    """`or`, which traces nothing if it need not."""
    return a if a is True or b is False else b if b is True or a is False else a | b


def _bound(step: Any, values: Sequence) -> list:
    results = step.primitive.bind(*values, **step.params)
    return results if step.primitive.multiple_results else [results]
