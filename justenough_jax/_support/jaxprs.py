"""Reading a traced program."""

from collections.abc import Iterator
from typing import Any

from jax.extend.core import JaxprEqn, jaxprs_in_params


def walk(jaxpr: Any, outer: tuple[JaxprEqn, ...] = ()) -> Iterator[tuple[JaxprEqn, tuple]]:
    """Every equation in order, however deep, with the calls, loops and branches that hold it."""
    for equation in jaxpr.eqns:
        yield equation, outer
        for inner in jaxprs_in_params(equation.params):
            yield from walk(inner, (*outer, equation))


def array_sizes(jaxpr: Any) -> list[int]:
    """The number of entries in each array that the program makes or returns."""
    made = (variable for equation, _ in walk(jaxpr) for variable in equation.outvars)
    return [getattr(variable.aval, "size", 0) for variable in (*made, *jaxpr.outvars)]
