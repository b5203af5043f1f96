"""What a check found, and how it reads."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, get_args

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
    |f(p + hv) − f(p) − h g·v|, which fall like h² only if the gradient g is right. `unchecked` is
    what a pass does not cover.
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
    doubts_autodiff: bool = True
    unchecked: str = ""


class Rule(NamedTuple):
    """A `custom_vjp` or `custom_jvp` function, checked alone. `derivative` locates its rule."""

    name: str
    file: str
    line: int
    derivative: str
    verdict: Verdict
    cause: str


class Report(NamedTuple):
    """`precision` is that of the differences. `notes` say what limited the check, and why.

    `rules` are the custom rules that were checked alone, as they are when autodiff is in doubt.
    """

    verdict: Verdict
    leaves: tuple[Leaf, ...]
    precision: str
    notes: tuple[str, ...]
    rules: tuple[Rule, ...] = ()

    @property
    def faulty(self) -> tuple[str, ...]:
        """The paths of the leaves at fault."""
        return tuple(leaf.path for leaf in self.leaves if leaf.verdict == "fail")

    @property
    def guilty(self) -> tuple[Rule, ...]:
        """The custom rules that are wrong by themselves."""
        return tuple(rule for rule in self.rules if rule.verdict == "fail")

    @property
    def resolution(self) -> float:
        """The smallest relative error that could have been seen in every leaf that is not zero."""
        known = [leaf.resolution for leaf in self.leaves if not math.isnan(leaf.resolution)]
        return max(known, default=math.nan)

    def as_dict(self) -> dict[str, Any]:
        leaves = [
            {**leaf._asdict(), "worst": leaf.worst and leaf.worst._asdict()} for leaf in self.leaves
        ]
        rules = [rule._asdict() for rule in self.rules]
        derived = {"faulty": self.faulty, "resolution": self.resolution}
        return {**self._asdict(), **derived, "leaves": leaves, "rules": rules}

    def require(self) -> None:
        """Raise `AssertionError`, with this report, unless it is a pass."""
        __tracebackhide__ = True
        if not self:
            raise AssertionError(f"The gradient check did not pass.\n{self}")

    def __bool__(self) -> bool:
        """So that `assert check(…)` means what it seems to."""
        return self.verdict == "pass"

    def __repr__(self) -> str:
        shown = [leaf for leaf in self.leaves if leaf.verdict != "pass"]
        listed = shown if len(self.leaves) > LISTED_IN_FULL else self.leaves
        blocks = [self._headline(), _rules(self.rules), _table(listed)]
        blocks += _explained(shown[:LISTED_IN_FULL])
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


def overall(findings: Iterable[Leaf | Report]) -> Verdict:
    """The worst of these verdicts."""
    verdicts = {each.verdict for each in findings}
    return next((x for x in get_args(Verdict)[1:] if x in verdicts), "pass")


def merged(reports: Sequence[Report]) -> Report:
    """Several checks of one function, as one."""
    precisions = [report.precision for report in reports if report.precision != "none"]
    return Report(
        overall(reports),
        tuple(leaf for report in reports for leaf in report.leaves),
        min(precisions, default="none", key=lambda name: name == "float64"),
        tuple(dict.fromkeys(note for report in reports for note in report.notes)),
    )


def _rules(rules: Sequence[Rule]) -> str:
    """The guilty in full, and the others by name."""
    lines = [
        f"Guilty rule: {x.name} at {x.file}:{x.line}\n"
        f"    with the derivative {x.derivative}\n{_wrapped('    ' + _sentence(x.cause))}"
        for x in rules
        if x.verdict == "fail"
    ]
    for verdict, words in (("inconclusive", "In doubt when alone"), ("pass", "Right when alone")):
        names = dict.fromkeys(rule.name for rule in rules if rule.verdict == verdict)
        lines += [_wrapped(f"{words}: {', '.join(names)}.")] if names else []
    return "\n".join(lines)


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


def _explained(leaves: Sequence[Leaf]) -> list[str]:
    """Each finding once, after all the leaves that share it."""
    paths: dict[str, list[str]] = {}
    for leaf in leaves:
        paths.setdefault(f"{_sentence(leaf.cause)} {leaf.agreement}", []).append(leaf.path)
    return [_wrapped(f"{', '.join(each)}: {finding}") for finding, each in paths.items()]


def _sentence(cause: str) -> str:
    return cause if cause.endswith(("?", ".")) else f"{cause}."


def _wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="    ", break_long_words=False)
