"""Do the named items in turn, and print a line of JSON for each row and at each item's end."""

import json
import os
import signal
import sys
import threading
import traceback
from typing import Any

from benchmarks.accelerator.items import ITEMS


def die_with_parent() -> None:
    """However the parent ends, the pipe from it closes. Whatever this started goes too."""
    os.read(parent, 1)
    os.killpg(0, signal.SIGKILL)


def tell(**message: Any) -> None:
    print(json.dumps(message, default=bool), file=lines, flush=True)


if __name__ == "__main__":
    parent, lines = os.dup(0), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # so that nothing else that is printed gets among the lines
    threading.Thread(target=die_with_parent, daemon=True).start()
    kind, *names = sys.argv[1:]

    import jax

    from justenough_jax import InputError, devices

    try:
        tell(on=f"{devices.find(kind).device_kind}, JAX {jax.__version__}")
    except InputError as error:
        tell(refusal=str(error))
        raise SystemExit from None
    for name in names:
        try:
            for row in ITEMS[name]():
                tell(row=row)
        except Exception as error:
            traceback.print_exc()
            tell(row=(name, "run", f"{type(error).__name__}: {str(error)[:300]}", False))
        tell(finished=name)
