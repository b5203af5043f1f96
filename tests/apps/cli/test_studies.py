"""What a run used, what it leaves behind, and what is concluded from it."""

import csv
import html
import json
import os
import re
import shlex
import sys
from pathlib import Path

import jax
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from scipy import stats

from justenough_jax import InputError, information, sweep
from justenough_jax.report import comparison, usage

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    """They would take most of the time here."""
    monkeypatch.setattr("justenough_jax.report.sections.MOST_PLOTS", 0)


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def script(result, before="", body="pass", settings="a: float = 0.0", name="s.py"):
    write(
        name,
        f"{before}\nclass Config:\n    {settings}\ndef run(c):\n    {body}\n    return {result}",
    )


def column(name, folder="results"):
    return sweep.load(folder).table[name].tolist()


def parquet(name, value):
    Path(name).parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"k": [value]}), name)


def module(name, value):
    """Its size and its time stay the same, so Python's cached bytecode would look current."""
    write(name, f"K = {value}")
    os.utime(name, (0, 0))


@pytest.mark.parametrize(
    ("file", "make", "reading"),
    [
        ("elsewhere/far.py", module, "__import__('far').K"),
        ("mine/space/deep.py", module, "__import__('space.deep').deep.K"),
        ("mine/ran.py", module, "runpy.run_path(HERE / ('ra' + 'n.py'))['K']"),
        ("mine/data/k1.npy", np.save, "np.load(HERE / f'data/k{1}.npy')"),
        ("parts/1.parquet", parquet, "pq.read_table(f'parts/{1}.parquet')['k'][0].as_py()"),
        ("parts/1.parquet", parquet, "pq.read_table('parts')['k'][0].as_py()"),
        ("k.txt", lambda x, y: write(x, str(y)), "int(subprocess.check_output(['cat', 'k.txt']))"),
    ],
)
def test_resume_names_the_file_that_changed(cli, monkeypatch, file, make, reading):
    monkeypatch.syspath_prepend("elsewhere")
    imports = "import pathlib, runpy, subprocess, numpy as np, pyarrow.parquet as pq"
    script(
        f"{{'k': {reading}}}", f"{imports}\nHERE = pathlib.Path(__file__).parent", name="mine/s.py"
    )
    Path(file).parent.mkdir(exist_ok=True)
    make(file, 1)
    assert cli("reproduce", "mine/s.py")[0] == 0
    write("mine/unused.py", "def (")
    assert cli("reproduce", "mine/s.py", "--seeds", 2, "--resume")[0] == 0
    make(file, 2)
    status, _, err = cli("reproduce", "mine/s.py", "--seeds", 3, "--resume")
    assert (status, f"{Path(file).name} has changed" in err, column("k")) == (2, True, [1, 1])
    assert (cli("reproduce", "mine/s.py")[0], column("k")) == (0, [2])


def test_nor_may_a_module_move_a_folder_grow_or_a_release_change(cli, monkeypatch):
    reading = "sum(int(x.read_text()) for x in pathlib.Path('data').glob('*.txt'))"
    script(f"{{'k': __import__('far').K + {reading}}}", "import pathlib, scipy")
    module("one/far.py", 1), module("two/far.py", 2), write("data/a.txt", "10")
    monkeypatch.syspath_prepend("one")
    cli("reproduce", "s.py")

    def refusal():
        status, _, err = cli("reproduce", "s.py", "--seeds", 2, "--resume")
        assert (status, column("k")) == (2, [11])
        return err

    monkeypatch.syspath_prepend("two")
    assert "far.py has changed" in refusal()
    write("data/b.txt", "5")
    assert "data/*.txt has changed" in refusal()
    Path("data/b.txt").unlink()
    release = usage.release
    monkeypatch.setattr(usage, "release", lambda name: "0" if name == "scipy" else release(name))
    assert "scipy has changed" in refusal()


