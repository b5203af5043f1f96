"""Other libraries' models, as they are. None is a dependency, so a test may skip."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gradients.operations import OPERATIONS
from justenough_jax.gradcheck import check, check_function
from tests.gradcheck.test_false_passes import W, product

X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def usual_broadcasting():
    with jax.numpy_rank_promotion("allow"):
        yield


def test_none_is_imported():
    code = "import sys, justenough_jax.gradcheck; print({'torch', 'flax'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_equinox():
    eqx = pytest.importorskip("equinox")
    key = jax.random.key(0)
    model = eqx.nn.Sequential([eqx.nn.MLP(3, 2, 4, 1, jnp.tanh, key=key), eqx.nn.Dropout(0.3)])

    def loss(model, x):
        return jnp.sum(jax.vmap(model)(x, key=jax.random.split(key, 5)) ** 2)

    report = check(loss, eqx.filter_value_and_grad(loss), model, X)
    assert (report.verdict, len(report.leaves)) == ("pass", 4), report

    def wrong(model, x):
        gradient = eqx.filter_grad(loss)(model, x)
        return eqx.tree_at(lambda g: g.layers[0].layers[1].bias, gradient, replace_fn=jnp.negative)

    assert check(loss, wrong, model, X).faulty == (".layers[0].layers[1].bias",)


def test_flax_nnx():
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Linear(3, 4, rngs=rngs),
        nnx.BatchNorm(4, rngs=rngs),
        nnx.Dropout(0.3, rngs=rngs),
        jnp.tanh,
        nnx.Linear(4, 2, rngs=rngs),
    )

    def loss(model, x):
        return jnp.mean(model(x) ** 2)

    report = check(loss, nnx.grad(loss), model, X)
    assert (report.verdict, len(report.leaves)) == ("pass", 6), report
    assert not model.layers[1].mean[...].any()

    def doubled(model, x):
        return jax.tree.map(lambda leaf: 2 * leaf, nnx.grad(loss)(model, x))

    assert check(loss, doubled, model, X).verdict == "fail"


def test_pytorch_tensors():
    torch = pytest.importorskip("torch")
    params = {
        "w": torch.tensor(X.T, requires_grad=True),
        "z": torch.tensor([1 + 2j], requires_grad=True),
    }

    def loss(p, x):
        return torch.tanh(x @ p["w"]).sum() + (p["z"] ** 2).imag.sum()

    def grad(p, x):
        loss(p, x).backward()
        return {name: leaf.grad for name, leaf in p.items()}

    report = check(loss, grad, params, torch.tensor(X))
    assert (report.verdict, report.precision) == ("pass", "float64"), report
    assert params["w"].grad is None
    halved = check(
        loss, lambda *a: {k: g / 2 for k, g in grad(*a).items()}, params, torch.tensor(X)
    )
    assert halved.faulty == ("['w']", "['z']")


@pytest.mark.parametrize(("bug", "faulty"), [("", ()), ("forward mode", ("args[1] (forward)",))])
def test_a_pytorch_function(bug, faulty):
    torch = pytest.importorskip("torch")
    function, args = OPERATIONS["pytorch_two_modes"].problem(bug, seed=0)
    report = check_function(function.__self__, *map(torch.tensor, args), order=2)
    assert (report.faulty, bool(report)) == (faulty, not faulty), report


@pytest.mark.parametrize("factor", [1, -7])
def test_an_equinox_or_nnx_models_own_parameters(factor):
    eqx, nnx = pytest.importorskip("equinox"), pytest.importorskip("flax.nnx")

    class Equinox(eqx.Module):
        w: jax.Array
        rate: float = 0.5

        def __call__(self, a):
            return self.rate * product(factor)(self.w, a)

    class Flax(nnx.Module):
        def __init__(self):
            self.w, self.norm = nnx.Param(W), nnx.BatchNorm(2, rngs=nnx.Rngs(0))

        def __call__(self, a):
            return self.norm(product(factor)(self.w[...], a))

    for model in (Equinox(W), Flax()):
        for report in (check_function(model, X), check_function(lambda m, a: m(a), model, X)):
            assert bool(report) == (factor == 1), report
            assert [".w" in path for path in report.faulty] == [True] * (factor != 1)
    assert not model.norm.mean[...].any()


@pytest.mark.parametrize("factor", [1, -7])
def test_a_pytorch_modules_own_parameters(factor):
    torch = pytest.importorskip("torch")

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, a, w):
            context.save_for_backward(a, w)
            return a @ w

        @staticmethod
        def backward(context, g):
            a, w = context.saved_tensors
            return g @ w.T, factor * a.T @ g

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w, self.norm = torch.nn.Parameter(torch.randn(3, 2)), torch.nn.BatchNorm1d(2)

        def forward(self, a):
            return self.norm(Product.apply(a, self.w))

    torch.manual_seed(0)
    model, x = Model(), torch.tensor(X)
    for call, path in (
        ((model, x), "f.w"),
        ((model.forward, x), "f.args[0].w"),
        ((lambda m, a: m(a), model, x), "args[0].w"),
    ):
        report = check_function(*call)
        assert (len(report.leaves), bool(report)) == (4, factor == 1), report
        assert report.faulty == (f"{path} (reverse)",) * (factor != 1)
    assert (model.w.grad, model.norm.running_mean.any()) == (None, False)
    assert "closes over, 3 in all" in str(check_function(lambda a: model(a), x))
