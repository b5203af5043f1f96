"""Naive Bayes as the command keeps it: counts, their smoothing, a calibration and a threshold."""

import json
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from justenough_jax.apps.model.kinds import Stored
from justenough_jax.apps.model.reading import Features, Known, is_no_message
from justenough_jax.apps.model.schema import Schema
from justenough_jax.data import mail
from justenough_jax.data.table import Column, as_text
from justenough_jax.estimators.calibration import Calibration
from justenough_jax.estimators.columns import (
    NUMERIC,
    TEXT,
    Cells,
    ColumnStatistics,
    Smoothing,
    positions,
)
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.mixed_statistics import MixedStatistics
from justenough_jax.moments import Moments

PRIOR = "(prior)"
FIRST_GUESS = {"text": "multinomial"} | dict.fromkeys(("category", "code", "flag"), "categorical")


class Threshold(NamedTuple):
    """A row gets the `protected` class unless another's log odds against it are above `margin`."""

    protected: int
    margin: float

    def choose(self, probabilities: Scores) -> np.ndarray:
        against, rival = margins(probabilities, self.protected)
        return np.where(against > self.margin, rival, self.protected)


class Bayes(NamedTuple):
    mixed: MixedStatistics
    smoothing: Smoothing
    calibration: Calibration
    threshold: Threshold | None

    def probabilities(self, features: Features) -> Scores:
        scores = self.mixed.scores(self.cells(features), self.smoothing)
        return np.exp(self.calibration.log_probabilities(scores))

    @property
    def likelihoods(self) -> dict[str, str]:
        return {name: column.likelihood for name, column in self.mixed.columns.items()}

    def known(self) -> Known:
        columns = self.mixed.columns.items()
        return {name: column.keys for name, column in columns if column.likelihood == "categorical"}

    def unseen_messages(self, features: Features) -> dict[str, int]:
        """For each column of text, how many messages have tokens, but none that is known."""
        unseen = {}
        for name, column in self.mixed.columns.items():
            if column.likelihood in TEXT:
                keys, matrix, *_ = _tokenised(features.texts[name])
                assert matrix is not None
                known = matrix @ (positions(keys, column.keys) >= 0)
                unseen[name] = int(np.sum((np.diff(matrix.indptr) > 0) & (known == 0)))
        return unseen

    def cells(self, features: Features) -> dict[str, Cells]:
        return as_cells(features, self.likelihoods)

    def contributions(self, features: Features, direction: np.ndarray) -> dict[str, float]:
        """One row's calibrated log odds, split exactly."""
        temperature, offsets = self.calibration
        prior = self.mixed.log_prior + temperature * offsets
        parts = {PRIOR: prior, **self.mixed.contributions(self.cells(features), self.smoothing)}
        return {name: float(part @ direction) / temperature for name, part in parts.items()}

    def stored(self) -> Stored:
        arrays, columns = {"sizes": self.mixed.sizes}, []
        for i, (name, column) in enumerate(self.mixed.columns.items()):
            keys: Any = column.keys
            if column.likelihood not in NUMERIC:
                keys = np.frombuffer(json.dumps(list(keys)).encode(), np.uint8)
            parts = {"keys": keys, "documents": column.documents, **stored_counts(column.counts)}
            parts |= {"moments": column.moments} if column.moments else {}
            arrays |= {f"{i}.{part}": np.asarray(array) for part, array in parts.items()}
            details = {x: getattr(column, x) for x in ("likelihood", "weighting", "dropped_bits")}
            columns.append({"name": name, **details})
        return {
            "columns": columns,
            "smoothing": self.smoothing._asdict(),
            "temperature": self.calibration.temperature,
            "offsets": self.calibration.offsets.tolist(),
            "threshold": self.threshold and self.threshold._asdict(),
        }, arrays

    @classmethod
    def restored(cls, details: dict[str, Any], arrays: dict[str, Any]) -> "Bayes":
        columns = {}
        for i, stored in enumerate(details["columns"]):
            keys, moments = arrays[f"{i}.keys"], arrays.get(f"{i}.moments")
            keys = keys if stored["likelihood"] in NUMERIC else json.loads(keys.tobytes())
            entries = tuple(arrays[f"{i}.{part}"] for part in ("counts", "places", "starts"))
            counts = sparse.csr_array(entries, (len(arrays["sizes"]), len(keys)))
            counts.check_format()  # SciPy would read past the end of an array
            columns[stored["name"]] = ColumnStatistics(
                stored["likelihood"],
                stored["weighting"],
                keys,
                counts,
                arrays[f"{i}.documents"],
                None if moments is None else Moments(*moments),
                stored["dropped_bits"],
            )
        calibration = Calibration(details["temperature"], np.array(details["offsets"]))
        threshold = details["threshold"] and Threshold(**details["threshold"])
        mixed = MixedStatistics(arrays["sizes"], columns)
        return cls(mixed, Smoothing(**details["smoothing"]), calibration, threshold)


def stored_counts(counts: Any) -> dict[str, np.ndarray]:
    """A table of classes by keys, as the three arrays of its compressed rows."""
    rows = sparse.csr_array(counts).sorted_indices()
    return {
        "counts": rows.data,
        "places": rows.indices.astype(np.int32),
        "starts": rows.indptr.astype(np.int64),
    }


def first_likelihoods(schema: Schema) -> dict[str, str]:
    return {field.name: FIRST_GUESS.get(field.kind, "number") for field in schema.features}


def as_cells(features: Features, likelihoods: dict[str, str]) -> dict[str, Cells]:
    table = {}
    for position, (name, likelihood) in enumerate(likelihoods.items()):
        if features.pixels is not None:
            table[name] = Cells.of_numbers(features.pixels[:, position])
        elif likelihood in NUMERIC:
            table[name] = Cells.of_numbers(features.numbers[name])
        elif name in features.numbers:
            numbers, codes = np.unique(features.numbers[name], return_inverse=True)
            table[name] = Cells.of_categories([as_text(x) or None for x in numbers], codes)
        elif likelihood == "categorical":
            levels, codes = features.texts[name].distinct
            table[name] = Cells.of_categories([x or None for x in levels], codes)
        else:
            table[name] = _tokenised(features.texts[name])
    return table


def _tokenised(column: Column) -> Cells:
    """Each different message is tokenised once, and one that is a raw e-mail is decoded first."""
    if "tokens" not in column.remembered:
        levels, codes = column.distinct
        messages = ["" if is_no_message(x) else mail.decode(x).text for x in levels]
        column.remembered["tokens"] = Cells.of_messages(messages).take(codes)
    return column.remembered["tokens"]


def margins(probabilities: Scores, protected: int) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of the likeliest other class against the protected one, and that class."""
    logs = np.log(np.maximum(probabilities, 1e-300))
    others = np.where(np.arange(logs.shape[1]) == protected, -np.inf, logs)
    return others.max(axis=1) - logs[:, protected], others.argmax(axis=1)
