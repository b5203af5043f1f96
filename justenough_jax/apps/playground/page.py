"""One tab of the playground: what each control does."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from bokeh.document import Document
from bokeh.events import DoubleTap, Tap
from bokeh.models import CheckboxGroup, Column, Div, Row, Select

from justenough_jax._support.errors import InputError
from justenough_jax.apps.playground import browser, pictures, points, program, words
from justenough_jax.apps.playground.choices import from_address
from justenough_jax.apps.playground.controls import (
    Controls,
    button,
    heading,
    on_change,
    plain,
    warning,
    wrapping,
)
from justenough_jax.apps.playground.session import EDGE, Session
from justenough_jax.apps.playground.stepper import Stepper
from justenough_jax.apps.playground.upload import Upload
from justenough_jax.report.worked import Step

WHILE_TRAINING = {"rate", "batch", "cost", "penalty", "strength", "dropout"}  # may be changed
SHOW_TESTS, SHARP = 0, 1
POINTS_A_FRAME = 250  # so that a few points get several epochs
TOUCHING = 0.25  # nearer than this, a tap picks a point and does not draw one
INTRODUCTION = """<h1 style="margin:.4em 0 .2em">A network to play with</h1>
Press Play, and it learns by the backward pass that the lecture derives."""
NOTES = {
    "drawn": "Tap the picture to add a point. They all train, and the weights are kept.",
    "file": "Choose a table. It stays on this computer.",
}


class Page:
    """Slow work is done in a thread, with this tab's document locked, so other tabs go on."""

    def __init__(self, document: Document, device: jax.Device) -> None:
        self.document, self.device = document, device
        self.setup, fault = from_address(document.session_context.request.arguments)
        self.taps: list[points.Tap] = []
        self.cleared: list[points.Tap] = []
        self.waiting, self.is_queued, self.is_running = 0, False, False
        self.diagram, self.output = pictures.Diagram(), pictures.Output()
        self.losses, self.stepper = pictures.Losses(), Stepper(self.explain)
        self.controls, self.player = Controls(self.setup, self.change), browser.Player(self.play)
        self.upload = Upload(partial(self.later, self.restart, doing="Reading…"))
        self.program, self.address = browser.ProgramBox(), browser.address()
        self.busy, self.message, self.note = browser.notice(), warning("message"), plain("note")
        self.trouble, self.figures = warning("trouble"), browser.Readout()
        self.key = Div(name="key", disable_math=True, width=pictures.SIDE - 10)
        browser.prepare(document)
        document.add_root(self._layout())
        self.later(self.restart, fault)

    def later(self, action: Callable[..., Any], *arguments: Any, doing: str = "Compiling…") -> None:
        """Queue an action. If it is slow, or its input is at fault, the page says so."""

        async def guarded() -> None:
            try:
                await action(*arguments)
            except InputError as error:
                self.player.pause()
                self.message.text = str(error)
            finally:
                self.waiting -= 1
                self.busy.text = self.busy.text if self.waiting else ""

        self.waiting += 1
        self.busy.text = f"<b>{doing}</b>" if doing else self.busy.text
        self.document.add_next_tick_callback(guarded)

    async def computed(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.to_thread(jax.default_device(self.device)(function), *arguments)

    def change(self, **values: Any) -> None:
        """A value that is not allowed raises `InputError`."""
        before, self.setup = self.setup, self.setup.changed(**values)
        if self.setup != before:
            self.address.text, self.is_running = self.setup.query, False
            self.later(self.retune if values.keys() <= WHILE_TRAINING else self.restart)

    async def restart(self, fault: str = "") -> None:
        setup, self.message.text = self.setup, fault
        self.upload.panel.visible, self.drawing.visible = (
            setup.data == "file",
            setup.data == "drawn",
        )
        self.pen.options = [(str(i), f"class {i + 1}") for i in range(setup.classes)]
        self.pen.value = str(min(int(self.pen.value), setup.classes - 1))
        if setup.data == "file":  # the old points must not stand in for those that were asked for
            data = await self.upload.points(self.computed, setup.seed) or points.drawn([], setup)
        else:
            data = (
                points.drawn(self.taps, setup) if setup.data in NOTES else points.simulated(setup)
            )
        self.session, self.is_running = await self.computed(Session, setup, data), False
        self.note.text = data.note or NOTES.get(setup.data, "")
        self.key.text = words.key(data) if len(data.x) or setup.data == "drawn" else ""
        self.controls.show(setup, self.session)
        self.diagram.lay_out(self.session)
        self.output.lay_out(self.session)
        await self.draw()

    async def retune(self) -> None:
        self.session.setup, self.message.text = self.setup, ""
        await self.draw()

    def play(self) -> None:
        if self.player.wants_a_frame and not self.is_queued:
            self.is_queued = True
            self.program.close()
            self.later(self.next_frame, doing="" if self.is_running else "Compiling…")

    async def next_frame(self) -> None:
        self.is_queued = False
        if self.player.wants_a_frame:
            await self.advance(max(1, POINTS_A_FRAME // max(10, self.session.cut)))
            self.player.sent.value += 1
            self.busy.text = ""
            self.play()

    async def advance(self, epochs: int = 1) -> None:
        for _ in range(epochs):
            await self.computed(self.session.advance)
        self.is_running = True
        await self.draw()

    async def draw(self) -> None:
        session, frame = self.session, await self.computed(self.session.frame)
        self.stepper.close()
        self.diagram.show(frame, not session.data.names)
        self.output.show(frame, session.data, SHARP in self.views.active)
        self.losses.show(frame, session)
        self.figures.say(words.figures(session, frame), lay_out=not self.player.playing.active)
        self.trouble.text = words.trouble(session, self.losses.watched)
        if not np.isfinite(frame.losses[0]):
            self.player.pause()
        if self.program.panel.visible:
            await self.export()

    async def export(self) -> None:
        self.program.show(program.script(self.session))

    async def tap(self, x: float, y: float) -> None:
        if max(abs(x), abs(y)) > EDGE:  # on an axis
            return
        is_drawing = self.setup.data == "drawn"
        reach = TOUCHING if is_drawing else np.inf
        row = self.session.nearest(x, y, SHOW_TESTS in self.views.active, reach)
        if row is not None:
            self.player.pause()
            one = await self.computed(self.session.worked, row)
            self.stepper.open(one.steps, words.point(self.session, row, one))
            self.output.pick(self.session.data.x[[row]])
        elif is_drawing:
            if len(self.taps) == points.MOST_POINTS:
                raise InputError(f"The page takes up to {points.MOST_POINTS:,} points.")
            await self.redraw([*self.taps, (x, y, int(self.pen.value))])

    async def redraw(self, taps: list[points.Tap]) -> None:
        """The training goes on from where it was, with these points."""
        self.player.pause()
        self.taps, self.message.text, self.is_running = taps, "", False
        self.session.use(points.drawn(taps, self.session.setup))
        self.output.lay_out(self.session)
        await self.draw()

    async def undo(self) -> None:
        await self.redraw(self.taps[:-1] if self.taps else self.cleared)
        self.cleared = []

    async def clear(self) -> None:
        self.cleared = self.taps or self.cleared
        await self.redraw([])

    def explain(self, step: Step | None) -> None:
        self.diagram.annotate(step)
        if step is None:
            self.output.pick(np.empty((0, 2)))

    def _button(self, label: str, action: Callable[[], Any]) -> Any:
        def pressed() -> None:
            self.player.pause()
            self.later(action)

        return button(label, pressed)

    def _layout(self) -> Column:
        menus, controls = self.controls.menus, self.controls
        actions: dict = {"Step": self.advance, "Reset": self.restart, "Python": self.export}
        buttons = [self.player.button, *map(self._button, actions, actions.values())]
        key = Div(text=words.key_to_the_network(), disable_math=True, sizing_mode="stretch_width")
        network = Column(
            self.diagram.plot,
            key,
            self.stepper.panel,
            sizing_mode="stretch_width",
            styles={"flex": "1 1 340px", "min-width": "0"},
        )
        return Column(
            Div(text=INTRODUCTION, disable_math=True, sizing_mode="stretch_width"),
            wrapping(*buttons, menus["data"], menus["rate"], menus["layers"], self.busy),
            self.upload.panel,
            self.message,
            self.note,
            self.program.panel,
            wrapping(self._output(), network, align="start"),
            heading("The network"),
            controls.features,
            controls.refusals["features"],
            wrapping(*controls.layers),
            heading("The training"),
            wrapping(*map(menus.get, ("cost", "batch", "penalty", "strength", "dropout"))),
            heading("The data"),
            wrapping(*map(menus.get, ("classes", "noise", "training")), controls.seed),
            controls.refusals["seed"],
            self.address,
            self.figures.unseen,
            *self.player.unseen,
            sizing_mode="stretch_width",
            styles={
                "max-width": "1100px",
                "margin": "0 auto",
                "padding": "0 8px 2em",
                "font-size": "14px",
            },
        )

    def _output(self) -> Column:
        """The large picture, with what draws on it and how the training goes."""
        for kind in (Tap, DoubleTap):  # a tap soon after another counts as double, wherever it is
            self.output.plot.on_event(kind, lambda event: self.later(self.tap, event.x, event.y))
        self.pen = Select(title="Draw", value="0", options=["0"])
        erasers = self._button("Undo", self.undo), self._button("Clear", self.clear)
        self.drawing: Row = wrapping(self.pen, *erasers, visible=False)
        labels = ["Show test points, ringed in black", "Sharp boundary"]
        self.views = CheckboxGroup(name="views", labels=labels)
        on_change(self.views, "active", self._viewed)
        parts = self.figures.shown, self.trouble, self.key, self.views, self.losses.plot
        return Column(self.drawing, self.output.plot, *parts, width=pictures.SIDE)

    def _viewed(self) -> None:
        self.output.test_points.visible = SHOW_TESTS in self.views.active
        self.later(self.draw)
