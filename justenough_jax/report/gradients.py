"""The Taylor-remainder plot of a gradient check."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from justenough_jax import figures
from justenough_jax.gradcheck import Report

MOST_LEAVES = 12


def draw_taylor(axes: Axes, report: Report) -> None:
    """One line for each leaf, those at fault first. A right gradient's line falls like h²."""
    drawable = [leaf for leaf in report.leaves if any(0 < r < np.inf for _, r in leaf.taylor)]
    leaves = sorted(drawable, key=lambda leaf: leaf.verdict == "pass")[:MOST_LEAVES]
    for number, leaf in enumerate(leaves):
        steps, remainders = np.array([pair for pair in leaf.taylor if 0 < pair[1] < np.inf]).T
        sound = leaf.verdict == "pass"
        style = (
            {"color": "0.65", "zorder": 1} if sound else {"color": f"C{number + 1}", "marker": "o"}
        )
        first_sound = sound and all(earlier.verdict != "pass" for earlier in leaves[:number])
        name = "sound leaves" if first_sound else "" if sound else figures.drawable(leaf.path, 60)
        axes.loglog(steps, remainders, label=name, **style)
    if leaves:
        for power, dashes in ((1, ":"), (2, "--")):
            guide = remainders[-1] * (steps / steps[-1]) ** power
            label = ["slope 1: wrong", "slope 2: right"][power - 1]
            axes.loglog(steps, guide, "k" + dashes, linewidth=0.9, label=label)
        axes.legend(loc="lower right")
    axes.set(xlabel="step h, relative to the leaf", ylabel="|f(p + hv) − f(p) − h g·v|")


def taylor_figure(report: Report) -> Figure:
    """The plot on its own."""
    with figures.style():
        figure, (axes,) = figures.panels(height=4.5)
        draw_taylor(axes, report)
        axes.set_title(f"Taylor remainders: {report.verdict}")
    return figure
