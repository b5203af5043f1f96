"""A column that predicts the label almost perfectly by itself is usually a leak of it."""

import numpy as np

from justenough_jax.apps.model.reading import Features
from justenough_jax.apps.model.schema import Schema

FEWEST_PAIRS = 25
MOST_ROWS = 20_000
MOST_DISAGREEMENT = 0.04  # as a share of what chance gives


def suspects(schema: Schema, features: Features, labels: np.ndarray) -> list[str]:
    """Sort by the column, and see how often the label changes from one row to the next.

    A category is compared only with itself. Numbers may change class once for each class.
    """
    rows = np.random.default_rng(0).permutation(len(labels))[:MOST_ROWS]
    shares = np.bincount(labels[rows]) / len(rows)
    chance, leaking = 1 - shares @ shares, []
    for field in () if schema.image_shape else schema.features:
        if field.kind == "text":
            continue
        name = field.name
        values = (features.numbers[name] if field.is_numeric else features.texts[name].distinct[1])[
            rows
        ]
        order = np.argsort(values, kind="stable")
        changes, are_tied = np.diff(labels[rows][order]) != 0, np.diff(values[order]) == 0
        is_measure = field.kind in ("number", "date")
        pairs = len(changes) if is_measure else are_tied.sum()
        wrong = changes.sum() - (len(shares) - 1) if is_measure else changes[are_tied].sum()
        if (
            pairs >= max(FEWEST_PAIRS, len(rows) / 2)
            and wrong <= MOST_DISAGREEMENT * chance * pairs
        ):
            leaking.append(name)
    return leaking
