"""The audit: a table in, and out a summary that quotes none of its cells."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import partition, population
from justenough_jax.anonymity.partition import Codes
from justenough_jax.audit import causes, coarsening, search
from justenough_jax.audit.attributes import Attribute
from justenough_jax.data import sources
from justenough_jax.data.layout import Hints
from justenough_jax.data.table import Column, DataTable, listing

MOST_QUASI = 60


class Audit(NamedTuple):
    """`summary` can be shown to anyone. The rest is about single rows, and cannot.

    `released` are the columns to publish, and `kept` the rows.
    """

    summary: dict[str, Any]
    table: DataTable
    group_sizes: Codes
    released: list[Attribute]
    kept: np.ndarray

    @property
    def risks(self) -> np.ndarray:
        """Each row's chance of being picked by someone who knows its quasi-identifiers."""
        return 1 / self.group_sizes


def audit(
    data: Any,
    quasi: Sequence[str] = (),
    *,
    sensitive: str | None = None,
    order: Sequence[str] = (),
    identifiers: Sequence[str] = (),
    population: int | None = None,
    coarsen: Mapping[str, str] | None = None,
    k: int | None = None,
    max_suppression: float = 0.1,
    seed: int = 0,
) -> Audit:
    """Audit a path, a named set, a DataFrame or a dict of columns. See docs/audit.md."""
    quasi, identifiers = (
        [names] if isinstance(names, str) else list(names) for names in (quasi, identifiers)
    )
    table = _as_table(data, [*quasi, *identifiers, *filter(None, [sensitive])])
    attributes = {column.name: Attribute.of(column, table) for column in table.columns}
    secret = None if sensitive is None else attributes[table.column(sensitive).name]
    asked = list(dict.fromkeys(attributes[table.column(name).name] for name in quasi))
    outright = {
        name: why for name, x in attributes.items() if x is not secret and (why := x.identifies())
    }
    outright |= {table.column(name).name: "you said so" for name in identifiers}
    known = asked or [
        x for name, x in attributes.items() if name not in outright and x is not secret
    ]
    known = known or [x for x in attributes.values() if x is not secret]
    if secret in known or not 1 <= len(known) <= MOST_QUASI:
        raise InputError(
            f"Choose from 1 to {MOST_QUASI} columns with --quasi, not including the sensitive one."
        )
    rules = {
        table.column(name).name: rule.strip().lower() for name, rule in (coarsen or {}).items()
    }
    if stray := rules.keys() - {x.name for x in known}:
        raise InputError(
            f"Only quasi-identifiers can be coarsened, and these are not: {listing(sorted(stray))}."
        )
    ranks = None if secret is None else secret.ranks(list(order))

    group = partition.groups([x.codes for x in known])
    summary = {
        "source": table.source,
        "quasi": [x.name for x in known],
        **risk(group, secret, ranks),
    }
    bits = sum(x.entropy for x in known)
    columns, options = causes.by_column(known, summary["uniques"], bits)
    summary |= {
        "identifiers": outright,
        "population_uniqueness": None
        if population is None
        else _in_population(known, group, population, seed),
        "columns": columns,
        "smallest_sets": causes.smallest_sets(known),
        "balls_in_buckets": causes.balls_in_buckets(known),
        "options": options,
        "release": None,
        "notes": list(table.notes),
    }
    found = Audit(summary, table, np.bincount(group)[group], [], np.ones(len(table), bool))
    if not rules and k is None:
        return found

    # An outright identifier goes even if it is a quasi-identifier too, unless it was given a rule.
    rules = {x.name: coarsening.DROP for x in known if x.name in outright} | rules
    rules, is_best = (rules, None) if k is None else _best_rules(known, rules, k, max_suppression)
    coarse = {x.name: coarsening.coarsened(x, rules.get(x.name, coarsening.KEEP)) for x in known}
    group = partition.groups([x.codes for x in coarse.values()])
    kept = np.bincount(group)[group] >= (k or 1)
    dropped = {name for name, rule in rules.items() if rule == coarsening.DROP}
    removed = [name for name in attributes if name in dropped | (outright.keys() - coarse)]
    released = [coarse.get(name, x) for name, x in attributes.items() if name not in removed]
    summary["release"] = {
        "rules": {name: rule for name, rule in rules.items() if rule != coarsening.KEEP},
        "asked_k": k,
        "is_best": is_best,
        "suppressed": int((~kept).sum()),
        "information_kept": sum(x.entropy for x in coarse.values()) * kept.mean() / bits
        if bits
        else 1.0,
        "removed": removed,
        "unchanged": [x.name for x in released if x.name not in coarse],
        **risk(partition.groups([group[kept]]), secret, ranks, kept),
    }
    return found._replace(released=released, kept=kept)


