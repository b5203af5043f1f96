import csv
import shlex
from collections import Counter
from pathlib import Path

import lxml.html
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from justenough_jax import InputError
from justenough_jax.audit import audit, coarsening, write_table
from justenough_jax.audit.attributes import Attribute
from justenough_jax.data.table import Column, DataTable

CELLS = st.sampled_from(["01234", "1234", "1234.0", "", "NA", "a", "A", "4294967301", "5"])


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=25))
def test_counts_equal_a_brute_force_count(rows):
    found, counted = audit(pd.DataFrame(rows, columns=list("xyz")), list("xyz")), Counter(rows)
    assert [found.summary[key] for key in ("rows", "classes", "k", "uniques")] == [
        len(rows),
        len(counted),
        min(counted.values()),
        list(counted.values()).count(1),
    ]
    assert found.risks.tolist() == [1 / counted[row] for row in rows]
    for column in found.summary["columns"]:
        rest = Counter(
            tuple(cell for name, cell in zip("xyz", row, strict=True) if name != column["name"])
            for row in rows
        )
        assert column["uniques_without"] == list(rest.values()).count(1)


def test_the_smallest_sets_are_minimal():
    found = audit({"a": "xxyy", "b": "pqpq", "c": "uuuv"}, list("abc")).summary["smallest_sets"]
    assert found["sets"] == [
        {"columns": ["c"], "uniques": 1},
        {"columns": ["a", "b"], "uniques": 4},
    ]


@pytest.mark.parametrize(
    ("cells", "rule", "wanted"),
    [
        (["1999-12-31", "13/2/2000", ""], "month", ["1999-12", "2000-02", ""]),
        (["12/31/1999", "1/2/2000"], "year", ["1999", "2000"]),
        (["0.3", "-0.05", "NA"], "band:0.1", ["[0.3, 0.4)", "[-0.1, 0.0)", ""]),
        (["01234", "1234"], "prefix:3", ["012*", "123*"]),
        (["a", "a", "b", "c"], "rare:2", ["a", "a", "(other)", "(other)"]),
    ],
)
def test_coarsenings(cells, rule, wanted):
    column = Column.of_text("x", cells)
    coarse = coarsening.coarsened(Attribute.of(column, DataTable("t", (column,))), rule)
    assert [coarse.levels[code] for code in coarse.codes] == wanted


@pytest.fixture
def staff(cli):
    """A simulated table, in which every cell but the numbers is easy to search for."""
    rng, n = np.random.default_rng(0), 600
    table = pd.DataFrame(
        {
            "Full name": [f"CELL{i}" for i in range(n)],
            "contact": [f"CELL{i}@example.org" for i in range(n)],
            "zip": [f"0{code}" for code in rng.integers(7710, 7790, n)],
            "born": (rng.integers(0, 9000, n).astype("datetime64[D]")).astype(str),
            "<b>team</b>'; --": rng.choice(["=CELL()", "CELLb", ""], n),
            "pay": rng.choice([987651, 987652, 987659], n),
        }
    )
    table.to_csv("staff.csv", index=False)
    return table


def test_nothing_that_is_shown_quotes_a_cell(cli, staff):
    options = "staff.csv", "--sensitive", "pay", "--population", "1e4", "--k", 5
    found = cli("audit", *options, "--json", "--out", "report")[1]
    assert set(found["identifiers"]) == {"Full name", "contact"}
    assert found["quasi"] == list(staff.columns[2:5])
    assert found["t_closeness"]["ordered"] > 0
    assert sorted(path.name for path in Path().rglob("*.*")) == [
        "audit.html",
        "audit.json",
        "staff.csv",
    ]

    page = Path("report/audit.html").read_text()
    shown = [
        *cli("audit", *options)[1:],
        str(found),
        page.replace("base64", "\n").replace('">', "\n"),
    ]
    shown += [
        cli("audit", *options, *bad)[2]
        for bad in (["--coarsen", "zip=year"], ["--order", "1,2"], ["--quasi", "nope"])
    ]
    lines = [line for text in shown for line in text.splitlines() if not line.startswith(",")]
    assert not [
        line
        for line in lines
        if any(x in line for x in ("CELL", "98765", *staff["zip"][:9], *staff["born"][:9]))
    ]
    assert "<b>team" not in page


@pytest.mark.parametrize(
    "content",
    [
        "Secret Name,secret@example.org\nAl Bo,al@example.org\nCy Di,cy@example.org\n",
        "Secret Name,Secretville\n" + "Al Bo,Ely\nCy Di,Ely\n" * 9 + "Ed Fu,Rye\n",
        "Secret Name,F,90+\nAl Bo,F,31\nCy Di,M,45\n",
    ],
)
def test_a_first_row_that_could_be_a_person_is_never_printed(cli, content):
    Path("people.csv").write_text(content)
    status, out, err = cli("audit", "people.csv")
    assert status == 2
    assert "--no-header" in err
    assert "Secret" not in out + err
    assert cli("audit", "people.csv", "--no-header", "--json")[1]["rows"] == content.count("\n")
    with pytest.raises(InputError, match="header or a person"):
        audit("people.csv", ["0"])


