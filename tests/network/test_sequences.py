"""The layers for tokens and sequences, against loops in NumPy, autodiff and PyTorch."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from justenough_jax import InputError, gradcheck, network
from justenough_jax.network import Embedding, Residual
from justenough_jax.network.tuned import in_parts, last_layer
from tests.network import stacks

RNG = np.random.default_rng(0)
A, TOKENS = RNG.normal(size=(3, 5, 4)), RNG.integers(7, size=(3, 5))
TABLE = Embedding(RNG.normal(size=(7, 4)))
POSITIONS, CAUSAL, ACAUSAL, GRU, *_ = stacks.sequence_layers(RNG)


def assert_same(found, wanted):
    """Relative to the largest entry of all, since some leaves' gradients are exactly 0."""
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    largest = max(np.abs(each).max() for each in jax.tree.leaves(wanted))
    jax.tree.map(partial(assert_allclose, rtol=0, atol=1e-12 * largest), found, wanted)


@pytest.mark.parametrize("layer", [CAUSAL, ACAUSAL])
def test_attention_is_its_formula_at_each_position(float64, layer):
    q, k, v = np.split(A @ layer.inputs.weights + layer.inputs.bias, 3, axis=-1)
    mixed = np.zeros_like(A)
    for row, time in np.ndindex(3, 5):
        seen = slice(time + 1 if layer.causal else None)
        for head in np.split(np.arange(4), layer.heads):
            scores = k[row, seen][:, head] @ q[row, time, head] / np.sqrt(len(head))
            mixed[row, time, head] = softmax(scores) @ v[row, seen][:, head]
    assert_same(network.logits((layer,), A), mixed @ layer.output.weights + layer.output.bias)


def test_a_gru_is_its_formula_at_each_time(float64):
    h, states = np.zeros((3, 4)), []
    for a in A.swapaxes(0, 1):
        x, u = (np.split(b @ w + c, 3, axis=1) for b, (w, c) in zip((a, h), GRU, strict=True))
        r, z = expit(x[0] + u[0]), expit(x[1] + u[1])
        states.append(h := z * h + (1 - z) * np.tanh(x[2] + r * u[2]))
    assert_same(network.logits((GRU,), A), np.stack(states, axis=1))


def test_tables_are_looked_up_by_bytes_and_by_a_single_sequence(float64):
    wanted, both = TABLE.table[TOKENS] + POSITIONS.table[:5], (TABLE, POSITIONS)
    assert_same(network.logits(both, np.uint8(TOKENS), activation=["identity"]), wanted)
    assert_same(network.forward_pass(both, list(TOKENS[0]), activation="identity").n[1], wanted[0])


@pytest.mark.parametrize("seed", range(2))
def test_a_random_language_model_equals_autodiff(float64, seed):
    params, activation, x = stacks.random_language_model(seed)

    @jax.jit
    def gradients(params, x):
        masks = network.dropout_masks(jax.random.key(seed), params, x, 0.2 * seed)
        more = {"activation": activation, "masks": masks, "row_weights": A[..., 0] ** 2}
        return [f(params, x, TOKENS, **more) for f in (network.backprop, jax.grad(network.loss))]

    assert_same(*gradients(params, x))


def test_it_equals_pytorchs_own_layers(float64):
    pytest.importorskip("torch")
    from benchmarks import torch_layers

    params, activation, x = stacks.random_language_model(0)
    model = torch_layers.sequential(params, activation)
    torch_layers.loss(model, x, TOKENS).backward()
    gradient = network.backprop(params, x, TOKENS, activation=activation)
    ours = [
        each.detach().numpy() for each in torch_layers.sequential(gradient, "gelu").parameters()
    ]
    assert_same(ours, [each.grad.numpy() for each in model.parameters()])


