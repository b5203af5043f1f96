"""Check and time the package on an accelerator, and write the table for docs/devices.md.

A command ends within eight minutes. It rewrites one JSON file and one table after each row, so a
kill loses only the item under way. One that crashes or hangs costs no other.
"""

import argparse
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from benchmarks.accelerator.items import CHECKOUT, ITEMS, PARTS
from justenough_jax._support import files

LIMIT = 470  # seconds
LIMIT_FOR_AN_ITEM = 120
WORKER = "-m", "benchmarks.accelerator.worker"

Found = dict[
    str, dict[str, Any]
]  # by item: what it ran `on`, its `rows`, and its `seconds` if done


def measure(names: Sequence[str], device: str, found: Found) -> Iterator[None]:
    """Fill in what is found, pausing after each change."""
    waiting, end = list(names), time.monotonic() + LIMIT
    while waiting and time.monotonic() < end:
        on, start = "", time.monotonic()

        def allowed() -> float:
            return min(end, start + LIMIT_FOR_AN_ITEM) - time.monotonic()  # noqa: B023

        with closing(_messages(device, waiting, allowed)) as messages:
            for message in messages:
                if "refusal" in message:
                    raise SystemExit(f"Error: {message['refusal']}")
                on = message.get("on", on)
                own = found.setdefault(waiting[0], {"rows": []})
                own["on"] = on
                own["rows"] += [message["row"]] if "row" in message else []
                if "finished" in message:
                    own["seconds"], start = round(time.monotonic() - start, 1), time.monotonic()
                    print(f"Finished {waiting.pop(0)} in {own['seconds']} s.", file=sys.stderr)
                yield
                if not waiting:
                    return
        fate = "it crashed" if allowed() > 0 else f"stopped after {time.monotonic() - start:.0f} s"
        own = found.setdefault(name := waiting.pop(0), {"on": on, "rows": []})
        own["rows"].append([name, "finish", fate, False])
        yield


def _messages(device: str, names: list[str], allowed: Any) -> Any:
    """From one worker, until it ends or has been silent for longer than is `allowed()`."""
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}  # PyTorch needs room too
    environment["JAX_COMPILATION_CACHE_DIR"] = ""
    environment |= {"JAX_PLATFORMS": "cpu"} if device == "cpu" else {}
    command, pipe = [sys.executable, *WORKER, device, *names], subprocess.PIPE
    lines: queue.Queue = queue.Queue()

    def listen(stream: Any) -> None:
        for line in stream:
            lines.put(line)
        lines.put(b"")

    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, cwd=CHECKOUT, env=environment, start_new_session=True
    ) as worker:
        listener = threading.Thread(target=listen, args=[worker.stdout], daemon=True)
        listener.start()
        try:
            with suppress(queue.Empty):
                while line := lines.get(timeout=max(allowed(), 0)):
                    yield json.loads(line)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)
            listener.join(5)


def table(found: Found) -> str:
    def cell(text: str) -> str:
        return " ".join(text.split()).replace("|", "\\|")

    lines = [
        f"| {cell(what)} | {cell(target)} | {cell(measured)}{', **missed**' * (met is False)} |"
        for name in ITEMS
        for what, target, measured, met in found.get(name, {}).get("rows", ())
    ]
    machines = "; ".join(dict.fromkeys(filter(None, (each["on"] for each in found.values()))))
    absent = []
    for part, names in PARTS.items():
        left = [name for name in names if "seconds" not in found.get(name, {})]
        absent += [part] if len(left) == len(names) else left
    header = f"Measured on: {machines}.\n", "| work | target | measured |", "|---|---|---|"
    return "\n".join([*header, *lines, *[f"\nStill to run: {' '.join(absent)}"] * bool(absent), ""])


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"a part, of {', '.join(PARTS)}, and by default the first; or some items; or the JSON "
        "files of earlier commands, to be merged",
    )
    parser.add_argument("--device", choices=("gpu", "tpu", "cpu"), default="gpu")
    parser.add_argument("--out", type=Path, default=Path("results/accelerator"))
    asked = parser.parse_args(arguments)
    given = asked.names or ["first"]
    earlier = [Path(name) for name in given if name.endswith(".json") and Path(name).is_file()]
    names = [x for name in given if Path(name) not in earlier for x in PARTS.get(name, [name])]
    if unknown := [name for name in names if name not in ITEMS]:
        parser.error(f"there is no part, item or file {unknown[0]}. The items: {', '.join(ITEMS)}")
    found = {name: own for path in earlier for name, own in json.loads(path.read_text()).items()}
    found = {name: own for name, own in found.items() if name not in names}
    stem = asked.out / ("merged" if earlier else given[0].replace(":", "-"))

    def store() -> None:
        files.write(stem.with_suffix(".json"), json.dumps(found, indent=1))
        files.write(stem.with_suffix(".md"), table(found))

    asked.out.mkdir(parents=True, exist_ok=True)
    for _ in measure(list(dict.fromkeys(names)), asked.device, found):
        store()
    store()
    print(f"{table(found)}\nWrote {stem}.json and .md.")
    is_finished = all("seconds" in found.get(name, {}) for name in names)
    return int(not is_finished or any(row[3] is False for x in found.values() for row in x["rows"]))


if __name__ == "__main__":
    raise SystemExit(main())
