"""Simulated points in the plane, within about 3 of the origin, for small networks to learn."""

import numpy as np
from jaxtyping import Float, Shaped

CLASSES = "circle", "xor", "gaussian", "spiral"
VALUES = "plane", "hills"


def points(
    rng: np.random.Generator, shape: str, count: int, noise: float, classes: int = 2
) -> tuple[Float[np.ndarray, "count 2"], Shaped[np.ndarray, " count"]]:
    """The points and their labels: classes, or for the shapes in `VALUES` numbers from −1 to 1.

    `noise` is the SD of a jitter that is added after labelling.
    """
    labels, u, v = rng.integers(0, classes, count), rng.random(count), rng.random(count)
    turn = 2 * np.pi
    if shape == "circle":  # a disc, and rings around it
        ring = (labels + 0.25 + 0.75 * u) / classes
        x = _polar(3 * np.where(labels, ring, 0.9 * np.sqrt(u) / classes), turn * v)
    elif shape == "xor":  # opposite wedges
        wedge = labels + classes * rng.integers(0, 2, count)
        x = _polar(0.5 + 2.5 * np.sqrt(u), turn / 2 / classes * (wedge + 0.08 + 0.84 * v))
    elif shape == "gaussian":
        x = _polar(1.8, turn * (labels / classes + 1 / 8)) + rng.normal(0, 1 / classes, (count, 2))
    elif shape == "spiral":
        x = _polar(0.3 + 2.7 * u, turn * (3 * u + labels) / classes)
    else:
        x = 6 * np.c_[u, v] - 3
        labels = x.mean(axis=1) / 3 if shape == "plane" else np.sin(1.5 * x[:, 0]) * np.sin(x[:, 1])
    return (x + rng.normal(0, noise, x.shape)).astype(np.float32), labels


def _polar(radius: np.ndarray | float, angle: np.ndarray) -> np.ndarray:
    return np.c_[radius * np.cos(angle), radius * np.sin(angle)]
