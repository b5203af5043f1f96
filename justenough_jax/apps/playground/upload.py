"""The controls for a user's own file, which ask on the page what a command would ask."""

import base64
import dataclasses
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from bokeh.models import Column, FileInput, Select

from justenough_jax._support.errors import InputError, Question
from justenough_jax.apps.playground import points
from justenough_jax.apps.playground.controls import on_change, warning, wrapping
from justenough_jax.data import sources
from justenough_jax.data.layout import Hints
from justenough_jax.data.table import DataTable

MOST_BYTES = 20 * 2**20
TITLES = {  # of a question, by its first choice
    "decimal-point": "The decimal mark in {}",
    "day-first": "Dates in {} begin with",
    "percent": "With no sign, 25% in {} is",
    "as-written": "NA and the like in {} are",
    "no-header": "The first row holds",
}
CHOICES = {
    "decimal-point": "a point, as in 1.5",
    "decimal-comma": "a comma, as in 1,5",
    "day-first": "the day",
    "month-first": "the month",
    "percent": "25",
    "fraction": "0.25",
    "as-written": "a class",
    "na-missing": "no label",
    "no-header": "data, and no names",
}


def read(name: str, content: bytes, hints: Hints) -> DataTable:
    """A file, through the same reader as every command's."""
    if len(content) > MOST_BYTES:
        raise InputError(f"{name} is over {MOST_BYTES // 2**20} MB. Give a sample of its rows.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "_" + re.sub(r"[^\w.]", "_", name)[-80:])
        path.write_bytes(content)
        try:
            table = sources.load(str(path), hints).table
        except Question as asked:
            doubt = asked.doubt.replace(str(path), name)
            raise Question(doubt, "", asked.subject, asked.choices) from None
        except InputError as error:
            raise InputError(str(error).replace(str(path), name)) from None
    if len(table.columns) < 2:
        raise InputError(f"{name} needs a column of numbers, and another of labels.")
    return dataclasses.replace(table, source=name)


class Upload:
    """`changed()` is called when the points should be made again."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed, self._is_filling = changed, False
        self.name, self._content = "", b""
        self.table: DataTable | None = None
        self._questions: dict[tuple, Select] = {}
        self._file = FileInput(
            name="file",
            title="A CSV file or a spreadsheet",
            width=190,
            stylesheets=["input { color: transparent; } ::file-selector-button { color: #000; }"],
        )
        titles = "Across", "Up", "Label"
        self._columns = [Select(title=x, max_width=160, visible=False) for x in titles]
        on_change(self._file, "filename", self._receive)  # which arrives just after the content
        for menu in self._columns:
            on_change(menu, "value", lambda: None if self._is_filling else changed())
        self.message = warning("file message")
        self._asked = Column(self.message, sizing_mode="stretch_width")
        parts = wrapping(self._file, *self._columns), self._asked
        self.panel = Column(*parts, sizing_mode="stretch_width", visible=False)

    async def points(self, computed: Callable, seed: int) -> points.Points | None:
        """None if there are none yet, and then the panel says why."""
        self.message.text = ""
        try:
            if self.name and self.table is None:
                self._offer(await computed(read, self.name, self._content, self._hints()))
            if self.table is None:
                return None
            names = [menu.value for menu in self._columns]
            data = await computed(points.from_table, self.table, names, self._answers(), seed)
        except Question as asked:
            self.message.text = asked.doubt + " Choose below." * bool(asked.choices)
            self._ask(asked)
        except InputError as error:
            self.message.text = str(error)
        else:
            return data._replace(note=f"{self.name}: {data.note}")
        return None

    def _receive(self) -> None:
        """A browser ignores a file that is already chosen, so the choice is cleared at once."""
        if self._file.filename:
            self.name, self._content = self._file.filename, base64.b64decode(self._file.value)
            self._questions, self._asked.children = {}, [self.message]
            self._file.clear()
            self._read_again()

    def _read_again(self) -> None:
        self._offer(None)
        self._changed()

    def _offer(self, table: DataTable | None) -> None:
        self.table, self._is_filling = table, True
        likely = points.likely_columns(table) if table else [""] * 3
        for menu, name in zip(self._columns, likely, strict=True):
            none = [("", "no second input")] * (menu.title == "Up")
            options = [(x, x) for x in (table.names if table else ())] + none
            menu.update(options=options, value=name, visible=table is not None)
        self._is_filling = False

    def _ask(self, asked: Question) -> None:
        about = asked.subject, asked.choices
        if not asked.choices or about in self._questions:
            return
        is_sheet = self.table is None and asked.subject == "sheet"
        title = "Sheet" if is_sheet else TITLES[asked.choices[0]].format(asked.subject[:30])
        options = [("", "–"), *((x, x if is_sheet else CHOICES[x]) for x in asked.choices)]
        menu = self._questions[about] = Select(title=title, options=options, value="")
        menu.tags = ["column" if self.table else asked.subject]
        on_change(menu, "value", self._changed if self.table else self._read_again)
        self._asked.children = [self.message, *self._questions.values()]

    def _hints(self) -> Hints:
        said = {menu.tags[0]: menu.value for menu in self._questions.values() if menu.value}
        return Hints(header=False if "header" in said else None, sheet=said.get("sheet"))

    def _answers(self) -> dict[str, list[str]]:
        """For each answer, the columns of which it was said."""
        return {
            answer: [name for (name, _), menu in self._questions.items() if menu.value == answer]
            for answer in CHOICES
        }
