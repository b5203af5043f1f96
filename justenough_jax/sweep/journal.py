"""A sweep's finished runs on disk, so that it can be resumed.

The folder holds `sweep.json`, which says what was run, and an `.npz` file for each batch of runs.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import jax
import numpy as np
from jax.extend import core

from justenough_jax._support import files, jaxprs
from justenough_jax._support.errors import InputError
from justenough_jax.sweep import provenance
from justenough_jax.sweep.columns import short
from justenough_jax.sweep.workers import Program, Results

_folders: ContextVar[Iterator[Path] | None] = ContextVar("folders", default=None)


class Journal(NamedTuple):
    """`prints` has each program's fingerprint. With no folder, nothing is kept."""

    folder: Path | None
    prints: list[str]

    def results(self, program: int, names: Sequence[str]) -> list[Any]:
        """Each of these runs' results, or None if it is still to do."""
        by_run: dict[str, Results] = {}
        for path in self.folder.glob(f"{self.prints[program]}-*.npz") if self.folder else ():
            try:
                with np.load(path) as batch:
                    runs, results = batch["runs"].tolist(), batch["results"].tolist()
                    columns = {name: batch[f"arr_{i}"] for i, name in enumerate(results)}
            except (BadZipFile, ValueError, KeyError, EOFError):  # damaged, so those run again
                continue
            by_run |= {run: {x: y[i] for x, y in columns.items()} for i, run in enumerate(runs)}
        return list(map(by_run.get, names))

    def add(self, program: int, names: Sequence[str], results: Results) -> None:
        if self.folder:
            path = self.folder / f"{self.prints[program]}-{secrets.token_hex(6)}.npz"
            with files.replacing(path) as scratch, scratch.open("wb") as file:
                np.savez(file, *results.values(), runs=names, results=list(results))


def opened(folder: str | PathLike | None, programs: Sequence[Program], inputs: Any) -> Journal:
    """The folder's journal, unless other code, data or versions made it."""
    folder = folder or next(_folders.get() or iter(()), None)
    if not folder:
        return Journal(None, [])
    path = Path(folder, "sweep.json")
    prints = [_fingerprint(program) for program in programs]
    names = [short([f"{x}={short(y)}" for x, y in each.static.items()]) for each in programs]
    now = {
        "the key or the data": _digest(jax.tree.leaves(inputs)),
        **provenance.versions(),
        "the device": provenance.device_kind(),
        **{f"the trial's code {name}".strip(): prints[i] for i, name in enumerate(names)},
    }
    before = files.read_json(path) if path.exists() else {}
    if changed := [name for name in now if before.get(name, now[name]) != now[name]]:
        raise InputError(
            f"The runs in {folder} cannot be resumed, because {changed[0]} has changed. Give "
            "another folder, or delete that one."
        )
    files.write(path, json.dumps(before | now, indent=1))
    return Journal(Path(folder), prints)


@contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Within this, each sweep that names no checkpoint gets a numbered one in this folder."""
    token = _folders.set(folder / str(number) for number in count(1))
    try:
        yield
    finally:
        _folders.reset(token)


def _fingerprint(program: Program) -> str:
    """Of all that the trial computes, and the arrays that it closes over."""
    text = next(iter(program.lowered.values())).as_text()
    return _digest(_constants(program.jaxpr), text)


def _constants(program: Any) -> list[Any]:
    """JAX 0.12 passes these to the lowered program, so they are not in its text."""
    equations = [equation for equation, _ in jaxprs.walk(program.jaxpr)]
    inner = [each for equation in equations for each in core.jaxprs_in_params(equation.params)]
    atoms = [atom for equation in equations for atom in equation.invars]
    atoms += [atom for each in (program.jaxpr, *inner) for atom in each.outvars]
    closed_over = [array for each in (program, *inner) for array in getattr(each, "consts", ())]
    return closed_over + [atom.val for atom in atoms if isinstance(atom, core.Literal)]


def _digest(arrays: Iterable[Any], text: str = "") -> str:
    digest = hashlib.sha256(text.encode())
    for array in arrays:
        is_key = jax.dtypes.issubdtype(jax.typeof(array).dtype, jax.dtypes.prng_key)
        digest.update(np.asarray(jax.random.key_data(array) if is_key else array).tobytes())
    return digest.hexdigest()[:16]
