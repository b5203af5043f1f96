"""Do the same four lines train a convolutional network?

A convolution is one dense layer applied to every window of an image, so what it learns in one place
it knows everywhere. Max pooling keeps the strongest answer of each small square. Each brings its
own rule for going backwards, and SAWS is unchanged. Every training image is distorted afresh each
time that it is used. The test images play no part, and the last epoch's network is the one scored.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import figures, network, report
from justenough_jax.data import examples
from justenough_jax.data.examples import Dataset, Examples
from justenough_jax.network import Convolution, Flatten, Layers, MaxPool, augment, training
from justenough_jax.network.layers.convolution import convolve, convolve_backward
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    65,
    "A convolutional network",
    "beyond Shaw",
    [
        Formula(
            r"n_{yx} = W^{\mathsf{T}}\, \mathrm{window}_{yx} + b",
            convolve,
            ["return"],
            "A window is the patch of the image a at row y and column x. W holds the filters "
            "and b their biases. unfold lays out every window.",
        ),
        Formula(
            r"\partial W = \sum_{yx} \mathrm{window}_{yx}\, S_{yx}^{\mathsf{T}}",
            convolve_backward,
            ["each_window.backward"],
            "S is ∂cost/∂n. This is the dense layer's rule, with each window as one more example.",
        ),
    ],
)
# ReLU and max pooling commute, and after the pooling ReLU has a quarter of the entries to do.
ACTIVATIONS = ("identity", "relu", "identity", "relu", "identity", "relu")
BATCH = 128
VALIDATION_SHARE = 6


@dataclass(frozen=True)
class Config(report.Settings):
    first_filters: int = setting(16, "in the first convolution", 1, 256, full=32)
    second_filters: int = setting(32, "in the second", 1, 256, full=64)
    units: int = setting(128, "in the dense hidden layer", 1, 4096, full=256)
    epochs: int = setting(40, "passes over the images", 1, 1000, full=20)
    rate: float = setting(0.003, "the peak learning rate", 1e-8, 10)
    weight_decay: float = setting(0.2, "AdamW's", 0, 10)
    smoothing: float = setting(0.1, "label smoothing", 0, 0.9)
    scored: str = setting(
        "test", "to choose settings, hold out a sixth", choices=("test", "validation")
    )


def build(key: PRNGKeyArray, side: int, config: Config) -> Layers:
    """Filters of 5 × 5 for MNIST. The 8 × 8 digits get 3 × 3, and padding to keep their size."""
    size, padding, last_side = (5, 0, (side - 12) // 4) if side > 8 else (3, 1, side // 4)
    first, second, dense = jax.random.split(key, 3)
    return (
        Convolution.init(first, size, 1, config.first_filters, padding=padding),
        MaxPool(2),
        Convolution.init(
            second, size, config.first_filters, config.second_filters, padding=padding
        ),
        MaxPool(2),
        Flatten(),
        *network.init(dense, (last_side**2 * config.second_filters, config.units, 10)),
    )


@partial(jax.jit, static_argnames="config")
def learn(key: PRNGKeyArray, train: Examples, config: Config) -> tuple[Layers, Array]:
    def distorted(key: PRNGKeyArray, images: Array, labels: Array) -> tuple[Array, Array]:
        return augment.distort(key, images), network.one_hot(labels, 10, config.smoothing)

    steps = config.epochs * training.steps_per_epoch(len(train.x), BATCH)
    schedule = optax.warmup_cosine_decay_schedule(config.rate / 25, config.rate, steps // 5, steps)
    optimiser = optax.adamw(schedule, weight_decay=config.weight_decay)
    recipe = training.Recipe(optimiser, BATCH, ACTIVATIONS, prepare=distorted)
    init_key, order_key = jax.random.split(key)
    params = build(init_key, train.x.shape[1], config)
    return training.train(order_key, params, *train, recipe, config.epochs)


@jax.jit
def read(params: Layers, images: Array | np.ndarray) -> Array:
    def one(image: Array) -> Array:
        return network.logits(params, image[None], activation=ACTIVATIONS).argmax()

    return jax.lax.map(one, images, batch_size=500)


def pooled(a: Array) -> Array:
    return jax.lax.reduce_window(a, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")


def textbook(params: Any, a: Array, t: Array, pool: Callable = pooled) -> Array:
    """The mean cost, from XLA's own convolution and pooling."""
    for layer in params[0], params[2]:
        border, axes = [(layer.padding, layer.padding)] * 2, ("NHWC", "HWIO", "NHWC")
        n = jax.lax.conv_general_dilated(a, layer.weights, (1, 1), border, dimension_numbers=axes)
        a = jax.nn.relu(pool(n + layer.bias[None, None, None]))
    (w1, b1), (w2, b2) = params[-2:]
    n = jax.nn.relu(a.reshape(len(a), -1) @ w1 + b1[None]) @ w2 + b2[None]
    return optax.softmax_cross_entropy(n, t).mean()


