"""How does the learning rate change what a small network learns?

Each network is trained on handwritten digits. The rate is chosen on validation images, and only
then are the test images used.
"""

import jax
import optax
from jax import Array

from justenough_jax import network, report, sweep
from justenough_jax.data import examples
from justenough_jax.network import training
from justenough_jax.sampling import key_from_seed


class Config(report.Settings):  # change these with --set width=64, or --sweep width=16,64
    rates: tuple[float, ...] = (0.001, 0.01, 0.1)
    width: int = 32
    epochs: int = 10


def run(config: Config) -> report.Result:
    data = examples.handwriting(config.full, config.seed)
    validation, train = data.train.take(slice(250)), data.train.take(slice(250, None))

    def trial(key: Array, rate: Array) -> dict[str, Array]:
        init_key, order_key = jax.random.split(key)
        params = network.init(init_key, (train.x.shape[1], config.width, 10))
        recipe, t = training.Recipe(optax.adam(rate), 32), network.one_hot(train.labels, 10)
        params, costs = training.train(order_key, params, train.x, t, recipe, config.epochs)
        return {
            "cost": costs,
            "validation": training.accuracy(params, *validation, "relu"),
            "test": training.accuracy(params, *data.test, "relu"),
        }

    runs = sweep.run(trial, key_from_seed(config.seed), seeds=5, traced={"rate": config.rates})
    best = runs.best(highest="validation").summary("test")
    return report.Result(
        metrics={"test_accuracy": best["mean"][0]},
        arrays={"costs": runs.table["cost"]},
        figures=[runs.plot("validation"), runs.plot("cost")],
        tables=[runs.summary("validation"), best],
    )
