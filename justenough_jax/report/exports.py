"""Results in the forms that other programs take: CSV, LaTeX, SVG, PDF and NumPy's own."""

import io
import math
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from justenough_jax import figures
from justenough_jax.report.claims import number
from justenough_jax.report.experiment import Record
from justenough_jax.sweep import Runs
from justenough_jax.sweep.columns import as_csv, plain

Files = dict[str, Any]  # each one's text or bytes, by its name

_LATEX = {
    **{letter: f"\\{letter}" for letter in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{letter: f"${letter}$" for letter in "<>|"},
    **{
        "[": "{[}",
        "*": "{*}",
        "−": "$-$",
        "′": "$'$",
        "ᵀ": r"$^\top$",
        "≤": r"$\le$",
        "≥": r"$\ge$",
    },
    **{"α": r"$\alpha$", "σ": r"$\sigma$", "ε": r"$\epsilon$", "≈": r"$\approx$", "∞": r"$\infty$"},
}


def of_record(record: Record) -> tuple[dict[str, Any], Files]:
    """What a run's `run.json` holds, and its other files. A part that fails costs no other."""
    result, written, problems = record.result, {}, []

    def attempt(export: Callable[[Any, str], Files], part: Any, name: str) -> bool:
        try:
            written.update(export(part, name))
        except Exception as error:  # a user's figure may fail to draw in any way
            problems.append(f"{name} could not be written: {' '.join(str(error).split())[:200]}")
            return False
        return True

    arrays, sweep = dict(result.arrays), result.runs
    if sweep:
        curves = (name for name in sweep.results if name not in sweep.table.header)
        arrays |= {f"runs/{name}": sweep.table[name] for name in curves}
    for name in arrays:
        attempt(_of_array, arrays[name], name)
    written = {"arrays.npz": _zipped(written)} if written else {}
    for i, table in enumerate(result.tables, 1):
        attempt(of_table, table, f"table-{i}")
    plots: Any = {f"figure-{i}": plot for i, plot in enumerate(result.figures, 1)}
    drawn = [name for name, plot in plots.items() if attempt(of_figure, plot.figure, name)]
    run = {
        "answer": result.answer,
        "data": result.data,
        "steps": list(result.steps),
        "tables": [table._asdict() for table in result.tables],  # type: ignore[union-attr]
        "compile_seconds": record.compile_seconds,
        "run_seconds": record.run_seconds,
        "metrics": result.metrics,
        "nulls": _nulls({name: [value] for name, value in result.metrics.items()}),
        "sweep": sweep and _of_sweep(sweep),
        "has_arrays": "arrays.npz" in written,
        "figures": [described(f"{name}.svg", plots[name]) for name in drawn],
        "problems": problems,
        "claims": [claim._asdict() for claim in result.claims],
    }
    return run, written


def of_table(table: Any, stem: str) -> Files:
    """As CSV with every digit, and as a LaTeX `tabular` with four."""
    is_text = [any(isinstance(x, str) for x in column) for column in zip(*table.rows, strict=True)]
    sides = "".join("l" if each else "r" for each in is_text) or "l" * len(table.header)
    header, *rows = (" & ".join(map(_latex, row)) + r" \\" for row in (table.header, *table.rows))
    lines = (
        f"% {' '.join(table.title.split())}",
        f"\\begin{{tabular}}{{{sides}}}",
        r"\hline",
        header,
        r"\hline",
    )
    latex = "\n".join((*lines, *rows, r"\hline", "\\end{tabular}\n"))
    return {f"{stem}.csv": as_csv(table.header, table.rows), f"{stem}.tex": latex}


def of_figure(figure: Figure, stem: str) -> Files:
    svg = figures.rendered(figure, "svg")
    figure.set_layout_engine("none")  # it has been laid out, and that is half the work
    return {f"{stem}.svg": svg, f"{stem}.pdf": figures.rendered(figure, "pdf")}


def described(file: str, plot: figures.Plot) -> dict[str, Any]:
    """What a page needs to know of a figure that has been written."""
    width, height = plot.figure.get_size_inches()
    shape = {"aspect": round(height / width, 3), "columns": figures.columns(plot.figure)}
    return {"file": file, "caption": plot.caption, **shape}


def _of_array(value: Any, name: str) -> Files:
    """A pytree, or a ragged column, is stored leaf by leaf. None may need a pickle."""
    leaves = {f"{name}{suffix}.npy": leaf for suffix, leaf in _leaves(value).items()}
    if any(leaf.dtype == object for leaf in leaves.values()):
        raise TypeError("it is not an array of numbers or text")
    return leaves


def _zipped(arrays: Files) -> bytes:
    """An `.npz` file with no dates in it."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
    return content.getvalue()


def _of_sweep(runs: Runs) -> dict[str, Any]:
    """The names of its settings, and the columns that hold one value for each run."""
    names = (name for name in runs.table.header if name != "experiment_seed")
    columns = {name: plain(runs.table[name]) for name in names}
    return {
        "settings": [*runs.settings, *runs.tuned],
        "tuned": runs.tuned,
        "columns": columns,
        "nulls": _nulls(columns),
        "lost": runs.lost,
    }


def _nulls(columns: Mapping[str, Sequence]) -> dict[str, list[str]]:
    """What each value was that JSON must give as null."""

    def is_null(value: Any) -> bool:
        return value is None or (isinstance(value, float) and not math.isfinite(value))

    nulls = {name: list(map(str, filter(is_null, column))) for name, column in columns.items()}
    return {name: words for name, words in nulls.items() if words}


def _leaves(value: Any) -> dict[str, np.ndarray]:
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list) and all(map(np.isscalar, jax.tree.leaves(value))):
        with suppress(ValueError):
            value = np.array(value)
    named = {
        "".join(f"/{jax.tree_util.keystr((key,), simple=True)}" for key in keys): np.asarray(leaf)
        for keys, leaf in jax.tree_util.tree_leaves_with_path(value)
    }
    return {
        name: x.astype(np.float32) if x.dtype == jax.numpy.bfloat16 else x
        for name, x in named.items()
    }


def _latex(cell: Any) -> str:
    if isinstance(cell, str):
        return "".join(_LATEX.get(letter, letter) for letter in " ".join(cell.split()))
    text = number(cell, 4).replace(",", "{,}").replace("inf", r"\infty")
    return "--" if cell is None else "$" + re.sub(r"e\+?(-?\d+)", r" \\times 10^{\1}", text) + "$"
