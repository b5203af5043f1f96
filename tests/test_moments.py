from fractions import Fraction

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from justenough_jax import moments

GROUP = st.lists(st.integers(-99, 99), max_size=9)


def exact(values):
    mean = Fraction(sum(values), max(len(values), 1))
    return np.float64([len(values), mean, sum((x - mean) ** 2 for x in values)])


@given(GROUP, GROUP, st.sampled_from([0, 10**4]))
@pytest.mark.parametrize(("convert", "tolerance"), [(np.float64, 1e-9), (jnp.float32, 2e-3)])
def test_merged_groups_have_the_moments_of_all_their_values(convert, tolerance, a, b, origin):
    a, b = ([x + origin for x in group] for group in (a, b))
    merged = moments.merge(*(moments.Moments(*convert(exact(x))) for x in (a, b)))
    assert_allclose(merged, exact(a + b), rtol=tolerance, atol=tolerance)


@given(GROUP, st.integers(-9, 9))
def test_sums_about_any_origin_give_the_same_moments(values, origin):
    d = np.float64(values) - origin
    n, mean, m2 = moments.from_sums(origin, np.float64(len(d)), d.sum(), d @ d)
    assert_allclose([n, mean * bool(values), m2], exact(values), atol=1e-9)
