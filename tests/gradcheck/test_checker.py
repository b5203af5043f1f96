import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from experiments import _specimens as zoo
from justenough_jax import InputError, gradcheck, network
from justenough_jax.gradcheck import check

RNG = np.random.default_rng(0)
W = RNG.normal(size=(20, 20)).astype(np.float32)
PARAMS = {"w": W, "b": np.float32([0.3, -1.2])}


@jax.jit
def waves(p):
    return jnp.sin(p["w"]).sum() + jnp.sin(p["b"]).sum()


def slopes(p):
    return {name: np.cos(value) for name, value in p.items()}


def rigged(spoil):
    """The identity, with a backward rule that is not."""
    identity = jax.custom_vjp(lambda x: x)
    identity.defvjp(lambda x: (x, None), lambda _, g: (spoil(g),))
    return identity


@pytest.mark.parametrize(
    ("bug", "cause"),
    [
        ("sign", "sign flipped"),
        ("zero", "zero"),
        ("weight entry", "a few entries only: 1 of"),
        ("transposed", "transposed"),
        ("sum", "16, the batch size"),
        ("mean", "1/16"),
        ("half", "½"),
        ("decay", "weight decay"),
        ("nan", "NaN"),
    ],
)
def test_the_cause_is_named(bug, cause):
    specimen = next(each for each in zoo.BUGS if each.bug == bug)
    report = check(*zoo.problem(specimen, (6, 8, 8, 4), "float32", seed=1))
    assert report.faulty == specimen.faulty
    assert all(cause in leaf.cause for leaf in report.leaves if leaf.verdict == "fail")
    assert all(path in str(report).split("\n\n")[0] for path in report.faulty)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda g: 2 * g, "factor, 2"),
        (lambda g: g.T, "transposed"),
        (lambda g: g.at[13, 7].multiply(1.1), "1 of 400"),
    ],
)
def test_a_wrong_custom_vjp_fools_autodiff_but_not_the_differences(spoil, cause):
    identity = rigged(spoil)

    def loss(p):
        return waves({**p, "w": identity(p["w"])})

    report = check(loss, jax.grad(loss), PARAMS)
    assert report.faulty == ("['w']",)
    assert cause in report.leaves[1].cause
    assert "gradient and autodiff agree" in report.leaves[1].agreement
    assert "custom_vjp" in str(report)
    if cause == "1 of 400":
        assert report.leaves[1].worst.position == (13, 7)
    right = check(loss, slopes, PARAMS)
    assert right.verdict == "pass"
    assert "not with autodiff" in " ".join(right.notes)


def test_a_wrong_custom_vjp_inside_a_float32_scan():
    identity = rigged(lambda g: 1.1 * g)

    def loss(w):
        return jax.lax.scan(
            lambda h, row: (h + jnp.sin(identity(row)).sum(), None), jnp.float32(0), w
        )[0]

    report = check(loss, jax.jit(jax.grad(loss)), W)
    assert (report.verdict, report.precision) == ("fail", "float64")


def test_stop_gradient_is_suspected_only_where_the_user_wrote_it():
    def loss(b):
        return jnp.sum(b * jax.lax.stop_gradient(b))

    assert "stop_gradient" in str(check(loss, jax.grad(loss), PARAMS["b"]))
    assert "stop_gradient" not in str(check(jax.nn.logsumexp, np.cos, PARAMS["b"]))


def test_the_reported_resolution_is_honest():
    resolution = check(waves, slopes, PARAMS).resolution
    assert resolution < 1e-4
    report = check(
        waves, lambda p: {**slopes(p), "w": np.cos(p["w"]) * (1 + 2 * resolution)}, PARAMS
    )
    assert report.faulty == ("['w']",)
    assert_allclose(report.leaves[1].relative_error, 2 * resolution, rtol=1e-3)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_parameters_of_any_size_and_a_loss_in_numpy(scale):
    def loss(w):
        return np.log(np.asarray(w)).sum()

    w = np.float32(scale * (1 + RNG.random(30)))
    assert check(loss, lambda w: 1 / w, w)
    assert check(loss, lambda w: 1.001 / w, w).verdict == "fail"


def test_kinks():
    def loss(w):
        return jnp.abs(w).sum()

    at_the_kink = check(loss, np.sign, np.zeros(3, np.float32))
    assert at_the_kink.verdict == "inconclusive"
    assert "kink" in str(at_the_kink)
    assert check(loss, np.sign, np.float32([1e-7, 1, -2]))
    assert check(loss, lambda w: 1.01 * np.sign(w), np.zeros(3, np.float32)).verdict == "fail"