def test_a_file_that_changes_between_runs_stops_them_and_a_runs_own_output_does_not(cli):
    write("log", "")
    body = "n = len(Path('log').read_text()); Path('log').write_text('x' * (n + 1))"
    before = (
        "import os\nfrom pathlib import Path\nKEPT = os.open('open.log', os.O_CREAT | os.O_RDWR)"
    )
    script("{'n': n}", before, f"{body}; os.write(KEPT, b'x')")
    assert cli("reproduce", "s.py", "--seeds", 2)[0] == 0
    assert cli("reproduce", "s.py", "--seeds", 3, "--resume")[0] == 0
    write("k", "1")
    body = "k = len(Path('k').read_text()); os.system(f'echo >> {chr(107)}; sleep 0.02')"
    script("{'k': k}", "import os\nfrom pathlib import Path", body)
    status, _, err = cli("reproduce", "s.py", "--seeds", 3)
    assert (status, "k has changed" in err, column("k")) == (2, True, [1])


def test_compare_shows_the_lines_that_differ(cli):
    for folder, value in (("v1", 1), ("v2", 2)):
        script("{'k': lib.part.K}", "import lib.part", name=f"{folder}/s.py")
        write(f"{folder}/lib/part.py", f"K = {value}\n")
        Path(folder, "lib/part.py").chmod(0o600)
        cli("reproduce", folder, "--out", f"{folder}-out")
    assert "-K = 1\n+K = 2" in cli("compare", "v1-out", "v2-out")[1]
    assert Path("v1-out/runs/source/s/lib/part.py").stat().st_mode & 0o077 == 0


def test_one_experiment_leaves_nothing_to_the_next(cli, monkeypatch):
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    cleared, path, entropy = [], list(sys.path), information.entropy
    imports = "import os, sys, jax, utils, numpy as np\nfrom justenough_jax import information\n"
    meddling = """
jax.config.update("jax_enable_x64", True)
os.environ["MEDDLED"] = "1"
sys.modules["meddled"] = object()
information.entropy = lambda p: 7
os.chdir("one")
"""
    seen = """{"k": utils.K, "bits": 8 * jax.numpy.ones(1).itemsize,
        "h": information.entropy([1.0]),
        "traces": ("MEDDLED" in os.environ) + ("meddled" in sys.modules) + os.path.exists("a.py"),
        "draw": np.random.rand()}"""
    script(seen, imports + "np.random.seed(0)" + meddling, name="one/a.py")
    script(seen, imports + "np.random.seed(0)", name="two/b.py")
    module("one/utils.py", 1), module("two/utils.py", 2)
    assert cli("reproduce", "one", "two", "--seeds", 2)[0] == 0
    assert list(map(column, ("k", "bits", "h", "traces"))) == [
        [1, 1, 2, 2],
        [64, 64, 32, 32],
        [7, 7, 0, 0],
        [3, 3, 0, 0],
    ]
    assert column("draw") == [np.random.RandomState(0).rand()] * 4
    assert (sys.path, information.entropy, len(cleared)) == (path, entropy, 2)


@pytest.mark.parametrize(
    ("state", "setting", "reading", "loads"),
    [
        ("A = 1.0", "global A; A = c.a", "A", 3),
        ("S = {'a': 1.0}", "S['a'] = c.a", "S['a']", 3),
        ("class S: a = 1.0", "S.a = c.a", "S.a", 3),
        ("S = np.ones(10**5)", "S[:] = c.a", "S[0]", 3),
        ("S = np.ones(10**5)", "pass", "a", 1),
    ],
)
def test_a_script_is_loaded_again_only_if_a_run_changes_it(cli, state, setting, reading, loads):
    before = f"import jax, numpy as np\nprint('loading')\n{state}\nf = jax.jit(lambda a: {reading})"
    script("{'m': f(c.a)}", before, setting)
    err = cli("reproduce", "s.py", "--sweep", "a=1,2,3")[2]
    assert (column("m"), err.count("loading")) == ([1, 2, 3], loads)


