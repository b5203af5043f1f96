from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import datasets
from sklearn import naive_bayes as peer

from justenough_jax import estimators as ours
from justenough_jax.estimators import binning, selection, words
from justenough_jax.naive_bayes import bernoulli, categorical, gaussian, multinomial

RNG, NAN = np.random.default_rng(0), np.nan
X, Y, WEIGHTS = (
    RNG.poisson(0.8, (90, 12)).clip(0, 3),
    np.repeat([0, 1, 2], [40, 30, 20]),
    RNG.random(90),
)
PLAIN = ["GaussianNB", "MultinomialNB", "BernoulliNB", "ComplementNB", "CategoricalNB"]


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, sparse.csc_matrix, pd.DataFrame])
@pytest.mark.parametrize("name", PLAIN)
def test_ordinary_input_agrees_with_scikit_learn(name, form):
    wanted = getattr(peer, name)().fit(X, Y, WEIGHTS).predict_proba(X)
    assert_allclose(
        getattr(ours, name)().fit(form(X), Y, WEIGHTS).predict_proba(form(X)), wanted, atol=1e-7
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianNB", {"priors": [0.1, 0.1, 0.8]}),
        ("MultinomialNB", {"class_prior": [0.1, 0.1, 0.8], "alpha": np.arange(1, 13)}),
        ("BernoulliNB", {"binarize": 1, "fit_prior": False}),
        ("ComplementNB", {"norm": True}),
        ("CategoricalNB", {"min_categories": 9, "alpha": 0.3}),
    ],
)
def test_options_mean_what_they_do_in_scikit_learn(name, options):
    found, wanted = (
        getattr(module, name)(**options).fit(X, Y).predict_proba(X) for module in (ours, peer)
    )
    assert_allclose(found, wanted, atol=1e-7)


@pytest.mark.parametrize("smoothing", [0, 0.5])
@pytest.mark.parametrize(
    ("name", "readable"),
    [
        ("GaussianNB", gaussian),
        ("MultinomialNB", multinomial),
        ("BernoulliNB", bernoulli),
        ("CategoricalNB", categorical),
    ],
)
def test_the_tuned_form_equals_the_readable_one_with_gaps_and_zeros(
    float64, name, readable, smoothing
):
    x = np.where(RNG.random(X.shape) < 0.1, NAN, X * (Y[:, None] != np.arange(12)))
    queries = np.where(RNG.random(X.shape) < 0.1, NAN, X)

    @jax.jit
    def plainly(x, smoothing):
        seen = readable.statistics(x, Y, 3, *[4] * (readable is categorical))
        return jax.vmap(partial(readable.log_posterior, readable.fit(seen, smoothing)))(queries)

    tuned = getattr(ours, name)(**{"var_smoothing" if readable is gaussian else "alpha": smoothing})
    assert_allclose(
        tuned.fit(x, Y).predict_proba(queries),
        np.exp(plainly(x, float(smoothing))),
        atol=1e-9,
        equal_nan=False,
    )


@pytest.mark.parametrize(
    ("estimator", "x", "y", "query", "wanted"),
    [
        (ours.MultinomialNB(alpha=0), [[2, 0], [1, 1]], [0, 1], [1, 0], [2 / 3, 1 / 3]),
        (ours.MultinomialNB(alpha=0), [[1, 0], [1, 0], [1, 0]], [0, 1, 1], [1, 1], [1 / 3, 2 / 3]),
        (ours.CategoricalNB(), [[0], [1], [1]], [0, 1, 1], [7], [1 / 3, 2 / 3]),
        (ours.CategoricalNB(), [["a"], ["b"], [None]], [0, 1, 1], [None], [1 / 3, 2 / 3]),
        (ours.GaussianNB(), [[0.1]] * 3, [0, 1, 1], [5], [1 / 3, 2 / 3]),
        (
            ours.GaussianNB(),
            [[0, -1e6], [2, 1e6], [4, -1e6], [6, 1e6]],
            [0, 0, 1, 1],
            [1, 0],
            [0.9996646, 3.3535e-4],
        ),
        (
            ours.GaussianNB(),
            [[0, 7], [2, 7], [4, 7], [6, 7]],
            [0, 0, 1, 1],
            [1, 1e4],
            [0.9996646, 3.3535e-4],
        ),
        (
            ours.GaussianNB(),
            [[0, 6], [2, 8], [4, 6], [6, 8]],
            [0, 0, 1, 1],
            [1, 1e12],
            [0.9996646, 3.3535e-4],
        ),
        (
            ours.GaussianNB(),
            1e12 + np.c_[[0, 2, 4, 6]],
            [0, 0, 1, 1],
            [1e12 + 1],
            [0.9996646, 3.3535e-4],
        ),
    ],
)
def test_hard_cases(estimator, x, y, query, wanted):
    assert_allclose(estimator.fit(x, y).predict_proba([query])[0], wanted, rtol=1e-5)


