"""The usual plot of a sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from justenough_jax import figures
from justenough_jax.figures import Plot
from justenough_jax.sweep.columns import Columns, short

MOST_COLUMNS = 3


def plot(
    summary: Columns, result: str, varying: list[str], x: str | None, axes: Axes | None
) -> Plot:
    """A line for each value of the other settings. Of two or more, the first makes the panels."""
    is_curve = np.ndim(summary["mean"][0]) > 0
    x = None if is_curve else x or next(iter(varying), "")
    others = [name for name in varying if name != x]
    by_panel = others[:1] if len(others) > 1 and axes is None else []
    panels = _split(summary, by_panel)
    with figures.style():
        if axes is None:
            columns = min(len(panels), MOST_COLUMNS)
            _, every = figures.panels(columns, -(-len(panels) // columns))
        else:
            every = [axes]
        for panel, (title, part) in zip(every, panels.items(), strict=False):
            for label, line in _split(part, others[len(by_panel) :]).items():
                _draw(panel, line, x, label)
            panel.set(title=title, xlabel="step" if is_curve else figures.drawable(x or ""))
            if panel is not every[0]:
                panel.sharey(every[0])
        every[0].set_ylabel(figures.drawable(result))
        every[0].autoscale(axis="y")
        if others:
            every[0].legend()
        for unused in every[len(panels) :]:
            unused.set_axis_off()
    seeds, diverged = summary["seeds"].max(), summary["diverged"].any()
    caption = f"The mean of {seeds} seeds, and its 95% interval." if seeds > 1 else "One seed."
    figure: Any = every[0].figure
    return Plot(
        figure, caption + " A cross marks a setting in which a run diverged." * bool(diverged)
    )


def _split(summary: Columns, names: list[str]) -> dict[str, Columns]:
    rows = range(len(summary["mean"]))
    labels = [", ".join(f"{x} {short(summary[x].tolist()[i])}" for x in names) for i in rows]
    return {
        figures.drawable(label, 60): Columns(
            {x: y[np.equal(labels, label)] for x, y in summary.items()}
        )
        for label in dict.fromkeys(labels)
    }


def _draw(axes: Axes, line: Columns, x: str | None, label: str) -> None:
    if x is None:
        mean, low, high = (np.ravel(line[name][0]) for name in ("mean", "low", "high"))
        steps = np.arange(1, len(mean) + 1)
        (drawn,) = axes.plot(steps, mean, label=label + " (diverged)" * bool(line["diverged"][0]))
        axes.fill_between(steps, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)
        axes.locator_params(axis="x", integer=True)
        return
    values = line[x] if x else np.array([""])
    is_numeric = values.dtype.kind in "iuf"
    order = np.argsort(values) if is_numeric else np.arange(len(values))
    places = (
        values[order]
        if is_numeric
        else np.array([figures.drawable(short(v)) for v in values.tolist()])
    )
    mean, style = line["mean"][order], "o-" if is_numeric else "o"
    bars = axes.errorbar(
        places, mean, line["high"][order] - mean, fmt=style, capsize=2, label=label
    )
    lost = places[line["diverged"][order] > 0]
    foot: Any = {
        "transform": axes.get_xaxis_transform(),
        "color": bars[0].get_color(),
        "scaley": False,
    }
    axes.plot(lost, np.full(len(lost), 0.03), "x", markersize=7, **foot)
    if is_numeric and len(values) > 2 and 0 < 8 * values.min() <= values.max():
        axes.set_xscale("log")
    if is_numeric and len(values) <= 8:
        axes.set_xticks(places, [short(place) for place in places.tolist()])
        axes.set_xticks([], minor=True)
