"""Columns as one matrix, for networks and neighbours.

All that it needs comes from training rows.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Real

from justenough_jax._support.errors import InputError
from justenough_jax.apps.model.reading import Features
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data import categories

MOST_CATEGORIES = 200
LINEAR_SDS = 6.0
MOST_SDS = 1e4
MOST_CELLS = 4 * 10**9


class Encoding(NamedTuple):
    """One column's inputs, in this order.

    A number gives (x − centre) / spread, which is 0 if it is missing, and beyond `linear` grows
    only like a logarithm; then a flag for "missing", if training saw one; then one flag for each
    of its `codes`. A category gives one flag for each of its `categories`, so one that training
    never saw sets none.
    """

    name: str
    centre: float | None = None
    spread: float = 1.0
    flags_missing: bool = False
    codes: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    linear: float = LINEAR_SDS

    @property
    def width(self) -> int:
        return (
            (self.centre is not None) + self.flags_missing + len(self.codes) + len(self.categories)
        )


class Encoder(NamedTuple):
    """Images have no encodings: their pixels are the matrix."""

    encodings: tuple[Encoding, ...]

    @classmethod
    def fit(cls, schema: Schema, training: Features) -> "Encoder":
        encodings = []
        for field in () if schema.image_shape else schema.features:
            if field.name in training.texts:
                names = categories.by_frequency(training.texts[field.name])[:MOST_CATEGORIES]
                encodings.append(Encoding(field.name, categories=tuple(names)))
                continue
            values = training.numbers[field.name]
            known = values[~np.isnan(values)]
            centre, spread = _centre_and_spread(known)
            codes = tuple(np.unique(known).tolist()) if field.kind == "code" else ()
            encodings.append(Encoding(field.name, centre, spread, len(known) < len(values), codes))
        return cls(tuple(encodings))

    @classmethod
    def from_json(cls, encodings: list[dict[str, Any]]) -> "Encoder":
        return cls(tuple(Encoding(**encoding) for encoding in encodings))

    def to_json(self) -> list[dict[str, Any]]:
        return [encoding._asdict() for encoding in self.encodings]

    def matrix(self, features: Features) -> Real[np.ndarray, "rows inputs"]:
        if features.pixels is not None:
            return features.pixels
        width = sum(encoding.width for encoding in self.encodings)
        if features.rows * width > MOST_CELLS:
            raise InputError(
                f"{features.rows:,} rows of {width:,} inputs are more than the limit of "
                f"{MOST_CELLS:,} numbers. Use fewer rows, or --ignore columns with many categories."
            )
        matrix, start = np.zeros((features.rows, width), np.float32), 0
        for encoding in self.encodings:
            _fill(matrix[:, start : start + encoding.width], encoding, features)
            start += encoding.width
        return matrix

    def known(self) -> dict[str, tuple[str, ...]]:
        return {x.name: x.categories for x in self.encodings if x.centre is None}

    def owners(self) -> Int[np.ndarray, " inputs"]:
        """For each input, the position of its column's encoding."""
        return np.repeat(
            np.arange(len(self.encodings)), [encoding.width for encoding in self.encodings]
        )

    def input_names(self) -> list[str]:
        names = []
        for encoding in self.encodings:
            names += [encoding.name] * (encoding.centre is not None)
            values = ["missing"] * encoding.flags_missing + [f"{code:g}" for code in encoding.codes]
            names += [
                f"{encoding.name} = {value or 'missing'}"
                for value in (*values, *encoding.categories)
            ]
        return names


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The mean and SD, without far-off cells, such as 9999-12-31, that would flatten the rest."""
    if not len(values):
        return 0.0, 1.0
    low, high = np.quantile(values, [0.1, 0.9])
    if high > low:
        values = values[abs(values - (low + high) / 2) <= 5 * (high - low)]
    centre = float(values.mean())
    return centre, float(values.std()) if np.ptp(values) else max(abs(centre), 1.0)


def _fill(block: Float[np.ndarray, "rows width"], encoding: Encoding, features: Features) -> None:
    if encoding.centre is None:
        codes = categories.positions(features.texts[encoding.name], encoding.categories)
        block[np.flatnonzero(codes >= 0), codes[codes >= 0]] = 1
        return
    values = features.numbers[encoding.name]
    z = np.nan_to_num((values - encoding.centre) / encoding.spread).clip(-MOST_SDS, MOST_SDS)
    inside = z.clip(-encoding.linear, encoding.linear)
    block[:, 0] = inside + np.sign(z) * np.log1p(abs(z - inside))
    if encoding.flags_missing:
        block[:, 1] = np.isnan(values)
    block[:, 1 + encoding.flags_missing :] = values[:, None] == np.array(encoding.codes)
