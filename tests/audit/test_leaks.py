"""Nothing that was not asked for is released or printed, and doubt counts as risk."""

from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from justenough_jax import InputError
from justenough_jax.audit import audit

SECRETS = {
    "names": lambda i: f"Zq{chr(97 + i % 26)} Zq{chr(97 + i // 26)}",
    "addresses": lambda i: f"zq{i}@example.org" if i else "not given",
    "codes": lambda i: f"ZQ{7000 + i}",
    "numbers": lambda i: f"7391{i:02}",
    "doubtful numbers": lambda i: f"739.1{i:02}",
    "sentences": lambda i: f"zq was seen on ward {i}",
}


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    kind=st.sampled_from(list(SECRETS)),
    name=st.sampled_from(["who", "employee", "ref", "contact", "x"]),
    rows=st.sampled_from([8, 18, 60]),
    visits=st.sampled_from([1, 3]),
    has_header=st.booleans(),
    quasi=st.sampled_from([[], ["--quasi", "zip,sex"], ["--quasi", "1,2"]]),
    output=st.sampled_from([[], ["--json"]]),
)
def test_no_value_of_another_column_gets_out(
    cli, kind, name, rows, visits, has_header, quasi, output
):
    people = [
        f"{SECRETS[kind](i // visits)};0123{i // visits % 2};{'FM'[i // visits // 2 % 2]}"
        for i in range(rows)
    ]
    Path("t.csv").write_text("\n".join([f"{name};zip;sex"] * has_header + people))
    Path("out.csv").unlink(missing_ok=True)
    command = "audit", "t.csv", *quasi, "--k", 2, "--write-table", "out.csv", *output
    status, out, err = cli(*command)
    if "--person" in err:
        status, out, then = cli(*command, "--person", "none")
        err += then
    assert status in (0, 2)
    assert status == 0 or not has_header or quasi != ["--quasi", "zip,sex"] or rows < 18
    shown = f"{out} {err} {Path('out.csv').read_text() if status == 0 else ''}"
    assert not [i for i in range(1, rows // visits) if SECRETS[kind](i) in shown]
    assert SECRETS[kind](0) not in shown


def test_a_release_holds_what_was_named_and_says_what_it_left_out(cli):
    Path("t.csv").write_text("zip,sex,pay,team,ref\n" + "1,F,5,a,r\n1,F,6,b,s\n" * 5)
    options = "--quasi", "zip,sex", "--sensitive", "pay", "--k", 2, "--write-table", "out.csv"
    assert "Left out of the release: team, ref." in cli("audit", "t.csv", *options)[1]
    assert Path("out.csv").read_text().startswith("zip,sex,pay\n")
    cli("audit", "t.csv", *options, "--keep", "team")
    assert Path("out.csv").read_text().startswith("zip,sex,pay,team\n")


def test_what_k_does_not_count_is_said_before_it(cli):
    people = "".join(f"p{i}@example.org,F\n" for i in range(30))
    Path("t.csv").write_text(f"contact,sex\n{people},\n{people}")
    text = cli("audit", "t.csv", "--person", "none", "--out", "report")[1]
    for shown in (text, Path("report/audit.html").read_text()):
        assert shown.index("Not counted") < shown.index("1 empty row") < shown.index("k = 60")


def test_dates_in_words_are_counted():
    born = [f"{1 + i % 28} September {1950 + i}" for i in range(40)]
    assert audit({"born": born, "sex": "FM" * 20}).summary["uniques"] == 40


@pytest.mark.parametrize("first", ["Una Quill,Bath,vet", "Una Quill,Bath,withheld", "una,bath,x"])
@pytest.mark.parametrize("last", ["cook", "41"])
def test_a_first_person_who_is_like_nobody_else_is_not_printed(cli, first, last):
    others = [f"{name},York,{last}" for name in ("Al Bo", "Cy Di", "Ed Fu") * 5]
    Path("t.csv").write_text(
        "\n".join([first, *(x.lower() if first.islower() else x for x in others)])
    )
    status, out, err = cli("audit", "t.csv")
    assert (status, "--no-header" in err) == (2, True)
    assert "bath" not in (out + err).lower()


@pytest.mark.parametrize("header", ["name,age,town", "Name,Age,Town", "pupil,marks,village"])
def test_an_ordinary_header_needs_no_option(cli, header):
    Path("t.csv").write_text(f"{header}\nAl Bo,31,Ely\nCy Di,45,Rye\n")
    assert cli("audit", "t.csv", "--json")[1]["rows"] == 2


def test_merged_cells_hold_their_value(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Staff"], ["team", "sex"], ["A", "F"], [None, "M"], ["B", "F"], [None, "M"]):
        book.active.append(row)
    for block in ("A1:B1", "A3:A4", "A5:A6"):
        book.active.merge_cells(block)
    book.save(tmp_path / "a.xlsx")
    assert audit(tmp_path / "a.xlsx", ["team", "sex"]).summary["uniques"] == 4


@pytest.mark.parametrize(
    "alike", [["Flu", "FLU", "flu "], ["flu", "", "NA"], ["7", "7.0", "07"], ["", "NA", "?"]]
)
def test_spellings_and_blanks_are_no_diversity(alike):
    others = ["1", "2", "3"] if "7" in alike else ["a", "b", "c"]
    found = audit({"g": "xxxyyy", "s": alike + others}, ["g"], sensitive="s").summary
    assert found["l_diversity"] == {"distinct": 1, "entropy": pytest.approx(1), "rows_disclosed": 3}


@pytest.mark.parametrize("years", [[1948, 1961, 1999], [1931, 1962, 1987, 2004]])
def test_two_digit_birth_years_are_in_the_past(years):
    found = audit(
        {"born": [f"25/12/{x % 100:02}" for x in years]}, ["born"], coarsen={"born": "year"}
    )
    assert sorted(map(int, found.released[0].levels)) == years
    assert "two-digit years are from" in found.summary["notes"][0]


def test_a_doubt_is_asked_only_when_it_matters_and_quotes_no_cell(tmp_path):
    (tmp_path / "t.tsv").write_text(
        "born\tpay\n01/02/1990\t52,371\n03/04/1991\t52,372\nTotal\t104,743\n"
    )
    assert audit(tmp_path / "t.tsv").summary["rows"] == 2
    for rule, option in (
        ({"born": "month"}, "--month-first"),
        ({"pay": "band:10"}, "--decimal-point"),
    ):
        with pytest.raises(InputError, match=option) as error:
            audit(tmp_path / "t.tsv", coarsen=rule)
        assert not [x for x in ("1990", "52,") if x in str(error.value).replace(str(tmp_path), "")]
    found = audit(tmp_path / "t.tsv", coarsen={"born": "month"}, answers={"month-first": ["born"]})
    assert np.array_equal(found.released[0].levels, ["1990-01", "1991-03"])


@pytest.mark.parametrize("column", ["patient", "poster"])
def test_a_few_names_that_recur_are_not_released_unasked(cli, column):
    Path("t.csv").write_text(f"{column},sex\n" + "Zqa,F\nZqb,M\nZqc,M\n" * 20)
    status, out, err = cli("audit", "t.csv", "--k", 2, "--write-table", "o.csv")
    assert (status, "--quasi" in err, Path("o.csv").exists()) == (2, True, False)
    assert "Zq" not in out + err
