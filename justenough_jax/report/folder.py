"""A folder of results, as a store. docs/results.md gives its format.

A run's `run.json` is written last, so a run is either whole or is done again.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from justenough_jax._support.errors import InputError
from justenough_jax.sweep.columns import labelled
from justenough_jax.sweep.results import Stored
from justenough_jax.sweep.store import LEDGER, Store, hashed

OWN = "results.json", "runs.csv", "report.html", "runs", "summaries", LEDGER
ADVICE = "Start afresh, without --resume: what is there will be kept."


class Job(NamedTuple):
    """One run that is to be done, with the values `given` to its `Config`, and all its settings."""

    name: str
    given: dict[str, Any]
    settings: dict[str, Any]

    @property
    def stored_settings(self) -> Stored:
        """As strict JSON holds them, in which infinity must be text."""
        return json.loads(json.dumps(self.settings), parse_constant=str)

    @property
    def folder(self) -> str:
        return f"runs/{self.name}-{hashed(json.dumps(self.settings, sort_keys=True).encode())[:10]}"


def opened(out: Path, resume: bool) -> tuple[Store, Path | None]:
    """The folder, ready. Unless it is resumed, what it held is moved to the path returned."""
    store, present = Store(out, ADVICE), [name for name in OWN if (out / name).exists()]
    if LEDGER not in present and {"runs", "summaries"} & set(present):
        if not store.names("runs/*/run.json") + store.names("runs/*/error.txt"):
            raise InputError(
                f"{out} has a runs or summaries folder that is not ours. Give another --out."
            )
        present += store.names("plan.json")  # which stood for the ledger in an earlier release
    if resume and present and LEDGER not in present:
        raise store.refusal("nothing there says what code made them")
    if resume or not present:
        return store, None
    store.earlier.mkdir(parents=True)
    for name in present:
        (out / name).rename(store.earlier / name)
    return Store(out, ADVICE), out / store.earlier.relative_to(store.folder)


def finished(store: Store, jobs: Sequence[Job]) -> dict[str, Stored]:
    """The runs that the store holds, by folder. The jobs may add to them, and change none."""
    runs = list(map(json.loads, filter(None, map(store.read, store.names("runs/*/run.json")))))
    wanted = {job.folder for job in jobs}
    for run in (run for run in runs if run["folder"] not in wanted):
        name, before = run["name"], run["settings"]
        rivals = [job.stored_settings for job in jobs if job.name == name]
        if not rivals:
            raise store.refusal(f"they are of {name} too, which is not asked for now")
        odd = min(({x: y for x, y in before.items() if now.get(x) != y} for now in rivals), key=len)
        raise store.refusal(f"{name} was run with {labelled(odd) or 'fewer settings'}")
    return {run["folder"]: run for run in runs}


def source_copy(experiment: str, name: str) -> str:
    """Where the copy of one of its Python files is kept."""
    parts = (part for part in Path(name).parts[bool(Path(name).anchor) :] if part != "..")
    return Path("runs", "source", experiment, *parts).as_posix()


def used_by_experiment(store: Store) -> Mapping[str, Stored]:
    """The hash of each file of `code` and of `data`, as the ledger has them."""
    used: dict[str, Stored] = {}
    for key, digest in store.used.items():
        if digest and len(key) == 3 and key[1] != "source":
            own = used.setdefault(key[0], {"code": {}, "data": {}})
            own["code" if key[1] == "code" else "data"][key[2]] = digest
    return used


def discard_if_repeated(aside: Path, new: Store) -> bool:
    """Earlier results need not be kept if nobody has touched them, and the new ones are equal."""
    old = Store(aside)
    names = [x for x in old.names("**/*") if x != LEDGER and not (aside / x).is_dir()]

    def content(store: Store, name: str) -> Any:
        """Without the times, which the page and results.json only repeat."""
        if (stored := store.read(name)) is None or not name.endswith("/run.json"):
            return stored and (name in ("results.json", "report.html") or stored)
        return json.loads(stored) | {"compile_seconds": 0, "run_seconds": 0}

    has_link = any(path.is_symlink() for path in aside.rglob("*"))
    if has_link or not all((was := content(old, x)) and was == content(new, x) for x in names):
        return False
    shutil.rmtree(aside)
    if not any(aside.parent.iterdir()):
        aside.parent.rmdir()
    return True
