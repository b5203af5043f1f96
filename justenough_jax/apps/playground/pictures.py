"""The page's three pictures: the network, its output, and its losses."""

from itertools import pairwise
from typing import Any

import numpy as np
from bokeh.models import (
    ColumnDataSource,
    FixedTicker,
    HoverTool,
    LinearColorMapper,
    PrintfTickFormatter,
    Range1d,
)
from bokeh.plotting import figure
from matplotlib import dates, ticker
from matplotlib.colors import LinearSegmentedColormap, to_hex, to_rgba_array

from justenough_jax.apps.playground.choices import FEATURES
from justenough_jax.apps.playground.points import REACH, Points, Scale
from justenough_jax.apps.playground.session import EDGE, UNIT_SIDE, Frame, Session, pixels
from justenough_jax.apps.playground.words import PALE, WATCHED
from justenough_jax.figures import BLUE, COLOURS, GREY, RED
from justenough_jax.report.worked import Step, written

SIGNED = LinearSegmentedColormap.from_list("signed", [RED, PALE, BLUE], 63)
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
        sign = {
            "field": "weight",
            "transform": LinearColorMapper([RED, BLUE], low=-1, high=1, nan_color=GREY),
        }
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
        inputs = [(0, 0.43 - i, FEATURES[name]) for i, name in enumerate(session.features)]
        outputs = [
            (len(sizes) - 1, 0.43 - i, x[:12])
            for i, x in enumerate(session.data.names or [session.data.scales[2].name])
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
        weights = np.concatenate([layer.weights.ravel() for layer in frame.params])
        self.edges.data = self._ends | {
            "weight": weights,
            "width": np.fmin(np.maximum(1.6 * abs(weights), 0.3), 6),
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
        """Put a step's numbers on its units or, for ΔW, on the one weight that it works out."""
        places: list[tuple] = []
        if step and step.result.symbol.startswith("ΔW"):
            _, values, row, column = step.result
            assert row is not None
            assert column is not None
            places = [(step.layer - 0.5, -(row + column) / 2, written(values[row, column]))]
        elif step and step.result.values.ndim:
            values = step.result.values
            values = values.diagonal() if values.ndim == 2 else values
            places = [(step.layer, -i, written(value)) for i, value in enumerate(values)]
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
        self._dots = plot.scatter(color="colour", line_color="white", size=6, source=self.training)
        self.test_points = plot.scatter(
            color="colour",
            line_color="black",
            line_width=1.5,
            size=7,
            source=self.test,
            visible=False,
        )
        self.curve = _source("curve", "x y")
        plot.line(color="black", line_width=2, source=self.curve)
        plot.scatter(size=16, fill_color=None, line_color="black", line_width=2, source=self.picked)

    def lay_out(self, session: Session) -> None:
        x, labels, names, scales, _, one_input, _ = session.data
        colours = [COLOURS[i] if names else to_hex(SIGNED((i + 1) / 2)) for i in labels.tolist()]
        for source, rows in (
            (self.training, slice(session.cut)),
            (self.test, slice(session.cut, None)),
        ):
            source.data = {"x": x[rows, 0], "y": x[rows, 1], "colour": colours[rows]}
        self._dots.glyph.line_color = "white" if names else GREY
        ticks = [_ticks(scale) for scale in scales[:2]]
        if one_input and names:
            ticks[1] = {
                (i - scales[1].centre) / scales[1].unit: x[:12] for i, x in enumerate(names)
            }
        for axis, scale, own in zip(self.plot.axis, scales, ticks, strict=False):
            texts = {round(place, 4): _without_tex(text) for place, text in own.items()}
            axis.update(ticker=FixedTicker(ticks=list(texts)), major_label_overrides=texts)
            axis.axis_label = _without_tex(scale.name)[:40]

    def pick(self, points: np.ndarray) -> None:
        self.picked.data = {"x": points[:, 0], "y": points[:, 1]}

    def show(self, frame: Frame, data: Points, is_sharp: bool) -> None:
        """Where the answer is not a number, nothing is shaded."""
        y, is_known = np.nan_to_num(frame.outputs), np.isfinite(frame.outputs).all(axis=-1)
        curve = frame.outputs[0, :, 0] if data.one_input and not data.names else np.empty(0)
        if len(curve) or len(self.curve.data["x"]):
            self.curve.data = {"x": pixels(len(y))[: len(curve)], "y": REACH * curve.clip(-9, 9)}
        if not data.names:
            colours = SIGNED((np.sign(y[..., 0]) if is_sharp else y[..., 0]) / 2 + 0.5)
            colours[..., 3] = 0.15 if data.one_input else 0.55
        else:
            colours, (*_, second, first) = (
                to_rgba_array(COLOURS)[y.argmax(axis=-1)],
                np.moveaxis(np.sort(y), -1, 0),
            )
            colours[..., 3] = 0.55 * (1 if is_sharp else first - second)
        colours[..., 3] *= is_known & bool(len(data.x))
        self.shading.data = {"image": [(255 * colours).astype(np.uint8).view(np.uint32)[..., 0]]}


class Losses:
    """Both losses against the epoch. `watched` has the first training loss, and the latest."""

    def __init__(self) -> None:
        self.curves = _source("curves", "epoch training test")
        labels = {"x_axis_label": "epoch", "y_axis_label": "loss", "y_axis_type": "log"}
        self.plot = plot = _canvas(
            "losses", width=SIDE, height=190, x_range=(0, 10), y_range=(0.1, 1), **labels
        )
        lines = {"training": {"color": GREY}, "test": {"color": "black", "line_dash": "dotted"}}
        for name, style in lines.items():
            plot.line("epoch", name, line_width=2, legend_label=name, source=self.curves, **style)
        plot.legend.update(orientation="horizontal", padding=0, margin=0, border_line_color=None)
        plot.add_layout(plot.legend[0], "above")
        plot.yaxis.formatter = PrintfTickFormatter(format="%g")
        plot.xaxis.ticker.desired_num_ticks = plot.yaxis.ticker.desired_num_ticks = 3
        self._history: dict[int, np.ndarray] = {}
        self.watched: list[float] = []

    def show(self, frame: Frame, session: Session) -> None:
        epoch, are_scored = session.epochs, [session.cut > 0, session.cut < len(session.x)]
        if epoch not in self._history or not epoch:
            earlier = [*self.watched[:1], *self.watched[1:][1 - WATCHED :]] if epoch else []
            self.watched = [*earlier, float(frame.losses[0])]
        now = np.where(np.isfinite(frame.losses) & are_scored, frame.losses, np.nan)
        self._history = (self._history if epoch else {}) | {epoch: now}
        if len(self._history) > MOST_LOSSES:
            spacing = 2 * epoch // MOST_LOSSES + 1
            self._history = dict({x // spacing: (x, y) for x, y in self._history.items()}.values())
        training, test = losses = np.array(list(self._history.values()), float).clip(1e-9).T
        self.curves.data = {"epoch": list(self._history), "training": training, "test": test}
        # A new range costs a new layout, so each one grows by whole powers.
        self.plot.x_range.end = 10 * 2 ** int(np.ceil(np.log2(max(1, epoch / 10))))
        low, high = np.log10([np.nanmin(losses, initial=0.1), np.nanmax(losses, initial=1)])
        self.plot.y_range.update(start=10 ** np.floor(low), end=10 ** (np.ceil(3 * high) / 3))


def _ticks(scale: Scale) -> dict[float, str]:
    """Round values in the data's own units, by their places in the picture."""
    ends = scale.value(-EDGE), scale.value(EDGE)
    if scale.is_date and scale.unit > 2 and max(map(abs, ends)) < 7e5:
        values = dates.AutoDateLocator(minticks=2, maxticks=5).tick_values(*dates.num2date(ends))
    else:
        values = ticker.MaxNLocator(4, integer=scale.is_date).tick_values(*ends)
    return {float(x - scale.centre) / scale.unit: scale.written(float(x)) for x in values}


def _without_tex(text: str) -> str:
    return text.replace("$", "＄").replace("\\", "")


def _column_of(maps: np.ndarray) -> np.ndarray:
    """A layer's maps as one image, with the first at the top and clear gaps between."""
    spaced = np.pad(maps[::-1], [(0, 0), (0, GAP), (0, 0)], constant_values=np.nan)
    return spaced.reshape(-1, maps.shape[-1]).astype(np.float32)
