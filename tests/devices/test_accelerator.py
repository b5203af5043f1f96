"""The measuring run keeps what it has found, whatever happens next."""

import json
import select
import subprocess
import sys
from pathlib import Path

from benchmarks.accelerator import __main__ as accelerator

# The real worker, with three of its items replaced.
WORKER = """
import os, runpy, subprocess, sys, time
from benchmarks.accelerator.items import ITEMS

def hanging():
    yield "half", "–", "done", None
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(99)"])
    print("hanging", flush=True)
    time.sleep(99)

ITEMS.update(gradients=lambda: 1 / 0, training=lambda: os._exit(3), sweep=hanging)
runpy.run_module("benchmarks.accelerator.worker", run_name="__main__")
"""


def test_an_error_or_a_crash_costs_no_other_item_and_parts_are_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(accelerator, "WORKER", ("-c", WORKER))
    options = ["--device", "cpu", "--out", str(tmp_path)]
    assert accelerator.main(["gradients", "training", "claims:cancer_test", *options]) == 1
    assert sorted(x.name for x in tmp_path.iterdir()) == ["gradients.json", "gradients.md"]
    other = {"gru": {"on": "a card", "rows": [["a GRU", "1×", "2×", True]], "seconds": 1}}
    (tmp_path / "other.json").write_text(json.dumps(other))
    accelerator.main([*map(str, tmp_path.glob("*.json")), *options])
    table = (tmp_path / "merged.md").read_text(encoding="utf-8")
    for row in ("ZeroDivisionError", "it crashed, **missed**", "| 6 of 6 |", "| 2× |", "a card"):
        assert row in table
    assert "Still to run: training twins" in table


def test_an_item_that_hangs_is_stopped_in_time(tmp_path, monkeypatch):
    monkeypatch.setattr(accelerator, "WORKER", ("-c", "import time; time.sleep(99)"))
    monkeypatch.setattr(accelerator, "LIMIT", 0.3)
    assert accelerator.main(["--out", str(tmp_path)]) == 1
    assert "| gradients | finish | stopped after" in (tmp_path / "first.md").read_text()


def test_a_kill_keeps_the_rows_so_far_and_leaves_no_process(tmp_path):
    program = f"import benchmarks.accelerator.__main__ as a; a.WORKER = '-c', {WORKER!r}; a.main()"
    command = [sys.executable, "-c", program, "sweep", "--device", "cpu", "--out", tmp_path]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], stderr=subprocess.PIPE) as run:
        assert b"hanging\n" in run.stderr
        stored = tmp_path / "sweep.md"
        while not stored.exists() or "half" not in stored.read_text(encoding="utf-8"):
            assert run.poll() is None
        run.kill()
        assert select.select([run.stderr], [], [], 10)[0]
        assert run.stderr.read() == b""  # each process that it started held this pipe open
