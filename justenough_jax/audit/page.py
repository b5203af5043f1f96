"""The audit's page, with a figure for each section."""

import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from justenough_jax import figures
from justenough_jax.audit import findings, sections
from justenough_jax.figures import Plot
from justenough_jax.report import page

WIDTH = 4.8  # inches


def render(summary: dict[str, Any], lead: findings.Lead) -> str:
    with figures.style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        plots = _group_sizes(summary), _columns(summary), _trade_off(summary)
        parts = zip(sections.sections(summary), plots, strict=True)
        return page.render(
            "audit",
            "audit.html",
            found=summary,
            lead=lead,
            parts_shown=parts,
        )


def _group_sizes(summary: dict[str, Any]) -> Plot:
    figure, (axes,) = _panels(1, 2.8)
    shown = {"as it is": summary} | (
        {"after the changes": summary["release"]} if summary["release"] else {}
    )
    for i, (name, each) in enumerate(shown.items()):
        places = np.arange(len(sections.BANDS)) + (i - (len(shown) - 1) / 2) * 0.4
        axes.bar(
            places, list(sections.rows_by_band(each).values()), 0.4, label=name, color=f"C{1 - i}"
        )
    axes.set_xticks(range(len(sections.BANDS)), list(sections.BANDS))
    noun = "people" if summary["person"] else "rows"
    axes.set(xlabel=f"{noun} in the group", ylabel=noun)
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.legend()
    return Plot(
        figure, "A row in a group of n is picked out with chance 1/n, so safety lies to the right."
    )


def _columns(summary: dict[str, Any]) -> Plot:
    columns = summary["columns"][:15][::-1]
    figure, (top, bottom) = _panels(2, 1.4 + 0.45 * len(columns))
    top.barh(range(len(columns)), [100 * x["share"] for x in columns], color="C1")
    bottom.barh(range(len(columns)), [x["entropy"] for x in columns])
    for axes in (top, bottom):
        axes.set_yticks(range(len(columns)), [figures.drawable(x["name"]) for x in columns])
    top.set(xlabel="% of the uniques that need this column", xlim=(0, 100))
    bottom.set(xlabel="entropy, bits", xlim=(0, None))
    caption = "A row can need several columns to be unique, so the shares need not add up to 100%."
    return Plot(figure, caption)


def _trade_off(summary: dict[str, Any]) -> Plot:
    figure, (axes,) = _panels(1, 3.6)

    def point(x: dict[str, Any]) -> tuple[float, float]:
        return 100 * x["information_kept"], 100 * x["uniques"] / summary["rows"]

    if options := list(map(point, summary["options"])):
        axes.plot(*zip(*options, strict=True), "o", color="0.7", label="one change")
    for option in sections.best_options(summary):
        name = figures.drawable(f"{option['column']}={option['rule']}")
        axes.plot(*point(option), "o", color="C0")
        axes.annotate(name, point(option), (5, -9), textcoords="offset points", size=8)
    axes.plot(
        100,
        100 * summary["uniques"] / summary["rows"],
        "s",
        color="C1",
        markersize=7,
        label="as it is",
    )
    if summary["release"]:
        axes.plot(
            *point(summary["release"]), "*", color="C2", markersize=13, label="after the changes"
        )
    axes.set(xlabel="information kept, %", ylabel="unique rows, %")
    top = max(5, 100 * summary["uniques"] / summary["rows"])
    axes.set(xlim=(-4, 112), ylim=(-0.08 * top, 1.08 * top), xticks=range(0, 101, 20))
    axes.set_yticks([x for x in axes.get_yticks() if 0 <= x <= top])
    axes.legend(loc="upper left")
    information = "Information is the sum of the quasi-identifiers' entropies."
    return Plot(figure, f"{information} The best place is bottom right.")


def _panels(rows: int, height: float) -> tuple[Figure, list]:
    """Narrow enough for a phone."""
    figure, axes = figures.panels(rows=rows)
    figure.set_size_inches(WIDTH, height)
    return figure, axes
