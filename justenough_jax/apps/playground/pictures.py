"""The page's three pictures: the network, its output, and its losses."""

from itertools import pairwise
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, HoverTool, LinearColorMapper, Range1d
from bokeh.plotting import figure
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgba_array

from justenough_jax.apps.playground.choices import FEATURES
from justenough_jax.apps.playground.session import EDGE, UNIT_SIDE, Frame, Session
from justenough_jax.figures import BLUE, COLOURS, GREY, RED
from justenough_jax.report.worked import Step, written

SIGNED = LinearSegmentedColormap.from_list("signed", [RED, "#F3F4F6", BLUE], 63)
PALETTE = [to_hex(SIGNED(i)) for i in range(SIGNED.N)]
SIDE = 350  # pixels
ROW = 58
GAP = 10  # between two units' maps, in the maps' own pixels
MOST_LOSSES = 300  # points on a curve


def _canvas(name: str, **options: Any) -> Any:
    return figure(name=name, tools="", toolbar_location=None, **options)


def _source(name: str, columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns.split()}, name=name)


class Diagram:
    """Each unit's own map of the plane, and each weight as a line: blue above 0, orange below."""

    def __init__(self) -> None:
        self.maps, self.edges = (
            _source("maps", "image x y h"),
            _source("edges", "x0 y0 x1 y1 weight width"),
        )
        self.names, self.numbers = _source("names", "x y text"), _source("numbers", "x y text")
        ranges = {"x_range": Range1d(-0.5, 1), "y_range": Range1d(0, 1)}
        self.plot = plot = _canvas(
            "diagram",
            height=300,
            sizing_mode="stretch_width",
            min_border=0,
            outline_line_color=None,
            **ranges,
        )
        plot.axis.visible = plot.grid.visible = False
        sign = {"field": "weight", "transform": LinearColorMapper([RED, BLUE], low=-1, high=1)}
        lines = plot.segment(
            "x0",
            "y0",
            "x1",
            "y1",
            line_width="width",
            line_color=sign,
            line_alpha=0.75,
            source=self.edges,
        )
        plot.add_tools(HoverTool(renderers=[lines], tooltips=[("weight", "@weight{0.000}")]))
        shades = LinearColorMapper(PALETTE, low=-1, high=1, nan_color=(0, 0, 0, 0))
        plot.image(
            "image",
            x="x",
            y="y",
            dw=38,
            dw_units="screen",
            dh="h",
            anchor="bottom_center",
            color_mapper=shades,
            source=self.maps,
        )
        centred = {"text_align": "center", "text_baseline": "middle", "text_font_size": "11px"}
        plot.text(source=self.names, **centred)
        plot.text(
            source=self.numbers,
            background_fill_color="white",
            background_fill_alpha=1,
            border_line_color=GREY,
            padding=(2, 3),
            **centred,
        )

    def lay_out(self, session: Session) -> None:
        sizes = self._sizes = session.sizes
        self.plot.x_range.update(start=-0.35, end=len(sizes) - 0.65)
        self.plot.y_range.update(start=0.4 - max(sizes), end=0.6)
        self.plot.height = int(ROW * (max(sizes) + 0.2))
        inputs = [(0, 0.43 - i, FEATURES[name]) for i, name in enumerate(session.setup.features)]
        outputs = [
            (len(sizes) - 1, 0.43 - i, x[:12]) for i, x in enumerate(session.data.names or ["y"])
        ]
        self.names.data = dict(
            zip(("x", "y", "text"), map(list, zip(*inputs, *outputs, strict=True)), strict=True)
        )
        ends = [
            (i, -j, i + 1, -k)
            for i, shape in enumerate(pairwise(sizes))
            for j, k in np.ndindex(shape)
        ]
        x0, y0, x1, y1 = np.array(ends, np.float32).T
        self._ends = {"x0": x0, "y0": y0, "x1": x1, "y1": y1}

    def show(self, frame: Frame, is_regression: bool) -> None:
        weights = np.nan_to_num(np.concatenate([layer.weights.ravel() for layer in frame.params]))
        self.edges.data = self._ends | {
            "weight": weights,
            "width": np.clip(1.6 * abs(weights), 0.3, 6),
        }
        outputs = np.moveaxis(frame.outputs[2::3, 2::3][:UNIT_SIDE, :UNIT_SIDE], -1, 0)
        layers = [*frame.units, outputs if is_regression else 2 * outputs - 1]
        share = UNIT_SIDE / (UNIT_SIDE + GAP)
        self.maps.data = {
            "image": list(map(_column_of, layers)),
            "x": list(range(len(layers))),
            "y": [1 - size - share / 2 for size in self._sizes],
            "h": list(self._sizes),
        }

    def annotate(self, step: Step | None) -> None:
        """Put a step's numbers on its units or, for ΔW, along its weights."""
        places: list[tuple] = []
        for at, value in np.ndenumerate(step.values) if step else ():
            assert step
            along = 0.25 + 0.5 * (at[0] + 0.5) / len(step.values) if len(at) == 2 else 1
            x, y = step.layer - 1 + along, -at[0] - along * (at[-1] - at[0])
            places.append((x, y, written(np.array(value))[1:-1]))
        self.numbers.data = {
            name: [x[i] for x in places] for i, name in enumerate(("x", "y", "text"))
        }


