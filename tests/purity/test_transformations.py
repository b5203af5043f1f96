"""Every public function of the mathematics, under jit, vmap and grad.

The functions are found, not listed, so a new one fails here until it has a case.
"""

import importlib
import inspect
import pkgutil
import tomllib
from functools import partial
from pathlib import Path
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import justenough_jax
from justenough_jax import (
    anonymity,
    geometry,
    information,
    moments,
    montecarlo,
    network,
    probability,
    sampling,
    summation,
)
from justenough_jax.anonymity import simulation
from justenough_jax.anonymity.tuned import chain, strata
from justenough_jax.geometry import distance, neighbours
from justenough_jax.geometry.tuned import shortlist, top_k
from justenough_jax.montecarlo import averaging, bounds
from justenough_jax.naive_bayes import (
    bernoulli,
    categorical,
    class_moments,
    counting,
    gaussian,
    multinomial,
    posterior,
    quadratic,
    scoring,
)
from justenough_jax.network import (
    activations,
    attribution,
    augment,
    costs,
    curvature,
    custom_vjp,
    descent,
    layers,
    loop,
    per_example,
    rows,
    state,
    training,
)
from justenough_jax.network.backprop import both_passes, saws, saws_from
from justenough_jax.network.forward import (
    as_batch,
    as_inputs,
    assemble,
    check_labels,
    check_tokens,
    compiled,
    for_jit,
    propagate,
    unbatched,
)
from justenough_jax.network.layers import convolution, embedding, windows
from justenough_jax.network.tuned import in_parts, last_layer, native, one_at_a_time, strips
from justenough_jax.tuned import blocks, softmax

ON_THE_HOST = {"crowds", "partition", "pitman_yor", "population"}
RNG, STEP = np.random.default_rng(0), 1e-6
CASES = {}


def mathematics():
    """The modules that import-linter keeps free of SciPy and threads."""
    settings = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())
    (roots,) = (
        contract["source_modules"]
        for contract in settings["tool"]["importlinter"]["contracts"]
        if contract["name"].startswith("The mathematics")
    )
    for found in pkgutil.walk_packages(justenough_jax.__path__, "justenough_jax."):
        parts = found.name.split(".")
        is_on_the_host = parts[1] == "anonymity" and parts[-1] in ON_THE_HOST
        if ".".join(parts[:2]) in roots and not is_on_the_host and parts[-1][0] != "_":
            yield importlib.import_module(found.name)


def public_functions():
    found = set()
    for module in mathematics():
        for name, value in vars(module).items():
            is_own = getattr(value, "__module__", None) == module.__name__
            if name.startswith("_") or not (is_own or name in getattr(module, "__all__", ())):
                continue
            if inspect.isclass(value):
                methods = (
                    []
                    if Protocol in value.__bases__
                    else inspect.getmembers(value, inspect.isfunction)
                )
                found |= {method for name, method in methods if not name.startswith("_")}
            elif (
                hasattr(value, "__qualname__")
                and callable(value)
                and not hasattr(value, "__origin__")
            ):
                found.add(value)
    return found


def name_of(function):
    return f"{function.__module__.removeprefix('justenough_jax.')}.{function.__qualname__}"


def case(function, *arrays, via=lambda function, *arrays: function(*arrays), **constants):
    """The arrays are traced, mapped and varied. `via` makes the call, if it is not a plain one."""

    def call(*arrays):
        return via(lambda *args, **more: function(*args, **more, **constants), *arrays)

    CASES.setdefault(function, []).append((call, jax.tree.map(np.asarray, arrays)))


def keyed(function, key_data, *arrays):
    return function(jax.random.wrap_key_data(key_data), *arrays)


def normal(*shape):
    return RNG.normal(size=shape)


def positive(*shape):
    return RNG.uniform(0.5, 2, shape)


KEY = np.uint32([1, 2])
T, Y = RNG.dirichlet(np.ones(3), (2, 4))
N, X, LABELS, WEIGHTS = normal(4, 3), normal(4, 2), np.array([0, 2, 1, 0]), positive(4)

