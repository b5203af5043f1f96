import numpy as np
import pytest
from numpy.testing import assert_allclose

from justenough_jax import InputError
from justenough_jax.apps.model import reading, schema, training
from justenough_jax.apps.model.encoder import Encoder
from justenough_jax.data import sources
from justenough_jax.data.table import Column, DataTable

RNG, N = np.random.default_rng(0), 100
LABELS, SIZES = ["a", "b"] * 50, RNG.normal(size=N).round(3)


def table(**columns):
    made = (Column.of_text(name, map(str, cells)) for name, cells in columns.items())
    return DataTable("t.csv", tuple(made), lines=np.arange(N) + 2, separator=",")


def infer(found, **asked):
    return schema.infer(found, "y", asked, reads_text=False)


@pytest.mark.parametrize(
    ("name", "cells", "kind"),
    [
        ("x", ["NA", "lost", *SIZES[2:]], "number"),
        ("x", RNG.integers(18, 90, N), "number"),
        ("x", RNG.integers(1, 4, N), "code"),
        ("x", ["01234", "1234"] * 50, "category"),
        ("x", ["1", "2", "3", "many"] * 25, "category"),
        ("x", [f"{day % 28 + 1}/3/2026" for day in range(N)], "date"),
        ("x", RNG.permutation(N) + 7, "ignored"),
        ("x", [f"u{i}x" for i in range(N)], "ignored"),
        ("customerId", RNG.integers(0, 300, N), "ignored"),
        ("x", ["same"] * N, "ignored"),
        ("x", [f"what row {i} said" for i in range(N)], "ignored"),
    ],
)
def test_how_a_column_is_read(name, cells, kind):
    found = table(**{name: cells}, size=SIZES, y=LABELS)
    assert infer(found).fields[0].kind == kind
    assert infer(found, **{name: "category"}).fields[0].kind == "category"


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*SIZES[:5], "inf", *SIZES[6:]], "line 7: in column 'x', 'inf' is infinite"),
        ([*SIZES[:96], "1kg", "2kg", "3kg", "4kg"], "line 98: 'x' is nearly all numbers"),
        ([f"{day % 12 + 1}/3/2026" for day in range(N)], "--day-first or --month-first"),
    ],
)
def test_a_column_that_cannot_be_trusted(cells, message):
    found = table(x=cells, y=LABELS)
    with pytest.raises(InputError, match=message):
        reading.features(infer(found), found)


def test_the_label_is_found_only_if_there_is_one_candidate():
    assert schema.infer(table(x=SIZES, y=LABELS), None, {}, False).target == "y"
    with pytest.raises(InputError, match="from: z, y"):
        schema.infer(table(x=SIZES, z=[0, 1] * 50, y=LABELS), None, {}, False)


def test_the_lectures_csv_is_a_label_and_an_image():
    pixels = RNG.integers(0, 256, (784, N)) * (np.arange(784) < 700)[:, None]
    found = table(**{str(i): cells for i, cells in enumerate([np.arange(N) % 10, *pixels])})
    read = schema.infer(found, None, {}, False)
    assert (read.target, read.image_shape) == ("0", (28, 28))
    matrix = reading.features(read, found).pixels
    assert matrix.dtype == np.uint8
    assert np.array_equal(matrix, pixels.T)


def test_the_encoder_learns_from_training_rows_alone():
    task = training.prepare(sources.Source(table(x=SIZES + 1e9, y=LABELS)), None, "y", {}, False, 0)
    encoder = Encoder.fit(task.schema, task.features)
    assert (len(task.origins), len(task.test)) == (80, 20)
    kept = SIZES[task.origins]
    assert_allclose(
        encoder.matrix(task.features)[:, 0], (kept - kept.mean()) / kept.std(), atol=1e-5
    )


def test_missing_and_unseen_values_at_prediction():
    found = table(x=["", *SIZES[1:]], c=["red", "blue"] * 50, y=LABELS)
    read = infer(found)
    encoder = Encoder.fit(read, reading.features(read, found))
    assert encoder.input_names() == ["x", "x = missing", "c = blue", "c = red"]
    new = table(C=["RED", "green"], extra=[1, 2], X=["?", "?"])
    assert encoder.matrix(reading.features(read, new, encoder.known())).tolist() == [
        [0, 1, 0, 1],
        [0, 1, 0, 0],
    ]
    with pytest.raises(InputError, match="lacks the column c,"):
        reading.features(read, table(x=[1]))
