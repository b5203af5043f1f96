import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gradients.operations import OPERATIONS, with_vjp
from justenough_jax import InputError, gradcheck, network
from justenough_jax.gradcheck import check_function, check_part
from tests.network import stacks

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(2, 2, 4)).astype(np.float32)


@pytest.fixture(autouse=True)
def usual_broadcasting():
    with jax.numpy_rank_promotion("allow"):
        yield


@pytest.mark.parametrize(
    ("name", "bug"),
    [
        ("recurrent", "only when large"),
        ("pallas_kernel", "last block"),
        ("mixed_precision", "5%"),
        ("fourier", "conjugated"),
        ("second_order", "frozen cotangent"),
    ],
)
def test_an_operation_passes_and_its_bug_is_traced_to_its_rule(name, bug):
    operation = OPERATIONS[name]
    right, wrong = (
        check_function(function, *args, order=operation.order)
        for function, args in (operation.problem(each, seed=0) for each in ("", bug))
    )
    assert (right.verdict, wrong.verdict) == ("pass", "fail"), f"{right}\n{wrong}"
    (rule,) = wrong.guilty
    lines, first = inspect.getsourcelines(operation.build)
    assert rule.file == inspect.getfile(operation.build)
    assert "def rule(" in lines[rule.line - first + 1]
    assert f"{rule.file}:{rule.line}" in str(wrong)


@with_vjp(lambda g, x: (g * jnp.cos(x),))
def sine(x):
    return jnp.sin(x)


@with_vjp(lambda g, x: (g * jnp.sin(x),))
def cosine(x):
    return jnp.cos(x)


@with_vjp(lambda g, x: jax.vjp(cosine, x)[1](g))
def wrapper(x):
    return cosine(x)


def test_check_names_the_innermost_rule_in_a_branch():
    def loss(x):
        return jax.lax.cond(x[0, 0] < 9, wrapper, sine, sine(x)).sum()

    report = gradcheck.check(loss, jax.grad(loss), X)
    verdicts = {rule.name: rule.verdict for rule in report.rules}
    assert verdicts == {"sine": "pass", "wrapper": "inconclusive", "cosine": "fail"}
    assert "sign flipped" in report.guilty[0].cause


def test_rules_that_pass_alone_let_autodiff_settle_a_noisy_loss():
    noisy = with_vjp(lambda g, x: (g,))(
        lambda x: jax.pure_callback(np.float32, jax.ShapeDtypeStruct(x.shape, np.float32), x)
    )

    def loss(x):
        return noisy(1e5 + sine(x).sum())

    report = gradcheck.check(loss, jax.grad(loss), X)
    assert report.verdict == "pass", report
    assert [rule.verdict for rule in report.rules] == ["pass", "pass"]


def test_pytrees_argnums_and_keywords():
    def f(tree, y, count, *, scale):
        return {"a": scale * sine(tree["x"]) ** count, "b": [cosine(y) * 1e-9, jnp.argmax(y)]}

    args = {"x": X, "name": "text"}, Y, 2
    assert check_function(f, *args, scale=3.0).faulty == ("args[1] (reverse)",)
    gradcheck.assert_function_correct(f, *args, argnums=0, scale=3.0)
    with pytest.raises(AssertionError, match="Guilty rule: cosine"):
        gradcheck.assert_function_correct(f, *args, argnums=[-2], scale=3.0)


def test_each_mode_that_the_function_has_and_those_that_it_must():
    def looped(x, factor):
        rule = jax.custom_jvp(jnp.sin)
        rule.defjvps(lambda t, _, x: factor * t * jnp.cos(x))
        return jax.lax.while_loop(lambda x: x[0] < 3, lambda x: (x[0] + 1, rule(x[1])), (0, x))[1]

    report = check_function(looped, X, factor=1)
    assert [leaf.path for leaf in report.leaves] == ["args[0] (forward)"]
    assert report
    assert check_function(looped, X, factor=1.1).verdict == "fail"
    assert "it raises TypeError" in str(check_function(sine, X, modes=["fwd"]))


def test_modes_that_are_not_each_others_transpose():
    def solve(b, transposed):
        a = jnp.array([[2.0, 1], [0, 3]], b.dtype)
        forwards, backwards = (lambda _, b, m=m: jnp.linalg.inv(m) @ b for m in (a, transposed(a)))
        return jax.lax.custom_linear_solve(lambda x: a @ x, b, forwards, backwards)

    assert "each other's transpose" in str(check_function(solve, X[:, 0], transposed=jnp.transpose))
    report = check_function(solve, X[:, 0], transposed=jnp.asarray)
    assert report.faulty == ("args[0] (reverse)",)
    assert "and not with reverse mode" in report.leaves[1].agreement


def test_a_python_branch_and_a_number_that_must_be_known():
    def f(x, power):
        return x**2 * power if power > 1 else x

    report = check_function(f, X, 2.5)
    assert report, report
    assert "Held fixed: args[1]" in str(report)
    assert check_function(lambda x: x**2 if x > 0 else -x, 1.5)


def test_a_rule_that_raises_fails_and_a_nan_is_no_verdict():
    misshapen = with_vjp(lambda g, x: (g.T,))(jnp.sin)
    assert "it raises" in check_function(misshapen, X).leaves[0].cause
    assert check_function(jnp.log, -np.abs(X)).verdict == "inconclusive"
    for f, x in ((jnp.argmax, X), (jnp.sin, np.arange(3))):
        with pytest.raises(InputError, match="no floating-point"):
            check_function(f, x)


class Forgetful(stacks.Gain):
    def backward(self, a, s):
        return stacks.Gain((a * s).mean(0)), s


def test_a_layer_an_activation_and_a_cost():
    assert check_part(stacks.Gain(Y[0]), X)
    report = check_part(Forgetful(Y[0]), X)
    assert report.faulty == ("['a']", "['layer'].gain")
    assert check_part(stacks.SINE)
    assert not check_part(stacks.SINE._replace(derivative=jnp.sin), X)
    assert check_part(stacks.LOG_COSH, X, Y)
    squared = network.COSTS["squared"]
    assert check_part(squared._replace(target_slope=squared.sensitivity), X, Y).faulty == ("['t']",)
    with pytest.raises(InputError, match="a Cost with n and t"):
        check_part(squared, X)
