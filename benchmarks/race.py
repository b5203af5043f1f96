"""The rules of a race: the same data and process, turns taken, and the results compared."""

import math
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from justenough_jax.devices import matmul

SHORTEST = 0.01  # seconds; a quicker call is repeated
TORCH_DEVICE = "cuda" if jax.default_backend() == "gpu" else "cpu"

Runner = Callable[[], Any]


class Peer(NamedTuple):
    """`build` makes the runner, or raises ImportError. A slow peer does a `share` of the work.

    `agrees` takes our result and the peer's. `target` is the speed-up aimed for, if there is one.
    """

    build: Callable[[], Runner]
    agrees: Callable[[Any, Any], Any]
    target: float | None = None
    share: float = 1.0


class Race(NamedTuple):
    """`flops` is the plain algorithm's arithmetic, and `bytes_read` the size of the data."""

    work: str
    ours: Runner
    peers: Mapping[str, Peer]
    flops: float = 0
    bytes_read: float = 0


def run(race: Race, rounds: int, with_peers: bool) -> dict[str, Any]:
    """The first call of each side is timed apart, because it compiles and warms up."""
    before = _reset_peak_memory()
    first = timed(race.ours)[1]
    result, again = timed(race.ours)
    result_bytes = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(result))
    extra_memory = _memory("VmHWM") - before - result_bytes / 1024

    runners = {"ours": race.ours}
    peers: dict[str, dict[str, Any]] = {}
    for name, peer in race.peers.items() if with_peers else ():
        try:
            runners[name] = peer.build()
        except ImportError:
            peers[name] = {"missing": True}
            continue
        theirs, their_first = timed(runners[name])
        peers[name] = {
            "agrees": bool(peer.agrees(result, jax.tree.map(_fetched, theirs))),
            "target": peer.target,
        }
        peers[name]["first_ratio"] = their_first / peer.share / first
    repeats = math.ceil(SHORTEST / again)
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, runner in runners.items():
            time.sleep(0.2)  # the last side's idle threads are still spinning
            seconds = statistics.median(timed(runner)[1] for _ in range(repeats))
            times[name].append(seconds / (race.peers[name].share if name in peers else 1))

    our_times = times.pop("ours")
    ours = _summary(our_times)
    for name, own_times in times.items():  # round by round, since a shared machine's speed drifts
        ratios = [theirs / own for theirs, own in zip(own_times, our_times, strict=True)]
        peers[name] |= {**_summary(own_times), "ratio": statistics.median(ratios)}
    kind = "matmul" if race.flops else "memory"
    least_seconds = (
        race.flops / matmul_rate()
        if race.flops
        else race.bytes_read and race.bytes_read / memory_rate()
    )
    return {
        "work": race.work,
        **ours,
        "compile_seconds": max(first - ours["seconds"], 0),
        "extra_megabytes": extra_memory / 1024,
        "share_of_rate": {kind: least_seconds / ours["seconds"]} if least_seconds else {},
        "peers": peers,
    }


def timed(runner: Runner) -> tuple[Any, float]:
    start = time.perf_counter()
    result = jax.block_until_ready(runner())
    if TORCH_DEVICE == "cuda" and "torch" in sys.modules:
        sys.modules["torch"].cuda.synchronize()
    return result, time.perf_counter() - start


def _fetched(leaf: Any) -> Any:
    """A peer leaves its tensors on the device, as we do, until they are compared."""
    return leaf.detach().cpu().numpy() if hasattr(leaf, "detach") else leaf


@cache
def matmul_rate() -> float:
    """Operations a second, in float32, on a large square product."""
    side = 2048 if jax.default_backend() == "cpu" else 8192
    a, product = jnp.ones((side, side)), jax.jit(matmul)
    return 2 * side**3 / min(timed(lambda: product(a, a))[1] for _ in range(5))


@cache
def memory_rate() -> float:
    """Bytes a second, summing an array far larger than any cache."""
    a, total = jnp.ones((2**14, 2**12)), jax.jit(lambda a: matmul(a, a[0]))
    return a.nbytes / min(timed(lambda: total(a))[1] for _ in range(5))


def _summary(seconds: list[float]) -> dict[str, Any]:
    median = statistics.median(seconds)
    return {"seconds": median, "spread": (max(seconds) - min(seconds)) / 2 / median}


def _reset_peak_memory() -> float:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
    return _memory("VmRSS")


def _memory(field: str) -> float:
    """Kilobytes of the host's memory. Only Linux says."""
    with suppress(OSError):
        return float(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])
    return math.nan
