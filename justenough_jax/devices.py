"""Where things are computed, and how precisely.

Work is shared among devices by JAX's own sharding. Inside `with spread():` the compiler is told
which axis of an array to cut up, and it adds the communication. Outside, those hints do nothing.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import get_opaque_trace_state
from jax.sharding import AxisType, NamedSharding, PartitionSpec, make_single_device_sharding
from jaxtyping import Array, ArrayLike, Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

T = TypeVar("T")
EitherArray = Array | np.ndarray

AXIS = "justenough"
MOST_THREADS = 8
# For `jit`, outside any trace. XLA otherwise uses half of AVX-512, which halves Threefry's speed.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}
_BUILDS = {"gpu": "jax[cuda13]", "tpu": "jax[tpu]"}


def find(kind: str | None = None) -> jax.Device:
    """This host's first device of this kind, or JAX's own choice. Never one of another kind."""
    if kind not in (None, "cpu", *_BUILDS):
        raise InputError(f"There is no device called {kind!r}. Choose from: cpu, gpu, tpu.")
    try:
        return jax.local_devices(backend=kind)[0]
    except RuntimeError as error:
        is_absent = re.match(r"Unknown backend|.*libtpu\.so: cannot open", str(error))
        if kind not in _BUILDS or not is_absent:
            raise InputError(f"JAX cannot start: {error}") from error
        advice = "Its builds for one run only on Linux."
        if sys.platform == "linux":
            advice = (
                f'On a machine that has one, install its build: pip install -U "{_BUILDS[kind]}"'
            )
        raise InputError(f"JAX sees no {kind.upper()} here. {advice}") from error


def current() -> jax.Device:
    """The device that new arrays go to."""
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if isinstance(chosen, jax.Device) else find(chosen)


def platform() -> str:
    """The kind of device that code is to be tuned for: "cpu", "gpu" or "tpu"."""
    return current().platform


def chunk_scale() -> int:
    """A factor for chunk sizes: a CPU wants them to fit its cache, and an accelerator far more."""
    return 1 if platform() == "cpu" else 16


def memory_budget() -> float:
    """How many bytes of data may sit on the device. Anything larger is streamed from the host."""
    return (current().memory_stats() or {}).get("bytes_limit", float("inf")) / 3


def spread() -> AbstractContextManager:
    """Share the work among all devices of the current kind, on every host."""
    everyone = jax.devices(current().platform)
    if len(everyone) == 1:
        return nullcontext()
    return jax.set_mesh(
        jax.make_mesh((len(everyone),), (AXIS,), (AxisType.Auto,), devices=everyone)
    )


def apart() -> AbstractContextManager:
    """Undo `spread`, for work that gives each device a task of its own."""
    return jax.set_mesh(None) if _is_spread() else nullcontext()


def count() -> int:
    """The number of devices that share the work."""
    return jax.sharding.get_abstract_mesh().shape.get(AXIS, 1)


def is_lone_cpu() -> bool:
    """Whether the work stays on one CPU, where loops that keep to the cache beat large products."""
    return platform() == "cpu" and count() == 1


def is_tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap` or `grad`."""
    state = get_opaque_trace_state()
    with jax.core.eval_context():
        return state != get_opaque_trace_state()


def cores() -> int:
    """How many threads `map_on_cores` would use: one under a trace, or on any but a lone CPU."""
    return 1 if is_tracing() or not is_lone_cpu() else workers()


def map_on_cores(function: Callable[[Any], T], items: Iterable) -> list[T]:
    """`map`, shared among a CPU's cores, because a compiled loop runs on only one of them.

    The caller works too, so nothing waits for a helper that is busy elsewhere.
    """
    items = list(items)
    if len(items) < 2 or cores() == 1:
        return list(map(function, items))
    config: Any = jax.config
    device, x64 = config.jax_default_device, config.jax_enable_x64
    waiting, results = iter(list(enumerate(items))), {}
    failed: list[bool] = []

    def work() -> None:
        with jax.default_device(device), jax.enable_x64(x64):  # these belong to a thread
            try:
                for i, item in waiting:
                    if not failed:
                        results[i] = jax.block_until_ready(function(item))
            except BaseException:  # an error or Ctrl-C stops the others too
                failed.append(True)
                raise

    helpers = [thread_pool().submit(work) for _ in range(min(cores(), len(items)) - 1)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[i] for i in range(len(items))]


def workers() -> int:
    """How many tasks this host can run at once: one for each device, or each core of a lone CPU."""
    own = jax.local_device_count(current().platform)
    return min(os.cpu_count() or 1, MOST_THREADS) if own == 1 and platform() == "cpu" else own


def thread_pool() -> ThreadPoolExecutor:
    """A thread for each of the `workers`. They are kept, for a new one must fault in its memory."""
    return _thread_pool(workers(), os.getpid())


