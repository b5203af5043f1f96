"""What shapes can a small network draw between two classes?

With no hidden layer the boundary is a straight line, and no line separates a disc from the ring
around it, the quadrants of XOR, or two spirals. Hidden layers bend it, each activation in its own
way: ReLU folds the plane along straight creases, and the smooth ones curve it. To try others, and
watch them learn, run the command justenough playground.
"""

from dataclasses import dataclass
from functools import partial

import jax
import numpy as np
import optax
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import figures, network, report, sweep
from justenough_jax.data import toy
from justenough_jax.information import softmax
from justenough_jax.network import training
from justenough_jax.network.forward import propagate
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    70,
    "A playground",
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
            r"y_c = \dfrac{e^{n_c}}{\sum_j e^{n_j}}",
            softmax,
            ["e = ", "return"],
            "n is the last layer's output, and y the probability of the class c.",
        ),
    ],
)
SHAPES = ("circle", "xor", "spiral")
AXIS = np.linspace(-3.4, 3.4, 90, dtype=np.float32)
PLANE = np.stack(np.meshgrid(AXIS, AXIS), axis=-1)
LINE = "no hidden layer"


@dataclass(frozen=True)
class Config(report.Settings):
    shapes: tuple[str, ...] = setting(SHAPES, "the data sets", choices=toy.CLASSES)
    hidden: tuple[int, ...] = setting((24, 24), "the hidden layers' sizes", 1, 512)
    activations: tuple[str, ...] = setting(
        ("tanh", "relu"), "one column each", choices=network.ACTIVATIONS
    )
    points: int = setting(400, "training points, and as many again to test", 20, 20_000)
    noise: float = setting(0.08, "the SD of the jitter on each point", 0, 3)
    epochs: int = setting(600, "passes over the points", 1, 10_000)
    rate: float = setting(0.03, "Adam's first learning rate", 1e-8, 10)


def trial(
    key: PRNGKeyArray, x: Array, labels: Array, shape: Array, activation: str, config: Config
) -> dict:
    """The test accuracy on one of the shapes, and P(class 1) all over the plane."""
    x, labels, n = x[shape], labels[shape], config.points
    hidden, activation = ((), "identity") if activation == LINE else (config.hidden, activation)
    schedule = optax.cosine_decay_schedule(
        config.rate, config.epochs * training.steps_per_epoch(n, 50)
    )
    recipe, (init_key, order_key) = (
        training.Recipe(optax.adam(schedule), 50, activation),
        jax.random.split(key),
    )
    params, t = network.init(init_key, (2, *hidden, 2)), network.one_hot(labels[:n], 2)
    params, _ = training.train(order_key, params, x[:n], t, recipe, config.epochs)
    return {
        "accuracy": training.accuracy(params, x[n:], labels[n:], activation),
        "belief": network.forward(params, PLANE, activation=activation)[..., 1],
    }


def draw(x: np.ndarray, labels: np.ndarray, runs: sweep.Runs, config: Config) -> Plot:
    columns, shown = len(runs.groups(["activation"])), slice(min(config.points, 400))
    figure, axes = report.panels(columns, len(x), height=min(2.6, 9 / columns))
    colours, edges = np.array([figures.RED, figures.BLUE]), (AXIS[0], AXIS[-1]) * 2
    for i, (_, row, name, _, accuracy) in enumerate(runs.table.rows):
        panel = axes[row * columns + i // len(x)]
        panel.imshow(
            runs.table["belief"][i], "RdBu", vmin=-0.8, vmax=1.8, extent=edges, origin="lower"
        )
        across, up = x[row, shown].T
        panel.scatter(across, up, s=5, c=colours[labels[row, shown]], lw=0, rasterized=True)
        panel.set_title(f"{config.shapes[row]}, {name}: {accuracy:.0%}", size=9.5)
        panel.set_axis_off()
    return Plot(
        figure,
        "Dots are training points, and the shading is the network's belief. The percentage is its "
        "accuracy on points that it has not seen.",
    )


def run(config: Config) -> Result:
    rng, key = np.random.default_rng(config.seed), key_from_seed(config.seed)
    drawn = [toy.points(rng, shape, 2 * config.points, config.noise) for shape in config.shapes]
    x, labels = map(np.stack, zip(*drawn, strict=True))
    grid = {"shape": range(len(x))}, {"activation": [LINE, *config.activations]}
    runs = sweep.run(partial(trial, config=config), key, 1, *grid, args=(x, labels))
    checked = [
        claims.between(f"A line fails on the {config.shapes[row]}: accuracy", accuracy, high=0.8)
        if name == LINE
        else claims.between(f"Hidden {name} layers learn the {config.shapes[row]}", accuracy, 0.9)
        for _, row, name, _, accuracy in runs.table.rows
    ]
    answer = " ".join(
        f"On the {shape}, a line gets {scores[0]:.0%} of new points right, and hidden layers "
        f"{scores[1:].max():.0%}."
        for shape, scores in zip(
            config.shapes, runs.table["accuracy"].reshape(-1, len(x)).T, strict=True
        )
    )
    return Result(checked, [draw(x, labels, runs, config)], data="simulated points", answer=answer)


if __name__ == "__main__":
    report.run_as_script()
