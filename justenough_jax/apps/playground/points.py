"""The points that the playground learns from: simulated, drawn by hand, or read from a file."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from justenough_jax._support.errors import InputError
from justenough_jax.apps.model import schema
from justenough_jax.apps.playground.choices import MOST_CLASSES, Setup
from justenough_jax.data import kinds, sources, toy
from justenough_jax.data.table import DataTable

SIMULATED = 500
MOST_POINTS = 2000
MOST_BYTES = 20 * 2**20
REACH = 3


class Points(NamedTuple):
    """With no `names` of classes, the labels are values from −1 to 1. They come in random order."""

    x: Float[np.ndarray, "points 2"]
    labels: Shaped[np.ndarray, " points"]
    names: tuple[str, ...]
    axes: tuple[str, str] = ("x₁", "x₂")
    note: str = ""

    @property
    def targets(self) -> Float[np.ndarray, "points outputs"]:
        t = np.eye(len(self.names))[self.labels] if self.names else self.labels[:, None]
        return t.astype(np.float32)


def simulated(setup: Setup) -> Points:
    rng = np.random.default_rng(setup.seed)
    x, labels = toy.points(rng, setup.data, SIMULATED, setup.noise, setup.classes)
    return Points(x, labels, _numbered(setup.classes) if setup.data in toy.CLASSES else ())


def drawn(taps: list[tuple[float, float, int]], setup: Setup) -> Points:
    """Each tap is a place and a class. Those of a class that has been taken away are left out."""
    kept = np.array([tap for tap in taps if tap[2] < setup.classes]).reshape(-1, 3)
    kept = np.random.default_rng(setup.seed).permutation(kept)
    return Points(kept[:, :2].astype(np.float32), kept[:, 2].astype(int), _numbered(setup.classes))


def uploaded(name: str, content: bytes) -> DataTable:
    """A file, through the same reader as every command's."""
    if len(content) > MOST_BYTES:
        raise InputError(f"{name} is over {MOST_BYTES // 2**20} MB. Give a sample of its rows.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "_" + re.sub(r"[^\w.]", "_", name)[-80:])
        path.write_bytes(content)
        try:
            table = sources.load(str(path)).table
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
    if len(table.columns) < 3:
        raise InputError(f"{name} needs two columns of numbers and one of labels.")
    return replace(table, source=name)


def likely_columns(table: DataTable) -> list[str]:
    """A first guess at the two coordinates, and the label."""
    looks = {x.name: (kinds.appearance(x), x.variety[0]) for x in table.columns[:200]}
    few = [name for name, (_, count) in looks.items() if 2 <= count <= MOST_CLASSES]
    words = [name for name in few if looks[name][0] != "number"]
    label = (words[:1] or few[-1:] or list(looks)[-1:])[0]
    others = sorted(
        looks.keys() - {label},
        key=lambda x: (looks[x][0] != "number", x in few, list(looks).index(x)),
    )
    return [*others[:2], label]


def from_table(table: DataTable, names: list[str], answer: str, seed: int) -> Points:
    """Two columns, scaled to fill the picture, and a label. `answer` settles a question."""
    table = replace(
        table,
        answers={answer: names[2:] if answer in ("na-missing", "as-written") else names[:2]}
        if answer
        else {},
    )
    label = table.column(names[2])
    x, classes = np.stack([_numbers(table, name) for name in names[:2]], axis=1), tuple[str, ...]()
    if kinds.appearance(label) == "number" and label.variety[0] > MOST_CLASSES:
        labels = _numbers(table, label.name)
        is_whole = np.isfinite(labels)
    else:
        classes, labels, _ = schema.learn_labels(table, label)
        is_whole = labels >= 0
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{label.name!r} has {len(classes):,} classes. The page shows up to {MOST_CLASSES}."
        )
    whole = np.flatnonzero(is_whole & np.isfinite(x).all(axis=1))
    if len(whole) < 4:
        raise InputError("Fewer than four rows have all three of those columns.")
    rows = np.random.default_rng(seed).permutation(whole)[:MOST_POINTS]
    note = f"Using {len(rows):,} of {len(table):,} rows, scaled to fill the picture."
    note += f" {len(table) - len(whole):,} lack a value." * (len(whole) < len(table))
    labels = labels[rows] if classes else _scaled(labels[rows])
    return Points(
        (REACH * _scaled(x[rows])).astype(np.float32), labels, classes, (names[0], names[1]), note
    )


def _numbers(table: DataTable, name: str) -> np.ndarray:
    column = table.column(name)
    field = kinds.infer(column, table, "date" if kinds.appearance(column) == "date" else "number")
    values = kinds.values(field, column, table)[0]
    if np.isnan(values).all():
        raise InputError(f"The column {name!r} holds no numbers. Choose another.")
    return values


def _scaled(values: np.ndarray) -> np.ndarray:
    """From −1 to 1. The farthest hundredth is brought in to the edge, lest it flatten the rest."""
    low = np.quantile(values, 0.01, axis=0, method="higher")
    high = np.quantile(values, 0.99, axis=0, method="lower")
    is_flat = low >= high
    low, high = (
        np.where(is_flat, values.min(axis=0), low),
        np.where(is_flat, values.max(axis=0), high),
    )
    return np.clip((2 * values - low - high) / np.where(high > low, high - low, 1), -1.1, 1.1)


def _numbered(classes: int) -> tuple[str, ...]:
    return tuple(f"class {i + 1}" for i in range(classes))
