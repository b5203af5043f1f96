"""What is measured, the most telling first. Only the worker that does an item imports JAX."""

import contextlib
import importlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.__main__ import seconds

CHECKOUT = Path(__file__).parents[2]
ROUNDS = 3

Row = tuple[str, str, str, bool | None]  # what, the target, what was found, and whether it is met
Item = Callable[[], Iterator[Row]]


def gradients() -> Iterator[Row]:
    status, _ = _command("gradcheck")
    yield "the gradient checks", "pass", "fail" if status else "pass", not status


def tests(path: str) -> Iterator[Row]:
    """In this process, since a TPU serves only one."""
    import pytest

    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with contextlib.redirect_stdout(printed := io.StringIO()):
        status = pytest.main(["-q", "--tb=line", "-p", "no:cacheprovider", str(CHECKOUT / path)])
    print(printed.getvalue())
    lines = printed.getvalue().splitlines()
    failed = [line.split()[1].partition("::")[2] for line in lines if line.startswith("FAILED")]
    yield f"`{path}`", "pass", "; ".join([*lines[-1:], *failed[:5]]), not status


def claims(name: str) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        status, printed = _command("reproduce", name, "--out", folder, "--json")
    stored = json.loads(printed)
    found = stored.get("claims", [])
    faults = [f"{x['name']}: {x['measured']}" for x in found if not x["holds"]]
    faults += [x["error"] for x in stored.get("errors", [stored])]
    held = f"{sum(x['holds'] for x in found)} of {len(found)}"
    yield f"the claims of `{name}`", "all hold", "; ".join([held, *faults]), not status


def raced(
    module: str, function: str, target: float, *arguments: Any, **options: Any
) -> Iterator[Row]:
    """Against PyTorch, or against its other peers if that is none of them."""
    from benchmarks import race

    whole = getattr(importlib.import_module(f"benchmarks.{module}"), function)(
        *arguments, **options
    )
    peers = {name: peer for name, peer in whole.peers.items() if "PyTorch" in name}
    found = race.run(whole._replace(peers=peers or whole.peers), ROUNDS, with_peers=True)
    ours = f"{seconds(found['seconds'])}, after {seconds(found['compile_seconds'])} to compile"
    for name, peer in found["peers"].items():
        if peer.get("missing"):
            yield whole.work, f"{target}× {name}", f"{ours}; the peer is not installed", None
            continue
        ratio = f"{ours}; {peer['ratio']:.2f}×{', but the results differ' * (not peer['agrees'])}"
        yield whole.work, f"{target}× {name}", ratio, peer["agrees"] and peer["ratio"] >= target


def language(model: str, target: float, **sizes: int) -> Iterator[Row]:
    from experiments import english

    build = english.recurrent if model == "GRU" else english.transformer
    return raced("grid.sequences", "gradient", target, f"a {model}", build, target, **sizes)


def simulations() -> Iterator[Row]:
    import jax

    from justenough_jax import anonymity, montecarlo

    def in_circle(key: jax.Array) -> jax.Array:
        return (jax.random.uniform(key, (2,)) ** 2).sum() < 1

    key = jax.random.key(0)
    taken = _time(partial(anonymity.simulate_loners, key, 750, 2190, 10**6))
    yield "a million loner trials", "under 20 ms", seconds(taken), taken < 0.02
    taken = _time(partial(montecarlo.estimate, in_circle, key, 10**8))
    yield "`montecarlo.estimate`, 10⁸ trials", "–", seconds(taken), None


def attention() -> Iterator[Row]:
    """What keeping to float32, and to our own rule, costs beside cuDNN's kernel in bfloat16."""
    import jax

    from justenough_jax.network import Attention

    key, kernel = jax.random.key(0), "cudnn" if jax.default_backend() == "gpu" else "xla"
    layer, a = Attention.init(key, 512, 8), jax.random.normal(key, (8, 1024, 512))

    def fused(layer: Attention, a: jax.Array) -> jax.Array:
        q, k, v = jax.numpy.unstack(layer.inputs.forward(a).reshape(8, 1024, 3, 8, 64), axis=2)
        q, k, v = (each.astype("bfloat16") for each in (q, k, v))
        mixed = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=kernel)  # type: ignore[call-overload]
        return layer.output.forward(mixed.reshape(a.shape).astype(a.dtype))

    ours = _time(partial(jax.jit(Attention.backward), layer, a, a))
    theirs = _time(partial(jax.jit(lambda *given: jax.vjp(fused, *given)[1](given[1])), layer, a))
    work = "attention's gradient, 8 × 1,024 tokens, beside the fused kernel in bfloat16"
    yield work, "–", f"{seconds(ours)}; {theirs / ours:.2f}×", None


def _time(runner: Callable[[], Any]) -> float:
    from benchmarks import race

    return min(race.timed(runner)[1] for _ in range(1 + ROUNDS))


def _command(*arguments: str) -> tuple[int, str]:
    from justenough_jax.apps.cli import main

    with contextlib.redirect_stdout(printed := io.StringIO()):
        return main(arguments), printed.getvalue()


FIRST: dict[str, Item] = {
    "gradients": gradients,
    "training": partial(raced, "networks", "estimator", 2, 2),
    "twins": partial(tests, "tests/devices/test_twins.py"),
    "sweep": partial(raced, "sweeps", "digits", 20, 4),
    "simulations": simulations,
    "images": partial(raced, "grid.images", "gradient", 1, 64, 56),
    "transformer": partial(language, "transformer", 1.2, blocks=4, units=256, heads=4, context=256),
    "logits": partial(raced, "grid.logits", "last_layer", 2, 4096, 256, 32768),
    "5-nn": partial(raced, "classifiers", "on_the_device", 1, 5),
    "30-nn": partial(raced, "classifiers", "on_the_device", 1, 30),
    "curvature": partial(raced, "grid.curvature", "diagonal", 100),
    "attention": attention,
    "gru": partial(language, "GRU", 1, units=128, batch=32, context=64),
}
TESTS = (
    "devices/test_residence",
    "estimators/test_kernels",
    "test_information",
    "estimators/test_sparse_rows",
    "geometry/test_neighbours",
    "network/test_sequences",
    "network/test_curvature",
)
PARTS: dict[str, dict[str, Item]] = {
    "first": FIRST,
    "claims": {
        f"claims:{path.stem}": partial(claims, path.stem)
        for path in sorted((CHECKOUT / "experiments").glob("[a-z]*.py"))
    },
    "tests": {f"tests:{Path(x).name[5:]}": partial(tests, f"tests/{x}.py") for x in TESTS},
}
ITEMS = {name: item for part in PARTS.values() for name, item in part.items()}