@pytest.mark.parametrize("dtype", [">f4", ">i2", np.longdouble])
def test_numbers_that_jax_cannot_read_are_converted(dtype):
    for model in (ours.GaussianNB(), ours.MultinomialNB(), ours.KNeighborsClassifier()):
        found, wanted = (model.fit(x, Y).predict_proba(x) for x in (X.astype(dtype), 1.0 * X))
        assert_allclose(found, wanted)


def test_float32_input_loses_nothing():
    counts = np.float32([[2**24]] + [[1]] * 100)
    for form in (np.asarray, sparse.csr_array):
        assert ours.MultinomialNB().fit(form(counts), [0] * 101).feature_count_ == 16777316
    fitted = ours.GaussianNB().fit(
        np.tile(np.float32([1000.25, 1000.75]), 200_000)[:, None], [0] * 400_000
    )
    assert_allclose([fitted.theta_.item(), fitted.var_.item()], [1000.5, 0.0625], rtol=1e-8)


@pytest.mark.parametrize("name", PLAIN)
def test_batches_of_any_size_equal_the_whole_and_compile_nothing_new(name, traces):
    whole, parts = getattr(ours, name)().fit(X, Y), getattr(ours, name)()
    parts.partial_fit(X[:9], Y[:9], classes=[0, 1, 2]).partial_fit(X[9:20], Y[9:20])
    assert parts.predict_proba(X[:1]).tolist() == [[1, 0, 0]]
    traces.clear()
    for rows in np.split(np.arange(20, 90), [3, 30, 41]):
        parts.partial_fit(X[rows], Y[rows])
    assert not traces
    assert_allclose(parts.predict_proba(X), whole.predict_proba(X), atol=1e-10)


