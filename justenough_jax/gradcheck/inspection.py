"""Read a traced loss for whatever would spoil one of the two references."""

import os
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core

_INSIDE_JAX = jax.__path__[0] + os.sep
_SAME_INPUTS = {"jit", "pjit", "closed_call", "remat2", "custom_jvp_call", "custom_vjp_call"}


class Inspection(NamedTuple):
    """What happens to the parameters on their way to the loss.

    `eps` is the rounding of the coarsest float that they pass through. `overrides` are the places
    where the user, not JAX, has decided what the derivative is. `draws` gives the width in bits of
    each random draw.
    """

    eps: float
    overrides: frozenset[str]
    draws: tuple[int, ...]


def inspect(jaxpr: core.Jaxpr, parameters: int) -> Inspection:
    """Follow the first `parameters` inputs through the program."""
    roundings: set[float] = {float(jnp.finfo(jnp.float64).eps)}
    overrides: set[str] = set()
    draws: list[int] = []

    def follow(jaxpr: core.Jaxpr, sources: list[bool]) -> None:
        reached = {var for var, is_source in zip(jaxpr.invars, sources, strict=False) if is_source}
        for equation in jaxpr.eqns:
            inputs = [isinstance(var, core.Var) and var in reached for var in equation.invars]
            if equation.primitive.name == "random_bits":
                draws.append(equation.params["bit_width"])
            if any(inputs):
                floats = [var for var in equation.outvars if _is_float(var)]
                reached.update(floats)
                roundings.update(float(jnp.finfo(_dtype(var)).eps) for var in floats)
                overrides.update(_override(equation))
            for inner in core.jaxprs_in_params(equation.params):
                # In a loop or a branch, suppose that a parameter can reach any of the inputs.
                anywhere = [any(inputs) and _is_float(var) for var in inner.invars]
                follow(inner, inputs if equation.primitive.name in _SAME_INPUTS else anywhere)

    follow(jaxpr, [True] * parameters)
    return Inspection(max(roundings), frozenset(overrides), tuple(draws))


def _dtype(var: Any) -> Any:
    return getattr(var.aval, "dtype", int)


def _is_float(var: Any) -> bool:
    return jnp.issubdtype(_dtype(var), jnp.inexact)


def _override(equation: Any) -> list[str]:
    """JAX's own rules, such as those inside `relu` and `logsumexp`, do not count."""
    name = equation.primitive.name
    if name in ("custom_vjp_call", "custom_jvp_call"):
        source = equation.params["call_jaxpr"].jaxpr.debug_info.func_src_info or ""
        return [] if _INSIDE_JAX in source else [name.removesuffix("_call")]
    if name == "stop_gradient":
        frames = getattr(equation.source_info.traceback, "frames", [])
        calls = pairwise(frames)
        caller = next(
            (outer.file_name for inner, outer in calls if inner.function_name == name), ""
        )
        return [] if caller.startswith(_INSIDE_JAX) else [name]
    return []
