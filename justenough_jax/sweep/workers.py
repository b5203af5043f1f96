"""Compile a trial once for each static setting, and share its runs among the cores or devices.

The compiled program is a loop over as many runs as it is told to take. On a CPU its shapes depend
on the trial alone, so a run is the same arithmetic in any grid, on any number of workers.
"""

import math
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from itertools import starmap
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import devices
from justenough_jax._support import checks, jaxprs
from justenough_jax._support.computation import Computation, traced
from justenough_jax._support.errors import InputError

MOST_STEPS = 1024  # of one call's loop
RESULT_BYTES = 2**22  # for one call, unless one step's results are larger
MOST_AT_ONCE = 1024
CALLBACKS = "pure_callback", "io_callback", "debug_callback", "debug_print"
PATIENCE = 0.2  # seconds: a call that is quicker than this is given more runs next time

Results = dict[str, np.ndarray]
Inputs = tuple[np.ndarray, dict[str, np.ndarray]]  # each run's seed, and its traced settings


class NeedsAValue(InputError):
    """The trial could not take a setting as a traced array."""


class Program(NamedTuple):
    """A trial, lowered for each device. A call takes up to `steps` × `at_once` runs."""

    static: dict[str, Any]
    trial: Computation
    constants: list
    steps: int
    at_once: int
    lowered: dict[jax.Device, jax.stages.Lowered]
    shared: dict[jax.Device, tuple]

    @property
    def result_names(self) -> list[str]:
        return list(self.trial.shapes)


