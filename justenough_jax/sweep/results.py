"""Reading a folder that `reproduce` wrote, in any format. docs/results.md gives the formats."""

from collections.abc import Collection, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from justenough_jax._support import checks, files
from justenough_jax._support.errors import InputError
from justenough_jax.sweep.columns import Columns
from justenough_jax.sweep.runs import NOT_RESULTS, Runs

FORMAT = 2
Stored = dict[str, Any]


class Row(NamedTuple):
    """One run. `seeds` is the experiment's seed and, for a run of a sweep inside it, its own."""

    experiment: str
    folder: str
    seeds: tuple[int, ...]
    settings: dict[str, Any]
    tuned: Sequence[str]
    results: dict[str, Any]
    diverged: bool
    lost: bool

    @property
    def is_inner(self) -> bool:
        return len(self.seeds) > 1


def load(folder: str | PathLike, experiment: str | None = None) -> Runs:
    """The runs in a folder of results, with their metrics, curves and other arrays.

    Where the experiment returned a sweep, the rows are that sweep's runs, each with the metrics and
    arrays of the run that held it. If the folder has several experiments, and you name none, then
    `experiment` is a setting, and a cell is None where its experiment has no such column.
    """
    path = Path(folder)
    rows = rows_of(summary_in(path), path.parent if path.is_file() else path)
    if experiment is not None:
        checks.choice("experiment", experiment, dict.fromkeys(row.experiment for row in rows))
        rows = [row for row in rows if row.experiment == experiment]
    if not rows:
        raise InputError(f"No run in {path} has finished.")
    if len({row.experiment for row in rows}) > 1:
        rows = [x._replace(settings={"experiment": x.experiment, **x.settings}) for x in rows]
    holders = {(row.experiment, row.folder) for row in rows if row.is_inner}
    outer = {x[:2]: x.results for x in rows if not x.is_inner and x[:2] in holders}
    inner = {name for row in rows if row.is_inner for name in row.results}
    rows = [
        row._replace(results=row.results | renamed(outer.get(row[:2], {}), inner, "overall"))
        for row in rows
        if row.is_inner or row[:2] not in holders
    ]
    # Within one seed of the experiment, a sweep's results are as `sweep.run` gave them.
    has_one_seed = len({row.seeds[0] for row in rows if row.is_inner}) == 1
    return as_runs(rows, apart=inner if has_one_seed else ())


def summary_in(folder: Path) -> Stored:
    """A folder's results.json, with the keys that earlier releases did not write."""
    path = folder if folder.is_file() else folder / "results.json"
    if not path.is_file():
        raise InputError(f"There is no results.json in {folder}.")
    summary = files.read_json(path)
    if not {"experiments", "claims", "versions", "device"} <= summary.keys():
        raise InputError(f"{path} was not written by justenough reproduce.")
    if summary.get("format", 1) > FORMAT:
        raise InputError(f"{path} is from a later release. Upgrade justenough_jax to read it.")
    for run in summary["experiments"]:  # format 1 had one run of each, and no metrics
        own: Stored = {"metrics": {}, "sweep": None, "source": {}, "folder": None}
        run.update(own | run)
    return {"errors": [], "complete": True, "used": {}, "releases": {}} | summary


def rows_of(summary: Stored, folder: Path | None = None) -> list[Row]:
    """Every run, and given the `folder` its arrays too. With no metrics, a run's claims serve."""
    claims: dict[tuple, dict[str, Any]] = {}
    for claim in summary["claims"]:
        own = claims.setdefault((claim["experiment"], claim.get("folder")), {})
        own[claim["name"]] = claim["measured"]
    rows: list[Row] = []
    for run in summary["experiments"]:
        metrics = run["metrics"] or claims.get((run["name"], run["folder"]), {})
        arrays = _arrays(folder / run["folder"], run) if folder and run["folder"] else {}
        rows += _finished(run, metrics, arrays)
    if not summary["errors"]:
        return rows
    like = {(row.experiment, *row.settings.items(), row.is_inner): row for row in rows}.values()
    return rows + [row for error in summary["errors"] for row in _raised(error, like)]


def as_runs(rows: Sequence[Row], apart: Collection[str] = ()) -> Runs:
    """The unit is the experiment's seed, but for the results that are to be kept `apart`."""
    settings = list(dict.fromkeys(name for row in rows for name in row.settings))
    tuned = tuple(dict.fromkeys(name for row in rows for name in row.tuned))
    results = [renamed(row.results, {*settings, *NOT_RESULTS}) for row in rows]
    names = dict.fromkeys(name for each in results for name in each)
    has_sweep = any(row.is_inner for row in rows)
    columns: dict[str, Sequence] = {
        "seed": [row.seeds[-1] for row in rows],
        **({"experiment_seed": [row.seeds[0] for row in rows]} if has_sweep else {}),
        **{name: [row.settings.get(name) for row in rows] for name in settings},
        "diverged": [row.diverged for row in rows],
        **{name: [each.get(name) for each in results] for name in names},
    }
    return Runs(
        Columns.of(columns, settings=settings),
        tuple(name for name in settings if name not in tuned),
        np.array([row.lost for row in rows]),
        tuned,
        tuple(name for name in names if has_sweep and name not in apart),
    )


