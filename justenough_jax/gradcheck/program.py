"""One of the user's functions, run at any point, in one precision."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import jax
import numpy as np

from justenough_jax import devices
from justenough_jax._support.errors import InputError
from justenough_jax.gradcheck import interpreter
from justenough_jax.gradcheck.inputs import Inputs, Point, Vector, eps_of, is_array
from justenough_jax.gradcheck.inspection import Inspection, inspect

Flat = Callable[..., Any]  # of the free leaves and the data

SMALL = 10**6  # numbers computed: below this, compiling well takes longer than all the runs
QUICK_COMPILING: dict[str, Any] = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    QUICK_COMPILING["xla_cpu_use_fusion_emitters"] = False


class Program:
    """`flat` on arrays of the user's own types, or `wide` ones of float64.

    A function that `is_jitted` already is not compiled again, so its code serves many checks.
    """

    def __init__(self, inputs: Inputs, flat: Flat, is_jitted: bool, wide: bool = False) -> None:
        self.inputs, self.flat, self.is_jitted, self.wide = inputs, flat, is_jitted, wide
        self._x64 = wide or inputs.has_float64 or jax.config.read("jax_enable_x64")

    @contextmanager
    def settings(self) -> Iterator[None]:
        """JAX's settings for this precision, which are put back afterwards."""
        with jax.enable_x64(self._x64), jax.default_matmul_precision("highest"):
            yield

    def arrays(self, point: Point, jitter: Callable | None = None) -> tuple[list, list]:
        with self.settings():
            free = [self.inputs.free(leaf, vector, self.wide) for leaf, vector in enumerate(point)]
            return free, self.inputs.data(self.wide, jitter)

    def as_written(self, point: Point, jitter: Callable | None = None) -> Any:
        """A plain call, which we neither trace nor compile."""
        with self.settings():
            return self.flat(*self.arrays(point, jitter))

    @cached_property
    def first_call(self) -> Any:
        """What a plain call gives at the user's point."""
        return self.as_written(self.inputs.point)

    def __call__(self, point: Point, jitter: Callable | None = None) -> Any:
        return self.on(*self.arrays(point, jitter))

    def on(self, free: Sequence, data: Sequence) -> Any:
        with self.settings():
            return self._quickest(free, data)

    @cached_property
    def traced(self) -> tuple[Any, Any] | None:
        """Its jaxpr and the shapes of its result. None for NumPy, PyTorch or a Python `if`."""
        try:
            with self.settings():
                trace = jax.make_jaxpr(self._fresh, return_shape=True)
                return trace(*self.arrays(self.inputs.point))
        except Exception:  # code that is not JAX's may refuse a tracer in any way it likes
            return None

    @cached_property
    def inspection(self) -> Inspection | None:
        return self.traced and inspect(self.traced[0].jaxpr, len(self.inputs.point))

    @cached_property
    def work(self) -> int:
        """The numbers that one call computes or, if it cannot be traced, is given."""
        given = jax.tree.leaves((self.inputs.params, self.inputs.args))
        return (
            self.inspection.work if self.inspection else sum(x.size for x in given if is_array(x))
        )

    @cached_property
    def eps(self) -> float:
        """The rounding that it works to, as far as can be seen."""
        if self.inspection:
            return self.inspection.eps
        free, data = self.arrays(self.inputs.point)
        return eps_of(*free, *jax.tree.leaves(self.on(free, data)))

    def rerun(self) -> "Program":
        """The function called again on float64, in which it may take other branches."""
        return Program(self.inputs, self.flat, self.is_jitted, wide=True)

    def reinterpreted(self) -> "Program":
        """The very steps that it takes in the user's types, each carried out in float64."""
        assert self.traced
        jaxpr, shapes = self.traced

        def flat(free: Sequence, data: Sequence) -> Any:
            typed = [
                each.astype(aval.dtype) if aval.dtype in (np.int32, np.uint32) else each
                for each, aval in zip([*free, *data], jaxpr.in_avals, strict=True)
            ]
            outputs = interpreter.in_float64(jaxpr, *typed)
            return jax.tree.unflatten(jax.tree.structure(shapes), outputs)

        return Program(self.inputs, flat, self.is_jitted, wide=True)

    @cached_property
    def _fresh(self) -> Flat:
        """A new function, because JAX would reuse an old trace after the user edits a helper."""
        return lambda *arrays: self.flat(*arrays)

    @cached_property
    def _quickest(self) -> Flat:
        if self.is_jitted or not self.inspection:
            return self.flat
        is_small = self.work < SMALL and devices.platform() == "cpu"
        return jax.jit(self._fresh, compiler_options=QUICK_COMPILING if is_small else None)


class Loss:
    """A program that gives one number, about a point."""

    def __init__(self, program: Program, point: Point) -> None:
        self.program, self.point, self.eps = program, point, program.eps
        self._free, self._data = program.arrays(point)

    def __call__(self, changes: dict[int, Vector]) -> float:
        """The loss, with some leaves moved from the point. Outside its domain it is NaN."""
        program, is_traced = self.program, bool(self.program.traced)
        free = [leaf if is_traced else leaf.copy() for leaf in self._free]
        with program.settings():
            for leaf, vector in changes.items():
                free[leaf] = program.inputs.free(leaf, vector, program.wide, not is_traced)
        try:
            value = program.on(free, self._data)
        except Exception:  # as math.log and np.linalg.cholesky do, each in its own way
            if not changes and self.point is program.inputs.point:
                raise
            return math.nan
        return as_number(value)


def as_number(value: Any) -> float:
    if isinstance(value, tuple | dict):
        raise InputError("The loss must be one real number. If it gives more, pass has_aux=True.")
    if np.size(value) != 1 or np.iscomplexobj(value):
        raise InputError(
            f"The loss must be one real number, not an array {np.shape(value)}. For a function "
            "with any outputs, use check_function."
        )
    return float(np.asarray(value).item())
