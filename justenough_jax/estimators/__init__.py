"""scikit-learn classifiers, and the fitting on the host that they share with the commands.

A classifier is imported when it is first asked for, because `justenough predict` needs only the
fitted state, and importing scikit-learn would double its time.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "BernoulliNB": "naive_bayes",
    "CategoricalNB": "categorical",
    "ComplementNB": "naive_bayes",
    "GaussianNB": "naive_bayes",
    "KNeighborsClassifier": "neighbours",
    "MLPClassifier": "mlp",
    "MixedNB": "mixed",
    "MultinomialNB": "naive_bayes",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
