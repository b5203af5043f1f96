"""What an audit found, worst first and in plain words, and the commands that deal with it."""

import csv
import io
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from justenough_jax.data.table import listing
from justenough_jax.report.experiment import Table

USUAL_K = 5


class Asked(NamedTuple):
    """The command's words: those that say how to read the table, and those that change it."""

    reading: Sequence[str]
    changing: Sequence[str]


class Lead(NamedTuple):
    """`commands` are by what they do. After a release, the `findings` are of what is released."""

    is_safe: bool
    findings: list[str]
    tables: list[Table]
    commands: dict[str, str]


def lead(summary: dict[str, Any], asked: Asked) -> Lead:
    plan, before = summary["release"], _dangers(summary, summary["quasi"], USUAL_K)
    if names := list(summary["identifiers"]):
        before.insert(0, f"This table seems to identify people outright, in {_in_words(names)}.")
    if plan is None:
        calm = f"Nobody stands out: each shares {_in_words(summary['quasi'])} with enough others."
        return Lead(not before, before or [calm], [], _commands(summary, asked, bool(before)))
    known = [name for name in summary["quasi"] if name not in plan["removed"]]
    after = _dangers(plan, known, plan["asked_k"] or USUAL_K)
    said = [f"The changes are not enough. {after[0]}", *after[1:]] if after else []
    said = said or [f"After the changes, everyone is in a group of at least {plan['k']:,}."]
    said += ["The original table is not safe to share."] * bool(before)
    return Lead(not after, said, [_both(summary)], _commands(summary, asked, bool(after)))


def joined(names: Sequence[str]) -> str:
    """As an option takes them: with commas between, and quotes round one that holds a comma."""
    text = io.StringIO()
    csv.writer(text, lineterminator="").writerow(names)
    return text.getvalue()


def _dangers(found: dict[str, Any], known: list[str], wanted_k: int) -> list[str]:
    noun, said = "rows" if found["people"] == found["rows"] else "people", []
    knowing = f"someone's {_in_words(known)}" if known else "that someone is in it"
    if disclosed := _disclosed(found):
        said.append(
            f"It gives away {found['sensitive']!r} for {disclosed:,} of {found['rows']:,} rows. "
            f"Their groups hold no other value of it, so knowing {knowing} is enough."
        )
    if found["uniques"]:
        said.append(
            f"{found['uniques']:,} of {found['people']:,} {noun} are unique, and can be picked "
            f"out by knowing {knowing}."
        )
    elif found["k"] < wanted_k:
        said.append(f"Knowing {knowing} can narrow them down to a group of {found['k']}.")
    return said


def _in_words(names: list[str]) -> str:
    *first, last = map(repr, names)
    return f"{listing(first)} and {last}" if first else last


def _disclosed(found: dict[str, Any]) -> int:
    return found["l_diversity"]["rows_disclosed"] if found["l_diversity"] else 0


def _both(summary: dict[str, Any]) -> Table:
    plan = summary["release"]
    rows = [
        [name, f"{summary[key]:,}", f"{plan[key]:,}"]
        for key, name in {"rows": "rows", "uniques": "unique", "k": "smallest group, k"}.items()
    ]
    if summary["sensitive"]:
        counts = f"{_disclosed(summary):,}", f"{_disclosed(plan):,}"
        rows.append([f"rows that give away {summary['sensitive']}", *counts])
    if names := list(summary["identifiers"]):
        left = [x + ", coarsened" for x in names if x not in plan["removed"]]
        rows.append(["identifying columns", ", ".join(names), "; ".join(left) or "none"])
    rows.append(["information kept", "100%", f"{plan['information_kept']:.0%}"])
    return Table("Before and after", ["", "as it is", "after the changes"], rows)


def _commands(summary: dict[str, Any], asked: Asked, needs_mending: bool) -> dict[str, str]:
    plan, stem, commands = summary["release"], Path(summary["source"]).stem, {}
    words = ["justenough", "audit", *asked.reading, "--quasi", joined(summary["quasi"])]
    secret = ["--sensitive", summary["sensitive"]] if summary["sensitive"] else []
    written = ["--write-table", f"{stem}-safe.csv"]
    if needs_mending:
        k = (plan and plan["asked_k"]) or min(USUAL_K, summary["people"])
        # Nothing could hide a sensitive value that everyone shares.
        is_constant = _disclosed(summary) and not summary["t_closeness"]["unordered"]
        search = [*([] if is_constant else secret), "--k", str(k)]
        commands[f"To mend that in a copy, with groups of {k} or more"] = [
            *words,
            *search,
            *written,
        ]
    elif plan and "k_as_written" not in plan:
        commands["To write the changed table"] = [*words, *secret, *asked.changing, *written]
    if _dangers(summary, summary["quasi"], USUAL_K):
        risks = ["--write-risks", f"{stem}-risks.csv"]
        commands["To list which rows of the original are at risk"] = [*words, *secret, *risks]
    return {purpose: shlex.join(command) for purpose, command in commands.items()}