class Output:
    """The network's answer all over the plane, under the points."""

    def __init__(self) -> None:
        self.shading, self.picked = _source("shading", "image"), _source("picked", "x y")
        self.training, self.test = _source("seen", "x y colour"), _source("unseen", "x y colour")
        ranges = {"x_range": (-EDGE, EDGE), "y_range": (-EDGE, EDGE)}
        self.plot = plot = _canvas("output", width=SIDE, height=SIDE, **ranges)
        plot.image_rgba("image", x=-EDGE, y=-EDGE, dw=2 * EDGE, dh=2 * EDGE, source=self.shading)
        plot.scatter(color="colour", line_color="white", size=6, source=self.training)
        self.test_points = plot.scatter(
            color="colour", line_color="black", size=6, source=self.test, visible=False
        )
        plot.scatter(size=16, fill_color=None, line_color="black", line_width=2, source=self.picked)

    def lay_out(self, session: Session) -> None:
        x, labels, names, axes, _ = session.data
        colours = [COLOURS[i] if names else to_hex(SIGNED((i + 1) / 2)) for i in labels.tolist()]
        for source, rows in (
            (self.training, slice(session.cut)),
            (self.test, slice(session.cut, None)),
        ):
            source.data = {"x": x[rows, 0], "y": x[rows, 1], "colour": colours[rows]}
        self.plot.xaxis.axis_label, self.plot.yaxis.axis_label = (
            name.replace("$", "＄").replace("\\", "")[:40] for name in axes
        )

    def show(self, frame: Frame, is_regression: bool, is_sharp: bool) -> None:
        y = np.nan_to_num(frame.outputs)
        if is_regression:
            colours = SIGNED((np.sign(y[..., 0]) if is_sharp else y[..., 0]) / 2 + 0.5)
            colours[..., 3] = 0.7
        else:
            colours, (*_, second, first) = (
                to_rgba_array(COLOURS)[y.argmax(axis=-1)],
                np.moveaxis(np.sort(y), -1, 0),
            )
            colours[..., 3] = 0.55 * (1 if is_sharp else first - second)
        self.shading.data = {"image": [(255 * colours).astype(np.uint8).view(np.uint32)[..., 0]]}


class Losses:
    """Both losses against the epoch, with their present values."""

    def __init__(self) -> None:
        self.curves, self.words = (
            _source("curves", "epoch training test"),
            _source("words", "y text colour"),
        )
        # Fixed ranges spare the page a new layout on every frame, so the curves are scaled to them.
        self.plot = plot = _canvas(
            "losses", width=SIDE, height=130, x_range=(0, 1), y_range=(0, 1.05)
        )
        plot.axis.visible = plot.grid.visible = False
        plot.line("epoch", "training", color=GREY, line_width=2, source=self.curves)
        plot.line("epoch", "test", color="black", line_width=2, source=self.curves)
        plot.text(
            0.98, text_color="colour", text_align="right", text_font_size="13px", source=self.words
        )
        self._history: dict[int, np.ndarray] = {}

    def show(self, frame: Frame, epoch: int) -> None:
        self._history = (self._history if epoch else {}) | {epoch: frame.losses}
        if len(self._history) > MOST_LOSSES:
            spacing = 2 * epoch // MOST_LOSSES + 1
            self._history = dict({x // spacing: (x, y) for x, y in self._history.items()}.values())
        losses = np.nan_to_num(list(self._history.values()), nan=0, posinf=0)
        training, test = losses.T / (losses.max() or 1)
        self.curves.data = {
            "epoch": np.array(list(self._history)) / max(epoch, 1),
            "training": training,
            "test": test,
        }
        texts = [
            f"epoch {epoch:,}",
            f"training loss {frame.losses[0]:.4f}",
            f"test loss {frame.losses[1]:.4f}",
        ]
        self.words.data = {
            "y": [0.88, 0.74, 0.6],
            "text": texts,
            "colour": ["black", GREY, "black"],
        }


def _column_of(maps: np.ndarray) -> np.ndarray:
    """A layer's maps as one image, with the first at the top and clear gaps between."""
    spaced = np.pad(maps[::-1], [(0, 0), (0, GAP), (0, 0)], constant_values=np.nan)
    return spaced.reshape(-1, maps.shape[-1]).astype(np.float32)