@pytest.mark.parametrize("more", [[], ["--resume"]])
@pytest.mark.parametrize(
    "file", ["report.html", "results.json", "summaries/s.csv", "runs/*/run.json", "runs/notes.txt"]
)
def test_what_a_user_wrote_in_the_folder_is_kept(cli, file, more):
    script("{'m': c.seed}")
    cli("reproduce", "s.py", "--seeds", 2)
    with next(Path("results").glob(file), Path("results", file)).open("a") as edited:
        edited.write("my remark")
    assert (cli("reproduce", "s.py", "--seeds", 2, *more)[0], column("m")) == (0, [0, 1])
    assert sum(b"my remark" in x.read_bytes() for x in Path("results").rglob("*.*")) == 1


def test_a_sweep_says_what_the_difference_is(cli):
    script("{'score': c.seed * 9 + c.a * (1 + c.seed / 9)}")
    out = cli("reproduce", "s.py", "--sweep", "a=0,2", "--seeds", 3)[1]
    scores = column("score")
    low, high = stats.ttest_rel(scores[3:], scores[:3]).confidence_interval()
    sentence = (
        f"With a=2, score is 2.22 higher than with a=0 (95% interval {low:+.3g} to {high:+.3g}, "
        "from 3 paired seeds). That is beyond the noise."
    )
    page = Path("results/report.html").read_text()
    assert all(x in page for x in (sentence, "seed=0 to 2<", "a=0 or 2<", "6 runs: seed=0, a=0"))
    assert sentence in out
    assert "add --seeds" in cli("reproduce", "s.py", "--sweep", "a=0,2")[1]


SWEEP = """import jax
from justenough_jax import report, sweep
def swept(seed):
    trial = lambda key, sizes: {"m": jax.random.normal(key), "far": float("inf"),
        "ragged": jax.random.normal(key, sizes), "curve": jax.random.normal(key, (4,))}
    return sweep.run(trial, jax.random.key(seed), 2, static={"sizes": [(1,), (3,)]})
"""


def test_load_gives_back_the_sweep_that_was_returned(cli):
    result = "report.Result(runs=runs, metrics={'m': 5}, tables=[runs.summary('curve')])"
    script(result, SWEEP, "runs = swept(c.seed)")
    cli("reproduce", "s.py")
    exec(SWEEP, names := {})
    wanted, found = names["swept"](0), sweep.load("results")
    for name, values in wanted.table.items():
        assert list(map(np.ndarray.tolist, map(np.array, found.table[name]))) == [
            np.array(each).tolist() for each in values
        ]
    assert_array_equal(found.summary("m")["low"], wanted.summary("m")["low"])
    assert_array_equal(found.table["table-1/mean"][0], wanted.summary("curve")["mean"])
    assert found.summary("m (overall)")["seeds"].tolist() == [1, 1]
    next(Path("results").glob("runs/*/arrays.npz")).unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        sweep.load("results")


def test_a_run_that_raised_leaves_its_setting_no_mean(cli):
    script("swept(c.seed)", SWEEP, "1 / (c.a * c.seed - 2)")
    cli("reproduce", "s.py", "--seeds", 2, "--sweep", "a=0,2", "--out", "a")
    status, out, _ = cli("reproduce", "s.py", "--seeds", 2, "--sweep", "a=0,2")
    summary = sweep.load("results").summary("m")
    assert (status, "s (seed=1, a=2) failed" in out) == (1, True)
    assert "With seed=1, a=2: " in Path("results/report.html").read_text()
    assert (summary["seeds"].tolist(), summary["diverged"].tolist()) == ([2] * 4, [0, 0, 1, 1])
    assert np.isnan(summary["mean"]).tolist() == [False, False, True, True]
    assert sweep.load("results").where(a=2).summary("curve")["mean"].shape == (2, 4)
    found = cli("compare", "a", "results", "--json")[1]["results"]
    assert [(x["setting"], "raised" in x["verdict"]) for x in found if x["metric"] == "m"] == [
        ("a=2, sizes=1", True),
        ("a=2, sizes=3", True),
    ]


def test_a_metric_that_only_some_seeds_give_has_no_mean(cli):
    script("{'m': c.seed} | ({'steps': 10 + c.seed} if c.seed else {})")
    cli("reproduce", "s.py", "--seeds", 3)
    runs = sweep.load("results")
    assert (runs.summary("m")["mean"], np.isnan(runs.summary("steps")["mean"])) == (1, True)


