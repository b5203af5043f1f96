"""Ways to make a column say less: month, year, band:WIDTH, prefix:LENGTH, rare:ROWS and drop."""

import math
from datetime import date, timedelta
from decimal import Decimal

import numpy as np

from justenough_jax._support.errors import InputError
from justenough_jax.audit.attributes import Attribute
from justenough_jax.data.table import MISSING, Column

KEEP = "keep"
DROP = "drop"
OTHER = "(other)"
RULES = "month, year, band:WIDTH (years, for dates), prefix:LENGTH, rare:ROWS, drop, keep"


def recoding(attribute: Attribute, rule: str) -> tuple[list[str], np.ndarray]:
    """The new levels, and each old level's place among them."""
    return Column.of_text(attribute.name, _labels(attribute, rule)).distinct


def coarsened(attribute: Attribute, rule: str) -> Attribute:
    if rule == KEEP:
        return attribute
    levels, places = recoding(attribute, rule)
    return Attribute(attribute.name, levels, places[attribute.codes])


def ladder(attribute: Attribute, k: int) -> list[str]:
    """Rules that suit the column, from keeping it to dropping it.

    Each merges more than the last.
    """
    rows, values = len(attribute.codes), None if attribute.is_postcode else attribute.values
    if values is not None and attribute.looks == "date":
        rules = ["month", "year", "band:5", "band:20"]
    elif attribute.is_postcode:
        longest = max(map(len, attribute.levels))
        rules = [f"prefix:{length}" for length in range(min(longest - 1, 6), 0, -1)]
    elif values is not None and len(attribute.levels) > 12:
        span = float(np.nanmax(values) - np.nanmin(values))
        rules = [f"band:{_round_width(span / bands):.12g}" for bands in (40, 15, 8, 4, 2) if span]
    else:
        rules = [f"rare:{max(math.ceil(share * rows), k)}" for share in (0.005, 0.03, 0.12, 0.3)]
    steps, before = [KEEP], len(attribute.levels)
    for rule in rules:
        if 1 < (left := len(recoding(attribute, rule)[0])) < before:
            steps.append(rule)
            before = left
    return [*steps, DROP]


def _labels(attribute: Attribute, rule: str) -> list[str]:
    kind, _, argument = rule.partition(":")
    levels, name = attribute.levels, attribute.name
    if rule in (KEEP, DROP):
        return levels if rule == KEEP else ["*"] * len(levels)
    if kind in ("prefix", "rare") and argument.isdecimal() and int(argument) > 0:
        if kind == "prefix":
            return [
                cell if cell.casefold() in MISSING else cell[: int(argument)] + "*"
                for cell in levels
            ]
        return [
            OTHER if rows < int(argument) else cell
            for cell, rows in zip(levels, attribute.counts, strict=True)
        ]
    width = _width(argument) if kind == "band" else None
    if rule not in ("month", "year") and width is None:
        raise InputError(f"There is no way to coarsen called {rule!r}. Choose from: {RULES}.")
    values = attribute.values
    if values is not None and attribute.looks == "date":
        days = [
            None if math.isnan(x) else date(1970, 1, 1) + timedelta(math.floor(x)) for x in values
        ]
        if width:
            return [_band(day.year, width) if day else "" for day in days]
        return [day.isoformat()[: 7 if rule == "month" else 4] if day else "" for day in days]
    if width is None or values is None:
        raise InputError(
            f"{name!r} cannot be coarsened to {rule}: it is not all "
            f"{'numbers or ' if width else ''}dates."
        )
    return ["" if math.isnan(x) else _band(x, width) for x in values.tolist()]


def _width(text: str) -> Decimal | None:
    try:
        return Decimal(text) if 1e-100 < float(text) < 1e100 else None
    except (ValueError, ArithmeticError):
        return None


def _band(number: float, width: Decimal) -> str:
    """In decimal, for in binary 0.3 would fall below the band that starts at 3 × 0.1."""
    low = math.floor(Decimal(repr(number)) / width) * width
    return f"[{low:f}, {low + width:f})"


def _round_width(width: float) -> float:
    """The nearest of 1, 2, 5, 10, 20, …"""
    power = 10.0 ** math.floor(math.log10(width))
    return min(
        (step * power for step in (1, 2, 5, 10)), key=lambda each: abs(math.log(each / width))
    )
