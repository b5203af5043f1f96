"""Each quantity against the whole Jacobian or Hessian, by autodiff in float64."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy.stats import spearmanr

from justenough_jax import InputError, network
from justenough_jax.network import Layer, Residual, attribution, curvature, training
from justenough_jax.network.curvature import _passes
from tests.network import stacks
from tests.network.test_state import LABELS, LAST, NORMALISED, PARTLY, X

KEY = jax.random.key(0)
# Its Hessian in the logits is neither diagonal nor positive.
WAVY = network.Cost(
    lambda n: n,
    lambda n, t: jnp.cos((n * t).sum(-1)) + (n**2).sum(-1) / 9,
    lambda n, t: -jnp.sin((n * t).sum(-1, keepdims=True)) * t + 2 * n / 9,
)


def problem(name):
    rng = np.random.default_rng(0)
    if name == "images":
        params, activation, x = stacks.random_stack(3)
        return params, x, rng.random((3, 3)), activation, "tse"
    if name == "tokens":
        _, attention, _, gru, *_ = stacks.sequence_layers(rng)
        block = Residual((attention, stacks.dense(rng, 4, 4)), "gelu")
        params = network.Embedding(rng.normal(size=(5, 4))), block, gru, stacks.dense(rng, 4, 3)
        return params, rng.integers(5, size=(3, 2)), rng.integers(3, size=(3, 2)), "tanh", "xe"
    block = Residual((stacks.dense(rng, 4, 4), stacks.Gain(rng.normal(size=4))), "tanh")
    params = stacks.dense(rng, 5, 4), block, stacks.dense(rng, 4, 3)
    cost = {"dense": "xe", "wavy": WAVY}[name]
    return params, rng.normal(size=(7, 5)), rng.random((7, 3)), "gelu", cost


def by_autodiff(params, x, t, activation, cost):
    """The Hessian, the Jacobian, G, and each example's gradient."""
    theta, unravel = ravel_pytree(params)

    def loss(theta, x, t):
        return network.loss(unravel(theta), x, t, activation=activation, cost=cost)

    def logits(theta):
        return network.logits(unravel(theta), x, activation=activation)

    n, value = logits(theta), network.COSTS.get(cost, cost).value
    jacobian = jax.jacfwd(logits)(theta).reshape(n.size, -1)
    in_logits = jax.hessian(lambda n: value(n, t).mean())(n).reshape(n.size, -1)
    each = jax.vmap(jax.grad(loss), (None, 0, 0))(theta, x[:, None], t[:, None])
    matrix = jacobian.T @ in_logits @ jacobian
    return jax.hessian(loss)(theta, x, t), jacobian.reshape(len(x), -1, len(theta)), matrix, each


def exact(params, x, t, activation, cost):
    return jax.device_get(
        jax.jit(by_autodiff, static_argnums=(3, 4))(params, x, t, activation, cost)
    )


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def assert_close(found, wanted, tolerance=1e-10):
    assert_allclose(flat(found), flat(wanted), rtol=0, atol=tolerance * np.abs(flat(wanted)).max())


@pytest.mark.parametrize("name", ["dense", "wavy", "images", "tokens"])
def test_every_quantity_is_autodiffs(float64, monkeypatch, name):
    if name == "wavy":  # so that the rows, the passes and the gradients all go in parts
        monkeypatch.setattr(_passes, "ENTRIES_AT_ONCE", 22)
        monkeypatch.setattr(_passes, "FEWEST_ROWS", 1)
    params, x, t, activation, cost = problem(name)
    hessian, jacobian, matrix, each = exact(params, x, t, activation, cost)
    v, options = optax.tree.random_like(KEY, params), {"activation": activation, "cost": cost}
    assert_close(curvature.hessian_product(params, x, t, v, **options), hessian @ flat(v))
    assert_close(curvature.gauss_newton_product(params, x, t, v, **options), matrix @ flat(v))
    assert_close(curvature.gauss_newton_diagonal(params, x, t, **options), matrix.diagonal())
    assert_close(curvature.gradient_variance(params, x, t, **options), each.var(axis=0))
    kernel = np.einsum("mcp,ndp->mncd", jacobian, jacobian[:2])
    found = curvature.ntk(params, x, x[:2], **options)
    assert found.shape == kernel.shape
    assert_close(found, kernel)


@pytest.fixture(scope="module")
def dense():
    with jax.enable_x64(True):
        params, x, t, activation, cost = problem("dense")
        return (params, x, t), exact(params, x, t, activation, cost)


