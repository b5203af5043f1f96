import csv
import json
from pathlib import Path

import numpy as np
import pytest

from justenough_jax import figures
from justenough_jax._support import tensor_files
from justenough_jax.apps.model import explanation, storage
from justenough_jax.checkpoint import FORMAT
from justenough_jax.estimators import fitting

FIXTURES = Path(__file__).parents[2] / "fixtures"
PLANTS, MLP, KNN = (
    FIXTURES / name for name in ("plants.csv", "v1-mlp.safetensors", "v1-knn.safetensors")
)
TRAIN = (
    "train",
    PLANTS,
    "--target",
    "kind",
    "--layers",
    8,
    "--epochs",
    12,
    "--batch-size",
    16,
    "--learning-rate",
    0.05,
)


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "save", lambda *_: None)


def plants():
    return list(csv.reader(PLANTS.read_text(encoding="utf-8").splitlines()))


def write(name, rows):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


def test_train_then_evaluate_predict_and_explain(cli):
    status, trained, err = cli(*TRAIN, "--test", PLANTS, "--out", "m.safetensors", "--json")
    assert (status, trained["rows"], trained["columns"]["id"]) == (0, 120, "ignored")
    assert trained["accuracy"] > 0.85
    assert "an identifier" in err
    assert {path.name for path in Path().iterdir()} == {
        "m.safetensors",
        "m.curves.png",
        "m.confusion.png",
    }

    found = cli("evaluate", "m.safetensors", PLANTS, "--by", "soil", "--json")[1]
    assert (found["accuracy"], found["log_loss"]) == (trained["accuracy"], trained["log_loss"])
    predicted = [
        x["label"] for x in cli("predict", "m.safetensors", PLANTS, "--json")[1]["predictions"]
    ]
    right = np.array([row[-1] for row in plants()[1:]]) == predicted
    soil = np.array([row[3] for row in plants()[1:]])
    errors = [1 - right[soil == name].mean() for name in set(soil)]
    assert found["gaps"]["error_rate"] == pytest.approx(max(errors) - min(errors))
    assert "Widest gaps" in cli("evaluate", "m.safetensors", PLANTS, "--by", "soil")[1]

    why = cli(
        "explain",
        "m.safetensors",
        PLANTS,
        "--row",
        7,
        "--train",
        PLANTS,
        "--json",
        "--plot",
        "e.svg",
    )[1]
    odds = np.log(why["probabilities"][why["label"]] / why["probabilities"][why["rival"]])
    assert why["label"] == predicted[7]
    assert sum(why["contributions"].values()) + why["baseline"] == pytest.approx(odds, abs=0.02)
    assert why["influential"][0]["score"] > 0
    assert "Hidden units" in cli("explain", "m.safetensors", PLANTS, "--row", 7)[1]


def test_rows_that_were_held_out_are_not_called_influential(cli, no_figures, monkeypatch):
    monkeypatch.setattr(explanation, "SHOWN", 1000)
    trained = cli(*TRAIN, "--out", "m", "--json")[1]
    why = cli("explain", "m", PLANTS, "--row", 0, "--train", PLANTS, "--json")[1]
    assert len(why["influential"]) == trained["training_rows"] == 96
    assert all(x["where"].endswith(f"line {x['row'] + 2}") for x in why["influential"])


def test_a_stopped_run_resumes_to_the_very_same_file(cli, monkeypatch, no_figures):
    def stop_in_epoch_6(*arguments):
        epochs.append(arguments)
        if len(epochs) == 6:
            raise KeyboardInterrupt
        return advance(*arguments)

    advance, epochs = fitting.advance, []
    more = ("--ensemble", 2, "--class-weights", "balanced")
    cli(*TRAIN, *more, "--out", "whole")
    monkeypatch.setattr(fitting, "advance", stop_in_epoch_6)
    status, _, err = cli(*TRAIN, *more, "--out", "broken")
    assert (status, Path("broken").exists()) == (130, False)
    assert "--resume" in err
    leaves = tensor_files.read(Path("broken.checkpoint"), FORMAT)[0]["leaves"]
    assert len(json.loads(leaves["tree['history']"]["value"])) == 5
    assert "other options" in cli(*TRAIN, *more, "--out", "broken", "--resume", "--seed", 1)[2]
    assert cli(*TRAIN, *more, "--out", "broken", "--resume")[0] == 0
    assert Path("broken").read_bytes() == Path("whole").read_bytes()
    members = storage.load(Path("whole")).learned.ensemble.members[0].weights
    assert not np.allclose(*members)


