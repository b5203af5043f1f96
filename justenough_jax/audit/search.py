"""The coarsening and suppression that reach k-anonymity and l-diversity, and lose least.

Each column has a ladder of codings, from its own to one that says nothing. What a choice *keeps* is
the sum of its columns' entropies, times the share of rows that are not suppressed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from justenough_jax.anonymity import partition
from justenough_jax.anonymity.partition import Codes

ROWS_TO_VISIT = 600_000_000

Recoding = Int[np.ndarray, " values"]


class Goal(NamedTuple):
    """A safe group has `k` people, and `diversity` different secrets.

    With no `people`, each row is one. A secret of −1 is missing.
    """

    k: int
    diversity: int = 1
    people: Codes | None = None
    secrets: Codes | None = None

    def is_met(self, group: Codes, rows: Any = slice(None), weights: Any = None) -> np.ndarray:
        """Whether each of these rows, of so many copies, is in a safe group."""
        sizes = (
            np.bincount(group, weights)
            if self.people is None
            else variety(group, self.people[rows])
        )
        is_safe = sizes >= self.k
        if self.secrets is not None and self.diversity > 1:
            is_safe &= variety(group, self.secrets[rows]) >= self.diversity
        return is_safe[group]


def variety(group: Codes, codes: Codes) -> Int[np.ndarray, " groups"]:
    """How many different codes each group holds, leaving out −1."""
    pair = partition.groups([group, codes + 1])
    owner = np.zeros(pair.max(initial=-1) + 1, int)
    owner[pair] = np.where(codes < 0, 0, group + 1)
    return np.bincount(owner, minlength=group.max(initial=-1) + 2)[1:]


class Generalisation(NamedTuple):
    """Each column's rung, the bits that a row keeps on average, and whether none is better."""

    rungs: tuple[int, ...]
    bits: float
    is_best: bool


def least_loss(
    columns: Sequence[Codes],
    ladders: Sequence[Sequence[Recoding]],
    goal: Goal,
    most_suppressed: int,
) -> Generalisation:
    """Branch and bound, from a greedy start. If no plan is allowed, `bits` is negative.

    Columns are fixed one at a time. A further column can only split groups, so the rows already in
    unsafe groups are lost for good, which bounds what any completion can keep.
    """
    counted = goal.people, goal.secrets if goal.diversity > 1 else None
    rows, group = (
        len(columns[0]),
        partition.groups([*columns, *(x + 1 for x in counted if x is not None)]),
    )
    weights = np.bincount(group).astype(float)
    example = np.empty(len(weights), np.int64)
    example[group] = np.arange(rows)
    columns = [column[example] for column in columns]
    goal = Goal(goal.k, goal.diversity, *(x if x is None else x[example] for x in counted))
    bits = [
        [partition.entropy(np.bincount(rung[column], weights)) for rung in ladder]
        for column, ladder in zip(columns, ladders, strict=True)
    ]
    best, effort = Generalisation(tuple(len(ladder) - 1 for ladder in ladders), -1.0, False), 0

    def split(
        alive: np.ndarray, group: Codes, column: int, rung: int
    ) -> tuple[np.ndarray, Codes, float]:
        """The distinct rows still in safe groups, those groups, and their weight."""
        nonlocal effort
        effort += len(alive) + 2000
        finer = partition.groups([group, ladders[column][rung][columns[column][alive]]])
        safe = goal.is_met(finer, alive, weights[alive])
        return alive[safe], finer[safe], weights[alive[safe]].sum()

    everyone, together = np.arange(len(weights)), np.zeros(len(weights), np.int32)

    def greedy() -> None:
        """From nothing, refine the coarsest column for as long as that is safe and gains."""
        nonlocal best
        stuck: set[int] = set()
        while steps := [c for c, rung in enumerate(best.rungs) if rung and c not in stuck]:
            c = min(steps, key=lambda c: bits[c][best.rungs[c] - 1])
            rungs = tuple(rung - (i == c) for i, rung in enumerate(best.rungs))
            coded = [ladder[r][x] for ladder, r, x in zip(ladders, rungs, columns, strict=True)]
            kept = weights[goal.is_met(partition.groups(coded), weights=weights)].sum()
            value = sum(each[r] for each, r in zip(bits, rungs, strict=True)) * kept / rows
            if rows - kept <= most_suppressed and value >= best.bits:
                best = Generalisation(rungs, value, False)
            else:
                stuck.add(c)

    def explore(rungs: tuple[int, ...], alive: np.ndarray, group: Codes, kept: float) -> None:
        nonlocal best
        so_far, c = sum(each[r] for each, r in zip(bits, rungs, strict=False)), len(rungs)
        if c == len(columns):
            best = Generalisation(rungs, so_far * kept / rows, False)
            return
        rest = sum(max(each) for each in bits[c + 1 :])
        for rung in sorted(range(len(ladders[c])), key=lambda rung: bits[c][rung]):
            hope = (so_far + bits[c][rung] + rest) / rows
            if hope * kept <= best.bits or effort > ROWS_TO_VISIT:
                continue
            left, finer, weight = split(alive, group, c, rung)
            if rows - weight <= most_suppressed and hope * weight > best.bits:
                explore((*rungs, rung), left, finer, weight)

    greedy()
    explore((), everyone, together, rows)
    return best._replace(is_best=effort <= ROWS_TO_VISIT)
