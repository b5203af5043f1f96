"""The contract that every experiment keeps, and one timed run of it.

An experiment is a module with a docstring (its question, then the explanation), a `Config`, and
`run(config)`, which returns a `Result`. It may have a `LESSON`.
"""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure

from justenough_jax import figures
from justenough_jax._support.errors import InputError
from justenough_jax.figures import Plot
from justenough_jax.report import page
from justenough_jax.report.claims import Claim
from justenough_jax.report.formulas import Formula
from justenough_jax.report.settings import Settings, as_settings
from justenough_jax.sweep import Columns, Runs
from justenough_jax.sweep.columns import short

NOTHING: Mapping[str, Any] = MappingProxyType({})


class Lesson(NamedTuple):
    """An experiment's place in the report. A formula may be LaTeX alone, or a plain tuple."""

    position: int = 1000
    title: str = ""
    source: str = ""
    formulas: Sequence[Formula | str | tuple] = ()


class Table(NamedTuple):
    """Cells are text or numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]

    def _repr_html_(self) -> str:
        return Result(tables=[self])._repr_html_()


class Result(NamedTuple):
    """What an experiment found. `answer` says it in words, and `data` what it was found on.

    Each metric is one number. `runs` is a sweep, whose every run becomes a row of `runs.csv`.
    `steps` are those of a worked backward pass.
    """

    claims: Sequence[Claim] = ()
    figures: Sequence[Plot | Figure] = ()
    tables: Sequence[Table | Columns] = ()
    data: str = ""
    metrics: Mapping[str, Any] = NOTHING
    arrays: Mapping[str, Any] = NOTHING
    runs: Runs | None = None
    answer: str = ""
    steps: Sequence[Mapping[str, Any]] = ()

    def _repr_html_(self) -> str:
        return page.render("report", "result.html", result=tidied(self))


class Experiment(NamedTuple):
    """An experiment's module, taken apart. `command` is what names it to `reproduce`."""

    name: str
    file: Path
    command: str
    question: str
    explanation: list[str]
    lesson: Lesson
    config: type[Settings]
    run: Callable[[Any], Any]

    @property
    def is_ours(self) -> bool:
        return self.command == self.name

    @classmethod
    def from_module(cls, module: ModuleType, file: Path, command: str) -> "Experiment":
        if missing := [
            name for name in ("Config", "run") if not callable(getattr(module, name, 0))
        ]:
            raise InputError(
                f"{file} must define {' and '.join(missing)}. `justenough new FILE.py` writes an "
                "experiment to start from."
            )
        text = inspect.cleandoc(module.__doc__ or file.stem)
        question, *explanation = (" ".join(part.split()) for part in text.split("\n\n"))
        lesson = getattr(module, "LESSON", Lesson())
        lesson = lesson._replace(title=lesson.title or file.stem)
        config = as_settings(module.Config)
        return cls(file.stem, file, command, question, explanation, lesson, config, module.run)


class Record(NamedTuple):
    """One run. Compile time counts tracing, lowering and compiling; run time is all the rest."""

    result: Result
    compile_seconds: float
    run_seconds: float


def perform(experiment: Experiment, config: Settings) -> Record:
    """Run the experiment, and time it."""
    spans: list[tuple[float, float]] = []

    def listen(event: str, start_time: float, end_time: float, **_: str | int) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start_time, end_time))

    jax.monitoring.register_event_time_span_listener(listen)
    start = time.perf_counter()
    try:
        with figures.style():
            result = tidied(experiment.run(config))
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
    compiling = _covered(spans)
    return Record(result, compiling, time.perf_counter() - start - compiling)


def tidied(returned: Any) -> Result:
    """A `Result` of plain numbers, arrays, plots and tables, from whatever `run` may return."""
    if isinstance(returned, Mapping | Runs):
        returned = Result(runs=returned) if isinstance(returned, Runs) else Result(metrics=returned)
    if not isinstance(returned, Result):
        raise InputError(
            f"run must return a Result or a dict of metrics, not {type(returned).__name__}."
        )
    values = {str(name): np.asarray(value) for name, value in returned.metrics.items()}
    is_metric = {name: x.ndim == 0 and x.dtype.kind not in "Oc" for name, x in values.items()}
    return returned._replace(
        claims=list(returned.claims),
        figures=[each if isinstance(each, Plot) else Plot(each, "") for each in returned.figures],
        tables=[
            Table(
                each.title,
                list(map(str, each.header)),
                [list(map(_cell, row)) for row in each.rows],
            )
            for each in returned.tables
        ],
        metrics={name: x.item() for name, x in values.items() if is_metric[name]},
        arrays={name: x for name, x in values.items() if not is_metric[name]}
        | dict(returned.arrays)
        | {  # a table shows only single values
            f"table-{number}/{name}": column
            for number, table in enumerate(returned.tables, 1)
            if isinstance(table, Columns)
            for name, column in table.items()
            if name not in table.header
        },
    )


def _cell(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return value if value is None or isinstance(value, int | float | str) else short(value)


def _covered(spans: list[tuple[float, float]]) -> float:
    """The time inside at least one span. They overlap, since tracing one function traces others."""
    total, reached = 0.0, 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