def test_divergence_keeps_the_last_good_model(cli, monkeypatch, no_figures):
    def blow_up_in_epoch_4(fit, parts, *rest):
        epochs.append(fit)
        return advance(
            fit, [x._replace(x=x.x + np.inf) for x in parts] if len(epochs) >= 4 else parts, *rest
        )

    advance, epochs = fitting.advance, []
    monkeypatch.setattr(fitting, "advance", blow_up_in_epoch_4)
    status, found, _ = cli(*TRAIN, "--out", "m", "--json")
    assert (status, len(found["history"])) == (1, 3)
    assert "learning rate" in found["diverged"]
    assert np.isfinite(found["log_loss"])
    kept = Path("m").read_bytes()
    status, found, _ = cli(*TRAIN, "--out", "m", "--json")
    assert (status, Path("m").read_bytes()) == (1, kept)
    assert "No epoch" in found["error"]


def test_a_named_set_is_tested_on_the_same_rows_whatever_the_seed(cli, no_figures):
    trained = cli("train", "digits", "--model", "knn", "--out", "m", "--seed", 5, "--json")[1]
    found = cli("evaluate", "m", "digits", "--json")[1]
    assert (trained["rows"], found["rows"]) == (1797, 359)
    assert found["accuracy"] == trained["accuracy"] > 0.97
    assert storage.load(Path("m")).learned.knn.points.dtype == np.uint8
    assert (
        min(
            x["distance"]
            for x in cli("explain", "m", "digits", "--row", 0, "--json")[1]["neighbours"]
        )
        > 0
    )


def test_images_can_be_augmented(cli):
    options = "--layers", 32, "--epochs", 12, "--learning-rate", 0.02
    assert (
        cli("train", "digits", "--augment", *options, "--out", "m", "--json")[1]["accuracy"] > 0.85
    )
    assert cli("explain", "m", "digits", "--row", 0, "--train", "digits", "--plot", "e.png")[0] == 0


def test_columns_are_matched_by_name_in_any_order(cli):
    write("shuffled.csv", [[cell.upper() for cell in row[-2:0:-1]] for row in plants()])
    shuffled, plain = (cli("predict", KNN, x, "--json")[1] for x in ("shuffled.csv", PLANTS))
    assert shuffled["predictions"] == plain["predictions"]


def test_labels_stay_text_in_a_spreadsheet(cli, no_figures):
    write("d.csv", [["x", "y"], *([i + 0.5, "=1+1" if i < 10 else "-1"] for i in range(20))])
    cli("train", "d.csv", "--model", "knn", "--out", "m")
    cli("predict", "m", "d.csv", "--out", "p.csv")
    assert {row[1] for row in csv.reader(Path("p.csv").read_text().splitlines())} == {
        "label",
        "'=1+1",
        "-1",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "nothing.csv", "--out", "m"], "no file"),
        (["train", "d.csv", "--out", "m"], "Several columns"),
        (["train", "d.csv", "--target", "nope", "--out", "m"], "Its columns are: id, height"),
        (["train", "d.csv", "--target", "height", "--out", "m"], "not a label"),
        (["train", "one.csv", "--target", "kind", "--out", "m"], "only one class"),
        (["train", "d.csv", "--target", "kind", "--out", "d.csv"], "replace an input"),
        ([*TRAIN, "--out", "m", "--augment"], "not an image"),
        ([*TRAIN, "--out", "m", "--k", 3], "--model knn"),
        ([*TRAIN, "--out", "m", "--optimiser", "newton"], "adamw, adam"),
        ([*TRAIN, "--out", "m", "--class-weights", "oak=2"], "for the labels"),
        (["evaluate", "d.csv", "d.csv"], "not a model"),
        (["evaluate", MLP, "wine"], "lacks the column"),
        (["predict", MLP, "d.csv", "--out", "d.csv"], "replace an input"),
        (["explain", MLP, "d.csv", "--row", 120], "from 0 to 119"),
    ],
)
def test_bad_input_gets_one_message_and_harms_nothing(cli, arguments, message):
    write("d.csv", plants())
    write("one.csv", [row for row in plants() if row[-1] in ("kind", "fern")])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, _ = cli(*arguments, "--json")
    assert status == 2
    assert message in out["error"]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
