import io
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from justenough_jax import figures
from justenough_jax.apps.model import storage, training
from justenough_jax.data import sources

FIXTURES = Path(__file__).parents[2] / "fixtures"
BAYES = "--model", "naive-bayes"
WORDS = {"ham": "see you at lunch later today", "spam": "win free cash prize call today"}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "save", lambda *_: None)


def corpus(name, rows, seed=0, extra=""):
    """Simulated messages: each word comes from its class's list seven times in ten."""
    rng, lines = np.random.default_rng(seed), []
    for label in rng.choice(["ham", "spam"], rows, p=[0.7, 0.3]):
        lists = [WORDS[label if rng.random() < 0.4 else rng.choice(list(WORDS))] for _ in range(6)]
        lines.append(f"{label}\t{' '.join(rng.choice(x.split()) for x in lists)} {extra}\n")
    Path(name).write_text("".join(lines))
    return lines


def test_a_filter_from_training_to_the_mail_pipeline(cli, monkeypatch):
    corpus("a.tsv", 400)
    trained = cli("train", "a.tsv", *BAYES, "--out", "m", "--json")[1]
    assert trained["accuracy"] > 0.75
    assert set(trained["telling_words"]["spam"][:4]) <= set(WORDS["spam"].split())

    (said,) = cli("predict", "m", "--text", "FREE cash, zaphod", "--json")[1]["predictions"]
    why = cli("explain", "m", "--text", "FREE cash, zaphod", "--json")[1]
    assert said["label"] == why["label"] == "spam"
    assert {"(prior)", "free", "cash"} <= why["contributions"].keys() - {"zaphod"}
    odds = math.log(said["probabilities"]["spam"] / said["probabilities"]["ham"])
    assert sum(why["contributions"].values()) == pytest.approx(odds, abs=1e-6)
    assert "most telling" in cli("explain", "m", "--text", "free")[1]

    message = b"From: a@example.org\nContent-Transfer-Encoding: base64\n\nd2luIGZyZWUgY2FzaA==\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(message)))
    assert cli("predict", "m")[1].startswith("spam\t0.")


def test_an_update_gives_the_counts_of_a_full_fit(cli):
    Path("all.tsv").write_text("".join(corpus("a.tsv", 100) + corpus("b.tsv", 50, 1, "zaphod")))
    options = *BAYES, "--test", "a.tsv", "--variant", "complement", "--alpha", 0.5
    cli("train", "a.tsv", *options, "--out", "parts")
    cli("train", "all.tsv", *options, "--out", "whole")
    before = storage.load(Path("parts"))
    found = cli("update", "parts", "b.tsv", "--json")[1]
    assert (found["rows"], found["total_rows"]) == (50, 150)

    parts, whole = (storage.load(Path(name)).learned for name in ("parts", "whole"))
    assert parts.calibration.temperature == before.learned.calibration.temperature
    assert "zaphod" in parts.mixed.columns["1"].keys == whole.mixed.columns["1"].keys
    assert_allclose(*(x.mixed.columns["1"].counts.toarray() for x in (parts, whole)), rtol=1e-12)
    assert (
        cli("update", "parts", "--text", "free", "--label", "SPAM", "--json")[1]["total_rows"]
        == 151
    )
    assert "not the model's" in cli("update", "parts", "--text", "free", "--label", "spma")[2]


def test_calibration_thresholds_and_priors_on_new_messages(cli):
    def tested(*options):
        return cli("train", "a.tsv", *BAYES, "--test", "b.tsv", *options, "--out", "m", "--json")[1]

    for name, seed in (("a.tsv", 0), ("b.tsv", 1)):  # said five times, so far from independent
        lines = corpus(name, 2000, seed)
        Path(name).write_text(
            "".join(x[:-1] + f" {x.split(chr(9))[1].strip()}" * 4 + "\n" for x in lines)
        )
    usual, careful = tested(), tested("--tolerate", "ham=0.01")
    assert usual["calibration"]["error"] < 4 * 0.5 / math.sqrt(2000)
    lost, hams = careful["confusion"][0][1], sum(careful["confusion"][0])
    assert lost < 0.01 * hams + 4 * math.sqrt(2 * 0.01 * hams) < usual["confusion"][0][1]
    assert tested("--priors", "ham=0.1,spam=0.9")["confusion"][0][1] > 3 * usual["confusion"][0][1]


def test_repeated_messages_never_straddle_a_split(tmp_path):
    lines = corpus(tmp_path / "a.tsv", 60)
    (tmp_path / "a.tsv").write_text("".join(lines) + "".join(lines).upper())
    task = training.prepare(sources.load(str(tmp_path / "a.tsv")), None, None, {}, True, seed=0)
    tested = set(task.test.origins.tolist())
    assert len(tested) == 24
    assert {row % 60 for row in tested}.isdisjoint(task.origins % 60)


def test_each_column_of_a_table_gets_its_likelihood(cli):
    found = cli(
        "train", FIXTURES / "plants.csv", "--target", "kind", *BAYES, "--out", "m", "--json"
    )[1]
    assert (found["likelihoods"]["height"], found["likelihoods"]["soil"]) == (
        "gaussian",
        "categorical",
    )
    why = cli("explain", "m", FIXTURES / "plants.csv", "--row", 3, "--json")[1]
    assert why["contributions"]["height"] == 0  # it is missing there
    odds = math.log(why["probabilities"][why["label"]] / why["probabilities"][why["rival"]])
    assert why["margin"] == pytest.approx(odds, abs=1e-6)


def test_only_naive_bayes_reads_messages_or_learns_more(cli):
    Path("m").write_bytes((FIXTURES / "v1-knn.safetensors").read_bytes())
    assert "cannot read messages" in cli("predict", "m", "--text", "hello")[2]
    assert "Only naive Bayes" in cli("update", "m", FIXTURES / "plants.csv")[2]


@pytest.mark.parametrize("name", ["penguins/penguins.csv", "penguins/penguins_raw.csv"])
def test_penguins_need_no_option_but_the_target(cli, real_data, name):
    found = cli("train", real_data(name), "--target", "species", *BAYES, "--out", "m", "--json")[1]
    assert found["rows"] == 344
    assert found["accuracy"] > 0.93


def test_binned_numbers_in_more_cells_than_a_byte_can_number(cli):
    rng, labels = np.random.default_rng(0), np.arange(1500) % 6
    amounts = np.exp(labels + rng.exponential(0.2, len(labels)) ** 2)
    rows = "".join(f"{x:.4f},k{label}\n" for x, label in zip(amounts, labels, strict=True))
    Path("skewed.csv").write_text(f"amount,label\n{rows}")
    status, found, _ = cli("train", "skewed.csv", *BAYES, "--out", "model", "--json")
    assert status == 0
    assert storage.load(Path("model")).learned.mixed.columns["amount"].chosen == "binned"
    assert found["accuracy"] > 0.85


@pytest.mark.parametrize(("name", "accuracy"), [("sms", 0.985), ("adult", 0.855)])
def test_the_defaults_beat_the_textbook_filter_on_real_data(cli, real_data, name, accuracy):
    real_data(name)
    assert cli("train", name, *BAYES, "--out", "m", "--json")[1]["accuracy"] > accuracy