@cache
def _thread_pool(size: int, process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(size)


def on_host(function: Callable[..., Any], result_shapes: Any, *arrays: Any) -> Any:
    """Call NumPy code, which has 64 bits whatever JAX has. Under a trace it is a callback."""
    if checks.is_known(arrays):
        return jax.tree.map(jnp.asarray, function(*arrays))
    return jax.pure_callback(function, result_shapes, *arrays, vmap_method="sequential")


def in_float64(function: Callable[..., T], *arrays: Any) -> T:
    """Call a compiled function in float64, from NumPy to NumPy. Not for use under a trace."""
    with jax.enable_x64(True):
        return jax.device_get(function(*arrays))


def split(arrays: Any) -> Any:
    """In compiled code: give each device its part of the first axis, even or not."""
    return jax.lax.with_sharding_constraint(arrays, PartitionSpec(AXIS)) if _is_spread() else arrays


def joined(arrays: Any) -> Any:
    """In compiled code: give every device, and so every host, the whole of each array."""
    return jax.lax.with_sharding_constraint(arrays, PartitionSpec()) if _is_spread() else arrays


def place_of(x: Any = None) -> Any:
    """Where to put what x is to meet: on all its devices if it is JAX's, or else those in use."""
    if isinstance(x, jax.Array) and not _is_spread():
        own = x.sharding
        return NamedSharding(own.mesh, PartitionSpec()) if isinstance(own, NamedSharding) else own
    if _is_spread():
        return NamedSharding(jax.sharding.get_mesh(), PartitionSpec())
    return make_single_device_sharding(current())


def with_auto_axes(x: Any) -> Any:
    """x as it lies, with the compiler to work out the sharding of all that is made from it.

    `jax.make_mesh` gives explicit axes, on which every sum across devices must be spelled out.
    Inside the caller's `jax.set_mesh` they cannot be changed, so there each device gets all of x.
    """
    own = getattr(x, "sharding", None)
    if not isinstance(own, NamedSharding) or own.mesh.are_all_axes_auto:
        return x
    if not jax.sharding.get_abstract_mesh().empty:
        return put(x, place_of(x))
    mesh = own.mesh.update(axis_types=(AxisType.Auto,) * len(own.mesh.axis_names))
    return jax.device_put(x, NamedSharding(mesh, own.spec))


def put(arrays: Any, place: Any = None) -> Any:
    """Copy arrays to every device in use, or of this `place_of`, once rather than at each call."""
    place = place or place_of()
    if place.is_fully_addressable:
        return jax.device_put(arrays, place)

    def from_each_host(x: Any) -> Array:  # `device_put` would gather every host's copy to compare
        if isinstance(x, jax.Array) and not x.is_fully_addressable:
            return jax.device_put(x, place)
        if checks.is_key(x):
            words = from_each_host(jax.random.key_data(x))
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(x))
        return jax.make_array_from_callback(np.shape(x), place, np.asarray(x).__getitem__)

    return jax.tree.map(from_each_host, arrays)


def epsilon(dtype: Any) -> float:
    """The gap after 1. A TPU's float64 is a pair of float32s, which is safe for 44 bits."""
    return max(float(jnp.finfo(dtype).eps), 2.0**-44 * (platform() == "tpu"))


def bincount(places: Any, weights: Any, length: int) -> Any:
    """The total weight at each place, for NumPy or JAX."""
    if namespace(places, weights) is np:
        return np.bincount(places, weights, length)
    return jnp.bincount(places, weights, length=length)


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of these is JAX's, and otherwise NumPy, which needs no compiling."""
    return jnp if any(isinstance(x, jax.Array) for x in arrays) else np


def matmul(a: Array, b: Array) -> Array:
    """a @ b with every bit of the inputs. By default, GPUs and TPUs round float32 inputs first.

    To opt out, make either one bfloat16: then both are, and only the sums are kept in float32.
    """
    if namespace(a, b) is np:
        return a @ b
    if jnp.bfloat16 in (a.dtype, b.dtype):
        return jnp.matmul(
            a.astype(jnp.bfloat16), b.astype(jnp.bfloat16), preferred_element_type=jnp.float32
        )
    exact = partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)
    if min(a.ndim, b.ndim) == 1 or 1 in (a.shape[-2], b.shape[-1]):
        # A CPU never rounds, and asking it not to makes these ten times slower in JAX 0.12.2.
        return jax.lax.platform_dependent(a, b, cpu=jnp.matmul, default=exact)
    return exact(a, b)


def as_real(x: ArrayLike) -> Float[Array, "..."]:
    """A floating-point array. Integers are converted first, so that 10**12 does not overflow."""
    checks.dense(x)
    is_float = hasattr(x, "dtype") and jnp.issubdtype(x.dtype, jnp.floating)
    return jnp.asarray(x) if is_float else jnp.asarray(x, dtype=float)


def fits_float32(x: np.ndarray) -> bool:
    """Whether float32, and so JAX's default types, hold every entry exactly."""
    if np.can_cast(x.dtype, np.float32):
        return True
    if isinstance(x, jax.Array) and x.dtype.kind == "f":
        return False
    if x.dtype.kind != "f":
        low, high = checks.extremes(x)
        return bool(low >= -(2**24) and high <= 2**24)
    with np.errstate(over="ignore"):
        parts = np.array_split(x, 1 + x.size // 2**18)
        return all(np.array_equal(part.astype(np.float32), part) for part in parts)


def _is_spread() -> bool:
    return AXIS in jax.sharding.get_abstract_mesh().axis_names
