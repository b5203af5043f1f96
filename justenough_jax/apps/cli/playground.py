"""`justenough playground`."""

import sys
import webbrowser
from contextlib import suppress
from importlib.util import find_spec
from typing import Annotated

import typer

from justenough_jax._support import terminal
from justenough_jax._support.errors import InputError
from justenough_jax.apps.cli.common import Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on


def playground(
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="0 is any that is free.")
    ] = 5006,
    seed: Seed = 0,
    device: Device = None,
    as_json: Json = False,
) -> int:
    """Open a live page on which you train a network, and step through its backward pass."""
    if not find_spec("bokeh"):
        raise InputError(
            'The playground needs Bokeh. Install it with: pip install "justenough-jax[playground]" '
            "(or, in a checkout, run: make playground)"
        )
    from justenough_jax import devices
    from justenough_jax.apps.playground import server

    def announce(address: str) -> None:
        address += f"?seed={seed}" * (seed > 0)
        news = f"The playground is at {address} until you press Ctrl-C."
        print(terminal.to_json({"url": address}) if as_json else news, flush=True)
        if sys.stdout.isatty() and not as_json:
            webbrowser.open(address)

    with computing_on(device, shared=False), suppress(KeyboardInterrupt):
        server.serve(port, devices.current(), announce)
    return 0
