import csv
import json

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from justenough_jax import InputError, network, sweep
from justenough_jax.network import training
from justenough_jax.sweep import journal

KEY = jax.random.key(0)
X = np.random.default_rng(0).normal(size=(24, 3)).astype(np.float32)


def noisy(key, shift, size):
    draws = jax.random.normal(key, (size,))
    return {"value": shift * (1 + draws[0] / 10) + draws[-1], "draws": draws, "log": jnp.log(shift)}


def learner(key, x, rate, width):
    recipe = training.Recipe(optax.adam(rate), 8, cost="squared")
    return {"costs": training.train(key, network.init(key, (3, width, 3)), x, x, recipe, 3)[1]}


@pytest.fixture(scope="module")
def runs():
    return sweep.run(noisy, KEY, 6, {"shift": [0.1, 2, -1]}, {"size": [2, 3]})


def test_each_row_is_the_trial_with_that_seeds_key(runs):
    table = runs.table
    assert list(table) == ["seed", "shift", "size", "diverged", "value", "draws", "log"]
    assert len({*zip(table["seed"], table["shift"], table["size"], strict=True)}) == 36
    assert table["shift"][0] == 0.1
    for row in (0, 8, 35):
        key = jax.random.fold_in(KEY, table["seed"][row])
        alone = noisy(key, table["shift"][row], table["size"][row])
        assert_allclose(table["value"][row], alone["value"], rtol=1e-6)
        assert_allclose(table["draws"][row], alone["draws"], rtol=1e-6)


def test_a_run_is_the_same_in_any_grid_and_each_static_setting_is_compiled_once(traces):
    traced = []

    def counted(key, x, rate, width):
        traced.append(width)
        return learner(key, x, rate, width)

    grid = sweep.run(counted, KEY, 5, {"rate": [0.01, 0.1, 0.3]}, {"width": [2, 5]}, args=(X,))
    traces.clear()
    alone = sweep.run(counted, KEY, [3], {"rate": [0.1]}, {"width": [5]}, args=(X,))
    assert traced == [2, 5, 5]
    assert [event for event, _ in traces if "backend_compile" in event] == []
    assert_array_equal(grid.where(rate=0.1, width=5, seed=3).table["costs"], alone.table["costs"])


def test_runs_joined_by_vmap_as_on_an_accelerator(runs):
    joined = sweep.run(noisy, KEY, 6, {"shift": [0.1, 2, -1]}, {"size": [2, 3]}, at_once=4)
    assert_allclose(joined.table["value"], runs.table["value"], rtol=1e-6)


def test_many_tiny_runs_keep_their_places():
    found = sweep.run(lambda key, a: {"twice": 2 * a}, KEY, 2, {"a": range(3000)}).table
    assert_array_equal(found["twice"], 2 * found["a"])


def test_the_summary_and_the_paired_differences_are_students(runs):
    low, high = (runs.where(shift=shift, size=3).table["value"].astype(float) for shift in (0.1, 2))
    summary, paired = runs.summary("value"), runs.differences("value", shift=0.1)
    wanted = stats.ttest_1samp(high, 0).confidence_interval()
    assert summary.rows[4] == pytest.approx((2, 3, 6, 0, high.mean(), *wanted))
    wanted = stats.ttest_rel(high, low).confidence_interval()
    assert paired.rows[2] == pytest.approx((2, 3, 6, 0, np.mean(high - low), *wanted))


def test_a_run_that_diverges_is_marked_and_spoils_its_mean():
    def trial(key, reach):
        luck = jax.random.uniform(key)
        return {"score": reach + 0 * luck, "cost": jnp.log(2 * luck + 1 - reach)}

    runs = sweep.run(trial, KEY, 8, {"reach": [0.5, 2]})
    summary = runs.summary("score")
    assert summary["diverged"][0] == 0 < summary["diverged"][1] == runs.table["diverged"].sum() < 8
    assert_array_equal(summary["mean"], [0.5, np.nan])
    assert set(runs.best(highest="score").table["reach"]) == {0.5}
    assert "diverged" in runs.plot("score").caption


def test_the_best_for_each_value_of_another_setting(runs):
    assert runs.best(lowest="value", per="size").summary("value")["shift"].tolist() == [0.1, 0.1]
    with pytest.raises(InputError, match="what is best"):
        runs.best()
    with pytest.raises(InputError, match="value, draws, log"):
        runs.summary("valu")