def prepare(
    function: Callable,
    combinations: Sequence[tuple[dict[str, Any], int]],
    key: PRNGKeyArray,
    args: tuple,
    inputs: Inputs,
    at_once: int | None,
) -> list[Program]:
    """Trace each combination, for its number of runs, so that any slip shows before work begins."""

    def placed(constant: Any, device: jax.Device) -> Any:
        """Once, however many programs close over it. The programs keep it, and so its id."""
        if (id(constant), device) not in copies:
            copies[id(constant), device] = jax.device_put(_local(constant), device)
        return copies[id(constant), device]

    def program(static: dict[str, Any], runs: int) -> Program:
        one = jax.tree.map(lambda column: column[0], inputs)
        trial, constants = traced(partial(_one_run, function, static), *given[everyone[0]], one)
        width = _width(trial, runs) if at_once is None else checks.whole_number("at_once", at_once)
        size = width * sum(x.size * x.dtype.itemsize for x in trial.shapes.values())
        steps = min(MOST_STEPS, max(1, RESULT_BYTES // max(size, 1)))
        shared = {x: ([placed(each, x) for each in constants], *given[x]) for x in everyone}
        lowered = {
            x: _many_runs.lower(trial, *shared[x], *_call(inputs, [0], steps, width, x))
            for x in everyone
        }
        return Program(static, trial, constants, steps, width, lowered, shared)

    everyone = jax.local_devices(backend=devices.current().platform)
    copies: dict[tuple[int, jax.Device], Array] = {}
    with devices.apart():
        given = {x: jax.device_put(jax.tree.map(_local, (key, args)), x) for x in everyone}
        programs = list(starmap(program, combinations))
    if any(each.result_names != programs[0].result_names for each in programs):
        raise InputError("The trial must return the same names, in one order, for every setting.")
    return programs


def finished(
    programs: Sequence[Program], missing: Sequence[list[int]], inputs: Inputs
) -> Iterator[tuple[int, list[int], Results]]:
    """Yields a program's number, some of its missing rows, and their results, until the end."""
    everyone, pool, workers = list(programs[0].lowered), devices.thread_pool(), devices.workers()
    idle, lengths = everyone * (workers // len(everyone)), [1] * len(programs)
    waiting = {i: list(rows) for i, rows in enumerate(missing) if rows}
    running: dict[Future, tuple[int, list[int], jax.Device]] = {}
    compiled = {
        (i, x): pool.submit(programs[i].lowered[x].compile) for i in waiting for x in everyone
    }
    try:
        while waiting or running:
            while waiting and idle:
                i, device = min(waiting), idle.pop()
                program = programs[i]
                share = math.ceil(len(waiting[i]) / (workers * program.at_once))
                count = program.at_once * min(lengths[i], program.steps, share)
                rows, waiting[i] = waiting[i][:count], waiting[i][count:]
                waiting = {j: rest for j, rest in waiting.items() if rest}
                with devices.apart():
                    call = _call(inputs, rows, program.steps, program.at_once, device)
                task = pool.submit(_timed, compiled[i, device], *program.shared[device], *call)
                running[task] = i, rows, device
            for task in wait(running, return_when=FIRST_COMPLETED).done:
                (i, rows, device), (results, seconds) = running.pop(task), task.result()
                lengths[i] = math.ceil(len(rows) / programs[i].at_once * PATIENCE / seconds)
                idle.append(device)
                by_run = {x: y.reshape(-1, *y.shape[2:]) for x, y in results.items()}
                yield i, rows, {x: y[: len(rows)].copy() for x, y in by_run.items()}
    finally:
        for task in (*compiled.values(), *running):
            task.cancel()


def runs_at_a_time(program: Program) -> int:
    """How many keep all of this host busy."""
    return devices.workers() * program.at_once


def _local(leaf: Any) -> Any:
    """This host's copy of an array that every host holds."""
    is_shared = isinstance(leaf, jax.Array) and leaf.is_fully_replicated
    return leaf.addressable_data(0) if is_shared else leaf


def _timed(compiled: Future, *arguments: Any) -> tuple[Results, float]:
    function, start = compiled.result(), time.perf_counter()
    return jax.device_get(function(*arguments)), time.perf_counter() - start


def _call(inputs: Inputs, rows: list[int], steps: int, at_once: int, device: jax.Device) -> tuple:
    """These runs' inputs, repeated to fill the program's shape, and how many steps hold them."""
    filled = np.resize(rows, (steps, at_once))
    count = np.int32(math.ceil(len(rows) / at_once))
    return jax.device_put((jax.tree.map(lambda column: column[filled], inputs), count), device)


def _width(trial: Computation, runs: int) -> int:
    """On a CPU, runs are quickest one to a core. An accelerator takes as many as surely fit, in
    equal calls. `vmap` refuses most callbacks, and would mix up what the rest print."""
    steps = jaxprs.walk(trial.jaxpr)
    if devices.platform() == "cpu" or any(step.primitive.name in CALLBACKS for step, _ in steps):
        return 1
    bytes_for_a_run = 4 * sum(jaxprs.array_sizes(trial.jaxpr))
    most = max(1, min(MOST_AT_ONCE, devices.memory_budget() / max(1, bytes_for_a_run)))
    own = math.ceil(runs / devices.workers())
    return math.ceil(own / math.ceil(own / int(most)))


def _one_run(
    function: Callable, static: dict[str, Any], key: PRNGKeyArray, args: tuple, own: tuple
) -> Mapping[str, Array]:
    seed, settings = own
    try:
        results = function(jax.random.fold_in(key, seed), *args, **settings, **static)
    except TypeError as error:
        if not settings or not re.search("[Tt]race|[Cc]oncrete", str(error)):
            raise
        reason = str(error).partition("\n")[0]
        raise NeedsAValue(
            f"If the trial must know {' or '.join(settings)}, make that static. {reason}"
        ) from error
    if (
        not isinstance(results, Mapping)
        or not results
        or not all(isinstance(x, str) for x in results)
    ):
        raise InputError('A trial must return a dict of arrays, such as {"loss": loss}.')
    return OrderedDict((name, _storable(name, value)) for name, value in results.items())


def _storable(name: str, value: Any) -> Array:
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError):
        raise InputError(f"The trial's result {name!r} must be an array or a number.") from None
    is_narrow = jnp.issubdtype(array.dtype, jnp.floating) and array.dtype.itemsize < 4
    return array.astype(jnp.float32) if is_narrow else array


@partial(jax.jit, static_argnums=0)
def _many_runs(
    trial: Computation, constants: list, key: PRNGKeyArray, args: tuple, own: tuple, count: Array
) -> Any:
    steps, at_once = own[0].shape
    one = jax.jit(partial(trial, constants, key, args))  # so that it is traced once

    def results(step: Array | int) -> Any:
        these = jax.tree.map(lambda column: column[step], own)
        if at_once > 1:
            return jax.vmap(one)(these)
        return jax.tree.map(lambda x: x[None], one(jax.tree.map(lambda x: x[0], these)))

    def filled(step: Array, so_far: Any) -> Any:
        return jax.tree.map(lambda rows, row: rows.at[step].set(row), so_far, results(step))

    shapes = jax.eval_shape(partial(results, 0))
    empty = jax.tree.map(lambda x: jnp.zeros((steps, *x.shape), x.dtype), shapes)
    return jax.lax.fori_loop(0, count, filled, empty)
