import os
import subprocess
import sys
from pathlib import Path

import jax


def test_devices_lists_what_jax_sees(cli):
    found = cli("devices", "--json")[1]
    assert (found["backend"], len(found["devices"])) == (jax.default_backend(), jax.device_count())


def test_half_a_cluster_is_refused(cli, monkeypatch):
    monkeypatch.setenv("JUSTENOUGH_COORDINATOR", "127.0.0.1:1")
    status, _, err = cli("devices")
    assert status == 2
    assert "JUSTENOUGH_PROCESSES" in err


def test_prediction_is_light_and_the_cache_is_private(tmp_path):
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    model = Path(__file__).parents[1] / "fixtures/v1-naive-bayes.safetensors"
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "justenough_jax",
        "predict",
        model,
        "--text",
        "long tendrils",
    ]
    done = subprocess.run(
        command, env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[2]
    )
    assert done.stdout.startswith("vine")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"sklearn", "matplotlib", "scipy.stats"}
    cache = tmp_path / "justenough_jax/compiled"
    assert not any(cache.iterdir())  # nothing had to be compiled
    assert cache.stat().st_mode & 0o077 == 0