for each in (information.surprisal, information.entropy):
    case(each, T, 2.0)
for each in (information.cross_entropy, information.kl_divergence):
    case(each, T, Y, 2.0)
for each in (information.total_squared_error, information.paired):
    case(each, T[0], Y)
for each in (
    information.softmax,
    information.log_softmax,
    information.plain_log_softmax,
    information.softmax_jacobian,
):
    case(each, N)
for each in (information.softmax_cross_entropy, information.plain_softmax_cross_entropy):
    case(each, N, T)
case(information.label_cross_entropy, N, LABELS)
case(softmax.is_dominant, T)
for each in (softmax.log_normalised, softmax.log_softmax):
    case(each, N)
case(softmax.with_softmax_rule, N, via=lambda f, n: f(lambda n: jax.nn.softmax(n))(n))
case(softmax.cross_entropy, N, T, via=lambda f, *a: f(information.plain_softmax_cross_entropy, *a))

case(summation.of, N)
case(summation.add, summation.of(N), summation.of(T))
GROUPS = moments.Moments(positive(4, 3), N, T)
case(moments.from_sums, N, 1 + T, T, 2 + Y)
case(moments.pooled, GROUPS)
case(moments.merge, GROUPS, jax.tree.map(np.square, GROUPS))
case(blocks.size_for, N, via=lambda f, n: n * f(3))
case(blocks.fold, N, via=lambda f, n: f(lambda s, x, _, is_new: s + is_new @ x, N[0], n, 3))
case(blocks.mapped, N, via=lambda f, n: f(jnp.sin, n, 3))
case(blocks.apply, N, T[0], via=lambda f, n, t: f(jnp.dot, n, t, 3))
case(blocks.anywhere, N, via=lambda f, n: n * f(n.sum() < 99))

SPACE, A, B = probability.Space(np.arange(4), WEIGHTS), LABELS > 0, LABELS < 2
case(probability.equally_likely, LABELS)
case(probability.repeat, SPACE, times=2)
case(probability.probability, SPACE, A)
case(probability.conditional, SPACE, A, B)
case(probability.independent, SPACE, A, B)
case(probability.total_probability, T[0], Y[0])
case(probability.bayes, T[0], Y[0])
case(probability.diagnostic_test, 0.01, 0.9, 0.1, 1000.0)
case(probability.binomial, 10.0, 0.3, up_to=4)
case(probability.normal_interval, np.array([15.0, 26]), 30.0, 25.0, 4.0)

case(sampling.key_from_seed, 7, via=lambda f, seed: jax.random.key_data(f(seed)))
case(sampling.integers, KEY, via=keyed, shape=(5,), bound=3 * 2**30)
case(sampling.wide_integers, KEY, via=keyed, shape=(5,), bound=3 * 2**40)
case(sampling.cumulative_table, WEIGHTS)
TABLE = sampling.Wide(np.uint32([2**29, 2**30, 2**31]), np.uint32([0, 0, 0]))
case(sampling.weighted, KEY, TABLE, via=lambda f, key, table: keyed(f, key, (5,), table))
WIDE = sampling.Wide(KEY, KEY + 1)
case(sampling.at_most, WIDE, sampling.Wide(KEY, KEY))
case(sampling.unrolled, KEY, via=lambda f, key: jax.random.bits(keyed(f, key)))
case(sampling.threefry, KEY, KEY[0], np.uint32([0, 1, 2]))


def noisy(key, scale=1.0):
    return scale * jax.random.normal(key)


def trials(function, key_data, *arrays):
    return function(noisy, jax.random.wrap_key_data(key_data), 70, *arrays)