def test_text_stays_text_in_a_notebook_a_figure_and_a_spreadsheet(tmp_path):
    static = {"name": ["<b>$\\x$", "=1+1"], "sizes": [(2, 3), (4,)]}
    runs = sweep.run(lambda key, name, sizes: {"n": sum(sizes)}, KEY, 2, static=static)
    assert "<b>" not in runs._repr_html_() + runs.plot("n")._repr_html_()
    runs.table.save(tmp_path / "runs.csv")
    rows = list(csv.reader((tmp_path / "runs.csv").read_text().splitlines()))
    assert rows[5] == ["0", "'=1+1", "2,3", "False", "5"]


def test_a_broken_sweep_resumes_and_does_only_what_is_missing(tmp_path, monkeypatch, runs):
    add, done = journal.Journal.add, []

    def interrupted(self, program, names, results):
        add(self, program, names, results)
        done.extend(names)
        if len(done) == 1:
            raise KeyboardInterrupt

    def attempt(trial=noisy, key=KEY):
        grid = {"shift": [0.1, 2, -1]}, {"size": [2, 3]}
        return sweep.run(trial, key, 6, *grid, checkpoint=tmp_path)

    monkeypatch.setattr(journal.Journal, "add", interrupted)
    with pytest.raises(KeyboardInterrupt):
        attempt()
    resumed = attempt()
    assert len(done) == 36
    for name in ("value", "log", "diverged"):
        assert_array_equal(resumed.table[name], runs.table[name], strict=True)
    with pytest.raises(InputError, match="the key or the data has changed"):
        attempt(key=jax.random.key(1))
    with pytest.raises(InputError, match="the trial's code size=2 has changed"):
        attempt(lambda key, shift, size: noisy(key, shift + 1, size))


@pytest.mark.parametrize("kind", [np.asarray, jnp.asarray])
def test_data_that_a_trial_closes_over_counts_as_its_code(tmp_path, kind):
    def attempt(data):
        data = kind(data)
        sweep.run(
            lambda key: {"sum": jax.jit(lambda: jnp.sin(data).sum())()}, KEY, 1, checkpoint=tmp_path
        )

    data = np.arange(50_000, dtype=np.float32)
    attempt(data), attempt(data.copy())
    with pytest.raises(InputError, match="has changed"):
        attempt(np.where(data == 30_000, 0, data))


@pytest.mark.parametrize(
    ("trial", "traced", "static", "message"),
    [
        (noisy, {"shift": [1], "size": [2]}, {"size": [2]}, "given twice"),
        (noisy, {"shift": [1, 1.0]}, {"size": [2]}, "none twice"),
        (noisy, {"shift": 1}, {"size": [2]}, "a list of values"),
        (noisy, {"shift": ["a"]}, {"size": [2]}, "Make it static"),
        (noisy, {"shift": [1], "size": [2]}, {}, "make that static"),
        (noisy, {"shift": range(10**4)}, {"size": range(10**3)}, "limit is 1,000,000"),
        (lambda key, a: {"a": a}, {"a": [1]}, {}, "not taken"),
        (lambda key: 1.0, {}, {}, "a dict of arrays"),
    ],
)
def test_a_slip_is_named(trial, traced, static, message):
    with pytest.raises(InputError, match=message):
        sweep.run(trial, KEY, 2, traced, static)


class Model:
    def trial(self, key, scale):
        inner = jax.jit(lambda x: x * self.weights.sum())
        return {"m": scale * inner(self.shift + self.offsets[0])}


def test_a_trial_is_known_by_what_it_computes():
    model, found = Model(), []
    for model.shift, model.offsets, model.weights in [
        (1.0, np.zeros(9), np.ones(2)),
        (2.0, np.zeros(9), np.ones(2)),
        (2.0, np.ones(9), np.ones(2)),
        (2.0, np.ones(9), np.full(2, 5.0)),
    ]:
        found += sweep.run(model.trial, KEY, 1, {"scale": [1]}).table["m"].tolist()
    assert found == [2, 4, 6, 30]


