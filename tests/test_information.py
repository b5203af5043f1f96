import math
from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

from justenough_jax import InputError
from justenough_jax import information as info

T, Y = [0.2, 0.1, 0.6, 0.1], [0.1, 0.05, 0.65, 0.2]
LOGITS = st.lists(st.integers(-320, 320).map(lambda n: n / 8), min_size=4, max_size=4)
LOSSES = {
    "tuned": info.softmax_cross_entropy,
    "plain": info.plain_softmax_cross_entropy,
    "labels": lambda n, t: info.label_cross_entropy(n, t.argmax()),
}


def exact_softmax(logits):
    with mpmath.workdps(80):
        exponentials = [mpmath.exp(n) for n in logits]
        y = [e / sum(exponentials) for e in exponentials]
        jacobian = [[float(a * ((i == j) - b)) for j, b in enumerate(y)] for i, a in enumerate(y)]
        return [float(p) for p in y], [float(mpmath.log(p)) for p in y], jacobian


def test_the_lectures_example():
    assert_allclose(info.cross_entropy(T, Y), 1.179504, atol=1e-6)
    assert_allclose(info.cross_entropy(T, Y, base=2), 1.701664, atol=1e-6)
    assert_allclose(info.entropy(T), 1.088900, atol=1e-6)
    assert_allclose(info.kl_divergence(T, Y), 0.090604, atol=1e-6)
    assert_allclose(info.total_squared_error(T, Y), 0.025, atol=1e-7)


def test_batches_agree_with_scipy():
    t, y = np.random.default_rng(0).dirichlet(np.ones(5), size=(2, 3, 7))
    assert_allclose(jax.jit(info.entropy)(t, 3), stats.entropy(t, base=3, axis=-1), rtol=1e-5)
    assert_allclose(jax.vmap(info.kl_divergence)(t, y), stats.entropy(t, y, axis=-1), atol=1e-5)
    assert_allclose(info.kl_divergence(t, y[0, 0]), stats.entropy(t, y[0, 0], axis=-1), atol=1e-5)


def test_zeros_in_a_distribution():
    assert info.cross_entropy([0, 1], [0, 1]) == 0
    assert info.kl_divergence([0, 1], [0, 1]) == 0
    assert info.kl_divergence([0.3, 0.7], [0.3, 0.7], base=2) == 0
    assert info.cross_entropy([0.5, 0.5], [0, 1]) == math.inf
    assert info.kl_divergence([0.5, 0.5], [0, 1]) == math.inf
    assert_allclose(
        jax.grad(info.kl_divergence, 1)(jnp.array([0.0, 1]), jnp.array([0.0, 1])), [0, -1]
    )


@given(LOGITS)
def test_softmax_keeps_every_digit(logits):
    y, log_y, jacobian = exact_softmax(logits)
    close = {"rtol": 2e-6, "atol": 1e-37}
    assert_allclose(info.softmax(logits), y, **close)
    assert_allclose(info.log_softmax(logits), log_y, **close)
    assert_allclose(info.plain_log_softmax(logits), log_y, **close)
    assert_allclose(info.softmax_jacobian(logits), jacobian, **close)
    assert_allclose(jax.jacobian(info.softmax)(jnp.array(logits)), jacobian, **close)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(
    ("logits", "targets", "value", "gradient"),
    [
        ([1, 2, -math.inf], [0, 1, 0], 0.3132616875, [0.268941, -0.268941, 0]),
        ([3e7, 3e7, 3e7], [1, 0, 0], math.log(3), [-2 / 3, 1 / 3, 1 / 3]),
        ([20, 0], [1, 0], 2.06115362e-9, [-2.06115e-9, 2.06115e-9]),
        ([-3e38, 3e38], [0, 1], 0, [0, 0]),
        ([0, math.inf], [0, 1], 0, [0, 0]),
        ([3, -math.inf], [1, 0], 0, [0, 0]),
        ([5], [1], 0, [0]),
        ([-1000, 1000], [1, 0], 2000, [-1, 1]),
    ],
)
def test_cross_entropy_of_extreme_logits(logits, targets, value, gradient, loss, compiled):
    both = jax.value_and_grad(LOSSES[loss])
    got = (jax.jit(both) if compiled else both)(jnp.array(logits, float), jnp.array(targets, float))
    assert_allclose(got[0], value, rtol=1e-6)
    assert_allclose(got[1], gradient, rtol=1e-5)


@partial(jax.jit, static_argnums=(0, 1))
def first_and_second_slopes(mode, loss, n, t):
    return *mode(loss, (0, 1))(n, t), mode(jax.grad(loss), (0, 1))(n, t)


