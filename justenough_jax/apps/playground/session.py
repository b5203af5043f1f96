"""One tab's network: its points, its training so far, and what there is to draw."""

import inspect
import pprint
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import network
from justenough_jax._support.errors import InputError
from justenough_jax.apps.playground import learning, points
from justenough_jax.apps.playground.choices import Setup
from justenough_jax.apps.playground.points import Points
from justenough_jax.data import toy
from justenough_jax.report.worked import Worked, worked

EDGE = 3.5
OUTPUT_SIDE = 64
UNIT_SIDE = 20
FEWEST_POINTS = 2


class Frame(NamedTuple):
    """`units` has a map of each input and hidden unit, by layer. `losses` are training and test."""

    params: network.Params
    units: list[np.ndarray]
    outputs: np.ndarray
    losses: np.ndarray


class Session:
    """A change of data or shape makes a new one. The rest of `setup` may change as it trains."""

    def __init__(self, setup: Setup, data: Points) -> None:
        self.setup, self.data, self.epochs = setup, data, 0
        self.cut = min(len(data.x), max(1, len(data.x) * setup.training // 100))
        self.x, self.t = learning.inputs(data.x, setup.features), data.targets
        self.sizes = len(setup.features), *setup.of_each_layer("units"), self.t.shape[1]
        self.state = learning.begin(setup.seed, self.sizes)
        self._spells: list[list] = []  # how many epochs each setting of the options ran for
        self._grids = [
            learning.inputs(_grid(side), setup.features) for side in (UNIT_SIDE, OUTPUT_SIDE)
        ]
        # Padded to one size, so that drawing another point compiles nothing.
        rows = np.arange(points.MOST_POINTS)
        padded = [np.pad(each, [(0, len(rows) - len(each)), (0, 0)]) for each in (self.x, self.t)]
        self._scored = (
            *padded,
            np.array([rows < self.cut, (rows >= self.cut) & (rows < len(self.x))], np.float32),
        )

    @property
    def options(self) -> dict[str, Any]:
        cost = self.setup.cost if self.data.names else "squared"
        return {"activation": self.setup.of_each_layer("activations"), "cost": cost}

    def advance(self) -> None:
        """One epoch."""
        self._require_points()
        setup = self.setup
        l1, l2 = (setup.strength * (setup.penalty == name) for name in ("l1", "l2"))
        options = self.options | {
            "batch": setup.batch,
            "rates": (setup.rate, l1, l2, setup.dropout),
        }
        self.state = learning.trained(self.state, self.x[: self.cut], self.t[: self.cut], **options)
        if not self._spells or self._spells[-1][1] != options:
            self._spells.append([0, options])
        self._spells[-1][0] += 1
        self.epochs += 1

    def frame(self) -> Frame:
        return jax.device_get(_frame(self.state.params, self._grids, *self._scored, **self.options))

    def nearest(self, x: float, y: float) -> int:
        """The training point that is closest to this place."""
        self._require_points()
        return int(np.hypot(*(self.data.x[: self.cut] - [[x, y]]).T).argmin())

    def worked(self, row: int) -> Worked:
        """A step of gradient descent on that point alone, which is shown and not taken."""
        return worked(self.state.params, self.x[row], self.t[row], self.setup.rate, **self.options)

    def script(self) -> str:
        """A program that repeats this training, and prints the same two losses."""
        setup, data = self.setup, self.data
        if setup.data in toy.CLASSES + toy.VALUES:
            shape = f"{setup.data!r}, {len(data.x)}, noise={setup.noise}, classes={setup.classes}"
            made = f"points, labels = toy.points(np.random.default_rng({setup.seed}), {shape})"
        else:
            arrays = {"points": data.x, "labels": data.labels}
            made = "\n".join(
                f"{x} = np.array({pprint.pformat(y.tolist(), compact=True)})"
                for x, y in arrays.items()
            )
        _, _, functions = inspect.getsource(learning).partition("\n\n")
        functions = functions.replace(
            "from justenough_jax.n", "from justenough_jax.data import toy\nfrom justenough_jax.n"
        )
        targets = f"np.eye({len(data.names)})[labels]" if data.names else "labels[:, None]"
        training = "".join(
            f"state = trained(state, x[:cut], t[:cut], {_arguments(options)}, epochs={count})\n"
            for count, options in self._spells
        )
        return (
            f'"""What the playground shows after {self.epochs:,} epochs."""\n\n'
            f"{functions}\n\n{made}\n"
            f"x, t = inputs(points, {setup.features}), np.float32({targets})\n"
            f"cut = {self.cut}  # the points before this train, and the rest test\n"
            f"state = begin({setup.seed}, {self.sizes})\n{training}"
            'for name, rows in (("training", slice(cut)), ("test", slice(cut, None))):\n'
            f"    loss = network.loss(state.params, x[rows], t[rows], {_arguments(self.options)})\n"
            '    print(f"{name} loss {loss:.4f}")\n'
        )

    def _require_points(self) -> None:
        if len(self.x) < FEWEST_POINTS:
            raise InputError("There are too few points. Draw some, or choose other data.")


def _arguments(options: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _grid(side: int) -> np.ndarray:
    """The centres of an image's pixels, row by row from the bottom."""
    axis = EDGE * ((2 * np.arange(side) + 1) / side - 1)
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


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
    maps: Any = [a.T.reshape(-1, UNIT_SIDE, UNIT_SIDE) for a in units]
    outputs = network.forward(params, grids[1], **options).reshape(OUTPUT_SIDE, OUTPUT_SIDE, -1)
    return Frame(params, maps, outputs, jnp.asarray(losses))  # type: ignore[arg-type]
