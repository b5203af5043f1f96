"""The options that every command has."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, for programs.")]
Seed = Annotated[int, typer.Option(help="Fixes every random draw.")]
Device = Annotated[
    str | None,
    typer.Option(metavar="cpu|gpu|tpu", help="Where to compute. By default, JAX's own choice."),
]


@contextmanager
def computing_on(kind: str | None) -> Iterator[None]:
    """Compute on this kind of device, or fail if there is none."""
    import jax

    from justenough_jax import devices

    with jax.default_device(devices.find(kind and kind.lower())):
        yield
