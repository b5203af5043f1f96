import subprocess
import sys
from pathlib import Path

import jax
import pytest

QUICK = "reproduce", "cancer_test", "--set", "trials=5000"
CHECKOUT = Path(__file__).parents[3]


def python(*arguments):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, cwd=CHECKOUT
    )


def test_help_does_not_import_jax():
    done = python("-X", "importtime", "-m", "justenough_jax", "reproduce", "--help")
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--full" in done.stdout
    assert "typer" in imported
    assert not imported & {"jax", "numpy"}


def test_an_experiment_runs_as_a_script_without_the_readers_libraries(tmp_path):
    blocked = (
        "pooch",
        "pyarrow",
        "filelock",
        "charset_normalizer",
        "python_calamine",
        "latex2mathml",
    )
    done = python(
        "-c",
        f"import runpy, sys; sys.modules.update(dict.fromkeys({blocked}));"
        "runpy.run_module('experiments.gaussian_classes', run_name='__main__', alter_sys=True)",
        *("--out", tmp_path),
    )
    assert "3 of 3 claims hold" in done.stdout, done.stderr
    assert (tmp_path / "report.html").exists()


def test_the_seed_fixes_the_result_and_a_setting_changes_it(cli):
    def measured(*more):
        return [claim["measured"] for claim in cli(*QUICK, "--json", *more)[1]["claims"]]

    assert measured("--seed", 7) == measured("--seed", 7) != measured("--seed", 2**32 + 7)
    assert measured("--set", "cancer_test.prevalence=0.5")[1] == pytest.approx(0.9)


def test_a_claim_that_fails_exits_with_1(cli, monkeypatch):
    from justenough_jax import probability

    monkeypatch.setattr(probability, "bayes", lambda prior, likelihood: likelihood)
    monkeypatch.setattr(jax, "jit", lambda function: function)
    status, out, _ = cli(*QUICK)
    assert status == 1
    assert "NO" in out
    assert "1 of 6 claims do not hold" in Path("results/report.html").read_text()


@pytest.mark.parametrize(
    ("arguments", "listed"),
    [
        (["lonrs"], "loners"),
        (["loners", "--set", "peple=3"], "people, buckets"),
        (["loners", "--set", "people"], "key=value"),
        (["loners", "--set", "people=many"], "whole number from 2"),
        (["loners", "--set", "people=2.5"], "whole number from 2"),
        (["cancer_test", "--set", "prevalence=nan"], "a number from"),
        (["playground", "--set", "activations=swish"], "sigmoid, tanh, relu, gelu"),
        (["loners", "--seed", "-1"], "--seed"),
        (["loners", "--seed", "x"], "--seed"),
        (["loners", "--device", "abacus"], "cpu, gpu, tpu"),
        (["loners", "--out", __file__], "Cannot write"),
        (["--nonsense"], "--nonsense"),
    ],
)
def test_bad_input_gets_one_helpful_message(cli, arguments, listed):
    status, out, err = cli("reproduce", *arguments, "--json")
    assert (status, list(out)) == (2, ["error"])
    assert listed in out["error"]
    assert listed in err
    assert not Path("results").exists()


@pytest.mark.parametrize("kind", ["gpu", "tpu"])
def test_an_absent_device_is_an_error(cli, kind):
    if jax.default_backend() == kind:
        pytest.skip(f"this machine has a {kind}")
    status, _, err = cli(*QUICK, "--device", kind)
    assert status == 2
    assert "pip install" in err


def test_the_settings_are_listed(cli):
    assert "combinations of attributes" in cli("reproduce", "loners", "--list")[1]
    assert (
        cli("reproduce", "--list", "--full", "--json")[1]["experiments"]["digits"]["epochs"] == 15
    )


@pytest.mark.parametrize(("name", "data"), [("spam", "sms"), ("gaussian_classes", "adult")])
def test_naive_bayes_on_real_data(cli, real_data, name, data):
    real_data(data)
    status, out, _ = cli("reproduce", name, "--full", "--json")
    assert status == 0
    assert any("test" in claim["name"] for claim in out["claims"])
