"""Is the backward pass that we derived by hand really the gradient?

A layer's sensitivity S says how the cost responds to that layer's pre-activation. The last layer's
S comes from the cost. Each earlier one comes from the S after it, through the weights W and the
diagonal matrix A of the activation's slopes: S = A W S, or "SAWS". Here the result is compared, in
float64, with JAX's automatic differentiation, which shares none of that reasoning.
"""

from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import figures, network, report
from justenough_jax.network import ACTIVATIONS, Layer, Params
from justenough_jax.network.activations import sigmoid_derivative
from justenough_jax.network.backprop import saws
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.report.worked import Worked, worked, written

LESSON = Lesson(
    30,
    "Backpropagation by hand",
    "Shaw",
    [
        Formula(
            r"S_{i-1} = A_{i-1} W_i S_i",
            saws,
            ["s[i - 1] =", "layers[i].backward"],
            "S is ∂cost/∂n, W the weights, and A the diagonal matrix of the slopes σ′(n). In "
            "the code, back is W S.",
        ),
        Formula(
            r"\partial W_i = a_{i-1} S_i^{\mathsf{T}}, \quad \partial b_i = S_i",
            Layer.backward,
            ["gradient = "],
            "a is the layer's input, and b its biases. The code holds each example as a row, "
            "and adds over them.",
        ),
        Formula(
            r"\sigma^{\prime}(n) = \dfrac{e^{-n}}{(1 + e^{-n})^2}",
            sigmoid_derivative,
            ["decay / "],
            "That is the sigmoid's slope. It is the same at n and −n, so decay is exp(−|n|), "
            "which cannot overflow.",
        ),
    ],
)
CASES = (*product(("sigmoid", "tanh", "relu", "gelu"), ("xe", "tse")), ("identity", "squared"))
RATE = 0.5
TINY: Any = (
    Layer(*map(np.float32, ([[0.5, -1.0], [1.5, 0.5]], [0.0, 0.5]))),  # type: ignore[arg-type]
    Layer(*map(np.float32, ([[1.0, -0.5], [-1.5, 2.0]], [0.0, 0.0]))),  # type: ignore[arg-type]
)


@dataclass(frozen=True)
class Config(report.Settings):
    depth: int = setting(3, "hidden layers", 0, 20)
    width: int = setting(24, "units in each layer", 2, 1000)
    batch: int = setting(8, "examples", 1, 1000)


def textbook(params: Params, x: Array, t: Array, activation: str, cost: str) -> tuple[Array, Array]:
    """The mean cost and the outputs, from JAX's own functions and none of ours."""
    sigma = (
        partial(jax.nn.gelu, approximate=False)
        if activation == "gelu"
        else getattr(jax.nn, activation)
    )
    n = x @ params[0].weights + params[0].bias[None]
    for weights, bias in params[1:]:
        n = sigma(n) @ weights + bias[None]
    y = {"xe": jax.nn.softmax(n), "tse": jax.nn.sigmoid(n), "squared": n}[cost]
    return jnp.sum(-t * jnp.log(y) if cost == "xe" else (t - y) ** 2) / len(x), y


@partial(jax.jit, static_argnames=("activation", "cost"))
def compare(params: Params, x: Array, t: Array, activation: str, cost: str) -> tuple[Array, ...]:
    """The relative errors backwards and forwards, and the size of each layer's sensitivity."""
    options, size = {"activation": activation, "cost": cost}, jnp.linalg.norm
    (value, y), gradient = jax.value_and_grad(textbook, has_aux=True)(params, x, t, **options)

    def errors(ours: Any, theirs: Any) -> Array:
        each = jax.tree.map(lambda a, b: size(a - b) / jnp.maximum(size(b), 1e-300), ours, theirs)
        return jnp.stack(jax.tree.leaves(each))

    forwards = network.loss(params, x, t, **options), network.forward(params, x, **options)
    s = network.sensitivities(params, x, t, **options)
    backwards = network.backprop(params, x, t, **options), [each.mean(axis=0) for each in s]
    return (
        errors(backwards, (gradient, [layer.bias for layer in gradient])),
        errors(forwards, (value, y)),
        jnp.stack([size(layer) for layer in s]),
    )


