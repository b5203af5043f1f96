"""A claim sets something measured beside the value that it should have.

`holds` compares with the *right* value. What the lecture says is shown too, but is sometimes an
approximation or a slip. A measurement that is NaN never holds.
"""

import math
from typing import Any, NamedTuple

STANDARD_ERRORS = 4.5  # a true claim fails by chance about once in 150,000 runs


class Claim(NamedTuple):
    """`expected` is a number, or a condition in words. `test` says how `holds` was decided."""

    name: str
    lecture: str
    expected: float | str
    measured: float
    holds: bool
    test: str


def number(value: float | str | None, digits: int = 7) -> str:
    """A value as people write it. In stored results, None stands for NaN or infinity."""
    if isinstance(value, str | bool):
        return str(value)
    if value is None or math.isnan(value):
        return "–"
    if float(value).is_integer() and abs(value) < 1e13:
        return f"{int(value):,}"
    return f"{value:,.{digits}g}".replace("e-0", "e-").replace("e+0", "e+")


def measurement(measured: float, expected: float | str) -> str:
    """A measured value, with as many digits as its comparison needs."""
    return number(measured, 4 if isinstance(expected, str) else 7)


def in_words(claim: Claim | dict[str, Any]) -> str:
    """What was found, what is right, and how close they had to be, as a student would say it."""
    _, lecture, expected, measured, holds, test = (
        claim if isinstance(claim, Claim) else Claim(*(claim[name] for name in Claim._fields))
    )
    finding = f"We get {measurement(measured, expected)}"
    if isinstance(expected, str):
        wanted = expected.replace("≥", "at least").replace("≤", "at most")
        text = f"{finding}, and it should be {'from ' * (wanted == expected)}{wanted}."
    elif holds and measurement(measured, expected) == number(expected):
        text = f"{finding}, which is right."
    else:
        noise = "within the noise of the simulation" if " SE " in test else "close enough"
        verdict = noise if holds else f"not {noise}"
        text = f"{finding}. The right value is {number(expected)}, so that is {verdict}."
    return text + (f" In the lecture: {lecture}." if lecture else "")


def equal(
    name: str, measured: Any, expected: Any, lecture: str = "", tolerance: float = 1e-6
) -> Claim:
    """Equal to within `tolerance`: relative, or absolute if the right value is zero."""
    measured, expected = float(measured), float(expected)
    holds = abs(measured - expected) <= tolerance * (abs(expected) or 1)
    test = f"within {number(tolerance)}{' (relative)' if expected else ''}"
    return Claim(name, lecture, expected, measured, holds, test if tolerance else "exactly")


def simulated(
    name: str, measured: Any, standard_error: Any, expected: Any, lecture: str = ""
) -> Claim:
    """Equal to within the noise of a simulation."""
    measured, expected, error = float(measured), float(expected), float(standard_error)
    holds = abs(measured - expected) <= STANDARD_ERRORS * error + 1e-6 * abs(expected)
    test = f"within {STANDARD_ERRORS} SE (SE {number(error, 2)})"
    return Claim(name, lecture, expected, measured, holds, test)


def simulated_share(name: str, measured: Any, trials: int, p: Any, lecture: str = "") -> Claim:
    """An event's frequency. Its error comes from p, so is not 0 when the event never occurred."""
    error = math.sqrt(float(p) * (1 - float(p)) / trials + 1 / trials**2)
    return simulated(name, measured, error, p, lecture)


def between(
    name: str, measured: Any, low: float = -math.inf, high: float = math.inf, lecture: str = ""
) -> Claim:
    """Inside a closed range, which may be unbounded on one side."""
    if high == math.inf:
        expected = f"≥ {number(low, 4)}"
    elif low == -math.inf:
        expected = f"≤ {number(high, 4)}"
    else:
        expected = f"{number(low, 4)} to {number(high, 4)}"
    measured = float(measured)
    return Claim(name, lecture, expected, measured, bool(low <= measured <= high), expected)
