"""Stored results as one row for each run, for `runs.csv`, the summaries and `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from justenough_jax.report.experiment import Table
from justenough_jax.report.store import Stored
from justenough_jax.sweep import Columns, Runs
from justenough_jax.sweep.columns import short, write_csv


class Row(NamedTuple):
    """`seeds` is the experiment's seed and, for a run of a sweep inside it, that run's own.

    A metric that was NaN or infinite is None.
    """

    experiment: str
    seeds: tuple[int, ...]
    settings: dict[str, Any]
    metrics: dict[str, Any]
    diverged: bool


def rows_of(summary: Stored) -> list[Row]:
    """An experiment that gives no metrics has the measured values of its claims in their place."""
    claims: dict[tuple, dict[str, Any]] = {}
    for claim in summary["claims"]:
        own = claims.setdefault((claim["experiment"], claim.get("folder")), {})
        own[claim["name"]] = claim["measured"]
    rows = []
    for run in summary["experiments"]:
        settings: Stored = {
            x: tuple(y) if isinstance(y, list) else y for x, y in run["settings"].items()
        }
        seed, name = settings.pop("seed"), run["name"]
        metrics = run["metrics"] or claims.get((name, run["folder"]), {})
        if metrics or not run["sweep"]:
            rows.append(Row(name, (seed,), settings, metrics, None in metrics.values()))
        columns = run["sweep"]["columns"] if run["sweep"] else {}
        for values in zip(*columns.values(), strict=True):
            named = dict(zip(columns, values, strict=True))
            inner = {each: named.pop(each) for each in run["sweep"]["settings"]}
            seeds, diverged = (seed, named.pop("seed")), named.pop("diverged")
            rows.append(Row(name, seeds, settings | inner, named, diverged))
    return rows


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    """A cell is empty where its row has no such setting or metric."""
    settings = list(dict.fromkeys(name for row in rows for name in row.settings))
    metrics = list(dict.fromkeys(name for row in rows for name in row.metrics))
    has_sweep = any(len(row.seeds) > 1 for row in rows)
    header = ["experiment", "seed", *["experiment_seed"] * has_sweep, *settings, "diverged"]
    header += [f"{name} (measured)" if name in header else name for name in metrics]

    def cells(row: Row) -> list:
        measured = {name: np.nan if x is None else x for name, x in row.metrics.items()}
        seeds = row.seeds[-1], *row.seeds[:has_sweep]
        return [
            row.experiment,
            *seeds,
            *map(row.settings.get, settings),
            row.diverged,
            *map(measured.get, metrics),
        ]

    write_csv(path, header, map(cells, rows))


def varying(rows: Sequence[Row]) -> list[str]:
    """The settings that have more than one value among these rows."""
    names = dict.fromkeys(name for row in rows for name in row.settings)
    return [name for name in names if len({row.settings.get(name) for row in rows}) > 1]


def by_metric(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """For each numeric metric, the rows that have it."""
    grouped: dict[str, list[Row]] = {}
    for row in rows:
        for name, value in row.metrics.items():
            if not isinstance(value, str):
                grouped.setdefault(name, []).append(row)
    return grouped


def as_runs(rows: Sequence[Row], metric: str) -> Runs:
    """One metric of one experiment, as a sweep would have given it."""
    settings: dict[str, list] = {
        name: [row.settings.get(name) for row in rows] for name in varying(rows)
    }
    own: dict[str, list] = {
        "seed": [row.seeds for row in rows],
        "diverged": [row.diverged for row in rows],
        f"{metric} " if metric in (*settings, "seed", "diverged") else metric: [
            value_of(row, metric) for row in rows
        ],
    }
    return Runs(Columns.of(own | settings), tuple(settings))


def value_of(row: Row, metric: str) -> float:
    return np.nan if row.diverged or row.metrics[metric] is None else float(row.metrics[metric])


def summarised(rows: Sequence[Row]) -> Table:
    """Each metric of one experiment, for each setting."""
    names, parts = varying(rows), ("seeds", "diverged", "mean", "low", "high")
    body = []
    for metric, having in by_metric(rows).items():
        runs = as_runs(having, metric)
        summary = runs.summary(runs.results[0])
        for i, members in enumerate(runs.groups().values()):
            settings = (
                short(x) if isinstance(x, tuple) else x
                for x in map(having[members[0]].settings.get, names)
            )
            body.append([metric, *settings, *(summary[part][i].item() for part in parts)])
    return Table("The mean over seeds, and its 95% interval", ["metric", *names, *parts], body)
