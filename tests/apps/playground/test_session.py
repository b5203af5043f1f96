"""The playground without a browser."""

import http.client
import json
import subprocess
import sys
from urllib.parse import urlsplit

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from justenough_jax import InputError, network
from justenough_jax.apps.cli import playground
from justenough_jax.apps.playground import points, program, upload
from justenough_jax.apps.playground.choices import Setup
from justenough_jax.apps.playground.session import Session
from justenough_jax.data.layout import Hints

ROWS = [(i + 0.5, i * i % 11, "ab"[i % 2]) for i in range(20)]


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_an_epoch_is_gradient_descent_on_the_penalised_cost_and_a_new_pace_compiles_nothing(
    penalty, traces
):
    setup = Setup(data="plane", batch=1000, layers=1)
    session = Session(setup, points.simulated(setup))
    session.advance(), session.advance(), session.frame()
    traces.clear()
    before, session.setup = (
        session.state.params,
        setup.changed(rate=0.2, strength=0.1, penalty=penalty),
    )
    session.advance(), session.frame()
    assert not traces

    def cost(params):
        sizes = [abs(w) if penalty == "l1" else w**2 / 2 for w, _ in params]
        fit = network.loss(
            params, session.x[:250], session.t[:250], activation="tanh", cost="squared"
        )
        return fit + 0.1 * sum(each.sum() for each in sizes)

    wanted = jax.tree.map(lambda p, g: p - 0.2 * g, before, jax.jit(jax.grad(cost))(before))
    for got, right in zip(*map(jax.tree.leaves, (session.state.params, wanted)), strict=True):
        assert_allclose(got, right, atol=1e-6)


def read(text):
    table = upload.read("mine.csv", text.encode(), Hints())
    return points.from_table(table, points.likely_columns(table), {}, seed=0)


def test_a_file_as_people_save_it_gives_the_same_points(capsys):
    clean = read("\n".join(["w,h,kind", *(f"{w},{h},{kind}" for w, h, kind in ROWS)]))
    lines = (f"{kind};{w};{h}".replace(".", ",") for w, h, kind in ROWS)
    untidy = read("\r\n".join(["My measurements", "", "kind;w;h", *lines, ";;"]))
    assert_array_equal(untidy.x, clean.x)
    assert (untidy.names, [x.name for x in untidy.scales]) == (("a", "b"), ["w", "h", "kind"])
    assert np.abs(clean.x).max() < 3.5

    setup = Setup(data="file", layers=0)
    session = Session(setup, untidy)
    session.advance()
    exec(program.script(session), {})
    assert capsys.readouterr().out.split()[-1] == f"{session.frame().losses[1]:.4f}"


def test_the_scales_give_back_the_files_own_values():
    data = read(
        "\n".join(["day,price", *(f"2026-03-{i + 1:02},{i * 9000 + 10**5}" for i in range(28))])
    )
    day, _, price = data.scales
    row = data.labels.argmin() if data.one_input else None
    assert day.written(day.value(data.x[row, 0])) == "2026-03-01"
    assert price.written(price.value(data.labels[row])) == "100,000"
    assert Session(Setup(features=("y", "xy")), data).features == ("x",)


def test_a_file_that_is_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(upload, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="Give a sample"):
        read("w,h,kind\n1,2,a")


def test_without_the_extra_it_gives_the_install_line(cli, monkeypatch):
    monkeypatch.setattr(sys.modules[playground.__module__], "find_spec", lambda name: None)
    status, _, err = cli("playground")
    assert (status, "pip install" in err) == (2, True)


def test_the_server_answers_its_own_pages_only(cli):
    def status(path="/", **headers):
        connection = http.client.HTTPConnection(address.hostname, address.port)
        connection.request(
            "GET", path, headers={x.replace("_", "-"): y for x, y in headers.items()}
        )
        found = connection.getresponse().status
        connection.close()
        return found

    command = [sys.executable, "-m", "justenough_jax", "playground", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = urlsplit(json.loads(server.stdout.readline())["url"])
            assert (address.hostname, status(), status(Origin=f"http://{address.netloc}")) == (
                "127.0.0.1",
                200,
                200,
            )
            assert status("/ws", Origin="http://elsewhere.example", Upgrade="websocket") == 404
            assert status(Host=f"elsewhere.example:{address.port}") == 404
            assert (
                status("/autoload.js", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="script") == 404
            )
            assert "another --port" in cli("playground", "--port", address.port)[2]
        finally:
            server.kill()
