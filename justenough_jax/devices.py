"""Where things are computed, and how precisely."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from justenough_jax.errors import InputError

_INSTALL = {"cpu": "jax", "gpu": "jax[cuda13]", "tpu": "jax[tpu]"}


def find(kind: str | None = None) -> jax.Device:
    """The first device of this kind, or JAX's own choice. Never a device of another kind."""
    if kind is not None and kind not in _INSTALL:
        raise InputError(f"There is no device called {kind!r}. Choose from: cpu, gpu, tpu.")
    try:
        return jax.devices(kind)[0]
    except RuntimeError as error:
        if kind is None:
            raise InputError(f"JAX cannot start: {error}") from error
        raise InputError(
            f"JAX sees no {kind.upper()} here. On a machine that has one, install its build with: "
            f'pip install -U "{_INSTALL[kind]}"'
        ) from error


def matmul(a: Array, b: Array) -> Array:
    """a @ b with every bit of the inputs. By default, GPUs and TPUs round float32 inputs first."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def as_real(x: ArrayLike) -> Float[Array, "..."]:
    """A floating-point array. Integers are converted first, so that 10**12 does not overflow."""
    is_float = hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)
    return jnp.asarray(x) if is_float else jnp.asarray(x, dtype=float)
