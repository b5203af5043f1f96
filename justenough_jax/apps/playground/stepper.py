"""The backward pass for one point, a step at a time, as the report shows it."""

from collections.abc import Callable
from functools import partial

from bokeh.models import Column, Div

from justenough_jax.apps.playground.controls import button, plain, wrapping
from justenough_jax.report import page
from justenough_jax.report.worked import Step

HINT = "<b>To see backprop</b>, tap a point in the large picture."
# A reversed column starts scrolled to its end, so the newest step is in view.
SCROLLING = """.bk-clearfix { display: flex !important; flex-direction: column-reverse; width: 100%;
  overflow-y: auto; max-height: 36em; border-block: 1px solid #9ca3af; }
@media print { .bk-clearfix { max-height: none; } }"""


class Stepper:
    """`moved(step)` is called with the newest step on show, or with None."""

    def __init__(self, moved: Callable[[Step | None], None]) -> None:
        self._moved, self._shown = moved, 0
        self._steps: list[Step] = []
        self._point, self._place = plain("point"), plain("place")
        self._listing = Div(
            name="steps", disable_math=True, sizing_mode="stretch_width", stylesheets=[SCROLLING]
        )
        moves = {"Back": -1, "Next": 1, "All": 1000}
        buttons = wrapping(*(button(label, partial(self._move, by)) for label, by in moves.items()))
        parts = self._point, buttons, self._place, self._listing
        self._pass = Column(*parts, visible=False, sizing_mode="stretch_width")
        self.panel = Column(Div(text=HINT), self._pass, sizing_mode="stretch_width")

    def open(self, steps: list[Step], point: str) -> None:
        self._steps, self._shown, self._point.text, self._pass.visible = steps, 0, point, True
        self._move(1)

    def close(self) -> None:
        if self._steps:
            self._steps, self._pass.visible = [], False
            self._moved(None)

    def _move(self, by: int) -> None:
        if self._steps:
            self._shown = max(1, min(self._shown + by, len(self._steps)))
            shown = [step.as_text() for step in self._steps[: self._shown]]
            self._listing.text = page.render("report", "steps.html", steps=shown)
            self._place.text = f"Step {self._shown} of {len(self._steps)}"
            self._moved(self._steps[self._shown - 1])
