"""The contract that every experiment keeps, and one timed run of it.

An experiment is a module with a docstring (its question, then the explanation), a `LESSON`, a
frozen `Config` and `run(config) -> Result`.
"""

import inspect
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax

from justenough_jax.report import figures
from justenough_jax.report.claims import Claim
from justenough_jax.report.settings import Settings


class Lesson(NamedTuple):
    """An experiment's place in the report. Formulas are LaTeX, as far as matplotlib knows it."""

    position: int
    title: str
    source: str
    formulas: Sequence[str]


class Table(NamedTuple):
    """Cells are text or numbers."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Result(NamedTuple):
    """What an experiment found. `data` says what it was found on."""

    claims: Sequence[Claim]
    figures: Sequence[figures.Plot]
    tables: Sequence[Table] = ()
    data: str = ""


class Experiment(NamedTuple):
    """An experiment's module, taken apart."""

    name: str
    question: str
    explanation: list[str]
    lesson: Lesson
    config: type[Settings]
    run: Callable[[Any], Result]

    @classmethod
    def from_module(cls, name: str, module: ModuleType) -> "Experiment":
        text = inspect.cleandoc(module.__doc__ or name)
        question, *explanation = (" ".join(part.split()) for part in text.split("\n\n"))
        return cls(name, question, explanation, module.LESSON, module.Config, module.run)


class Record(NamedTuple):
    """One run. Compile time counts tracing, lowering and compiling; run time is all the rest."""

    experiment: Experiment
    config: Settings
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
            result = experiment.run(config)
    finally:
        jax.monitoring.unregister_event_time_span_listener(listen)
    compiling = _covered(spans)
    return Record(experiment, config, result, compiling, time.perf_counter() - start - compiling)


def _covered(spans: list[tuple[float, float]]) -> float:
    """The time inside at least one span. They overlap, since tracing one function traces others."""
    total, reached = 0.0, 0.0
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
