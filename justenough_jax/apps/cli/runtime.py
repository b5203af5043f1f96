"""JAX's set-up for a command: the device, the other hosts, and the cache of compiled code."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError

CLUSTER = "JUSTENOUGH_COORDINATOR", "JUSTENOUGH_PROCESSES", "JUSTENOUGH_PROCESS_ID"
MOST_CACHED_BYTES = 2**26  # JAX lists the whole cache each time that it adds to it
DAMAGED_CACHE = "Error (reading|writing) persistent compilation cache"


@contextmanager
def computing_on(kind: str | None, shared: bool = True, cached: bool = True) -> Iterator[None]:
    """Compute on this kind of device, or fail if there is none; and if `shared`, on all of them."""
    import jax

    from justenough_jax import devices

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes 75% at once
    kind = kind and kind.lower()
    if kind == "cpu":  # so that an accelerator that is broken, or busy, is left alone
        jax.config.update("jax_platforms", "cpu")
    if CLUSTER[0] in os.environ and not jax.distributed.is_initialized():
        if not shared:
            raise InputError(f"This command runs on one host. Unset {CLUSTER[0]}.")
        _join_cluster()
    with (
        _compilation_cache() if cached and not jax.distributed.is_initialized() else nullcontext(),
        jax.default_device(_started(kind)),
        devices.spread() if shared else nullcontext(),
    ):
        yield


def _started(kind: str | None) -> Any:
    """The device. JAX only logs a plugin that fails to load, with a traceback, and goes on."""
    from justenough_jax import devices

    faults: list[str] = []

    def is_shown(record: logging.LogRecord) -> bool:
        if record.exc_info:
            faults.append(" ".join(str(record.exc_info[1]).split()))
        return not record.exc_info

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(is_shown)
    try:
        device = devices.find(kind)
    except InputError as error:
        if faults and kind == "gpu":
            raise InputError(
                f"JAX's build for GPUs is installed, but fails: {faults[0]}"
            ) from error
        raise
    finally:
        logger.removeFilter(is_shown)
    if faults and kind is None and device.platform == "cpu":
        terminal.note(f"Using the CPU, because JAX's build for an accelerator fails: {faults[0]}")
    return device


def _join_cluster() -> None:
    """Process 0 listens only at the address given, and nothing is probed for."""
    import jax

    address, *numbers = (os.environ.get(name, "") for name in CLUSTER)
    if (
        ":" not in address
        or not all(map(str.isdecimal, numbers))
        or int(numbers[1]) >= int(numbers[0])
    ):
        raise InputError(
            f"Set {CLUSTER[0]} to HOST:PORT, {CLUSTER[1]} to a count, and {CLUSTER[2]} to a "
            "number below it."
        )
    count, own = map(int, numbers)
    # JAX's transport announces itself on descriptor 1, which would spoil a result such as JSON.
    sys.stdout = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors)
    os.dup2(2, 1)
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    jax.distributed.initialize(
        address, count, own, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )


@contextmanager
def _compilation_cache() -> Iterator[None]:
    """Cached code is run without question, so it is kept where only this user can write.

    A cluster has none. Only its first process would write it, and on GPUs the others would then
    wait for ever for that one's share of the tuning.
    """
    import jax

    def empty_or_show(message: Warning | str, *details: Any) -> None:
        """JAX warns of a damaged cache and compiles afresh, but never mends it."""
        if not re.match(DAMAGED_CACHE, str(message)):
            return show(message, *details)
        for entry in folder.glob("*-*"):
            entry.unlink(missing_ok=True)

    show = warnings.showwarning
    with warnings.catch_warnings():
        # With no home to write to, or no filelock for JAX's use, commands are only slower.
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ and find_spec("filelock"):
            with suppress(OSError, RuntimeError):
                home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
                folder = Path(home, "justenough_jax", "compiled")
                folder.mkdir(0o700, parents=True, exist_ok=True)
                folder.chmod(0o700)  # this fails if the folder is somebody else's
                jax.config.update("jax_compilation_cache_dir", str(folder))
                jax.config.update("jax_compilation_cache_max_size", MOST_CACHED_BYTES)
                jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
                warnings.filterwarnings("always", DAMAGED_CACHE)
                warnings.showwarning = empty_or_show  # type: ignore[assignment]
        yield
