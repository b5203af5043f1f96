"""How do a network's outputs become probabilities?

Raw outputs need not be positive, nor sum to 1. Softmax exponentiates them and divides by the total.
Every probability then depends on every output, so the derivative is a matrix. Yet when
cross-entropy follows, that matrix cancels, and the sensitivity is simply y − t.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from justenough_jax import report
from justenough_jax.information import (
    cross_entropy,
    label_cross_entropy,
    log_softmax,
    plain_log_softmax,
    plain_softmax_cross_entropy,
    softmax,
    softmax_cross_entropy,
    softmax_jacobian,
    total_squared_error,
)
from justenough_jax.network import COSTS
from justenough_jax.network.costs import xe_sensitivity
from justenough_jax.report import Formula, Lesson, Plot, Result, claims, setting
from justenough_jax.report.worked import written
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    20,
    "Softmax",
    "Shaw",
    [
        Formula(
            r"y_c = \dfrac{e^{n_c}}{\sum_j e^{n_j}}",
            softmax,
            ["e = ", "return"],
            "n holds the raw outputs, or logits, and y the probability of each class c.",
        ),
        Formula(
            r"\dfrac{\partial y_c}{\partial n_j} = y_c(\delta_{cj} - y_j)",
            softmax_jacobian,
            ["products = ", "off_diagonal"],
            "δ is 1 on the diagonal and 0 off it. Each row sums to 0, so the code finds the "
            "diagonal from the rest, which loses no digits.",
        ),
        Formula(
            r"S = \dfrac{\partial\,\mathrm{XE}}{\partial n} = y - t",
            xe_sensitivity,
            ["y * t.sum"],
            "t is the target, which sums to 1. S sums to 0, and the last line uses that to "
            "keep a confident class's tiny S.",
        ),
    ],
)
OUTPUTS = (0.13, 0.25, 0.75, 0.31)


@dataclass(frozen=True)
class Config(report.Settings):
    classes: int = setting(10, "classes in the random checks of the derivatives", 2, 1000)


@partial(jax.jit, static_argnums=1)
def measure(key: PRNGKeyArray, classes: int) -> dict[str, Array]:
    n, noise = jax.random.normal(key, (2, classes))
    t, raw = jax.nn.softmax(noise), jnp.array(OUTPUTS)
    confident = jnp.array([20, 0], jnp.float32)
    xe_gradient = jax.grad(lambda n: cross_entropy(t, jax.nn.softmax(n)))(n)
    tse_gradient = jax.grad(lambda n: total_squared_error(t, jax.nn.sigmoid(n)))(n)
    return {
        "y": softmax(raw),
        "jacobian": softmax_jacobian(raw),
        "jacobian gap": jnp.abs(softmax_jacobian(n) - jax.jacobian(jax.nn.softmax)(n)).max(),
        "xe gap": jnp.abs(COSTS["xe"].sensitivity(n, t) - xe_gradient).max(),
        "tse gap": jnp.abs(COSTS["tse"].sensitivity(n, t) - tse_gradient).max(),
        "loss gap": jnp.abs(softmax_cross_entropy(n, t) - cross_entropy(t, jax.nn.softmax(n))),
        "confident": softmax_cross_entropy(confident, jnp.array([1, 0], jnp.float32)),
        "twin gap": jnp.abs(softmax_cross_entropy(n, t) - plain_softmax_cross_entropy(n, t)),
        "confident, plainly": -plain_log_softmax(confident)[0],
        "label gap": jnp.abs(label_cross_entropy(n, 1) + jnp.log(jax.nn.softmax(n)[1])),
        "confident log": log_softmax(confident)[0],
    }


def draw(y: np.ndarray, jacobian: np.ndarray) -> Plot:
    figure, (left, right) = report.panels(2)
    places = np.arange(len(y))
    left.bar(places - 0.2, OUTPUTS, 0.4, label=f"raw outputs: sum {sum(OUTPUTS):.2f}")
    left.bar(places + 0.2, y, 0.4, label=f"softmax: sum {y.sum():.2f}")
    left.set(title="Before and after", xlabel="class", xticks=places, ylim=(0, 1))
    left.legend(loc="upper left")
    right.imshow(jacobian, cmap="RdBu", vmin=-0.45, vmax=0.45, aspect="auto")
    for (row, column), slope in np.ndenumerate(jacobian):
        right.text(column, row, f"{slope:+.3f}", ha="center", va="center")
    right.set(title="The Jacobian", xlabel="raw output j", ylabel="probability c")
    right.set(xticks=places, yticks=places)
    return Plot(
        figure,
        "Softmax keeps the order of the outputs. Raising one output raises its own probability and "
        "lowers all the others, so each column of the Jacobian sums to zero.",
    )


def run(config: Config) -> Result:
    with jax.enable_x64(True):
        measured = jax.device_get(measure(key_from_seed(config.seed), config.classes))

    def agrees(name: str, gap: str, lecture: str = "") -> report.Claim:
        return claims.between(
            f"{name}: gap to autodiff", measured[gap], high=1e-12, lecture=lecture
        )

    checked = [
        claims.equal(
            f"{OUTPUTS} is no distribution, but its softmax is: sum", measured["y"].sum(), 1, "1"
        ),
        agrees("The Jacobian is y(1 − y) on the diagonal and −yy′ off it", "jacobian gap"),
        agrees(
            "Softmax with XE has S = −(t − y) = −e, for soft targets too",
            "xe gap",
            "−(−t − y), a slip",
        ),
        agrees("Sigmoid with TSE has S = −2Ae", "tse gap", "−2Ae"),
        claims.between(
            "XE from the logits is XE of their softmax: gap", measured["loss gap"], high=1e-12
        ),
        claims.between(
            "For a class number it is −log of that class's probability: gap",
            measured["label gap"],
            high=1e-12,
        ),
        claims.between("The tuned XE is the definition: gap", measured["twin gap"], high=1e-12),
        claims.equal(
            "By the definition, −log softmax(20, 0)₀ in float32",
            measured["confident, plainly"],
            2.06115362e-9,
        ),
        claims.equal(
            "XE of logits (20, 0) in float32 is not 0", measured["confident"], 2.06115362e-9
        ),
        claims.equal(
            "Nor is the log of their larger probability", measured["confident log"], -2.06115362e-9
        ),
    ]
    answer = (
        f"By softmax. The outputs {OUTPUTS} add up to {sum(OUTPUTS):.2f}, so they are not "
        f"probabilities. Softmax makes them ({', '.join(map(written, measured['y']))}), which "
        f"keep their order and add up to {measured['y'].sum():.0f}."
    )
    return Result(checked, [draw(measured["y"], measured["jacobian"])], answer=answer)


if __name__ == "__main__":
    report.run_as_script()
