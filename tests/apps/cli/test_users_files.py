"""Ordinary files give the right answer, or a question, and never a silent wrong one."""

import csv
import io
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from justenough_jax import figures
from justenough_jax.data import dates
from justenough_jax.data.table import Column, DataTable

KNN, BAYES = ("--model", "knn", "--k", 1), ("--model", "naive-bayes")
AMOUNTS = np.random.default_rng(0).uniform(100, 4000, 60).round(2)
NOISE = np.random.default_rng(1).normal(size=60).round(2)
SIZES = np.where(AMOUNTS > 2000, "big", "small")
DAYS = [date(2025, 1, 1) + timedelta(6 * i) for i in range(60)]
HALVES = ["early"] * 30 + ["late"] * 30
HAM, SPAM = ["see you at lunch", "notes from the talk"], ["win a cash prize", "claim free cash now"]


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr(figures, "save", lambda *_: None)


def write(name, separator=",", **columns):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows(
            [columns, *zip(*columns.values(), strict=True)]
        )
    return name


def german(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def train(cli):
    def run(data, *options):
        return cli("train", data, "--target", "y", *(options or KNN), "--out", "m", "--json")[1]

    return run


@pytest.fixture
def labels(cli):
    """The predicted labels, or the message that stops the command."""

    def run(data, *options):
        status, found, _ = cli("predict", "m", data, *options, "--json")
        assert status == (2 if "error" in found else 0)
        return found.get("error") or [x["label"] for x in found["predictions"]]

    return run


@pytest.fixture
def spam_filter(train):
    texts = [f"{(HAM + SPAM)[i % 4]} {i}" for i in range(40)]
    train(write("t.tsv", "\t", y=["ham", "ham", "spam", "spam"] * 10, text=texts), *BAYES)


@pytest.mark.parametrize(("spell", "doubtful"), [(german, "3.100"), ("{:,.2f}".format, "3,100")])
def test_training_shows_the_decimal_mark_unless_the_file_does(train, labels, spell, doubtful):
    train(write("a.csv", ";", x=map(spell, AMOUNTS), y=SIZES))
    assert labels(write("b.csv", ";", x=[doubtful, "150"], y="??")) == ["big", "small"]
    for clear in (["3.100", "150,5"], ["3,100", "150.5"]):
        assert labels(write("b.csv", ";", x=clear, y="??")) == ["big", "small"]
    Path("b.csv").write_text("x\n3100,5\n150,5\n")  # one column, though every line has a comma
    assert labels("b.csv") == ["big", "small"]


def test_a_stored_mark_that_gives_absurd_numbers_is_questioned(train, labels):
    train(write("a.csv", ";", x=map(german, AMOUNTS), y=SIZES))
    write("b.csv", x=["3,100", "2,900"], y="??")
    assert "--decimal-point" in labels("b.csv")
    assert labels("b.csv", "--decimal-point", "x") == ["big", "big"]


def test_whole_numbers_with_points_are_asked_about(train, labels):
    write("a.csv", ";", x=[german(x)[:-3] for x in AMOUNTS], y=SIZES)
    assert "--decimal-comma" in train("a.csv")["error"]
    train("a.csv", *KNN, "--decimal-comma", "x")
    assert labels(write("b.csv", ";", x=["3.100", "150"], y="??")) == ["big", "small"]


def test_a_mark_taken_on_trust_is_questioned_when_a_later_file_belies_it(train, labels):
    thousands = [german(x + 1000)[:-3] for x in AMOUNTS]
    assert "--decimal-comma" in train(write("a.csv", x=[*thousands[1:], "827"], y=SIZES))["error"]
    train(write("a.csv", x=thousands, y=SIZES))
    assert labels(write("b.csv", x=["4.1", "1.2"], y="??")) == ["big", "small"]
    assert "train again" in labels(write("b.csv", x=["4100", "1200"], y="??"))
    assert labels("b.csv", "--decimal-point", "x") == ["big", "big"]


def test_a_percentage_is_the_same_in_a_workbook_and_its_export(cli, train, labels):
    pd.DataFrame({"x": (AMOUNTS / 4000).round(3), "y": SIZES}).to_excel("a.xlsx", index=False)
    write("a.csv", x=[f"{x / 4000:.1%}" for x in AMOUNTS], y=SIZES)
    for first, second in (("a.xlsx", "a.csv"), ("a.csv", "a.xlsx")):
        train(first)
        assert cli("evaluate", "m", second, "--json")[1]["accuracy"] > 0.95
    assert "--fraction" in labels(write("b.csv", x=["0.9"], y="?"))
    assert labels("b.csv", "--fraction", "x") + labels("b.csv", "--percent", "x") == [
        "big",
        "small",
    ]


@pytest.mark.parametrize("form", ["{:.1f} kg", "{:,.0f}円", "MXN {:,.2f}", "{:.0f} руб."])
def test_a_number_with_a_unit_is_a_number_in_that_unit(train, labels, form):
    assert train(write("a.csv", x=map(form.format, AMOUNTS), y=SIZES))["accuracy"] > 0.9
    for cells in ([form.format(3100), form.format(150)], [3100, 150]):
        assert labels(write("b.csv", x=cells, y="??")) == ["big", "small"]
    assert "not a number" in labels(write("b.csv", x=["3100 lb", "150 lb"], y="??"))
    assert "another unit" in labels(write("b.csv", x=[3_100_000, 150_000], y="??"))


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("3. März 1988", "1988-03-03"),
        ("1er août 1988", "1988-08-01"),
        ("14 juil. 1988", "1988-07-14"),
        ("9 de enero de 1988", "1988-01-09"),
        ("1988年3月4日", "1988-03-04"),
        ("04MAR1988", "1988-03-04"),
        ("March 1988", "1988-03-01"),
        ("1988-03", "1988-03-01"),
        ("25/03/1988 10:00:00 -0330", "1988-03-25T13:30"),
        ("Fri, 25 Mar 1988 10:00 GMT", "1988-03-25T10:00"),
    ],
)
def test_dates_in_other_spellings(cell, moment):
    column = Column.of_text("when", [cell])
    (days,) = dates.read(column, DataTable("t", (column,))).values
    assert days * 1440 == pytest.approx(np.datetime64(moment, "m").astype(float), abs=0.01)


