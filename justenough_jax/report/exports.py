"""Results in the forms that other programs take: CSV, LaTeX, SVG, PDF and NumPy's own."""

import re
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from matplotlib.figure import Figure

from justenough_jax import figures
from justenough_jax._support import files
from justenough_jax.report.claims import number
from justenough_jax.sweep import Runs
from justenough_jax.sweep.columns import short, write_csv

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


def write_table(table: Any, stem: Path) -> None:
    """As CSV with every digit, and as a LaTeX `tabular` with four."""
    write_csv(stem.with_suffix(".csv"), table.header, table.rows)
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
    files.write(stem.with_suffix(".tex"), "\n".join((*lines, *rows, r"\hline", "\\end{tabular}\n")))


def write_figure(figure: Figure, stem: Path) -> None:
    files.write(stem.with_suffix(".svg"), figures.rendered(figure, "svg"))
    figure.set_layout_engine("none")  # it has been laid out, and that is half the work
    files.write(stem.with_suffix(".pdf"), figures.rendered(figure, "pdf"))


def described(file: str, plot: figures.Plot) -> dict[str, Any]:
    """What a page needs to know of a figure that has been written."""
    width, height = plot.figure.get_size_inches()
    shape = {"aspect": round(height / width, 3), "columns": figures.columns(plot.figure)}
    return {"file": file, "caption": plot.caption, **shape}


def write_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    """An `.npz` file that needs no pickle. A pytree, or a ragged column, is stored leaf by leaf."""
    with files.replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, value in arrays.items():
            for suffix, array in _leaves(value).items():
                with archive.open(
                    zipfile.ZipInfo(f"{name}{suffix}.npy"), "w", force_zip64=True
                ) as file:
                    np.save(file, array, allow_pickle=False)


def sweep_as_json(runs: Runs) -> dict[str, Any]:
    """The names of its settings, and the columns that hold one value for each run."""

    def plain(value: Any) -> Any:
        return value if isinstance(value, int | float | str) else short(value)

    columns = {name: list(map(plain, runs.table[name].tolist())) for name in runs.table.header}
    return {"settings": [*runs.settings, *runs.tuned], "columns": columns}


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
