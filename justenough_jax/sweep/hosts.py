"""What the hosts of one `devices.spread()` tell one another. Each must make the same calls."""

import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from justenough_jax import devices
from justenough_jax._support.errors import InputError


def count() -> int:
    """How many share the work. Outside `spread`, each host is on its own."""
    return jax.process_count() if devices.count() > 1 else 1


def own() -> int:
    """This host's number among those."""
    return jax.process_index() if count() > 1 else 0


def gathered(work: Callable[[], bytes]) -> list[bytes]:
    """What this gives on each host. If it fails on any it fails on all, so that none waits."""
    if count() == 1:
        return [work()]
    failure: Exception | None = None
    try:
        message = b"+" + work()
    except Exception as error:
        failure, message = error, f"-Host {own()} failed: {error}".encode()
    messages = _exchanged(message)
    if faults := [each[1:].decode() for each in messages if each[:1] == b"-"]:
        raise failure or InputError(faults[0])
    return [each[1:] for each in messages]


def from_the_first(work: Callable[[], Any]) -> Any:
    """What this gives on host 0, which alone does it. That must suit JSON."""
    return json.loads(gathered(lambda: json.dumps(None if own() else work()).encode())[0])


def _exchanged(message: bytes) -> list[bytes]:
    from jax.experimental.multihost_utils import process_allgather

    with devices.apart():
        lengths = process_allgather(np.uint32(len(message))).tolist()
        padded = message.ljust(1 << max(lengths).bit_length(), b"\0")  # few sizes to compile for
        rows = process_allgather(np.frombuffer(padded, np.uint8))
    return [row[:length].tobytes() for row, length in zip(rows, lengths, strict=True)]
