"""Checks of values, made on the host.

Compiled code cannot raise, and an index out of range there is clamped, wrapped or dropped. So
public functions check what they are given before it reaches the device. Inside `jit`, `vmap` or
`grad` the values are not known yet, and checking them falls to whoever made the outer call.
"""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from justenough_jax.errors import InputError

T = TypeVar("T")


def is_known(*values: Any) -> bool:
    """Whether the values can be read now, rather than being traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def whole_number(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    """`value` as an int from `low` to `high`. A float such as 1e6 is accepted."""
    number: Any = np.asarray(value).item() if is_known(value) and np.ndim(value) == 0 else None
    if not isinstance(number, int | float) or number % 1 or not low <= number <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value}.")
    return int(number)


def within(name: str, values: Any, low: float, high: float = np.inf) -> None:
    """Refuse NaN, and anything outside the closed interval."""
    if is_known(values):
        known = np.asarray(values, dtype=float)
        outside = known[~((known >= low) & (known <= high))]
        if outside.size:
            allowed = f"at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
            raise InputError(f"{name} must be {allowed}, not {outside[0]:g}.")


def finite(name: str, values: Any) -> None:
    """Refuse NaN and infinity."""
    if is_known(values) and not _is_finite(np.asarray(values)):
        raise InputError(f"{name} must not hold NaN or infinity.")


def labels(values: Any, classes: int) -> None:
    """Refuse anything but the integers from 0 to `classes` − 1."""
    if is_known(values):
        known = np.asarray(values)
        if known.size and known.dtype.kind not in "biu":
            raise InputError(f"Labels must be integers, not {known.dtype}.")
        within(f"With {classes} classes, a label", known, 0, classes - 1)


def choice(kind: str, name: str, options: Mapping[str, T]) -> T:
    """The option with this name."""
    if name not in options:
        raise InputError(f"There is no {kind} called {name!r}. Choose from: {', '.join(options)}.")
    return options[name]


def _is_finite(x: np.ndarray) -> bool:
    """The extremes tell, and finding them needs no array of answers."""
    return x.dtype.kind in "biu" or bool(np.isfinite([x.min(initial=0), x.max(initial=0)]).all())