@pytest.mark.parametrize("bad", [-1, -1e-30, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_count_is_neither_negative_nor_infinite(bad, dtype):
    for form in (np.asarray, sparse.csr_array):
        with pytest.raises(ValueError, match="Negative" if bad < 0 else "infinit"):
            ours.MultinomialNB().fit(form(np.array([[1, NAN], [bad, 0]], dtype)), [0, 1])
    fitted = ours.MultinomialNB().fit(np.array([[-0.0, NAN, 2]], dtype), [0])
    assert fitted.feature_count_.tolist() == [[0, 0, 2]]


@pytest.mark.parametrize("options", [{}, {"min_categories": 9, "alpha": 0.3}])
@pytest.mark.parametrize("form", [np.asarray, np.float32, lambda x: x.astype(str)])
def test_categorical_counts_are_scikit_learns(options, form):
    x = X * (1 + np.arange(12) % 2)  # with gaps among the codes
    found, wanted = (
        ours.CategoricalNB(**options).fit(form(x), Y),
        peer.CategoricalNB(**options).fit(x, Y),
    )
    assert_array_equal(found.n_categories_, wanted.n_categories_)
    for name in ("category_count_", "feature_log_prob_"):
        jax.tree.map(assert_allclose, getattr(found, name), getattr(wanted, name))


def test_codes_text_and_huge_numbers_are_one_set_of_categories_in_any_batches():
    x = np.array([[0], [2], [2], [10**12], [-3], ["b"], [2.5], [None]] * 3, object)
    y = np.arange(24) % 3 // 2
    whole, parts = ours.CategoricalNB().fit(x, y), ours.CategoricalNB()
    parts.partial_fit(x[:3].astype(int), y[:3]).partial_fit(x[3:5].astype(int), y[3:5])
    parts.partial_fit(x[5:], y[5:])
    assert parts.categories_ == [["-3", "0", "1000000000000", "2", "2.5", "b"]]
    assert_allclose(parts.predict_proba(x[:5].astype(int)), whole.predict_proba(x[:5]))


@pytest.mark.parametrize("value", [0.0, 0.1, 1e9 + 0.1])
@pytest.mark.parametrize("gap", [1.0, NAN])
def test_a_feature_that_is_constant_in_a_class_gets_a_share_of_its_variance(value, gap):
    x, y = value + np.c_[[gap - 1, *[0.0] * 7, 1, 3, 8]], [0] * 8 + [1] * 3
    n, overall = np.isfinite(x[:8]).sum(), np.nanvar(x)
    for widens, wanted in ((True, overall / (n + 1) + 1e-9 * overall), (False, 1e-9 * overall)):
        assert_allclose(ours.GaussianNB(widen_constants=widens).fit(x, y).var_[0], wanted, 1e-6)


def test_gaussian_is_more_accurate_than_scikit_learns_on_digits_in_any_units():
    x, y = datasets.load_digits(return_X_y=True)
    units = 10.0 ** RNG.integers(-6, 6, 64)
    found = [
        ours.GaussianNB().fit(x[:900] * u, y[:900]).score(x[900:] * u, y[900:]) for u in (1, units)
    ]
    assert (
        found[0]
        == found[1]
        > peer.GaussianNB().fit(x[:900], y[:900]).score(x[900:], y[900:]) + 0.03
    )


def test_a_parameter_that_is_set_after_fitting_is_used():
    model = ours.MultinomialNB().fit(X, Y)
    model.predict(X)
    wanted = peer.MultinomialNB(alpha=9).fit(X, Y).predict_proba(X)
    assert_allclose(model.set_params(alpha=9).predict_proba(X), wanted)


@pytest.mark.parametrize("alpha", [0, 0.3])
@pytest.mark.parametrize("likelihood", ["multinomial", "complement", "bernoulli"])
def test_sparse_words_in_blocks_equal_the_whole_table(likelihood, alpha, monkeypatch):
    monkeypatch.setattr(words, "CELLS_AT_ONCE", 9)
    x = X * (Y[:, None] != np.arange(12))
    x[:, 5], x[Y == 0, 6] = 1, 1
    queries = x[::3] * (np.arange(12) < 10)  # two words are in no message
    mixed = ours.MixedNB({"words": likelihood}, alpha=alpha, fit_prior=False)
    whole = getattr(ours, f"{likelihood.title()}NB")(alpha=alpha, fit_prior=False).fit(x, Y)
    found = mixed.fit(sparse.csr_array(x), Y).predict_proba(sparse.csr_array(queries))
    assert_allclose(found, whole.predict_proba(queries), atol=1e-12)


def mixed_table(rows):
    y = np.sort(RNG.integers(0, 3, rows))
    words = np.array(["win cash now", "see you later", "meeting at noon"])
    return y, pd.DataFrame(
        {
            "note": [
                f"{words[c]} {words[RNG.integers(3)]} w{chr(97 + i % 26)} {i}"
                for i, c in enumerate(y)
            ],
            "colour": np.where(RNG.random(rows) < 0.1, None, RNG.choice(["red", "blue"], rows)),
            "size": np.where(RNG.random(rows) < 0.1, NAN, RNG.normal(y)),
            "gain": np.where(RNG.random(rows) < 0.2, 0, RNG.lognormal(y, 2)),
        }
    )


def test_a_mixed_table_is_its_columns_under_one_prior():
    y, table = mixed_table(600)
    model = ours.MixedNB().fit(table, y)
    assert list(model.likelihoods_.values()) == ["multinomial", "categorical", "gaussian", "binned"]
    apart = [
        ours.CategoricalNB().fit(table[["colour"]], y),
        ours.GaussianNB().fit(table[["size"]], y),
    ]
    joint = sum(m.predict_log_proba(table[m.feature_names_in_]) for m in apart) - np.log(
        np.bincount(y)
    )
    assert_allclose(
        model.predict_proba(table.assign(note=None, gain=NAN)), special.softmax(joint, axis=1)
    )
    assert model.score(table, y) > 0.75


def test_a_mixed_table_in_batches_with_new_words_classes_and_bins():
    y, table = mixed_table(3000)
    whole, parts = ours.MixedNB().fit(table, y), ours.MixedNB()
    for rows in np.split(np.arange(3000), [300, 2000]):
        parts.partial_fit(table.iloc[rows], y[rows])
    assert (
        len(whole.statistics_.columns["gain"].keys) <= binning.MOST_VALUES < table["gain"].nunique()
    )
    for name, column in whole.statistics_.columns.items():
        assert_array_equal(parts.statistics_.columns[name].keys, column.keys)
        assert_array_equal(
            parts.statistics_.columns[name].counts.toarray(), column.counts.toarray()
        )
    assert_allclose(parts.predict_proba(table), whole.predict_proba(table), atol=1e-10)


def test_the_threshold_keeps_its_promise():
    margins = RNG.normal(size=(4000, 100))
    lost = np.mean([row[-1] > selection.threshold(row[:-1], 0.05) for row in margins])
    assert abs(lost - 0.05) < 4 * np.sqrt(0.05 * 0.95 / 4000)
    assert selection.threshold(margins[0], 0.001) is None
