"""The usual plot of a sweep."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from justenough_jax import figures
from justenough_jax.figures import Plot
from justenough_jax.sweep.columns import Columns, label

MOST_COLUMNS = 3
MOST_IN_A_LEGEND = 12


def plot(
    summary: Columns,
    result: str,
    varying: list[str],
    is_grid: bool,
    x: str | None,
    axes: Axes | None,
) -> Plot:
    """On a grid, a line for each value of the other settings; of two or more, the first makes the
    panels. Off a grid no two points share the other settings, so each setting gets a panel."""
    is_curve = np.ndim(summary["mean"][0]) > 0
    along = [None] if is_curve else [x] if x else varying or [""]
    if is_grid or axes is not None:
        along = along[:1]
    others = [name for name in varying if name != along[0]] if is_grid or is_curve else []
    by_panel = others[:1] if is_grid and len(others) > 1 and axes is None else []
    panels = [(name, *each) for name in along for each in _split(summary, by_panel)]
    with figures.style():
        if axes is None:
            columns = min(len(panels), MOST_COLUMNS)
            _, every = figures.panels(columns, -(-len(panels) // columns))
        else:
            every = [axes]
        for panel, (name, title, part) in zip(every, panels, strict=False):
            for words, line in _split(part, others[len(by_panel) :]):
                _draw(panel, line, name, words, is_grid)
            panel.set(title=title, xlabel="step" if is_curve else figures.drawable(name or ""))
            if panel is not every[0]:
                panel.sharey(every[0])
        every[0].set_ylabel(figures.drawable(result))
        every[0].autoscale(axis="y")
        if others and len(every[0].get_legend_handles_labels()[1]) <= MOST_IN_A_LEGEND:
            every[0].legend()
        for unused in every[len(panels) :]:
            unused.set_axis_off()
    figure: Any = every[0].figure
    return Plot(figure, _caption(summary))


def _caption(summary: Columns) -> str:
    fewest, most = summary["seeds"].min(), summary["seeds"].max()
    seeds = f"{most}" if fewest == most else f"{fewest} to {most}"
    caption = f"The mean of {seeds} seeds, and its 95% interval." if most > 1 else "One seed."
    diverged = bool(summary["diverged"].any())
    return caption + " A cross marks a setting in which a run diverged or raised." * diverged


def _split(summary: Columns, names: list[str]) -> list[tuple[str, Columns]]:
    """The rows for each combination of these settings' values, and its label."""
    groups: dict[tuple, list[int]] = {}
    for row in range(len(summary["mean"])):
        groups.setdefault(tuple(summary[name].item(row) for name in names), []).append(row)
    words = (", ".join(map("{} {}".format, names, map(label, values))) for values in groups)
    return [
        (figures.drawable(text, 60), summary.taken(rows))
        for text, rows in zip(words, groups.values(), strict=True)
    ]


def _draw(axes: Axes, line: Columns, x: str | None, words: str, is_joined: bool) -> None:
    if x is None:
        mean, low, high = (np.ravel(line[name][0]) for name in ("mean", "low", "high"))
        steps = np.arange(1, len(mean) + 1)
        (drawn,) = axes.plot(steps, mean, label=words + " (diverged)" * bool(line["diverged"][0]))
        axes.fill_between(steps, low, high, color=drawn.get_color(), alpha=0.2, linewidth=0)
        axes.locator_params(axis="x", integer=True)
        return
    values = line[x] if x else np.array([""])
    is_numeric = values.dtype.kind in "iuf"
    order = np.argsort(values) if is_numeric else np.arange(len(values))
    places = (
        values[order]
        if is_numeric
        else np.array([figures.drawable(label(v)) for v in values.tolist()])
    )
    mean, low, high = (line[name][order] for name in ("mean", "low", "high"))
    style = "o-" if is_numeric and is_joined else "o"
    bars = axes.errorbar(places, mean, [mean - low, high - mean], fmt=style, capsize=2, label=words)
    lost = places[line["diverged"][order] > 0]
    foot: Any = {
        "transform": axes.get_xaxis_transform(),
        "color": bars[0].get_color(),
        "scaley": False,
    }
    axes.plot(lost, np.full(len(lost), 0.03), "x", markersize=7, **foot)
    if is_numeric and len(values) > 2 and _suits_a_log_scale(values):
        axes.set_xscale("log")
    if is_numeric and len(values) <= 8 and max(map(len, map(label, values.tolist()))) < 8:
        axes.set_xticks(places, [label(place) for place in places.tolist()])
        axes.set_xticks([], minor=True)


def _suits_a_log_scale(values: np.ndarray) -> bool:
    """Whether they span much, and crowd at the low end."""
    return 0 < 8 * values.min() <= values.max() and np.median(values) < 0.4 * values.max()
