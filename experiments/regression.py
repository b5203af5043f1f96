"""Does gradient descent find the curve that the normal equations give?

Fitting a polynomial by least squares has an exact answer: set the cost's gradient to zero, and
solve the linear equations that result. The same polynomial is a network with no hidden layer, whose
inputs are the powers of x. So our backward pass can look for it by small steps. The cost is a bowl
with one lowest point, so the steps must end there. How soon depends on how narrow the bowl is.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from justenough_jax import figures, network, report
from justenough_jax.devices import matmul
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting


def normal_equations(design: Array, t: Array) -> Array:
    """The coefficients at which the gradient, −2 Xᵀ(t − X w), is zero."""
    return jnp.linalg.solve(matmul(design.T, design), matmul(design.T, t))


@partial(jax.jit, static_argnames="steps")
def descend(powers: Array, t: Array, rate: Array, steps: int) -> Array:
    """The coefficients after each step, from zero. The bias is the constant term."""

    def step(layer: network.Layer, _: None) -> tuple[network.Layer, Array]:
        (gradient,) = network.backprop((layer,), powers, t[:, None], cost="squared")
        layer = jax.tree.map(lambda value, gradient: value - rate * gradient, layer, gradient)
        return layer, jnp.append(layer.bias, layer.weights)

    start = network.Layer(jnp.zeros((powers.shape[1], 1)), jnp.zeros(1))
    return jax.lax.scan(step, start, length=steps)[1]


LESSON = Lesson(
    25,
    "Linear regression",
    "Shaw",
    [
        Formula(
            r"X^{\mathsf{T}} X\, w = X^{\mathsf{T}} t",
            normal_equations,
            ["return"],
            "Each row of the design X holds the powers of one point's x. t holds the targets, "
            "and w the coefficients.",
        ),
        Formula(
            r"w \leftarrow w - \alpha\, \nabla F(w)",
            descend,
            ["network.backprop", "value - rate"],
            "F is the mean squared error, and α the rate.",
        ),
    ],
)


@dataclass(frozen=True)
class Config(report.Settings):
    degree: int = setting(3, "of the polynomial", 1, 8)
    points: int = setting(40, "noisy points", 10, 100_000)
    steps: int = setting(3000, "of gradient descent", 100, 1_000_000)


def draw(
    x: np.ndarray, t: np.ndarray, path: np.ndarray, exact: np.ndarray, bound: np.ndarray
) -> Plot:
    figure, (left, right) = report.panels(2)
    line = np.linspace(-1, 1, 100)
    left.plot(x, t, ".", color=figures.GREY)
    for steps in (2, 30, len(path)):
        left.plot(line, np.polyval(path[steps - 1, ::-1], line), label=f"after {steps:,} steps")
    left.plot(line, np.polyval(exact[::-1], line), "k--", label="the normal equations")
    left.set(title="The curve on its way", xlabel="x", ylabel="t")
    left.legend()
    right.semilogy(np.linalg.norm(path - exact, axis=1), label="measured")
    right.semilogy(bound, "k--", label="the bound from the bowl's shape")
    right.set(title="Distance from the exact coefficients", xlabel="step", ylim=(1e-16, 10))
    right.legend()
    return Plot(figure, "Each step removes a fixed share of what is left, until rounding stops it.")


def run(config: Config) -> Result:
    rng = np.random.default_rng(config.seed)
    x = rng.uniform(-1, 1, config.points)
    t, design = np.sin(3 * x) + rng.normal(0, 0.15, len(x)), np.vander(x, config.degree + 1, True)
    flattest, *_, steepest = np.linalg.eigvalsh(2 * design.T @ design / len(x))
    with jax.enable_x64(True):
        exact = np.asarray(jax.jit(normal_equations)(design, t))
        path = np.asarray(descend(design[:, 1:], t, 1 / steepest, config.steps))
    distances = np.linalg.norm(path - exact, axis=1)
    bound = np.linalg.norm(exact) * (1 - flattest / steepest) ** np.arange(1, config.steps + 1)
    by_numpy = np.polyfit(x, t, config.degree)[::-1]
    checked = [
        claims.between(
            "The normal equations' distance from NumPy's polyfit",
            np.linalg.norm(exact - by_numpy),
            high=1e-8,
        ),
        claims.between("Gradient descent's last distance from them", distances[-1], high=1e-4),
        claims.between(
            "Steps that were slower than the bound", np.sum(distances > bound + 1e-9), high=0
        ),
    ]
    rows = [[f"x^{power}", a, b] for power, (a, b) in enumerate(zip(exact, path[-1], strict=True))]
    table = Table("The coefficients", ["of", "normal equations", "gradient descent"], rows)
    answer = (
        f"{'Yes' if checked[1].holds else 'Not yet'}. After {config.steps:,} steps its "
        f"coefficients are within {distances[-1]:.0e} of the exact ones. The bowl is "
        f"{steepest / flattest:,.0f} times as steep one way as another, which is why it takes so "
        "many."
    )
    return Result(
        checked, [draw(x, t, path, exact, bound)], [table], "simulated points", answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
