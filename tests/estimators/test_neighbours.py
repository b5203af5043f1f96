import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors

from justenough_jax import InputError, devices
from justenough_jax.estimators import KNeighborsClassifier
from justenough_jax.estimators.kernels import nearest, screening

RNG = np.random.default_rng(0)
X, QUERIES, Y = RNG.normal(size=(200, 5)), RNG.normal(size=(30, 5)), RNG.integers(0, 3, 200)


@pytest.mark.parametrize(
    "options",
    [
        {"p": 1},
        {"p": 3, "algorithm": "kd_tree"},
        {"metric": "chebyshev", "p": 1},
        {"metric": "cosine", "weights": "distance"},
        {"weights": "distance"},
        {"weights": lambda distances: np.exp(-distances)},
    ],
)
def test_parameters_mean_what_they_do_in_scikit_learn(options):
    ours, peer = (
        x(7, **options).fit(X, Y) for x in (KNeighborsClassifier, neighbors.KNeighborsClassifier)
    )
    for queries in (QUERIES, None):
        assert_allclose(ours.kneighbors(queries), peer.kneighbors(queries), atol=1e-12)
        assert_allclose(ours.predict_proba(queries), peer.predict_proba(queries), atol=1e-4)
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-4)


def test_the_number_of_neighbours_can_be_set_after_fitting():
    model = KNeighborsClassifier(9).fit(X, Y).set_params(n_neighbors=1)
    assert_array_equal(model.predict(X), Y)
    with pytest.raises(InputError, match="left out"):
        model.kneighbors(n_neighbors=200)


def test_a_row_is_not_its_own_neighbour_even_among_copies():
    found = KNeighborsClassifier(2).fit(np.zeros((4, 1)), [0, 1, 0, 1]).kneighbors()[1]
    assert found.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1]]


def test_a_row_of_zeros_is_at_right_angles_to_everything():
    x = np.array([[0, 0], [1e-200, 0], [-3e200, 0]])
    found = KNeighborsClassifier(3, metric="cosine").fit(x, [0, 1, 2]).kneighbors(x[:2])[0]
    assert_allclose(found, [[1, 1, 1], [0, 1, 2]])


def test_points_that_are_more_than_the_device_holds_are_streamed(monkeypatch):
    whole = KNeighborsClassifier().fit(X, Y).kneighbors(QUERIES)
    monkeypatch.setattr(devices, "is_lone_cpu", lambda: False)
    monkeypatch.setattr(devices, "memory_budget", lambda: X.nbytes / 2)
    assert_allclose(KNeighborsClassifier().fit(X, Y).kneighbors(QUERIES), whole)


def test_points_that_are_too_many_to_copy_are_screened_in_parts_with_the_same_ties(monkeypatch):
    x, queries, copied, screen = X.round(), QUERIES.round(), [], screening.Screen
    monkeypatch.setattr(nearest, "MOST_COPIED", x.size // 3)
    monkeypatch.setattr(screening, "Screen", lambda x, p: copied.append(x.size) or screen(x, p))
    found = KNeighborsClassifier(9).fit(x, Y).kneighbors(queries)[1]
    squares = ((queries[:, None] - x[None]) ** 2).sum(axis=2)
    assert_array_equal(found, squares.argsort(axis=1, kind="stable")[:, :9])
    assert max(copied) <= x.size // 3
