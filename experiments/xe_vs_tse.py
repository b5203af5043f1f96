"""Is cross-entropy really a better cost than squared error?

With sigmoid outputs and total squared error, the sensitivity carries the factor σ′(n), so an output
that is confidently wrong hardly learns. With softmax and cross-entropy it does not. One run cannot
settle the matter, because the two costs may want different learning rates. So a whole grid of seeds
and rates is trained at once with vmap, each cost's rate is chosen on validation images, and only
then are the test images used. Error bars are two standard errors over the seeds.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray
from scipy.stats import sem

from justenough_jax import devices, network, report
from justenough_jax.data import examples
from justenough_jax.data.examples import Examples
from justenough_jax.network import training
from justenough_jax.report import Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    50,
    "Cross-entropy against squared error",
    "Shaw",
    [r"\mathrm{XE:}\ \ S = -e", r"\mathrm{TSE:}\ \ S = -2\,\mathrm{diag}\,\sigma^{\prime}(n)\ e"],
)


@dataclass(frozen=True)
class Config(report.Settings):
    seeds: int = setting(8, "networks for each rate", 2, 64)
    rates: tuple[float, ...] = setting(
        (0.1, 0.3, 1.0, 3.0, 10.0, 30.0), "learning rates", 1e-6, 1000
    )
    epochs: int = setting(15, "passes over the images", 1, 500)
    hidden: tuple[int, ...] = setting((32,), "the hidden layers' sizes", 1, 256)
    batch_size: int = setting(16, "examples in a step", 1, 1000)


@partial(jax.jit, static_argnames=("cost", "config"))
def sweep(key: PRNGKeyArray, parts: list[Examples], cost: str, config: Config) -> Array:
    """Accuracies, shaped (rate, seed, epoch, validation or test)."""
    train, *held_out = parts
    t = network.one_hot(train.labels, 10)

    def one_network(rate: Array, key: PRNGKeyArray) -> Array:
        init_key, order_key = jax.random.split(key)
        recipe = training.Recipe(optax.sgd(rate), config.batch_size, "sigmoid", cost)
        params = network.lecture_init(init_key, (train.x.shape[1], *config.hidden, 10))

        def epoch(state: training.State, _: None) -> tuple[training.State, Array]:
            state, _ = training.epoch(state, train.x, t, recipe)
            scores = [training.accuracy(state.params, *part, "sigmoid") for part in held_out]
            return state, jnp.stack(scores)

        return jax.lax.scan(epoch, training.start(order_key, params, recipe), length=config.epochs)[
            1
        ]

    over_rates = jax.vmap(one_network, (0, None))
    seeds = devices.split(jax.random.key_data(jax.random.split(key, config.seeds)))
    scores = jax.vmap(over_rates, (None, 0), out_axes=1)(
        jnp.array(config.rates), jax.random.wrap_key_data(seeds)
    )
    return devices.joined(scores)


def draw(scores: dict[str, np.ndarray], best: dict[str, int], config: Config) -> Plot:
    figure, (left, right) = report.panels(2)
    for cost, score in scores.items():
        final, curves = score[:, :, -1, 0], score[best[cost], :, :, 1]
        bars: dict = {"marker": "o", "capsize": 2}
        left.errorbar(config.rates, final.mean(1), 2 * sem(final, 1), label=cost.upper(), **bars)
        label = f"{cost.upper()}, α = {config.rates[best[cost]]:g}"
        right.errorbar(
            range(1, config.epochs + 1), curves.mean(0), 2 * sem(curves), label=label, **bars
        )
    left.set(title="Choosing the rate", xlabel="learning rate α", xscale="log")
    left.set_ylabel("validation accuracy")
    right.set(title="Each cost at its best rate", xlabel="epoch", ylabel="test accuracy")
    right.locator_params(axis="x", integer=True)
    left.legend()
    right.legend(loc="lower right")
    return Plot(
        figure,
        "A comparison at one fixed rate says as much about the rate as about the cost. With both "
        "tuned, most of the difference is in how soon they learn.",
    )


def run(config: Config) -> Result:
    data = examples.handwriting(config.full, config.seed)
    pool = data.train.take(slice(3000))
    cut = len(pool.x) * 3 // 4
    parts = [pool.take(slice(cut)), pool.take(slice(cut, None)), data.test.take(slice(2000))]
    key = key_from_seed(config.seed)
    # A network that has diverged has no accuracy, and counts as getting nothing right.
    scores = {cost: np.nan_to_num(sweep(key, parts, cost, config)) for cost in ("xe", "tse")}
    best = {cost: int(score[:, :, -1, 0].mean(1).argmax()) for cost, score in scores.items()}
    test = {cost: scores[cost][best[cost], :, :, 1] for cost in scores}

    lead = test["xe"][:, -1] - test["tse"][:, -1]  # paired: both costs start from the same weights
    rows = [
        [cost.upper(), config.rates[best[cost]]]
        + [f"{runs.mean():.3f} ± {2 * sem(runs):.3f}" for runs in test[cost][:, [0, -1]].T]
        for cost in test
    ]
    checked = [
        claims.between("XE learns at its tuned rate: test accuracy", test["xe"][:, -1].mean(), 0.8),
        claims.between("So does TSE", test["tse"][:, -1].mean(), 0.8),
        claims.between(
            "With both tuned they end within 3 points: the gap plus two standard errors",
            abs(lead.mean()) + 2 * sem(lead),
            high=0.03,
            lecture="XE is sometimes claimed as superior",
        ),
    ]
    header = ["cost", "best rate", "after one epoch", f"after {config.epochs}"]
    table = Table(f"Test accuracy over {config.seeds} seeds", header, rows)
    return Result(checked, [draw(scores, best, config)], [table], data.credit)


if __name__ == "__main__":
    report.run_as_script()
