"""A release protects people, not rows, and holds nothing that names one or gives a secret away."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from justenough_jax import InputError
from justenough_jax.audit import audit, write_table


def visits(people=40, each=6):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "patient_id": [f"P{x:07}" for x in rng.choice(10**7, people, replace=False)],
            "born": [f"{1940 + i}-03-{13 + i % 15}" for i in range(people)],
            "sex": rng.choice(["F", "M"], people),
        }
    )
    return table.loc[table.index.repeat(each)]


@given(st.lists(st.tuples(*[st.sampled_from(x) for x in ("abcdef", "xy", "pq")]), min_size=1))
def test_k_is_the_fewest_people_in_a_group(rows):
    groups = defaultdict(set)
    for person, *known in rows:
        groups[tuple(known)].add(person)
    audited = audit(pd.DataFrame(rows, columns=["who", "u", "v"]), ["u", "v"], person="who")
    sizes = [len(people) for people in groups.values()]
    assert (audited.summary["k"], audited.summary["uniques"]) == (min(sizes), sizes.count(1))
    assert audited.group_sizes.tolist() == [len(groups[row[1:]]) for row in rows]


def test_one_persons_visits_are_one_person(cli):
    table = visits()
    table.to_csv("t.csv", index=False)
    command = "audit", "t.csv", "--quasi", "born,sex", "--k", 5, "--write-table", "out.csv"
    status, _, err = cli(*command)
    assert (status, "--person" in err, Path("out.csv").exists()) == (2, True, False)

    assert cli(*command, "--person", "patient_id")[0] == 0
    published = pd.read_csv("out.csv", dtype=str)
    assert published.value_counts().min() >= 5 * 6
    assert not set(published.to_numpy().ravel()) & {*table["born"], *table["patient_id"]}


def test_spellings_of_a_person_and_blanks_are_not_more_people():
    table = {"who": ["Al", "al", "AL ", "", "NA", "Bo"], "sex": "FFFFFF"}
    assert audit(table, ["sex"], person="who").summary["k"] == 3


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("contract_id", "C{:07}"),
        ("postal_address", "{} Elm Street"),
        ("email", "u{}@example.org"),
        ("x", "{} High Road"),
        ("x", "AB-{:06}"),
    ],
)
@pytest.mark.parametrize("role", ["keep", "sensitive"])
def test_an_identifier_is_never_published_whole(name, cell, role):
    table = {name: [cell.format(7 * i + 1) for i in range(40)], "sex": "FM" * 20}
    with pytest.raises(InputError, match="identifies people outright"):
        audit(table, ["sex"], k=5, **{role: name})
    assert [x.name for x in audit(table, [name, "sex"], k=5).released] == ["sex"]


@pytest.mark.parametrize("name", ["zip", "Post code", "postcode", "census tract"])
def test_a_postcode_is_no_identifier(name):
    table = {name: [f"0{2100 + 3 * i}" for i in range(40)], "sex": "FM" * 20}
    assert not audit(table).summary["identifiers"]


@pytest.mark.parametrize("asked", [None, 1, 3])
def test_every_group_has_l_sensitive_values(tmp_path, asked):
    rows = [("02139", "F", 500)] * 5 + [(f"0214{i % 2}", "M", 300 + i) for i in range(12)]
    table = pd.DataFrame(rows, columns=["zip", "sex", "pay"])
    write_table(audit(table, ["zip", "sex"], sensitive="pay", k=5, l=asked), tmp_path / "out.csv")
    groups = defaultdict(set)
    for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines()):
        groups[row.get("zip"), row.get("sex")].add(row["pay"])
    fewest = min(map(len, groups.values()))
    assert fewest == 1 if asked == 1 else fewest >= (asked or 2)


def test_rules_alone_do_not_publish_a_shared_secret(tmp_path):
    table = {"age": ["31", "32", "41", "42"], "illness": ["flu", "flu", "flu", "gout"]}
    options = {"sensitive": "illness", "coarsen": {"age": "band:10"}}
    with pytest.raises(InputError, match="--l 1"):
        write_table(audit(table, ["age"], **options), tmp_path / "out.csv")
    assert write_table(audit(table, ["age"], l=1, **options), tmp_path / "out.csv") == 2


def test_only_named_columns_are_published(tmp_path):
    with pytest.raises(InputError, match="--quasi"):
        write_table(audit({"sex": "FM" * 5}, k=2), tmp_path / "out.csv")
