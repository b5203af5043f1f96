"""A fault loses nothing and exposes nothing, and a limit is met before the memory is spent."""

import gzip
import os
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import openpyxl
import pytest

from justenough_jax import figures
from justenough_jax._support import files
from justenough_jax.data import delimited

CHECKOUT = Path(__file__).parents[3]
PLANTS, MODEL = (
    CHECKOUT / "tests/fixtures" / x for x in ("plants.csv", "v1-naive-bayes.safetensors")
)
TRAIN = "train", PLANTS, "--target", "kind"


def mode(path):
    return Path(path).stat().st_mode & 0o777


def python(*arguments, **options):
    return subprocess.run(
        [sys.executable, *arguments], cwd=CHECKOUT, stderr=subprocess.PIPE, text=True, **options
    )


@pytest.mark.parametrize(
    "command",
    [
        ["audit", "in.csv", "--quasi", "soil", "--k", 2, "--write-table"],
        ["predict", MODEL, "in.csv", "--out"],
    ],
)
def test_an_output_that_leads_to_an_input_or_nowhere(cli, command):
    Path("in.csv").write_bytes(PLANTS.read_bytes())
    Path("loop").symlink_to("loop")
    for out, message in (
        ("new/../in.csv", "replace an input"),
        ("loop", "Cannot write"),
        ("loop/x", "Cannot write"),
    ):
        status, _, err = cli(*command, out)
        assert (status, message in err) == (2, True)
    assert Path("in.csv").read_bytes() == PLANTS.read_bytes()


def test_a_checkpoint_is_not_overwritten_and_a_model_is_private(cli, monkeypatch):
    monkeypatch.setattr(figures, "save", lambda *_: None)
    Path("m.checkpoint").write_text("hours of work")
    assert "--resume" in cli(*TRAIN, "--out", "m")[2]
    assert cli(*TRAIN, "--model", "knn", "--out", "m")[0] == 0
    assert (Path("m.checkpoint").read_text(), mode("m")) == ("hours of work", 0o600)
    Path("m").chmod(0o640)
    cli(*TRAIN, "--model", "knn", "--out", "m")
    assert mode("m") == 0o640


def test_what_a_killed_run_leaves_is_private_and_is_cleared(tmp_path):
    killed = (
        "import os, pathlib, sys; from justenough_jax._support import files\n"
        "with files.replacing(pathlib.Path(sys.argv[1])) as x:\n"
        "    x.write_text('rows'); os.kill(os.getpid(), 9)"
    )
    python("-c", killed, tmp_path / "out.csv")
    (left,) = tmp_path.iterdir()
    assert (left.read_text(), mode(left)) == ("rows", 0o600)
    with files.replacing(tmp_path / "a") as in_use:
        files.write(tmp_path / "b", "other")
        assert (left.exists(), in_use.exists()) == (False, True)


def test_limits_come_before_the_memory_is_spent(cli, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 2**25)
    Path("big.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**20) * 9)
    book = openpyxl.Workbook()
    book.active.append(["x", "y"])
    book.active["XFD900000"] = 1
    book.save("stray.xlsx")
    assert "100,000,000" in cli(*TRAIN, "--layers", "20000,20000", "--out", "m")[2]
    assert "row 900,000 and column 16,384" in cli("audit", "stray.xlsx")[2]
    tracemalloc.start()
    try:
        assert "more than" in cli("audit", "big.csv.gz")[2]
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("is_stray", [False, True])
def test_open_document_padding_is_harmless_unless_a_cell_lies_beyond_it(cli, is_stray):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    gap = '<table:table-cell table:number-columns-repeated="1000"/>'
    rows = [
        f"<table:table-row>{cell.format(x)}{cell.format(y)}{gap}</table:table-row>"
        for x, y in (("town", "sex"), ("Oslo", "F"), ("Oslo", "F"))
    ]
    rows += [f'<table:table-row table:number-rows-repeated="1000000">{gap}</table:table-row>']
    rows += [f"<table:table-row>{gap}{cell.format('x')}</table:table-row>"] * is_stray
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{"".join(rows)}</table:table>')
    found = cli("audit", "a.ods", "--json")[1]
    assert "row 1,000,004 and column 1,001" in found["error"] if is_stray else found["k"] == 2


@pytest.mark.parametrize("above", [0, 100_000])
@pytest.mark.parametrize("separator", ",\t")
def test_a_huge_cell_is_one_message(cli, monkeypatch, above, separator):
    monkeypatch.setattr(delimited, "MAX_CELL", 1000)
    Path("a.csv").write_text(
        ("x,y\n" + "1,a\n" * above + "2," + "z" * 2000).replace(",", separator)
    )
    status, _, err = cli("audit", "a.csv", "--header")
    assert (status, "a cell of more than" in err) == (2, True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_message():
    with Path("/dev/full").open("w") as full:
        done = python("-m", "justenough_jax", "devices", "--json", stdout=full)
    assert (done.returncode, done.stderr) == (2, "Error: The output: No space left on device.\n")


def test_a_damaged_entry_in_the_cache_is_replaced(tmp_path):
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    command = "-m", "justenough_jax", "loners", "--people", "9", "--buckets", "9", "--trials", "0"
    python(*command, env=environment, stdout=subprocess.PIPE)
    entry = next((tmp_path / "justenough_jax/compiled").glob("jit__in_each_block*-cache"))
    entry.write_bytes(entry.read_bytes()[:50])
    done = python(*command, env=environment, stdout=subprocess.PIPE)
    assert (done.returncode, "cache" in done.stderr) == (0, False)
    assert entry.stat().st_size > 50


def test_the_cache_stays_within_its_limit(tmp_path):
    code = """
import jax
from justenough_jax.apps.cli import runtime
runtime.MOST_CACHED_BYTES = 10_000
with runtime.computing_on("cpu"):
    [jax.jit(jax.numpy.sin)(jax.numpy.ones(size)) for size in range(1, 9)]
"""
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    del environment["JAX_COMPILATION_CACHE_DIR"]
    assert python("-c", code, env=environment).stderr == ""
    sizes = [entry.stat().st_size for entry in tmp_path.rglob("*-cache")]
    assert 0 < len(sizes) < 8
    assert sum(sizes) <= 10_000