case(montecarlo.estimate, KEY, 2.0, via=trials, chunk_size=16)
case(montecarlo.outcomes, KEY, 2.0, via=trials, chunk_size=16)
case(montecarlo.estimate_until, KEY, via=lambda f, key: keyed(partial(f, noisy), key, 0.5, 2.0))
case(montecarlo.plain_estimate, KEY, via=lambda f, key: keyed(partial(f, noisy), key, 9))
case(montecarlo.estimate_function, KEY, 2.0, via=lambda f, *x: trials(partial(f, jnp.exp), *x))
case(montecarlo.quantiles, KEY, via=lambda f, key: trials(f, key, 0.5))
case(
    montecarlo.tail_probability,
    KEY,
    via=lambda f, key: keyed(partial(f, jnp.sum, chains=20), key, 2.0, 2),
)
case(montecarlo.average, X)
case(averaging.concluded, 9.0, 1.0, 2.0, 3.0, 4.0, is_event=False)
case(bounds.margin, 9.0, 1.0, 2.0)
case(bounds.is_spread_out, 9.0, 1.0, 2.0, 3.0)
case(bounds.of_event, 10.0, via=lambda f, n: f(n, jnp.array(0.3), jnp.array(0.483)))
case(bounds.binomial_chance, 90.0, 0.05, via=lambda f, *x: f(np.array([3, 40]), *x))
case(sampling.normal, KEY, via=keyed)
case(sampling.bernoulli, KEY, T, via=keyed)

PARAMS = network.Layer(normal(2, 5), normal(5)), network.Layer(normal(5, 3), normal(3))
RECIPE = training.Recipe(optax.sgd(0.1, momentum=0.5), batch_size=3, activation="tanh", dropout=0.2)
for each in (each for pair in activations.ACTIVATIONS.values() for each in pair):
    case(each, N)
for each in (
    costs.xe,
    costs.xe_sensitivity,
    costs.tse,
    costs.tse_sensitivity,
    costs.squared,
    costs.squared_sensitivity,
):
    case(each, N, T)
case(network.one_hot, LABELS, 0.1, via=lambda f, labels, smoothing: f(labels, 3, smoothing))
for each in (network.init, network.lecture_init):
    case(each, KEY, via=keyed, sizes=(2, 3))
for each in (network.forward_pass, network.logits, network.forward, custom_vjp.logits):
    case(each, PARAMS, X, activation="tanh")
for each in (network.loss, network.backprop, network.loss_and_gradient):
    case(
        each,
        PARAMS,
        X,
        T,
        WEIGHTS,
        via=lambda f, *a: f(*a[:3], row_weights=a[3]),
        activation="gelu",
    )
for each in (network.sensitivities, custom_vjp.loss, attribution.self_influence):
    case(each, PARAMS, X, T, activation="sigmoid", cost="tse")
case(custom_vjp.linear_cross_entropy, PARAMS[1], normal(4, 5), LABELS, WEIGHTS)
case(last_layer.both_passes, PARAMS[1], normal(4, 5), LABELS, WEIGHTS)
case(network.dropout_masks, KEY, PARAMS, X, 0.3, via=keyed)
case(network.per_example_norms, PARAMS, X, T, activation="tanh")
case(
    network.clipped_gradient, (*PARAMS, network.LayerNorm(N[0], N[1])), X, T, 2.0, activation="tanh"
)
case(per_example.own_passes, PARAMS, X, T, activation="tanh", cost="xe")
case(per_example.is_outer_product, PARAMS[0], X, via=lambda f, layer, a: a * f(layer, a))
case(per_example.each_gradient, PARAMS[1], normal(4, 5), N, via=lambda f, *a: f(jnp.sum, *a))
case(both_passes, PARAMS, X, T, activation="tanh", cost="xe")
case(saws_from, PARAMS, X, N, activation="tanh")
case(as_batch, X[0], T[0])
case(unbatched, X[0], T[:1])
case(costs.by_row, WEIGHTS, ndim=3)
case(costs.checked, N, T, via=lambda f, n, t: f("xe", n, t).value(n, t))
case(costs.tuned, N, T, via=lambda f, n, t: f(costs.COSTS["xe"], n, t).value(n, t))
case(check_labels, PARAMS, X, LABELS, via=lambda f, *a: (f(*a), a[1]))
case(network.backprop, PARAMS, X, LABELS)
case(costs.averaged, WEIGHTS, via=lambda f, w: f(costs.COSTS["xe"], w).sensitivity(N, T))
case(activations.between, N, via=lambda f, n: f(2, "tanh")[0].function(n))
case(layers.in_tree_of, PARAMS, list(PARAMS))
case(layers.checked, PARAMS, X, via=lambda f, params, x: f(params)[0].forward(x))
TANH = [network.ACTIVATIONS["tanh"]]
case(propagate, PARAMS, X, via=lambda f, params, x: f(params, TANH, x))
case(assemble, PARAMS, normal(4, 5), via=lambda f, p, mask: propagate(*f(p, "tanh", (mask,)), X))
case(saws, PARAMS, T, via=lambda f, p, t: f(p, TANH, costs.COSTS["xe"], propagate(p, TANH, X), t))

