"""Train on a table written one way, and predict on it written another: the same, or a question."""

import csv
from datetime import date, timedelta

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from justenough_jax._support.errors import Question
from justenough_jax.apps.model import evaluation, storage, training
from justenough_jax.data import sources
from justenough_jax.data.layout import Hints

ROWS = 40
WAYS = st.fixed_dictionaries(
    {
        "form": st.sampled_from([",", ";", "\t", "|", "xlsx", "parquet"]),
        "marks": st.sampled_from(
            [(".", ""), (".", ","), (".", "'"), (",", ""), (",", "."), (",", " ")]
        ),
        "currency": st.sampled_from(["{}", "${}", "{} €", "₹{}", "CHF {}"]),
        "percent": st.sampled_from(["sign", "fraction"]),
        "date": st.sampled_from(
            ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%b %d, %Y", "%d %B %Y"]
        ),
    }
)


def table(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "price": rng.uniform(200, 9000, ROWS).round(rng.choice([0, 2])),
            "rate": rng.integers(2, 99, ROWS) / 100,
            "when": [date(1950, 1, 1) + timedelta(int(x)) for x in rng.integers(0, 20_000, ROWS)],
        }
    )
    return frame.assign(y=np.where(frame["price"] * frame["rate"] > 2000, "high", "low"))


def written(frame, way, path):
    if way["form"] in ("xlsx", "parquet"):
        path = path.with_suffix("." + way["form"])
        (frame.to_excel if way["form"] == "xlsx" else frame.to_parquet)(path, index=False)
        return str(path)

    def number(x):
        return f"{x:,.2f}".removesuffix(".00").translate(
            dict(zip(b".,", way["marks"], strict=True))
        )

    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=way["form"])
        writer.writerow(frame)
        for price, rate, when, y in frame.itertuples(index=False):
            rate = number(100 * rate) + "%" if way["percent"] == "sign" else number(rate)
            writer.writerow(
                [way["currency"].format(number(price)), rate, when.strftime(way["date"]), y]
            )
    return str(path)


def probabilities(frame, rows, first, second, folder):
    source = sources.load(written(frame, first, folder / "train.csv"))
    task = training.prepare(source, source.table, "y", {}, reads_text=False, seed=0)
    storage.save(training.train_neighbours(task, k=3, p=2, seed=0), folder / "model")
    model = storage.load(folder / "model")
    new = evaluation.table_to_apply(
        model, written(frame[:rows], second, folder / "new.csv"), Hints()
    )
    found = evaluation.predict(model, new)
    return found.probabilities, model.learned.encoder.matrix(found.features)


def test_the_same_answers_or_a_question(tmp_path):
    asked, typed = [], {"form": "parquet"}

    @settings(max_examples=120)
    @given(st.integers(0, 99), st.sampled_from([1, 3, ROWS]), WAYS, WAYS)
    def check(seed, rows, first, second):
        frame = table(seed)
        # Dates that fit either order are rightly read in training's, which is wrong by design here.
        orders = {
            way["date"][:2] for way in (first, second) if way["form"] not in ("xlsx", "parquet")
        }
        if orders == {"%d", "%m"} and all(x.day <= 12 for x in frame["when"][:rows]):
            return
        try:
            found = probabilities(frame, rows, first, second, tmp_path)
        except Question:
            asked.append(True)
            return
        asked.append(False)
        for ours, wanted in zip(
            found, probabilities(frame, rows, typed, typed, tmp_path), strict=True
        ):
            assert_allclose(ours, wanted, atol=1e-5)

    check()
    assert np.mean(asked) < 0.25