@jax.jit
def gradient_error(params: Layers, x: Array, t: Array) -> Array:
    """The worst relative error of any leaf."""
    theirs = jax.grad(textbook)(params, x, t)
    ours, size = network.backprop(params, x, t, activation=ACTIVATIONS), jnp.linalg.norm
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    return jnp.stack([size(a - b) / size(b) for a, b in pairs]).max()


def as_images(data: Dataset, scored: str) -> tuple[Examples, Examples]:
    side, held = math.isqrt(data.train.x.shape[1]), len(data.train.x) // VALIDATION_SHARE
    validating = data.train.take(slice(-held)), data.train.take(slice(-held, None))
    train, test = (data.train, data.test) if scored == "test" else validating
    return tuple(part._replace(x=part.x.reshape(-1, side, side, 1)) for part in (train, test))  # type: ignore[return-value]


def draw(filters: np.ndarray, test: Examples, guesses: np.ndarray) -> list[Plot]:
    figure, (strip,) = report.panels(height=1.1)
    shown = np.moveaxis(filters[:, :, 0, :12], -1, 0)
    scaled = 0.5 + shown / 2 / np.abs(shown).max(axis=(1, 2), keepdims=True)
    figures.image_strip(strip, scaled, [str(i) for i in range(len(shown))])
    plots = [Plot(figure, "Filters of the first layer. Dark is a positive weight, and grey is 0.")]
    if len(wrong := np.flatnonzero(guesses != test.labels)[:12]):
        figure, (strip,) = report.panels(height=1.3)
        names = [f"{test.labels[row]} as {guesses[row]}" for row in wrong]
        figures.image_strip(strip, test.x[wrong, ..., 0], names)
        plots.append(Plot(figure, "The first images that it misread."))
    return plots


def run(config: Config) -> Result:
    data = examples.handwriting(config.full, config.seed)
    train, test = as_images(data, config.scored)
    params, _ = learn(key_from_seed(config.seed), train, config)
    guesses = np.asarray(read(params, test.x))
    mistakes = int(np.sum(guesses != test.labels))
    accuracy = 1 - mistakes / len(guesses)

    rng = np.random.default_rng(config.seed)  # noise, because at a tie there is no one slope
    x, t = rng.random((4, *train.x.shape[1:])), rng.dirichlet(np.ones(10), 4)
    with jax.enable_x64(True):
        error = float(gradient_error(optax.tree.cast(params, np.float64), x, t))
    checked = [
        claims.between("SAWS equals jax.grad of lax.conv: worst relative error", error, high=1e-10),
        claims.between(f"Its {config.scored} accuracy", accuracy, 0.995 if config.full else 0.97),
    ]
    header = ["parameters", "training images", "epochs", f"{config.scored} images", "mistakes"]
    row = [optax.tree.size(params), len(train.x), config.epochs, len(guesses), mistakes]
    table = Table("Two convolutions, each pooled, and two dense layers", header, [row])
    answer = (
        f"{'Yes' if checked[1].holds else 'Not well'}. It reads {accuracy:.2%} of the "
        f"{len(guesses):,} {config.scored} images rightly, and its gradient differs from "
        f"autodiff's by {error:.0e}."
    )
    return Result(
        checked,
        draw(np.asarray(jax.tree.leaves(params)[0]), test, guesses),
        [table],
        data.credit,
        answer=answer,
    )


if __name__ == "__main__":
    report.run_as_script()
