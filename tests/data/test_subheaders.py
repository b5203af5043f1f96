import pytest

from justenough_jax.data import sources
from justenough_jax.data.layout import Hints

ANSWERS = [
    f"{'Yes' if i % 2 else 'No'},{1 + i % 5},{'North' if i % 3 else 'South'}" for i in range(60)
]


def read(tmp_path, lines):
    (tmp_path / "t.csv").write_text("\n".join(lines))
    return sources.load(str(tmp_path / "t.csv"), Hints()).table


@pytest.mark.parametrize(
    "more",
    [
        ["Response,Response,Response"],
        ["Response,Open-Ended Response,"],
        ["Do you cycle?,Rate the roads from 1 to 5,Where do you live?"],
        [
            "Do you cycle?,Rate the roads,Where?",
            ",".join(f'{{"ImportId":"QID{i}"}}' for i in "123"),
        ],
    ],
)
def test_a_surveys_further_header_rows_are_no_answers(tmp_path, more):
    table = read(tmp_path, ["Q1,Q2,Q3", *more, *ANSWERS])
    assert (len(table), len(table.notes)) == (60, len(more))
    assert sorted(table.column("Q3").distinct[0]) == ["North", "South"]


@pytest.mark.parametrize("first", ["Maybe,3,East", "Maybe,,East", "Yes,refused,East", "Maybe,NA,"])
def test_an_unusual_first_person_is_kept(tmp_path, first):
    assert len(read(tmp_path, ["Q1,Q2,Q3", first, *ANSWERS])) == 61


def test_a_row_that_groups_the_columns_is_not_their_names(tmp_path):
    rows = [f"{line},{i}" for i, line in enumerate(ANSWERS)]
    table = read(tmp_path, ["Roads,,About you,", "cycles,rating,region,age", *rows])
    assert (list(table.names), len(table)) == (["cycles", "rating", "region", "age"], 60)