TOKENS, SEQUENCES = LABELS.reshape(2, 2), normal(2, 2, 2)
EMBEDDING, BATCH_NORM = network.Embedding(normal(3, 2)), network.BatchNorm.init(3)
BLOCK = network.Residual((network.Layer(normal(3, 3), normal(3)),))
GATES = network.Layer(normal(2, 6), normal(6))
ATTENTION = network.Attention(GATES, network.Layer(normal(2, 2), normal(2)), 2)
for layer, a, s in (
    (EMBEDDING, TOKENS, SEQUENCES),
    (network.Positions(normal(3, 2)), SEQUENCES, normal(2, 2, 2)),
    (ATTENTION, SEQUENCES, normal(2, 2, 2)),
    (network.GRU(GATES, GATES), SEQUENCES, normal(2, 2, 2)),
    (network.ByAutodiff(jnp.multiply, Y), N, T),
):
    case(type(layer).forward, layer, a)
    case(type(layer).backward, layer, a, s)
for kind, sizes in (
    (network.Embedding, (2, 2)),
    (network.Positions, (2, 2)),
    (network.Attention, (2, 1)),
    (network.GRU, (2, 2)),
):
    case(kind.init, KEY, via=lambda f, key, sizes=sizes: keyed(f, key, *sizes))
case(network.Attention.weights, ATTENTION, SEQUENCES)
case(network.Residual.forward_inside, BLOCK, N)
case(network.Residual.backward_inside, BLOCK, N, T)
case(network.BatchNorm.init, N, via=lambda f, n: f(3).forward(n))
for each in (network.BatchNorm.forward, network.BatchNorm.updated):  # its statistics are frozen
    case(each, N, via=lambda f, n: f(optax.tree.cast(BATCH_NORM, float), n))
case(network.BatchNorm.backward, N, T, via=lambda f, *a: f(BATCH_NORM, *a))
case(network.BatchNorm.in_training, N, via=lambda f, n: f(BATCH_NORM).forward(n))
case(network.in_training, N, via=lambda f, n: f([BATCH_NORM])[0].forward(n))
case(network.updated, N, via=lambda f, n: f([optax.tree.cast(BATCH_NORM, float)], n))
case(as_inputs, X)
case(for_jit, X)
case(layers.zero_filled, X, via=lambda f, x: f([x, x], [x, None]))
case(costs.shares, WEIGHTS, shape=(4,), dtype=np.float64)
case(compiled, X, via=lambda f, x: f(lambda x: None)(jnp.sin)(x))
case(last_layer.row_shares, PARAMS[0], X, WEIGHTS, valid=1)
case(
    last_layer.loss_and_gradient, PARAMS, X, LABELS, via=lambda f, p, *a: f(p, "tanh", *a, None, ())
)
case(in_parts.mean, X, via=lambda f, x: f(lambda x, _: x.mean(), 2, x))
case(network.pull_back, PARAMS, X, N, activation="tanh")
case(
    network.Convolution.windows,
    normal(1, 3, 3, 1),
    via=lambda f, a: f(network.Convolution(np.ones((2, 2, 1, 1)), np.ones(1)), a),
)
case(
    per_example.each_layer,
    BLOCK,
    N,
    via=lambda f, block, n: f(lambda _, a, s: a * s, [block], saws_from([block], n, n, "tanh")),
)
FACTORS = curvature.Factors(np.eye(X.shape[1] + 1) + 1, np.eye(5) + 1)
SMALL = network.Layer(normal(2, 2), normal(2)), network.Layer(normal(2, 3), normal(3))
for each in (curvature.gauss_newton_diagonal, curvature.gradient_variance):
    case(each, SMALL, X, LABELS, activation="tanh")