@pytest.mark.parametrize("k", [3, 60])
def test_the_top_eigenvalues_are_the_largest_and_not_the_farthest_from_0(float64, dense, k):
    (params, x, t), (hessian, *_) = dense
    found = curvature.top_eigenvalues(KEY, params, x, -t, k, activation="gelu")
    wanted = np.linalg.eigvalsh(-hessian)[::-1]
    assert wanted[0] < -wanted[-1]
    assert_close(found, wanted[:k])


@pytest.mark.parametrize("name", ["dense", "wavy"])
def test_the_sampled_diagonal_is_unbiased(float64, name):
    params, x, t, activation, cost = problem(name)
    diagonal = partial(
        curvature.gauss_newton_diagonal, params, x, t, activation=activation, cost=cost
    )
    draws = jax.vmap(lambda key: ravel_pytree(diagonal(key=key, samples=2))[0])(
        jax.random.split(KEY, 4000)
    )
    error = draws.std(axis=0) / np.sqrt(len(draws))
    assert (np.abs(draws.mean(axis=0) - flat(diagonal())) <= 4.5 * error + 1e-12).all()
    assert error.max() > 0


def test_kronecker_factors_are_exact_for_one_example_and_are_means_over_many(float64, dense):
    (params, x, t), _ = dense
    factors = jax.vmap(lambda x, t: curvature.kronecker_factors(params, x, t, activation="gelu"))(
        x, t
    )
    whole = curvature.kronecker_factors(params, x, t, activation="gelu")
    assert_close(whole, jax.tree.map(lambda each: each.mean(axis=0), factors))
    matrix, start = exact(params, x[:1], t[:1], "gelu", "xe")[2], 0
    for own in jax.tree.map(lambda each: each[0], factors):
        block = np.kron(*own) if isinstance(own, curvature.Factors) else np.diag(own.gain)
        wanted = matrix[start : start + len(block), start : start + len(block)]
        assert_close(block, wanted if isinstance(own, curvature.Factors) else wanted * np.eye(4))
        start += len(block)
    assert start == len(matrix)


def test_a_convolutions_factors_sum_a_and_average_s_over_its_places(float64):
    rng = np.random.default_rng(0)
    first, rest = (
        stacks.convolution(rng, (2, 2), 1, 3),
        (network.Flatten(), stacks.dense(rng, 12, 2)),
    )
    x, t = rng.normal(size=(5, 3, 3, 1)), np.zeros((5, 2))
    found, *_ = curvature.kronecker_factors((first, *rest), x, t, activation="tanh", cost="squared")
    a = np.lib.stride_tricks.sliding_window_view(x[..., 0], (2, 2), (1, 2)).reshape(20, 4)
    a = np.c_[a, np.ones(20)]
    logits = partial(network.logits, rest, activation="tanh")
    s = jax.vmap(jax.jacrev(lambda n: logits(jnp.tanh(n)[None])))(first.forward(x)).reshape(-1, 3)
    assert_close(found, (a.T @ a / 5, 2 * s.T @ s / 20))


def test_kronecker_solve_inverts_the_product(float64):
    rng = np.random.default_rng(0)
    factors = curvature.Factors(*(np.cov(rng.normal(size=(n, 50))) for n in (9, 3)))
    v = (stacks.convolution(rng, (2, 2), 2, 3),)
    found = curvature.kronecker_solve([factors], v, 1e-24)
    assert_close(np.kron(*factors) @ flat(found), v)


def test_solve_and_influence_use_the_exact_inverse(float64, dense):
    (params, x, t), (_, jacobian, matrix, each) = dense
    inverse, direction = np.linalg.inv(matrix + 0.01 * np.eye(len(matrix))), np.array([1.0, -1, 0])
    assert_close(
        curvature.solve(params, x, t, params, 0.01, activation="gelu"), inverse @ flat(params), 1e-9
    )
    found = curvature.influence(params, x[0], direction, x, t, 0.01, activation="gelu")
    assert_close(found, -each @ inverse @ (direction @ jacobian[0]) / len(x), 1e-9)


def test_laplace_is_its_formula(float64, dense):
    (params, x, t), (_, jacobian, matrix, _) = dense
    found = curvature.laplace(params, x[:2], x, t, 2.0, activation="gelu")
    posterior = np.linalg.inv(len(x) * matrix + 2 * np.eye(len(matrix)))
    wanted = jacobian[:2] @ posterior @ jacobian[:2].swapaxes(1, 2)
    assert_close(found.covariance, wanted, 1e-9)
    slopes = jax.vmap(jax.jacobian(jax.nn.softmax))(
        network.logits(params, x[:2], activation="gelu")
    )
    assert_close(
        found.standard_error**2, np.einsum("ncd,nde,nce->nc", slopes, wanted, slopes), 1e-9
    )


