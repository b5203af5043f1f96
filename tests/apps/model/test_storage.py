"""The files in `fixtures/` were written by released versions.

They must always open: never remake them.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

from justenough_jax import InputError
from justenough_jax._support import tensor_files
from justenough_jax.apps.model import storage

FIXTURES = Path(__file__).parents[2] / "fixtures"
MLP = FIXTURES / "v1-mlp.safetensors"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("v*.safetensors")), ids=lambda path: path.stem
)
def test_a_stored_model_opens_and_predicts_as_it_did(cli, path):
    data = (
        FIXTURES / f"{next((x for x in ('images', 'constants') if x in path.name), 'plants')}.csv"
    )
    storage.save(storage.load(path), Path("again"))
    for model in (path, "again"):
        found = cli("predict", model, data, "--json")[1]["predictions"][:5]
        wanted = json.loads(path.with_suffix(".json").read_text())
        assert [x["label"] for x in found] == [x["label"] for x in wanted]
        assert_allclose(
            *([list(x["probabilities"].values()) for x in xs] for xs in (found, wanted)), atol=1e-4
        )


def test_a_transposed_array_survives(tmp_path):
    array = np.arange(6.0).reshape(2, 3).T
    tensor_files.write(tmp_path / "f", storage.MODEL, {}, {"a": array})
    assert_array_equal(tensor_files.read(tmp_path / "f", storage.MODEL)[1]["a"], array)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-10], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: b"\x80\x04a pickle", "not a model"),
        (lambda data: safetensors.numpy.save({"w": np.ones(3)}), "not a justenough model"),
        (lambda data: data.replace(b'"format_version": "1"', b'"format_version": "9"'), "newer"),
        (lambda data: data[:-2] + bytes([data[-2] ^ 1]) + data[-1:], "damaged"),
    ],
)
def test_a_file_that_is_not_ours_whole_is_refused(tmp_path, spoil, message):
    (tmp_path / "f").write_bytes(spoil(MLP.read_bytes()))
    with pytest.raises(InputError, match=message):
        storage.load(tmp_path / "f")
