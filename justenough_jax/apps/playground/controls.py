"""A control for each setting, and the page's layout."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bokeh.models import Button, CheckboxGroup, Column, Div, Row, Select, TextInput

from justenough_jax._support.errors import InputError
from justenough_jax.apps.playground.choices import FEATURES, MOST_LAYERS, OF_ONE_INPUT, Setup
from justenough_jax.apps.playground.session import Session

LADDERS = {  # what a number's menu offers, beside any value from the address
    "noise": (0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.8),
    "training": range(10, 100, 10),
    "rate": (0.0001, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10),
    "batch": (1, 2, 5, 10, 20, 30, 100, 1000),
    "strength": (0, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1),
    "dropout": (0, 0.1, 0.2, 0.3, 0.5),
}
LABELS = {
    "xor": "XOR",
    "gaussian": "Gaussian",
    "plane": "plane (regression)",
    "hills": "hills (regression)",
    "drawn": "draw your own",
    "file": "your own file",
    "xe": "softmax and XE",
    "tse": "sigmoid and TSE",
    "l1": "L1",
    "l2": "L2",
}
FOLDING = ".bk-input-group.bk-inline { flex-wrap: wrap; gap: 8px 14px; }"


class Controls:
    """`changed(name=value)` is called with the text of each change, and may refuse it."""

    def __init__(self, setup: Setup, changed: Callable[..., None]) -> None:
        self._changed, self._seed, self._features = changed, setup.seed, setup.features
        self._usable, self._is_showing = tuple(FEATURES), False
        names = setup.declared().keys() - {"seed", "full", "features", "units", "activations"}
        self.menus = {name: _menu(name, getattr(setup, name)) for name in names}
        for name, menu in self.menus.items():
            on_change(menu, "value", partial(self._chosen, name))
        self._costs = self.menus["cost"].options
        self.seed = TextInput(name="seed", title="Seed", width=100)
        self.features = CheckboxGroup(name="features", inline=True, stylesheets=[FOLDING])
        self.refusals = {name: warning(f"{name} refused") for name in ("seed", "features")}
        self._restore()
        on_change(self.seed, "value", lambda: self._try("seed", self.seed.value))
        on_change(self.features, "active", lambda: self._try("features", self._ticked()))
        each = {name: self._for_each_layer(name, setup) for name in ("units", "activations")}
        self.layers = [Column(*pair) for pair in zip(*each.values(), strict=True)]

    def show(self, setup: Setup, session: Session) -> None:
        """Hide or disable what does not apply."""
        is_regression = not session.data.names
        for i, layer in enumerate(self.layers):
            layer.visible = i < setup.layers
        costs = [(setup.cost, "squared error")] if is_regression else self._costs
        self.menus["cost"].update(disabled=is_regression, options=costs)
        self.menus["classes"].disabled = is_regression or setup.data == "file"
        self.menus["noise"].disabled = setup.data in ("drawn", "file")
        self.menus["training"].visible = setup.data != "drawn"
        self._usable = OF_ONE_INPUT if session.data.one_input else tuple(FEATURES)
        self._seed, self._features = setup.seed, session.features
        self._restore()

    def _try(self, name: str, value: Any) -> None:
        """A value that is refused gives way to the one in use."""
        if self._is_showing:
            return
        try:
            self._changed(**{name: value})
            self.refusals[name].text = ""
        except InputError as error:
            self.refusals[
                name
            ].text = f"{str(error)[:1].upper()}{str(error)[1:]} Nothing has changed."
            self._restore()

    def _restore(self) -> None:
        self._is_showing = True
        self.seed.value = str(self._seed)
        active = [i for i, name in enumerate(self._usable) if name in self._features]
        self.features.update(labels=[FEATURES[name] for name in self._usable], active=active)
        self._is_showing = False

    def _ticked(self) -> tuple[str, ...]:
        return tuple(name for i, name in enumerate(self._usable) if i in self.features.active)

    def _chosen(self, name: str) -> None:
        self._changed(**{name: self.menus[name].value})

    def _for_each_layer(self, name: str, setup: Setup) -> list[Select]:
        menus = [_menu(name, value) for value in setup.of_each_layer(name, MOST_LAYERS)]
        for i, menu in enumerate(menus, 1):
            menu.update(title=f"{menu.title} {i}", name=f"{name}{i}")
            on_change(menu, "value", lambda: self._changed(**{name: tuple(x.value for x in menus)}))
        return menus


def on_change(model: Any, attribute: str, action: Callable[[], None]) -> None:
    model.on_change(attribute, lambda attr, old, new: action())


def wrapping(*parts: Any, **options: Any) -> Row:
    """A row that folds on a narrow screen."""
    styles = {"flex-wrap": "wrap", "align-items": options.pop("align", "end")}
    return Row(*parts, sizing_mode="stretch_width", styles=styles, **options)


def heading(text: str) -> Div:
    return Div(text=f"<h2 style='margin:.7em 0 0;font-size:1.15em'>{text}</h2>", disable_math=True)


def plain(name: str, **styles: str) -> Div:
    """For text that may be a user's, and so must stay text."""
    styles = {"white-space": "pre-wrap", "overflow-wrap": "anywhere", **styles}
    return Div(
        name=name,
        render_as_text=True,
        margin=(0, 5),
        disable_math=True,
        sizing_mode="stretch_width",
        styles=styles,
    )


def warning(name: str) -> Div:
    return plain(name, color="#b42318", **{"font-weight": "600"})


def button(label: str, action: Callable[[], None]) -> Button:
    made = Button(label=label)
    made.on_click(lambda _: action())
    return made


def _menu(name: str, value: Any) -> Select:
    declared = Setup.declared()[name]
    whole = range(int(declared.low), int(declared.high) + 1) if not declared.choices else ()
    numbers = (
        sorted({*map(declared.kind, LADDERS.get(name, whole)), value})
        if not declared.choices
        else ()
    )
    options = [
        (str(x), LABELS.get(x, x) if declared.choices else f"{x:g}")
        for x in declared.choices or numbers
    ]
    return Select(
        name=name, title=declared.meaning, value=str(value), options=options, min_width=76
    )