@given(LOGITS, LOGITS)
def test_cross_entropys_slopes_keep_every_digit_in_both_modes(logits, teacher):
    n, t = jnp.array(logits), np.float32(exact_softmax(teacher)[0])
    y, log_y, jacobian = map(np.array, exact_softmax(logits))
    others = 1 - np.eye(4)
    gained, lost = y * (others @ t), t * (others @ y)  # y Σt − t, with nothing cancelled
    for mode, loss in product((jax.jacfwd, jax.jacrev), ("tuned", "plain")):
        in_n, in_t, second = first_and_second_slopes(mode, LOSSES[loss], n, t)
        assert (abs(in_n - (gained - lost)) <= 4e-6 * (gained + lost) + 1e-37).all()
        assert_allclose(in_t, -log_y, rtol=2e-6, atol=1e-37)
        assert_allclose(second[0], jacobian, rtol=4e-6, atol=1e-37)
        assert_allclose(second[1], y[:, None] - np.eye(4), atol=1e-6)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_many_equal_terms_are_summed_well(dtype):
    classes = 50_001
    n, t = jnp.zeros(classes, dtype).at[7].set(12), jnp.full(classes, 2.0**-16, dtype)
    wanted = 2.0**-16 * (classes * np.log(np.exp(12) + classes - 1) - 12)
    found = info.softmax_cross_entropy(n, t)
    assert found.dtype == dtype
    assert_allclose(float(found), wanted, rtol=4 * float(jnp.finfo(dtype).eps) + 2e-6)


def test_an_infinite_logit_or_loss():
    assert info.softmax([0, math.inf]).tolist() == [0, 1]
    assert info.softmax_cross_entropy([0, -math.inf], [0.5, 0.5]) == math.inf


def test_gradient_of_entropy_when_a_probability_underflows():
    gradient = jax.grad(lambda n: info.entropy(info.softmax(n)))(jnp.array([1.0, 2, -200]))
    assert_allclose(gradient, [0.196612, -0.196612, 0], rtol=1e-5)


def test_nan_is_not_hidden():
    assert np.isnan(info.softmax_cross_entropy([1, math.nan], [1, 0]))
    assert np.isnan(info.entropy([math.nan, 1]))


@pytest.mark.parametrize("labels", [[0, 2, 1], [0.0, 1.0, 0.0], [[0], [2], [1]], 2])
def test_labels_are_not_mistaken_for_targets(labels):
    with pytest.raises(InputError, match="one_hot"):
        info.softmax_cross_entropy(jnp.zeros((3, 3)), labels)


@pytest.mark.parametrize("target", [[0.2, 0.3, 0.5], [[0, 1, 0]]])
def test_one_target_can_serve_a_batch(target):
    for function in (info.softmax_cross_entropy, jax.jit(info.softmax_cross_entropy)):
        assert_allclose(function(jnp.zeros((3, 3)), np.array(target)), [math.log(3)] * 3, rtol=1e-6)


@jax.jit
def label_loss_and_derivatives(n, label):
    loss = info.label_cross_entropy
    return loss(n, label), jax.grad(loss)(n, label), jax.hessian(loss)(n, label)


@given(LOGITS, st.integers(0, 3))
def test_label_cross_entropy_keeps_every_digit(logits, label):
    y, log_y, jacobian = map(np.array, exact_softmax(logits))
    wanted = np.where(np.arange(4) == label, -np.delete(y, label).sum(), y)
    loss, gradient, hessian = label_loss_and_derivatives(jnp.array(logits), label)
    assert_allclose(loss, -log_y[label], rtol=1e-5, atol=1e-37)
    assert_allclose(gradient, wanted, rtol=1e-5, atol=1e-37)
    assert_allclose(hessian, jacobian, atol=1e-5 * abs(wanted).max() + 1e-37)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_labels_of_any_whole_type_and_batch_shape(dtype):
    rng = np.random.default_rng(0)
    n, labels = rng.normal(size=(2, 3, 300)), rng.integers(0, 256, (2, 3)).astype(dtype)
    wanted = -np.take_along_axis(special.log_softmax(n, -1), labels[..., None].astype(int), -1)
    assert_allclose(info.label_cross_entropy(n, labels), wanted[..., 0], rtol=1e-6)


def test_a_label_that_is_ruled_out_costs_infinitely_much():
    n = [[-math.inf, 0], [0, math.inf]]
    assert info.label_cross_entropy(n, [0, 0]).tolist() == [math.inf] * 2
    assert np.isnan(info.label_cross_entropy([[1, math.nan]] * 2, [0, 1])).all()


@pytest.mark.parametrize("labels", [[0, 3], [0, -1], [0, 2**32], [0.0, 1.0], [[0], [1]], 0])
def test_what_is_no_class_number_is_refused(labels):
    with pytest.raises(InputError, match=r"[Ll]abel"):
        info.label_cross_entropy(np.zeros((2, 3)), labels)
