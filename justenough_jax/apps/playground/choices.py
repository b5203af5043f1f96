"""Everything that can be set on the page, which is also what its address holds."""

import dataclasses
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from justenough_jax._support.errors import InputError
from justenough_jax.data import toy
from justenough_jax.network import ACTIVATIONS
from justenough_jax.report.settings import Settings, as_typed, setting

FEATURES = {
    "x": "x₁",
    "y": "x₂",
    "xx": "x₁²",
    "yy": "x₂²",
    "xy": "x₁x₂",
    "sinx": "sin x₁",
    "siny": "sin x₂",
}
OF_ONE_INPUT = "x", "xx", "sinx"
MOST_LAYERS = 6
MOST_UNITS = 8
MOST_CLASSES = 6


@dataclasses.dataclass(frozen=True)
class Setup(Settings):
    """Each meaning is its control's label. Layers past the end of a list repeat its last entry."""

    data: str = setting("circle", "Data", choices=(*toy.CLASSES, *toy.VALUES, "drawn", "file"))
    classes: int = setting(2, "Classes", 2, MOST_CLASSES)
    noise: float = setting(0.1, "Noise", 0, 2)
    training: int = setting(50, "Training share, %", 10, 90)
    features: tuple[str, ...] = setting(("x", "y"), "Inputs", choices=FEATURES)
    layers: int = setting(2, "Hidden layers", 0, MOST_LAYERS)
    units: tuple[int, ...] = setting((4, 2), "Units", 1, MOST_UNITS)
    activations: tuple[str, ...] = setting(("tanh",), "Activation", choices=ACTIVATIONS)
    cost: str = setting("xe", "Cost", choices=("xe", "tse"))
    rate: float = setting(0.03, "Learning rate α", 0, 100)
    batch: int = setting(10, "Batch size", 1, 1000)
    penalty: str = setting("l2", "Regularisation", choices=("l1", "l2"))
    strength: float = setting(0.0, "Its strength", 0, 100)
    dropout: float = setting(0.0, "Dropout", 0, 0.9)

    def of_each_layer(self, name: str, count: int | None = None) -> tuple:
        """The units or the activations of the hidden layers."""
        given = getattr(self, name)
        return (given + given[-1:] * MOST_LAYERS)[: self.layers if count is None else count]

    @property
    def query(self) -> str:
        """What differs from the defaults, as the end of an address."""
        changed = {x: as_typed(y) for x, y in vars(self).items() if y != self.declared()[x].default}
        return "?" + urlencode(changed, safe=",")

    def changed(self, **values: Any) -> "Setup":
        """A value that is not allowed raises `InputError`."""
        if not values.get("features", True):
            raise InputError("The network needs at least one input.")
        return dataclasses.replace(self, **values)


def from_address(query: Mapping[str, list[bytes]]) -> tuple[Setup, str]:
    """The setup that an address asks for, as far as it is sound, and what was wrong with it."""
    setup, faults = Setup(), []
    for name, values in query.items():
        try:
            if name not in setup.declared():
                raise InputError(f"There is no setting {name[:40]!r}.")
            setup = setup.changed(**{name: values[-1].decode(errors="replace")[:200]})
        except InputError as error:
            faults.append(str(error))
    return setup, " ".join(["Part of the address was ignored.", *faults[:3]]) if faults else ""
