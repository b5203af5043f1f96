"""A model is accurate overall. Is it accurate for everyone?

Here two groups of people are equally easy to classify, but by different measurements. The network
sees every measurement and the group, and nothing in it favours either. Only the training data does:
one group is rare there, so few of its examples shape the weights. A test set that is drawn in the
same way hides the result, because that group is rare in it too.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import network, report, sampling, sweep
from justenough_jax.network import training
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting

MEASUREMENTS = 6
TESTED = 2000  # of each group


def people(key: PRNGKeyArray, in_rare_group: Array) -> tuple[Array, Array]:
    """The label is the sign of the sum of half the measurements. The group decides which half."""
    x = jax.random.normal(key, (len(in_rare_group), MEASUREMENTS))
    first, second = (half.sum(axis=1) for half in jnp.split(x, 2, axis=1))
    labels = jnp.where(in_rare_group, second, first) > 0
    return jnp.c_[x, 2.0 * in_rare_group - 1], labels.astype(int)


def trial(key: PRNGKeyArray, share: Array, rows: int) -> dict[str, Array]:
    """The error in each group, and overall among people like those in training."""
    data_key, test_key, init_key, order_key = jax.random.split(key, 4)
    x, labels = people(data_key, jnp.arange(rows) < jnp.round(share * rows))
    params = network.init(init_key, (MEASUREMENTS + 1, 24, 2))
    recipe = training.Recipe(optax.adam(0.01), batch_size=50)
    params, _ = training.train(order_key, params, x, network.one_hot(labels, 2), recipe, 40)
    common, rare = (
        1 - training.accuracy(params, *people(test_key, jnp.full(TESTED, group)), "relu")
        for group in (False, True)
    )
    return {
        "common group": common,
        "rare group": rare,
        "overall": (1 - share) * common + share * rare,
    }


LESSON = Lesson(
    74,
    "Data-set bias",
    "Shaw",
    [
        Formula(
            r"\mathrm{error} = (1 - p)\, e_{\mathrm{common}} + p\, e_{\mathrm{rare}}",
            trial,
            ["(1 - share) * common"],
            "p is the rare group's share of the people, and each e is the share of one group "
            "that the network gets wrong.",
        ),
    ],
)


@dataclass(frozen=True)
class Config(report.Settings):
    shares: tuple[float, ...] = setting(
        (0.01, 0.03, 0.1, 0.25, 0.5), "of the rare group", 0.001, 0.5
    )
    rows: int = setting(1000, "people in training", 100, 100_000)
    seeds: int = setting(10, "training sets", 2, 200)


def run(config: Config) -> Result:
    key, shares = sampling.key_from_seed(config.seed), sorted(config.shares)
    runs = sweep.run(partial(trial, rows=config.rows), key, config.seeds, {"share": shares})
    common, rare, overall = (runs.summary(name)["mean"] for name in runs.results)
    figure, (axes,) = report.panels()
    for name in runs.results:
        runs.plot(name, "share", axes)
        axes.containers[-1].set_label(name)
    axes.set(xlabel="the rare group's share of the training data", ylabel="test error", ylim=0)
    axes.legend()
    checked = [
        claims.between(
            "At the smallest share, the overall error looks small", overall[0], high=0.03
        ),
        claims.between(
            "But the rare group's is this many times the others'", rare[0] / common[0], 5
        ),
        claims.between(
            "With equal shares, the gap between the groups", abs(rare - common)[-1], high=0.01
        ),
    ]
    answer = (
        f"No. When a group is {shares[0]:.0%} of the training data, the overall error is "
        f"{overall[0]:.1%}, but that group's is {rare[0]:.0%}, against {common[0]:.1%} for the "
        f"rest. When it is {shares[-1]:.0%}, the two are {rare[-1]:.1%} and {common[-1]:.1%}."
    )
    caption = "The overall error follows the common group. Bars are 95% intervals over the seeds."
    rows = list(zip(shares, common, rare, overall, strict=True))
    table = Table("Test error", ["share", *runs.results], rows)
    return Result(
        checked, [Plot(figure, caption)], [table], "simulated people", runs=runs, answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
