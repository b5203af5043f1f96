"""One whole run of `reproduce`, with every shape annotation of the mathematics enforced."""

import html
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from justenough_jax.network.backprop import saws
from justenough_jax.report import scripts
from tests.report.test_worked import recomputed

MATHEMATICS = "anonymity geometry information montecarlo naive_bayes network probability sampling"
COMMAND = f"""
import sys, beartype, jaxtyping
strict = beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))
checker = lambda f: f if f.__name__.endswith("__init__") else strict(f)  # masks are layers too
modules = ["justenough_jax." + name for name in {MATHEMATICS.split()}]
jaxtyping.install_import_hook(modules, "__main__.checker")
from justenough_jax.apps.cli import program
sys.exit(program())
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("results")
    command = [sys.executable, "-c", COMMAND, "reproduce", "--json", "--out", out]
    command += ["--set", "bug_zoo.networks=small-float32", "--set", "playground.activations=relu"]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[1],
    )
    assert done.stdout, done.stderr
    assert json.loads(done.stdout) == json.loads((out / "results.json").read_text())
    return out


@pytest.fixture(scope="module")
def claims(folder):
    return json.loads((folder / "results.json").read_text())["claims"]


@pytest.mark.parametrize("name", scripts.ours())
def test_every_claim_holds(claims, name):
    own = [c for c in claims if c["experiment"] == name]
    assert own
    assert [claim for claim in own if not claim["holds"]] == []


@pytest.mark.parametrize(
    ("experiment", "printed"),
    [
        ("entropy", "1.179504 1.701664 1.088900 0.090604 0.430783"),
        ("shell", "0.0059205 0.0067379 213"),
        ("loners", "0.7102862363 0.7100174346 532.7147 15.477 0.007127 0.2432 0.8469"),
        ("loners", "1554.82 91.14 10.38 0.886 0.953322 0.994845 0.999569"),
        ("coins_dice_poker", "0.000240096 0.025225 2598960 1296 0.25"),
        ("cancer_test", "0.108 0.083333 9 99"),
    ],
)
def test_the_right_values_of_the_lectures_are_measured(claims, experiment, printed):
    measured = [claim["measured"] for claim in claims if claim["experiment"] == experiment]
    for value in printed.split():
        assert value in {f"{each:.{len(value.partition('.')[2])}f}" for each in measured}


def test_the_page_is_whole_and_needs_nothing_else(folder):
    page = (folder / "report.html").read_text()
    sections = page.split("<section")[1:]
    assert len(sections) == len(scripts.ours())
    for section in sections:
        assert all(part in section for part in ("<figure>", "Seed 0", "compile time", "jax "))
        parts = (
            '"question"',
            '"settings"',
            '"answer"',
            "<math",
            '"marked"',
            "<figure>",
            "claims hold",
        )
        order = list(map(section.index, parts))
        assert order == sorted(order)
        assert re.search(r'class="answer">[^<]*\d', section)
    assert html.escape(inspect.getsource(saws).splitlines()[-3]) in page
    assert all(a.startswith(("data:", "#")) for a in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "<script" not in page
    assert "--out again/loners</code>" in page
    assert page.count("<thead>") == page.count('<div class="scroll">')


def test_the_worked_pass_can_be_recomputed_from_the_page(folder):
    known = recomputed((folder / "report.html").read_text())
    assert known["n₁"].ravel().tolist() == [-0.25, -0.75]
    assert "Δb₁" in known
