"""Direct feedback alignment (Nøkland, 2016): a new gradient, in the same training loop.

    python examples/feedback_alignment.py

Each hidden layer hears the last S through a fixed random matrix, and not through the layers above.
"""

import jax
import optax

from justenough_jax import network
from justenough_jax.data import examples
from justenough_jax.network import training

data, keys = examples.handwriting(full=False, seed=0), jax.random.split(jax.random.key(0), 4)
params = network.init(keys[0], (64, 100, 100, 10))
feedback = jax.random.normal(keys[1], (2, 10, 100)) / 10
tanh = network.ACTIVATIONS["tanh"]


def aligned(key: jax.Array, params: network.Params, x: jax.Array, t: jax.Array) -> tuple:
    a, n = network.forward_pass(params, x, activation="tanh")
    last = network.COSTS["xe"].sensitivity(n[-1], t) / len(x)
    s = [tanh.derivative(n[i]) * (last @ feedback[i]) for i in range(2)] + [last]
    gradient = [layer.backward(a[i], s[i])[0] for i, layer in enumerate(params)]
    return network.loss(params, x, t, activation="tanh"), gradient


recipe = training.Recipe(optax.adam(0.003), 32, gradient=aligned)
train, held = data.train.take(slice(1000)), data.train.take(slice(1000, None))
fitted = training.fit(keys[2], params, *train, recipe, 100, validation=held, patience=5)
accuracy = training.accuracy(fitted.params, *data.test, "tanh")
print(f"Test accuracy: {accuracy:.1%}, from epoch {fitted.run.best_epoch}")