def test_sensitivities_and_dropout_reach_inside_a_block(float64):
    first, second, third = (stacks.dense(RNG, 4, 4) for _ in range(3))
    params, x, t = (Residual((first, Residual((second,)), third), "tanh"),), A[0], TOKENS[0] % 4
    ((s_1, (s_2,), s_3),) = network.sensitivities(params, x, t)
    (own,) = jax.jit(jax.vmap(jax.grad(network.loss), (None, 0, 0)))(params, x, t)
    wanted = own.layers[0].bias, own.layers[1].layers[0].bias, own.layers[2].bias
    assert_same((s_1, s_2, s_3), wanted)

    ((m_1, (m_2,), m_3),) = masks = network.dropout_masks(jax.random.key(0), params, x, 0.5)
    a = m_1 * np.tanh(first.forward(x))
    wanted = x + m_3 * third.forward(np.tanh(a + m_2 * second.forward(a)))
    assert_same(network.forward_pass(params, x, masks=masks).n[-1], wanted)
    assert set(np.unique([m_1, m_2, m_3])) == {0, 2}
    only_last = network.dropout_masks(jax.random.key(0), params, x, [[0, 0, 0.5]])
    assert_same(jax.tree.leaves(only_last), [m_3])


@pytest.mark.parametrize("weights", [None, np.array([1.0, 0, 3]), A[..., 0] ** 2])
@pytest.mark.parametrize("twin", [in_parts, last_layer])
def test_each_twin_gives_the_plain_gradient(float64, monkeypatch, twin, weights):
    block = Residual((stacks.dense(RNG, 4, 4),))
    params = TABLE, block, POSITIONS, stacks.dense(RNG, 4, 7)
    masks = network.dropout_masks(jax.random.key(0), params, TOKENS, 0.2)
    if twin is in_parts:
        monkeypatch.setattr(in_parts, "ENTRIES_AT_ONCE", 200)
        assert in_parts.count(params, TOKENS, "xe") == 2
    else:
        for name in ("MANY_CLASSES", "LOGITS_AT_ONCE", "FEWEST_ROWS"):
            monkeypatch.setattr(last_layer, name, 4)
        assert last_layer.pays(params, TOKENS, TOKENS, "xe")
    options = {"activation": "tanh", "row_weights": weights, "masks": masks}
    ours, autodiff = (
        jax.jit(partial(each, **options))(params, TOKENS, TOKENS[::-1])
        for each in (network.loss_and_gradient, jax.value_and_grad(network.loss))
    )
    assert_same(ours, autodiff)


def test_our_own_gradient_never_holds_many_logits():
    rows, classes = 2048, 8192
    params = jax.eval_shape(lambda: network.init(jax.random.key(0), (4, 8, classes)))
    arguments = params, np.zeros((rows, 4), np.float32), np.zeros(rows, int)
    memory = jax.jit(network.loss_and_gradient).lower(*arguments).compile().memory_analysis()
    assert memory.temp_size_in_bytes < rows * classes  # a quarter of the logits' bytes


def test_check_part_takes_tokens_and_finds_a_slip_in_their_rule():
    class Overwriting(Embedding):
        def backward(self, a, s):
            return Embedding(jnp.zeros_like(self.table).at[a].set(s)), None

    assert gradcheck.check_part(TABLE, TOKENS).verdict == "pass"
    assert gradcheck.check_part(Overwriting(*TABLE), TOKENS).verdict == "fail"


def test_custom_vjp_takes_tokens(float64):
    ours, autodiff = (
        jax.jit(jax.grad(loss))((TABLE,), TOKENS, TOKENS % 4)
        for loss in (network.custom_vjp.loss, network.loss)
    )
    assert_same(ours, autodiff)


def test_huge_whole_numbers_are_not_wrapped():
    layer = network.Layer(np.float32([[1, 2]]), np.zeros(2, np.float32))
    assert_allclose(network.logits((layer,), np.array([[10**12]])), [[1e12, 2e12]], rtol=1e-6)


@pytest.mark.parametrize("token", [-1, 7])
def test_a_token_out_of_range_is_refused_or_nan(token):
    with pytest.raises(InputError, match="With 7 tokens"):
        network.logits((TABLE,), np.array([[0, token]]))
    found = jax.jit(network.logits)((TABLE,), np.array([[0, token]]))
    assert np.isnan(found[0]).all(axis=1).tolist() == [False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: network.logits((TABLE,), A), "must be integers"),
        (lambda: network.logits((POSITIONS,), np.zeros((1, 7, 4))), "6 positions, too few for 7"),
        (lambda: network.logits((GRU,), A[0]), "GRU takes a batch of sequences"),
        (lambda: network.logits((CAUSAL,), A[..., :3]), r"\(batch, time, 4\)"),
        (lambda: network.Attention.init(jax.random.key(0), 4, 3), "3 heads cannot share 4"),
    ],
)
def test_a_slip_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
