"""What a check found, and how it reads."""

import math
import textwrap
from typing import Any, Literal, NamedTuple

Verdict = Literal["pass", "fail", "inconclusive"]
WIDTH = 100
LISTED_IN_FULL = 24


class Entry(NamedTuple):
    """One entry of a leaf: what the gradient has there, and what it should have."""

    position: tuple[int, ...]
    given: float
    right: float


class Leaf(NamedTuple):
    """The finding for one leaf. Errors are relative to the norm of its true gradient.

    `resolution` is the smallest such error that the check could have seen. `agreement` says which
    of the gradient, autodiff and the differences agree. `taylor` pairs steps h with the remainders
    |f(p + hv) − f(p) − h g·v|, which fall like h² only if the gradient g is right.
    """

    path: str
    verdict: Verdict
    cause: str = ""
    agreement: str = ""
    relative_error: float = math.nan
    cosine: float = math.nan
    resolution: float = math.nan
    worst: Entry | None = None
    taylor: tuple[tuple[float, float], ...] = ()


class Report(NamedTuple):
    """`precision` is that of the differences. `notes` say what limited the check, and why."""

    verdict: Verdict
    leaves: tuple[Leaf, ...]
    precision: str
    notes: tuple[str, ...]

    @property
    def faulty(self) -> tuple[str, ...]:
        """The paths of the leaves at fault."""
        return tuple(leaf.path for leaf in self.leaves if leaf.verdict == "fail")

    @property
    def resolution(self) -> float:
        """The smallest relative error that could have been seen in every leaf that is not zero."""
        known = [leaf.resolution for leaf in self.leaves if not math.isnan(leaf.resolution)]
        return max(known, default=math.nan)

    def as_dict(self) -> dict[str, Any]:
        leaves = [
            {**leaf._asdict(), "worst": leaf.worst and leaf.worst._asdict()} for leaf in self.leaves
        ]
        derived = {"faulty": self.faulty, "resolution": self.resolution}
        return {**self._asdict(), **derived, "leaves": leaves}

    def __bool__(self) -> bool:
        """So that `assert check(…)` means what it seems to."""
        return self.verdict == "pass"

    def __repr__(self) -> str:
        shown = [leaf for leaf in self.leaves if leaf.verdict != "pass"]
        listed = shown if len(self.leaves) > LISTED_IN_FULL else self.leaves
        blocks = [self._headline(), _table(listed), *map(_explained, shown[:LISTED_IN_FULL])]
        blocks.append("\n".join(textwrap.fill(note, WIDTH) for note in self.notes))
        return "\n\n".join(block for block in blocks if block)

    def _headline(self) -> str:
        sound = sum(leaf.verdict == "pass" for leaf in self.leaves)
        line = self.verdict.upper()
        if self.faulty:
            line += f": at fault {', '.join(self.faulty)}"
        if self.leaves:
            line += f"{'.' if self.faulty else ':'} {sound} of {len(self.leaves)} leaves are sound."
        if not math.isnan(self.resolution):
            line += f" A relative error of {self.resolution:.0e} in a leaf could have been seen."
        return textwrap.fill(line, WIDTH, break_long_words=False, break_on_hyphens=False)


def _table(leaves: Any) -> str:
    def cell(value: float, form: str) -> str:
        return "–" if math.isnan(value) else format(value, form)

    rows = [("leaf", "verdict", "error", "cosine", "could see", "worst entry: given, right")]
    for leaf in leaves:
        worst = leaf.worst
        entry = f"{list(worst.position)}: {worst.given:.5g}, {worst.right:.5g}" if worst else "–"
        numbers = cell(leaf.relative_error, ".1e"), cell(leaf.cosine, ".5f")
        rows.append((leaf.path, leaf.verdict, *numbers, cell(leaf.resolution, ".0e"), entry))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n".join(lines) if leaves else ""


def _explained(leaf: Leaf) -> str:
    ending = "" if leaf.cause.endswith("?") else "."
    text = f"{leaf.path}: {leaf.cause}{ending} {leaf.agreement}"
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_long_words=False)
