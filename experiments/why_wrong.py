"""A digit is misread. Which weights caused the error, and why do they have those values?

The network's own backward pass can answer. Start it, not from the cost, but from the margin by
which the wrong class won. Integrated along the way from a blank image, it shares the margin among
the pixels. Multiplied by the weights, it shares it among the weights and units. And the weights are
what training made them, so we can ask which training images pushed them that way. Each pulls along
its own gradient, and the weights give way by the inverse of the cost's curvature. That is tested by
training again without those images. An image that still pulls hard at the end often has a wrong
label, which is tested on labels that were spoilt on purpose.
"""

import math
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray
from matplotlib.figure import Figure

from justenough_jax import figures, information, network, report
from justenough_jax.data import examples
from justenough_jax.data.examples import Examples
from justenough_jax.devices import matmul
from justenough_jax.network import Params, attribution, curvature, per_example, training
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    67,
    "Why was it wrong?",
    "Shaw",
    [
        Formula(
            r"\mathrm{share}_j = x_j \int_0^1 \dfrac{\partial\,\mathrm{margin}}{\partial "
            r"x_j}(u x)\, du",
            attribution.integrated_gradients,
            ["along = ", "line = ", "return"],
            "xⱼ is a pixel, and u runs along the line from a blank baseline to the image. The "
            "code takes a mean over even steps.",
        ),
        Formula(
            r"\mathrm{push} = -\nabla \mathrm{margin}^{\mathsf{T}} (G + \delta I)^{-1}\, "
            r"\nabla F / N",
            curvature.influence,
            ["moved = ", "n, change", "s = ", "return"],
            "F is the cost of one of the N training images. G is the cost's curvature, and δ "
            "a little damping. The code moves the weights by (G + δI)⁻¹ ∇margin, and sees how "
            "each image's cost changes.",
        ),
        Formula(
            r"\|\nabla F\|^2 = \sum_i (\|a_{i-1}\|^2 + 1)\, \|S_i\|^2",
            per_example._norms,
            ["hypot", "return norm"],
            "That is how hard an image pulls. a is a layer's input, S its sensitivity, and "
            "hypot(a, 1) is √(a² + 1).",
        ),
    ],
)
HIDDEN = 500, 200
BATCH = 128
SHOWN = 8
DAMPING = 0.01
SOLVER_STEPS = 20


@dataclass(frozen=True)
class Config(report.Settings):
    spoilt: float = setting(0.02, "the share of training labels made wrong", 0.005, 0.3)
    epochs: int = setting(20, "passes over the images", 1, 500, full=4)
    mistake: int = setting(0, "which test image: 0 is the worst read, 1 the next", 0, 10_000)


class Explanation(NamedTuple):
    """The margin is the logit of the class `read` less that of its `rival`."""

    read: Array
    rival: Array
    margin: Array
    margin_of_a_blank: Array
    pixels: Array
    weights: Params
    pushes: Array
    pulls: Array


