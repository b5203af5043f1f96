"""The audit: a table in, and out a summary that quotes none of its cells."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError, Question
from justenough_jax.anonymity import partition, population
from justenough_jax.anonymity.partition import Codes
from justenough_jax.audit import causes, measures, planning
from justenough_jax.audit.attributes import FREE_TEXT, Attribute, Secret
from justenough_jax.audit.search import variety
from justenough_jax.data import kinds, sources
from justenough_jax.data.layout import Hints
from justenough_jax.data.table import Column, DataTable, listing

MOST_QUASI = 60
NO_PERSON = "none"
_SHARED_BY_MANY = re.compile(
    r"^(first|last|given|family|middle|maiden|sur|fore|nick) ?name$|^street$"
)


class Audit(NamedTuple):
    """`summary` can be shown to anyone. The rest is about single rows, and cannot.

    `released` are the columns to publish, and `kept` the rows. With a sensitive column, `disclosed`
    says of each row whether its group gives that away.
    """

    summary: dict[str, Any]
    table: DataTable
    group_sizes: Codes
    released: list[Attribute]
    kept: np.ndarray
    disclosed: np.ndarray | None = None

    @property
    def risks(self) -> np.ndarray:
        """Each row's chance of being picked by someone who knows its quasi-identifiers."""
        return 1 / self.group_sizes


def audit(
    data: Any,
    quasi: Sequence[str] = (),
    *,
    sensitive: str | None = None,
    person: str | None = None,
    order: Sequence[str] = (),
    identifiers: Sequence[str] = (),
    keep: Sequence[str] = (),
    answers: Mapping[str, Sequence[str]] | None = None,
    population: int | None = None,
    coarsen: Mapping[str, str] | None = None,
    k: int | None = None,
    l: int | None = None,  # noqa: E741
    max_suppression: float = 0.1,
    seed: int = 0,
) -> Audit:
    """Audit a path, a named set, a DataFrame or a dict of columns. See docs/audit.md."""
    quasi, identifiers, keep = (
        [x] if isinstance(x, str) else list(x) for x in (quasi, identifiers, keep)
    )
    names = [*quasi, *identifiers, *keep, *filter(None, [sensitive]), *(coarsen or ())]
    names += [person] if person and person.lower() != NO_PERSON else []
    table = _as_table(data, Hints(names=names, private=True, answers=answers or {}))
    kept_too = [table.column(name).name for name in keep]
    attributes = {column.name: Attribute.of(column, table) for column in table.columns}
    secret = None if sensitive is None else attributes[table.column(sensitive).name]
    asked = list(dict.fromkeys(attributes[table.column(name).name] for name in quasi))
    outright = {
        name: why for name, x in attributes.items() if x is not secret and (why := x.identifies())
    }
    outright |= {table.column(name).name: "you said so" for name in identifiers}
    is_rows = not person or (person.lower() == NO_PERSON and not table.find(person))
    owner = None if is_rows else attributes[table.column(str(person)).name]
    outright |= {owner.name: "you said so"} if owner else {}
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
    secrets = None if secret is None else Secret.of(secret, order)
    people = _people(owner, [] if person else [attributes[name] for name in outright], outright)

    group = partition.groups([x.codes for x in known])
    summary = {
        "source": table.source,
        "quasi": [x.name for x in known],
        "person": owner and owner.name,
        "not_counted": [] if asked else [x for x in outright if attributes[x] not in known],
        **measures.risk(group, secrets, people),
    }
    first: Any = slice(None)
    each_once = known
    if people is not None:  # what explains the risk looks at each person's values once
        first = np.unique(partition.groups([group, people]), return_index=True)[1]
        each_once = [x.take(first) for x in known]
    columns, options = causes.by_column(
        each_once, summary["uniques"], sum(x.entropy for x in each_once)
    )
    summary |= {
        "identifiers": outright,
        "population_uniqueness": None
        if population is None
        else _in_population(each_once, group[first], population, seed),
        "columns": columns,
        "smallest_sets": causes.smallest_sets(each_once),
        "balls_in_buckets": causes.balls_in_buckets(each_once),
        "options": options,
        "release": None,
    }
    released: list[Attribute] = []
    kept, searches = np.ones(len(table), bool), k is not None or (l or 1) > 1
    if rules or searches:
        goal = planning.goal(k, l, people, secrets, len(table))
        extras = [attributes[name] for name in kept_too] + ([secret] if secret else [])
        allowed = max_suppression if searches else None
        plan, released, kept = planning.release(
            table.names, known, extras, outright, rules, goal, allowed, secrets
        )
        summary["release"] = plan | {"asked_k": k, "is_named": bool(asked)}
    summary["notes"] = [
        *table.notes,
        *dict.fromkeys(x for each in attributes.values() for x in each.notes),
    ]
    disclosed = None if secrets is None else variety(group, secrets.meant)[group] <= 1
    sizes = measures.group_sizes(group, people)[group]
    return Audit(summary, table, sizes, released, kept, disclosed)


def _people(
    owner: Attribute | None, suspects: list[Attribute], why: dict[str, str]
) -> Codes | None:
    """Whose each row is, or None if each is another's. Rows that name nobody are one person's."""
    for each in suspects:
        is_shared = why[each.name] == FREE_TEXT or _SHARED_BY_MANY.search(kinds.words_of(each.name))
        if not is_shared and each.repeats:
            raise Question(
                f"{each.name!r} identifies people, and some of its values repeat. k counts people, "
                "so name the column that tells them apart in --person. If each row is a different "
                f"person, say --person {NO_PERSON}."
            )
    return None if owner is None else owner.meant + 1


def _as_table(data: Any, hints: Hints) -> DataTable:
    if isinstance(data, DataTable):
        return replace(data, private=True)
    if isinstance(data, str | os.PathLike):
        return sources.load(os.fspath(data), hints).table
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "items"):  # such as Polars's
        import pyarrow as pa  # which a small file never needs

        data = pa.table(data).to_pydict()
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
