"""Run the races, each in a fresh process, and print their tables in Markdown."""

import argparse
import importlib
import json
import os
import platform
import subprocess
import sys
from typing import Any

RACES: dict[str, tuple] = {
    "lecture-sgd": ("networks", "lecture_sgd"),
    "adam": ("networks", "adam"),
    "estimator": ("networks", "estimator"),
    "seeds": ("networks", "seeds"),
    "sweep": ("sweeps", "digits"),
    "clipping": ("layers", "clipping"),
    "convolution": ("layers", "convolution"),
    "gaussian-fit": ("classifiers", "bayes", "Gaussian", "fit", 6),
    "gaussian-predict": ("classifiers", "bayes", "Gaussian", "predict", 12),
    "multinomial-fit": ("classifiers", "bayes", "Multinomial", "fit", 3),
    "multinomial-predict": ("classifiers", "bayes", "Multinomial", "predict", 1.2),
    "knn": ("classifiers", "nearest"),
    "loners": ("privacy", "loners"),
    "k-l-t": ("privacy", "k_l_t"),
}
TWINS = (
    "single_steps",
    "convolution_twins",
    "cross_entropy",
    "softmax",
    "shortlist",
    "examples_in_blocks",
    "host_kernels",
    "sparse_counts",
    "screening",
    "tiles",
    "unrolled_keys",
    "chain",
    "start_up",
)
GRID = (
    "core",
    "functions",
    "tails",
    "logits",
    "images",
    "sequences",
    "curvature",
    "estimators",
    "commands",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"any of {', '.join(RACES)}, twins, grid, grid-PART, commands; by default, all",
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--no-scaling", action="store_true", help="skip our runs at ten times the size"
    )
    parser.add_argument(
        "--offline", action="store_true", help="skip what needs real data or file readers"
    )
    parser.add_argument("--child", type=int, metavar="SCALE", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.child and asked.names[0].startswith("grid-"):
        print(json.dumps(grid(asked.names[0].removeprefix("grid-"), asked.rounds)))
        return 0
    if asked.child and asked.names[0] in TWINS:
        print(json.dumps(twin(asked.names[0], asked.rounds)))
        return 0
    if asked.child:
        print(json.dumps(race(asked.names[0], asked.child, asked.rounds)))
        return 0
    parts = [f"grid-{part}" for part in GRID]
    names = asked.names or [*RACES, "twins", "grid", "commands"]
    names = [each for name in names for each in (parts if name == "grid" else [name])]
    if unknown := set(names) - {*RACES, "twins", *parts, "commands"}:
        parser.error(f"there is no race called {', '.join(unknown)}")
    names = [name for name in names if not (asked.offline and name.endswith(("k-l-t", "commands")))]

    results = []
    for name in filter(RACES.__contains__, names):
        print(f"Racing {name}", file=sys.stderr)
        large = None if asked.no_scaling else in_child(name, 10, rounds=min(asked.rounds, 3))
        results.append({**in_child(name, 1, asked.rounds), "large": large})
    if results:
        show(results)
    if "twins" in names:
        print("Racing the tuned twins", file=sys.stderr)
        twins = [each for name in TWINS for each in in_child(name, 1, asked.rounds)]
        show_speeds(twins)
        results += twins
    for name in filter(parts.__contains__, names):
        print(f"Racing the {name}", file=sys.stderr)
        rows = in_child(name, 1, min(asked.rounds, 3 if name == "grid-commands" else 5))
        show_speeds(rows, with_first=True)
        results += rows
    if "commands" in names:
        from benchmarks import commands

        rows = [
            [
                f"`{x['command']}`",
                seconds(x["first_seconds"]),
                seconds(x["again_seconds"]),
                f"{x['peak_megabytes']:,.0f} MB",
            ]
            for x in commands.measure()
        ]
        table(["`justenough …`", "first run", "again", "peak memory"], rows)
    return int(any(peer.get("agrees") is False for x in results for peer in x["peers"].values()))


def race(name: str, scale: int, rounds: int) -> dict[str, Any]:
    import jax

    from benchmarks import race

    module, function, *arguments = *RACES[name], scale
    build = getattr(importlib.import_module(f"benchmarks.{module}"), function)
    found = race.run(build(*arguments), rounds, with_peers=scale == 1)
    device = f"{jax.devices()[0].device_kind} ({os.cpu_count()} cores, {platform.machine()})"
    rates = f"{race.matmul_rate() / 1e9:,.0f} GFLOP/s and {race.memory_rate() / 1e9:,.0f} GB/s"
    return found | {"machine": f"{device}, JAX {jax.__version__}; measured at {rates}"}


def twin(name: str, rounds: int) -> list[dict[str, Any]]:
    from benchmarks import race, twins

    built = getattr(twins, name)()
    return [race.run(x, rounds, True) for x in ([built] if isinstance(built, race.Race) else built)]


def grid(part: str, rounds: int) -> list[dict[str, Any]]:
    from benchmarks import race

    races = importlib.import_module(f"benchmarks.grid.{part}").races()
    return [race.run(each, rounds, with_peers=True) for each in races]


def in_child(name: str, scale: int, rounds: int) -> Any:
    options = ["--child", str(scale), "--rounds", str(rounds)]
    command = [sys.executable, "-m", "benchmarks", name, *options]
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}  # peers need room too
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def show_speeds(results: list[dict[str, Any]], with_first: bool = False) -> None:
    rows = []
    for found in results:
        for i, (name, peer) in enumerate(found["peers"].items()):
            start = ["", ""] if i else [found["work"], timing(found)]
            if peer.get("missing"):
                rows.append([*start, name, "not installed", "", ""])
                continue
            ratio = f"{peer['ratio']:,.{2 if peer['ratio'] < 10 else 1}f}×"
            ratio += "" if peer["agrees"] else ", BUT THE RESULTS DIFFER"
            target = f"{peer['target']}×" if peer["target"] else ""
            target += ", missed" if peer["ratio"] < (peer["target"] or 0) else ""
            first = [f"{peer['first_ratio']:.2f}×"] * with_first
            rows.append([*start, name, timing(peer), ratio, target, *first])
    table(
        ["work", "ours", "peer", "theirs", "speed-up", "target", *["first call"] * with_first], rows
    )


def show(results: list[dict[str, Any]]) -> None:
    print(f"{results[0]['machine']}.\n")
    show_speeds(results)
    rows = [
        [
            x["work"],
            seconds(x["compile_seconds"]),
            "".join(f"{share:.0%} of {kind}" for kind, share in x["share_of_rate"].items()) or "–",
            f"{x['extra_megabytes']:,.0f} MB",
            f"{x['large']['seconds'] / x['seconds']:.1f}×, {x['large']['extra_megabytes']:,.0f} MB"
            if x["large"]
            else "–",
        ]
        for x in results
    ]
    header = ["work", "compiling", "share of the machine's rate", "memory", "at ten times the size"]
    table(header, rows)


def timing(found: dict[str, Any]) -> str:
    return f"{seconds(found['seconds'])} ± {found['spread']:.0%}"


def seconds(value: float) -> str:
    if value < 0.01:
        return f"{1000 * value:.2g} ms"
    return f"{value:,.1f} s" if value >= 1 else f"{1000 * value:.0f} ms"


def table(header: list[str], rows: list[list[str]]) -> None:
    print(
        "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)),
        end="\n\n",
        flush=True,
    )


if __name__ == "__main__":
    raise SystemExit(main())
