"""Code on which a checker is easily sure, and wrong."""

import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from benchmarks.gradients.operations import OPERATIONS
from justenough_jax import InputError
from justenough_jax.gradcheck import check, progress

RNG = np.random.default_rng(0)
W, X = jnp.float32(RNG.normal(size=(2, 16, 16)) / 4)
V = np.float32([0.3, -1.2, 2.0])


def on_host(grad):
    """The same gradient, as code that cannot be traced."""
    return lambda *args: jax.tree.map(np.asarray, grad(*args))


def waves(v):
    return jnp.sin(v).sum()


@pytest.mark.parametrize("form", [lambda grad: grad, on_host])
@pytest.mark.parametrize(("factor", "cause"), [(-1, "sign flipped"), (1.01, "1.01")])
def test_a_bug_in_the_float32_branch_alone(form, factor, cause):
    def grad(v):
        return jnp.cos(v) * (factor if v.dtype == np.float32 else 1)

    report = check(waves, form(grad), V)
    assert report.verdict == "fail"
    assert cause in report.leaves[0].cause


@pytest.mark.parametrize("form", [lambda grad: grad, on_host])
def test_a_right_formula_that_float32_ruins_neither_passes_nor_fails(form):
    def loss(v):
        return jax.nn.sigmoid(v).sum()

    def grad(v):
        return jax.nn.sigmoid(v) * (1 - jax.nn.sigmoid(v))

    report = check(loss, form(grad), np.float32([18, 19]))
    assert report.verdict == "inconclusive"
    assert "rounding in float32 changes it by" in report.leaves[0].cause


@jax.jit
def mixed(w):
    hidden = jnp.tanh(X.astype(jnp.bfloat16) @ w.astype(jnp.bfloat16))
    return jnp.mean(hidden.astype(jnp.float32) ** 2)


@pytest.mark.parametrize("form", [lambda grad: grad, on_host])
def test_a_pass_in_bfloat16_would_have_seen_five_percent(form):
    right, noise = jax.jit(jax.grad(mixed)), RNG.normal(size=W.shape).astype(np.float32)
    report = check(mixed, form(right), W)
    assert report.verdict == "pass", report
    assert report.resolution < 0.05
    error = 0.05 * np.linalg.norm(right(W)) / np.linalg.norm(noise) * noise
    for wrong in (lambda w: 1.4 * right(w), lambda w: 0.95 * right(w), lambda w: right(w) + error):
        assert check(mixed, form(wrong), W).verdict == "fail"


def test_a_cast_that_cannot_be_seen_does_not_fail_a_right_gradient():
    def loss(v):
        return float(np.sum(np.sin(np.asarray(v).astype(np.float16).astype(float)) + np.asarray(v)))

    assert check(loss, lambda v: np.cos(v) + 1, V).verdict != "fail"


def solve(b, tolerance, rate):
    z = np.zeros_like(np.asarray(b))
    while np.abs((new := rate * np.tanh(z) + b) - z).max() > tolerance:
        z = new
    return z


@pytest.mark.parametrize("tolerance", [1e-4, 1e-5, 1e-6])
@pytest.mark.parametrize("rate", [0.3, 0.9])
def test_a_numpy_loss_that_is_only_as_exact_as_its_solver(tolerance, rate):
    def loss(b):
        return np.sum(solve(b, tolerance, rate) ** 2)

    def implicit(b, factor=1):
        z = solve(b, tolerance, rate)
        return factor * 2 * z / (1 - rate / np.cosh(z) ** 2)

    b = np.array([0.05, -0.4, 0.2])
    report = check(loss, implicit, b)
    assert report.verdict == "pass", report
    assert check(loss, partial(implicit, factor=1.05), b).verdict == "fail"


def test_a_fixed_point_in_jax():
    function, (w, b) = OPERATIONS["fixed_point_1e-4"].problem("", seed=0)

    def loss(w):
        return jnp.sum(function(w, b) ** 2)

    report = check(jax.jit(loss), jax.jit(jax.grad(loss)), w)
    assert report.verdict == "pass", report
    assert "only as exact as its solver" in str(report)


def test_rtol_excuses_that_much_and_no_more():
    def grad(factor):
        return lambda v: factor * np.cos(v)

    assert "rtol" in str(check(waves, grad(1.005), V))
    assert check(waves, grad(1.08), V, rtol=0.1)
    assert check(waves, grad(1.12), V, rtol=0.1).verdict == "fail"
    with pytest.raises(InputError, match="rtol"):
        check(waves, grad(1), V, rtol=-1)


@pytest.mark.parametrize("who", ["loss", "gradient"])
def test_new_random_numbers_on_each_call_are_named(who):
    rng = np.random.default_rng(0)

    def factor(name):
        return rng.normal(1, 0.01) if name == who else 1

    report = check(lambda v: waves(v) * factor("loss"), lambda v: np.cos(v) * factor("gradient"), V)
    assert report.verdict == "inconclusive"
    assert f"the {who} gives another value on each call" in report.leaves[0].cause


