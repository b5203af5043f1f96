"""How good the probabilities are, overall and for each group."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from justenough_jax.estimators.kernels.chunks import Scores

SMALLEST_PROBABILITY = 1e-15
BINS = 10
FEWEST_FOR_A_GAP = 20

Labels = Int[np.ndarray, " rows"]


def measure(
    probabilities: Scores, predicted: Labels, truth: Labels, labels: Sequence[str]
) -> dict[str, Any]:
    """`labels` may go on past the model's own.

    Those have probability 0, and always count as wrong.
    """
    rows, classes = len(truth), len(labels)
    probabilities = np.pad(probabilities, ((0, 0), (0, classes - probabilities.shape[1])))
    confusion = np.bincount(truth * classes + predicted, minlength=classes**2).reshape(classes, -1)
    right, actual, chosen = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    of_truth = probabilities[np.arange(rows), truth]
    return {
        "rows": rows,
        "accuracy": right.sum() / rows,
        "commonest_class_share": actual.max() / rows,
        "accuracy_interval": _wilson(int(right.sum()), rows),
        "log_loss": -np.log(np.maximum(of_truth, SMALLEST_PROBABILITY)).mean(),
        "mcc": _matthews(right.sum() / rows, actual / rows, chosen / rows),
        "auc": _auc(probabilities[:, 1], truth == 1) if classes == 2 and actual.all() else None,
        "labels": list(labels),
        "confusion": confusion.tolist(),
        "classes": {
            label: {
                "rows": actual[i],
                "precision": _share(right[i], chosen[i]),
                "recall": _share(right[i], actual[i]),
                "selection_rate": chosen[i] / rows,
            }
            for i, label in enumerate(labels)
        },
        "calibration": _calibration(probabilities[np.arange(rows), predicted], predicted == truth),
    }


def gaps(groups: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The largest rate minus the smallest.

    Tiny groups are left out, unless there are few others.
    """
    large = {name: group for name, group in groups.items() if group["rows"] >= FEWEST_FOR_A_GAP}
    compared = large if len(large) > 1 else groups

    def gap(rates: list[float | None]) -> float | None:
        known = [rate for rate in rates if rate is not None]
        return max(known) - min(known) if known else None

    each = list(compared.values())
    return {
        "groups": list(compared),
        "error_rate": gap([1 - group["accuracy"] for group in each]),
        **{
            rate: {
                label: gap([group["classes"][label][rate] for group in each])
                for label in each[0]["labels"]
            }
            for rate in ("selection_rate", "recall")
        },
    }


def _wilson(right: int, rows: int) -> tuple[float, float]:
    """The 95% interval. SciPy has this, and scikit-learn the next two, at a second's import."""
    z = NormalDist().inv_cdf(0.975)
    centre, reach = right + z**2 / 2, z * (right * (rows - right) / rows + z**2 / 4) ** 0.5
    low, high = (centre - reach) / (rows + z**2), (centre + reach) / (rows + z**2)
    return low if right else 0.0, high if right < rows else 1.0


def _matthews(accuracy: float, actual: np.ndarray, chosen: np.ndarray) -> float:
    """The correlation of the one-hot truth and choice, from each class's share of those."""
    spread = (1 - actual @ actual) * (1 - chosen @ chosen)
    return float((accuracy - actual @ chosen) / spread**0.5) if spread else 0.0


def _auc(scores: np.ndarray, is_positive: np.ndarray) -> float:
    """The chance that a positive row outscores a negative one. A tie counts for half."""
    negatives = np.sort(scores[~is_positive])
    below = (np.searchsorted(negatives, scores[is_positive], side) for side in ("left", "right"))
    return float(np.mean(list(below)) / len(negatives))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _calibration(confidence: Float[np.ndarray, " rows"], right: np.ndarray) -> dict[str, Any]:
    """Rows are binned by confidence. `error` is the mean gap between confidence and accuracy."""
    place = np.minimum((confidence * BINS).astype(int), BINS - 1)
    bins = [
        {
            "rows": int(inside.sum()),
            "confidence": confidence[inside].mean(),
            "accuracy": right[inside].mean(),
        }
        for inside in (place == number for number in np.unique(place))
    ]
    error = sum(x["rows"] * abs(x["confidence"] - x["accuracy"]) for x in bins) / len(right)
    return {"error": error, "mean_confidence": confidence.mean(), "bins": bins}
