"""Check and time the package on an accelerator, and write the table for docs/devices.md.

It needs no `make` and no network. Each part is a process of its own, is stopped after `LIMIT`
seconds, and stores what it found, so the parts can be run at different times. The table is written
from all that are stored.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.__main__ import seconds
from justenough_jax._support import files

LIMIT = 450
MOST_SECONDS_FOR_LONERS = 0.02
CHECKOUT = Path(__file__).parents[1]
ON_A_DEVICE = (
    "tests/devices/test_residence.py",
    "tests/estimators/test_kernels.py",
    "tests/test_information.py",
)

Row = tuple[str, str, str, bool | None]  # what, the target, what was found, and whether it is met


def checks(device: str, out: Path) -> Iterator[Row]:
    for what, arguments in (
        ("the gradient checks", ["justenough_jax", "gradcheck", "--device", device]),
        ("the kernels' tests", ["pytest", "-q", "-p", "no:cacheprovider", *ON_A_DEVICE]),
    ):
        passed = subprocess.run([sys.executable, "-m", *arguments], cwd=CHECKOUT).returncode == 0
        yield what, "pass", "pass" if passed else "fail", passed


def claims(half: int, device: str, out: Path) -> Iterator[Row]:
    from justenough_jax.report import scripts

    names, folder = list(scripts.ours())[half::2], out / f"results-{half + 1}"
    options = ["--device", device, "--out", str(folder), "--json"]
    command = [sys.executable, "-m", "justenough_jax", "reproduce", *names, *options]
    done = subprocess.run(command, cwd=CHECKOUT, stdout=subprocess.PIPE)
    found = json.loads(done.stdout).get("claims", [])
    held = f"{sum(claim['holds'] for claim in found)} of {len(found)}"
    yield f"the claims of {len(names)} experiments", "all hold", held, done.returncode == 0


def races(device: str, out: Path) -> Iterator[Row]:
    import jax

    from benchmarks import classifiers, networks, race, sweeps
    from justenough_jax import anonymity

    for build, target in (
        (partial(networks.adam, 1), 2),
        (partial(sweeps.digits, 4), 20),
        (classifiers.on_the_device, 1),
    ):
        whole = build()
        peers = {name: peer for name, peer in whole.peers.items() if "PyTorch" in name}
        found = race.run(whole._replace(peers=peers), rounds=5, with_peers=True)
        for name, peer in found["peers"].items():
            ratio = "PyTorch is not installed" if peer.get("missing") else f"{peer['ratio']:.2f}×"
            ratio += "" if peer.get("agrees", True) else ", but the results differ"
            is_met = None if peer.get("missing") else peer["agrees"] and peer["ratio"] >= target
            yield whole.work, f"{target}× {name}", f"{seconds(found['seconds'])}; {ratio}", is_met
    loners = partial(anonymity.simulate_loners, jax.random.key(0), 750, 2190, 10**6)
    taken = race.run(race.Race("", loners, {}), rounds=5, with_peers=False)["seconds"]
    target_time = f"under {seconds(MOST_SECONDS_FOR_LONERS)}"
    yield "a million loner trials", target_time, seconds(taken), taken < MOST_SECONDS_FOR_LONERS


PARTS: dict[str, Callable[[str, Path], Iterator[Row]]] = {
    "checks": checks,
    "claims-1": partial(claims, 0),
    "claims-2": partial(claims, 1),
    "races": races,
}


def run_part(name: str, device: str, out: Path) -> None:
    """Each row is stored as it comes, so a part that is stopped keeps those that it finished."""
    command = [sys.executable, "-m", "justenough_jax", "devices", "--device", device, "--json"]
    seen = json.loads(subprocess.check_output(command))  # a TPU serves one process at a time
    found: dict[str, Any] = {"on": f"{seen['devices'][0]['kind']}, JAX {seen['jax']}", "rows": []}
    for row in PARTS[name](device, out):
        found["rows"].append(row)
        files.write(out / f"{name}.json", json.dumps(found).encode())
    files.write(out / f"{name}.json", json.dumps({**found, "finished": True}).encode())


def report(out: Path) -> tuple[str, bool]:
    """The table, and whether all that it shows is finished and met."""
    stored = {
        x: json.loads(path.read_text()) for x in PARTS if (path := out / f"{x}.json").exists()
    }
    rows = [row for part in stored.values() for row in part["rows"]]
    rows += [
        (f"the part `{x}`", "finish", "it did not", False)
        for x in stored
        if "finished" not in stored[x]
    ]
    lines = [
        f"| {what} | {target} | {found}{', **missed**' * (met is False)} |"
        for what, target, found, met in rows
    ]
    machines = "; ".join(dict.fromkeys(part["on"] for part in stored.values() if part["on"]))
    absent = [f"\nNot yet run: {', '.join(x for x in PARTS if x not in stored)}."] * (
        len(stored) < len(PARTS)
    )
    text = [
        f"Measured on: {machines}.\n",
        "| work | target | measured |",
        "|---|---|---|",
        *lines,
        *absent,
    ]
    return "\n".join(text) + "\n", all(row[3] is not False for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accelerator", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default, all")
    parser.add_argument("--device", choices=("gpu", "tpu", "cpu"), default="gpu")
    parser.add_argument("--out", type=Path, default=Path("results/accelerator"))
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"there is no part called {', '.join(unknown)}")
    out, device = asked.out.resolve(), ["--device", asked.device]
    if asked.child:
        run_part(asked.parts[0], asked.device, out)
        return 0

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs room too
    os.environ.update({"JAX_PLATFORMS": "cpu"} if asked.device == "cpu" else {})
    python = partial(subprocess.Popen, cwd=CHECKOUT, start_new_session=True)
    if status := python([sys.executable, "-m", "justenough_jax", "devices", *device]).wait():
        return status
    out.mkdir(parents=True, exist_ok=True)
    for name in asked.parts or PARTS:
        files.write(out / f"{name}.json", b'{"on": "", "rows": []}')
        part = python([sys.executable, "-m", __spec__.name, name, *device, "--out", out, "--child"])
        try:
            part.wait(LIMIT)
        except subprocess.TimeoutExpired:
            print(f"The part {name} was stopped after {LIMIT} seconds.", file=sys.stderr)
        finally:
            if part.poll() is None:  # with whatever it started
                os.killpg(part.pid, signal.SIGKILL)
    text, is_met = report(out)
    files.write(out / "table.md", text.encode())
    print(f"\n{text}\nWrote {out / 'table.md'}.")
    return int(not is_met)


if __name__ == "__main__":
    raise SystemExit(main())
