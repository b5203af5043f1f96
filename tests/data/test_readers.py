import gzip
import struct
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from justenough_jax import InputError
from justenough_jax.data import categories, dates, delimited, layout, numbers, sources
from justenough_jax.data.layout import Hints
from justenough_jax.data.table import Column, DataTable

CLEAN = "name,zip,height\nJosé,01234,1.72\nAnn,1234,1.8\nRené,,\n"
NAN = np.nan


@pytest.fixture(params=["small", "large"])
def read(tmp_path, monkeypatch, request):
    """Large files are read by other code, which must come to the same table or the same error."""
    monkeypatch.setattr(delimited, "LARGE", 0 if request.param == "large" else 2**30)

    def read(content, name="data.csv", **hints):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return sources.load(str(tmp_path / name), Hints(**hints)).table

    return read


def rows(table):
    return [[column.cell(row) for column in table.columns] for row in range(len(table))]


def assert_clean(table):
    assert table.names == ["name", "zip", "height"]
    assert [row[:2] for row in rows(table)] == [["José", "01234"], ["Ann", "1234"], ["René", ""]]
    assert_array_equal(numbers.read(table.columns[2], table).values, [1.72, 1.8, NAN])


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r").encode("utf-8-sig"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "|").replace("\n", "|\n"),
        "Staff survey 2026\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "Survey,,\n,,\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
        CLEAN.replace("Ann", "name,zip,height\nAnn"),
    ],
)
def test_a_file_as_people_save_it(read, content):
    assert_clean(read(content))


def test_other_formats(read, tmp_path):
    frame = pd.DataFrame(
        {
            "name": ["José", "Ann", "René"],
            "zip": ["01234", "1234", None],
            "height": [1.72, 1.8, None],
        }
    )
    assert_clean(read(gzip.compress(CLEAN.encode()), "data.csv.gz"))
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    assert_clean(sources.load(str(tmp_path / "a.xlsx")).table)
    frame.set_index(np.array([7, 3, 5])).to_parquet(tmp_path / "it's [1].parquet")
    assert_clean(sources.load(str(tmp_path / "it's [1].parquet")).table)


def test_a_workbook_with_two_tables_needs_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("old", "new"):
            pd.DataFrame({name: [1, 2], "y": [3, 4]}).to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match="--sheet, from: old, new"):
        sources.load(str(tmp_path / "a.xlsx"))
    assert sources.load(str(tmp_path / "a.xlsx"), Hints(sheet="NEW")).table.names == ["new", "y"]


def test_a_tidy_large_file_needs_no_row_by_row_reading(read, monkeypatch):
    monkeypatch.setattr(delimited, "LARGE", 0)
    monkeypatch.delattr(layout, "_gather")
    table = read('Title\r\n\r\na,b\r\n1,"x,y"\r\n2,\r\n')
    assert (rows(table), table.lines.tolist()) == ([["1", "x,y"], ["2", ""]], [4, 5])


def test_skipping_a_title_is_said(read):
    assert "line 1" in read("Survey\n" + CLEAN).notes[0]


@pytest.mark.parametrize(
    ("content", "has_header"),
    [
        ("1,2.5,a\n2,3.5,b\n", False),
        ("ham\tsee you\nspam\twin now\nham\tok\n", False),
        ("city,sex\nKöln,F\nOslo,F\n", True),
        ("see you soon\nwin a prize now\nare you there\n", False),
        ("What did you think of the talk?,mood\n" + "it was too long,bad\n" * 5, True),
        ("0,1,2\n5,3,1\n7,2,0\n", True),
        ("species,2024,2025,2026\nowl,3,4,9\nbat,1,1,2\n", True),
    ],
)
def test_whether_there_is_a_header(read, content, has_header):
    assert read(content).has_header == has_header


@pytest.mark.parametrize(
    ("last", "kept"),
    [("Total,,12.5", 3), (",GRAND TOTAL:,12.5", 3), ("Total,,7", 4), ("Di,,12.5", 4)],
)
def test_a_last_row_that_adds_up_the_others_is_no_row(read, last, kept):
    table = read(f"name,town,pay\nAl,Ely,3\nBo,Rye,\nCy,Ely,9.5\n\n{last}\n")
    assert len(table) == kept
    assert [note.endswith("a total.") for note in table.notes] == [True] * (4 - kept)


@pytest.mark.parametrize(
    "content", ['a\t"Hi," she said\nb\tok\na\tfine\n', 'a\t"unclosed\nb\tok\na\tfive inches"\n']
)
def test_tabs_with_no_quoting_lose_no_row(read, content):
    assert rows(read(content)) == [line.split("\t") for line in content.splitlines()]


@given(
    st.lists(
        st.tuples(st.text('a,;\t"\né ', max_size=6), st.integers(0, 9)), min_size=1, max_size=6
    ),
    st.sampled_from(",;\t"),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, data, separator):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    pd.DataFrame(data, columns=["text", "n"]).to_csv(path, sep=separator, index=False)
    assert rows(sources.load(str(path)).table) == [[text.strip(), str(n)] for text, n in data]


def test_spilled_text_is_joined(read):
    table = read("v1,v2,,\nham,see you soon,,\nspam,win a prize, now,today\nham,on my way,,\n")
    assert rows(table)[1] == ["spam", "win a prize,now,today"]


