"""Wrong gradients that hide, each beside its right twin; and what a pass owns to leaving out."""

import math
import time
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from justenough_jax.gradcheck import check, check_function

W, A = jnp.sin(jnp.arange(6.0)).reshape(3, 2), jnp.cos(jnp.arange(15.0)).reshape(5, 3)


def product(factor):
    """a @ w, with this factor in the gradient of w."""
    rule = jax.custom_vjp(lambda w, a: a @ w)
    rule.defvjp(
        lambda w, a: (a @ w, (w, a)), lambda kept, g: (factor * kept[1].T @ g, g @ kept[0].T)
    )
    return rule


def model(factor):
    class Model(NamedTuple):
        w: jax.Array
        scale: float = 2.0

        def __call__(self, a):
            return self.scale * product(factor)(self.w, a)

    return Model(W)


@pytest.mark.parametrize(
    ("form", "path"),
    [
        (model, "f.w"),
        (lambda factor: model(factor).__call__, "f.args[0].w"),
        (lambda factor: jax.tree_util.Partial(product(factor), W), "f.args[0]"),
        (lambda factor: partial(product(factor), W), "f.args[0]"),
    ],
)
def test_a_models_own_parameters_are_checked(form, path):
    assert check_function(form(1), A)
    assert check_function(form(-7), A).faulty == (f"{path} (reverse)",)


def test_a_pass_names_what_it_held_fixed_and_what_it_could_not_reach():
    assert "Held fixed: f.w, f.scale." in str(check_function(model(-7), A, argnums=0))
    report = check_function(lambda a, n, *, b: b * a**n, A, 2, b=A)
    assert "Held fixed: args[1], kwargs['b']." in str(report)
    assert "closes over" not in str(report)
    for hidden in (lambda a: model(-7)(a), jax.jit(lambda a: model(-7)(a))):
        assert "closes over, 1 in all, of shapes (3, 2)" in " ".join(
            check_function(hidden, A).notes
        )


@pytest.mark.parametrize("params", [[1.5, 2], (1.5, 2), {0: 1.5, 1: 2}])
def test_a_whole_number_among_floats_is_checked(params):
    def loss(x):
        return x[0] ** 2 + x[1] ** 2

    assert len(check(loss, lambda x: [2.0 * x[0], 2.0 * x[1]], params).leaves) == 2
    assert check(loss, lambda x: [2.0 * x[0], -77.0], params).faulty == ("[1]",)


@pytest.mark.parametrize("xp", [jnp, np])
@pytest.mark.parametrize(
    "scales", [[1e7, 1, 1], [1e8, 1e4, 1], [1e7] * 299 + [1], [1e7] + [1] * 299], ids=len
)
def test_a_wrong_entry_beside_far_larger_ones(xp, scales):
    c, w = np.array(scales), xp.linspace(1, 3, len(scales))

    def loss(w):
        return xp.sum(c * xp.asarray(w) ** 2)

    assert check(loss, lambda w: 2 * c * w, w)
    for factor in (-1, 0, 1.1):
        slip = np.append(np.ones(len(c) - 1), factor)
        leaf = check(loss, lambda w, slip=slip: 2 * c * w * slip, w).leaves[0]
        assert (leaf.verdict, leaf.worst.position) == ("fail", (len(c) - 1,))


def test_entries_too_small_for_the_differences_are_named():
    c = np.array([1e20, 1, 1])
    report = check(lambda w: np.sum(c * np.asarray(w) ** 2), lambda w: 2 * c * w, np.ones(3))
    assert "Not checked: params (2 of 3 entries" in str(report)


def test_a_wrong_factor_is_seen_beside_a_zero():
    def loss(w):
        return jnp.sum(w**2)

    assert "Zero here, so checked just beside" in str(check(loss, lambda w: 2 * w, jnp.zeros(3)))
    wrong = check(loss, lambda w: -7 * w, jnp.zeros(3))
    assert "off by a constant factor, 3.5" in wrong.leaves[0].cause


def test_only_what_was_measured_to_be_zero_is_called_rightly_zero():
    params = {"a": np.float32(2), "b": np.float32(1)}

    def grad(p):
        return {"a": 2e20 * p["a"], "b": 0 * p["b"]}

    assert "Rightly zero" in str(check(lambda p: 1e20 * p["a"] ** 2, grad, params))
    drowned = str(check(lambda p: 1e20 * float(p["a"]) ** 2 + math.sin(p["b"]), grad, params))
    assert "Rightly zero" not in drowned
    assert "Not checked: ['b'] (anything below" in drowned


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.1, "fail")])
def test_a_loss_that_raises_outside_its_domain(factor, verdict):
    def log_likelihood(p):
        return sum(2 * math.log(v) + 5 * math.log(1 - v) for v in np.asarray(p, float))

    p = np.array([0.3, 1e-7, 0.99999])
    assert check(log_likelihood, lambda p: factor * (2 / p - 5 / (1 - p)), p).verdict == verdict

    def root(a):
        return np.linalg.cholesky((np.asarray(a) + np.asarray(a).T) / 2)

    def inverse(a):
        return factor * np.linalg.inv(root(a) @ root(a).T)

    a = np.array([[1, 0.9999], [0.9999, 1]])
    assert check(lambda a: 2 * np.log(np.diag(root(a))).sum(), inverse, a).verdict == verdict


@pytest.mark.parametrize("size", [3, 3000])
def test_a_sort_with_two_close_values(size):
    x, w = np.random.default_rng(3).random((2, size))
    x[0] = x[-1] + 2e-8

    def grad(x):
        return w[np.argsort(np.argsort(x))]

    assert check(lambda x: np.sort(x) @ w, grad, x)
    assert not check(lambda x: np.sort(x) @ w, lambda x: 1.05 * grad(x), x)


def test_the_clock_plays_no_part(monkeypatch):
    def report():
        return check(lambda w: np.sin(np.asarray(w)).sum(), np.cos, A).as_dict()

    quick, ticks = report(), iter(range(0, 10**9, 100))
    monkeypatch.setattr(time, "perf_counter", lambda: next(ticks))
    assert repr(report()) == repr(quick)
