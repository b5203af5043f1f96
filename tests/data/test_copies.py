"""Copies of a row stay on one side of a split, and rows that are equal by chance do not."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from justenough_jax import figures
from justenough_jax.data import splits
from justenough_jax.estimators import MLPClassifier

RNG = np.random.default_rng(0)
MEASURED = RNG.random((300, 12)).round(4)
COINS = RNG.choice(["heads", "tails"], 300)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("times", [2, 3, 20])
@pytest.mark.parametrize("x", [MEASURED, MEASURED[:, :2], MEASURED * 5 // 1])
def test_a_table_written_several_times(form, times, x):
    groups = splits.copies(form(np.tile(x, (times, 1))))
    assert groups.tolist() == list(range(300)) * times


def test_a_few_copies_among_many_rows():
    groups = splits.copies(np.concatenate([MEASURED, MEASURED[[4, 9, 9]]]))
    assert groups.tolist() == [*range(300), 4, 9, 9]


@pytest.mark.parametrize("rows", [30, 300, 3000])
@pytest.mark.parametrize(("columns", "values"), [(1, 12), (2, 3), (4, 3), (3, 6)])
@pytest.mark.parametrize("one_hot", [False, True])
def test_rows_of_a_few_categories_are_not_copies(rows, columns, values, one_hot):
    x = np.random.default_rng(rows).integers(values, size=(rows, columns))
    groups = splits.copies(np.eye(values)[x].reshape(rows, -1) if one_hot else x)
    assert groups is None or len(np.unique(groups)) > 0.9 * rows


@pytest.mark.parametrize("model", ["mlp", "knn", "naive-bayes"])
def test_copies_do_not_flatter_a_score(cli, monkeypatch, model):
    monkeypatch.setattr(figures, "save", lambda *_: None)
    table = pd.DataFrame(MEASURED, columns=list("abcdefghijkl")).assign(coin=COINS)
    pd.concat([table, table]).to_csv("t.csv", index=False)
    command = "train", "t.csv", "--target", "coin", "--model", model, "--out", "m.safetensors"
    _, result, err = cli(*command, "--json")
    assert (result["copies"], "copies of others: 300" in err) == (300, True)
    assert result["accuracy"] < 0.5 + 3 * np.sqrt(0.25 / 60)  # 60 different rows are tested


def test_a_lookup_table_keeps_its_score(cli, monkeypatch):
    monkeypatch.setattr(figures, "save", lambda *_: None)
    x = np.random.default_rng(1).integers(4, size=(900, 3))
    table = pd.DataFrame(np.array(list("wxyz"))[x], columns=["one", "two", "three"])
    table.assign(kind=COINS[x @ [16, 4, 1]]).to_csv("t.csv", index=False)
    command = "train", "t.csv", "--target", "kind", "--model", "knn", "--out", "m.safetensors"
    result = cli(*command, "--json")[1]
    assert (result["copies"], result["accuracy"]) == (0, 1)


@pytest.mark.parametrize("form", [np.asarray, jnp.asarray])
def test_copies_do_not_flatter_a_validation_score(form):
    model = MLPClassifier((128,), random_state=0, validation_fraction=0.3, max_iter=300)
    model.fit(form(np.tile(MEASURED - 0.5, (4, 1))), np.tile(COINS, 4))
    assert model.validation_scores_[-1] < 0.5 + 3 * np.sqrt(0.25 / 90)
