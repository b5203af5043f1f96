from fractions import Fraction
from itertools import product

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from justenough_jax import InputError
from justenough_jax import probability as pr


@given(st.lists(st.integers(1, 9), min_size=3, max_size=3), st.integers(0, 6))
def test_a_loaded_die_against_enumeration(weights, threshold):
    space = pr.repeat(pr.Space(jnp.arange(3), jnp.array(weights, float)), times=3)
    high, first = space.outcomes.sum(axis=1) >= threshold, space.outcomes[:, 0] == 2
    mass = {o: weights[o[0]] * weights[o[1]] * weights[o[2]] for o in product(range(3), repeat=3)}
    both = sum(w for o, w in mass.items() if sum(o) >= threshold and o[0] == 2)
    given_ = sum(w for o, w in mass.items() if o[0] == 2)
    assert_allclose(pr.conditional(space, high, first), float(Fraction(both, given_)), rtol=1e-6)
    assert pr.independent(space, first, space.outcomes[:, 1] == 0)
    assert pr.independent(space, first, high) == (threshold == 0)


def test_the_cancer_test():
    found = jax.jit(pr.diagnostic_test)(0.01, 0.9, 0.1)
    assert_allclose(found, [0.108, 1 / 12, 9, 99, 1, 891], rtol=1e-6)
    slope = jax.grad(lambda p: pr.diagnostic_test(p, 0.9, 0.1).ill_if_positive)(0.01)
    assert_allclose(slope, 0.09 / 0.108**2, rtol=1e-5)


def test_impossible_input_is_refused():
    with pytest.raises(InputError, match="from 0 to 1"):
        pr.diagnostic_test(1.5, 0.9, 0.1)
    with pytest.raises(InputError, match="outcomes"):
        pr.repeat(pr.equally_likely(jnp.arange(6)), times=40)


@pytest.mark.parametrize(("n", "p"), [(10, 0.3), (3, 0.5), (4, 0), (4, 1), (3 * 10**8, 1e-8)])
def test_binomial_against_scipy(n, p):
    assert_allclose(pr.binomial(n, p, 6), stats.binom.pmf(np.arange(7), n, p), rtol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(-1, 2), (7, 8), (-8, -7)])
def test_normal_intervals_far_into_the_tails(low, high):
    with mpmath.workdps(40):
        exact = float(mpmath.ncdf(high) - mpmath.ncdf(low))
    assert_allclose(pr.normal_interval(low, high, 0, 1), exact, rtol=1e-5)
