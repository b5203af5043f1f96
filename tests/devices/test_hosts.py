"""Two hosts share a study's sweep, are killed, and resume it."""

import csv
import os
import socket
import subprocess
import sys
from pathlib import Path

import jax
from numpy.testing import assert_allclose

STUDY = """
import os, jax
from justenough_jax import sweep
from justenough_jax.sweep import workers

class Config:
    runs: int = 40

def run(config):
    def logged(programs, missing, inputs, real=workers.finished):
        if "STOP" in os.environ and rounds:
            jax.experimental.multihost_utils.sync_global_devices("both")
            os._exit(9)
        rounds.append(1)
        os.write(2, f"did {missing[0]}\\n".encode())
        return real(programs, missing, inputs)

    rounds, workers.finished = [], logged
    return sweep.run(lambda key: {"z": jax.random.normal(key)}, jax.random.key(0), config.runs)
"""


def two_hosts(folder, *options, **variables):
    """Each one's status, and the runs that it did."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        variables["JUSTENOUGH_COORDINATOR"] = f"127.0.0.1:{free.getsockname()[1]}"
    variables |= {"JUSTENOUGH_PROCESSES": "2", "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "justenough_jax", "reproduce", "study.py", "--device", "cpu"]
    hosts = [
        subprocess.Popen(
            [*command, *options],
            cwd=folder,
            env=os.environ | variables | {"JUSTENOUGH_PROCESS_ID": str(i)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for i in range(2)
    ]
    try:
        said = [host.communicate(timeout=120)[1].splitlines() for host in hosts]
    finally:
        [host.kill() for host in hosts]
    did = [[x for line in own if line[:4] == "did " for x in eval(line[4:])] for own in said]
    return [host.returncode for host in hosts], did


def test_each_run_is_done_once_by_one_host_and_survives_a_kill(tmp_path):
    (tmp_path / "study.py").write_text(STUDY)
    statuses, before = two_hosts(tmp_path, STOP="1")
    assert 0 not in statuses
    statuses, after = two_hosts(tmp_path, "--resume")
    assert statuses == [0, 0]
    assert all(before + after)
    assert sorted(row for own in before + after for row in own) == list(range(40))
    rows = csv.DictReader((tmp_path / "results/runs.csv").read_text().splitlines())
    wanted = [jax.random.normal(jax.random.fold_in(jax.random.key(0), i)) for i in range(40)]
    assert_allclose([float(row["z"]) for row in rows], wanted, rtol=1e-6)
