"""What a user's function computes now, as a key for compiled code.

`jax.jit` knows a function by its identity, so it misses a change in a global or an attribute that
the function reads. Where the user never asked for `jit`, that would be a wrong answer. So the
function is traced at every call, and code is reused if the trace is the same, step for step.
"""

import hashlib
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import jax
import numpy as np
from jax.extend import core

from justenough_jax._support.checks import is_key

# The parameters in which `custom_jvp` and `custom_vjp` keep their rules, as new objects each time.
RULES = frozenset({"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"})
_steps_of: WeakKeyDictionary = WeakKeyDictionary()  # so that a jitted function's are listed once


@dataclass(frozen=True)
class Computation:
    """A traced function, to be a static argument of `jit`. Equal ones compute the same."""

    steps: Hashable
    inputs: Any
    outputs: Any
    jaxpr: Any = field(compare=False)

    @property
    def shapes(self) -> Any:
        """A tree like the result, of each array's shape and type."""
        return jax.tree.unflatten(self.outputs, [each.aval for each in self.jaxpr.outvars])

    def __call__(self, constants: list, *args: Any) -> Any:
        """The function's result, given the arrays that it closed over and its arguments."""
        results = jax.core.eval_jaxpr(self.jaxpr, constants, *jax.tree.leaves(args))
        return jax.tree.unflatten(self.outputs, results)


def traced(function: Callable, *args: Any, has_rules: bool = False) -> tuple[Computation, list]:
    """The function on arguments like these, and the arrays that it closes over.

    Those stay outside the computation, so new data need no compiling. A custom derivative is
    Python that has not yet run: with `has_rules`, a function that holds one equals no other.
    """
    program, shapes = jax.make_jaxpr(lambda *x: function(*x), return_shape=True)(*args)
    steps = _steps(program.jaxpr, frozenset() if has_rules else RULES)
    inputs, outputs = jax.tree.structure(args), jax.tree.structure(shapes)
    return Computation(steps, inputs, outputs, program.jaxpr), list(program.consts)


def fingerprint(arrays: Any, text: str = "") -> str:
    """A hash of the text, and of every array's type and bits."""
    digest = hashlib.sha256(text.encode())
    for leaf in jax.tree.leaves(arrays):
        array = np.asarray(jax.device_get(jax.random.key_data(leaf) if is_key(leaf) else leaf))
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


def _steps(jaxpr: Any, ignored: frozenset[str]) -> Hashable:
    """The types of the inputs, each operation with its operands, and the outputs."""
    inputs = (*jaxpr.constvars, *jaxpr.invars)
    made = (variable for equation in jaxpr.eqns for variable in equation.outvars)
    numbers = {variable: i for i, variable in enumerate((*inputs, *made))}

    def operand(atom: Any) -> Hashable:
        if isinstance(atom, core.Literal):  # by its bits, for −0 equals 0 and NaN does not itself
            return atom.aval, np.asarray(atom.val).tobytes()
        return numbers[atom]

    def step(equation: Any) -> Hashable:
        parameters = (
            (name, _parameter(value, ignored))
            for name, value in equation.params.items()
            if name not in ignored
        )
        return equation.primitive, equation.ctx, *parameters, *map(operand, equation.invars)

    return *(x.aval for x in inputs), *map(step, jaxpr.eqns), *map(operand, jaxpr.outvars)


def _parameter(value: Any, ignored: frozenset[str]) -> Hashable:
    """A loop, a branch or a call holds programs of its own."""
    if isinstance(value, tuple):
        return tuple(_parameter(each, ignored) for each in value)
    if not isinstance(value, core.Jaxpr | core.ClosedJaxpr):
        return repr(value) if isinstance(value, float) else value
    known = _steps_of.setdefault(value, {})
    if ignored not in known:
        steps = _steps(getattr(value, "jaxpr", value), ignored)
        known[ignored] = steps, fingerprint(getattr(value, "consts", ()))
    return known[ignored]
