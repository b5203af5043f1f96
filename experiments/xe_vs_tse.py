"""Is cross-entropy really a better cost than squared error?

With sigmoid outputs and total squared error, the sensitivity carries the factor σ′(n), so an output
that is confidently wrong hardly learns. With softmax and cross-entropy it does not. One run cannot
settle the matter, because the two costs may want different learning rates. So a whole grid of seeds
and rates is trained, each cost's rate is chosen on validation images, and only
then are the test images used. Error bars are 95% intervals over the seeds.
"""

from dataclasses import dataclass

import jax
import optax
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import network, report, sweep
from justenough_jax.data import examples
from justenough_jax.data.examples import Examples
from justenough_jax.network import training
from justenough_jax.network.costs import tse_sensitivity, xe_sensitivity
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    50,
    "Cross-entropy against squared error",
    "Shaw",
    [
        Formula(
            r"\mathrm{XE:}\ \ S = y - t = -e",
            xe_sensitivity,
            ["y * t.sum"],
            "S is ∂cost/∂n at the last layer, y the output, and t the target, which sums to 1.",
        ),
        Formula(
            r"\mathrm{TSE:}\ \ S = -2\,\sigma^{\prime}(n)\, e",
            tse_sensitivity,
            ["return"],
            "σ′ is the sigmoid's slope, and e = t − y is the error.",
        ),
    ],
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


def run(config: Config) -> Result:
    data = examples.handwriting(config.full, config.seed)
    pool = data.train.take(slice(3000))
    cut = len(pool.x) * 3 // 4
    parts = pool.take(slice(cut)), pool.take(slice(cut, None)), data.test.take(slice(2000))

    def trial(
        key: PRNGKeyArray, train: Examples, *held_out: Examples, rate: Array, cost: str
    ) -> dict:
        init_key, order_key = jax.random.split(key)
        recipe = training.Recipe(optax.sgd(rate), config.batch_size, "sigmoid", cost)
        params = network.lecture_init(init_key, (train.x.shape[1], *config.hidden, 10))

        def epoch(state: training.State, _: None) -> tuple[training.State, list[Array]]:
            state, _ = training.epoch(state, train.x, network.one_hot(train.labels, 10), recipe)
            return state, [training.accuracy(state.params, *part, "sigmoid") for part in held_out]

        start = training.start(order_key, params, recipe)
        _, (validation, test) = jax.lax.scan(epoch, start, length=config.epochs)
        return {
            "validation accuracy": validation[-1],
            "test accuracy": test,
            "final test accuracy": test[-1],
        }

    grid = {"rate": config.rates}, {"cost": ["xe", "tse"]}
    runs = sweep.run(trial, key_from_seed(config.seed), config.seeds, *grid, args=parts)
    tuned = runs.best(highest="validation accuracy", per="cost")
    final, lead = (
        tuned.summary("final test accuracy"),
        tuned.differences("final test accuracy", cost="tse"),
    )

    figure, (left, right) = report.panels(2)
    runs.plot("validation accuracy", "rate", left)
    tuned.plot("test accuracy", axes=right)
    left.set(title="Choosing the rate", xlabel="learning rate α")
    right.set(title="Each cost at its best rate", xlabel="epoch")
    caption = (
        "A comparison at one fixed rate says as much about the rate as about the cost. With both "
        "tuned, most of the difference is in how soon they learn."
    )
    checked = [
        claims.between("XE learns at its tuned rate: test accuracy", final["mean"][0], 0.8),
        claims.between("So does TSE", final["mean"][1], 0.8),
        claims.between(
            "With both tuned they end within 3 points: the far end of the gap's interval",
            max(-lead["low"][0], lead["high"][0]),
            high=0.03,
            lecture="XE is sometimes claimed as superior",
        ),
    ]
    early = tuned.summary("test accuracy")["mean"][:, 0]
    answer = (
        f"Each at its own best rate, cross-entropy reads {early[0]:.0%} of new digits after one "
        f"epoch, and squared error {early[1]:.0%}. After {config.epochs} they read "
        f"{final['mean'][0]:.1%} and {final['mean'][1]:.1%}, a gap of {abs(lead['mean'][0]):.1%} "
        f"give or take {(lead['high'] - lead['mean'])[0]:.1%}."
    )
    return Result(
        checked, [Plot(figure, caption)], [final, lead], data.credit, runs=runs, answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
