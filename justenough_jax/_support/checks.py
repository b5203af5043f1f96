"""Checks of values: an error on the host, and NaN in a trace.

Compiled code cannot raise, and an index out of range there is clamped, wrapped or dropped. So a
check raises if it can read the values. Inside `jit`, `vmap` or `grad` it cannot, and gives a factor
for each value, 1 if it is valid and NaN if not, by which the caller multiplies its result.
"""

from collections.abc import Callable, Mapping
from functools import partial, wraps
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np

from justenough_jax._support.errors import InputError

T = TypeVar("T")
F = TypeVar("F", bound=Callable)
Validity = Any  # an array of the values' shape: 1 where they are valid, and NaN where not


def is_known(*values: Any) -> bool:
    """Whether the values can be read now, rather than being traced."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def is_key(x: Any) -> bool:
    """Whether it is an array of random keys, or the type of one."""
    return jax.dtypes.issubdtype(getattr(x, "dtype", float), jax.dtypes.prng_key)


def before(check: Callable[..., Any], each: Callable = lambda given: given) -> Callable[[F], F]:
    """A decorator for a compiled function. `check` sees its arguments while they are known, and
    then `each` is applied to them."""

    def decorate(compiled: F) -> F:
        @wraps(compiled, updated=())
        def checked(*args: Any, **options: Any) -> Any:
            check(*args, **options)
            return checked.__wrapped__(*map(each, args), **{k: each(v) for k, v in options.items()})

        return cast(F, checked)

    return decorate


def dense(values: Any) -> None:
    """Refuse a sparse matrix, which NumPy would read one entry at a time."""
    if hasattr(values, "todense"):
        raise InputError(
            "This function takes dense arrays. Call .todense(), or give a SciPy sparse matrix to "
            "one of the classes in justenough_jax.estimators."
        )


def array(values: Any) -> Any:
    """NumPy's array if the values are known, so that what is worked out from them is known too."""
    dense(values)
    return np.asarray(values) if is_known(values) else jnp.asarray(values)


def in_place(values: Any) -> Any:
    """`array`, but one of JAX's stays on its device."""
    return values if isinstance(values, jax.Array) else array(values)


def require(holds: Any, message: str) -> Validity:
    """Refuse with this message unless the condition holds everywhere."""
    if not is_known(holds):
        return jnp.where(holds, 1.0, jnp.nan)
    if not np.all(holds):
        raise InputError(message)
    return holds


def none(is_bad: Callable[[Any], Any], values: Any, message: str) -> Validity:
    """Refuse if any of many values is bad. Of a JAX array, only the answer leaves its device."""
    if isinstance(values, jax.Array) and is_known(values):
        with jax.core.eval_context():
            return require(~jax.device_get(_any(is_bad, values)), message)
    if not is_known(values):
        return require(~is_bad(values).any(), message)
    parts = np.array_split(values, 1 + values.size // 2**18)  # which stay in the cache
    return require(not any(is_bad(part).any() for part in parts), message)


def is_infinite(values: Any) -> Any:
    """Where the values are ±∞, for NumPy or JAX."""
    return abs(values) == np.inf


@partial(jax.jit, static_argnums=0)
def _any(is_bad: Callable[[Any], Any], values: Any) -> Any:
    return is_bad(values).any()


def masked(valid: Validity, values: Any) -> Any:
    """`valid * values`, for values made from Booleans: XLA would turn NaN × False into 0."""
    return jnp.where(valid == 1, values, jnp.nan)


def whole_number(name: str, value: Any, low: int = 1, high: int = 2**31 - 1) -> int:
    """`value` as an int from `low` to `high`. A float such as 1e6 is accepted."""
    if type(value) is int and low <= value <= high:
        return value
    number: Any = np.asarray(value).item() if is_known(value) and np.ndim(value) == 0 else None
    if not isinstance(number, int | float) or number % 1 or not low <= number <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value}.")
    return int(number)


def within(name: str, values: Any, low: float, high: float = np.inf) -> Validity:
    """Refuse NaN, and anything outside the closed interval."""
    if type(values) in (int, float) and low <= values <= high:
        return np.True_
    values = array(values).astype(float)
    inside = (values >= low) & (values <= high)
    allowed = f"at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
    culprit = f", not {values[~inside][0]:g}" if is_known(values) and not inside.all() else ""
    return require(inside, f"{name} must be {allowed}{culprit}.")


def finite(name: str, values: Any) -> Validity:
    """Refuse NaN and infinity anywhere. The extremes tell, and need no array of answers."""
    low, high = extremes(values)
    return require((low > -np.inf) & (high < np.inf), f"{name} must not hold NaN or infinity.")


def extremes(values: Any) -> tuple[Any, Any]:
    """The least and the greatest, counting a 0. Of a JAX array, only those leave its device."""
    if isinstance(values, jax.Array) and is_known(values):
        with jax.core.eval_context():
            return jax.device_get(_extremes_on_device(values))
    return _extremes(array(values))


def _extremes(values: Any) -> tuple[Any, Any]:
    return values.min(initial=0), values.max(initial=0)


_extremes_on_device = jax.jit(_extremes)


def is_whole(values: Any) -> bool:
    """Whether these are integers or Booleans by their type, as class numbers are."""
    return (values if hasattr(values, "dtype") else array(values)).dtype.kind in "biu"


def labels(values: Any, classes: int) -> Validity:
    """Refuse anything but the integers from 0 to `classes` − 1."""
    values = array(values)
    if values.size and not is_whole(values):
        raise InputError(f"Labels must be integers, not {values.dtype}.")
    return within(f"With {classes} classes, a label", values, 0, classes - 1)


def weights(values: np.ndarray) -> None:
    """Refuse weights that are no distribution, however they are scaled."""
    finite("The weights", values)
    within("A weight", values, 0)
    if values.ndim != 1 or not values.any():
        raise InputError("The weights must be a list of numbers, at least one of them above zero.")


def neighbours(points: Any, queries: Any, k: int) -> int:
    """k as an int, once the shapes show that a search of these points makes sense."""
    if points.ndim != 2 or points.shape[1:] != queries.shape[-1:]:
        raise InputError(
            "The points and the queries must be matrices with the same number of columns, "
            f"not of shapes {points.shape} and {queries.shape}."
        )
    return whole_number(f"With {len(points):,} points, k", k, high=len(points))


def choice(kind: str, name: str, options: Mapping[str, T]) -> T:
    """The option with this name."""
    if name not in options:
        raise InputError(f"There is no {kind} called {name!r}. Choose from: {', '.join(options)}.")
    return options[name]


def option(kind: str, given: Any, own: type[T], options: Mapping[str, T]) -> T:
    """The caller's own value, or the option with this name."""
    if not isinstance(given, own | str):
        raise InputError(f"The {kind} must be a name or of the type {own.__name__}, not {given!r}.")
    return choice(kind, given, options) if isinstance(given, str) else given
