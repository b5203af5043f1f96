"""scikit-learn classifiers: input checks and a little state around the mathematics."""

from justenough_jax.estimators.mlp import MLPClassifier
from justenough_jax.estimators.neighbours import KNeighborsClassifier

__all__ = ["KNeighborsClassifier", "MLPClassifier"]
