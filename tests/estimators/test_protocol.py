import jax
import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from justenough_jax import estimators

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
