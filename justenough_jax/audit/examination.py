"""The audit: a table in, and out a summary that quotes none of its cells."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import partition, population
from justenough_jax.anonymity.partition import Codes
from justenough_jax.audit import causes, coarsening, search
from justenough_jax.audit.attributes import Attribute, Secret
from justenough_jax.data import kinds, numbers, sources
from justenough_jax.data.layout import Hints
from justenough_jax.data.table import MISSING_NUMBER, Column, DataTable, listing

MOST_QUASI = 60
FEW_VALUES = 12
NOBODY = MISSING_NUMBER | {"female", "male", "other", "yes", "no", "true", "false"}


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
    keep: Sequence[str] = (),
    answers: Mapping[str, Sequence[str]] | None = None,
    population: int | None = None,
    coarsen: Mapping[str, str] | None = None,
    k: int | None = None,
    max_suppression: float = 0.1,
    seed: int = 0,
) -> Audit:
    """Audit a path, a named set, a DataFrame or a dict of columns. See docs/audit.md."""
    quasi, identifiers, keep = (
        [x] if isinstance(x, str) else list(x) for x in (quasi, identifiers, keep)
    )
    names = [*quasi, *identifiers, *keep, *filter(None, [sensitive]), *(coarsen or ())]
    table = _as_table(data, Hints(names=names, private=True, answers=answers or {}))
    kept_too = [table.column(name).name for name in keep]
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
    sensitive_values = None if secret is None else Secret.of(secret, order)

    group = partition.groups([x.codes for x in known])
    summary = {
        "source": table.source,
        "quasi": [x.name for x in known],
        "not_counted": []
        if asked
        else [x for x in outright if attributes[x] not in known and attributes[x] is not secret],
        **risk(group, sensitive_values),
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
        "notes": [*table.notes, *(note for x in attributes.values() for note in x.notes)],
    }
    audited = Audit(summary, table, np.bincount(group)[group], [], np.ones(len(table), bool))
    if not rules and k is None:
        return audited

    named = {*rules, *kept_too}
    # An outright identifier goes even if it is a quasi-identifier too, unless it was given a rule.
    rules = {x.name: coarsening.DROP for x in known if x.name in outright} | rules
    rules, is_best = (rules, None) if k is None else _best_rules(known, rules, k, max_suppression)
    coarse = {x.name: coarsening.coarsened(x, rules.get(x.name, coarsening.KEEP)) for x in known}
    group = partition.groups([x.codes for x in coarse.values()])
    kept = np.bincount(group)[group] >= (k or 1)
    wanted = {*coarse, *kept_too, *([secret.name] if secret else [])}
    removed = [x for x in attributes if x not in wanted or rules.get(x) == coarsening.DROP]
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
        "needs_naming": []
        if asked
        else [
            x.name
            for x in known
            if x.name not in named and _could_identify(x, rules.get(x.name, coarsening.KEEP))
        ],
        "unchanged": [x.name for x in released if x.name not in coarse],
        **risk(partition.groups([group[kept]]), sensitive_values, kept),
    }
    return audited._replace(released=released, kept=kept)


def _could_identify(attribute: Attribute, rule: str) -> bool:
    """Whether a release would hold whole cells that could be names, however often they recur."""
    if rule != coarsening.KEEP and not rule.startswith("rare:"):
        return False
    if attribute.column and kinds.names_a_place(attribute.column) and attribute.is_postcode:
        return False
    are_few = len(attribute.levels) <= min(FEW_VALUES, max(2, len(attribute.codes) / 5))
    return not are_few or not all(
        len(x) < 2 or x.casefold() in NOBODY or numbers.looks_numeric(x) for x in attribute.levels
    )


def risk(group: Codes, secret: Secret | None, rows: Any = slice(None)) -> dict[str, Any]:
    """Someone who guesses within each group is right once a group, on average."""
    sizes = np.bincount(group)
    size, times = np.unique(sizes, return_counts=True)
    measures = {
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
        return measures
    written = partition.disclosure(group, partition.groups([secret.written[rows]]))
    meant, readings = secret.meant[rows], [written]
    distinct, effective = np.ones(len(sizes), int), np.ones(len(sizes))
    if (is_given := meant >= 0).any():  # a blank hides nobody's value, so it adds no diversity
        have_some = np.flatnonzero(np.bincount(group[is_given], minlength=len(sizes)))
        given = partition.disclosure(*(partition.groups([x[is_given]]) for x in (group, meant)))
        distinct[have_some], effective[have_some] = given.distinct, given.effective
        readings.append(given)
    return measures | {
        "l_diversity": {
            "distinct": int(distinct.min()),
            "entropy": float(np.minimum(effective, written.effective).min()),
            "rows_disclosed": int(sizes[distinct == 1].sum()),
        },
        "t_closeness": {
            "unordered": max(float(x.unordered.max()) for x in readings),
            "ordered": max(float(x.ordered.max()) for x in readings) if secret.is_ordered else None,
        },
    }


def _as_table(data: Any, hints: Hints) -> DataTable:
    if isinstance(data, DataTable):
        return replace(data, private=True)
    if isinstance(data, str | os.PathLike):
        return sources.load(os.fspath(data), hints).table
    columns = tuple(_as_column(str(name), cells) for name, cells in data.items())
    if len({len(column.values) for column in columns} - {0}) != 1 or not all(
        len(x.values) for x in columns
    ):
        raise InputError(
            "The table needs columns, all with the same number of rows, and at least one row."
        )
    return sources.as_told(DataTable("the table", columns), hints)


def _as_column(name: str, cells: Any) -> Column:
    is_typed = any(
        isinstance(cell, float | np.floating) and cell == cell for cell in islice(cells, 10_000)
    )
    return replace(Column.of_text(name, map(_as_text, cells)), is_typed=is_typed)


def _as_text(cell: Any) -> str:
    is_missing = not isinstance(cell, str) and str(cell) in ("None", "nan", "NaT", "<NA>")
    return "" if is_missing else str(cell)


def _in_population(known: list[Attribute], group: Codes, people: int, seed: int) -> dict[str, Any]:
    estimate = population.uniqueness(
        [x.codes for x in known], people, checks.whole_number("The seed", seed, 0, 2**64 - 1), group
    )
    return {**estimate._asdict(), "trusted": not estimate.doubts, "population": people}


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