def test_explain_reads_a_row_as_predict_does(cli, train, labels):
    train(write("a.csv", x=[f"{x / 4000:.1%}" for x in AMOUNTS], y=SIZES))
    write("b.csv", x=["0.9", "60", "85"], y="???")
    explained = [cli("explain", "m", "b.csv", "--row", i, "--json")[1]["label"] for i in range(3)]
    assert explained == labels("b.csv") == ["small", "big", "big"]


def test_the_order_of_a_date_is_shown_stored_or_asked(cli, train, labels):
    train(write("a.csv", when=DAYS, y=HALVES), *BAYES)
    write("b.csv", when=["02/11/2025", "11/02/2025"])
    assert "--month-first" in labels("b.csv")
    assert "--month-first" in cli("update", "m", "b.csv", "--label", "late")[2]
    assert labels("b.csv", "--month-first", "when") == ["early", "late"]
    assert cli("update", "m", "b.csv", "--label", "late", "--day-first", "when")[0] == 0
    assert (
        cli("explain", "m", "b.csv", "--row", 0, "--day-first", "when", "--json")[1]["label"]
        == "late"
    )
    assert labels(write("c.csv", when=["02/11/25", "11/22/25"])) == ["early", "late"]
    train(write("a.csv", when=[f"{x:%d.%m.%Y}" for x in DAYS], y=HALVES))
    assert labels("b.csv") == ["late", "early"]


@pytest.mark.parametrize("model", [KNN, BAYES])
@pytest.mark.parametrize(
    ("seen", "given"),
    [
        (["00420", "07001"], ["420", "7001"]),
        (["False", "True"], ["0", "1"]),
        (["0", "1"], ["FALSE", "TRUE"]),
        (["Oslo", "Rome"], ["OSLO ", "rome"]),
    ],
)
def test_a_value_is_matched_where_only_one_match_is_possible(cli, train, model, seen, given):
    train(write("a.csv", x=seen * 20, y="ab" * 20), *model)
    _, found, said = cli("predict", "m", write("b.csv", x=given), "--json")
    assert [x["label"] for x in found["predictions"]] == ["a", "b"]
    assert "Respelt 2" in said
    assert "Respelt 2" in found["notes"][0]


