"""The parts of the page that act in the browser, and so answer while the server is busy."""

from collections.abc import Callable

from bokeh.document import Document
from bokeh.models import Button, Checkbox, Column, CustomJS, Div, Spinner, TextAreaInput, TextInput

from justenough_jax.apps.playground.controls import button, on_change, plain, wrapping

FRAMES_AHEAD = 2
TEMPLATE = """{% block preamble %}
<meta name="viewport" content="width=device-width, initial-scale=1">
{% endblock %}
{% block contents %}
<p id="lost" role="alert" hidden style="position: sticky; top: 0; z-index: 9; margin: 0;
  padding: 1em; background: #fff3c4; font: 15px/1.5 system-ui, sans-serif">
This page has lost its server. If that has stopped, start it again as you did before. Then
<a href="">reload the page</a>. The settings are kept, but not the training or your own points.</p>
<main>{{ super() }}</main>
{% endblock %}"""
LOST = """document.getElementById("lost").hidden = false
Object.assign(document.querySelector("main"), {inert: true, style: "opacity: .5"})"""
# Bokeh would answer a new label with a new element, and lose the keyboard's focus.
RELABEL = "Bokeh.index.find_one(play).button_el.textContent = cb_obj.active ? 'Pause' : 'Play'"
REWRITE = """const text = Bokeh.index.find_one(shown)?.shadow_el.querySelector(".bk-clearfix")
if (text) text.textContent = cb_obj.value"""
COPY = """navigator.clipboard.writeText(box.value).then(
  () => { said.text = "Copied." }, () => { said.text = "Select the text, and copy it." })"""
DOWNLOAD = """const href = URL.createObjectURL(new Blob([box.value], {type: "text/x-python"}))
Object.assign(document.createElement("a"), {href, download: "my_playground.py"}).click()"""
AFTER_A_MOMENT = "@keyframes wait { from, to { opacity: 0 } } b { animation: wait .3s }"


def prepare(document: Document) -> None:
    """A session dies with its server, so there is nothing to reconnect to."""
    document.title, document.template = "justenough playground", TEMPLATE
    document.config.update(reconnect_session=False, notify_connection_status=False)
    document.js_on_event("connection_lost", CustomJS(code=LOST))


class Player:
    """The Play button. `wanted()` is called whenever the browser may be ready for a frame."""

    def __init__(self, wanted: Callable[[], None]) -> None:
        self.button = Button(label="Play", button_type="primary", width=70)
        self.playing = playing = Checkbox(visible=False)
        self.button.js_on_click(CustomJS(args={"on": playing}, code="on.active = !on.active"))
        playing.js_on_change("active", CustomJS(args={"play": self.button}, code=RELABEL))
        self.sent, self._drawn = (
            Spinner(name=x, value=0, visible=False) for x in ("sent", "drawn")
        )
        ask = "requestAnimationFrame(() => { drawn.value = cb_obj.value })"
        self.sent.js_on_change("value", CustomJS(args={"drawn": self._drawn}, code=ask))
        on_change(playing, "active", wanted)
        on_change(self._drawn, "value", wanted)
        self.unseen = [playing, self.sent, self._drawn]

    @property
    def wants_a_frame(self) -> bool:
        """The next frame is made while the browser draws this one, and never further ahead."""
        return self.playing.active and self.sent.value - self._drawn.value < FRAMES_AHEAD

    def pause(self) -> None:
        self.playing.active = False


class Readout:
    """Text that changes at every frame, which Bokeh's own way would lay out the page for."""

    def __init__(self) -> None:
        self.shown, self.unseen = plain("readout"), TextInput(name="figures", visible=False)
        self.unseen.js_on_change("value", CustomJS(args={"shown": self.shown}, code=REWRITE))

    def say(self, text: str, lay_out: bool) -> None:
        self.unseen.value, self.shown.text = text, text if lay_out else self.shown.text


class ProgramBox:
    """The Python that repeats the training."""

    def __init__(self) -> None:
        self._box = TextAreaInput(
            name="python",
            title="This program repeats the training",
            rows=18,
            sizing_mode="stretch_width",
            max_length=10**7,
            stylesheets=["textarea { font-family: monospace; white-space: pre; }"],
        )
        self._said = plain("copied")
        buttons = [Button(label="Copy"), Button(label="Download")]
        for each, code in zip(buttons, (COPY, DOWNLOAD), strict=True):
            each.js_on_click(CustomJS(args={"box": self._box, "said": self._said}, code=code))
        parts = wrapping(*buttons, button("Close", self.close)), self._said, self._box
        self.panel = Column(*parts, sizing_mode="stretch_width", visible=False)

    def show(self, program: str) -> None:
        self._box.value, self._said.text, self.panel.visible = program, "", True

    def close(self) -> None:
        self.panel.visible = False


def address() -> Div:
    """Unseen. Its text becomes the end of the page's address."""
    unseen = Div(visible=False, render_as_text=True, disable_math=True)
    unseen.js_on_change("text", CustomJS(code="history.replaceState(null, '', cb_obj.text)"))
    return unseen


def notice() -> Div:
    """For bold text that says what is going on. What is soon over is never seen."""
    return Div(name="busy", width=130, height=26, disable_math=True, stylesheets=[AFTER_A_MOMENT])