for each in (curvature.hessian_product, curvature.gauss_newton_product):
    case(each, SMALL, X, LABELS, SMALL, activation="tanh")
case(curvature.ntk, SMALL, X, X[:2], activation="tanh")
case(curvature.kronecker_factors, PARAMS[:1], X, normal(4, 5), cost="squared")
case(curvature.kronecker_solve, PARAMS[:1], 0.1, via=lambda f, *a: f([FACTORS], *a))
case(curvature.top_eigenvalues, KEY, PARAMS[:1], X, LABELS, via=keyed)
case(curvature.kfac, KEY, PARAMS[:1], X, LABELS, via=keyed, activation="tanh", cost="xe")
case(curvature.solve, PARAMS[:1], 0.1, via=lambda f, p, damping: f(p, X, LABELS, p, damping))
case(curvature.influence, PARAMS[:1], via=lambda f, p: f(p, X[0], np.eye(5)[0], X, LABELS, 0.1))
case(curvature.laplace, PARAMS[:1], via=lambda f, p: f(p, X[0], X, LABELS))
case(per_example.as_vector, PARAMS, dtype=float)
for each, arguments in (  # these only check, or tell something of shapes and types
    (check_tokens, ([EMBEDDING], TOKENS)),
    (network.Embedding.check, (EMBEDDING, TOKENS)),
    (embedding.check_sequences, (2, SEQUENCES, 2)),
    (per_example.check_examples, (PARAMS, X, T)),
    (state.frozen, (PARAMS, X)),
    (rows.are_plain, (PARAMS,)),
    (rows.require_apart, ([BLOCK], N, "tanh")),
    (rows.check_apart, ([BLOCK], N, "tanh")),
    (layers.is_network, (PARAMS,)),
    (activations.hashable, (2,)),
    (in_parts.entries, (PARAMS, X)),
    (in_parts.count, (PARAMS, X, "xe")),
    (last_layer.pays, (PARAMS, X, T, "xe")),
):
    case(each, arguments[0], X, via=lambda f, first, x, rest=arguments[1:]: (f(first, *rest), x)[1])


def shrinking(run):
    params = run.state / 2
    return loop.Epoch(params, params, params, params.sum(), params.sum())


case(loop.after, T, via=lambda f, t: f(run := loop.Run(t, t), shrinking(run)).kept)
case(loop.scanned, T, via=lambda f, t: f(loop.Run(t, t), shrinking, 2, 1)[1])
case(loop.each_epoch, T, via=lambda f, t: next(f(loop.Run(t, t), shrinking, 1))[1])
case(
    training.fit,
    PARAMS,
    X,
    T,
    via=lambda f, p, *a: f(jax.random.key(0), p, *a, RECIPE, 2, validation=a, patience=1).params,
)

IMAGES, FILTERS, BIAS, STRIDE = normal(2, 4, 5, 2), normal(2, 3, 2, 3), normal(3), (1, 1)
for layer, a, s in (
    (PARAMS[0], X, normal(4, 5)),
    (network.Convolution(FILTERS, BIAS, 2, 1), IMAGES, normal(2, 3, 3, 3)),
    (network.MaxPool(), IMAGES, normal(2, 2, 2, 2)),
    (network.Flatten(), IMAGES, normal(2, 40)),
    (network.LayerNorm(N[0], N[1]), N, T),
    (network.Residual((network.Layer(normal(3, 3), BIAS),)), N, T),
):
    case(type(layer).forward, layer, a)
    case(type(layer).backward, layer, a, s)
case(network.Convolution.init, KEY, via=keyed, size=2, channels=1, filters=2)
case(network.LayerNorm.init, N, via=lambda f, n: f(3).forward(n))
for each in (convolution.convolve, native.convolve):
    case(each, FILTERS, BIAS, IMAGES, stride=STRIDE)
