"""A digit is misread. Which weights caused the error, and why do they have those values?

The network's own backward pass can answer. Start it, not from the cost, but from the margin by
which the wrong class won. Integrated along the way from a blank image, it shares the margin among
the pixels. Multiplied by the weights, it shares it among the weights and units. And the weights are
what training made them, so we can ask which training images pushed them that way: those whose
gradients line up with the margin's. The same dot product, taken of an image with itself, exposes
wrong labels, which is tested here on labels that were spoilt on purpose.
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import network, report
from justenough_jax.data import sources
from justenough_jax.data.arrays import from_arrays
from justenough_jax.data.table import DataTable
from justenough_jax.model import evaluation, explanation, plots, training
from justenough_jax.model.kinds import Model, Networks
from justenough_jax.network import Params, attribution
from justenough_jax.report import Claim, Lesson, Plot, Result, Table, claims, setting

LESSON = Lesson(
    67,
    "Why was it wrong?",
    "Shaw",
    [
        (
            r"\mathrm{share}_j = x_j \int_0^1 \dfrac{\partial\,\mathrm{margin}}{\partial x_j}(u "
            r"x)\, du",
            attribution.integrated_gradients,
        ),
        (
            r"\nabla F \cdot \nabla F^{\prime} = \sum_i (a_{i-1} \cdot a^{\prime}_{i-1} + 1)(S_i "
            r"\cdot S^{\prime}_i)",
            attribution.influence,
        ),
    ],
)


@dataclass(frozen=True)
class Config(report.Settings):
    spoilt: float = setting(0.02, "the share of training labels made wrong", 0.005, 0.3)
    epochs: int = setting(20, "passes over the images", 1, 500, full=4)
    mistake: int = setting(0, "which test image: 0 is the worst read, 1 the next", 0, 10_000)


@jax.jit
def gap_to_autodiff(params: Params, x: Array, t: Array) -> Array:
    """Our dot products for the first example's margin, against those of per-example gradients."""
    direction = t[0] - 0.1
    margin = jax.grad(lambda p: network.logits(p, x[:1])[0] @ direction)(params)
    each = jax.vmap(jax.grad(lambda p, x, t: network.loss(p, x[None], t[None])), (None, 0, 0))(
        params, x, t
    )
    products = jax.tree.map(
        lambda g, m: (g * m[None]).reshape(len(x), -1).sum(axis=1), each, margin
    )
    dots = sum(jax.tree.leaves(products))
    return (
        jnp.abs(attribution.influence(params, x[0], direction, x, t) + dots).max()
        / jnp.abs(dots).max()
    )


def trained_on_spoilt_labels(config: Config) -> tuple[Model, training.Task, DataTable, np.ndarray]:
    """The model, its task, its training table, and which rows of that have a wrong label."""
    source, rng = (
        sources.load("mnist" if config.full else "digits"),
        np.random.default_rng(config.seed),
    )
    task = training.prepare(source, None, None, {}, reads_text=False, seed=config.seed)
    spoilt = rng.permutation(len(task.y)) < config.spoilt * len(task.y)
    task = task._replace(
        y=np.where(spoilt, (task.y + rng.integers(1, 10, len(task.y))) % 10, task.y)
    )
    model, _ = training.train_networks(
        task, {"max_iter": config.epochs, "label_smoothing": 0.0}, config.seed
    )
    assert task.features.pixels is not None
    images = task.features.pixels.reshape(-1, *task.schema.image_shape)
    return model, task, from_arrays("training", images, task.y), spoilt


def label_claims(learned: Networks, task: training.Task, spoilt: np.ndarray) -> list[Claim]:
    (params,), x = (
        learned.ensemble.networks(),
        learned.encoder.matrix(task.features) * np.float32(learned.ensemble.input_scale),
    )
    t = np.eye(10, dtype=np.float32)[task.y]
    suspects = np.argsort(-np.asarray(attribution.self_influence(params, x, t)))[: 2 * spoilt.sum()]
    return [
        claims.between(
            "The dot products equal those of vmap(grad): relative gap",
            gap_to_autodiff(params, x[:8], t[:8]),
            high=1e-3,
        ),
        claims.between(
            f"Share of the {spoilt.sum():,} spoilt labels among the {len(suspects):,} most "
            f"suspect of {len(x):,}",
            spoilt[suspects].sum() / spoilt.sum(),
            0.7,
        ),
    ]


def run(config: Config) -> Result:
    model, task, seen, spoilt = trained_on_spoilt_labels(config)
    assert task.test is not None
    assert isinstance(model.learned, Networks)
    truth, _, _ = evaluation.true_labels(model.schema, task.test)
    belief = evaluation.predict(model, task.test)[0][np.arange(len(truth)), truth]
    row = int(np.argsort(belief)[config.mistake % len(belief)])
    found = explanation.explain(model, task.test, row, seen)

    image, strips = explanation.pictures(model, found, seen)
    suspects = [each["row"] for each in found["suspects"]]
    assert seen.images is not None
    names = [f"{task.y[i]} ({'spoilt' if spoilt[i] else 'original'})" for i in suspects]
    strips["The most suspect training labels"] = seen.images[suspects], names
    plot = Plot(
        plots.explanation(found, image, strips),
        "The test image that the network got most wrong. Under each training image is the label "
        "that the network was given.",
    )
    change = found["margin"] - found["baseline"]
    checked = [
        claims.equal(
            "The pixels' shares sum to the change in the margin",
            sum(found["contributions"].values()),
            change,
            tolerance=0.01,
        ),
        *label_claims(model.learned, task, spoilt),
    ]
    rows = [list(each.values()) for each in found["weights"][:5]]
    table = Table(
        f"The weights behind a margin of {found['margin']:.2f}",
        ["from", "to", "weight", "share"],
        rows,
    )
    answer = (
        f"The network read a {truth[row]} as a {found['label']}, by a margin of "
        f"{found['margin']:.1f} in log odds. The weight that did most, from {rows[0][0]} to "
        f"{rows[0][1]}, gave {rows[0][3]:.1f} of that. Looking for training images at odds with "
        f"the rest found {checked[-1].measured:.0%} of the spoilt labels."
    )
    return Result(
        checked,
        [plot],
        [table],
        "MNIST" if config.full else "scikit-learn's 8 × 8 digits",
        answer=answer,
    )


if __name__ == "__main__":
    report.run_as_script()
