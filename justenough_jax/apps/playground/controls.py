"""A control for each setting, and the page's layout."""

from collections.abc import Callable
from functools import partial
from typing import Any

from bokeh.models import CheckboxButtonGroup, Column, Div, Row, Select, Spinner

from justenough_jax.apps.playground.choices import FEATURES, MOST_LAYERS, Setup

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


class Controls:
    """`changed(name=value)` is called with the text of each change."""

    def __init__(self, setup: Setup, changed: Callable[..., None]) -> None:
        self._changed = changed
        names = setup.declared().keys() - {"seed", "full", "features", "units", "activations"}
        self.menus = {name: _menu(name, getattr(setup, name)) for name in names}
        for name, menu in self.menus.items():
            on_change(menu, "value", partial(self._chosen, name))
        self.seed = Spinner(name="seed", title="Seed", value=setup.seed, low=0, step=1, width=80)
        on_change(self.seed, "value", lambda: changed(seed=str(self.seed.value)))
        active = [i for i, name in enumerate(FEATURES) if name in setup.features]
        self.features = CheckboxButtonGroup(
            name="features",
            labels=list(FEATURES.values()),
            active=active,
            stylesheets=[".bk-btn { padding: 6px 7px; }"],
        )
        on_change(
            self.features,
            "active",
            lambda: changed(
                features=tuple(x for i, x in enumerate(FEATURES) if i in self.features.active)
            ),
        )
        each = {name: self._for_each_layer(name, setup) for name in ("units", "activations")}
        self.layers = [Column(*pair) for pair in zip(*each.values(), strict=True)]

    def show(self, setup: Setup, is_regression: bool) -> None:
        """Hide or disable what does not apply."""
        for i, layer in enumerate(self.layers):
            layer.visible = i < setup.layers
        self.menus["cost"].disabled = is_regression
        self.menus["classes"].disabled = is_regression or setup.data == "file"
        self.menus["noise"].disabled = setup.data in ("drawn", "file")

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
