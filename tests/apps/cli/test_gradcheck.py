from pathlib import Path

import pytest

from justenough_jax import network
from justenough_jax.gradcheck import own

EXAMPLE = Path(__file__).parents[3] / "examples/check_my_gradient.py"


def test_the_example_passes_until_it_is_broken(cli):
    assert cli("gradcheck", EXAMPLE)[0] == 0
    Path("mine.py").write_text(EXAMPLE.read_text().replace("error = 2 * ", "print('hi'); error = "))
    status, out, _ = cli("gradcheck", "mine.py", "--json", "--plot", "taylor.png")
    assert (status, out["verdict"], len(out["faulty"])) == (1, "fail", 3)
    assert out["leaves"][0]["cause"].endswith("½")
    assert Path("taylor.png").read_bytes().startswith(b"\x89PNG")


def test_our_own_backprop_is_checked_and_could_fail(cli, monkeypatch):
    assert len(own.cases()) == 5 * 3 * 3
    monkeypatch.setattr(own, "cases", lambda: [("tanh", "tse", 1)])
    assert cli("gradcheck", "--json")[1]["verdict"] == "pass"
    tanh, backprop = network.ACTIVATIONS["tanh"], network.backprop
    broken = tanh._replace(derivative=tanh.function)
    monkeypatch.setattr(
        network, "backprop", lambda *args, **_: backprop(*args, activation=broken, cost="tse")
    )
    status, out, _ = cli("gradcheck")
    assert status == 1
    assert "at fault [0].weights, [0].bias" in out


def test_a_file_with_a_function_or_a_part(cli):
    example = Path(__file__).parents[3] / "examples" / "check_my_rule.py"
    Path("mine.py").write_text(
        example.read_text().replace("order = 2", "").replace("(g - y *", "(g + y *")
    )
    status, out, _ = cli("gradcheck", "mine.py", "--json")
    assert (status, [x["name"] for x in out["rules"] if x["verdict"] == "fail"]) == (1, ["unit"])
    Path("part.py").write_text(
        "from justenough_jax import network\npart = network.ACTIVATIONS['tanh']"
    )
    assert cli("gradcheck", "part.py")[0] == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("loss = 1", "must define grad and params"),
        ("def (", "SyntaxError"),
        ("params = 1.0\ngrad = loss = lambda p: p / None", "mine.py, line 2: TypeError"),
        ("params = grad = loss = args = 1.0", "args must be a tuple"),
    ],
)
def test_a_file_that_cannot_be_checked(cli, source, message):
    Path("mine.py").write_text(source)
    status, out, _ = cli("gradcheck", "mine.py", "--json")
    assert status == 2
    assert message in out["error"]
