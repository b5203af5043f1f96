"""The same work on one device, on four, and in two processes; and lowered for GPUs and TPUs."""

import importlib
import os
import pkgutil
import runpy
import socket
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE
from unittest.mock import patch

import jax
import numpy as np
import optax
import pytest

import justenough_jax
from justenough_jax import anonymity, estimators, information, montecarlo, network
from justenough_jax.anonymity import crowds
from justenough_jax.apps.homework import answers
from justenough_jax.apps.playground import choices, points, session
from justenough_jax.estimators import feeding
from justenough_jax.estimators.kernels import chunks, nearest, screening
from justenough_jax.geometry import neighbours
from justenough_jax.montecarlo import order_statistics
from justenough_jax.network import attribution, curvature, training

EPOCH = training.epoch.__wrapped__
WORKLOAD = Path(__file__).with_name("workload.py")


def launch(out, devices, **variables):
    environment = {
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        **variables,
    }
    environment["PYTHONPATH"] = str(WORKLOAD.parents[2])
    return subprocess.Popen(
        [sys.executable, WORKLOAD, out], env=environment, stdout=PIPE, stderr=PIPE, text=True
    )


def compiled_functions():
    """Every jitted function of the package, and each module attribute that holds it."""
    found = {}
    for info in pkgutil.walk_packages(justenough_jax.__path__, "justenough_jax."):
        module = importlib.import_module(info.name)
        for name, value in vars(module).items():
            for holder in (module, name), (value, "__wrapped__"):  # as in `checks.before`
                if isinstance(function := getattr(*holder, None), jax.stages.Wrapped):
                    found.setdefault(function, {})[holder] = None
    return found


def the_rest():
    """Calls of the compiled functions that the workload does not reach."""
    key, x, t = (
        jax.random.key(0),
        np.ones((4, 3), np.float32),
        np.eye(2, dtype=np.float32)[[0, 1, 0, 1]],
    )

    def monte_carlo():
        montecarlo.estimate_function(abs, jax.random.normal, key, 9)
        montecarlo.tail_probability(sum, key, 2.0, 2, chains=20)
        montecarlo.quantiles(jax.random.normal, key, 9, 0.5)
        with patch.object(order_statistics, "MOST_STORED", 0):
            montecarlo.quantiles(jax.random.normal, key, 9, 0.5)

    def traced_only():
        params = network.init(key, (3, 4, 2))
        for function in (
            network.loss,
            network.backprop,
            network.sensitivities,
            network.per_example_norms,
        ):
            function(params, x, t)
        network.clipped_gradient(params, x, t, 1.0)
        network.custom_vjp.linear_cross_entropy(params[0], x, np.arange(4))
        images = network.Convolution.init(key, 2, 1, 2), network.MaxPool(), network.Flatten()
        network.backprop(images, np.ones((4, 3, 3, 1), np.float32), t)
        network.forward(params, x), training.accuracy(params, x, np.arange(4) % 2, "relu")
        training.train(key, params, x, t, training.lecture_recipe(), 1)
        training.train(key, params, x, t, training.Recipe(optax.adam(1), bfloat16=True), 1)
        sequences = network.Embedding.init(key, 4, 2), network.Attention.init(key, 2, 1)
        sequences += network.GRU.init(key, 2, 2), network.BatchNorm.init(2)
        rows, recipe = [np.ones((4, 3), int)] * 2, training.Recipe(optax.sgd(1))
        training.fit(key, sequences, *rows, recipe, 1, validation=rows)
        network.per_example_norms(sequences, *rows)
        attribution.integrated_gradients(params, x[0], x[1], t[0])
        attribution.weight_contributions(params, x[0], t[0])
        attribution.influence(params, x[0], t[0], x, t)
        network.pull_back(params, x, t), curvature.ntk(params, x, x)
        curvature.gauss_newton_diagonal(params, x, t), curvature.gradient_variance(params, x, t)
        curvature.gauss_newton_product(params, x, t, params)
        curvature.top_eigenvalues(key, params, x, t), curvature.solve(params, x, t, params, 1.0)
        curvature.influence(params, x[0], t[0], x, t, 1.0), curvature.laplace(params, x, x, t)
        montecarlo.estimate_until(jax.random.normal, key, 0.1)
        (
            montecarlo.estimate(jax.random.normal, key, 9),
            montecarlo.outcomes(jax.random.normal, key, 9),
        )
        monte_carlo()
        anonymity.simulate_loners(key, 9, 2**40, 9), information.log_softmax(x)
        neighbours.search(x, x, 1)
        information.label_cross_entropy(x, np.arange(4) % 3), information.entropy(x)

    jax.eval_shape(traced_only)
    answers.problem(np.random.default_rng(0), (2, 2), rate=1, offset=0)
    shown = session.Session(choices.Setup(), points.simulated(choices.Setup()))
    with patch.object(training, "epoch", EPOCH):  # its recipe holds tracers, so is lowered in place
        shown.advance(), shown.frame(), shown.worked(0)
    with patch.object(screening, "WORTH_COMPILING", 0):
        for p in (1, 2):
            nearest.Index(np.eye(20), p).search(np.eye(20), 1)
    on_device, y = jax.device_put(np.eye(20, dtype=np.float32)), np.arange(20) % 2
    feeding.copies(on_device)
    for model in (
        estimators.GaussianNB(var_smoothing=0, widen_constants=False),
        estimators.BernoulliNB(),
        estimators.MultinomialNB(),
        estimators.CategoricalNB(),
        estimators.KNeighborsClassifier(1, metric="cosine"),
        estimators.KNeighborsClassifier(1, p=1),
        estimators.MLPClassifier((), solver="lbfgs", max_iter=1),
    ):
        model.fit(on_device, y).predict(on_device)
    chunks.take(on_device, y), montecarlo.outcomes(jax.random.normal, key, 9), monte_carlo()
    crowds.laws(9, crowds.Buckets.of(9)), crowds.alone(9, np.ones(1))


