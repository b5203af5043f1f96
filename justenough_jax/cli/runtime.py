"""JAX's set-up for a command: the device, the other hosts, and the cache of compiled code."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError

CLUSTER = "JUSTENOUGH_COORDINATOR", "JUSTENOUGH_PROCESSES", "JUSTENOUGH_PROCESS_ID"
MOST_CACHED_BYTES = 2**28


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
    if cached and not jax.distributed.is_initialized():
        _cache_compiled_code()
    with jax.default_device(_started(kind)), devices.spread() if shared else nullcontext():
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


def _cache_compiled_code() -> None:
    """Cached code is run without question, so it is kept where only this user can write.

    A cluster has none. Only its first process would write it, and on GPUs the others would then
    wait for ever for that one's share of the tuning.
    """
    import jax

    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    with suppress(OSError, RuntimeError):  # with no home to write to, commands are only slower
        folder = Path(
            os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "justenough_jax", "compiled"
        )
        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.chmod(0o700)  # this fails if the folder is somebody else's
        _trim(folder)
        _replace_damaged_entries(folder)
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _trim(cache: Path) -> None:
    """Keep the newest entries, up to the limit."""
    entries = [(entry.stat(), Path(entry)) for entry in os.scandir(cache)]
    total = 0
    for found, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        total += found.st_size
        if total > MOST_CACHED_BYTES:
            entry.unlink(missing_ok=True)


def _replace_damaged_entries(cache: Path) -> None:
    """JAX warns of an entry that it cannot read, and compiles again, but never overwrites one."""
    show = warnings.showwarning

    def remove_or_show(message: Warning | str, *details: Any, **more: Any) -> None:
        damaged = re.match(
            r"Error reading persistent compilation cache entry for '(.*?)'", str(message)
        )
        if not damaged:
            return show(message, *details, **more)
        for entry in cache.iterdir():
            if entry.name.startswith(f"{damaged[1]}-"):
                entry.unlink(missing_ok=True)

    warnings.filterwarnings("always", "Error reading persistent compilation cache")
    warnings.showwarning = remove_or_show
