"""Read a traced program for whatever would spoil one of the two references."""

import math
import os
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core

from justenough_jax import devices
from justenough_jax._support import jaxprs
from justenough_jax.gradcheck.interpreter import CALLS, RULES, body_of, dtype_of

LOOP_STEPS = 100
_INSIDE_JAX = jax.__path__[0] + os.sep


class Inspection(NamedTuple):
    """What happens to the parameters on their way to the result.

    `eps` is the rounding of the coarsest float that they pass through. `overrides` are the ways in
    which the user, not JAX, has decided what the derivative is. `draws` says whether it draws
    random numbers. `has_solver` says whether they enter a `while` loop. `work` counts the numbers
    computed, if such a loop takes `LOOP_STEPS`.
    """

    eps: float
    overrides: frozenset[str]
    draws: bool
    has_solver: bool
    work: int


def inspect(jaxpr: core.Jaxpr, parameters: int) -> Inspection:
    """Follow the first `parameters` inputs through the program."""
    roundings: set[float] = {devices.epsilon(jnp.float64)}
    overrides: set[str] = set()
    draws, work, has_solver = False, 0, False
    is_reached = dict.fromkeys(jaxpr.invars[:parameters], True)
    for equation, outer in jaxprs.walk(jaxpr):
        name = equation.primitive.name
        inputs = [isinstance(x, core.Var) and is_reached.get(x, False) for x in equation.invars]
        is_reached |= {x: any(inputs) and _is_float(x) for x in equation.outvars}
        for inner in core.jaxprs_in_params(equation.params):
            # In a loop or a branch, suppose that a parameter can reach any of the inputs.
            anywhere = [any(inputs) and _is_float(x) for x in inner.invars]
            is_reached |= zip(inner.invars, inputs if name in CALLS else anywhere, strict=False)
        numbers = sum(getattr(x.aval, "size", 0) for x in equation.outvars)
        work += numbers * math.prod(map(_steps, outer))
        draws |= name == "random_bits"
        if any(inputs):
            roundings.update(devices.epsilon(dtype_of(x)) for x in equation.outvars if _is_float(x))
            overrides.update(_override(equation))
            has_solver |= name == "while"
    return Inspection(max(roundings), frozenset(overrides), draws, has_solver, work)


def users_rule(equation: core.JaxprEqn) -> str:
    """A custom rule's function, as "name at file:line". JAX's own, like `relu`, do not count."""
    if equation.primitive.name not in RULES:
        return ""
    source = body_of(equation).jaxpr.debug_info.func_src_info or "a custom rule"
    return "" if _INSIDE_JAX in source else source


def _steps(equation: core.JaxprEqn) -> int:
    name = equation.primitive.name
    return equation.params["length"] if name == "scan" else LOOP_STEPS if name == "while" else 1


def _is_float(var: Any) -> bool:
    return jnp.issubdtype(dtype_of(var), jnp.inexact)


def _override(equation: Any) -> list[str]:
    name = equation.primitive.name
    if users_rule(equation):
        return [name.removesuffix("_call")]
    if name in ("custom_linear_solve", "linear_call", "stop_gradient"):
        frames = getattr(equation.source_info.traceback, "frames", [])
        calls = pairwise(frames)
        caller = next(
            (outer.file_name for inner, outer in calls if inner.function_name == name), ""
        )
        return [] if caller.startswith(_INSIDE_JAX) else [name]
    return []