def test_a_checkpoint_tells_settings_apart_by_value(tmp_path):
    def trial(key, eps, f):
        return {"m": f(jnp.float32((eps - 1) * 1e9))}

    def attempt(values, functions):
        grid = {"eps": values, "f": functions}
        return sweep.run(trial, KEY, 1, static=grid, checkpoint=tmp_path)

    attempt([1 + 1e-9], [doubled := lambda x: 2 * x])
    runs = attempt([1 + 1e-9, 1 + 2e-9], [doubled, lambda x: 3 * x])
    assert_allclose(runs.table["m"], [2, 3, 4, 6], rtol=1e-5)
    assert "1.000000002" in repr(runs) and "1.000000002" in repr(runs.summary("m"))  # noqa: PT018


def test_a_damaged_batch_is_run_again_and_a_callback_is_never_trusted(tmp_path):
    def attempt(trial, folder):
        return sweep.run(trial, KEY, 1, checkpoint=tmp_path / folder).table["m"][0]

    attempt(lambda key: {"m": 7}, "a")
    next(tmp_path.glob("a/*.npz")).write_bytes(b"cut")
    assert attempt(lambda key: {"m": 7}, "a") == 7
    for value in np.float32([1, 2]):
        assert attempt(lambda key, x=value: {"m": jax.pure_callback(lambda: x, x)}, "b") == value


def test_a_list_of_settings_is_not_a_grid():
    traced = []

    def trial(key, rate, width):
        traced.append(width)
        return {"m": rate * jnp.ones(width).sum()}

    listed = [{"rate": 0.5, "width": 2}, {"width": 3, "rate": 1}, {"rate": 0.25, "width": 2}]
    runs = sweep.run(trial, KEY, 2, settings=listed)
    assert (runs.table["m"].tolist(), traced) == ([1, 1, 3, 3, 0.5, 0.5], [2, 3])
    assert runs.differences("m", **listed[0])["mean"].tolist() == [2, -0.5]
    branching = sweep.run(lambda key, a: {"m": a if a > 0 else 9.0}, KEY, 1, settings=[{"a": 0.0}])
    assert branching.table["m"] == 9
    for wrong in ([], [{"a": 1}, {"b": 1}], [{"a": 1}, {"a": 1}], {"a": [1]}):
        with pytest.raises(InputError, match="settings"):
            sweep.run(trial, KEY, settings=wrong)


def test_draws_cover_the_ranges_evenly_and_more_begin_as_fewer_do():
    def drawn(draws, key=KEY):
        ranges = {"rate": sweep.log_uniform(1e-4, 1), "layers": sweep.uniform(1, 4, whole=True)}
        return sweep.run(lambda key, rate, layers: {"m": rate}, key, 1, ranges, draws=draws)

    runs = drawn(16)
    decades, layers = np.floor(np.log10(runs.table["rate"])), runs.table["layers"]
    assert len({*zip(decades, layers, strict=True)}) == 16
    assert (set(decades), set(layers)) == ({-4, -3, -2, -1}, {1, 2, 3, 4})
    assert_array_equal(drawn(5).table["rate"], runs.table["rate"][:5])
    assert drawn(1, jax.random.key(1)).table["rate"][0] != runs.table["rate"][0]
    assert [axes.get_xlabel() for axes in runs.plot("m").figure.axes] == ["rate", "layers"]
    with pytest.raises(InputError, match="number of draws"):
        drawn(None)
    with pytest.raises(InputError, match="positive"):
        sweep.log_uniform(0, 1)


def test_an_infinite_result_hides_no_other():
    def trial(key, a):
        return {"score": a + jax.random.uniform(key), "steps": 1 / (1 - a)}

    runs = sweep.run(trial, KEY, 3, {"a": [0.0, 1.0]})
    assert runs.table["diverged"].tolist() == [False] * 3 + [True] * 3
    assert runs.differences("score", a=0.0)["mean"] == pytest.approx(1)
    assert runs.summary("steps")["diverged"].tolist() == [0, 3]
    assert set(runs.best(highest="steps").table["a"]) == {0}


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_curves_go_into_a_frame_and_a_file(runs, tmp_path, library):
    pytest.importorskip(library)
    runs.table.save(tmp_path / "runs.csv")
    stored = list(csv.DictReader((tmp_path / "runs.csv").read_text().splitlines()))
    for part, row in ((runs, 35), (runs.where(size=2), 3)):
        frame = getattr(part, f"to_{library}")()
        assert list(frame.columns) == list(runs.table)
        assert list(frame["draws"][row]) == json.loads(stored[row]["draws"])
        assert list(frame["draws"][row]) == runs.table["draws"][row].tolist()
