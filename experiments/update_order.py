"""Does it matter whether a layer is updated before or after its sensitivity is passed back?

The lecture's printed algorithm changes the last layer's weights, and then uses the new weights to
find the sensitivity of the layer below. What it follows is no longer the gradient. The error grows
with the learning rate and with the size of the layer's input, and in the lecture's own network it
is enough to stop all learning. The cure is to find every S first.
"""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import network, report, sweep
from justenough_jax.data import examples
from justenough_jax.data.examples import Examples
from justenough_jax.devices import matmul
from justenough_jax.network import Params, training
from justenough_jax.network.backprop import saws
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

RATES = np.logspace(-5, 0, 21, dtype=np.float32)


@dataclass(frozen=True)
class Config(report.Settings):
    rate: float = setting(0.3, "the learning rate α", 1e-6, 100)
    images: int = setting(100, "training images", 10, 1000)
    epochs: int = setting(50, "passes over the images", 1, 1000)
    hidden: tuple[int, ...] = setting((500, 200), "the hidden layers' sizes", 1, 2000)


def direction(
    params: Params, x: Array | np.ndarray, label: Array | np.ndarray, early_rate: Array
) -> Params:
    """What the printed algorithm subtracts for one example, divided by its learning rate.

    That is the gradient in the last layer only, or if `early_rate` is 0.
    """
    a, n = network.forward_pass(params, x[None], activation="sigmoid")
    s, moves = network.COSTS["xe"].sensitivity(n[-1], network.one_hot(label[None], 10)), []
    for i in reversed(range(len(params))):
        move, _ = params[i].backward(a[i], s)
        moves.append(move)
        if i > 0:
            updated_too_soon = params[i].weights - early_rate * move.weights
            s = network.ACTIVATIONS["sigmoid"].derivative(n[i - 1]) * matmul(s, updated_too_soon.T)
    return tuple(reversed(moves))


LESSON = Lesson(
    40,
    "The order of the updates",
    "Shaw (an erratum)",
    [
        Formula(
            r"\mathrm{right:}\ \ S_2 = A_2 W_3 S_3",
            saws,
            ["s[i - 1] =", "layers[i].backward"],
            "S is ∂cost/∂n, W the weights, and A the diagonal matrix of the slopes σ′(n). In "
            "the code, back is W S.",
        ),
        Formula(
            r"\mathrm{printed:}\ \ S_2 = A_2 (W_3 - \alpha\, a_2 S_3^{\mathsf{T}})\, S_3",
            direction,
            ["updated_too_soon"],
            "α is the rate and a the layer's input, so the bracket is W after its update.",
        ),
    ],
)


def trial(
    key: PRNGKeyArray, train: Examples, test: Examples, early_rate: Array, config: Config
) -> dict:
    """The test accuracy after each epoch, and how far the first step is off course at each rate."""
    start = network.lecture_init(key, (train.x.shape[1], *config.hidden, 10))

    def step(params: Params, example: Examples) -> tuple[Params, None]:
        move = direction(params, example.x, example.labels, early_rate)
        return jax.tree.map(lambda p, m: p - config.rate * m, params, move), None

    def epoch(params: Params, _: None) -> tuple[Params, Array]:
        params, _ = jax.lax.scan(step, params, train)
        return params, training.accuracy(params, *test, activation="sigmoid")

    def cosine(rate: Array) -> Array:
        t = network.one_hot(train.labels[0], 10)
        gradient = network.backprop(start, train.x[0], t, activation="sigmoid")
        move = direction(start, train.x[0], train.labels[0], rate)
        return optax.cosine_similarity(*(ravel_pytree(each[0])[0] for each in (move, gradient)))

    _, accuracy = jax.lax.scan(epoch, start, length=config.epochs)
    return {"accuracy": accuracy, "cosine": jax.lax.map(cosine, RATES)}


def draw(accuracies: np.ndarray, cosines: np.ndarray, rate: float) -> Plot:
    figure, (left, right) = report.panels(2)
    left.plot(
        np.arange(accuracies.shape[1]) + 1, accuracies.T, label=["every S first", "as printed"]
    )
    left.set(title="Learning", xlabel="epoch", ylabel="test accuracy", ylim=(0, 1))
    left.legend(loc="center right")
    right.semilogx(RATES, cosines, "o-", color="C1")
    right.axhline(0, color="k", linewidth=0.6)
    right.axvline(rate, color="k", linestyle="--", linewidth=1)
    right.set(title="The first layer's printed step", ylabel="cosine with the gradient")
    right.set_xlabel("learning rate α (dashed: the one used)")
    return Plot(
        figure,
        "The same weights, images and rate, in the two orders. Guessing scores 0.1. A cosine of 1 "
        "is the gradient's own direction, and 0 is at right angles to it.",
    )


def run(config: Config) -> Result:
    data = examples.handwriting(config.full, config.seed)
    parts = data.train.take(slice(config.images)), data.test.take(slice(2000))
    key, orders = key_from_seed(config.seed), {"early_rate": [0, config.rate]}
    runs = sweep.run(partial(trial, config=config), key, 1, orders, args=parts).table
    (right, printed), cosines = runs["accuracy"][:, -1], runs["cosine"][0]
    checked = [
        claims.between("With every S found first, it learns: accuracy", right, 0.5),
        claims.between(
            "In the printed order it does not: accuracy",
            printed,
            high=0.25,
            lecture="given as the algorithm",
        ),
        claims.between("As α → 0 the printed step is the gradient: cosine", cosines[0], 0.999),
    ]
    answer = (
        f"With every S found first, the network reads {right:.0%} of new digits rightly. In the "
        f"printed order, from the same start and with α = {config.rate:g}, it reads {printed:.0%}; "
        "guessing would get 10%."
    )
    return Result(
        checked, [draw(runs["accuracy"], cosines, config.rate)], data=data.credit, answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
