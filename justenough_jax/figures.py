"""One look for every figure, and figures as images that a page can carry inside it."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib import rcsetup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from justenough_jax._support import files

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9"
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = COLOURS
GREY = "#6B7280"

_STYLE: Any = {
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "font.size": 9.5,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "lines.markersize": 4,
    "pdf.fonttype": 42,  # journals refuse the default, Type 3
    "svg.hashsalt": "justenough",
}


class Plot(NamedTuple):
    """A figure, and what to see in it."""

    figure: Figure
    caption: str

    def _repr_html_(self) -> str:
        caption = f"<figcaption>{html.escape(self.caption)}</figcaption>"
        return f'<figure><img src="{embedded(self.figure)}">{caption}</figure>'


def style() -> AbstractContextManager:
    """Make and save figures inside this."""
    return matplotlib.rc_context(_STYLE)


def panels(columns: int = 1, rows: int = 1, height: float = 3.1) -> tuple[Figure, list[Axes]]:
    """A page-wide figure and its panels, row by row."""
    figure = Figure(figsize=(9, height * rows), layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def image_strip(axes: Axes, images: np.ndarray, labels: Sequence[str], **colours: Any) -> None:
    """Images side by side, each with a label under it."""
    side = images.shape[-1]
    spaced = np.pad(images.astype(float), ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    axes.imshow(np.hstack(list(spaced)), interpolation="nearest", **{"cmap": "Greys", **colours})
    axes.set_xticks(np.arange(len(images)) * (side + 1) + (side - 1) / 2, labels)
    axes.tick_params(length=0, labelleft=False)
    axes.spines[:].set_visible(False)


def drawable(text: str, most: int = 36) -> str:
    """Text that is safe to draw: not too long, with no control character, and not read as maths."""
    text = "".join(letter if letter.isprintable() else " " for letter in text)
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")


def rendered(figure: Figure, kind: str = "svg") -> bytes:
    """The figure as an SVG, PDF or PNG file, with no date in it."""
    buffer = io.BytesIO()
    metadata = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}.get(kind)
    with style():
        figure.savefig(buffer, format=kind, dpi=160, metadata=metadata)
    return buffer.getvalue()


def embedded(figure: Figure | bytes) -> str:
    """The figure, or its SVG file, as a `data:` address."""
    return _address(figure if isinstance(figure, bytes) else rendered(figure))


def columns(figure: Figure) -> list[tuple[float, float]]:
    """Where a drawn figure can be cut into panels, as shares of its width, to stack on a phone."""
    artists = [*figure.axes, *figure.legends, *figure.texts]
    boxes = filter(None, (artist.get_tightbbox() for artist in artists))
    spans: list[tuple[float, float]] = []
    for left, right in sorted(
        (box.x0 / figure.bbox.width, box.x1 / figure.bbox.width) for box in boxes
    ):
        if spans and (
            left < spans[-1][1] or right - left < 0.15
        ):  # it overlaps, or is a colour bar
            left, end = spans.pop()
            right = max(right, end)
        spans.append((left, right))
    return [(round(left - 0.004, 3), round(right + 0.004, 3)) for left, right in spans]


def _address(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def save(path: Path, draw: Callable[..., Figure], *content: Any) -> None:
    """Make a figure in our style, and write it as the PNG or SVG that the path's name asks for."""
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a script that the font lacks
        files.write(path, rendered(draw(*content), path.suffix[1:].lower()))
