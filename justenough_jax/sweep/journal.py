"""A sweep's finished runs in a store: an `.npz` file for each batch, named for what computed it."""

import glob
import io
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend import core

from justenough_jax import devices
from justenough_jax._support import jaxprs, terminal
from justenough_jax._support.computation import fingerprint
from justenough_jax.sweep import provenance
from justenough_jax.sweep.store import Store, Used
from justenough_jax.sweep.workers import Program, Results

_default: ContextVar[tuple[Store, str] | None] = ContextVar("default", default=None)


class Journal(NamedTuple):
    """The names of each program's files begin with its stem."""

    store: Store
    stems: list[str]
    used: Used

    def results(self, program: int) -> dict[str, Results]:
        """Each finished run's results, by its name. A damaged file's runs are not among them."""
        found: dict[str, Results] = {}
        names = self.store.names(f"{glob.escape(self.stems[program])}-*.npz")
        for content in filter(None, map(self.store.read, names)):
            found |= by_run(*unpacked(content))
        return found

    def add(self, program: int, names: Sequence[str], results: Results) -> None:
        name = f"{self.stems[program]}-{secrets.token_hex(6)}.npz"
        self.store.write(name, packed(names, results), self.used)


def packed(runs: Sequence, results: Results) -> bytes:
    """Some runs' names or numbers, and a column of each of their results, as an `.npz` file."""
    np.savez(batch := io.BytesIO(), *results.values(), runs=runs, results=list(results))
    return batch.getvalue()


def unpacked(content: bytes) -> tuple[list, Results]:
    with np.load(io.BytesIO(content)) as batch:
        names = batch["results"].tolist()
        return batch["runs"].tolist(), {name: batch[f"arr_{i}"] for i, name in enumerate(names)}


def by_run(runs: Sequence, results: Results) -> dict[Any, Results]:
    """Each run's own entry in every column of results."""
    return {run: {name: x[i] for name, x in results.items()} for i, run in enumerate(runs)}


def opened(folder: str | PathLike | None, programs: Sequence[Program], data: Any) -> Journal | None:
    """The folder's journal, unless other code, data or versions made it; or else the default."""
    default = _default.get()
    if not (folder or default):
        return None
    if any(map(_calls_python, programs)):
        if folder:
            terminal.note("No run is kept: the trial has a callback, whose code cannot be checked.")
        return None
    shared = {("the key or the data",): fingerprint(data), **provenance.used()}
    prints = [_fingerprint(program, str(shared)) for program in programs]
    if default and not folder:
        return Journal(default[0], [default[1] + each for each in prints], {})
    store = Store(Path(folder or ""), "Give another folder, or delete that one.")
    names = (f"the trial's code {_spelled(each.static)}".strip() for each in programs)
    used = shared | {(name,): each for name, each in zip(names, prints, strict=True)}
    store.check(used)
    return Journal(store, prints, used)


@contextmanager
def kept_in(store: Store, folder: str) -> Iterator[None]:
    """Within this, a sweep that names no checkpoint keeps its runs in this folder of the store."""
    token = _default.set((store, f"{folder}/"))
    try:
        yield
    finally:
        _default.reset(token)


def _spelled(value: Any) -> str:
    """In full, so that no two values are taken for one. A lambda has only its address."""
    if isinstance(value, dict):
        return ",".join(f"{name}={_spelled(each)}" for name, each in value.items())
    name = getattr(value, "__qualname__", "<")
    return (
        repr(value) if "<" in name or hasattr(value, "__self__") else f"{value.__module__}.{name}"
    )


def _calls_python(program: Program) -> bool:
    steps = jaxprs.walk(program.trial.jaxpr)
    return any(step.primitive.name in ("pure_callback", "io_callback") for step, _ in steps)


def _fingerprint(program: Program, context: str) -> str:
    """Of all that the trial computes, and the arrays that it closes over, however deep."""
    equations = [equation for equation, _ in jaxprs.walk(program.trial.jaxpr)]
    parameters = (value for equation in equations for value in equation.params.values())
    inner = [getattr(each, "consts", ()) for each in parameters]
    atoms = (atom for equation in equations for atom in equation.invars)
    literals = [atom.val for atom in atoms if isinstance(atom, core.Literal)]
    return fingerprint((program.constants, inner, literals), context + _text(program))


def _text(program: Program) -> str:
    """An accelerator's program is as wide as its runs are many, so there one run's is taken."""
    if devices.platform() == "cpu":
        return next(iter(program.lowered.values())).as_text()
    jaxpr = program.trial.jaxpr
    constants, inputs = (
        [jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype, weak_type=x.aval.weak_type) for x in own]
        for own in (jaxpr.constvars, jaxpr.invars)
    )
    with devices.apart():
        return jax.jit(partial(jax.core.eval_jaxpr, jaxpr)).lower(constants, *inputs).as_text()
