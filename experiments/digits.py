"""Can a network that is trained on our own gradients learn to read digits?

The lecture's network has two hidden layers, of 500 and 200 units. It is trained here in two ways,
both with the hand-derived backward pass. The lecture's recipe has sigmoid units, weights drawn from
±0.5, and plain gradient descent with α = 0.3 on one example at a time, over a small set of images.
The modern recipe has ReLU units, AdamW on batches, a rate that rises and then falls, and smoothed
labels. The test images play no part in training, and the last epoch's network is the one scored.
"""

import math
from dataclasses import dataclass

import jax
import numpy as np
import optax
from jaxtyping import PRNGKeyArray

from justenough_jax import figures, network, report
from justenough_jax.data import examples
from justenough_jax.data.examples import Dataset
from justenough_jax.network import Params, training
from justenough_jax.network.forward import propagate
from justenough_jax.network.tuned import one_at_a_time
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    60,
    "Reading digits",
    "Shaw",
    [
        Formula(
            r"a_i = \sigma(n_i), \quad n_i = W_i^{\mathsf{T}} a_{i-1} + b_i",
            propagate,
            ["sigma.function", "layer.forward"],
            "Layer i has weights W, biases b and the activation σ. Its input is the a of the "
            "layer before, and a₀ is x.",
        ),
        Formula(
            r"n = W^{\mathsf{T}} a + b",
            network.Layer.forward,
            ["matmul"],
            "The code holds each example as a row, so it multiplies in the other order.",
        ),
        Formula(
            r"W \leftarrow W - \alpha\, a S^{\mathsf{T}}, \quad b \leftarrow b - \alpha S",
            one_at_a_time._moved,
            ["return"],
            "α is the learning rate, and S is ∂cost/∂n. In the code, each row of moves is one "
            "example's αS.",
        ),
    ],
)


@dataclass(frozen=True)
class Config(report.Settings):
    hidden: tuple[int, ...] = setting((500, 200), "the hidden layers' sizes", 1, 4096)
    activation: str = setting("relu", "for the modern recipe", choices=network.ACTIVATIONS)
    epochs: int = setting(30, "for the modern recipe", 1, 1000, full=15)
    batch_size: int = setting(128, "for the modern recipe", 1, 60_000)
    rate: float = setting(0.003, "the modern recipe's peak learning rate", 1e-8, 10)
    smoothing: float = setting(0.1, "the modern recipe's label smoothing", 0, 0.9)
    lecture_images: tuple[int, ...] = setting(
        (100,), "training images for the lecture's recipe", 10, 60_000, full=(100, 1000)
    )
    lecture_epochs: int = setting(50, "for the lecture's recipe", 1, 1000)


def modern(key: PRNGKeyArray, data: Dataset, config: Config) -> tuple[Params, np.ndarray]:
    steps = config.epochs * training.steps_per_epoch(len(data.train.x), config.batch_size)
    schedule = optax.warmup_cosine_decay_schedule(config.rate / 25, config.rate, steps // 5, steps)
    optimiser = optax.adamw(schedule, weight_decay=0.05)
    recipe = training.Recipe(optimiser, config.batch_size, config.activation)
    init_key, order_key = jax.random.split(key)
    params = jax.jit(network.init, static_argnums=1)(init_key, shape(data, config))
    t = network.one_hot(data.train.labels, 10, config.smoothing)
    params, costs = training.train(order_key, params, data.train.x, t, recipe, config.epochs)
    return params, np.asarray(costs)


def lectures(key: PRNGKeyArray, data: Dataset, images: int, cost: str, config: Config) -> float:
    init_key, order_key = jax.random.split(key)
    x, labels = data.train.take(slice(images))
    params = jax.jit(network.lecture_init, static_argnums=1)(init_key, shape(data, config))
    recipe, t = training.lecture_recipe(cost=cost), network.one_hot(labels, 10)
    params, _ = training.train(order_key, params, x, t, recipe, config.lecture_epochs)
    return float(training.accuracy(params, *data.test, "sigmoid"))


def shape(data: Dataset, config: Config) -> tuple[int, ...]:
    return data.train.x.shape[1], *config.hidden, 10


def draw(data: Dataset, costs: np.ndarray, guesses: np.ndarray) -> list[Plot]:
    x, labels = data.test
    wrong = np.flatnonzero(guesses != labels)
    figure, (left, right) = report.panels(2, height=3.4)
    left.plot(np.arange(1, len(costs) + 1), costs, "o-")
    left.set(title="The modern recipe's training cost", xlabel="epoch", ylabel="cross-entropy")
    left.locator_params(axis="x", integer=True)
    mistakes = np.zeros((10, 10), int)
    np.add.at(mistakes, (labels[wrong], guesses[wrong]), 1)
    right.imshow(mistakes, cmap="Oranges", vmax=1.6 * max(1, mistakes.max()), aspect="auto")
    for true, guess in np.argwhere(mistakes):
        right.text(guess, true, mistakes[true, guess], ha="center", va="center", size=8)
    right.set(
        title=f"Its {len(wrong)} mistakes in {len(x):,}", xlabel="read as", ylabel="true digit"
    )
    right.set(xticks=range(10), yticks=range(10))
    plots = [Plot(figure, "The cost levels off above zero, at the entropy of the smoothed labels.")]
    if len(wrong):
        figure, (strip,) = report.panels(height=1.3)
        shown, side = wrong[:12], math.isqrt(x.shape[1])
        names = [f"{labels[row]} as {guesses[row]}" for row in shown]
        figures.image_strip(strip, x[shown].reshape(-1, side, side), names)
        plots.append(Plot(figure, "The first test images that it misread."))
    return plots


def run(config: Config) -> Result:
    data, key = examples.handwriting(config.full, config.seed), key_from_seed(config.seed)
    params, costs = modern(key, data, config)
    read = jax.jit(lambda p, x: network.logits(p, x, activation=config.activation).argmax(axis=1))
    guesses = np.asarray(read(params, data.test.x))
    accuracy, name = np.mean(guesses == data.test.labels), "-".join(map(str, shape(data, config)))

    goal = 0.985 if config.full else 0.96
    checked = [claims.between(f"{name} with the modern recipe: test accuracy", accuracy, goal)]
    rows = [["modern", "XE", len(data.train.x), config.epochs, accuracy]]
    for images in (min(asked, len(data.train.x)) for asked in config.lecture_images):
        for cost in ("tse", "xe"):
            score = lectures(key, data, images, cost, config)
            rows.append(["the lecture's", cost.upper(), images, config.lecture_epochs, score])
            title = f"The lecture's recipe, {cost.upper()}, {images:,} images: test accuracy"
            known = {"tse": "0.70 to 0.78", "xe": "about 0.68"}[cost]
            lecture = known if config.full and images == 100 else ""
            checked.append(claims.between(title, score, 0.5, lecture=lecture))
    header = ["recipe", "cost", "training images", "epochs", "test accuracy"]
    table = Table(f"The same {name} network, trained in different ways", header, rows)
    answer = (
        f"With the modern recipe it reads {accuracy:.1%} of {len(guesses):,} new digits rightly. "
        f"With the lecture's, on {rows[1][2]:,} training images, it reads {rows[1][4]:.0%}."
    )
    return Result(checked, draw(data, costs, guesses), [table], data.credit, answer=answer)


if __name__ == "__main__":
    report.run_as_script()
