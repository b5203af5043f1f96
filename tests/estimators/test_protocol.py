import jax
import numpy as np
import pytest
from sklearn import neighbors
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from justenough_jax import devices, estimators

X, Y = load_wine(return_X_y=True)


@pytest.mark.parametrize("name", estimators.__all__)
def test_scikit_learns_checks(name):
    quick = (
        {"hidden_layer_sizes": (), "max_iter": 20, "learning_rate_init": 0.1}
        if "MLP" in name
        else {}
    )
    with jax.numpy_rank_promotion("allow"):
        results = check_estimator(getattr(estimators, name)(**quick), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (
            estimators.MLPClassifier(8, max_iter=60, random_state=0),
            {"mlpclassifier__learning_rate_init": [1e-6, 0.03]},
        ),
        (estimators.KNeighborsClassifier(), {"kneighborsclassifier__n_neighbors": [85, 5]}),
    ],
)
def test_in_a_pipeline_and_a_grid_search(estimator, grid):
    names = np.array(["barolo", "grignolino", "barbera"])[Y]
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, cv=2, refit=False).fit(
        X, names
    )
    assert search.best_index_ == 1
    assert search.best_score_ > 0.9


def test_data_larger_than_the_device_is_streamed(monkeypatch):
    x = np.float32(StandardScaler().fit_transform(X))
    whole = estimators.KNeighborsClassifier().fit(x, Y).kneighbors(x)
    monkeypatch.setattr(devices, "memory_budget", lambda: x.nbytes / 2)
    np.testing.assert_array_equal(estimators.KNeighborsClassifier().fit(x, Y).kneighbors(x), whole)

    seen, put = [], devices.put
    monkeypatch.setattr(
        devices, "put", lambda arrays: seen.append(jax.tree.leaves(arrays)[0].nbytes) or put(arrays)
    )
    streamed = estimators.MLPClassifier(
        8, max_iter=60, learning_rate_init=0.03, random_state=0
    ).fit(x, Y)
    assert max(seen) <= x.nbytes / 2
    assert streamed.score(x, Y) > 0.95


def test_one_example_a_step_follows_its_schedule_in_the_tuned_code():
    def trained(weight_decay):  # any decay at all needs the plain code
        options = {
            "solver": "sgd",
            "batch_size": 1,
            "max_iter": 2,
            "learning_rate_init": 0.05,
            "random_state": 0,
        }
        return (
            estimators.MLPClassifier(4, "tanh", weight_decay=weight_decay, **options)
            .fit(x, Y)
            .predict_proba(x)
        )

    x = StandardScaler().fit_transform(X)
    np.testing.assert_allclose(trained(0), trained(1e-30), atol=1e-4)


def test_neighbours_agree_with_scikit_learn():
    ours, peer = (
        module.KNeighborsClassifier(5, p=1).fit(X[::2], Y[::2])
        for module in (estimators, neighbors)
    )
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)