@pytest.fixture(scope="module")
def one_device():
    """The workload's results here, and the arguments that each compiled function was given."""
    calls = {function: [] for function in compiled_functions()}

    def abstract(x):
        return jax.ShapeDtypeStruct(x.shape, jax.typeof(x).dtype) if hasattr(x, "shape") else x

    def recording(function, method=None):
        def call(*args, **options):
            shapes = jax.tree.map(abstract, (args, options))
            calls[function].append((shapes, jax.config.read("jax_enable_x64")))
            return (method or function)(*args, **options)

        if method is None:
            call.trace, call.lower = (
                recording(function, x) for x in (function.trace, function.lower)
            )
            call.eval_shape = function.eval_shape
        return call

    jax.clear_caches()  # or functions called inside others would not be called again
    with pytest.MonkeyPatch.context() as patch, jax.default_device(jax.devices("cpu")[0]):
        for function, holders in compiled_functions().items():
            for module, name in holders:
                patch.setattr(module, name, recording(function))
        results = runpy.run_path(str(WORKLOAD))["work"]()
        the_rest()
    return results, calls


def assert_same(process, path, wanted, devices):
    try:
        printed, errors = process.communicate(timeout=280)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    assert printed == "Saved.\n"
    with np.load(path) as found:
        assert (found["devices"], found["share"]) == (devices, 1 / devices)
        for name, value in wanted.items():
            np.testing.assert_allclose(
                found[name],
                value,
                rtol=0,
                atol=0 if name.startswith("exact") else 1e-5,
                err_msg=name,
            )


def test_four_devices_give_what_one_does(one_device, tmp_path):
    assert_same(launch(tmp_path / "out.npz", 4), tmp_path / "out.npz", one_device[0], 4)


def test_two_processes_give_what_one_does(one_device, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = {
            "JUSTENOUGH_COORDINATOR": f"127.0.0.1:{free.getsockname()[1]}",
            "JUSTENOUGH_PROCESSES": "2",
        }
    processes = [
        launch(tmp_path / f"{i}.npz", 1, JUSTENOUGH_PROCESS_ID=str(i), **cluster) for i in range(2)
    ]
    try:
        for i, process in enumerate(processes):
            assert_same(process, tmp_path / f"{i}.npz", one_device[0], 2)
    finally:
        processes[1].kill()


def test_every_compiled_function_lowers_for_cuda_and_tpu(one_device):
    assert len(one_device[1]) > 25
    assert [function for function, calls in one_device[1].items() if not calls] == []
    for function, calls in one_device[1].items():
        for (args, options), x64 in {repr(call): call for call in calls}.values():
            with jax.enable_x64(x64), jax.numpy_rank_promotion("allow"):
                lowered = jax.export.export(function, platforms=("cuda", "tpu"))(*args, **options)
            products = [
                line for line in lowered.mlir_module().splitlines() if "hlo.dot_general" in line
            ]
            assert all("HIGHEST" in line or "bf16" in line for line in products), function
