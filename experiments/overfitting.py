"""A network fits its training points perfectly. Why is that bad, and what helps?

It has learned their noise, which new points will not share. Weight decay pulls the weights towards
zero, and so keeps the curve smooth. Dropout leaves out units at random, so that none can serve one
point alone. Bagging averages networks that each saw another resample of the points. Boosting adds
up tiny networks, each fitted to what is still wrong; it overfits too, unless it is stopped early.
Each seed draws its own noise, and each remedy's strength is chosen on validation points.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import figures, network, report, sampling, sweep
from justenough_jax.network import training
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sweep.statistics import half_width

GRID = np.linspace(-2, 2, 200, dtype=np.float32)[:, None]
MEMBERS = 8


def truth(x: Any) -> Array:
    return jnp.sin(2 * x)


def fitted(
    key: PRNGKeyArray,
    x: Array,
    t: Array,
    decay: Any = 0.0,
    dropout: Any = 0.0,
    width: int = 32,
    steps: int = 800,
) -> Array:
    """A network's answers on the grid and then on the training points."""
    init_key, order_key = jax.random.split(key)
    optimiser = optax.adamw(optax.cosine_decay_schedule(0.02, steps), weight_decay=decay)
    recipe = training.Recipe(optimiser, len(x), cost="squared", shuffle=False, dropout=(0, dropout))
    first, *later = network.lecture_init(init_key, (1, width, width, 1))
    kinks = jnp.linspace(-2, 2, width)  # spread over the points, where zero biases put all at 0
    params = first._replace(bias=-kinks * first.weights[0]), *later
    params, _ = training.train(order_key, params, x, t, recipe, steps)
    return network.logits(params, jnp.r_[GRID, x])


def bagged(key: PRNGKeyArray, x: Array, t: Array) -> Array:
    """The mean of networks that each train on their own draw of the rows, with replacement."""

    def member(key: PRNGKeyArray) -> Array:
        rows = sampling.integers(key, (len(x),), len(x))
        return fitted(key, x[rows], t[rows])[: len(GRID)]

    return jax.lax.map(member, jax.random.split(key, MEMBERS)).mean(axis=0)


def boosted(key: PRNGKeyArray, x: Array, t: Array, rounds: Array) -> Array:
    """Each round fits a weak network to the error that is left, and adds half of it."""

    def add(i: Array, so_far: Array) -> Array:
        error = t - so_far[len(GRID) :]
        return so_far + fitted(jax.random.fold_in(key, i), x, error, width=8, steps=60) / 2

    return jax.lax.fori_loop(0, rounds, add, jnp.zeros((len(GRID) + len(x), 1)))[: len(GRID)]


LESSON = Lesson(
    72,
    "Overfitting",
    "Shaw",
    [
        Formula(
            r"W \leftarrow W - \alpha\, (\mathrm{step} + \lambda W)",
            fitted,
            ["optax.adamw"],
            "That is what AdamW does. α is the learning rate, the step is Adam's, and λ is "
            "the weight decay.",
        ),
        Formula(
            r"y = \frac{1}{M} \sum_m y_m",
            bagged,
            [".mean("],
            "Each of the M members gives its own prediction yₘ.",
        ),
        Formula(
            r"y \leftarrow y + \tfrac{1}{2}\, \mathrm{fit}(t - y)",
            boosted,
            ["error = ", "so_far + "],
            "t is the target, and y the prediction so far.",
        ),
    ],
)
REMEDIES: dict[str, tuple[str, dict[str, list]]] = {  # each one's trial, and the strengths to try
    "none": ("single", {"decay": [0.0], "dropout": [0.0]}),
    "weight decay": ("single", {"decay": [0.3, 1.0, 3.0], "dropout": [0.0]}),
    "dropout": ("single", {"decay": [0.0], "dropout": [0.2, 0.5, 0.8]}),
    "bagging": ("bagged", {}),
    "boosting, stopped early": ("boosted", {"rounds": [4, 8, 16]}),
    "boosting, run on": ("boosted", {"rounds": [120]}),
}


@dataclass(frozen=True)
class Config(report.Settings):
    points: int = setting(20, "training points", 5, 200)
    noise: float = setting(0.4, "the SD of their noise", 0.01, 3)
    seeds: int = setting(16, "draws of the noise", 2, 200)


