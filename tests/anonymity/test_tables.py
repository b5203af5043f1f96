from collections import Counter
from fractions import Fraction
from itertools import accumulate, product

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from justenough_jax.anonymity import partition, pitman_yor, population
from justenough_jax.audit import search

RNG = np.random.default_rng(0)


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2**31 - 1])] * 4), min_size=1, max_size=30))
def test_groups_against_counting_even_where_keys_would_overflow(rows):
    columns, counted = list(np.array(rows).T), Counter(rows)
    assert partition.row_sizes(columns).tolist() == [counted[row] for row in rows]
    assert sorted(partition.sizes(columns)) == sorted(counted.values())


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 5)), min_size=1, max_size=30))
def test_diversity_and_closeness_against_their_definitions(rows):
    group, secret = (partition.groups([column]) for column in np.array(rows).T)
    found, m = partition.disclosure(group, secret), secret.max() + 1
    for g in range(group.max() + 1):
        own = secret[group == g]
        gaps = [
            Fraction(int(sum(own == v)), len(own)) - Fraction(int(sum(secret == v)), len(secret))
            for v in range(m)
        ]
        assert found.distinct[g] == len(set(own))
        assert found.effective[g] == pytest.approx(np.exp(stats.entropy(np.bincount(own))))
        assert found.unordered[g] == pytest.approx(float(sum(map(abs, gaps)) / 2), abs=1e-12)
        assert found.ordered[g] == pytest.approx(
            float(sum(map(abs, accumulate(gaps)))) / max(m - 1, 1), abs=1e-12
        )


@pytest.mark.parametrize(
    ("alpha", "theta", "people"),
    [(0.5, 10, 1), (0.3, 1e4, 500), (0.9, 0.1, 3e8), (0.01, 1e12, 3e8)],
)
def test_the_exact_pitman_yor_uniqueness(alpha, theta, people):
    with mpmath.workdps(50):
        a, t = mpmath.mpf(alpha), mpmath.mpf(theta)
        wanted = float(mpmath.gammaprod([t + a + people - 1, t + 1], [t + a, t + people]))
    assert pitman_yor.PitmanYor(alpha, theta).uniqueness(people) == pytest.approx(wanted, rel=1e-6)


def test_the_fit_maximises_the_chance_of_the_seating():
    sizes = np.r_[[1] * 40, [2] * 8, 3, 3, 5, 20]

    def one_by_one(alpha, theta):
        chances, n = [], 0
        for k, size in enumerate(sizes):
            chances += [(theta + k * alpha) / (theta + n)] + [
                (j - alpha) / (theta + n + j) for j in range(1, size)
            ]
            n += size
        return np.log(chances).sum()

    best = pitman_yor.fit(sizes)
    assert best.log_likelihood(*np.unique(sizes, return_counts=True)) == pytest.approx(
        one_by_one(*best)
    )
    assert all(
        one_by_one(best.alpha + a, best.theta + t) < one_by_one(*best)
        for a, t in [(0.02, 0), (-0.02, 0), (0, 0.5), (0, -0.5)]
    )


def test_population_uniqueness_where_the_lectures_formula_gives_the_answer():
    columns = [RNG.integers(0, values, 20_000) for values in (365, 2, 300)]
    found = population.uniqueness(columns, 200_000)
    assert found.low < np.exp(-200_000 / (365 * 2 * 300)) < found.high < found.low + 0.15
    assert not found.doubts


@pytest.mark.parametrize(
    "column", [np.arange(50), np.zeros(50, int), np.arange(3) // 2, np.zeros(1, int)]
)
def test_an_estimate_from_too_little_says_so_and_is_never_zero(column):
    found = population.uniqueness([column, column], 10**6)
    assert 0 <= found.low <= found.estimate <= found.high <= 1
    assert found.estimate > 0
    assert found.doubts


@pytest.mark.parametrize("most_suppressed", [0, 20, 150])
def test_the_search_finds_what_trying_everything_finds(most_suppressed):
    columns = [RNG.geometric(p, 200).clip(1, 8) - 1 for p in (0.2, 0.4, 0.6)]
    ladder = [np.arange(8) // width for width in (1, 2, 4, 8)]

    def bits(rungs):
        coarse = [ladder[rung][column] for rung, column in zip(rungs, columns, strict=True)]
        kept = sum(size for size in Counter(zip(*coarse, strict=True)).values() if size >= 4)
        return (
            sum(stats.entropy(np.bincount(x), base=2) for x in coarse)
            * kept
            / 200
            * (200 - kept <= most_suppressed)
        )

    plan = search.least_loss(columns, [ladder] * 3, search.Goal(4), most_suppressed)
    assert plan.is_best
    assert plan.bits == pytest.approx(bits(plan.rungs))
    assert plan.bits == pytest.approx(max(map(bits, product(range(4), repeat=3))))
