"""Serve the playground to this computer alone."""

import asyncio
import socket
from collections.abc import Callable
from typing import Any

import jax
from bokeh.application import Application
from bokeh.application.handlers import FunctionHandler
from bokeh.server.tornado import BokehTornado
from bokeh.settings import settings
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPServerRequest
from tornado.ioloop import IOLoop
from tornado.routing import Matcher, Rule, RuleRouter

from justenough_jax._support.errors import InputError
from justenough_jax.apps.playground.page import Page
from justenough_jax.apps.playground.upload import MOST_BYTES

ADDRESS = "127.0.0.1"


class _OwnPages(Matcher):
    """Requests to our own name, from our own page or from a link. Any other gets a 404.

    So another site can neither call the server, nor reach it by pointing its own name here.
    """

    def __init__(self, hosts: list[str]) -> None:
        self.hosts = hosts

    def match(self, request: HTTPServerRequest) -> dict[str, Any] | None:
        origin = request.headers.get("Origin", f"http://{request.host}")
        is_own = request.host in self.hosts and origin == f"http://{request.host}"
        is_embedded = request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
        return (
            {}
            if is_own and (not is_embedded or request.headers.get("Sec-Fetch-Dest") == "document")
            else None
        )


def serve(port: int, device: jax.Device, on_ready: Callable[[str], None]) -> None:
    """Until interrupted. Port 0 is any that is free."""
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        raise InputError(
            f"Cannot listen on port {port}: {error.strerror}. Give another --port."
        ) from None
    listener.setblocking(False)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a frame is many small writes
    hosts = [f"{name}:{listener.getsockname()[1]}" for name in (ADDRESS, "localhost")]
    settings.resources.set_value("server")  # whatever the environment says, and never a CDN

    async def run() -> None:
        pages = BokehTornado(
            Application(FunctionHandler(lambda document: Page(document, device))),
            extra_websocket_origins=hosts,
            websocket_max_message_size_bytes=10 * MOST_BYTES,  # a large file gets our message
        )
        pages.initialize(IOLoop.current())
        HTTPServer(RuleRouter([Rule(_OwnPages(hosts), pages)])).add_socket(listener)
        pages.start()
        on_ready(f"http://{hosts[0]}/")
        await asyncio.Event().wait()

    asyncio.run(run())