case(windows.check_fit, IMAGES, via=lambda f, a: f(a, (1, 1)) or a)
case(strips.forward, FILTERS, BIAS, IMAGES, via=lambda f, *a: f(convolution.convolve, *a, STRIDE))
for each, first in (
    (convolution.convolve_backward, ()),
    (native.convolve_backward, ()),
    (strips.backward, [convolution.convolve_backward]),
):
    case(
        each,
        FILTERS,
        BIAS,
        IMAGES,
        normal(2, 3, 3, 3),
        via=lambda f, *a, first=first: f(*first, *a[:3], STRIDE, a[3]),
    )
for each in (windows.unfold, windows.tile):
    case(each, IMAGES, size=(2, 2), stride=(1, 2))
for each, shape in ((windows.fold, (2, 3, 2, 8)), (windows.untile, (2, 3, 2, 2, 2, 2))):
    case(each, normal(*shape), size=(2, 2), stride=(1, 2), image_size=(4, 5))
case(windows.pair, N, via=lambda f, n: n * f("The stride", 2)[0])

case(attribution.integrated_gradients, PARAMS, X[0], X[1], N[0], activation="tanh", steps=8)
case(attribution.weight_contributions, PARAMS, X[0], N[0], activation="tanh")
case(attribution.influence, PARAMS, X[0], N[0], X, T, activation="tanh")
case(augment.distort, KEY, normal(2, 4, 4, 1), via=keyed)
case(augment.sample, normal(2, 4, 4, 1), positive(2, 4, 4), positive(2, 4, 4))
case(one_at_a_time.descend, PARAMS, X, T, WEIGHTS / 9, activation="tanh", cost="xe")
case(training.accuracy, PARAMS, X, LABELS, activation="tanh")
case(descent.batches, KEY, via=keyed, rows=4, recipe=RECIPE)
case(training.steps_per_epoch, np.array([7, 9]), 3)
case(training.start, KEY, PARAMS, via=lambda f, *a: keyed(f, *a)[:2], recipe=RECIPE)
case(training.train, KEY, PARAMS, X, T, via=keyed, recipe=RECIPE, epochs=2)


def one_epoch(epoch, recipe, params, x, t, importance):
    state = training.start(jax.random.key(0), params, recipe)
    state, cost = epoch(state, x, t, recipe, np.array([3, 1, 1, 0]), importance)
    return state.params, cost


case(training.epoch, PARAMS, X, T, WEIGHTS, via=lambda f, *a: one_epoch(f, RECIPE, *a))
case(
    training.lecture_recipe,
    0.3,
    via=lambda f, rate: one_epoch(training.epoch, f(rate), PARAMS, X, T, WEIGHTS),
)


def with_data(function, recipe, params, x, t):
    state = training.start(jax.random.key(0), params, recipe)
    return function(state, descent.Data(*map(jnp.asarray, (x, t, np.arange(4))), None), recipe)[
        0
    ].params


for each, recipe in (
    (descent.in_batches, RECIPE),
    (one_at_a_time.in_blocks, training.lecture_recipe()),
):
    case(each, PARAMS, X, T, via=lambda f, *a, recipe=recipe: with_data(f, recipe, *a))
case(
    descent.batch_of,
    X,
    T,
    via=lambda f, x, t: f(None, descent.Data(x, t, None, None), LABELS, RECIPE),
)


def counted(*shape):
    return gaussian.Sum(positive(*shape), np.zeros(shape))


