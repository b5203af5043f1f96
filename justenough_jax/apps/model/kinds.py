"""The kinds of model: each gives probabilities for features, and knows what to put in a file."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from justenough_jax.apps.model.encoder import Encoder
from justenough_jax.apps.model.reading import Features, Known
from justenough_jax.apps.model.schema import Schema
from justenough_jax.estimators.calibration import Calibration
from justenough_jax.estimators.ensemble import Ensemble
from justenough_jax.estimators.kernels.chunks import Scores
from justenough_jax.estimators.voting import NearestNeighbours
from justenough_jax.network import Layer

Stored = tuple[dict[str, Any], dict[str, np.ndarray]]


class Learned(Protocol):
    """What training made of the features."""

    def probabilities(self, features: Features) -> Scores: ...

    def known(self) -> Known:
        """The categories that it has seen in each column."""
        ...

    def stored(self) -> Stored:
        """Settings that JSON can hold, and arrays."""
        ...


class Model(NamedTuple):
    """`rows` is the number that it learned from, and `settings` records how."""

    kind: str
    schema: Schema
    labels: tuple[str, ...]
    learned: Learned
    rows: int
    settings: dict[str, Any]


class Networks(NamedTuple):
    """`baseline` is the input that explanations start from: the average row, or a black image."""

    encoder: Encoder
    ensemble: Ensemble
    baseline: Float[np.ndarray, " inputs"]

    def probabilities(self, features: Features) -> Scores:
        return np.exp(self.ensemble.log_probabilities(self.encoder.matrix(features)))

    def known(self) -> Known:
        return self.encoder.known()

    def stored(self) -> Stored:
        members, activation, cost, input_scale, calibration = self.ensemble
        arrays = {
            f"{part}.{i}": np.asarray(leaf)
            for i, layer in enumerate(members)
            for part, leaf in layer._asdict().items()
        }
        details = {
            "encoder": self.encoder.to_json(),
            "layers": len(members),
            "activation": activation,
            "cost": cost,
            "input_scale": input_scale,
            "temperature": calibration.temperature,
        }
        return details, {**arrays, "baseline": self.baseline}

    @classmethod
    def restored(cls, details: dict[str, Any], arrays: dict[str, Any]) -> "Networks":
        members = tuple(
            Layer(arrays[f"weights.{i}"], arrays[f"bias.{i}"]) for i in range(details["layers"])
        )
        calibration = Calibration(details["temperature"], np.zeros(members[-1].bias.shape[-1]))
        ensemble = Ensemble(
            members, details["activation"], details["cost"], details["input_scale"], calibration
        )
        return cls(Encoder.from_json(details["encoder"]), ensemble, arrays["baseline"])


class Neighbourhood(NamedTuple):
    """`origins` gives each stored point's row in the training data, counted from 0."""

    encoder: Encoder
    knn: NearestNeighbours
    origins: np.ndarray

    def probabilities(self, features: Features) -> Scores:
        return self.knn.probabilities(self.encoder.matrix(features))

    def known(self) -> Known:
        return self.encoder.known()

    def stored(self) -> Stored:
        details = self.knn._asdict()
        arrays = {name: details.pop(name) for name in ("points", "labels")}
        return {**details, "encoder": self.encoder.to_json()}, {**arrays, "origins": self.origins}

    @classmethod
    def restored(cls, details: dict[str, Any], arrays: dict[str, Any]) -> "Neighbourhood":
        settings = (details[name] for name in ("classes", "k", "p", "pseudocount"))
        knn = NearestNeighbours(arrays["points"], arrays["labels"], *settings)
        return cls(Encoder.from_json(details["encoder"]), knn, arrays["origins"])
