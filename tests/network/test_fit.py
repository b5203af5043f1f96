"""The training loop, against one written out from `training.epoch`."""

import runpy
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from justenough_jax import InputError, checkpoint, network
from justenough_jax.network import training

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
X = RNG.normal(size=(71, 4)).astype(np.float32)
LABELS = (X[:, 0] + RNG.normal(size=71) > 0).astype(int)
ROWS, HELD = (X[:30], LABELS[:30]), (X[30:], LABELS[30:])
PARAMS, RECIPE = network.init(KEY, (4, 16, 2)), training.Recipe(optax.adam(0.01), 8, dropout=0.1)
fit = partial(training.fit, KEY, PARAMS, *ROWS, RECIPE, validation=HELD, patience=3)


def size(params):
    return {"size": optax.tree.norm(params)}


@pytest.fixture(scope="module")
def fitted():
    return fit(60, monitor=size)


def test_it_keeps_the_best_epoch_and_stops_when_patience_runs_out(fitted):
    state, each, wanted = training.start(KEY, PARAMS, RECIPE), [], []
    while not wanted or len(wanted) - 1 - np.argmin(wanted, axis=0)[1] < 3:
        state, cost = training.epoch(state, *ROWS, RECIPE)
        each.append(state.params)
        wanted.append((cost, network.loss(state.params, *HELD), size(state.params)["size"]))
    assert 4 < len(each) < 60
    found = [fitted.history[name] for name in ("cost", "validation", "size")]
    assert_allclose(np.transpose(found), wanted, rtol=1e-5)
    assert fitted.run.best_epoch == len(each) - 3
    jax.tree.map(assert_array_equal, fitted.params, each[-4])


def test_under_vmap_each_run_stops_by_itself(fitted):
    def one(key):
        return training.fit(
            key, PARAMS, *ROWS, RECIPE, 60, validation=HELD, patience=3, monitor=size
        )

    both = jax.jit(jax.vmap(one))(jnp.stack([KEY, jax.random.key(5)]))
    first, done = jax.tree.map(lambda x: x[0], both), fitted.run.epochs
    jax.tree.map(partial(assert_allclose, atol=1e-5), first.params, fitted.params)
    for name, values in first.history.items():
        assert_allclose(values, [*fitted.history[name], *[np.nan] * (60 - done)], rtol=1e-4)
    assert np.isfinite(both.history["cost"]).sum(axis=1).tolist() == both.run.epochs.tolist()


def test_a_run_that_is_saved_and_resumed_is_the_same_run(fitted, tmp_path):
    cut = fitted.run.epochs - 1  # after the best epoch, with patience partly spent
    checkpoint.save(tmp_path / "run", fit(cut).run)
    again = fit(60, resume=checkpoint.load(tmp_path / "run", like=fit(0).run))
    assert_array_equal(again.history["validation"], fitted.history["validation"][cut:])
    jax.tree.map(assert_array_equal, again.params, fitted.params)


def test_with_no_validation_the_last_epoch_is_kept(capsys):
    last = fit(3, validation=None, patience=None, progress=True)
    jax.tree.map(assert_array_equal, last.params, last.run.state.params)
    assert list(last.history) == ["cost"]
    assert capsys.readouterr().out == ""


def test_a_gradient_of_ones_own_trains_any_tree_and_never_sees_padding():
    def gradient(key, params, x, t):
        error = x @ params["w"] + params["b"] - t
        return jnp.mean(error**2), {"w": 2 * x.T @ error / len(x), "b": None}

    recipe = training.Recipe(optax.adamw(0.1), 8, shuffle=False, gradient=gradient)
    params, t = {"w": jnp.ones(4), "b": jnp.float32(2)}, X.sum(axis=1)
    found = training.fit(KEY, params, X[:11], t[:11], recipe, 1, validation=(X, t))
    w, state = params["w"], recipe.optimiser.init(params["w"])
    for rows in (slice(8), slice(8, 11)):
        own = gradient(KEY, {"w": w, "b": 2}, X[rows], t[rows])[1]["w"]
        updates, state = recipe.optimiser.update(own, state, w)
        w += updates
    assert_allclose(found.params["w"], w, rtol=1e-5)
    assert found.params["b"] == 2
    assert_allclose(found.history["validation"], np.mean((X @ w + 2 - t) ** 2), rtol=1e-5)


def test_direct_feedback_alignment_learns():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "feedback_alignment.py"))
    assert example["accuracy"] > 0.93


def backprop_alone(key, params, x, t):
    return network.backprop(params, x, t)


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({"validation": X}, {}, "as a pair"),
        ({"validation": (X, LABELS[:5])}, {}, "a row of inputs for each target"),
        ({"validation": (X, LABELS + 1)}, {}, "With 2 classes"),
        ({"patience": 0}, {}, "The patience"),
        ({"monitor": optax.tree.norm}, {}, "must return a dictionary"),
        ({"monitor": lambda params: {"cost": 0}}, {}, "other names"),
        ({}, {"gradient": backprop_alone}, "apply any dropout"),
        ({}, {"gradient": backprop_alone, "dropout": 0}, "must return a pair"),
    ],
)
def test_a_slip_is_named(options, changes, message):
    with pytest.raises(InputError, match=message):
        training.fit(KEY, PARAMS, *ROWS, RECIPE._replace(**changes), 1, **options)