CODES = np.array([[0, 1], [2, 1], [1, 0], [0, 2]])
LIKELIHOODS = {  # the data, its statistics, a model, and what else `statistics` needs
    bernoulli: (
        X,
        [counted(3), counted(3, 2), counted(3, 2)],
        [T[0], normal(3, 2), normal(3, 2)],
        {},
    ),
    multinomial: (positive(4, 2), [counted(3), counted(3, 2)], [T[0], normal(3, 2)], {}),
    categorical: (CODES, [counted(3), counted(3, 2, 3)], [T[0], normal(3, 2, 3)], {"values": 3}),
    gaussian: (
        X,
        [counted(3), counted(3, 2), normal(3, 2), positive(3, 2)],
        [T[0], normal(3, 2), positive(3, 2), np.array([True, True])],
        {},
    ),
}
for kind, (x, seen, model, more) in LIKELIHOODS.items():
    seen, model = (
        kind.Statistics(*seen),
        getattr(kind, kind.__name__.split(".")[-1].title())(*model),
    )
    for labels in (LABELS, T):
        case(
            kind.statistics,
            x,
            labels,
            WEIGHTS,
            via=lambda f, x, y, w: f(x, y, 3, weights=w),
            **more,
        )
    case(kind.merge, seen, jax.tree.map(np.square, seen))
    case(kind.fit, seen, 0.5)
    for each in (kind.log_likelihoods, kind.log_posterior, kind.log_evidence):
        case(each, model, x[0])
case(gaussian.log_density, N, T, Y)
case(quadratic.expanded, *model[1:])
case(quadratic.log_likelihood, quadratic.expanded(*model[1:])[0], X[0])
ROWS = counting.Rows(X, LABELS, WEIGHTS)
case(counting.checked, X, LABELS, WEIGHTS, via=lambda f, x, labels, w: f(x, labels, 3, w))
for each in (counting.memberships, counting.sizes, class_moments.of):
    case(each, ROWS, classes=3)
case(class_moments.is_rounding, T, Y)
case(counting.by_class, X, ROWS, classes=20)
case(counting.totals, ROWS, via=lambda f, rows: f(lambda x: x.weights @ x.x, rows, 3, most=3))
case(counting.smoothed, T, 3.0, 0.5, 3.0)
case(counting.or_zero, X)
case(scoring.example, X[0], normal(3, 2))
case(posterior.relative, N[0], normal(3, 2), via=lambda f, *a: jnp.diff(f(*a), axis=0))
case(scoring.log_product, X[0], normal(3, 2))
case(scoring.sum_over_features, N, via=lambda f, n: f(jnp.sin, n))
case(scoring.bayes, N[0], normal(3, 2), X[0], via=lambda f, prior, *a: f(prior, jnp.dot, *a))
case(multinomial.fit_complement, multinomial.Statistics(counted(3), counted(3, 2)), 0.5)
case(counting.log_frequencies, T, 0.5, 7.0)
case(posterior.log_joint, N[0], N[1])
for each in (posterior.log_posterior, posterior.log_evidence):
    case(each, N[0], normal(3, 2))

for each in (
    geometry.inner_share,
    geometry.inner_share_bound,
    geometry.shell_share,
    geometry.neighbourhood_side,
):
    case(each, 0.05, 30.0)
for p in (1, 2, 3, np.inf):
    case(geometry.norm, N, p=p)
case(geometry.corner_distance, 0.05, 30.0, 3.0)
case(geometry.log_ball_volume, 30.0, 1.5)
case(geometry.relative_spread, 30.0)
case(geometry.simulate_shell_share, KEY, 0.2, via=keyed, d=3, trials=20)
case(geometry.simulate_distance, KEY, via=keyed, d=3, trials=20)
case(geometry.simulate_contrast, KEY, via=keyed, d=3, points=4, trials=20)
case(neighbours.search, normal(9, 2), X, k=3)
case(neighbours.search, normal(30, 2), X, k=3)
case(shortlist.lengths, N, via=lambda f, n: n * f(3)[0])
case(shortlist.draw_up, normal(30, 2), X, via=lambda f, y, x: f((jnp.array(y),), (x,), 9)[0])
case(top_k.places, N, k=2)
case(distance.norm_of_sizes, positive(4, 3), p=2)
case(neighbours.tally, CODES, positive(4, 2), classes=3)
case(neighbours.vote, LABELS, classes=3)

for each in (
    anonymity.loner_probability,
    anonymity.loners_mean,
    anonymity.loners_variance,
    anonymity.guess_probability,
):
    case(each, 20.0, 30.0)
