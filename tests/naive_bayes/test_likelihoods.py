from functools import partial
from itertools import product

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn import mixture
from sklearn import naive_bayes as peer

from justenough_jax import InputError
from justenough_jax._support import jaxprs
from justenough_jax.naive_bayes import bernoulli, categorical, gaussian, multinomial
from justenough_jax.naive_bayes import posterior as rule
from justenough_jax.tuned import blocks

NAN = np.nan
RNG = np.random.default_rng(0)
X, Y, WEIGHTS = RNG.integers(0, 4, (60, 5)), np.repeat([0, 1, 2], [25, 20, 15]), RNG.random(60)
LIKELIHOODS = [bernoulli, multinomial, categorical, gaussian]


def statistics(kind, x, y, classes=None, **options):
    if kind is categorical:
        options["values"] = 4
    return kind.statistics(jnp.asarray(x), jnp.asarray(y), classes or max(y) + 1, **options)


def posterior(kind, x, y, query, *smoothing):
    model = kind.fit(statistics(kind, x, y), *smoothing)
    return np.exp(kind.log_posterior(model, jnp.asarray(query)))


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize(
    ("kind", "oracle"),
    [
        (bernoulli, peer.BernoulliNB),
        (multinomial, peer.MultinomialNB),
        (categorical, peer.CategoricalNB),
        (gaussian, peer.GaussianNB),
    ],
)
def test_ordinary_input_agrees_with_scikit_learn(kind, oracle, weights):
    @jax.jit
    def predict(x):
        model = kind.fit(statistics(kind, x, Y, weights=weights))
        return jax.vmap(partial(kind.log_posterior, model))(x)

    assert_allclose(predict(X), oracle().fit(X, Y, weights).predict_log_proba(X), atol=1e-5)


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_batches_equal_the_whole_and_an_unseen_class_has_probability_zero(kind):
    first, rest = statistics(kind, X[:30], Y[:30], 3), statistics(kind, X[30:], Y[30:], 3)
    merged = kind.merge(first, rest)
    chex.assert_tree_all_finite(merged)
    chex.assert_trees_all_close(merged, statistics(kind, X, Y), rtol=1e-5)
    early = np.exp(kind.log_posterior(kind.fit(first), X[0]))
    assert early[2] == 0
    assert_allclose(early.sum(), 1, rtol=1e-6)


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_a_missing_value_gives_no_evidence(kind):
    assert_allclose(posterior(kind, X, Y, [NAN] * 5), [25 / 60, 20 / 60, 15 / 60], rtol=1e-5)
    if kind is not multinomial:  # there, dropping a word changes the others' shares
        partly = posterior(kind, X, Y, [NAN, 1, 0, 2, 3])
        assert_allclose(partly, posterior(kind, X[:, 1:], Y, [1, 0, 2, 3]), rtol=1e-5)


def test_missing_training_values_are_left_out():
    model = gaussian.fit(
        statistics(gaussian, [[1, NAN], [NAN, NAN], [3, NAN], [5, 2]], [0, 0, 0, 1])
    )
    assert_allclose([model.mean[0, 0], model.variance[0, 0]], [2, 1], rtol=1e-6)
    assert model.varies.tolist() == [True, False]


def test_no_pseudocount():
    assert_allclose(
        posterior(multinomial, [[2, 0], [1, 1]], [0, 1], [1, 0], 0), [2 / 3, 1 / 3], 1e-6
    )


@pytest.mark.parametrize("kind", [bernoulli, multinomial])
def test_a_word_that_is_impossible_in_every_class_leaves_the_prior(kind):
    x = [[1, 0, 0], [0, 1, 0], [1, 1, 0]]
    assert_allclose(posterior(kind, x, [0, 1, 1], [1, 0, 1], 0), [1 / 3, 2 / 3], rtol=1e-6)


@pytest.mark.parametrize("unseen", [3, 7, -1])
def test_a_category_not_seen_in_training(unseen):
    x, y = np.array([[0, 0], [1, 1], [1, 2]]), [0, 1, 1]
    wanted = posterior(categorical, x[:, :1], y, [0])
    assert_allclose(posterior(categorical, x, y, [0, unseen]), wanted, rtol=1e-6)


@pytest.mark.parametrize("constant", [5, 0.1])
def test_a_constant_feature_leaves_the_prior(constant):
    found = posterior(gaussian, [[constant]] * 9, [0] * 3 + [1] * 6, [constant])
    assert_allclose(found, [1 / 3, 2 / 3], rtol=1e-6)


@pytest.mark.parametrize("s", [1e-6, 1, 1e6])
def test_one_features_units_do_not_drown_another(s):
    found = posterior(gaussian, [[0, -s], [2, s], [4, -s], [6, s]], [0, 0, 1, 1], [1, 0])
    assert_allclose(found[0], 0.9996646, rtol=1e-6)


