"""Users' own experiments: written, swept, kept, resumed and compared."""

import csv
import html
import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from justenough_jax import report
from justenough_jax._support import files
from justenough_jax.apps.cli import runtime
from justenough_jax.sweep import provenance

FIXTURES = Path(__file__).parents[2] / "fixtures"
STUDY = '''"""Does the shift matter?"""
import os, pathlib
import numpy as np
from justenough_jax import report

class Config(report.Settings):
    shift: float = 0
    sizes: tuple[int, ...] = (2, 3)

def run(config):
    with open("calls", "a") as calls:
        print(config.shift, config.seed, file=calls)
    print("chatter")
    if os.path.exists("fault") and config.seed == 1:
        exec(pathlib.Path("fault").read_text())
    draws = np.random.default_rng([config.seed, int(config.shift * 100)]).normal(size=3)
    return report.Result(metrics={"value": config.shift + draws[0]}, arrays={"draws": draws})
'''


@pytest.fixture
def study(cli):
    Path("study.py").write_text(STUDY)
    return lambda *more: cli("reproduce", "study.py", *more)


def table(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def calls():
    return len(Path("calls").read_text().splitlines())


def test_the_starter_runs_and_is_never_overwritten(cli):
    assert cli("new", "mine.py")[0] == 0
    assert cli("new", "mine.py")[0] == 2
    status, out, _ = cli("reproduce", "mine.py", "--set", "epochs=4", "--json")
    (run,) = out["experiments"]
    assert (status, run["metrics"]["test_accuracy"] > 0.9) == (0, True)
    folder = Path("results", run["folder"])
    assert np.load(folder / "arrays.npz")["costs"].shape == (15, 4)
    assert (folder / "figure-2.pdf").read_bytes().startswith(b"%PDF")
    assert float(table(folder / "table-2.csv")[0]["mean"]) == run["metrics"]["test_accuracy"]
    assert (folder / "table-1.tex").read_text().count(r"\\") == 4


def test_a_sweep_and_the_line_that_runs_it_again(cli, study, monkeypatch):
    status, out, _ = study("--sweep", "shift=0,9", "--sweep", "sizes=1,2;3", "--seeds", 3, "--json")
    rows = table("results/runs.csv")
    assert (status, len(rows), len(out["experiments"])) == (0, 12, 12)
    assert [rows[7][name] for name in ("seed", "shift", "sizes")] == ["1", "9.0", "1,2"]
    values = [float(row["value"]) for row in rows[6:9]]
    summary = table("results/summaries/study.csv")[2]
    wanted = stats.ttest_1samp(values, 0).confidence_interval()
    assert [float(summary["low"]), float(summary["high"])] == pytest.approx(wanted)

    line = re.search("again: <code>justenough (.*)</code>", Path("results/report.html").read_text())
    monkeypatch.chdir("results")
    assert cli(*shlex.split(html.unescape(line[1])))[0] == 0
    assert table("again/study/runs.csv") == rows


@pytest.mark.parametrize(
    "config",
    [
        "from dataclasses import dataclass\n@dataclass\nclass Config:",
        "from typing import NamedTuple\nclass Config(NamedTuple):",
    ],
)
def test_a_folder_of_the_least_that_an_experiment_needs(cli, config):
    Path("mine").mkdir()
    Path("mine/helper_of_least.py").write_text("FACTOR = 2")
    Path("mine/unrelated.py").write_text("raise SystemExit(3)")
    Path("mine/least.py").write_text(
        f'"""Why?"""\n{config}\n    size: int = 2\n'
        "def run(config):\n    from helper_of_least import FACTOR\n"
        "    return {'n': FACTOR * config.size}"
    )
    assert cli("reproduce", "mine", "--set", "size=5")[0] == 0
    assert table("results/runs.csv")[0]["n"] == "10"
    Path("mine/helper_of_least.py").write_text("FACTOR = 3")
    assert (
        "helper_of_least.py has changed"
        in cli("reproduce", "mine", "--set", "size=5", "--resume")[2]
    )


@pytest.mark.parametrize("fault", ["1 / 0", "raise SystemExit", "raise KeyboardInterrupt"])
def test_a_run_that_fails_costs_no_other_and_is_all_that_resume_does(study, fault):
    Path("fault").write_text(fault)
    status, out, _ = study("--seeds", 3)
    kept = ["0"] if "Keyboard" in fault else ["0", "2"]
    assert [row["seed"] for row in table("results/runs.csv") if row["diverged"] == "False"] == kept
    assert status == 130 if "Keyboard" in fault else status == 1 and "study.py, line 15" in out
    Path("fault").unlink()
    before = calls()
    assert study("--seeds", 3, "--resume")[0] == 0
    assert calls() - before == 3 - len(kept)
    study("--seeds", 3, "--out", "unbroken")
    assert table("results/runs.csv") == table("unbroken/runs.csv")


def test_a_sweep_killed_and_resumed_equals_an_unbroken_one(cli):
    Path("long.py").write_text('''"""Long?"""
import os, jax
from justenough_jax import sweep
from justenough_jax.sweep.journal import Journal
class Config: pass
def run(config):
    if config.seed == 1 and os.path.exists("fault"):
        add = Journal.add
        Journal.add = lambda *args: (add(*args), os.kill(os.getpid(), 9))
    trial = lambda key, rate: {"value": rate * jax.random.normal(key)}
    return sweep.run(trial, jax.random.key(config.seed), 4, {"rate": [1.0, 2.0]})
''')
    Path("fault").touch()
    command = "reproduce", "long.py", "--seeds", "2"
    assert subprocess.run([sys.executable, "-m", "justenough_jax", *command]).returncode == -9
    assert len(list(Path("results").glob("runs/*/sweeps/*.npz"))) == 1
    Path("fault").unlink()
    assert "[1/2] long: already done" in cli(*command, "--resume")[2]
    cli(*command, "--out", "unbroken")
    assert (len(table("results/runs.csv")), list(Path("results").glob("runs/*/sweeps"))) == (16, [])
    assert Path("results/runs.csv").read_bytes() == Path("unbroken/runs.csv").read_bytes()


def test_a_users_compiled_code_is_not_cached(study, monkeypatch):
    asked = []
    monkeypatch.setattr(runtime, "_compilation_cache", lambda: asked.append(True))
    assert (study()[0], asked) == (0, [])


def test_resume_may_add_runs_and_refuses_any_other_change(study, monkeypatch):
    study("--seeds", 2)
    assert (study("--seeds", 3, "--resume")[0], calls()) == (0, 3)
    assert "run with shift=0" in study("--seeds", 3, "--set", "shift=1", "--resume")[2]
    Path("study.py").write_text(STUDY + "# edited")
    assert "study.py has changed" in study("--seeds", 3, "--resume")[2]
    versions = provenance.versions()
    monkeypatch.setattr(provenance, "versions", lambda: versions | {"jax": "99"})
    status, _, err = study("--seeds", 3, "--resume")
    assert (status, "version of jax has changed" in err, calls()) == (2, True, 3)


def test_a_different_run_is_kept_and_a_repeated_one_is_not(study):
    study(), study()
    assert not Path("results/earlier").exists()
    first = table("results/runs.csv")
    assert "earlier/1" in study("--set", "shift=1")[2]
    assert table("results/earlier/1/runs.csv") == first != table("results/runs.csv")
    Path("theirs/runs").mkdir(parents=True)
    assert "not ours" in study("--out", "theirs")[2]
    with files.exclusively(Path("results")):
        assert "Another run is writing" in study()[2]


def test_a_formula_or_figure_that_cannot_be_drawn_loses_nothing(cli):
    Path("odd.py").write_text(r'''"""<script>?"""
from justenough_jax import report
LESSON = report.Lesson(formulas=[r"a \le b", r"\text{<script>}", r"\left( a^"])
class Config: pass
def run(config):
    figure, (axes,) = report.panels()
    axes.set_title(r"$\nonsense$")
    table = report.Table("T", ["a_b", "n"], [["=1+1 & \\input{x}", 1e-9], ["-", float("nan")]])
    metrics = {"kept": 1, "lost": float("nan")}
    return report.Result(figures=[figure], tables=[table], metrics=metrics)
''')
    status, out, _ = cli("reproduce", "odd.py", "--json")
    page, folder = (
        Path("results/report.html").read_text(),
        Path("results", out["experiments"][0]["folder"]),
    )
    assert (status, "<script" in page) == (0, False)
    assert all(x in page for x in (">≤</mo>", r"<code>\left( a^", "figure-1 could not be"))
    assert [table("results/runs.csv")[0][x] for x in ("kept", "lost", "diverged")] == [
        "1",
        "nan",
        "True",
    ]
    assert table(folder / "table-1.csv")[0] == {"a_b": r"'=1+1 & \input{x}", "n": "1e-09"}
    assert (
        r"\& \textbackslash{}input\{x\} & $1 \times 10^{-9}$"
        in (folder / "table-1.tex").read_text()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "shift=1", "--set", "shift=2"], "given twice"),
        (["--set", "shift=1", "--sweep", "study.shift=2,3"], "given twice"),
        (["--sweep", "shift=1,1.0"], "given twice"),
        (["--seed", 3, "--set", "seed=4"], "given twice"),
        (["--sweep", "shift=1,x"], "must be a number"),
        (["--seeds", 10**30], "limit is 10,000"),
        (["--sweep", "shift=uniform(0,1)"], "needs both"),
        (["--sweep", "shift=log_uniform(0,1)", "--draws", 4], "positive"),
        (["--set", "sizes=(8,4),(16,32)"], "whole numbers"),
        (["--settings", "absent.csv"], "no file"),
    ],
)
def test_a_bad_request_runs_nothing(study, arguments, message):
    status, _, err = study(*arguments)
    assert (status, message in err, Path("results").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def (", "SyntaxError"),
        ("import nowhere", "line 1: ModuleNotFoundError"),
        ("run = print", "must define Config"),
        ("class Config:\n    rate: float\nrun = print", "rate"),
    ],
)
def test_a_bad_file_gets_one_message(cli, source, message):
    Path("bad.py").write_text(source)
    status, _, err = cli("reproduce", "bad.py")
    assert (status, message in err, len(err.splitlines())) == (2, True, 1)


