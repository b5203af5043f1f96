"""The points that the playground learns from: simulated, drawn by hand, or read from a table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import schema
from justenough_jax.apps.playground.choices import MOST_CLASSES, Setup
from justenough_jax.data import kinds, toy
from justenough_jax.data.table import DataTable

SIMULATED = 500
MOST_POINTS = 2000
REACH = 3

Tap = tuple[float, float, int]  # a place, and a class


class Scale(NamedTuple):
    """The network sees a value as (value − centre) / unit. A date's value is its days from 1970."""

    name: str
    centre: float = 0
    unit: float = 1
    is_date: bool = False

    def value(self, scaled: float) -> float:
        return self.centre + self.unit * float(scaled)

    def written(self, value: float, digits: int = 3) -> str:
        """To so many digits past the unit's first."""
        value = float(value)
        if self.is_date and abs(value) < 1e6:
            return str(np.datetime64(round(value), "D"))
        rounded = round(value, digits - int(np.floor(np.log10(self.unit))))
        return f"{rounded:z{',' * (abs(value) >= 1e4)}.15g}".replace("-", "−", value < 0)


class Points(NamedTuple):
    """With no `names` of classes, the labels are values from −1 to 1.

    The `scales` are of the two coordinates and the label, and a table's rows are `given` in its own
    units. With `one_input`, the second coordinate only shows the label.
    """

    x: Float[np.ndarray, "points 2"]
    labels: Shaped[np.ndarray, " points"]
    names: tuple[str, ...]
    scales: tuple[Scale, ...] = (Scale("x₁"), Scale("x₂"), Scale("y"))
    given: Float[np.ndarray, "points 3"] | None = None
    one_input: bool = False
    note: str = ""

    @property
    def targets(self) -> Float[np.ndarray, "points outputs"]:
        t = np.eye(len(self.names))[self.labels] if self.names else self.labels[:, None]
        return t.astype(np.float32)


def simulated(setup: Setup) -> Points:
    rng = np.random.default_rng(setup.seed)
    x, labels = toy.points(rng, setup.data, SIMULATED, setup.noise, setup.classes)
    return Points(x, labels, _numbered(setup.classes) if setup.data in toy.CLASSES else ())


def drawn(taps: list[Tap], setup: Setup) -> Points:
    """Those of a class that has been taken away are left out."""
    kept = np.array([tap for tap in taps if tap[2] < setup.classes]).reshape(-1, 3)
    return Points(kept[:, :2].astype(np.float32), kept[:, 2].astype(int), _numbered(setup.classes))


def likely_columns(table: DataTable) -> list[str]:
    """A first guess at the two coordinates, of which the second may be "", and the label."""
    looks = {x.name: (kinds.appearance(x), x.variety[0]) for x in table.columns[:200]}
    few = [name for name, (_, count) in looks.items() if 2 <= count <= MOST_CLASSES]
    words = [name for name in few if looks[name][0] != "number"]
    numbers = [name for name, (look, _) in looks.items() if look in ("number", "date")]
    label = (words[:1] or few[-1:] or numbers[1:][-1:] or list(looks)[-1:])[0]
    across, *rest = sorted(
        (name for name in looks if name != label), key=lambda x: (x not in numbers, x in few)
    )
    return [across, rest[0] if rest and rest[0] in numbers else "", label]


def from_table(
    table: DataTable, names: Sequence[str], answers: Mapping[str, Sequence[str]], seed: int
) -> Points:
    """One or two columns, scaled to fill the picture, and a label. They come in random order."""
    table = replace(table, answers=answers)
    label, classes = table.column(names[2]), tuple[str, ...]()
    inputs = [_numbers(table, name) for name in filter(None, names[:2])]
    if kinds.appearance(label) in ("number", "date") and label.variety[0] > MOST_CLASSES:
        labels = _numbers(table, label.name)
    else:
        classes, codes, _ = schema.learn_labels(table, label)
        labels = np.where(codes < 0, np.nan, codes)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{label.name!r} has {len(classes):,} classes, and the page shows up to "
            f"{MOST_CLASSES}. Choose another label."
        )
    given = np.stack([*inputs, labels, labels][:3], axis=1)
    whole = np.flatnonzero(np.isfinite(given).all(axis=1))
    if len(whole) < 4:
        raise InputError("Fewer than four rows have a value in each of those columns.")
    given = given[np.random.default_rng(seed).permutation(whole)[:MOST_POINTS]]
    reaches = np.array([REACH, REACH, 1])
    scales = tuple(
        _scale(table, name or label.name, values, reach)
        for name, values, reach in zip(names, given.T, reaches, strict=True)
    )
    exact = (given - [[x.centre for x in scales]]) / [[x.unit for x in scales]]
    scaled = np.clip(exact, -1.1 * reaches, 1.1 * reaches)
    far = (scaled != exact)[:, : len(inputs) + (not classes)].any(axis=1).sum()
    note = f"Using {len(given):,} of {len(table):,} rows."
    note += f" {len(table) - len(whole):,} lack a value." * (len(whole) < len(table))
    note += f" {far:,} far from the rest are brought in to the edge." * bool(far)
    labels = given[:, 2].astype(int) if classes else scaled[:, 2]
    x = scaled[:, :2].astype(np.float32)
    return Points(x, labels, classes, scales, given, not names[1], note)


def _numbers(table: DataTable, name: str) -> np.ndarray:
    column = table.column(name)
    field = kinds.infer(column, table, "date" if kinds.appearance(column) == "date" else "number")
    values = kinds.values(field, column, table)[0]
    if np.isnan(values).all():
        raise InputError(f"The column {name!r} holds no numbers. Choose another.")
    return values


def _scale(table: DataTable, name: str, values: np.ndarray, reach: float) -> Scale:
    """To ± the reach, but for the farthest hundredth, lest it flatten the rest."""
    low = np.quantile(values, 0.01, method="higher")
    high = np.quantile(values, 0.99, method="lower")
    low, high = (low, high) if low < high else (values.min(), values.max())
    is_date = kinds.appearance(table.column(name)) == "date"
    return Scale(name, float(low + high) / 2, float((high - low) / 2 / reach) or 1.0, is_date)


def _numbered(classes: int) -> tuple[str, ...]:
    return tuple(f"class {i + 1}" for i in range(classes))