def by_kind(rows: Sequence[Row]) -> dict[tuple[str, bool], list[Row]]:
    """Each experiment's own runs, and apart from them those of the sweeps inside it."""
    kinds: dict[tuple[str, bool], list[Row]] = {}
    for row in rows:
        kinds.setdefault((row.experiment, row.is_inner), []).append(row)
    return kinds


def renamed(results: Stored, taken: Collection[str], word: str = "measured") -> Stored:
    """With a word after any name that is taken."""
    return {f"{name} ({word})" if name in taken else name: x for name, x in results.items()}


def _finished(run: Stored, metrics: Stored, arrays: Stored) -> Iterator[Row]:
    """Where the file does not say whether a null was NaN or infinite, it spoils no other result."""
    settings, sweep, nulls = _settings(run["settings"]), run["sweep"], run.get("nulls", {})
    seed, is_lost = settings.pop("seed"), ["nan"] in nulls.values()
    results = {name: _restored([x], nulls.get(name))[0] for name, x in metrics.items()}
    results |= {x: y for x, y in arrays.items() if not (sweep and x.startswith("runs/"))}
    own = Row(run["name"], run["folder"], (seed,), settings, (), results, False, is_lost)
    if results or not sweep:
        yield own._replace(diverged=None in metrics.values())
    if not sweep:
        return
    nulls = sweep.get("nulls", {})
    columns: Stored = {x: _restored(y, nulls.get(x)) for x, y in sweep["columns"].items()}
    columns |= _curves(arrays, len(columns["seed"]))
    tuned, lost = sweep.get("tuned", ()), _lost(sweep)
    for i, values in enumerate(zip(*columns.values(), strict=True)):
        named = dict(zip(columns, values, strict=True))
        inner = _settings({name: named.pop(name) for name in sweep["settings"]})
        seeds, diverged = (seed, named.pop("seed")), named.pop("diverged")
        yield Row(*own[:2], seeds, settings | inner, tuned, named, diverged, lost[i])


def _lost(sweep: Stored) -> list[bool]:
    """Where the file does not say, a run is lost if it diverged with no null to show for it."""
    if "lost" in sweep:
        return sweep["lost"]
    columns = sweep["columns"]
    rows = zip(*columns.values(), strict=True)
    return [x and None not in row for x, row in zip(columns["diverged"], rows, strict=True)]


def _raised(error: Stored, finished: Collection[Row]) -> list[Row]:
    """A run that raised is lost. So is each setting of the sweep that it would have held."""
    settings, name = _settings(error["settings"]), error["experiment"]
    seed, others = settings.pop("seed"), [row for row in finished if row.experiment == name]
    alike = [row for row in others if settings.items() <= row.settings.items()]
    own = Row(name, error["folder"], (seed,), settings, (), {}, True, True)
    rows = {}
    for row in alike or others:
        inner = {x: None if x in row.tuned else y for x, y in row.settings.items()}
        rows[row.is_inner, *(inner | settings).items()] = own._replace(
            seeds=(seed, *row.seeds[1:]),
            settings=inner | settings,
            results={x: np.nan * y for x, y in row.results.items() if _is_real(y)},
        )
    return list(rows.values()) or [own]


def _is_real(value: Any) -> bool:
    return np.asarray(value).dtype.kind in "biuf"


def _settings(stored: Stored) -> Stored:
    def hashable(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(hashable, value))
        return float(value) if value in ("Infinity", "-Infinity") else value

    return {name: hashable(value) for name, value in stored.items()}


def _restored(column: list, nulls: Sequence[str] | None) -> list:
    """JSON has one null for NaN, infinity and None. `nulls` says which each was, in order."""
    meanings = iter(nulls or ())

    def meant() -> float | None:
        word = next(meanings, "nan")
        return None if word == "None" else float(word)

    return [meant() if x is None else x for x in column]


def _arrays(folder: Path, run: Stored) -> dict[str, np.ndarray]:
    path = folder / "arrays.npz"
    try:
        if not path.exists() and not run.get("has_arrays"):
            return {}
        with path.open("rb") as file, np.load(file) as archive:
            return dict(archive)
    except (OSError, BadZipFile, ValueError, EOFError):
        raise InputError(f"{path} is missing or damaged, and it holds that run's arrays.") from None


def _curves(arrays: Stored, runs: int) -> dict[str, Sequence]:
    """Each is one array, runs/NAME; or, if its shape varies, runs/NAME/0, runs/NAME/1, …"""
    stored = {x.removeprefix("runs/"): y for x, y in arrays.items() if x.startswith("runs/")}
    for name in [x.removesuffix("/0") for x in stored if x.endswith("/0")]:
        parts = [f"{name}/{i}" for i in range(runs)]
        if len({stored[x].shape for x in parts if x in stored}) > 1 and set(parts) <= set(stored):
            stored[name] = list(map(stored.pop, parts))
    return {name: column for name, column in stored.items() if len(column) == runs}