@pytest.mark.parametrize("column", [[7, 7, 7, 7], [6, 8, 6, 8]])
def test_a_value_that_surprises_every_class_alike(column):
    found = posterior(gaussian, np.c_[[0, 2, 4, 6], column], [0, 0, 1, 1], [1, 1e4])
    assert_allclose(found, [0.9996646, 3.3535e-4], rtol=1e-5)


def test_a_small_variance_around_a_large_mean():
    x = np.tile(np.float32([1000.25, 1000.75]), 200_000)[:, None]
    model = gaussian.fit(statistics(gaussian, x, np.zeros(len(x), int), 1))
    assert_allclose([model.mean[0, 0], model.variance[0, 0]], [1000.5, 0.0625], rtol=1e-6)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_counts_go_on_past_two_to_the_24(dtype):
    x = np.array([[2**24]] + [[1]] * 100, dtype)
    assert statistics(multinomial, x, [0] * 101).counts.value.item() == 16777316
    running, one = statistics(multinomial, x[:1], [0]), statistics(multinomial, x[1:2], [0])
    for _ in range(100):
        running = jax.jit(multinomial.merge)(running, one)
    assert running.counts.value.item() == 16777316


def test_the_pseudocount_can_be_differentiated(float64):
    counts = statistics(multinomial, X, Y)

    def score(pseudocount):
        return multinomial.log_posterior(multinomial.fit(counts, pseudocount), X[0])[0]

    assert_allclose(jax.grad(score)(1.0), (score(1.001) - score(0.999)) / 0.002, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "x", "y"),
    [
        (bernoulli, [[1], [0]], [0, 3]),
        (gaussian, [[1], [0]], [0, -1]),
        (gaussian, [[np.inf], [0]], [0, 1]),
        (multinomial, [[-1], [0]], [0, 1]),
        (categorical, [[4], [0]], [0, 1]),
    ],
)
def test_bad_training_data_is_refused(kind, x, y):
    with pytest.raises(InputError):
        statistics(kind, x, y, 3)


@pytest.mark.parametrize(
    ("kind", "everything"),
    [
        (bernoulli, list(product([0, 1], repeat=3))),
        (categorical, list(product(range(4), repeat=3))),
        (multinomial, [x for x in product(range(5), repeat=3) if sum(x) == 4]),
    ],
)
def test_the_evidence_sums_to_one_over_all_examples(float64, kind, everything):
    model = kind.fit(statistics(kind, X[:, :3], Y))
    evidence = np.exp(jax.vmap(partial(kind.log_evidence, model))(np.array(everything)))
    assert_allclose(evidence.sum(), 1, rtol=1e-12)
    if kind is multinomial:
        each = [stats.multinomial.pmf(everything, 4, np.exp(row)) for row in model.log_word]
        assert_allclose(evidence, np.exp(model.log_prior) @ np.array(each), rtol=1e-10)


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_a_soft_label_is_a_row_shared_among_the_classes(float64, kind):
    soft = RNG.dirichlet(np.ones(3), len(X))
    copies = np.repeat(X, 3, axis=0), np.tile(np.arange(3), len(X))
    wanted = statistics(kind, *copies, weights=(WEIGHTS[:, None] * soft).ravel())
    found = statistics(kind, X, soft, 3, weights=WEIGHTS)
    chex.assert_tree_all_finite(found)
    chex.assert_trees_all_close(found, wanted, atol=1e-10)


def test_em_takes_the_steps_of_scikit_learns_mixture(float64):
    x = RNG.normal(Y[:, None], size=(60, 2))
    model = gaussian.fit(gaussian.statistics(x, RNG.dirichlet(np.ones(3), 60), 3), 0)
    start = {
        "weights_init": np.exp(model.log_prior),
        "means_init": np.array(model.mean),
        "precisions_init": 1 / np.array(model.variance),
    }
    wanted = mixture.GaussianMixture(
        3, covariance_type="diag", reg_covar=0, tol=0, max_iter=9, **start
    )
    with pytest.warns(UserWarning, match="did not converge"):
        wanted.fit(x)

    def step(_, model):
        soft = jnp.exp(jax.vmap(partial(gaussian.log_posterior, model))(x))
        return gaussian.fit(gaussian.statistics(x, soft, 3), 0)

    model = jax.lax.fori_loop(0, 9, step, model)
    assert_allclose(model.mean, wanted.means_, rtol=1e-8)
    assert_allclose(jax.vmap(partial(gaussian.log_evidence, model))(x), wanted.score_samples(x))


def test_the_complement_form_agrees_with_scikit_learn():
    model = multinomial.fit_complement(statistics(multinomial, X, Y), 0.5)
    assert_allclose(
        model.log_word, peer.ComplementNB(alpha=0.5).fit(X, Y).feature_log_prob_, rtol=1e-5
    )


