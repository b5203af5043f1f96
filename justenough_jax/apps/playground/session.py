"""One tab's network: its points, its training so far, and what there is to draw."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import network
from justenough_jax._support.errors import InputError
from justenough_jax.apps.playground import learning, points
from justenough_jax.apps.playground.choices import OF_ONE_INPUT, Setup
from justenough_jax.apps.playground.points import Points
from justenough_jax.report.worked import Worked, worked

EDGE = 3.5
OUTPUT_SIDE = 64
UNIT_SIDE = 20
FEWEST_POINTS = 2


class Frame(NamedTuple):
    """`units` has a map of each input and hidden unit, by layer. The rest are training and test."""

    params: network.Params
    units: list[np.ndarray]
    outputs: np.ndarray
    losses: np.ndarray
    accuracies: np.ndarray


class Spell(NamedTuple):
    """So many epochs, with one set of points and of options."""

    data: Points
    options: dict[str, Any]
    epochs: int = 0


class Session:
    """A new shape or kind of data makes a new one. The rest of `setup` may change as it trains."""

    def __init__(self, setup: Setup, data: Points) -> None:
        self.setup, self.epochs = setup, 0
        usable = tuple(x for x in setup.features if x in OF_ONE_INPUT or not data.one_input)
        self.features = usable or ("x",)
        self.use(data)
        self.sizes = len(self.features), *setup.of_each_layer("units"), self.t.shape[1]
        self.state = learning.begin(setup.seed, self.sizes)
        self.spells: list[Spell] = []
        self._grids = [learning.inputs(_grid(x), self.features) for x in (UNIT_SIDE, OUTPUT_SIDE)]

    def use(self, data: Points) -> None:
        """Go on with these points. Those before the `cut` train, and drawn ones all do."""
        self.data, self.x, self.t = data, learning.inputs(data.x, self.features), data.targets
        share = 100 if self.setup.data == "drawn" else self.setup.training
        self.cut = min(len(data.x), max(1, len(data.x) * share // 100))
        # Padded to one size, so that drawing another point compiles nothing.
        rows = np.arange(points.MOST_POINTS)
        padded = [np.pad(each, [(0, len(rows) - len(each)), (0, 0)]) for each in (self.x, self.t)]
        parts = [rows < self.cut, (rows >= self.cut) & (rows < len(self.x))]
        self._scored = *padded, np.array(parts, np.float32)

    @property
    def options(self) -> dict[str, Any]:
        cost = self.setup.cost if self.data.names else "squared"
        return {"activation": self.setup.of_each_layer("activations"), "cost": cost}

    def advance(self) -> None:
        """One epoch."""
        if len(self.x) < FEWEST_POINTS:
            remedy = "Draw some" if self.setup.data == "drawn" else "Choose a table"
            raise InputError(f"There are too few points. {remedy}, or choose other data.")
        setup = self.setup
        l1, l2 = (setup.strength * (setup.penalty == name) for name in ("l1", "l2"))
        rates = setup.rate, l1, l2, setup.dropout
        options = self.options | {"batch": setup.batch, "rates": rates}
        self.state = learning.trained(self.state, self.x[: self.cut], self.t[: self.cut], **options)
        last = self.spells[-1] if self.spells else None
        if not last or last.data is not self.data or last.options != options:
            self.spells.append(Spell(self.data, options))
        self.spells[-1] = self.spells[-1]._replace(epochs=self.spells[-1].epochs + 1)
        self.epochs += 1

    def frame(self) -> Frame:
        return jax.device_get(_frame(self.state.params, self._grids, *self._scored, **self.options))

    def nearest(self, x: float, y: float, with_tests: bool, within: float) -> int | None:
        """The point that is closest to this place, if there is one within that distance."""
        shown = self.data.x if with_tests else self.data.x[: self.cut]
        distances = np.hypot(*(shown - [[x, y]]).T)
        return int(distances.argmin()) if (distances < within).any() else None

    def worked(self, row: int) -> Worked:
        """A step of gradient descent on that point alone, which is shown and not taken."""
        return worked(self.state.params, self.x[row], self.t[row], self.setup.rate, **self.options)


def pixels(side: int) -> np.ndarray:
    """Their centres, along one side of an image."""
    return EDGE * ((2 * np.arange(side) + 1) / side - 1)


def _grid(side: int) -> np.ndarray:
    """Row by row from the bottom."""
    return np.stack(np.meshgrid(pixels(side), pixels(side)), axis=-1).reshape(-1, 2)


@partial(jax.jit, static_argnames=("activation", "cost"))
def _frame(
    params: network.Params,
    grids: list[Array],
    x: Array,
    t: Array,
    parts: Array,
    activation: tuple[str, ...],
    cost: str,
) -> Frame:
    options: dict[str, Any] = {"activation": activation, "cost": cost}
    units = network.forward_pass(params, grids[0], activation=activation).a
    losses = jax.vmap(lambda rows: network.loss(params, x, t, row_weights=rows, **options))(parts)
    is_right = network.logits(params, x, activation=activation).argmax(axis=1) == t.argmax(axis=1)
    accuracies = (parts * is_right[None]).sum(axis=1) / parts.sum(axis=1)
    maps: Any = [a.T.reshape(-1, UNIT_SIDE, UNIT_SIDE) for a in units]
    outputs = network.forward(params, grids[1], **options).reshape(OUTPUT_SIDE, OUTPUT_SIDE, -1)
    return Frame(params, maps, outputs, jnp.asarray(losses), accuracies)  # type: ignore[arg-type]
