import zipfile

import openpyxl
import pytest

from justenough_jax import InputError
from justenough_jax.data import sources
from justenough_jax.data.layout import Hints


def workbook(path, ratios, other=None, state="hidden"):
    book = openpyxl.Workbook()
    for row in [["ratio", "sex"], *zip(ratios, "FM" * len(ratios), strict=False)]:
        book.active.append(row)
    if other:
        sheet = book.create_sheet("lists", 0)
        sheet.sheet_state, book.active = state, 1
        for row in other:
            sheet.append(row)
    book.save(path)
    return str(path)


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in content for content in members.values())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))
    return path


def cells(table):
    return [table.columns[0].cell(row) for row in range(len(table))]


def test_error_cells_are_missing_and_counted(tmp_path):
    table = sources.load(workbook(tmp_path / "a.xlsx", [1, "#DIV/0!", 3, "#REF!"]), Hints()).table
    assert cells(table) == ["1", "", "3", ""]
    assert "2 error cells" in table.notes[0]
    assert "#DIV/0!, in line 3" in table.notes[0]


def test_a_formula_needs_its_stored_value(tmp_path):
    def stored(value):
        path = workbook(tmp_path / "a.xlsx", [1, "=A2+1", 3])
        return sources.load(rewritten(path, b"<v></v>", value), Hints()).table

    assert cells(stored(b"<v>2</v>")) == ["1", "2", "3"]
    for placeholder in (b"", b"<v/>", b"<v></v>", b"<v>0</v>"):
        with pytest.raises(InputError, match="formula in A3 has no stored value"):
            stored(placeholder)


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    lists = [["code", "meaning"], ["=1+1", "two"]]
    path = workbook(tmp_path / "a.xlsx", [1, 2], lists)
    assert cells(sources.load(path, Hints()).table) == ["1", "2"]
    with pytest.raises(InputError, match="formula in A2"):
        sources.load(path, Hints(sheet="lists"))
    with pytest.raises(InputError, match="--sheet"):
        sources.load(workbook(tmp_path / "b.xlsx", [1, 2], lists, "visible"), Hints())