def test_dead_relu_units_do_not_spoil_a_pass():
    params = network.init(jax.random.key(0), (3, 5, 2))
    x, t = np.float32([[0, 0, 0], [1, -2, 3]]), np.eye(2, dtype=np.float32)
    report = check(network.loss, jax.jit(network.backprop), params, x, t)
    assert report.verdict == "pass", report
    assert "kink" in str(report)


def test_nothing_is_concluded_when_rounding_hides_the_gradient():
    def loss(b):
        return np.float32(1e9) + np.sin(b).sum(dtype=np.float32)

    for sign in (1, -1, 0):
        report = check(loss, lambda b, sign=sign: sign * np.cos(b), PARAMS["b"])
        assert (report.verdict, report.precision) == ("inconclusive", "float32")


def test_a_gradient_that_rounding_scrambles_is_not_taken_for_zero():
    far_out = np.float32(1e6 + np.linspace(1, 2, 30))
    assert not check(lambda w: jnp.sin(w).sum(), lambda w: -np.cos(w), far_out)
    assert check(lambda w: jnp.sum((w - 1) ** 2), lambda w: 2 * (w - 1), np.ones(3, np.float32))


@pytest.mark.parametrize("n", [30, 40])
def test_a_gradient_that_is_more_exact_than_autodiff_is_not_failed(n):
    right = network.ACTIVATIONS["sigmoid"].derivative
    assert check(jax.nn.sigmoid, right, jnp.float32(n)).verdict != "fail"


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_and_infinity_never_pass(bad):
    assert check(waves, lambda p: {**slopes(p), "b": p["b"] * bad}, PARAMS).faulty == ("['b']",)
    assert check(lambda p: waves(p) + bad, slopes, PARAMS).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("gradient", "named"),
    [
        ({"w": W}, "no leaf at ['b']"),
        ({**PARAMS, "c": W}, "extra leaf at ['c']"),
        ({**slopes(PARAMS), "b": W}, "wrong shape"),
        ({**slopes(PARAMS), "b": np.int32([1, 0])}, "wrong dtype, int32"),
        ({**slopes(PARAMS), "b": np.float16([1, 0])}, "wrong dtype, float16"),
    ],
)
def test_a_wrong_tree_shape_or_dtype_is_named(gradient, named):
    report = check(waves, lambda p: gradient, PARAMS)
    assert report.verdict == "fail"
    assert named in str(report)


def test_complex_bfloat16_and_other_leaves():
    params = {"z": jnp.array([1 + 2j, -1j]), "h": jnp.bfloat16([0.5, 3]), "name": "x", "n": 3}

    def loss(p):
        return jnp.sum(jnp.abs(p["z"]) ** 2) + jnp.sum(p["h"] ** p["n"])

    assert check(loss, lambda p: {"z": 2 * p["z"].conj(), "h": 3 * p["h"] ** 2}, params)
    assert check(loss, lambda p: {"z": 2 * p["z"], "h": 3 * p["h"] ** 2}, params).faulty == (
        "['z']",
    )


def test_settings_and_arguments_are_left_as_they_were():
    def in_place(p):
        return {name: np.cos(value, out=value) for name, value in p.items()}

    before, params = dict(jax.config.values), jax.tree.map(np.copy, PARAMS)
    gradcheck.assert_correct(waves, in_place, params)
    with pytest.raises(AssertionError, match=r"at fault \['b'\], \['w'\]"):
        gradcheck.assert_correct(waves, lambda p: p, params)
    assert jax.config.values == before
    np.testing.assert_array_equal(params["w"], W)


def test_taylor_remainders_fall_like_h_squared_only_for_a_right_gradient():
    report = check(waves, lambda p: {**slopes(p), "b": p["b"]}, PARAMS)
    orders = [np.polyfit(*np.log(leaf.taylor[2:6]).T, 1)[0] for leaf in report.leaves]
    assert_allclose(orders, [1, 2], atol=0.05)


@pytest.mark.parametrize(("loss", "params"), [(jnp.sin, W), (jnp.sum, np.arange(3))])
def test_there_must_be_something_to_check(loss, params):
    with pytest.raises(InputError):
        check(loss, np.cos, params)


@pytest.mark.parametrize("cost", network.COSTS)
def test_our_custom_vjp_composes_with_autodiff(float64, cost):
    def program(loss, inputs):
        params, x, t = inputs
        return jnp.log(loss(params, jnp.sin(x), jax.nn.softmax(t), activation="gelu", cost=cost))

    inputs = (
        network.init(jax.random.key(0), (4, 5, 3)),
        RNG.normal(size=(6, 4)),
        RNG.normal(size=(6, 3)),
    )
    slope = jax.jit(jax.grad(program, 1), static_argnums=0)
    ours, theirs = slope(network.custom_vjp.loss, inputs), slope(network.loss, inputs)
    for a, b in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        assert_allclose(a, b, rtol=1e-9, equal_nan=False)
