from pathlib import Path

import pytest


def test_the_lectures_cohort_and_how_to_hide_it(cli):
    found = cli(
        "loners",
        "--people",
        750,
        "--attribute",
        "birthday=1095",
        "--attribute",
        "gender=2",
        "--risk",
        0.05,
        "--trials",
        2000,
        "--json",
    )[1]
    assert found["exact"] == pytest.approx(0.7102862363, abs=1e-10)
    assert abs(found["simulated"] - found["exact"]) < 4 * found["standard_error"]
    d = found["for_risk"]["buckets"]
    assert (1 - 1 / d) ** 749 <= 0.05 < (1 - 1 / (d + 1)) ** 749
    assert found["for_risk"]["attributes"] == {"birthday": d // 2, "gender": None}


def test_national_scale_and_beyond(cli):
    found = cli("loners", "--people", "3e8", "--buckets", "1e12", "--trials", 0, "--json")[1]
    assert found["loners_sd"] ** 2 == pytest.approx(179_878.54, abs=0.01)
    assert "no simulation: its limits" in cli("loners", "--people", "8e9", "--buckets", "1e20")[1]


def test_frequencies_from_a_file(cli):
    Path("towns.csv").write_text("town;people\nA;300\nB;100\n")
    found = cli(
        "loners",
        "--people",
        9,
        "--frequencies",
        "towns.csv",
        "--buckets",
        5,
        "--risk",
        0.1,
        "--trials",
        2000,
        "--json",
    )[1]

    def unique(each):
        return 0.75 * (1 - 0.75 / each) ** 8 + 0.25 * (1 - 0.25 / each) ** 8

    assert found["exact"] == pytest.approx(unique(5))
    assert (
        unique(found["for_risk"]["buckets"] / 2)
        <= 0.1
        < unique(found["for_risk"]["buckets"] / 2 + 1)
    )


@pytest.mark.parametrize(
    "options",
    [
        ["--buckets", "0"],
        ["--buckets", "2.5"],
        ["--buckets", "nan"],
        ["--attribute", "12"],
        ["--risk", "2"],
        ["--buckets", "9", "--trials", "-1"],
        [],
    ],
)
def test_bad_input(cli, options):
    status, out, _ = cli("loners", "--people", 5, *options, "--json")
    assert (status, list(out)) == (2, ["error"])