def test_a_conjugated_gradient_is_named():
    report = check(lambda z: np.sum(np.abs(z) ** 2), lambda z: 2 * z, np.array([1 + 2j, 3 - 1j]))
    assert report.leaves[0].cause.startswith("conjugated")


@pytest.mark.parametrize("params", [V, (V[0], V[1]), 0.5])
def test_value_and_grad_and_has_aux(params):
    def loss(p):
        return waves(jnp.asarray(p))

    def with_aux(p):
        return loss(p), {"size": 2 * loss(p)}

    assert check(loss, jax.value_and_grad(loss), params)
    for transform in (jax.grad, jax.value_and_grad):
        assert check(with_aux, transform(with_aux, has_aux=True), params, has_aux=True)
    assert check(loss, lambda p: (loss(p), p), params).verdict == "fail"
    with pytest.raises(InputError, match="has_aux=True"):
        check(with_aux, jax.grad(loss), params)


def test_scipys_lists():
    assert check(rosen, rosen_der, [1.3, 0.7, 0.8])
    assert check(rosen, lambda x: rosen_der(x).tolist(), np.array([1.3, 0.7, 0.8]))
    assert check(rosen, lambda x: [*rosen_der(x)[:2], 0], [1.3, 0.7, 0.8]).faulty == ("[2]",)
    assert "extra leaf" in str(check(rosen, lambda x: [*rosen_der(x), 0], [1.3, 0.7]))


def test_a_short_budget_gets_fewer_probes_and_a_slow_loss_shows_progress(monkeypatch, capsys):
    calls = []

    def loss(w):
        calls.append(time.sleep(0.002))
        return np.sin(np.asarray(w)).sum()

    assert check(loss, np.cos, W)
    assert capsys.readouterr().err == ""
    usual = len(calls)
    monkeypatch.setattr(progress, "INTERVAL", 0.01)
    report = check(loss, np.cos, W, budget=0)
    assert report.verdict == "pass"
    assert "fewer probes" in str(report)
    assert len(calls) - usual < 0.7 * usual
    assert "leaf 1 of 1" in capsys.readouterr().err
    assert not check(loss, lambda w: 1.01 * np.cos(w), W, budget=0)


def test_an_edited_helper_is_not_stale():
    factor = [1.0]

    def grad(v):
        return factor[0] * jnp.cos(v)

    assert check(waves, grad, V)
    factor[0] = 2.0
    assert not check(waves, grad, V)


def in_float32(offset):
    """Σ sin w, beside a large number that leaves it few digits."""
    offset = np.float32(offset)
    return lambda w: (offset + np.sin(np.asarray(w, np.float32)).sum()) - offset


def test_a_loss_with_few_digits_does_not_fail_a_right_gradient():
    for seed in range(50):
        w = np.random.default_rng(seed).normal(size=3).astype(np.float32)
        assert check(in_float32(3e3), np.cos, w, seed=seed).verdict != "fail"


def test_a_noisy_loss_gets_directions_enough_to_see_five_percent():
    for seed in range(20):
        error, w = np.random.default_rng(seed).normal(size=(2, 400)).astype(np.float32)
        error *= 0.05 * np.linalg.norm(np.cos(w)) / np.linalg.norm(error)

        def loss(w):
            return np.float32(4e4) + np.sin(np.asarray(w, np.float32)).sum()

        assert check(loss, lambda w, error=error: np.cos(w) + error, w, seed=seed).faulty


def test_autodiff_fails_a_gross_error_that_the_differences_cannot_see():
    assert check(lambda v: 1e20 + waves(v), lambda v: -jnp.cos(v), jnp.ones(3)).faulty


def test_a_gradient_that_is_all_rounding_passes_as_zero():
    def loss(v):
        return jax.nn.softmax(v).sum()

    assert check(loss, jax.grad(loss), jnp.asarray(np.random.default_rng(0).normal(size=5)))


def test_a_unit_that_float32_carries_across_a_kink():
    w = np.random.default_rng(0).normal(size=4).astype(np.float32)
    edge = float(w[0]) * 0.1 - 1e-12

    def n(w):
        return np.asarray(w) * w.dtype.type(0.1) - w.dtype.type(edge)

    assert check(
        lambda w: np.sum(np.maximum(n(w), 0) + np.sin(w)), lambda w: 0.1 * (n(w) > 0) + np.cos(w), w
    )


def test_a_loss_near_zero_is_still_run_in_float64():
    def loss(v):
        return np.log(np.mean(np.exp(np.asarray(v))))

    assert check(loss, lambda v: np.exp(v) / np.exp(v).sum(), 1e-9 * V).verdict != "fail"
