"""Say what a long check is doing. A short one says nothing."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from justenough_jax._support import terminal

INTERVAL = 5.0  # seconds


@contextmanager
def reporting() -> Iterator[Callable[[str], None]]:
    """Gives a function that sets the current task. A thread prints it, even during a compile."""
    task, start, done = ["calling it as it is"], time.monotonic(), threading.Event()

    def report() -> None:
        while not done.wait(INTERVAL):
            terminal.note(f"Checking gradients, {time.monotonic() - start:.0f} s: {task[0]}")

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield lambda text: task.__setitem__(0, text)
    finally:
        done.set()
        thread.join()
