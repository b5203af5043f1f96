"""A sweep's finished runs on disk, so that it can be resumed.

The folder holds `sweep.json`, which says what was run, and an `.npz` file for each batch of runs.
"""

import hashlib
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import jax
import numpy as np

from justenough_jax._support import files, provenance
from justenough_jax._support.errors import InputError
from justenough_jax.sweep.columns import short
from justenough_jax.sweep.workers import Program, Results

_folders: ContextVar[Iterator[Path] | None] = ContextVar("folders", default=None)


class Journal(NamedTuple):
    """`prints` has each program's fingerprint. With no folder, nothing is kept."""

    folder: Path | None
    prints: list[str]

    def results(self, program: int, names: Sequence[str]) -> list[Any]:
        """Each of these runs' results, or None if it is still to do."""
        found: dict[str, Results] = {}
        for path in self.folder.glob(f"{self.prints[program]}-*.npz") if self.folder else ():
            try:
                with np.load(path) as batch:
                    runs, results = batch["runs"].tolist(), batch["results"].tolist()
                    columns = {name: batch[f"arr_{i}"] for i, name in enumerate(results)}
            except (BadZipFile, ValueError, KeyError, EOFError):  # damaged, so those run again
                continue
            found |= {run: {x: y[i] for x, y in columns.items()} for i, run in enumerate(runs)}
        return list(map(found.get, names))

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
    path, data = Path(folder, "sweep.json"), hashlib.sha256()
    for leaf in jax.tree.leaves(inputs):
        is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
        data.update(np.asarray(jax.random.key_data(leaf) if is_key else leaf).tobytes())
    prints = [_fingerprint(program) for program in programs]
    names = [short([f"{x}={short(y)}" for x, y in each.static.items()]) for each in programs]
    now = {
        "the key or the data": data.hexdigest(),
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
    """Of the lowered program, which holds all that the trial computes and closes over."""
    lowered = next(iter(program.lowered.values()))
    return hashlib.sha256(lowered.as_text().encode()).hexdigest()[:16]
