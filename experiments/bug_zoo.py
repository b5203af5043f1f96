"""Can a gradient checker find the bug, name it, and leave correct code alone?

The usual check compares one random slope with a finite difference, within a fixed tolerance. That
misses errors in small leaves and small gradients, and trips over ReLU's kinks. Ours measures how
much rounding can excuse, and then tests each leaf against both autodiff and float64 differences.
Here they meet a zoo of planted bugs and of awkward but correct programs. Ours scores only if it
names exactly the leaves at fault, and "inconclusive" counts as a miss. JAX's check_grads scores
whenever its verdict is right. So does a plain comparison with jax.grad in float64, which is hard to
beat wherever it applies: it misses only a bug that autodiff shares.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.test_util import check_grads

from justenough_jax import gradcheck, network, report
from justenough_jax.gradcheck.differences import Differences
from justenough_jax.report import Claim, Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.report.gradients import draw_taylor
from justenough_jax.sampling import key_from_seed

from . import _specimens as zoo

LESSON = Lesson(
    45,
    "Finding bugs in gradients",
    "Beyond the lectures",
    [
        Formula(
            r"g \cdot v \approx \dfrac{f(p + hv) - f(p - hv)}{2h}",
            Differences._at,
            ["right, far_right =", "near, far ="],
            "f is the loss, p its parameters, g the gradient that is claimed, v a direction "
            "and h a small step. In the code f takes the step along v, and near is this "
            "quotient.",
        ),
        Formula(
            r"f(p + hv) - f(p) - h\, g \cdot v = O(h^2)",
            where="If g is right, what it fails to predict shrinks like h².",
        ),
    ],
)
SIZES = {"small": (6, 8, 8, 4), "wide": (784, 100, 100, 10)}
NETWORKS = tuple(f"{size}-{dtype}" for size in SIZES for dtype in ("float32", "float64"))
SPECIMENS = zoo.BUGS + zoo.CORRECT


@dataclass(frozen=True)
class Config(report.Settings):
    seeds: int = setting(1, "random networks of each kind", 1, 100, full=10)
    networks: tuple[str, ...] = setting(
        NETWORKS[:2], "6-8-8-4 or 784-100-100-10, and its dtype", choices=NETWORKS, full=NETWORKS
    )


def peer_accepts(loss: Any, grad: Any, params: Any, *args: Any) -> bool:
    """`check_grads` with its defaults, given the gradient as it expects it: as a custom_vjp."""
    gradient = jax.tree.map(lambda g, p: np.asarray(g, p.dtype), grad(params, *args), params)
    function = jax.custom_vjp(lambda p: loss(p, *args))
    function.defvjp(
        lambda p: (loss(p, *args), None),
        lambda _, weight: (jax.tree.map(lambda g: np.asarray(weight) * g, gradient),),
    )
    try:
        with np.errstate(all="ignore"):
            check_grads(function, (params,), order=1, modes=["rev"])
    except AssertionError:
        return False
    return True


def autodiff_accepts(loss: Any, grad: Any, *inputs: Any) -> bool:
    """What anyone can write in five lines: compare each leaf with `jax.grad`'s, in float64."""
    with jax.enable_x64(True):
        wide = jax.tree.map(lambda x: np.asarray(x, np.float64), inputs)
        given, right = (jax.tree.leaves(jax.device_get(f(*wide))) for f in (grad, jax.grad(loss)))
    pairs = zip(given, right, strict=True)
    return all(np.linalg.norm(a - b) <= 1e-6 * np.linalg.norm(b) for a, b in pairs)


def examine(specimen: zoo.Specimen, kind: str, seed: int) -> tuple[list[bool], gradcheck.Report]:
    """Whether ours, `jax.grad` and `check_grads` each got it right, and our report."""
    size, dtype = kind.split("-")
    problem = zoo.problem(specimen, SIZES[size], dtype, seed)
    with jax.enable_x64(dtype == "float64"):
        check, accepted = gradcheck.check(*problem, seed=seed), peer_accepts(*problem)
    ours = check.faulty == specimen.faulty if specimen.faulty else check.verdict == "pass"
    peers = autodiff_accepts(*problem), accepted
    return [ours, *(each != bool(specimen.faulty) for each in peers)], check


def lecture_network(seed: int) -> Claim:
    rng, options = np.random.default_rng(seed), {"activation": "sigmoid", "cost": "tse"}
    params = network.lecture_init(key_from_seed(seed), (784, 500, 200, 10))
    x, t = rng.random((128, 784), np.float32), network.one_hot(rng.integers(0, 10, 128), 10)
    check = gradcheck.check(
        lambda *args: network.loss(*args, **options),
        lambda *args: network.backprop(*args, **options),
        *(params, x, t),
    )
    name = "Our backward pass passes on the lecture's 494,710 parameters"
    return claims.equal(name, bool(check), 1, tolerance=0)


def draw(reports: dict[str, gradcheck.Report]) -> Plot:
    figure, axes = report.panels(2, height=3.4)
    smooth = [each for each in SPECIMENS if each.name in ("sigmoid", "σ′ taken at the activation")]
    for panel, specimen in zip(axes, reversed(smooth), strict=True):
        draw_taylor(panel, reports[specimen.name])
        panel.set_title(f"{'The bug' if specimen.faulty else 'Correct'}: {specimen.name}")
    return Plot(
        figure,
        "Take the gradient's prediction away from the change in the loss. What is left falls like "
        "h² if the gradient is right, until rounding stops it, and only like h if it is wrong.",
    )


def run(config: Config) -> Result:
    seeds = np.random.default_rng(config.seed).integers(0, 2**31, config.seeds).tolist()
    scores, reports = np.zeros((len(SPECIMENS), len(config.networks), 3), int), {}
    for row, column in np.ndindex(scores.shape[:2]):
        for seed in seeds:
            right, reports[SPECIMENS[row].name] = examine(
                SPECIMENS[row], config.networks[column], seed
            )
            scores[row, column] += right

    rows = [
        [
            specimen.name if specimen.faulty else f"correct: {specimen.name}",
            *(" | ".join(map(str, each)) for each in score),
            next((x.cause for x in reports[specimen.name].leaves if x.verdict == "fail"), "–"),
        ]
        for specimen, score in zip(SPECIMENS, scores, strict=True)
    ]
    title = f"Right verdicts out of {len(seeds)}: ours | jax.grad in float64 | check_grads"
    table = Table(title, ["program", *config.networks, "our diagnosis"], rows)
    checked = []
    for name, part in zip(
        ("Bugs found, with the right leaves", "Correct programs passed"),
        np.split(scores, [len(zoo.BUGS)]),
        strict=True,
    ):
        (ours, _, peer), total = part.sum(axis=(0, 1)), part[..., 0].size * len(seeds)
        checked.append(claims.equal(f"{name} (check_grads got {peer})", ours, total, tolerance=0))
    checked += [lecture_network(config.seed)] if config.full else []
    caught, passed = (part.sum(axis=(0, 1)) for part in np.split(scores, [len(zoo.BUGS)]))
    bugs, sound = (
        len(each) * len(config.networks) * len(seeds) for each in (zoo.BUGS, zoo.CORRECT)
    )
    answer = (
        f"Ours named the faulty leaves in {caught[0]} of {bugs} runs with a bug, and passed "
        f"{passed[0]} of {sound} correct ones. Comparing with jax.grad in float64 got {caught[1]} "
        f"and {passed[1]}, and JAX's check_grads {caught[2]} and {passed[2]}."
    )
    return Result(checked, [draw(reports)], [table], "random networks and inputs", answer=answer)


if __name__ == "__main__":
    report.run_as_script()
