import math
from functools import partial
from itertools import permutations

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from justenough_jax import InputError, devices
from justenough_jax.data import idx
from justenough_jax.estimators.kernels import nearest, screening
from justenough_jax.geometry import neighbours
from justenough_jax.geometry.tuned import shortlist
from justenough_jax.tuned import blocks


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "NUMBERS_ON_A_CPU", 2**14)
    monkeypatch.setattr(neighbours, "QUERIES_AT_ONCE", 16)


@pytest.mark.parametrize("k", [7, 1100])
@pytest.mark.parametrize("p", [0.5, 1, 2, 3, math.inf])
def test_against_brute_force_over_several_blocks(p, k, small_blocks):
    points, queries = np.split(np.random.default_rng(0).random((2530, 40), np.float32), [2500])
    distances = np.linalg.norm(np.float64(points)[None] - queries[:, None], p, axis=-1)
    found = neighbours.search(points, queries, k, p)
    assert_allclose(found.distances, np.sort(distances)[:, :k], rtol=1e-5)
    assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), rtol=1e-5)
    assert all(len(set(row)) == k for row in found.indices.tolist())


def test_equal_distances_go_to_the_earlier_point():
    points = np.random.default_rng(0).integers(0, 6, (3000, 4))
    squares = ((points[None] - points[:9, None]) ** 2).sum(-1)
    wanted = np.argsort(squares, kind="stable")[:, :300]
    assert_array_equal(neighbours.search(points, points[:9], 300).indices, wanted)


@pytest.mark.parametrize(
    ("origin", "dtype"), [(10_000, np.float32), (20010100, np.float64), (2**32, np.int64)]
)
def test_far_from_the_origin(origin, dtype):
    found = neighbours.search(np.array([[3], [1]], dtype) + origin, np.array([[origin]], dtype), 2)
    assert found.distances.tolist() == [[1, 3]]
    assert found.indices.tolist() == [[1, 0]]


def test_pixels_do_not_wrap_around():
    assert neighbours.search(np.uint8([[0]]), np.uint8([[16]]), 1).distances.item() == 16
    assert neighbours.search(np.uint8([[255]]), np.uint8([[0]]), 1).distances.item() == 255


@pytest.mark.parametrize(
    ("points", "queries", "k", "message"),
    [
        ([[0.0]], [[0.0]], 2, "k must"),
        ([[0.0]], [[0.0]], 0, "k must"),
        ([[np.nan], [1]], [[0.0]], 1, "NaN"),
        ([[0.0]], [[np.nan]], 1, "NaN"),
        ([[0.0]], [[0.0, 1.0]], 1, "columns"),
    ],
)
def test_a_search_that_makes_no_sense(points, queries, k, message):
    with pytest.raises(InputError, match=message):
        neighbours.search(points, queries, k)


def test_memory_does_not_grow_with_the_data():
    def scratch(points, queries):
        shapes = (jax.ShapeDtypeStruct((n, 64), np.float32) for n in (points, queries))
        search = jax.jit(lambda points, queries: neighbours.search(points, queries, 5))
        return search.lower(*shapes).compile().memory_analysis().temp_size_in_bytes

    assert scratch(1_000_000, 16_000) < 2 * scratch(100_000, 1600)


@given(st.lists(st.integers(0, 2), min_size=4, max_size=4))
def test_renaming_the_classes_changes_no_vote(labels):
    shares = np.asarray(neighbours.vote(np.array(labels), 3))
    assert shares.argmax() == max(labels, key=labels.count)
    assert_allclose(shares, np.bincount(labels, minlength=3) / 4, atol=1e-4)
    for names in map(np.array, permutations(range(3))):
        assert neighbours.vote(names[labels], 3).argmax() == names[shares.argmax()]


TUNED_CASES = {
    "pixels": lambda x: x,
    "many ties": lambda x: x % 2,
    "two far clusters": lambda x: np.float32(x + 1e7 * (x[:, :1] % 2)),
    "float64": lambda x: x + 1e12,
    "float64 that float32 holds, by columns": lambda x: np.asfortranarray(x, np.float64),
    "squares that overflow": lambda x: np.float32(x * 2.0**70),
    "squares that underflow": lambda x: np.float32(x * 2.0**-78),
    "squares beyond float32": lambda x: x * 2.0**-300,
    "squares beyond float64": lambda x: x * 2.0**600,
}


@pytest.fixture(params=["tree", "screen", "compiled screen", "device"])
def search(request, monkeypatch):
    """Each method, with its slabs and blocks made small enough to cross."""
    monkeypatch.setattr(screening, "PAIRS_AT_ONCE", 2**15)
    monkeypatch.setattr(screening, "WORTH_COMPILING", 0 if "compiled" in request.param else np.inf)
    if request.param == "device":
        monkeypatch.setattr(devices, "is_lone_cpu", lambda: False)
    return lambda points, queries, k, p=2: nearest.Index(points, p, request.param == "tree").search(
        queries, k
    )


