"""Sharing a run's chunks among a CPU's cores, since a compiled loop uses only one of them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from justenough_jax import devices
from justenough_jax.montecarlo._chunks import Simulation, Span, run_chunk

FEWEST_CHUNKS_FOR_A_CORE = 8


def spans(whole: Span) -> list[Span]:
    """One for each core, if there is enough to do."""
    each = max(-(-whole.stop // devices.cores()), FEWEST_CHUNKS_FOR_A_CORE)
    firsts = range(0, whole.stop, each)
    return [whole._replace(first=first, stop=min(first + each, whole.stop)) for first in firsts]


def over_spans(in_trace: Callable, alone: Callable, whole: Span, *arguments: Any) -> list:
    """What a compiled function gives for the arguments, and lastly each core's span.

    Under a trace there is one, and it is static: only a loop of known length can be differentiated.
    """
    if devices.is_tracing():
        return [in_trace(*arguments, whole)]
    as_arrays = [Span(*np.array(span, np.uint32)) for span in spans(whole)]
    return devices.map_on_cores(partial(alone, *arguments), as_arrays)


def alone(function: Callable, *static: int) -> Callable:
    """`jit`, with options that may be given only outside any trace."""
    return jax.jit(function, static_argnums=static, compiler_options=devices.WIDE_VECTORS)


def outcomes(
    simulation: Simulation, key: PRNGKeyArray, data: tuple, whole: Span, trials: int
) -> Any:
    """Every trial's, along a new first axis."""
    each = spans(whole)
    run = _outcomes_in_trace if devices.is_tracing() else _outcomes_alone
    parts = devices.map_on_cores(
        partial(run, simulation, key, data, each[0].stop), (span.first for span in each)
    )
    return _in_one_array(parts, trials)


def _outcomes(
    simulation: Simulation, key: PRNGKeyArray, data: tuple, chunks: int, first: Any
) -> Any:
    numbers = jnp.uint32(first) + jnp.arange(chunks, dtype=jnp.uint32)
    return jax.lax.map(partial(run_chunk, simulation, key, data), numbers)


_outcomes_in_trace = jax.jit(_outcomes, static_argnums=(0, 3))
_outcomes_alone = alone(_outcomes, 0, 3)


@partial(jax.jit, static_argnums=1)
def _in_one_array(parts: list, trials: int) -> Any:
    return jax.tree.map(lambda *each: jax.lax.collapse(jnp.concat(each), 0, 2)[:trials], *parts)
