"""Figures of a trained model: its learning curves, its mistakes, and one explanation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from justenough_jax import figures
from justenough_jax.figures import drawable

MOST_NAMED = 30
MOST_BARS = 12


def learning_curves(history: Sequence[Any], best_epoch: int) -> Figure:
    """Each epoch is (training cost, validation cost, validation accuracy)."""
    figure, (left, right) = figures.panels(2)
    epochs, (training, validation, accuracy, *_) = range(1, len(history) + 1), np.transpose(history)
    left.plot(epochs, training, ".-", label="training")
    left.plot(epochs, validation, ".-", label="validation")
    right.plot(epochs, accuracy, ".-", color="C1")
    for panel, title in ((left, "Cost"), (right, "Validation accuracy")):
        panel.axvline(
            best_epoch, color=figures.GREY, linestyle="--", linewidth=1, label="epoch kept"
        )
        panel.set(title=title, xlabel="epoch")
        panel.locator_params(axis="x", integer=True)
    left.legend()
    return figure


def confusion(metrics: dict[str, Any]) -> Figure:
    """The confusion matrix, shaded by each row's share, and the calibration curve."""
    counts = np.array(metrics["confusion"])
    labels = [drawable(label, 18) for label in metrics["labels"]]
    figure, (left, right) = figures.panels(2, height=4.4)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    left.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    title = f"Accuracy {metrics['accuracy']:.2%} on {metrics['rows']:,} rows"
    title += f" (commonest class {metrics['commonest_class_share']:.0%})"
    left.set(title=title, xlabel="predicted", ylabel="true")
    if len(labels) <= MOST_NAMED:
        size = 9 if len(labels) <= 12 else 6
        slant = {"rotation": 45, "ha": "right"} if len("".join(labels)) > 35 else {}
        left.set_xticks(range(len(labels)), labels, size=size, **slant)  # type: ignore[arg-type]
        left.set_yticks(range(len(labels)), labels, size=size)
        for i, j in np.argwhere(counts) if len(labels) <= 12 else ():
            colour = "w" if shares[i, j] > 0.4 else "k"
            left.text(j, i, counts[i, j], ha="center", va="center", size=7.5, color=colour)
    bins = metrics["calibration"]["bins"]
    sure, right_share, rows = (
        np.array([x[key] for x in bins]) for key in ("confidence", "accuracy", "rows")
    )
    right.plot([0, 1], [0, 1], ":", color=figures.GREY)
    right.scatter(sure, right_share, s=15 + 200 * rows / rows.max())
    right.set(
        title="Calibration (larger dots hold more rows)", xlabel="confidence", ylabel="accuracy"
    )
    return figure


def explanation(
    explained: dict[str, Any],
    image: np.ndarray | None,
    strips: dict[str, tuple[np.ndarray, list[str]]],
) -> Figure:
    """`image` is the row's own, if it is one.

    `strips` are rows of other images, with their names.
    """
    figure = Figure(figsize=(9, 3.3 + 1.5 * len(strips)), layout="constrained")
    grid = figure.add_gridspec(1 + len(strips), 1, height_ratios=[2.6] + [1] * len(strips))
    wrong = explained["true_label"] not in (None, explained["label"])
    verdict = (
        f"“{drawable(explained['label'])}”, {'though it is' if wrong else 'rather than'} "
        f"“{drawable(explained['true_label'] if wrong else explained['rival'])}”"
    )
    figure.suptitle(f"Why {verdict}", x=0.01, ha="left")
    count = (image is not None) + 1 + bool(explained.get("units"))
    top = grid[0].subgridspec(1, count)
    axes = [figure.add_subplot(top[i]) for i in range(count)]
    if image is not None:
        _picture(axes.pop(0), image, "The image", cmap="Greys")
    if "neighbours" in explained:
        nearest = {f"row {x['row']}: {x['label']}": x["distance"] for x in explained["neighbours"]}
        _bars(axes[0], nearest, "The neighbours", "distance")
    elif image is not None:
        shares = np.reshape(
            [explained["contributions"][x] for x in explained["values"]], (*image.shape[:2], -1)
        ).sum(axis=-1)
        reach = np.abs(shares).max() or 1
        _picture(
            axes[0], shares, "Pixels for (red) and against", cmap="RdBu_r", vmin=-reach, vmax=reach
        )
    else:
        _bars(axes[0], dict(explained["strongest"]), "The inputs", "log odds")
    if explained.get("units"):
        units = {x["unit"]: x["share"] for x in explained["units"]}
        _bars(axes[1], units, "The hidden units (layer.unit)", "log odds")
    for place, (title, (images, names)) in enumerate(strips.items(), start=1):
        panel = figure.add_subplot(grid[place])
        grey = images.reshape(*images.shape[:3], -1).mean(axis=-1)
        figures.image_strip(panel, grey, [drawable(x, 12) for x in names])
        panel.set_title(title)
    return figure


def _picture(axes: Axes, image: np.ndarray, title: str, **colours: Any) -> None:
    axes.imshow(image.reshape(*image.shape[:2], -1).mean(axis=-1), **colours)
    axes.set(title=title, xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def _bars(axes: Axes, values: dict[str, float], title: str, unit: str) -> None:
    names, sizes = list(map(drawable, values))[:MOST_BARS], list(values.values())[:MOST_BARS]
    colours = [figures.RED if size > 0 else figures.BLUE for size in sizes]
    axes.barh(range(len(names)), sizes, color=colours)
    axes.set_yticks(range(len(names)), names, size=8)
    axes.invert_yaxis()
    axes.set(title=title, xlabel=unit)