def trial(key: PRNGKeyArray, kind: str, config: Config, **strengths: Array) -> dict[str, Array]:
    """The training points are among the grid's. Fresh noise on all of it validates, and tests."""
    noise_key, fit_key = jax.random.split(key)
    rows = np.linspace(0, len(GRID) - 1, config.points).astype(int)
    seen, validation, test = truth(GRID)[None] + config.noise * jax.random.normal(
        noise_key, (3, *GRID.shape)
    )
    x, fit = jnp.asarray(GRID)[rows], {"single": fitted, "bagged": bagged, "boosted": boosted}[kind]
    y = fit(fit_key, x, seen[rows], **strengths)[: len(GRID)]  # type: ignore[operator]
    errors = {"training": (y - seen)[rows], "validation": y - validation, "test": y - test}
    return {name: jnp.mean(e**2) for name, e in errors.items()} | {"x": x, "t": seen[rows], "y": y}


def draw(summaries: dict[str, sweep.Columns], noise: float) -> Plot:
    figure, (left, right) = report.panels(2, height=3.4)
    left.plot(GRID, truth(GRID), "k--", linewidth=1, label="the truth")
    for name in ("none", "weight decay"):
        left.plot(GRID, summaries[name]["y"][0], label=name.replace("none", "no remedy"))
    left.plot(summaries["none"]["x"][0], summaries["none"]["t"][0], "o", color=figures.GREY)
    left.set(title="The first seed's points and curves", xlabel="x", ylabel="t")
    left.legend()
    for part in ("training", "test"):
        errors = np.transpose([table[part] for table in summaries.values()])
        right.errorbar(
            errors.mean(axis=0), list(summaries), xerr=half_width(errors), fmt="o", label=part
        )
    right.axvline(noise**2, color="k", linestyle="--", linewidth=1)
    right.set(title="Error, over the seeds", xlabel="mean squared error")
    right.set_ylim(len(summaries) - 0.5, -1.2)
    right.legend(loc="upper left", ncols=2, columnspacing=0.5, handletextpad=0)
    return Plot(
        figure,
        "The dashed line on the right is the noise's variance, which no test error can beat. A "
        "training error below it is noise that has been learned. Bars are 95% intervals.",
    )


def run(config: Config) -> Result:
    key, own_trial, summaries, rows = (
        sampling.key_from_seed(config.seed),
        partial(trial, config=config),
        {},
        [],
    )
    for name, (kind, strengths) in REMEDIES.items():
        runs = sweep.run(own_trial, key, config.seeds, strengths, {"kind": [kind]})
        summaries[name] = table = runs.best(lowest="validation").table
        chosen = ", ".join(f"{x} {table[x][0]:g}" for x in strengths if table[x][0])
        change = table["test"] - summaries["none"]["test"]
        rows.append(
            [
                name,
                chosen,
                table["training"].mean(),
                table["test"].mean(),
                change.mean(),
                half_width(change),
            ]
        )
    training_error, test = ({row[0]: float(row[i]) for row in rows} for i in (2, 3))
    variance, remedies = config.noise**2, list(REMEDIES)[1:-1]
    checked = [
        claims.between(
            "With no remedy, the training error is far below the noise",
            training_error["none"],
            high=variance / 2,
        ),
        claims.between("And the test error is well above it", test["none"], 1.4 * variance),
        *(
            claims.between(f"The fall in test error from {x}", test["none"] - test[x], 0)
            for x in remedies
        ),
        claims.between(
            "The rise in it if boosting runs on", test["boosting, run on"] - test[remedies[-1]], 0
        ),
    ]
    header = ["remedy", "chosen", "training error", "test error", "change", "± (95%, paired)"]
    answer = (
        f"Left alone, the network's error is {training_error['none']:.3f} on its own points but "
        f"{test['none']:.3f} on new ones, where {variance:.3f} is the best possible. The remedies "
        "give "
        + "; ".join(f"{test[x]:.3f} with {x}" for x in remedies)
        + f". Boosting that runs on gives {test['boosting, run on']:.3f}."
    )
    tables = [Table(f"Mean squared error over {config.seeds} seeds", header, rows)]
    return Result(
        checked, [draw(summaries, config.noise)], tables, "simulated points", answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
