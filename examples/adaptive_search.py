"""Adaptive search: Optuna proposes a batch of settings, and one sweep tries them all.

Run `pip install optuna`, then `python examples/adaptive_search.py`.
"""

import jax
import optax
import optuna
from jax import Array

from justenough_jax import network, sweep
from justenough_jax.data import examples
from justenough_jax.network import training

ROUNDS, BATCH, KEY = 6, 4, jax.random.key(0)
data = examples.handwriting(False, 0)
validation, train = data.train.take(slice(250)), data.train.take(slice(250, None))


def trial(key: Array, rate: Array, decay: Array) -> dict[str, Array]:
    init_key, order_key = jax.random.split(key)
    params = network.init(init_key, (train.x.shape[1], 32, 10))
    recipe = training.Recipe(optax.adamw(rate, weight_decay=decay), batch_size=32)
    params, _ = training.train(order_key, params, train.x, train.labels, recipe, epochs=10)
    return {
        "validation": network.loss(params, *validation),
        "test": training.accuracy(params, *data.test, "relu"),
    }


study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True))
space = dict.fromkeys(("rate", "decay"), optuna.distributions.FloatDistribution(1e-4, 1, log=True))
for _ in range(ROUNDS):  # only the first round compiles
    asked = [study.ask(space) for _ in range(BATCH)]
    runs = sweep.run(trial, KEY, seeds=3, settings=[each.params for each in asked])
    for each, cost in zip(asked, runs.summary("validation")["mean"], strict=True):
        study.tell(each, cost)

# New seeds, for the winner's own were chosen partly by their luck.
print(sweep.run(trial, KEY, seeds=range(3, 8), settings=[study.best_params]).summary("test"))