@pytest.mark.parametrize(
    ("options", "verdict", "test"),
    [
        (["--set", "shift=9", "--seeds", 5], "beyond the noise", stats.ttest_rel),
        (["--set", "shift=0.01", "--seeds", 5], "within the noise", stats.ttest_rel),
        (
            ["--seed", 9, "--seeds", 3],
            "within the noise",
            lambda b, a: stats.ttest_ind(b, a, equal_var=False),
        ),
        (["--seed", 9], "within the noise", stats.ttest_ind),
    ],
)
def test_compare_sets_a_difference_beside_the_noise(cli, study, options, verdict, test):
    study("--seeds", 5, "--out", "a"), study(*options, "--out", "b")
    assert cli("compare", "a", "a", "--json")[1]["same"] == 1
    found = cli("compare", "a", "b", "--json")[1]
    a, b = ([float(row["value"]) for row in table(f"{x}/runs.csv")] for x in "ab")
    (result,) = found["results"]
    assert [result["low"], result["high"]] == pytest.approx(test(b, a).confidence_interval())
    assert (result["verdict"], len(found["settings"])) == (verdict, 1)
    assert verdict in cli("compare", "a", "b")[1]


def test_stored_results_of_every_format_open(cli):
    found = cli("compare", FIXTURES / "results-1", FIXTURES / "results-2", "--json")[1]
    assert (found["only_in_second"], found["same"] + len(found["results"])) == (["stored"], 6)
    assert cli("compare", FIXTURES / "results-2", FIXTURES / "results-2", "--json")[1]["same"] == 8

    shutil.copytree(FIXTURES / "results-1", "results")
    old = json.loads(Path("results/results.json").read_text())
    new = cli("reproduce", "cancer_test", "--set", "trials=5000", "--json")[1]
    assert json.loads(Path("results/earlier/1/results.json").read_text()) == old
    for own in (lambda x: x, lambda x: x["claims"][0], lambda x: x["experiments"][0]):
        assert own(old).keys() <= own(new).keys()
    assert cli("compare", "results", "nowhere")[0] == 2


def test_a_result_shows_itself_in_a_notebook():
    claim, shown = report.claims.between("<i>", 1, 0), report.Table("T", ["h"], [[np.float32(0.5)]])
    page = report.Result([claim], [report.panels()[0]], [shown], metrics={"m": 2})._repr_html_()
    assert all(
        part in page for part in ("&lt;i&gt;", "data:image/svg", "<td>0.5</td>", "<td>m</td>")
    )
