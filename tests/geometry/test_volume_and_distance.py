import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from justenough_jax import geometry

KEY = jax.random.key(0)


def test_the_inner_cube():
    assert_allclose(geometry.inner_share(0.05, 100), float(Fraction(95, 100) ** 100), rtol=1e-5)
    assert_allclose(geometry.inner_share_bound(0.05, 100), 0.0067379, rtol=1e-4)
    assert_allclose(geometry.shell_share(1e-10, 3), 3e-10, rtol=1e-6)
    assert_allclose(jax.grad(geometry.inner_share)(0.1, 3), -3 * 0.81, rtol=1e-5)


def test_the_simulated_shell():
    epsilon = np.array([0.01, 0.1])
    found = geometry.simulate_shell_share(KEY, epsilon, d=20, trials=20_000)
    assert np.all(np.abs(found.mean - (1 - (1 - epsilon) ** 20)) < 4 * found.standard_error)


def test_ball_volumes():
    assert_allclose(
        np.exp(geometry.log_ball_volume([1, 2, 3], 2.0 * np.ones(3))),
        [4, 4 * np.pi, 32 * np.pi / 3],
        1e-5,
    )
    assert_allclose(geometry.log_ball_volume(100), -91.24127, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, 200, math.inf])
def test_norms_neither_overflow_nor_vanish(p, scale):
    x = np.array([0.0, 3, -4, 1])
    assert_allclose(geometry.norm(x * scale, p), np.linalg.norm(x, p) * scale, rtol=1e-5)
    assert_allclose(geometry.corner_distance(0.1, 9, p), np.linalg.norm([0.1] * 9, p), rtol=1e-5)


@pytest.mark.parametrize("p", [2, 3])
def test_the_gradient_of_a_norm(p):
    slope = jax.grad(lambda x: geometry.norm(x, p))
    x = np.array([3.0, -4, 0])
    assert_allclose(slope(x), np.sign(x) * (abs(x) / np.linalg.norm(x, p)) ** (p - 1), rtol=1e-5)
    assert not slope(jnp.zeros(3)).any()


def test_distances_concentrate():
    line = geometry.simulate_distance(KEY, d=1, trials=5000)
    assert abs(line.mean - 1 / 3) < 4 * line.standard_error
    far = geometry.simulate_distance(KEY, d=500, trials=5000)
    sd_error = 1 / math.sqrt(2 * 5000)
    assert_allclose(np.sqrt(far.variance) / far.mean, geometry.relative_spread(500), 4 * sd_error)
