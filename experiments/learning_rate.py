"""How large can the learning rate be?

Near a point, the cost is a bowl whose steepest direction has curvature λ, the *sharpness*. A step
of gradient descent multiplies the distance along it by 1 − αλ, so it needs α < 2/λ. But a network
does not keep to one bowl. It moves to ever sharper ones until λ reaches 2/α, and goes on learning
at that edge (Cohen and others, 2021). K-FAC divides each direction by its curvature instead, so
that the sharpest one no longer sets the pace for all.
"""

import operator
import time
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax import devices, network, report
from justenough_jax.data import examples
from justenough_jax.data.examples import Examples
from justenough_jax.network import Params, curvature, training
from justenough_jax.report import Formula, Lesson, Plot, Result, Table, claims, setting
from justenough_jax.sampling import key_from_seed

LESSON = Lesson(
    55,
    "How large can the learning rate be?",
    "Cohen and others (2021), with Shaw's network",
    [
        Formula(
            r"\lambda = \max_{\|v\| = 1} v^{\mathsf{T}} \nabla^2 F\, v",
            curvature.top_eigenvalues,
            ["lobpcg_standard(", "quotients = "],
            "F is the cost, and ∇²F its Hessian. In the code, times multiplies by the "
            "Hessian, and LOBPCG searches for the best v.",
        ),
        Formula(
            r"\mathrm{step} = A^{-1}\, \partial W\, B^{-1}",
            curvature.kronecker_solve,
            ["left = ", "own.outputs"],
            "∂W is a layer's gradient. A is the mean of a aᵀ over its inputs, and B that of S "
            "Sᵀ over its outputs. Each has a little damping added.",
        ),
    ],
)
ROWS = 400  # for gradient descent, which takes them all at each step
MEASUREMENTS = 30
BATCH = 128
RATES = {"SGD": 1 / 16, "Adam": 0.0025, "K-FAC": 0.0125}  # the least, which is then doubled


class Config(report.Settings):
    hidden: tuple[int, ...] = setting((32, 32), "units in each hidden layer", 1, 1000)
    rates: tuple[float, ...] = setting((0.2, 0.3, 0.4), "of gradient descent", 1e-6, 100)
    steps: int = setting(1500, "of gradient descent", MEASUREMENTS, 100_000)
    epochs: int = setting(12, "for each optimiser", 1, 1000)
    damping: float = setting(0.01, "K-FAC's", 1e-8, 100)


class Tuned(NamedTuple):
    """An optimiser at the rate whose validation cost came lowest."""

    rate: float
    costs: Float[np.ndarray, " epochs"]
    seconds: float
    training_cost: float
    accuracy: float


