from pathlib import Path

import pytest

IN_NUMPY = """
import numpy as np

def sigma(n):
    return 1 / (1 + np.exp(-n))

def sigma_prime(n):
    return sigma(n) * (1 - sigma(n))

def softmax(n):
    e = np.exp(n - n.max())
    return e / e.sum()

def xe(t, y):
    return -np.sum(t * np.log(y))

def forward(W, b, x):
    n, a = {}, {0: x}
    for i in (1, 2, 3):
        n[i] = W[i].T @ a[i - 1] + b[i]
        a[i] = softmax(n[i]) if i == 3 else sigma(n[i])
    return n, a

def backward(W, b, x, t, alpha):
    n, a = forward(W, b, x)
    e = t - a[3]
    S = {3: -e}
    for i in (3, 2, 1):
        if i > 1: S[i - 1] = sigma_prime(n[i - 1]) * (W[i] @ S[i])
        W[i] -= alpha * np.outer(a[i - 1], S[i]); b[i] -= alpha * S[i]
    return S, W, b
"""
IN_JAX = """
import jax, jax.numpy as jnp

def softmax(n):
    return jnp.exp(n - jax.nn.logsumexp(n))

def xe(t, y):
    return float(jnp.dot(t, -jnp.log(y + 1e-12)))

def forward(W, b, x):
    ns, activations = [], [jnp.asarray(x)[:, None]]
    for i in sorted(W):
        ns.append(jnp.einsum("jk,jl->kl", W[i], activations[-1]) + b[i][:, None])
        activations.append(jax.nn.sigmoid(ns[-1]) if i < 3 else softmax(ns[-1]))
    return ns, activations

def backward(W, b, x, t, alpha):
    _, a = forward(W, b, x)
    print("thinking")
    S = [a[3] - t[:, None]]
    for i in (2, 1):
        S.insert(0, jnp.diag((a[i] * (1 - a[i]))[:, 0]) @ W[i + 1] @ S[0])
    weights = {i: W[i] - alpha * a[i - 1] @ S[i - 1].T for i in W}
    return S, weights, {i: b[i] - alpha * S[i - 1][:, 0] for i in b}
"""
PASS_BACK, UPDATE = IN_NUMPY.splitlines(keepends=True)[-3:-1]


def marked(cli, answer):
    Path("mine.py").write_text(answer, encoding="utf-8")
    status, out, _ = cli("homework", "mine.py", "--json")
    return status, next((x for x in out.get("steps", ()) if x["verdict"] != "right"), out)


def test_the_exercise_is_written_once_and_then_marked(cli):
    assert cli("homework")[0] == 0
    starter = Path("homework.py").read_bytes()
    status, out, _ = cli("homework")
    assert (status, Path("homework.py").read_bytes()) == (1, starter)
    assert "softmax: not written\nxe: not reached" in out


@pytest.mark.parametrize("answer", [IN_NUMPY, IN_JAX], ids=["numpy", "jax"])
def test_a_right_answer_is_accepted_however_it_is_written(cli, answer):
    assert marked(cli, answer)[0] == 0


@pytest.mark.parametrize(
    ("right", "wrong", "quantity", "mistake"),
    [
        ("sigma_prime(n[i - 1]) * ", "", "S[2]", "σ′ is left out"),
        ("sigma_prime(n[i - 1])", "sigma_prime(a[i - 1])", "S[2]", "σ′ is taken at a"),
        ("(W[i] @ S[i])", "(W[i].T @ S[i])", "S[2]", "W is transposed"),
        ("W[i].T @ a", "W[i] @ a", "n[1]", "W is transposed"),
        ("t - a[3]", "a[3] - t", "S[3]", "the sign of e"),
        (PASS_BACK + UPDATE, UPDATE + PASS_BACK, "S[2]", "the weights are updated too early"),
        ("n - n.max()", "n", "softmax(1000, 1001)", "the softmax overflows"),
        ("sigma_prime(n[i - 1]) * (W[i] @", "(W[i].T @", "S[2]", "σ′ is left out; and W is trans"),
        ("W[i] -= ", "W[i] += ", "W[3]", "the step goes uphill"),
        ("W[i] -= alpha", "W[i] -= 0.5", "W[3]", ""),
        ("b[i] -= alpha", "b[i] -= 0.5", "b[3]", ""),
        ("t * np.log(y)", "(t * np.log(y))[:3]", "xe(t, y)", ""),
        ("e / e.sum()", "e / e[:3].sum()", "softmax(0.5, -1, 3, 0, 2)", ""),
        (
            "softmax(n[i]) if",
            "np.exp(n[i]) / np.exp(n[i]).sum() if",
            "a[3]",
            "the softmax overflows",
        ),
        ("np.log(y)", "np.log2(y)", "xe(t, y)", "the logarithm should be the natural"),
        ("    return n, a\n", "    return a\n", "", "it must end with: return n, a"),
        ("e / e.sum()", "e / total", "", "it raises an error"),
    ],
)
def test_the_first_wrong_quantity_and_its_mistake_are_named(cli, right, wrong, quantity, mistake):
    assert IN_NUMPY.count(right) == 1
    status, step = marked(cli, IN_NUMPY.replace(right, wrong))
    assert (status, step["quantity"], step["mistake"][: len(mistake)]) == (1, quantity, mistake)
    assert mistake in cli("homework", "mine.py")[1]


def test_an_answer_may_import_a_module_beside_it(cli):
    Path("mine").mkdir()
    Path("mine/my_helper.py").write_text(IN_NUMPY, encoding="utf-8")
    Path("mine/answer.py").write_text("from my_helper import *\n")
    assert cli("homework", "mine/answer.py")[0] == 0


def test_a_file_that_does_not_run_gets_one_message(cli):
    status, out = marked(cli, "import numpy\ndef softmax(n)\n")
    assert (status, "line 2" in out["error"]) == (2, True)
