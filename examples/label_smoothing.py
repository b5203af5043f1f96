"""Does label smoothing help a small network to read digits?

Each width and smoothing gets the learning rate that suits it best on validation images. Only then
are the test images used.
"""

import jax
import optax
from jax import Array

from justenough_jax import network, report, sampling, sweep
from justenough_jax.data import examples
from justenough_jax.network import training


class Config(report.Settings):
    epochs: int = 20


def run(config: Config) -> report.Result:
    data = examples.handwriting(config.full, config.seed)
    validation, train = data.train.take(slice(250)), data.train.take(slice(250, None))

    def trial(key: Array, rate: Array, smoothing: Array, width: int) -> dict[str, Array]:
        init_key, order_key = jax.random.split(key)
        params = network.init(init_key, (train.x.shape[1], width, 10))
        recipe = training.Recipe(optax.adam(rate), batch_size=32)
        t = network.one_hot(train.labels, 10, smoothing)
        params, _ = training.train(order_key, params, train.x, t, recipe, config.epochs)
        parts = {"validation": validation, "test": data.test}
        return {name: training.accuracy(params, *part, "relu") for name, part in parts.items()}

    traced = {"rate": [0.003, 0.01, 0.03, 0.1], "smoothing": [0.0, 0.1]}
    key = sampling.key_from_seed(config.seed)
    runs = sweep.run(trial, key, seeds=5, traced=traced, static={"width": [16, 64, 256]})
    tuned = runs.best(highest="validation", per=["width", "smoothing"])
    return report.Result(
        figures=[runs.plot("validation", x="rate"), tuned.plot("test", x="width")],
        tables=[tuned.summary("test"), tuned.differences("test", smoothing=0.0)],
        runs=runs,
    )
