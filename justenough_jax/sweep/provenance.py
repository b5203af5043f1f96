"""What every result depends on: the versions, and the device."""

import platform
from functools import cache
from importlib.metadata import version

from justenough_jax import __version__, devices
from justenough_jax.sweep.store import Used


@cache
def versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("jax", "jaxlib", "optax", "numpy")}
    return {"justenough_jax": __version__, "Python": platform.python_version(), **libraries}


def device_kind() -> str:
    return devices.current().device_kind


def used() -> Used:
    """The same, as a store checks them."""
    named = {f"the version of {name}": each for name, each in versions().items()}
    return {(name,): each for name, each in (named | {"the device": device_kind()}).items()}
