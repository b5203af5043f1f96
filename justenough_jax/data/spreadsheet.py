"""Excel and OpenDocument workbooks."""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import python_calamine
from python_calamine import CellError

from justenough_jax._support.errors import InputError, Question
from justenough_jax.data import layout
from justenough_jax.data.table import DataTable, listing

VISIBLE = python_calamine.SheetVisibleEnum.Visible
MAX_BYTES = 2**31  # of XML
MOST_EMPTY_CELLS = 5_000_000


def read(path: Path, hints: layout.Hints) -> DataTable:
    """The table on the sheet that `hints` names, or else on the only one that could hold one."""
    suffix = path.suffix.lower()
    try:
        _check_size(path)
        with python_calamine.CalamineWorkbook.from_path(str(path)) as book:
            asked = [x for x in book.sheet_names if x.casefold() == (hints.sheet or "").casefold()]
            sheet = partial(book.get_sheet_by_name, load_merged_cells=suffix != ".ods")
            shown = [x.name for x in book.sheets_metadata if x.visible == VISIBLE]
            sheets = {name: sheet(name) for name in asked or shown or book.sheet_names}
    except (python_calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not a workbook that can be read.") from error
    tables = [name for name, sheet in sheets.items() if sheet.width > 1 and sheet.height > 1]
    tables = tables or [name for name, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
    if len(tables) != 1 or (hints.sheet and not asked):
        advice = f"Choose a sheet with --sheet, from: {listing(tables)}."
        raise Question(f"Which sheet of {path} holds the table?", advice, "sheet", tables)
    if place := _formula_without_value(path, tables[0]):
        raise InputError(
            f"{path}: the formula in {place} has no stored value, as when a program wrote it. Open "
            "the workbook in a spreadsheet and save it."
        )
    rows = _unmerged(sheets[tables[0]])
    lines = ((number, list(map(_as_text, row))) for number, row in enumerate(rows, start=1))
    table = layout.assemble(str(path), lines, "", hints)
    typed = {
        str(x) for row in rows for x in row if isinstance(x, float) and round(x, 3) == x != x // 1
    }
    columns = (replace(x, is_typed=not typed.isdisjoint(x.distinct[0])) for x in table.columns)
    return replace(table, columns=tuple(columns), notes=(*table.notes, *_errors(path, rows)))


def _errors(path: Path, rows: list[list[Any]]) -> Iterator[str]:
    """A note of the cells such as #DIV/0!, which have no value."""
    errors = [(i, x) for i, row in enumerate(rows, start=1) for x in row if type(x) is CellError]
    if errors:
        line, first = errors[0]
        yield (
            f"Took {len(errors):,} error cell{'s' * (len(errors) > 1)} of {path} as missing: the "
            f"first is {first.value}, in line {line}."
        )


def _formula_without_value(path: Path, sheet: str) -> str:
    """The first such cell of an .xlsx sheet, which the library would give as a blank or as 0."""
    if not zipfile.is_zipfile(path):
        return ""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return ""
        book, links = (
            ElementTree.fromstring(archive.read(f"xl/{name}"))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = next(x.attrib for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
        link = next(value for key, value in entry.items() if key.endswith("}id"))
        target = next(x.attrib["Target"] for x in links if x.get("Id") == link)
        xml = archive.read(posixpath.join("/xl", target).lstrip("/"))
    is_stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None  # then 0 is a placeholder
    pattern = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v ?/>|<v>%s</v>)?</c>'
    formula = b"<f" in xml and re.search(pattern % (b"0?" * is_stale), xml)
    return formula[1].decode() if formula else ""


def _unmerged(sheet: Any) -> list[list[Any]]:
    """Each cell of a merged block holds its value, unless the block is a title across a row."""
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    with suppress(python_calamine.MergedCellsNotSupported, python_calamine.MergedCellsNotLoaded):
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            block = rows[top : bottom + 1]
            is_alone = sum(cell != "" for row in block for cell in row) <= 1
            if block and left < len(block[0]) and not (right > left and is_alone):
                for row in block:
                    row[left : right + 1] = [block[0][left]] * len(row[left : right + 1])
    return rows


def _check_size(path: Path) -> None:
    """The library makes room for the whole rectangle around a sheet's cells, however few."""
    if not zipfile.is_zipfile(path):  # an .xls sheet is too small to matter
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise InputError(f"{path} unzips to more than the limit of 2 GiB. Use CSV or Parquet.")
        for cells, height, width in chain(_excel_extents(archive), _open_extents(archive)):
            if height * width > MOST_EMPTY_CELLS + 10 * cells:
                raise InputError(
                    f"A sheet of {path} reaches to row {height:,} and column {width:,}, but is "
                    "nearly all empty. Delete the stray cells that are far from the table."
                )


def _excel_extents(archive: zipfile.ZipFile) -> Iterator[tuple[int, int, int]]:
    """Each sheet's filled cells, height and width."""
    for name in filter(re.compile(r"xl/worksheets/.*\.xml").fullmatch, archive.namelist()):
        cells, height, letters = 0, 0, {b"A"}
        with archive.open(name) as sheet:
            while block := sheet.read(2**22):
                places = re.findall(rb' r="([A-Z]{1,3})(\d{1,7})"[^>/]*>', block)
                cells += len(places)
                height = max([height, *(int(row) for _, row in places[-1:])])
                letters.update(column for column, _ in places)
        last = max(letters, key=lambda x: (len(x), x))
        yield cells, height, reduce(lambda total, letter: 26 * total + letter - ord("@"), last, 0)


def _open_extents(archive: zipfile.ZipFile) -> Iterator[tuple[int, int, int]]:
    """The same for OpenDocument, which writes a run of like rows or cells once, with a count."""
    filled = b"office:value-type"

    def span(xml: bytes, tag: bytes, runs: bytes) -> int:
        xml = xml.rpartition(filled)[0]
        repeats = re.findall(tag + rb"[^<>]{0,200}-" + runs + rb'-repeated="(\d{1,9})"', xml)
        return xml.count(tag) + sum(int(times) - 1 for times in repeats)

    content = archive.read("content.xml") if "content.xml" in archive.namelist() else b""
    for sheet in content.split(b"<table:table ")[1:]:
        rows = sheet.split(b"</table:table-row>")
        width = max(span(row, b"<table:table-cell", b"columns") for row in rows)
        yield sheet.count(filled), span(sheet, b"<table:table-row", b"rows"), width


def _as_text(cell: object) -> str:
    if type(cell) is CellError:
        return ""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