def test_a_header_above_categories_needs_no_option(cli):
    Path("people.csv").write_text("name,sex\nAl,M\nBo,F\nCy,M\nDi,F\n")
    assert cli("audit", "people.csv", "--json")[1]["rows"] == 4


def test_the_written_table_is_k_anonymous(cli, staff):
    before = Path("staff.csv").read_bytes()
    found = cli(
        "audit",
        "staff.csv",
        "--quasi",
        ",".join(pd.read_csv("staff.csv").columns[2:-1]),
        "--sensitive",
        "pay",
        "--k",
        5,
        "--write-table",
        "safe.csv",
        "--write-risks",
        "r.csv",
        "--json",
    )[1]
    header, *rows = csv.reader(Path("safe.csv").read_text().splitlines())
    assert not {"Full name", "contact"} & set(header)
    assert (
        min(Counter(tuple(row[:-1]) for row in rows).values())
        == found["release"]["k_as_written"]
        >= 5
    )
    assert len(rows) == 600 - found["release"]["suppressed"] >= 540
    assert found["release"]["information_kept"] > 0.25
    assert rows == sorted(rows)
    assert not [cell for row in rows for cell in row if cell.startswith("=")]
    assert len(Path("r.csv").read_text().splitlines()) == 601
    assert (
        "replace an input" in cli("audit", "staff.csv", "--k", 5, "--write-table", "./staff.csv")[2]
    )
    assert Path("staff.csv").read_bytes() == before


def test_the_search_obeys_a_given_rule_or_says_that_it_cannot(staff):
    assert (
        "zip"
        not in audit("staff.csv", ["zip", "born"], coarsen={"zip": "keep"}, k=3).summary["release"][
            "rules"
        ]
    )
    with pytest.raises(InputError, match="suppressed"):
        audit("staff.csv", ["zip", "born"], coarsen={"born": "keep"}, k=3)


def test_a_table_that_fails_its_second_check_is_not_kept(staff):
    found = audit("staff.csv", ["zip"], k=12)
    with pytest.raises(InputError, match="Read back"):
        write_table(found._replace(kept=np.arange(600) < 3), "safe.csv")
    assert not Path("safe.csv").exists()


@pytest.mark.parametrize(
    ("content", "quasi", "wanted"),
    [
        (
            "Staff survey\n\nzip;sex;height\n01234;F;1,72\n1234;M;1,80\n\n01234;NA;1,65\n",
            "zip,sex",
            [3, 1, 3],
        ),
        ("zip,sex\n02139,F\n02139,F\n,F\n", "zip,sex", [3, 1, 1]),
    ],
)
def test_awkward_files(cli, content, quasi, wanted):
    Path("t.csv").write_text(content)
    found = cli("audit", "t.csv", "--quasi", quasi, "--json")[1]
    assert [found["rows"], found["k"], found["uniques"]] == wanted
    assert found["population_uniqueness"] is None


def test_real_tables(real_data):
    real_data("adult")
    found = audit(
        "adult",
        [
            "age",
            "sex",
            "race",
            "marital-status",
            "education",
            "native-country",
            "workclass",
            "occupation",
        ],
    ).summary
    assert (found["rows"], found["classes"], found["uniques"]) == (32_561, 19_805, 15_480)
    assert (
        audit(real_data("acs/national2019.csv"), ["PUMA", "AGEP", "SEX", "RAC1P", "MSP"]).summary[
            "uniques"
        ]
        == 6812
    )


def test_the_page_leads_with_the_worst_and_its_commands_do_what_it_says(cli, tmp_path, monkeypatch):
    def top(*arguments):
        assert cli(*arguments, "--out", "report")[0] == 0
        page = lxml.html.fromstring(Path("report/audit.html").read_text(encoding="utf-8"))
        commands = [shlex.split(each.text)[1:] for each in page.iter("pre")]
        return [each.text for each in page.find_class("verdict")[0]], commands, page

    monkeypatch.chdir(tmp_path)
    rows = [f"Ann Lee{chr(97 + i)};{min(i // 5, 2)},500;{30 + i * (i > 4)}" for i in range(16)]
    Path("my staff.csv").write_text("\n".join(["full name;grade, now;pay", *rows]))
    options = "--sensitive", "pay", "--decimal-comma", '"grade, now"'
    said, (mend, listing), _ = top("audit", "my staff.csv", *options)
    assert "outright, in 'full name'" in said[0]
    assert "gives away 'pay' for 5 of 16 rows" in said[1]
    cli(*listing)
    risks = Path("my staff-risks.csv").read_text().splitlines()[1:]
    assert [row.endswith("yes") for row in risks] == [True] * 5 + [False] * 11
    said, _, page = top(*mend)
    assert said[0].startswith("After the changes, everyone is in a group of at least")
    assert ["rows that give away pay", "5", "0"] in [
        [x.text for x in row] for row in page.iter("tr")
    ]
    assert "Lee" not in Path("my staff-safe.csv").read_text()