@partial(jax.jit, static_argnames="steps")
def descend(
    key: PRNGKeyArray, params: Params, x: Array, t: Array, rate: float, steps: int
) -> Array:
    """The sharpness and the cost at even spaces, along gradient descent on the squared error."""
    options: dict = {"activation": "tanh", "cost": "squared"}

    def step(_: int, params: Params) -> Params:
        return optax.tree.add_scale(params, -rate, network.backprop(params, x, t, **options))

    def stretch(params: Params, _: None) -> tuple[Params, Array]:
        (sharpness,) = curvature.top_eigenvalues(key, params, x, t, **options)
        measured = jnp.stack([sharpness, network.loss(params, x, t, **options)])
        return jax.lax.fori_loop(0, steps // MEASUREMENTS, step, params), measured

    return jax.lax.scan(stretch, params, length=MEASUREMENTS)[1].T


@partial(jax.jit, static_argnames=("name", "config"))
def learn(
    key: PRNGKeyArray, params: Params, sets: tuple, rate: float, name: str, config: Config
) -> tuple[dict, Array]:
    """Each epoch's costs, and the best epoch's accuracy on the test rows."""
    (x, labels), validation, test = sets
    kfac = partial(curvature.kfac, activation="tanh", cost="xe", damping=config.damping)
    optimiser = optax.adam(rate) if name == "Adam" else optax.sgd(rate)
    recipe = training.Recipe(optimiser, BATCH, "tanh", gradient=kfac if name == "K-FAC" else None)
    fitted = training.fit(key, params, x, labels, recipe, config.epochs, validation=validation)
    return fitted.history, training.accuracy(fitted.params, test.x, test.labels, "tanh")


def tuned(key: PRNGKeyArray, params: Params, sets: tuple, name: str, config: Config) -> Tuned:
    def at(rate: float) -> Tuned:
        start = time.perf_counter()
        costs, accuracy = jax.device_get(learn(key, params, sets, rate, name, config))
        seconds = time.perf_counter() - start
        return Tuned(rate, costs["validation"], seconds, costs["cost"][-1], float(accuracy))

    tries = [at(RATES[name] * 2**i) for i in range(8)]
    best = min(tries, key=lambda each: np.nan_to_num(each.costs, nan=np.inf).min())
    return best._replace(seconds=min(each.seconds for each in tries))


def draw(sharpness: np.ndarray, race: dict[str, Tuned], batches: int, config: Config) -> Plot:
    figure, (left, middle, right) = report.panels(3)
    steps = np.arange(MEASUREMENTS) * (config.steps // MEASUREMENTS)
    for rate, curve in zip(config.rates, sharpness, strict=True):
        (line,) = left.plot(steps, curve, label=f"α = {rate:g}")
        left.axhline(2 / rate, color=line.get_color(), linestyle=":")
    left.set(title="Sharpness rises to 2/α", xlabel="step", ylabel="sharpness λ")
    left.set_ylim(0, 2.4 / min(config.rates))
    epochs = np.arange(config.epochs) + 1
    for (name, each), colour in zip(race.items(), ("C3", "C4", "k"), strict=True):
        middle.plot(batches * epochs, each.costs, ".-", color=colour, label=name)
        right.plot(1000 * each.seconds * epochs / config.epochs, each.costs, ".-", color=colour)
    middle.set(title="By steps", xlabel="step", ylabel="validation cost")
    right.set(title="By the clock", xlabel="milliseconds", ylabel="validation cost")
    left.legend(loc="lower right")
    middle.legend()
    for panel in (middle, right):
        panel.set_ylim(0, 0.6)
    return Plot(
        figure,
        "Left: gradient descent, with each 2/α dotted. Middle and right: each optimiser at its "
        "best rate. The times are measured, and leave out compiling.",
    )


def run(config: Config) -> Result:
    data = examples.handwriting(False, config.seed)
    init_key, key = jax.random.split(key_from_seed(config.seed))
    params = jax.jit(network.init, static_argnums=1)(
        init_key, (data.train.x.shape[1], *config.hidden, 10)
    )
    cut = len(data.train.x) * 4 // 5
    mean = data.train.x[:cut].mean(axis=0)
    sets = tuple(
        Examples(x - mean, labels)
        for x, labels in (data.train.take(slice(cut)), data.train.take(slice(cut, None)), data.test)
    )

    x, labels = sets[0].take(slice(ROWS))
    t, rates = network.one_hot(labels, 10), np.array(config.rates)
    small = optax.tree.scale(0.5, jax.device_get(params))  # which starts it in a flat place
    jobs = [partial(learn, key, params, sets, 0.0, name, config) for name in RATES]  # to compile
    jobs += [partial(descend, key, small, x, t, rate, config.steps) for rate in config.rates]
    curves = devices.map_on_cores(operator.call, jobs)[len(RATES) :]
    sharpness, costs = np.stack(curves, axis=1)
    ends = np.median(sharpness[:, -MEASUREMENTS // 3 :], axis=1)

    race = {name: tuned(key, params, sets, name, config) for name in RATES}
    batches = training.steps_per_epoch(cut, BATCH)
    goal = max(np.nanmin(each.costs) for each in race.values())
    steps = {name: batches * (1 + int(np.argmax(x.costs <= goal))) for name, x in race.items()}
    checked = [
        claims.between(
            "At first each rate is safe: the largest αλ/2",
            (rates * sharpness[:, 0]).max() / 2,
            0,
            0.9,
        ),
        *(
            claims.between(f"At α = {rate:g}, αλ/2 settles near 1", rate * end / 2, 0.95, 1.15)
            for rate, end in zip(rates, ends, strict=True)
        ),
        claims.between(
            "The cost still falls at that edge: at worst, the last third's least over the middle's",
            max(third[2].min() / third[1].min() for third in costs.reshape(len(rates), 3, -1)),
            high=0.95,
        ),
        claims.between(
            "After as many steps, K-FAC's training cost over SGD's",
            race["K-FAC"].training_cost / race["SGD"].training_cost,
            high=0.95,
        ),
    ]
    rows = [
        (name, each.rate, float(np.nanmin(each.costs)), steps[name], each.accuracy)
        for name, each in race.items()
    ]
    columns = ["optimiser", "rate", "least cost", f"steps to {goal:.3f}", "test accuracy"]
    answer = (
        f"Up to 2/λ, and the network sharpens until it is at that limit. At α = {rates[0]:g} the "
        f"sharpness λ went from {sharpness[0, 0]:.1f} to {ends[0]:.1f}, where 2/α is "
        f"{2 / rates[0]:.1f}. K-FAC allows for the curvature, at more work for each step. It took "
        f"{steps['K-FAC']} steps to a cost that took SGD {steps['SGD']} and Adam {steps['Adam']}."
    )
    table = Table("Each optimiser at the best of eight rates, by validation cost", columns, rows)
    return Result(
        checked, [draw(sharpness, race, batches, config)], [table], data.credit, answer=answer
    )


if __name__ == "__main__":
    report.run_as_script()
