"""scikit-learn classifiers: input checks and a little state around the mathematics."""

from justenough_jax.estimators.mixed import CategoricalNB, MixedNB
from justenough_jax.estimators.mlp import MLPClassifier
from justenough_jax.estimators.naive_bayes import (
    BernoulliNB,
    ComplementNB,
    GaussianNB,
    MultinomialNB,
)
from justenough_jax.estimators.neighbours import KNeighborsClassifier

__all__ = [
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "KNeighborsClassifier",
    "MLPClassifier",
    "MixedNB",
    "MultinomialNB",
]
