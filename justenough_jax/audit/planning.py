"""What to publish: each column's rule, and the rows that are safe under those rules."""

from typing import Any

import numpy as np

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.anonymity import partition
from justenough_jax.anonymity.partition import Codes
from justenough_jax.audit import coarsening, measures, search
from justenough_jax.audit.attributes import Attribute, Secret
from justenough_jax.audit.search import Goal
from justenough_jax.data import kinds

USUAL_DIVERSITY = 2


def goal(k: Any, diversity: Any, people: Codes | None, secrets: Secret | None, rows: int) -> Goal:
    """The k and l that the user asked for, checked."""
    if diversity is not None and secrets is None:
        raise InputError("--l counts the values of a sensitive column. Name one in --sensitive.")
    count = rows if people is None else len(np.unique(people))
    k = checks.whole_number(f"With {count:,} people, k", 1 if k is None else k, high=count)
    if secrets is None:
        return Goal(k, 1, people)
    diversity = checks.whole_number("l", USUAL_DIVERSITY if diversity is None else diversity)
    return Goal(k, diversity, people, secrets.meant)


def release(
    names: list[str],
    known: list[Attribute],
    extras: list[Attribute],
    outright: dict[str, str],
    rules: dict[str, str],
    goal: Goal,
    max_suppression: float | None,
    secrets: Secret | None,
) -> tuple[dict[str, Any], list[Attribute], np.ndarray]:
    """A summary, the columns to publish in the order of `names`, and the rows to keep.

    It goes by these rules alone, or searches for the rest if rows may be suppressed.
    """
    # An outright identifier goes even if it is a quasi-identifier too, unless it was given a rule.
    rules, is_best = {x.name: coarsening.DROP for x in known if x.name in outright} | rules, None
    if max_suppression is not None:
        rules, is_best = _best_rules(known, rules, goal, max_suppression)
    coarse = {x.name: coarsening.coarsened(x, rules.get(x.name, coarsening.KEEP)) for x in known}
    whole = [x for x in known if goal.k == 1 and len(coarse[x.name].levels) == len(x.levels) > 1]
    _refuse_identifiers([*whole, *extras], outright)

    group = partition.groups([x.codes for x in coarse.values()])
    kept = np.ones(len(group), bool) if max_suppression is None else goal.is_met(group)
    published = {x.name: x for x in extras} | coarse
    released = [published[x] for x in names if x in published and rules.get(x) != coarsening.DROP]
    bits, bits_kept = (sum(x.entropy for x in each) for each in (known, coarse.values()))
    summary = {
        "rules": {name: rule for name, rule in rules.items() if rule != coarsening.KEEP},
        "asked_l": None if secrets is None else goal.diversity,
        "is_best": is_best,
        "suppressed": int((~kept).sum()),
        "information_kept": bits_kept * kept.mean() / bits if bits else 1.0,
        "removed": [x for x in names if x not in published or rules.get(x) == coarsening.DROP],
        "unchanged": [x.name for x in released if x.name not in coarse],
        **measures.risk(partition.groups([group[kept]]), secrets, goal.people, kept),
    }
    return summary, released, kept


def _refuse_identifiers(whole: list[Attribute], outright: dict[str, str]) -> None:
    """The sensitive column is not among the `outright`: it may be varied, but not name people."""
    for each in whole:
        why = outright.get(each.name) or each.identifies()
        if each.name in outright or why in (kinds.BY_CONTENT, kinds.BY_NAME):
            raise InputError(
                f"{each.name!r} identifies people outright ({why}), so it cannot be published "
                "whole. Leave it out or, if that is a mistake, rename or recode the column."
            )


def _best_rules(
    known: list[Attribute], fixed: dict[str, str], goal: Goal, max_suppression: float
) -> tuple[dict[str, str], bool]:
    """A column that has a rule keeps to it."""
    rows, k = len(known[0].codes), goal.k
    checks.within("The share of rows that may be suppressed", max_suppression, 0, 0.99)
    ranked = sorted(known, key=lambda x: -x.entropy)
    ladders = [[fixed[x.name]] if x.name in fixed else coarsening.ladder(x, k) for x in ranked]
    recodings = [
        [coarsening.recoding(x, rule)[1] for rule in ladder]
        for x, ladder in zip(ranked, ladders, strict=True)
    ]
    plan = search.least_loss(
        [x.codes for x in ranked], recodings, goal, int(max_suppression * rows)
    )
    if plan.bits < 0:
        wanted = f"k = {k}" + f" with --l {goal.diversity}" * (goal.diversity > 1)
        raise InputError(
            f"With these rules, {wanted} needs more than {max_suppression:.0%} of the rows "
            "suppressed."
        )
    return {
        x.name: ladder[rung] for x, ladder, rung in zip(ranked, ladders, plan.rungs, strict=True)
    }, plan.is_best
