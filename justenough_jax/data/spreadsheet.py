"""Excel and OpenDocument workbooks."""

from pathlib import Path

import python_calamine

from justenough_jax._support.errors import InputError
from justenough_jax.data import layout
from justenough_jax.data.table import DataTable, listing


def read(path: Path, hints: layout.Hints) -> DataTable:
    """The table on the sheet that `hints` names, or else on the only one that could hold one."""
    try:
        with python_calamine.CalamineWorkbook.from_path(str(path)) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False)
                for name in book.sheet_names
            }
    except python_calamine.CalamineError as error:
        raise InputError(
            f"{path} is damaged, or is not a workbook that can be read: {error}"
        ) from error
    tables = [name for name, sheet in sheets.items() if sheet.width > 1 and sheet.height > 1]
    tables = tables or [name for name, sheet in sheets.items() if sheet.height] or list(sheets)[:1]
    chosen = tables
    if hints.sheet:
        chosen = [name for name in sheets if name.casefold() == hints.sheet.casefold()]
    if len(chosen) != 1:
        raise InputError(f"Choose a sheet of {path} with --sheet, from: {listing(tables)}.")
    rows = sheets[chosen[0]].to_python(skip_empty_area=False)
    lines = ((number, list(map(_as_text, row))) for number, row in enumerate(rows, start=1))
    return layout.assemble(str(path), lines, "", hints)


def _as_text(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