def test_a_long_column_of_different_cells(read):
    commas = "," * 18  # a wide table remembers fewer cells of each column
    table = read(
        "n" + ",m" + "," * 18 + "\n" + "".join(f"{i},{i % 3}{commas}\n" for i in range(120_000))
    )
    assert_array_equal(numbers.read(table.columns[0], table).values, np.arange(120_000))
    assert table.where(119_999).endswith("line 120001")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("age,sex\n30,F\n30,F,extra\n41,M\n", "a.csv", "a.csv, line 3: 3 fields"),
        ("age,sex\n30,F\n30,F,\n41,M\n", "a.csv", "line 3: 3 fields"),
        ("age,sex\n30,F\n\n30\n", "a.csv", "line 4: 1 field"),
        ('age,sex\n30,"F\n41,M\n', "a.csv", "line 2: a quoted"),
        ("", "a.csv", "empty"),
        ("age,sex\n", "a.csv", "no rows"),
        ("a,b,a\n1,2,3\n", "a.csv", "same name"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "a.csv.gz", "truncated"),
        (CLEAN, "a.parquet", "not a Parquet"),
        (CLEAN, "a.xlsx", "not a workbook"),
        (CLEAN, "a.npz", "not an NPZ"),
    ],
)
def test_a_broken_file_is_named(read, content, name, message):
    with pytest.raises(InputError, match=message):
        read(content, name)


def write_idx(path, array):
    path.write_bytes(
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()
    )


def test_idx_folders_and_npz_files(tmp_path):
    images, labels = np.arange(24, dtype=np.uint8).reshape(4, 2, 3), np.uint8([3, 1, 4, 1])
    for part, count in (("train", 4), ("t10k", 2)):
        write_idx(tmp_path / f"{part}-images-idx3-ubyte", images[:count])
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte", labels[:count])
    np.savez(
        tmp_path / "a.npz", x_train=images, y_train=labels, x_test=images[:2], y_test=labels[:2]
    )
    for path in (tmp_path, tmp_path / "a.npz"):
        table, test, _ = sources.load(str(path))
        assert_array_equal(table.images, images)
        assert (table.column(table.target).values.tolist(), len(test)) == ([3, 1, 4, 1], 2)

    cut = tmp_path / "train-images-idx3-ubyte"
    cut.write_bytes(cut.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"train-images-idx3-ubyte .* truncated"):
        sources.load(str(tmp_path))
    np.savez(tmp_path / "a.npz", x=np.array([{}, {}]))
    with pytest.raises(InputError, match="plain arrays"):
        sources.load(str(tmp_path / "a.npz"))


@pytest.mark.parametrize(
    ("written", "separator", "values"),
    [
        (["1,234", "950", "N"], ",", [1234, 950, NAN]),
        (["1,234", "2,5", "?"], ";", [1.234, 2.5, NAN]),
        (["1.234,5", "−2", "1 000"], "\t", [1234.5, -2, 1000]),
        (["$1,200.50", "5%", "1_2"], ",", [1200.5, 5, NAN]),
        (["($1,234.00)", "$(5)", "7-", "-€3", "--4"], ",", [-1234, -5, -7, -3, NAN]),
        (["5,29,550", "₹4,000", "Rs. 12", "1,2,3"], ",", [529550, 4000, 12, NAN]),
        (["1'234.5", "CHF 20", "3 kr", "E70000"], ";", [1234.5, 20, 3, NAN]),
        (["1.234.567", "2.500", "12,5 %"], ";", [1234567, 2500, 12.5]),
        (["1.125", "2.500"], "\t", [1.125, 2.5]),
    ],
)
def test_numbers_as_people_write_them(written, separator, values):
    column = Column.of_text("x", written)
    assert_array_equal(
        numbers.read(column, DataTable("t", (column,), separator=separator)).values, values
    )


def test_an_ambiguous_comma_is_not_guessed():
    column = Column.of_text("x", ["1,234", "950"])
    with pytest.raises(InputError, match="decimals or thousands"):
        numbers.read(column, DataTable("t", (column,), separator="\t"))


def test_dates_as_people_write_them():
    written = [
        "2026-12-31",
        "31/12/2026",
        "31.12.26",
        "31 Dec 2026",
        "December 31, 2026",
        "2026/12/31 00:00",
    ]
    column = Column.of_text("x", [*written, "Thu, 31st Dec 2026", "2026-12-31T01:00+01:00"])
    assert set(dates.read(column, DataTable("t", (column,))).values) == {20818}


@pytest.mark.parametrize(
    ("counts", "wanted"),
    [
        ({"Male": 9, "MALE": 1, ">50K": 2, ">50K.": 1, "NA": 1, "": 1}, {"Male", ">50K", ""}),
        ({"1": 2, "1.0": 1, "01": 1, "1,000": 1}, {"1", "01", "1,000"}),
        ({"Yes": 9, "yes": 8, "No": 9, "NO": 8}, {"Yes", "No"}),
        ({"BB": 64, "Bb": 32, "bb": 4}, {"BB", "Bb", "bb"}),
        ({"Polish": 20, "polish": 20, "wax": 20}, {"Polish", "polish", "wax"}),
        (dict.fromkeys("abcABC", 5), set("abcABC")),
        ({"NA": 5, "EMEA": 5, "APAC": 5}, {"NA", "EMEA", "APAC"}),
        ({"NA": 5, "YES": 5, "NO": 5}, {"", "YES", "NO"}),
    ],
)
def test_which_spellings_are_one_category(counts, wanted):
    column = Column.of_text("x", Counter(counts).elements())
    assert set(categories.spellings(column).values()) == wanted


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("sms/SMSSpamCollection", (5574, 2)),
        ("sms/spam.csv", (5572, 2)),
        ("adult/adult.data", (32_561, 15)),
        ("adult/adult.test", (16_281, 15)),
        ("penguins/penguins_raw.csv", (344, 17)),
        ("acs/national2019.csv", (27_253, 24)),
    ],
)
def test_real_files(real_data, name, shape):
    table = sources.load(str(real_data(name))).table
    assert (len(table), len(table.columns)) == shape
