"""Whole commands, as a user waits for them: with no compiled code in the cache, then again."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np


def measure() -> Iterator[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _write_messages(folder / "messages.tsv")
        _write_people(folder / "people.csv", 10_000_000)
        write_measurements(folder / "classes.csv", 30_000, 20, 1000)
        _write_topics(folder / "topics.tsv")
        for command in (
            "--help",
            "devices",
            "train digits --out network",
            "train messages.tsv --model naive-bayes --out filter",
            "train classes.csv --model naive-bayes --out classes",
            "train topics.tsv --model naive-bayes --out topics",
            "predict filter --text prize",
            "loners --people 3e8 --buckets 1e12",
            "audit people.csv",
            "reproduce",
        ):
            with tempfile.TemporaryDirectory() as cache:
                (first, memory), (again, _) = (_run(command, folder, cache) for _ in range(2))
            yield {
                "command": command,
                "first_seconds": first,
                "again_seconds": again,
                "peak_megabytes": memory,
            }


def environment(folder: Path, cache: str) -> dict[str, str]:
    return {
        **os.environ,
        "XDG_CACHE_HOME": cache,
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "MPLCONFIGDIR": str(folder),  # or each new cache would mean listing the fonts again
    }


def write_measurements(path: Path, rows: int, columns: int, classes: int) -> None:
    """Simulated numbers about a centre for each class. A third of the columns are skewed."""
    rng, labels = np.random.default_rng(0), np.arange(rows) % classes
    x = rng.normal(size=(classes, columns))[labels] + rng.normal(size=(rows, columns))
    x[:, ::3] = np.exp(x[:, ::3])
    header = ",".join([*(f"c{i}" for i in range(columns)), "label"])
    np.savetxt(
        path, np.c_[x, labels], ["%.4f"] * columns + ["k%d"], ",", header=header, comments=""
    )


def _write_topics(path: Path) -> None:
    """30,000 simulated messages in 1,000 classes, from 100,000 words."""
    rng, labels = np.random.default_rng(0), np.arange(30_000) % 1000
    words = np.array(list(map("".join, rng.choice(list("abcdefghijklmnop"), (100_000, 7)))))
    own = 100 * labels[:, None] + rng.integers(0, 100, (len(labels), 10))
    picks = np.c_[own, rng.integers(0, len(words), (len(labels), 30))]
    path.write_text(
        "".join(f"k{c}\t{' '.join(words[x])}\n" for c, x in zip(labels, picks, strict=True))
    )


def _run(command: str, folder: Path, cache: str) -> tuple[float, float]:
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    arguments = [sys.executable, "-m", "justenough_jax", *command.split()]
    process = subprocess.Popen(
        arguments, cwd=folder, env=environment(folder, cache), stdout=quiet, stderr=quiet
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode:
        raise RuntimeError(f"`justenough {command}` failed.")
    megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return time.perf_counter() - start, usage.ru_maxrss / megabyte


def _write_messages(path: Path) -> None:
    """5,000 simulated messages of twenty words."""
    rng = np.random.default_rng(0)
    words = np.array(
        ["prize", *("".join(x) for x in rng.choice(list("abcdefghijklmnop"), (9999, 6)))]
    )
    picks = (len(words) ** rng.random((5000, 20))).astype(int) + np.arange(5000)[:, None] % 2 * 3
    path.write_text(
        "".join(
            f"{('ham', 'spam')[i % 2]}\t{' '.join(words[row % len(words)])}\n"
            for i, row in enumerate(picks)
        )
    )


def _write_people(path: Path, rows: int) -> None:
    """Eight simulated columns, written a little at a time to keep this process small."""
    rng = np.random.default_rng(0)
    sizes = {"sex": 2, "race": 6, "school": 16, "job": 40, "status": 7}
    values = {
        "zip": [f"{i:05}" for i in range(30_000)],
        "born": np.arange(-11_000, 17_000).astype("datetime64[D]").astype(str).tolist(),
        "hours": list(map(str, range(99))),
        **{name: [f"{name[0]}{i}" for i in range(size)] for name, size in sizes.items()},
    }
    levels = [np.array(each, object) for each in values.values()]
    with path.open("w") as file:
        print(",".join(values), file=file)
        for _ in range(rows // 100_000):
            columns = (rng.choice(each, 100_000) for each in levels)
            print("\n".join(map(",".join, zip(*columns, strict=True))), file=file)