def diagram(one: Worked) -> Plot:
    """The tiny network twice: with all that goes forwards, and with all that comes back."""
    figure, panels = report.panels(2, height=3.2)
    terms = (each for step in one.steps for each in step.terms if not isinstance(each, str))
    values = {each.symbol: each.values for each in terms}
    values["A₁"] = values["A₁"].diagonal()
    forwards = "Forwards, along W", ["a₀", "b₁ n₁ a₁", "b₂ n₂ y"], "->", figures.BLUE
    backwards = "Back, along the same W", ["a₀", "W₂S₂ A₁ S₁", "t e S₂"], "<-", figures.RED
    for axes, (title, units, style, colour) in zip(panels, (forwards, backwards), strict=True):
        box = {"boxstyle": "round,pad=0.45", "fc": "#F5F7F9", "ec": figures.GREY}
        label = partial(axes.text, ha="center", va="center", size=8.5)
        nodes = {}
        for layer, unit in np.ndindex(3, 2):
            lines = [f"{x} {written(values[x][unit])}" for x in units[layer].split()]
            nodes[layer, unit] = label(layer, -unit, "\n".join(lines), bbox=box)
        for layer, source, target in np.ndindex(2, 2, 2):
            ends = nodes[layer, source].get_bbox_patch(), nodes[layer + 1, target].get_bbox_patch()
            arrow = {"arrowstyle": style, "patchA": ends[0], "patchB": ends[1], "color": colour}
            axes.annotate("", (layer + 1, -target), (layer, -source), arrowprops=arrow)
            along = 0.5 if source == target else 0.33
            place = layer + along, -source - along * (target - source)
            weight = f"{TINY[layer].weights[source, target]:.1f}".replace("-", "−")
            label(*place, weight, color=colour, bbox={"fc": "w", "ec": "w", "pad": 1})
        axes.set(title=title, xlim=(-0.3, 2.3), ylim=(-1.3, 0.3))
        axes.set_axis_off()
    return Plot(
        figure,
        "A unit's n is its bias b, plus each input times the weight on its arrow. Going back, W₂S₂ "
        "is each later S times that weight, and the slope A₁ scales it to give S₁. Every step is "
        "worked out below.",
    )


def draw(comparisons: dict[tuple[str, str], tuple[np.ndarray, ...]]) -> Plot:
    figure, (left, right) = report.panels(2)
    for row, ((activation, cost), (errors, _, sizes)) in enumerate(comparisons.items()):
        colour = f"C{list(ACTIVATIONS).index(activation)}"
        left.semilogx(np.maximum(errors, 1e-17), np.full(len(errors), row), "o", color=colour)
        if cost == "xe":
            layers = np.arange(1, len(sizes) + 1)
            right.semilogy(layers, sizes, "o-", color=colour, label=activation)
            right.set_xticks(layers)
    left.axvline(1e-10, color="k", linestyle="--", linewidth=1)
    left.set_yticks(
        range(len(comparisons)), [f"{name}, {cost.upper()}" for name, cost in comparisons]
    )
    left.set(title="Error of each W, b and S", xlabel="relative to autodiff (dashed: the limit)")
    right.set(title="Size of each layer's S, with XE", xlabel="layer", ylabel="‖S‖")
    right.legend()
    return Plot(
        figure,
        "Left: the two gradients differ only by rounding (exact agreement is drawn at 10⁻¹⁷). "
        "Right: a sigmoid's slope is at most ¼, so its sensitivities fade on the way back.",
    )


def run(config: Config) -> Result:
    rng, width = np.random.default_rng(config.seed), config.width
    x, t = rng.normal(size=(config.batch, width)), rng.dirichlet(np.ones(width), config.batch)
    with jax.enable_x64(True):
        params = tuple(
            Layer(
                weights=jnp.asarray(rng.normal(0, width**-0.5, (width, width))),
                bias=jnp.asarray(rng.normal(0, 0.1, width)),
            )
            for _ in range(config.depth + 1)
        )
        comparisons = {
            (activation, cost): jax.device_get(compare(params, x, t, activation, cost))
            for activation, cost in CASES
        }
    checked = [
        claims.between(
            f"SAWS equals jax.grad with {activation} and {cost.upper()}: worst relative error",
            errors.max(),
            high=1e-10,
        )
        for (activation, cost), (errors, _, _) in comparisons.items()
    ]
    worst = np.max([forwards for _, forwards, _ in comparisons.values()])
    name = "The outputs and costs are the textbook's: worst relative error"
    one = worked(TINY, np.array([1, -0.5]), np.array([1.0, 0]), RATE, ("sigmoid",), "xe")
    checked.append(
        claims.between("The worked pass equals jax.grad, in float32", one.gap, high=1e-5)
    )
    answer = (
        f"{'Yes' if all(claim.holds for claim in checked) else 'No'}. In {len(comparisons)} "
        "networks, the largest relative gap to autodiff is "
        f"{max(claim.measured for claim in checked[:-1]):.0e}, where rounding alone gives about "
        f"1e-16. In the small pass worked below, one step lowers the cost from {one.cost:.3f} to "
        f"{one.cost_after:.3f}."
    )
    return Result(
        [claims.between(name, worst, high=1e-10), *checked],
        [draw(comparisons), diagram(one)],
        answer=answer,
        steps=[step.as_text() for step in one.steps],
    )


if __name__ == "__main__":
    report.run_as_script()
