"""Run a traced program one equation at a time, through `jax.extend`, changing what each does."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

Step = Callable[[core.JaxprEqn, list], Sequence]

RULES = {"custom_jvp_call", "custom_vjp_call"}
CALLS = {"jit", "closed_call", "remat2", *RULES}
# These mean something else in another type, or hand their inputs to code that we cannot read.
OPAQUE = ("bitcast_convert_type", "nextafter", "pallas_call", "shard_map", "ffi_call", "callback")


def run(program: Any, inputs: Sequence, step: Step) -> list:
    """The outputs of a jaxpr, open or closed, with `step` in place of each equation."""
    jaxpr = getattr(program, "jaxpr", program)
    known = [*getattr(program, "consts", ()), *inputs]
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], known, strict=True))

    def read(atom: Any) -> Any:
        is_literal = isinstance(atom, core.Literal)
        return np.asarray(atom.val, dtype_of(atom)) if is_literal else values[atom]

    for equation in jaxpr.eqns:
        outputs = step(equation, list(map(read, equation.invars)))
        values.update(zip(equation.outvars, outputs, strict=True))
    return list(map(read, jaxpr.outvars))


def apply(equation: core.JaxprEqn, inputs: Sequence, **changes: Any) -> list:
    """One equation as it stands, with its custom rule if it has one."""
    primitive = equation.primitive
    outputs = primitive.bind(*inputs, **primitive.get_bind_params({**equation.params, **changes}))
    return list(outputs) if primitive.multiple_results else [outputs]


def body_of(call: core.JaxprEqn) -> Any:
    """What one of the `CALLS` computes. For a custom rule, that is the function itself."""
    (body,) = (value for value in call.params.values() if _is_program(value))
    return body


def with_bodies(equation: core.JaxprEqn, body: Callable, dtype: Callable) -> dict[str, Any]:
    """Parameters in which each inner program, such as a loop's, is `body(program, *inputs)`."""

    def retraced(program: Any) -> Any:
        variables = getattr(program, "jaxpr", program).invars
        shapes = [jax.ShapeDtypeStruct(x.aval.shape, dtype(x.aval.dtype)) for x in variables]
        traced = jax.make_jaxpr(partial(body, program))(*shapes)
        return traced if isinstance(program, core.ClosedJaxpr) else traced.jaxpr

    return {
        name: jax.tree.map(retraced, value)
        for name, value in equation.params.items()
        if any(map(_is_program, jax.tree.leaves(value)))
    }


def in_float64(program: Any, *inputs: Any) -> list:
    """The same program, with the same random draws, but with no float narrower than 64 bits.

    Only what is `OPAQUE` keeps its own types.
    """
    return list(map(_widened, run(program, inputs, _wide_step)))


def dtype_of(atom: Any) -> Any:
    """A variable's dtype. A token has none, and counts as an integer."""
    return getattr(atom.aval, "dtype", int)


def _wide_step(equation: core.JaxprEqn, inputs: list) -> Sequence:
    name = equation.primitive.name
    if name.endswith(OPAQUE):
        narrow = zip(inputs, map(dtype_of, equation.invars), strict=True)
        return apply(
            equation, [x.astype(dtype) if _is_inexact(dtype) else x for x, dtype in narrow]
        )
    inputs = list(map(_widened, inputs))
    if name in CALLS:
        return _compiled_in_float64(body_of(equation))(*inputs)
    if name == "reduce_precision":
        return inputs
    dtypes = {
        key: _wide(value) for key, value in equation.params.items() if isinstance(value, np.dtype)
    }
    return apply(equation, inputs, **dtypes, **with_bodies(equation, in_float64, _wide))


@lru_cache(maxsize=256)
def _compiled_in_float64(program: Any) -> Callable:
    return jax.jit(partial(in_float64, program))


def _widened(value: Any) -> Any:
    dtype = getattr(value, "dtype", int)
    return jnp.asarray(value).astype(_wide(dtype)) if _wide(dtype) != dtype else value


def _wide(dtype: Any) -> Any:
    if not _is_inexact(dtype):
        return dtype
    return np.dtype(np.complex128 if jnp.issubdtype(dtype, jnp.complexfloating) else np.float64)


def _is_inexact(dtype: Any) -> bool:
    return jnp.issubdtype(dtype, jnp.inexact)


def _is_program(value: Any) -> bool:
    return isinstance(value, core.ClosedJaxpr | core.Jaxpr)