case(anonymity.buckets_holding, 20.0, 30.0, up_to=3)
case(anonymity.group_at_most, 20.0, 30.0, size=2)
case(anonymity.loners_at_most, 30.0, via=lambda f, buckets: f(6, buckets))
case(anonymity.group_sizes, LABELS, A)
case(anonymity.simulate_loners, KEY, via=keyed, people=9, buckets=12, trials=40, chunk_size=1)
case(anonymity.simulate_buckets_holding, KEY, via=keyed, people=9, buckets=12, trials=9, up_to=2)
case(simulation.throw, KEY, via=keyed, people=9, buckets=2**40)
case(strata.holding, KEY, via=keyed, people=9, blocks=T[0], each=4, trials=2, up_to=2, chunk_size=8)
case(chain.at_least, WIDE, KEY + 9, KEY + 12, up_to=2, word=jnp.uint32)


def is_real(leaf):
    return jnp.issubdtype(leaf.dtype, jnp.floating)


def assert_same(found, wanted):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert np.isfinite(b).all()
        assert_allclose(a, b, rtol=1e-6, atol=1e-9)


def assert_transforms(call, arrays):
    """Each real input in turn is moved both ways, and vmap runs over all those inputs at once."""
    rng, (leaves, tree) = np.random.default_rng(1), jax.tree.flatten(arrays)
    moves = {i: rng.normal(size=leaf.shape) for i, leaf in enumerate(leaves) if is_real(leaf)}
    inputs = [leaves, [np.flip(leaf) if leaf.dtype == np.uint32 else leaf for leaf in leaves]]
    for i, move in moves.items():
        inputs += [[*leaves[:i], leaves[i] + h * move, *leaves[i + 1 :]] for h in (STEP, -STEP)]

    def function(leaves):
        return jax.tree.leaves(call(*tree.unflatten(leaves)))

    compiled = jax.jit(function)
    results = [jax.device_get(compiled(each)) for each in inputs]
    factors = {j: rng.normal(size=x.shape) for j, x in enumerate(results[0]) if is_real(x)}

    def score(outputs):
        return sum((outputs[j] * factor).sum() for j, factor in factors.items())

    def moved(reals):
        return score(function([reals.get(i, leaf) for i, leaf in enumerate(leaves)]))

    @jax.jit
    def transformed(stacked, reals):
        slopes = jax.grad(moved)(reals) if moves and factors else {}
        return function(leaves), jax.vmap(function)(stacked), slopes

    stacked = [np.stack(each) for each in zip(*inputs, strict=True)]
    of_constants, mapped, slopes = transformed(stacked, {i: leaves[i] for i in moves})
    assert_same(of_constants, results[0])
    assert_same(mapped, [np.stack(each) for each in zip(*results, strict=True)])
    for i, up, down in zip(slopes, results[2::2], results[3::2], strict=False):
        difference = (score(up) - score(down)) / (2 * STEP)
        assert_allclose(np.sum(slopes[i] * moves[i]), difference, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("function", sorted(public_functions(), key=name_of), ids=name_of)
def test_under_jit_vmap_and_grad(float64, function):
    assert function in CASES, "This function is new. Give it a case in this file."
    for call, arrays in CASES[function]:
        assert_transforms(call, arrays)


def test_every_case_is_of_a_function_that_is_found():
    assert set(CASES) <= public_functions()


@pytest.mark.parametrize(
    ("faulty", "error"),
    [
        (lambda x: x * jax.lax.stop_gradient(x), AssertionError),
        (lambda x: jnp.where(x > 9, jnp.sqrt(x - 9), x), AssertionError),
        (lambda x: np.asarray(x), jax.errors.TracerArrayConversionError),
    ],
)
def test_the_check_can_fail(float64, faulty, error):
    with pytest.raises(error):
        assert_transforms(faulty, (X,))


def test_the_mathematics_never_switches_precision():
    for module in mathematics():
        assert not [
            x
            for x in ("enable_x64(", "in_float64(", "config.update")
            if x in inspect.getsource(module)
        ]