def risk(
    group: Codes, secret: Attribute | None, ranks: np.ndarray | None, rows: Any = slice(None)
) -> dict[str, Any]:
    """Someone who guesses within each group is right once a group, on average."""
    sizes = np.bincount(group)
    size, times = np.unique(sizes, return_counts=True)
    found = {
        "rows": len(group),
        "classes": len(sizes),
        "k": int(size[0]),
        "uniques": int(times[0] * (size[0] == 1)),
        "expected_reidentifications": len(sizes),
        "mean_risk": len(sizes) / len(group),
        "highest_risk": 1 / int(size[0]),
        "group_sizes": dict(zip(map(str, size.tolist()), times.tolist(), strict=True)),
        "sensitive": secret and secret.name,
        "l_diversity": None,
        "t_closeness": None,
    }
    if secret is None:
        return found
    values = secret.codes[rows] if ranks is None else ranks[secret.codes[rows]]
    each = partition.disclosure(group, partition.groups([values]))
    return found | {
        "l_diversity": {
            "distinct": int(each.distinct.min()),
            "entropy": float(each.effective.min()),
            "rows_disclosed": int(sizes[each.distinct == 1].sum()),
        },
        "t_closeness": {
            "unordered": float(each.unordered.max()),
            "ordered": None if ranks is None else float(each.ordered.max()),
        },
    }


def _as_table(data: Any, names: list[str]) -> DataTable:
    if isinstance(data, DataTable):
        return data
    if isinstance(data, str | os.PathLike):
        return sources.load(os.fspath(data), Hints(names=names, private=True)).table
    columns = tuple(Column.of_text(str(name), map(_as_text, cells)) for name, cells in data.items())
    if len({len(column.values) for column in columns} - {0}) != 1 or not all(
        len(x.values) for x in columns
    ):
        raise InputError(
            "The table needs columns, all with the same number of rows, and at least one row."
        )
    return DataTable("the table", columns)


def _as_text(cell: Any) -> str:
    is_missing = not isinstance(cell, str) and str(cell) in ("None", "nan", "NaT", "<NA>")
    return "" if is_missing else str(cell)


def _in_population(known: list[Attribute], group: Codes, people: int, seed: int) -> dict[str, Any]:
    found = population.uniqueness(
        [x.codes for x in known], people, checks.whole_number("The seed", seed, 0, 2**64 - 1), group
    )
    return {**found._asdict(), "trusted": not found.doubts, "population": people}


def _best_rules(
    known: list[Attribute], fixed: dict[str, str], k: int, max_suppression: float
) -> tuple[dict[str, str], bool]:
    """A column that has a rule keeps to it."""
    rows = len(known[0].codes)
    k = checks.whole_number(f"With {rows:,} rows, k", k, high=rows)
    checks.within("The share of rows that may be suppressed", max_suppression, 0, 0.99)
    ranked = sorted(known, key=lambda x: -x.entropy)
    ladders = [[fixed[x.name]] if x.name in fixed else coarsening.ladder(x, k) for x in ranked]
    recodings = [
        [coarsening.recoding(x, rule)[1] for rule in ladder]
        for x, ladder in zip(ranked, ladders, strict=True)
    ]
    plan = search.least_loss([x.codes for x in ranked], recodings, k, int(max_suppression * rows))
    if plan.bits < 0:
        raise InputError(
            f"With these rules, k = {k} needs more than {max_suppression:.0%} of the rows "
            "suppressed."
        )
    return {
        x.name: ladder[rung] for x, ladder, rung in zip(ranked, ladders, plan.rungs, strict=True)
    }, plan.is_best
