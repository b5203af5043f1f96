"""Call the package as a user would, while it believes that it has a GPU.

Each of its compiled calls is built for the card and counted, and then answered with ones.
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from jax.experimental import topologies
from jax.sharding import make_single_device_sharding

import justenough_jax
from benchmarks.gpu import launches
from justenough_jax import devices

# NVIDIA's published figures for the H100 SXM, in the form that XLA reads.
H100 = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 10 }
gpu_device_info {
  cuda_compute_capability { major: 9 feature_extension: ACCELERATED_FEATURES }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  device_memory_size: 84942979072  memory_bandwidth: 3352320000000  l2_cache_size: 52428800
  shared_memory_per_core: 233472  shared_memory_per_block: 49152
  shared_memory_per_block_optin: 232448
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  thread_dim_limit_x: 1024  thread_dim_limit_y: 1024  thread_dim_limit_z: 64
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
}
"""


@dataclass
class Costs:
    """`temporary` is the most bytes that one call needs beyond its inputs and results."""

    launches: int = 0
    waits: int = 0
    temporary: int = 0
    sent: int = 0
    fetched: int = 0
    longest_sort: int = 0


class Rehearsal:
    """`trips` gives, by a function's name, the length of the loops that its program cannot know.

    `answers` changes a function's ones, where the host would act on them. The functions in `run`
    are also run, on the CPU, since the host needs their true results.
    """

    def __init__(
        self, trips: Mapping[str, Callable], answers: Mapping[str, Callable], run: set[str]
    ) -> None:
        self.trips, self.answers, self.run = trips, answers, run
        self.costs, self.programs = Costs(), {}  # type: ignore[var-annotated]

    @contextmanager
    def under_way(self) -> Iterator[None]:
        put, get = jax.device_put, jax.device_get

        def device_put(x: Any, *place: Any) -> Any:
            self.costs.sent += _bytes_of(x, np.ndarray)
            return put(x, *place)

        def device_get(x: Any) -> Any:
            self.costs.fetched += (size := _bytes_of(x, jax.Array))
            self.costs.waits += bool(size)
            return get(x)

        with ExitStack() as stack:
            stack.enter_context(patch.object(devices, "platform", lambda: "gpu"))
            stack.enter_context(patch.multiple(jax, device_put=device_put, device_get=device_get))
            for module, name, function in _compiled_functions():
                stack.enter_context(patch.object(module, name, _StandIn(self, name, function)))
            yield

    def call(self, name: str, function: Any, *args: Any, **options: Any) -> Any:
        self.costs.sent += _bytes_of((args, options), np.ndarray)
        traced = function.trace(*args, **options)
        if traced.jaxpr not in self.programs:
            on_card = jax.tree.map(_on_card, (args, options))
            self.programs[traced.jaxpr] = function.lower(*on_card[0], **on_card[1]).compile()
        program, trips = self.programs[traced.jaxpr], self.trips.get(name)
        kernels, waits, sort = _counted(program, trips and int(trips(*args, **options)))
        self.costs.launches += kernels
        self.costs.waits += waits
        self.costs.longest_sort = max(self.costs.longest_sort, sort)
        self.costs.temporary = max(
            self.costs.temporary, program.memory_analysis().temp_size_in_bytes
        )
        if name in self.run:
            return function(*args, **options)
        ones = jax.tree.map(lambda x: jax.numpy.ones(x.shape, x.dtype), traced.out_info)
        return self.answers.get(name, lambda ones: ones)(ones)


class _StandIn:
    """For a jitted function, which is itself inside another's trace."""

    def __init__(self, rehearsal: Rehearsal, name: str, function: Any) -> None:
        self.function, self.trace, self.eval_shape = function, function.trace, function.eval_shape
        self.counted = partial(rehearsal.call, name, function)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return (self.function if devices.is_tracing() else self.counted)(*args, **options)

    def lower(self, *args: Any) -> Any:
        """A sweep compiles ahead, and then passes all the arguments but the first."""
        program = partial(self.counted, args[0])
        return type("Lowered", (), {"compile": lambda _: program})()


@cache
def _card() -> jax.sharding.Sharding:
    jax.devices()  # which loads the CUDA plugin
    found = topologies.get_topology_desc(platform="cuda", target_config=H100, topology="1x1x1")
    return make_single_device_sharding(found.devices[0])


@cache
def _compiled_functions() -> list[tuple[Any, str, Any]]:
    names = (x.name for x in pkgutil.walk_packages(justenough_jax.__path__, "justenough_jax."))
    modules = [importlib.import_module(x) for x in names if "playground" not in x and "__" not in x]
    members = [(module, *pair) for module in modules for pair in vars(module).items()]
    members += [(x, "__wrapped__", getattr(x, "__wrapped__", None)) for *_, x in members]
    return [each for each in members if isinstance(each[2], jax.stages.Wrapped)]


@cache
def _counted(program: Any, trips: int | None) -> tuple[int, int, int]:
    text = program.as_text()
    return *launches.count(text, trips), launches.longest_sort(text)


def _on_card(x: Any) -> Any:
    if not isinstance(x, jax.Array | np.ndarray | np.generic):
        return x
    kind = jax.typeof(x)
    return jax.ShapeDtypeStruct(kind.shape, kind.dtype, sharding=_card(), weak_type=kind.weak_type)


def _bytes_of(tree: Any, kind: type) -> int:
    return sum(x.nbytes for x in jax.tree.leaves(tree) if isinstance(x, kind))  # type: ignore[attr-defined]
