from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_array_equal

from justenough_jax import InputError, checkpoint, network
from justenough_jax.network import training

KEY = jax.random.key(0)
STORED = Path(__file__).parent / "fixtures/tree-1.safetensors"


def every_kind(n):
    """`tree-1.safetensors` holds this, for n = 3."""
    return {
        "layer": network.Layer(jnp.full((2, 3), n, jnp.bfloat16), jnp.arange(3.0) * n),
        "keys": [jax.random.key(n), jax.random.split(jax.random.key(n, impl="rbg"), 2)],
        "numpy": (np.arange(6.0).reshape(2, 3).T / n, np.int8(n), np.array([n > 2]), np.ones(0)),
        "complex": jnp.array(n * 1j),
        "python": (n**99, n / 7, n * np.inf, n > 2, "é" * n, None),
        "function": jnp.tanh,
    }


def assert_same(found, wanted):
    assert jax.tree.structure(found) == jax.tree.structure(wanted)
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert (type(a), getattr(a, "dtype", 0)) == (type(b), getattr(b, "dtype", 0))
        assert_array_equal(a == b, True)


def test_every_kind_of_leaf_comes_back_exactly_and_format_1_opens(tmp_path):
    checkpoint.save(tmp_path / "tree", every_kind(3))
    for path in (tmp_path / "tree", STORED):
        assert_same(checkpoint.load(path, like=every_kind(1)), every_kind(3))


def test_training_that_is_resumed_is_the_same_run(tmp_path):
    x = jax.random.normal(KEY, (20, 3))
    recipe = training.Recipe(optax.adam(0.1), 8, cost="squared", dropout=0.3)

    def started():
        return training.start(KEY, network.init(KEY, (3, 5, 3)), recipe)

    halfway, _ = training.epoch(started(), x, x, recipe)
    checkpoint.save(tmp_path / "state", halfway)
    resumed = checkpoint.load(tmp_path / "state", like=jax.eval_shape(started))
    assert_same(training.epoch(resumed, x, x, recipe), training.epoch(halfway, x, x, recipe))


@pytest.mark.parametrize(
    ("like", "message"),
    [
        ({"w": np.ones(4)}, r"tree\['w'\] is float64\[3\] there, and float64\[4\] here"),
        ({"w": jnp.ones(3)}, r"and float32\[3\] here"),
        ({"w": np.ones(3), "v": 1}, r"tree\['v'\] is absent there"),
        ({}, "absent here"),
        ({"w": jax.ShapeDtypeStruct((3,), np.float64)}, "jax_enable_x64"),
    ],
)
def test_a_tree_that_differs_is_refused_by_name(tmp_path, like, message):
    checkpoint.save(tmp_path / "tree", {"w": np.ones(3)})
    with pytest.raises(InputError, match=message):
        checkpoint.load(tmp_path / "tree", like)


def test_a_damaged_file_is_refused_and_a_failed_save_loses_nothing(tmp_path):
    path, tree = tmp_path / "tree", [np.arange(9.0)]
    checkpoint.save(path, tree)
    whole = path.read_bytes()
    with pytest.raises(InputError, match=r"tree\[1\] is not a number"):
        checkpoint.save(path, [1, object()])
    assert path.read_bytes() == whole
    for content, fault in ((whole[:-3], "truncated"), (whole[:-1] + b"?", "damaged")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"{path} is {fault}"):
            checkpoint.load(path, tree)
