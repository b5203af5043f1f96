"""Any number of people, thrown as many short chains.

The buckets are cut into *strata*, each a run of equal buckets that expects a few thousand people.
One multinomial draw deals the people among the strata, which are then independent. That draw needs
64 bits, so it is made on the host.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt

from justenough_jax import devices, sampling
from justenough_jax._support import checks
from justenough_jax.anonymity.tuned import chain
from justenough_jax.devices import EitherArray
from justenough_jax.sampling import WORD, Wide

PEOPLE_IN_A_STRATUM = 2048
CHAINS_IN_A_BATCH = 2**20
CHAINS_IN_CACHE = 512
CHUNKS_IN_A_CALL = 8


def holding(
    key: PRNGKeyArray,
    people: int,
    blocks: Float[np.ndarray, " blocks"],
    each: int,
    trials: int,
    up_to: int,
    chunk_size: int | None = None,
) -> Int[EitherArray, "trials sizes"]:
    """How many buckets hold 1, … `up_to` people: in NumPy, or under a trace in JAX.

    A person is in each block with the chance given, and then in one of its `each` equal buckets.
    """
    last_buckets, chances = _cut(people, blocks, each)
    at_once, batches = max(1, CHAINS_IN_A_BATCH // len(chances)), []
    for batch, first in enumerate(range(0, trials, at_once)):
        shape, secrets = (min(at_once, trials - first), len(chances)), _secrets(key, batch)
        crowds: Any = np.full(shape, people, np.uint32)
        if len(chances) > 1:
            deal = partial(_deal, people, chances, len(crowds))
            crowds = checks.array(
                devices.on_host(deal, jax.ShapeDtypeStruct(shape, np.uint32), secrets[0])
            )
        xp = jnp if devices.is_tracing() else np
        crowds = xp.where((last_buckets == 0)[None], xp.minimum(crowds, up_to + 1), crowds)
        last = np.tile(last_buckets, len(crowds))
        edges = _at_least(secrets[1], crowds.ravel(), last, up_to + 1, chunk_size)
        batches.append(-xp.diff(edges.reshape(-1, *shape).sum(axis=2, dtype=np.int32), axis=0).T)
    return xp.concatenate(batches)


def _cut(people: int, blocks: np.ndarray, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Each stratum's last bucket, counting from 0, and its chance. Alike ones lie together."""
    blocks = np.sort(blocks)
    cuts = np.clip(np.ceil(blocks * people / PEOPLE_IN_A_STRATUM), 1, float(each)).astype(np.int64)
    block = np.repeat(np.arange(len(cuts)), cuts)
    place = np.arange(len(block)) - np.repeat(np.cumsum(cuts) - cuts, cuts)
    last = (np.uint64(each - 1) - place.astype(np.uint64)) // cuts[block].astype(np.uint64)
    chances = blocks[block] * (last + 1.0)
    return last.astype(np.min_scalar_type(last.max())), chances / chances.sum()


@jax.jit
def _secrets(key: PRNGKeyArray, batch: Array) -> tuple[Array, ...]:
    return tuple(jax.random.bits(jax.random.fold_in(key, batch), (2, 2), jnp.uint32))


def _deal(people: int, chances: np.ndarray, trials: int, secret: Any) -> np.ndarray:
    rng = np.random.default_rng(np.asarray(secret))
    return rng.multinomial(people, chances, trials).astype(np.uint32)


def _at_least(
    secret: Array, crowds: Any, last: np.ndarray, up_to: int, chunk_size: int | None
) -> UInt[EitherArray, "sizes chains"]:
    """The chains go in calls of one shape, filled up with empty chains, which end at once."""
    chains, is_traced = len(crowds), devices.is_tracing()
    xp, is_cpu = jnp if is_traced else np, devices.platform() == "cpu"
    size = chunk_size or (CHAINS_IN_CACHE if is_cpu else 1 << (chains - 1).bit_length())
    chunks = -(-chains // size) if is_traced or not is_cpu else CHUNKS_IN_A_CALL

    def in_calls(x: Any) -> Any:
        filled = devices.namespace(x).pad(x.astype(np.uint32), (0, -chains % (chunks * size)))
        return filled.reshape(-1, chunks, size)

    word = "uint16" if last.max() < 2**13 else "uint32"  # so that at most an eighth is rejected
    words = last if last.max() < 2**29 else Wide(*np.divmod(last.astype(np.uint64), WORD))  # type: ignore[arg-type]
    calls = jax.tree.map(in_calls, (np.arange(chains, dtype=np.uint32), crowds, words))
    run = _chains_in_trace if is_traced else _chains_alone

    def call(i: int) -> Any:
        counts = run(secret, *jax.tree.map(lambda x: x[i], calls), up_to, word)
        return counts if is_traced else jax.device_get(counts)

    return xp.concatenate(devices.map_on_cores(call, range(len(calls[0]))), axis=1)[:, :chains]


def _chains(secret: Array, numbers: Array, crowds: Array, last: Any, up_to: int, word: str) -> Any:
    def run(chunk: tuple) -> Array:
        numbers, crowds, last = devices.split(chunk)
        keys = sampling.threefry(secret, np.uint32(0), numbers)
        return devices.joined(chain.at_least(keys, crowds, last, up_to, word))

    return jax.lax.map(run, (numbers, crowds, last)).swapaxes(0, 1).reshape(up_to, -1)


_chains_in_trace = jax.jit(_chains, static_argnums=(4, 5))
_chains_alone = jax.jit(_chains, static_argnums=(4, 5), compiler_options=devices.WIDE_VECTORS)
