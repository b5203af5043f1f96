"""One tab of the playground: what each control does."""

import asyncio
import base64
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from bokeh.document import Document
from bokeh.events import DoubleTap, Tap
from bokeh.models import (
    Button,
    Checkbox,
    Column,
    CustomJS,
    Div,
    FileInput,
    Select,
    Spinner,
    TextAreaInput,
)

from justenough_jax._support.errors import InputError
from justenough_jax.apps.playground import pictures, points
from justenough_jax.apps.playground.choices import MOST_CLASSES, from_address
from justenough_jax.apps.playground.controls import Controls, heading, on_change, plain, wrapping
from justenough_jax.apps.playground.session import Session
from justenough_jax.data.table import DataTable
from justenough_jax.report.worked import Worked, written

RESTARTING = {
    "data",
    "classes",
    "noise",
    "training",
    "seed",
    "features",
    "layers",
    "units",
    "activations",
}
ANSWERS = "decimal-point decimal-comma day-first month-first percent fraction na-missing as-written"
FRAMES_AHEAD = 2
AGREEMENT = 1e-4  # float32's rounding, through six layers
TEMPLATE = """{% block preamble %}
<meta name="viewport" content="width=device-width, initial-scale=1">
{% endblock %}"""
INTRODUCTION = """<h1 style="margin:.4em 0 .2em">A network to play with</h1>
Press Play, and it learns by the backward pass that the lecture derives. Each small square is one
unit's own map of the plane, and each line is a weight: blue is positive, and orange negative."""