def test_whole_numbers_and_text_are_compared_exactly(cli):
    metrics = (
        "'n': 10**9 + int(c.a), 'sum': 2**62 + int(c.a), 'name': str(c.a), 'x': 0.1 + c.a / 1e9"
    )
    script(f"{{{metrics}, 'steps': float('inf')}}")
    cli("reproduce", "s.py", "--out", "a"), cli("reproduce", "s.py", "--set", "a=1")
    found = cli("compare", "a", "results", "--json")[1]
    assert ([x["metric"] for x in found["results"]], found["same"]) == (["n", "sum", "name"], 2)
    assert "1,000,000,001" in cli("compare", "a", "results")[1]


def test_runs_that_share_a_split_count_as_one(tmp_path):
    """The split's luck is as large as a run's, and there are five runs to each split."""
    rng, alarms, trials = np.random.default_rng(0), 0, 150
    for _ in range(trials):
        for name in "ab":
            values = rng.normal(size=(3, 1)) + rng.normal(size=(3, 5))
            inner = [{"seed": [*range(5)], "diverged": [False] * 5, "m": list(x)} for x in values]
            runs = [
                {"name": "s", "settings": {"seed": i}, "sweep": {"settings": [], "columns": x}}
                for i, x in enumerate(inner)
            ]
            summary = {"claims": [], "versions": {}, "device": "cpu", "experiments": runs}
            (tmp_path / name).write_text(json.dumps(summary))
        (found,) = comparison.compare(tmp_path / "a", tmp_path / "b")["results"]
        alarms += found["verdict"] == "beyond the noise"
    assert found["seeds"] == "3, paired"
    assert alarms / trials < 0.05 + 3 * np.sqrt(0.05 / trials)


@pytest.mark.parametrize(
    ("options", "runs"),
    [
        (["--settings", "list.csv"], [(0.5, 2), (0.25, 1)]),
        (["--sweep", "rate=1,inf"], [(1, 0), (np.inf, 0)]),
        (["--sweep", "hidden=(8,4),(16,),[1,2,3]"], [(0, 2), (0, 1), (0, 3)]),
        (["--sweep", "rate=log_uniform(1e-3, 1)", "--draws", 4, "--seed", 7], None),
    ],
)
def test_lists_and_draws_and_the_line_that_runs_them_again(cli, monkeypatch, options, runs):
    script(
        "{'layers': len(c.hidden)}", settings="rate: float = 0\n    hidden: tuple[int, ...] = ()"
    )
    write("list.csv", "Rate;hidden\n0,5;8,4\n\n0,25;16\n")
    assert cli("reproduce", "s.py", *options)[0] == 0
    found = list(zip(column("rate"), column("layers"), strict=True))
    quarters = sorted(int(-4 * np.log10(rate) / 3) for rate, _ in found if not runs)
    assert found == runs or quarters == [0, 1, 2, 3]
    line = re.search("again: <code>justenough (.*)</code>", Path("results/report.html").read_text())
    before = Path("results/runs.csv").read_text()
    monkeypatch.chdir("results")
    assert cli(*shlex.split(html.unescape(line[1])))[0] == 0
    assert Path("again/s/runs.csv").read_text() == before


def test_load_opens_every_stored_format():
    assert sweep.load(FIXTURES / "results-1").table["P(positive)"] == pytest.approx(0.108)
    every, stored = sweep.load(FIXTURES / "results-2"), sweep.load(FIXTURES / "results-2", "stored")
    rows = csv.DictReader((FIXTURES / "results-2/runs.csv").read_text().splitlines())
    values = [float(row["value"]) for row in rows if row["value"]]
    assert stored.table["value"].tolist() == values
    assert every.where(experiment="stored").table["value"].tolist() == values
    assert every.summary("value")["seeds"].tolist() == [2]
    path = min((FIXTURES / "results-2").glob("runs/stored-30*/arrays.npz"))
    with np.load(path) as arrays:
        for name, array in arrays.items():
            column = stored.table[name.removeprefix("runs/")]
            assert_array_equal(column[:2] if name.startswith("runs/") else column[0], array)