def test_zeros_that_a_sheet_only_shows(train, labels):
    train(write("a.csv", zip=["00420", "07001"] * 20, y="ab" * 20))
    book = openpyxl.Workbook()
    for row in (["zip", "y"], [420], [7001]):
        book.active.append(row)
    book.active["A2"].number_format = book.active["A3"].number_format = "00000"
    book.save("b.xlsx")
    assert labels("b.xlsx") == ["a", "b"]


def test_what_cannot_be_used_is_counted_and_nothing_at_all_stops_the_command(cli, train, labels):
    train(write("a.csv", town=["Ely", "Rye"] * 30, x=AMOUNTS, y=SIZES))
    write("b.csv", town=["Ely", "Hull", "", "Rye"], x=[1.5, 2.5, 3.5, ""])
    _, found, said = cli("predict", "m", "b.csv", "--json")
    assert found["cells"]["town"] == {"missing": 0.25, "unseen": 0.25, "respelt": 0}
    assert "1 (25.0%) never seen" in said
    for town in (["Hull", "York", "Hull"], [""] * 3):
        assert "--ignore" in labels(write("b.csv", town=town, x=[100.5, 3900, 3950]))
        assert labels("b.csv", "--ignore", "town") == ["small", "big", "big"]


@pytest.mark.parametrize("classes", [["Rr", "RR", "rr"], ["5", "5,000", "50"], ["NA", "EU", "AS"]])
def test_classes_and_categories_stay_as_written(train, classes):
    found = train(write("a.csv", x=classes * 20, y=classes * 20), *BAYES, "--categorical", "x")
    assert (sorted(found["labels"]), found["accuracy"]) == (sorted(classes), 1)


def test_a_column_that_differs_only_in_case_can_decide_the_label(train):
    assert train(write("a.csv", x=["Tt", "TT", "tt"] * 20, y="abc" * 20), *BAYES)["accuracy"] == 1


def test_a_stray_spelling_of_a_class_is_merged_and_said(train):
    found = train(
        write(
            "a.csv",
            x=AMOUNTS,
            y=["Big" if x == AMOUNTS.max() else y for x, y in zip(AMOUNTS, SIZES, strict=True)],
        )
    )
    assert found["labels"] == ["big", "small"]
    assert any("'Big' as 'big'" in note for note in found["notes"])


@pytest.mark.parametrize("odd", [["inf"], ["#DIV/0!"], ["NA"] * 20])
def test_a_class_that_may_be_no_class_is_asked_about(train, odd):
    write("a.csv", x=AMOUNTS, y=[*odd, *SIZES[len(odd) :]])
    assert "--na-missing" in train("a.csv")["error"]
    assert train("a.csv", *KNN, "--na-missing", "y")["labels"] == ["big", "small"]
    assert odd[0] in train("a.csv", *KNN, "--as-written", "y")["labels"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f"${x - 2000:,.2f}" if x > 2000 else f"(${2000 - x:,.2f})",
        lambda x: f"{int(x) // 100},{int(x) % 100:02},500",
        lambda x: f"₹{x:,.0f}",
        lambda x: f"{x:,.2f} €".replace(",", "\u202f"),
        lambda x: round(x * 1000) + 3_000_000,
    ],
)
def test_numbers_are_not_taken_for_identifiers(train, spell):
    found = train(write("a.csv", x=map(spell, AMOUNTS), y=SIZES))
    assert found["columns"]["x"] == "number"
    assert found["accuracy"] > 0.9


def test_a_few_far_off_cells_do_not_flatten_a_column(train):
    days = [*DAYS[:-2], "9999-12-31", "9999-12-31"] * 3
    noise = np.random.default_rng(0).normal(size=180).round(2)
    assert train(write("a.csv", ends=days, noise=noise, y=HALVES * 3))["accuracy"] > 0.9


