import gc
import json
import os
from pathlib import Path

import jax
import pytest
from hypothesis import Phase, settings

from justenough_jax.apps.cli import main

# Nearly all of the tests' time goes on compiling small programs, so ask for less optimisation.
# `make wheel-check` runs every experiment as users get it.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
    " --xla_cpu_parallel_codegen_split_count=1"
)
if jax.__version__.startswith("0.10."):
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["JAX_COMPILATION_CACHE_DIR"] = ""  # leave the user's cache alone
os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
jax.config.update("jax_traceback_in_locations_limit", 0)
gc.set_threshold(100_000)  # as the command does: tracing makes many objects, and little garbage

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a failure can take minutes
)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def strict_broadcasting():
    with jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def traces():
    """A list that grows whenever JAX traces or compiles anything."""
    events = []

    def listen(event, duration, **details):
        if event.startswith("/jax/core/compile/"):
            events.append((event, details))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def real_data():
    """Gives a path under JUSTENOUGH_DATA, or skips the test."""

    def find(name):
        root = os.environ.get("JUSTENOUGH_DATA")
        if not root or not (Path(root) / name).exists():
            pytest.skip(f"needs real data: set JUSTENOUGH_DATA to a folder that holds {name}")
        return Path(root) / name

    return find


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder. Gives its status, output (JSON if asked) and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        arguments = list(map(str, arguments))
        with jax.numpy_rank_promotion("allow"):
            status = main(arguments)
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in arguments else out, err

    return run