@pytest.mark.parametrize("case", TUNED_CASES)
def test_the_tuned_searches_equal_brute_force(case, search):
    x = TUNED_CASES[case](np.random.default_rng(0).integers(0, 256, (5040, 6), np.uint8))
    gaps = np.longdouble(x[5000:, None]) - x[None, :5000]
    squares, found = (gaps**2).sum(axis=-1), search(x[:5000], x[5000:], 5)
    assert_array_equal(found.indices, np.argsort(squares, kind="stable")[:, :5])
    assert_allclose(found.distances, np.float64(np.sqrt(np.sort(squares)[:, :5])), rtol=1e-6)


@pytest.mark.parametrize(("p", "k"), [(0.5, 3), (1, 300), (3, 1), (math.inf, 40), (2, 1000)])
def test_other_norms_and_many_neighbours(p, k, search):
    points, queries = np.split(np.random.default_rng(1).normal(1e9, size=(1020, 3)), [1000])
    points[7] = 1e15
    distances = np.linalg.norm(points[None] - queries[:, None], p, axis=-1)
    found = search(points, queries, k, p)
    assert_array_equal(found.indices, np.argsort(distances, kind="stable")[:, :k])
    assert_allclose(found.distances, np.sort(distances)[:, :k], rtol=1e-12)


@given(st.integers(0, 2**32), st.sampled_from([1, 2, 2, 7, 300, math.inf]), st.booleans())
def test_random_scales_and_ties_on_the_host(seed, p, use_tree):
    rng = np.random.default_rng(seed)
    total, d = rng.integers(1, 700), rng.integers(1, 9)
    x = rng.integers(0, rng.choice([2, 9, 10**6]), (total + 9, d)) * 2.0 ** rng.integers(-30, 30, d)
    points, queries, k = x[:total], x[total:], int(rng.integers(1, total + 1))
    gaps = abs(points[None] - queries[:, None])
    unit = np.maximum(gaps.max(axis=-1), 1e-300)
    distances = unit * np.linalg.norm(gaps / unit[..., None], p, axis=-1)
    found = nearest.Index(points, p, use_tree).search(queries, k)
    assert_allclose(found.distances, np.sort(distances)[:, :k], rtol=1e-12)
    assert_allclose(found.distances, np.take_along_axis(distances, found.indices, 1), rtol=1e-12)
    assert (np.diff(found.indices)[np.diff(found.distances) == 0] > 0).all()


@pytest.mark.parametrize("origin", [0, 100, 1e4])
def test_the_shortlist_holds_the_nearest_and_its_bound_proves_it(origin):
    points, queries = np.split(np.random.default_rng(0).normal(origin, size=(2100, 6)), [2000])
    points, queries = np.float32(points), np.float32(queries)
    listed, beyond = jax.jit(shortlist.draw_up, static_argnums=2)((points,), (queries,), 12)
    distances = np.linalg.norm(np.float64(points)[None] - queries[:, None], axis=-1)
    assert (np.sort(distances)[:, 4] < beyond).all()
    np.put_along_axis(distances, np.asarray(listed), np.inf, axis=1)
    assert (distances.min(axis=1) >= beyond).all()


@pytest.mark.parametrize("case", ["many ties", "two far clusters", "squares that overflow"])
def test_the_pure_search_is_exact_where_no_shortlist_proves_it(case, small_blocks):
    x = TUNED_CASES[case](np.random.default_rng(1).integers(0, 256, (3043, 5), np.uint8))
    squares = ((np.longdouble(x[3001:, None]) - x[None, :3001]) ** 2).sum(axis=-1)
    wanted, search = np.argsort(squares, kind="stable")[:, :4], partial(neighbours.search, k=4)
    assert_array_equal(jax.jit(search)(x[:3001], x[3001:]).indices, wanted)
    assert_array_equal(jax.vmap(search, (None, 0))(x[:3001], x[3001:]).indices, wanted)


def test_real_neighbours_against_float64(real_data):
    folder = real_data("mnist")
    points, queries = (
        idx.read(folder / f"{x}-images-idx3-ubyte.gz").reshape(-1, 784) for x in ("train", "t10k")
    )
    x, y = np.float64(queries[:100]), np.float64(points)  # whole numbers, so the shortcut is exact
    squares = (y**2).sum(axis=1) - 2 * x @ y.T
    assert_array_equal(
        nearest.Index(points).search(queries[:100], 5).indices,
        np.argsort(squares, kind="stable")[:, :5],
    )


def test_microsecond_timestamps_stay_apart_under_jit_and_a_single_query_will_do():
    now = 1_798_761_600_000_000
    points = np.array([[now - 10**13], [now + 3], [now + 1], [now - 2]])
    found = jax.jit(lambda: neighbours.search(points, np.array([now]), 3))()
    assert (found.distances.tolist(), found.indices.tolist()) == ([1, 2, 3], [2, 3, 1])