def test_laplaces_bars_cover_the_truth_as_often_as_they_should():
    """Truths are drawn from the prior, of a linear model. The noise is found from the residuals."""
    rng, trials = np.random.default_rng(0), 2000
    x, query, truths = rng.normal(size=(150, 2)), np.array([3.0, -1]), rng.normal(size=(trials, 3))
    design = np.c_[x, np.ones(150)]
    t = truths @ design.T + 0.5 * rng.normal(size=(trials, 150))
    peaks = np.linalg.solve(design.T @ design + 0.25 * np.eye(3), design.T @ t.T).T

    def predicted(peak, t):
        return curvature.laplace(
            (Layer(peak[:2, None], peak[2:]),), query, x, t[:, None], cost="squared"
        )

    found = jax.vmap(predicted)(peaks, t)
    is_covered = (
        np.abs(found.output[:, 0] - truths @ [*query, 1]) < 1.96 * found.standard_error[:, 0]
    )
    assert abs(is_covered.mean() - 0.95) < 4 * np.sqrt(0.95 * 0.05 / trials)


@pytest.mark.filterwarnings("ignore:'C' was deprecated")
def test_influence_ranks_as_refitting_without_each_row_does():
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    x = rng.normal(size=(61, 4)) @ rng.normal(size=(4, 4))
    labels = (x[:, :3] + rng.gumbel(size=(61, 3))).argmax(axis=1)
    (query, *rows), labels, direction = np.c_[x, np.ones(61)], labels[1:], np.array([1.0, -1, 0])

    def weights(taken):
        model = LogisticRegression(
            C=1 / (60 * 0.01), fit_intercept=False, tol=1e-9, solver="newton-cg"
        )
        return model.fit(rows, labels, sample_weight=taken).coef_.T

    whole = weights(np.ones(60))
    drops = [query @ (whole - weights(taken)) @ direction for taken in 1 - np.eye(60)]
    arguments = (Layer(whole[:4], whole[4]),), jnp.array(x[0]), direction, x[1:], labels
    found = curvature.influence(*arguments, 0.01)
    assert (
        spearmanr(found, drops).statistic
        > 0.95
        > spearmanr(attribution.influence(*arguments), drops).statistic
    )
    assert np.polyfit(found, drops, 1)[0] == pytest.approx(1, abs=0.35)


def test_kfac_is_not_slowed_by_inputs_that_are_far_from_round():
    x = X[:, :2] @ np.float32([[1, 1], [0, 0.05]])
    t, params = X[:, 1:2], network.init(KEY, (2, 1))
    kfac = partial(curvature.kfac, damping=1e-9, activation="relu", cost="squared")
    plain, ours = (
        training.train(
            KEY, params, x, t, training.Recipe(optax.sgd(rate), cost="squared", gradient=f), 9
        )[1][-1]
        for rate, f in ((0.02, None), (0.8, kfac))
    )
    assert ours < 1e-3 < 1 < plain


def test_a_frozen_leaf_is_no_parameter():
    params = PARTLY, LAST
    ones = jax.tree.map(jnp.ones_like, params)
    diagonal = curvature.gauss_newton_diagonal(params, X, LABELS)
    products = [
        f(params, X, LABELS, ones)
        for f in (curvature.hessian_product, curvature.gauss_newton_product)
    ]
    for found in (diagonal, *products, curvature.solve(params, X, LABELS, ones, 1.0)):
        assert not flat(found[0][:2]).any()
        assert found[0].gain.any()
    free = Layer(*optax.tree.zeros_like(PARTLY.fixed))
    same = curvature.hessian_product(params, X, LABELS, (ones[0]._replace(fixed=free), ones[1]))
    assert_close(same, products[0])


def test_pull_back_is_the_vector_jacobian_product(float64, dense):
    (params, x, t), (_, jacobian, *_) = dense
    found = network.pull_back(params, x[0], t[0], activation="gelu")
    assert_close(found.gradients, t[0] @ jacobian[0])
    assert_close(np.outer(found.a[1][0], found.s[1][0]), found.gradients[1].layers[0].weights)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: curvature.gauss_newton_diagonal(NORMALISED, X, LABELS), "mixes the examples"),
        (lambda: curvature.ntk(NORMALISED, X, X), "mixes the examples"),
        (lambda: curvature.hessian_product((LAST,), X, LABELS, LAST.bias), "a tree like"),
        (lambda: curvature.top_eigenvalues(KEY, (LAST,), X, LABELS, 16), "With 15 parameters"),
        (lambda: curvature.solve((LAST,), X, LABELS, (LAST,), 0), "The damping"),
        (lambda: curvature.gradient_variance((LAST,), X, LABELS + 1), "With 3 classes"),
        (lambda: network.pull_back((LAST,), X, X), "shape"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
