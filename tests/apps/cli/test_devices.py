import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from justenough_jax import InputError, devices
from justenough_jax.apps.cli import runtime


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
    model = Path(__file__).parents[2] / "fixtures/v1-naive-bayes.safetensors"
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
        command, env=environment, capture_output=True, text=True, cwd=Path(__file__).parents[3]
    )
    assert done.stdout.startswith("vine")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"sklearn", "matplotlib", "scipy.stats"}
    cache = tmp_path / "justenough_jax/compiled"
    assert not any(cache.iterdir())  # nothing had to be compiled
    assert cache.stat().st_mode & 0o077 == 0


BROKEN = {
    "as it loads": "def initialize(): raise RuntimeError('Unable to load cuFFT.')",
    "as it starts": """
from jax.extend.backend import register_backend_factory
def start(): raise RuntimeError('Unable to load cuFFT.')
def initialize(): register_backend_factory('rocm', start, fail_quietly=False)
""",
}


@pytest.mark.parametrize("when", BROKEN)
def test_a_broken_gpu_build_is_named_and_does_not_stop_the_cpu(when, tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/broken.py").write_text(BROKEN[when])
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}{os.pathsep}{Path(__file__).parents[3]}"}
    environment.pop("JAX_PLATFORMS", None)
    command = [sys.executable, "-m", "justenough_jax", "devices", "--device"]
    cpu, gpu = (
        subprocess.run([*command, kind], env=environment, capture_output=True, text=True)
        for kind in ("cpu", "gpu")
    )
    assert (cpu.returncode, cpu.stderr) == (0, "")
    if gpu.returncode:  # or else there is a real one
        assert "cuFFT" in gpu.stderr
        assert not any(words in gpu.stderr for words in ("Traceback", "pip install"))


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="there is an accelerator")
@pytest.mark.parametrize("system", ["linux", "darwin", "win32"])
def test_the_install_line_is_offered_only_where_it_can_work(system, monkeypatch):
    monkeypatch.setattr(sys, "platform", system)
    with pytest.raises(InputError, match="no GPU") as raised:
        devices.find("gpu")
    assert ("pip install" in str(raised.value)) == (system == "linux")


def test_a_clusters_process_takes_only_the_memory_it_needs_has_no_cache_and_obeys_sigterm(tmp_path):
    code = """
import os, time, jax
from justenough_jax.apps.cli.runtime import computing_on
with computing_on("cpu"):
    cache = jax.config.jax_compilation_cache_dir
    print(os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], cache, flush=True)
    time.sleep(60)
"""
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = f"127.0.0.1:{free.getsockname()[1]}", "1", "0"
    environment = {**os.environ, **dict(zip(runtime.CLUSTER, cluster, strict=True))}
    for name in ("JAX_COMPILATION_CACHE_DIR", "XLA_PYTHON_CLIENT_PREALLOCATE"):
        environment.pop(name, None)
    environment |= {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(Path(__file__).parents[3])}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline() == b"false None\n"
            process.terminate()
            assert process.wait(10) == -signal.SIGTERM
        finally:
            process.kill()