def test_large_counts_are_exact_over_many_rows_and_under_vmap():
    x = RNG.integers(0, [2**31, 2**20, 3], (2, 9001, 3), dtype=np.int32) >> np.int32(
        [[[0]], [[25]]]
    )
    labels = np.arange(9001) % 2
    value, remainder = jax.vmap(lambda x: multinomial.statistics(x, labels, 2).counts)(x)
    wanted = np.eye(2, dtype=np.int64)[labels].T @ x
    assert (np.float64(value) + np.float64(remainder) == wanted).all()


@pytest.mark.parametrize("classes", [3, 20])
@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_products_in_blocks_equal_the_sums_of_the_terms(float64, monkeypatch, kind, classes):
    monkeypatch.setattr(blocks, "NUMBERS_ON_A_CPU", 256)
    labels, weights = RNG.integers(classes - 1, size=333), RNG.random(333)
    x = np.where(RNG.random((333, 6)) < 0.1, NAN, RNG.integers(0, 4, (333, 6)))
    x[labels == 0, 0] = 0  # with no smoothing, this rules the class out for most rows
    seen = statistics(kind, x, labels, classes, weights=weights)
    by_class = [statistics(kind, x, 0 * labels, 1, weights=weights * (labels == c)) for c in (0, 1)]
    wanted = jax.tree.map(lambda *each: np.concatenate(each), *by_class)
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[:2], seen), wanted, atol=1e-10)

    @jax.jit
    @partial(jax.vmap, in_axes=(None, 0))
    def both_ways(model, row):
        terms = model.log_prior, kind.log_likelihoods(model, row)
        ours = jnp.exp(kind.log_posterior(model, row)), kind.log_evidence(model, row)
        return ours, (jnp.exp(rule.log_posterior(*terms)), rule.log_evidence(*terms))

    ours, plain = both_ways(kind.fit(seen, 0), x)
    assert_allclose(ours[0], plain[0], atol=1e-12, equal_nan=False)
    if kind is not multinomial:  # which also counts the orders of the words
        assert_allclose(ours[1], plain[1], rtol=1e-9, equal_nan=False)


@pytest.mark.parametrize("kind", LIKELIHOODS)
def test_no_array_has_rows_by_classes_by_features(kind):
    rows, classes, features = 400, 50, 60

    def predict(x, labels):
        model = kind.fit(statistics(kind, x, labels, classes))
        return [jax.vmap(partial(f, model))(x) for f in (kind.log_posterior, kind.log_evidence)]

    program = jax.make_jaxpr(predict)(jnp.ones((rows, features)), jnp.ones(rows, int))
    assert max(jaxprs.array_sizes(program.jaxpr)) <= 3 * rows * features  # a scatter's 3 indices


@pytest.mark.parametrize("far", [0, 10, 1e2, 1e4])
def test_two_close_classes_far_from_a_third_keep_their_odds_in_float32(far):
    labels = np.repeat([0, 1, 2], 50)
    x = np.float32(RNG.normal(np.array([0, far, far + 1])[labels, None], size=(150, 3)))
    model = gaussian.fit(gaussian.statistics(x, labels, 3))
    mean, sd = np.float64(model.mean), np.sqrt(np.float64(model.variance))
    wanted = special.softmax(stats.norm.logpdf(x[:, None], mean, sd).sum(axis=2), axis=1)
    assert_allclose(np.exp(jax.vmap(partial(gaussian.log_posterior, model))(x)), wanted, atol=2e-5)


@pytest.mark.parametrize("soft", [False, True])
def test_moments_in_float32_when_the_sample_misses_a_class(soft):
    labels = np.r_[0, 1, 1, 1, np.zeros(9996, int)]
    x = np.float32(RNG.normal([1e5, -3, 0.1], [1, 1e-3, 0], (10_000, 3)))
    seen = gaussian.statistics(x, np.eye(2)[labels] if soft else labels, 2)
    groups = [np.float64(x[labels == c]) for c in (0, 1)]
    assert_allclose(seen.mean, [rows.mean(axis=0) for rows in groups], rtol=1e-7)
    assert_allclose(seen.m2, [len(rows) * rows.var(axis=0) for rows in groups], rtol=1e-5)


def test_the_gradient_through_many_rows_is_that_of_the_terms(float64):
    model = gaussian.fit(statistics(gaussian, X, Y))

    def score(mean, plainly):
        own = model._replace(mean=mean)

        def one(row):
            terms = gaussian.log_likelihoods(own, row)
            return (
                rule.log_posterior(own.log_prior, terms)
                if plainly
                else gaussian.log_posterior(own, row)
            )

        return jax.vmap(one)(jnp.where(X == 0, NAN, X))[:, 0].sum()

    assert_allclose(*(jax.grad(score)(model.mean, plainly) for plainly in (False, True)))