def test_filled_against_blank_is_evidence(train):
    found = train(write("a.csv", x=["2.5", ""] * 30, noise=NOISE, y="ab" * 30), *BAYES)
    assert found["accuracy"] == 1


def test_the_commonest_class_and_a_leak_are_pointed_out(cli, train):
    write("a.csv", noise=NOISE, x=AMOUNTS, shop=["a", "b", "c"] * 20, copy=SIZES, y=SIZES)
    found = train("a.csv")
    assert found["possible_leaks"] == ["x", "copy"]
    assert found["commonest_class_share"] == max(map(sum, found["confusion"])) / found["test_rows"]
    assert "guessing the commonest class" in cli("evaluate", "m", "a.csv")[1]


def test_another_column_never_stands_in_for_the_text(spam_filter, labels):
    write("b.csv", id=["7f3e" * 12, "91ab" * 12], subject=[SPAM[0], HAM[0]])
    assert "--column text=NAME" in labels("b.csv")
    assert labels("b.csv", "--column", "text=subject") == ["spam", "ham"]
    assert labels(write("c.csv", v1=["ham", "ham"], v2=[SPAM[0], HAM[0]])) == ["spam", "ham"]


@pytest.mark.parametrize("name", ["b.txt", "b.csv", "b"])
def test_one_answer_for_each_line(spam_filter, labels, name):
    Path(name).write_text('lunch\nwin, now\n"cash" prize, free\n\nnotes, talk\nclaim, cash\n')
    assert labels(name) == ["ham", "spam", "spam", None, "ham", "spam"]
    Path(name).write_text("win, now\nnotes, talk\n")
    assert labels(name, "--lines") == ["spam", "ham"]


def test_predictions_can_be_joined_back(cli, train):
    train(write("a.csv", x=AMOUNTS, noise=NOISE / 100, y=SIZES), *KNN, "--ignore", "noise")
    Path("b.csv").write_text("id,x,z\n,kg,cm\n=p1,150,1\n,,\np3,3900,2\np4,3800,3\n,,\n")
    said = cli("predict", "m", "b.csv", "--keep", "id", "--out", "p.csv")[2]
    found = pd.read_csv("p.csv", keep_default_na=False)[["row", "id", "label"]].to_numpy().tolist()
    assert found == [[1, "'=p1", "small"], [2, "", ""], [3, "p3", "big"], [4, "p4", "big"]]
    assert "line 2 of b.csv, which holds units" in said
    assert "2 empty rows" in said
    assert cli("explain", "m", "b.csv", "--row", 3, "--json")[1]["values"] == {"x": "3900"}
    assert len(list(io.StringIO(cli("predict", "m", "b.csv")[1]))) == 4


def test_rows_that_stray_quotes_swallow_are_named(train):
    lines = [f"{y},note {i % 3}" for i, y in enumerate(SIZES)]
    lines[2], lines[6] = 'big,"so it begins', 'big,a 12"'
    Path("a.csv").write_text("y,x\n" + "\n".join(lines))
    assert any(note.startswith("Lines 4 to 8") for note in train("a.csv")["notes"])


def test_tables_in_other_wrappings(train):
    frame = pd.DataFrame({"x": AMOUNTS, "urine_test": NOISE, "y": SIZES})
    np.savez("a.npz", **{name: np.array(x.tolist()) for name, x in frame.items()})
    frame.rename(columns="'{}'".format).to_csv("a.tsv", sep="\t", index=False)
    frame.assign(tags=[[1, 2]] * 60).to_parquet("a.parquet")
    frame.to_parquet("parts", partition_cols="y")
    Path("parts/_SUCCESS").touch()
    for name in ("a.npz", "a.tsv", "a.parquet", "parts"):
        found = train(name)
        assert (list(found["columns"]), found["rows"]) == (list(frame), 60)
    Path("folder").mkdir()
    frame.to_csv("folder/a.csv")
    assert "a folder of tables" in train("folder")["error"]
