"""Read a traced program for whatever would spoil one of the two references."""

import os
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core

from justenough_jax import devices
from justenough_jax.gradcheck.interpreter import CALLS, RULES, body_of, dtype_of

_INSIDE_JAX = jax.__path__[0] + os.sep


class Inspection(NamedTuple):
    """What happens to the parameters on their way to the result.

    `eps` is the rounding of the coarsest float that they pass through. `overrides` are the ways in
    which the user, not JAX, has decided what the derivative is. `draws` gives the width in bits of
    each random draw. `has_solver` says whether they enter a `while` loop. `work` counts the numbers
    computed, if such a loop takes 100 steps.
    """

    eps: float
    overrides: frozenset[str]
    draws: tuple[int, ...]
    has_solver: bool
    work: int


def inspect(jaxpr: core.Jaxpr, parameters: int) -> Inspection:
    """Follow the first `parameters` inputs through the program."""
    roundings: set[float] = {devices.epsilon(jnp.float64)}
    overrides: set[str] = set()
    entered: set[str] = set()
    draws: list[int] = []
    work: list[int] = []

    def follow(jaxpr: core.Jaxpr, sources: list[bool], repeats: int) -> None:
        reached = {var for var, is_source in zip(jaxpr.invars, sources, strict=False) if is_source}
        for equation in jaxpr.eqns:
            name = equation.primitive.name
            inputs = [isinstance(var, core.Var) and var in reached for var in equation.invars]
            work.extend(repeats * getattr(var.aval, "size", 0) for var in equation.outvars)
            steps = equation.params["length"] if name == "scan" else 100 if name == "while" else 1
            if name == "random_bits":
                draws.append(equation.params["bit_width"])
            if any(inputs):
                floats = [var for var in equation.outvars if _is_float(var)]
                reached.update(floats)
                roundings.update(devices.epsilon(dtype_of(var)) for var in floats)
                overrides.update(_override(equation))
                entered.add(name)
            for inner in core.jaxprs_in_params(equation.params):
                # In a loop or a branch, suppose that a parameter can reach any of the inputs.
                anywhere = [any(inputs) and _is_float(var) for var in inner.invars]
                follow(inner, inputs if name in CALLS else anywhere, repeats * steps)

    follow(jaxpr, [True] * parameters, 1)
    return Inspection(
        max(roundings),
        frozenset(overrides),
        tuple(draws),
        "while" in entered,
        sum(work),
    )


def users_rule(equation: core.JaxprEqn) -> str:
    """A custom rule's function, as "name at file:line". JAX's own, like `relu`, do not count."""
    if equation.primitive.name not in RULES:
        return ""
    source = body_of(equation).jaxpr.debug_info.func_src_info or "a custom rule"
    return "" if _INSIDE_JAX in source else source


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