@partial(jax.jit, static_argnames="epochs")
def learn(key: PRNGKeyArray, train: Examples, test: Examples, epochs: int) -> tuple[Params, Array]:
    """The trained network, and its loss on each test image."""
    steps = epochs * training.steps_per_epoch(len(train.x), BATCH)
    rate = optax.warmup_cosine_decay_schedule(1e-4, 0.002, steps // 5, steps)
    recipe = training.Recipe(optax.adamw(rate, weight_decay=0.1), BATCH)
    init_key, order_key = jax.random.split(key)
    params = network.init(init_key, (train.x.shape[1], *HIDDEN, 10))
    params, _ = training.train(order_key, params, *train, recipe, epochs)
    return params, information.label_cross_entropy(network.logits(params, test.x), test.labels)


@jax.jit
def explain(params: Params, x: Array, label: Array, train: Examples) -> Explanation:
    """The rival is the true class if that lost, and otherwise the runner-up."""
    blank = jnp.zeros_like(x)
    n, n_blank = network.logits(params, jnp.stack([x, blank]))
    read, runner_up = jax.lax.top_k(n, 2)[1]
    rival = jnp.where(read == label, runner_up, label)
    direction = network.one_hot(read, 10) - network.one_hot(rival, 10)
    return Explanation(
        read,
        rival,
        margin=n[read] - n[rival],
        margin_of_a_blank=n_blank[read] - n_blank[rival],
        pixels=attribution.integrated_gradients(params, x, blank, direction),
        weights=attribution.weight_contributions(params, x, direction),
        pushes=curvature.influence(params, x, direction, *train, DAMPING, steps=SOLVER_STEPS),
        pulls=attribution.self_influence(params, *train),
    )


@jax.jit
def gap_to_autodiff(params: Params, x: Array, labels: Array) -> Array:
    """Our dot products for the first example's margin, against those of per-example gradients."""
    direction = network.one_hot(labels[0], 10) - 0.1
    margin, _ = ravel_pytree(jax.grad(lambda p: matmul(network.logits(p, x[0]), direction))(params))

    def dot_product(x: Array, label: Array) -> Array:
        return matmul(ravel_pytree(jax.grad(network.loss)(params, x, label))[0], margin)

    wanted = -jax.vmap(dot_product)(x, labels)
    ours = attribution.influence(params, x[0], direction, x, labels)
    return jnp.abs(ours - wanted).max() / jnp.abs(wanted).max()


def largest(values: np.ndarray, count: int = SHOWN) -> np.ndarray:
    return np.argsort(-values, axis=None, kind="stable")[:count]


def strongest_weights(params: Params, shares: Params) -> list[list]:
    """Where each starts and ends, its value, and its share of the margin."""
    names = "pixel {}", "unit 1.{}", "unit 2.{}", "output {}"
    rows = [
        [names[i].format(j), names[i + 1].format(k), float(layer.weights[j, k]), float(share[j, k])]
        for i, (layer, (share, _)) in enumerate(zip(params, shares, strict=True))
        for j, k in np.transpose(np.unravel_index(largest(np.asarray(share)), share.shape))
    ]
    return sorted(rows, key=itemgetter(3), reverse=True)[:5]


def draw(x: np.ndarray, why: Explanation, train: Examples, is_spoilt: np.ndarray) -> Plot:
    side, reach = math.isqrt(len(x)), np.abs(why.pixels).max()
    figure = Figure(figsize=(9, 6.3), layout="constrained")
    panels = figure.subplot_mosaic("abc;ddd;eee", height_ratios=[2.6, 1, 1])
    panels["a"].imshow(x.reshape(side, side), cmap="Greys")
    panels["a"].set(title=f"Read as {why.read}, and not {why.rival}", xticks=[], yticks=[])
    panels["b"].imshow(why.pixels.reshape(side, side), cmap="RdBu_r", vmin=-reach, vmax=reach)
    panels["b"].set(title=f"Pixels for {why.read} (red) and against", xticks=[], yticks=[])
    units = np.asarray(why.weights[-1].weights).sum(axis=1)
    panels["c"].barh([f"unit 2.{j}" for j in largest(units)], units[largest(units)], color="C1")
    panels["c"].set(title="The last hidden layer", xlabel="share of the margin")
    panels["c"].invert_yaxis()
    for name, title, scores in (
        ("d", "The training images that pushed that way", why.pushes),
        ("e", "The most suspect training labels", why.pulls),
    ):
        rows = largest(np.asarray(scores))
        names = [f"{train.labels[i]}{' (spoilt)' * int(is_spoilt[i])}" for i in rows]
        figures.image_strip(panels[name], train.x[rows].reshape(-1, side, side), names)
        panels[name].set_title(title)
    return Plot(
        figure,
        "The test image, and what made the margin. Under each training image is the label that the "
        "network was given.",
    )


def run(config: Config) -> Result:
    data, rng = examples.handwriting(config.full, config.seed), np.random.default_rng(config.seed)
    x, truth = data.train
    is_spoilt = rng.permutation(len(x)) < config.spoilt * len(x)
    wrong = (truth + rng.integers(1, 10, len(x), np.int32)) % 10
    train = Examples(x, np.where(is_spoilt, wrong, truth))

    key = key_from_seed(config.seed)
    params, losses = jax.device_get(learn(key, train, data.test, config.epochs))
    row = np.argsort(-losses)[config.mistake % len(losses)]
    image, label = data.test.x[row], data.test.labels[row]
    why = jax.device_get(explain(params, image, label, train))

    rest, blamed = np.arange(len(x)), largest(why.pushes, len(x) // 100)
    rest[blamed] = np.argsort(np.abs(why.pushes))[: len(blamed)]  # in their places, idle ones
    again = network.logits(learn(key, train.take(rest), data.test, config.epochs)[0], image)
    margin_without = float(again[why.read] - again[why.rival])

    suspects = largest(why.pulls, 2 * is_spoilt.sum())
    caught = is_spoilt[suspects].sum() / is_spoilt.sum()
    checked = [
        claims.equal(
            "The pixels' shares sum to the change in the margin",
            why.pixels.sum(),
            why.margin - why.margin_of_a_blank,
            tolerance=0.01,
        ),
        claims.between(
            "Trained again without the 1% of images that pushed most, the margin falls by",
            why.margin - margin_without,
            1,
        ),
        claims.between(
            "The dot products equal those of vmap(grad): relative gap",
            gap_to_autodiff(params, *train.take(slice(8))),
            high=1e-3,
        ),
        claims.between(
            f"Share of the {is_spoilt.sum():,} spoilt labels among the {len(suspects):,} most "
            f"suspect of {len(x):,}",
            caught,
            0.7,
        ),
    ]
    rows = strongest_weights(params, why.weights)
    title = f"The weights behind a margin of {why.margin:.2f}"
    table = Table(title, ["from", "to", "weight", "share"], rows)
    answer = (
        f"The network took the digit {label} for {why.read}, which beat {why.rival} by "
        f"{why.margin:.1f} in log odds. The weight that did most, from {rows[0][0]} to "
        f"{rows[0][1]}, gave {rows[0][3]:.2f} of that. Trained without the {len(blamed)} images "
        f"most to blame, the margin is {margin_without:.1f}. Looking for training images at "
        f"odds with the rest found {caught:.0%} of the spoilt labels."
    )
    return Result(
        checked, [draw(image, why, train, is_spoilt)], [table], data.credit, answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