class Page:
    """Slow work is done in a thread, with this tab's document locked, so other tabs go on."""

    def __init__(self, document: Document, device: jax.Device) -> None:
        self.document, self.device = document, device
        self.setup, fault = from_address(document.session_context.request.arguments)
        self.taps: list[tuple[float, float, int]] = []
        self.table: DataTable | None = None
        self.pass_: Worked | None = None
        self.is_playing = self.is_queued = False
        self.diagram, self.output, self.losses = (
            pictures.Diagram(),
            pictures.Output(),
            pictures.Losses(),
        )
        self.controls = Controls(self.setup, self.change)
        self.message = plain("message", color="#b42318", **{"font-weight": "600"})
        self.note = plain("note")
        document.title, document.template = "justenough playground", TEMPLATE
        document.add_root(self._layout())
        self.later(self.restart, fault)

    def later(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Queue an action. If its input is at fault, the page says so."""

        async def guarded() -> None:
            try:
                await action(*arguments)
            except InputError as error:
                self.set_playing(False)
                self.message.text = str(error)

        self.document.add_next_tick_callback(guarded)

    async def computed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.to_thread(jax.default_device(self.device)(function), *arguments)

    def change(self, **values: Any) -> None:
        try:
            self.setup = self.setup.changed(**values)
        except InputError as error:
            self.message.text = str(error)
            return
        self.address.text = self.setup.query
        self.later(self.restart if RESTARTING & values.keys() else self.retune)

    async def restart(self, fault: str = "") -> None:
        setup = self.setup
        self.message.text = fault
        self.file_controls.visible, self.pen.visible = setup.data == "file", setup.data == "drawn"
        self.tests.active |= setup.data == "drawn"  # or some points would vanish as they are drawn
        self.pen.options = self.pen_options[: 1 + setup.classes]
        try:
            data = await self.computed(self._points)
        except (
            InputError
        ) as error:  # the old points must not stand in for those that were asked for
            data, self.message.text = points.drawn([], setup), str(error)
        self.session = await self.computed(Session, setup, data)
        self.note.text = data.note
        self.controls.show(setup, not data.names)
        self.diagram.lay_out(self.session)
        self.output.lay_out(self.session)
        await self.draw()

    async def retune(self) -> None:
        self.session.setup, self.message.text = self.setup, ""
        await self.draw()

    async def advance(self) -> None:
        """One epoch, and one frame."""
        await self.computed(self.session.advance)
        await self.draw()

    async def keep_playing(self) -> None:
        """The next frame is made while the browser draws this one, and never further ahead."""
        self.is_queued = False
        if self.is_playing and self.sent.value - self.drawn.value < FRAMES_AHEAD:
            await self.advance()
            self.sent.value += 1
            self.set_playing(self.is_playing)

    async def draw(self) -> None:
        frame, is_regression = await self.computed(self.session.frame), not self.session.data.names
        self.explain(None)
        self.diagram.show(frame, is_regression)
        self.output.show(frame, is_regression, self.sharp.active)
        self.losses.show(frame, self.session.epochs)
        if not np.isfinite(frame.losses).all():
            raise InputError("The training has diverged. Lower the learning rate, and press Reset.")

    def set_playing(self, is_playing: bool) -> None:
        self.is_playing, self.play.label = is_playing, "Pause" if is_playing else "Play"
        if is_playing and not self.is_queued:
            self.is_queued = True
            self.later(self.keep_playing)

    async def tap(self, x: float, y: float) -> None:
        if self.setup.data == "drawn" and self.pen.value != "pick":
            if len(self.taps) == points.MOST_POINTS:
                raise InputError(f"The page takes up to {points.MOST_POINTS:,} points.")
            self.set_playing(False)
            self.taps.append((x, y, min(int(self.pen.value), self.setup.classes - 1)))
            return await self.restart()
        self.set_playing(False)
        row = self.session.nearest(x, y)
        self.explain(await self.computed(self.session.worked, row))
        self.output.picked.data = dict(zip("xy", self.session.data.x[row, :, None], strict=True))

    def explain(self, one: Worked | None, place: int = 0) -> None:
        """Show this step of a worked pass, or put the pass away."""
        if one is None and self.pass_ is None:
            return
        self.pass_, self.place, self.stepper.visible = one, place, one is not None
        self.diagram.annotate(one.steps[place] if one else None)
        if one is None:
            self.output.picked.data = {"x": [], "y": []}
            return
        step, verdict = one.steps[place], "agrees with" if one.gap < AGREEMENT else "DIFFERS FROM"
        self.line.text = f"{place + 1} of {len(one.steps)}:   {step.line}"
        self.numbers.text = (
            f"{step.meaning}\n{step.symbol} = {written(step.values)}\nThis point's cost would go "
            f"from {one.cost:.4g} to {one.cost_after:.4g}, with no dropout or regularisation. The "
            f"whole pass {verdict} jax.grad: the relative gap is {one.gap:.0e}."
        )

    async def upload(self) -> None:
        if not self.file.filename:  # it arrives just after the content
            return
        self.table = None
        try:
            self.table = await self.computed(
                points.uploaded, self.file.filename, base64.b64decode(self.file.value)
            )
        except InputError as error:
            await self.restart()
            raise error
        for menu, name in zip(self.columns, points.likely_columns(self.table), strict=True):
            menu.update(options=self.table.names, value=name)
        await self.restart()

    async def export(self) -> None:
        self.set_playing(False)
        self.python.update(value=self.session.script(), visible=True)

    def _points(self) -> points.Points:
        if self.setup.data == "drawn":
            return points.drawn(self.taps, self.setup)._replace(
                note="Choose a class, and tap the picture."
            )
        if self.setup.data != "file":
            return points.simulated(self.setup)
        if self.table is None:
            return points.drawn([], self.setup)._replace(
                note="Choose a table. It stays on this computer."
            )
        names = [menu.value for menu in self.columns]
        return points.from_table(self.table, names, self.answer.value, self.setup.seed)

    def _layout(self) -> Column:
        menus, controls = self.controls.menus, self.controls
        network = Column(
            self.diagram.plot,
            self._stepper(),
            sizing_mode="stretch_width",
            styles={"flex": "1 1 340px"},
        )
        output = Column(
            self.output.plot, self._pen(), self.losses.plot, self._views(), width=pictures.SIDE
        )
        return Column(
            Div(text=INTRODUCTION, disable_math=True, sizing_mode="stretch_width"),
            wrapping(*self._buttons(), menus["data"], menus["rate"], menus["layers"]),
            self._file_controls(),
            self.message,
            self.note,
            wrapping(output, network, align="start"),
            self.python,
            heading("The network"),
            controls.features,
            wrapping(*controls.layers),
            heading("The training"),
            wrapping(*map(menus.get, ("cost", "batch", "penalty", "strength", "dropout"))),
            heading("The data"),
            wrapping(*map(menus.get, ("classes", "noise", "training")), controls.seed),
            *self._messengers(),
            sizing_mode="stretch_width",
            styles={
                "max-width": "1100px",
                "margin": "0 auto",
                "padding": "0 8px 2em",
                "font-size": "14px",
            },
        )

    def _buttons(self) -> list[Button]:
        self.python = TextAreaInput(
            name="python",
            title="Save this as a .py file, and run it",
            rows=18,
            visible=False,
            sizing_mode="stretch_width",
            max_length=10**7,
            stylesheets=["textarea { font-family: monospace; white-space: pre; }"],
        )
        self.play = _button(
            "Play", lambda: self.set_playing(not self.is_playing), button_type="primary", width=70
        )
        actions = {"Step": self.advance, "Reset": self.restart, "Python": self.export}
        return [
            self.play,
            *(_button(label, partial(self._paused, x)) for label, x in actions.items()),
        ]

    def _paused(self, action: Callable[[], Any]) -> None:
        self.set_playing(False)
        self.later(action)

    def _stepper(self) -> Column:
        def move(by: int) -> None:
            if self.pass_:
                self.explain(self.pass_, (self.place + by) % len(self.pass_.steps))

        self.line, self.numbers = plain("line", **{"font-size": "1.3em"}), plain("values")
        buttons = wrapping(_button("Back", partial(move, -1)), _button("Next", partial(move, 1)))
        self.stepper = Column(
            buttons, self.line, self.numbers, visible=False, sizing_mode="stretch_width"
        )
        hint = Div(text="<b>To see backprop</b>, tap a point in the large picture.")
        for kind in (Tap, DoubleTap):  # a tap soon after another counts as double, wherever it is
            self.output.plot.on_event(kind, lambda event: self.later(self.tap, event.x, event.y))
        return Column(hint, self.stepper, sizing_mode="stretch_width")

    def _pen(self) -> Select:
        self.pen_options = [
            ("pick", "pick a point"),
            *((str(i), f"draw class {i + 1}") for i in range(MOST_CLASSES)),
        ]
        self.pen = Select(
            name="pen", title="A tap will", value="0", options=self.pen_options, visible=False
        )
        return self.pen

    def _views(self) -> Any:
        self.tests, self.sharp = (
            Checkbox(label="Show test points"),
            Checkbox(label="Sharp boundary"),
        )
        on_change(
            self.tests, "active", lambda: self.output.test_points.update(visible=self.tests.active)
        )
        on_change(self.sharp, "active", lambda: self.later(self.draw))
        return wrapping(self.tests, self.sharp)

    def _file_controls(self) -> Any:
        self.file = FileInput(name="file", title="A CSV file or a spreadsheet")
        self.columns = [
            Select(name=x, title=x.title(), max_width=160) for x in ("across", "up", "label")
        ]
        answers = [("", "–"), *((x, f"--{x}") for x in ANSWERS.split())]
        self.answer = Select(name="answer", title="If it asks, answer", options=answers, value="")
        for attribute in ("value", "filename"):
            on_change(self.file, attribute, lambda: self.later(self.upload))
        for menu in (*self.columns, self.answer):
            on_change(menu, "value", lambda: self.later(self.restart))
        self.file_controls = wrapping(self.file, *self.columns, self.answer, visible=False)
        return self.file_controls

    def _messengers(self) -> list:
        """Unseen controls, through which the browser sets its address and asks for each frame."""
        self.address = Div(visible=False, render_as_text=True, disable_math=True)
        self.address.js_on_change(
            "text", CustomJS(code="history.replaceState(null, '', cb_obj.text)")
        )
        self.sent, self.drawn = (Spinner(name=x, value=0, visible=False) for x in ("sent", "drawn"))
        ask = "requestAnimationFrame(() => { drawn.value = cb_obj.value })"
        self.sent.js_on_change("value", CustomJS(args={"drawn": self.drawn}, code=ask))
        on_change(self.drawn, "value", lambda: self.set_playing(self.is_playing))
        return [self.address, self.sent, self.drawn]


def _button(label: str, action: Callable[[], None], **options: Any) -> Button:
    button = Button(label=label, **options)
    button.on_click(lambda _: action())
    return button
