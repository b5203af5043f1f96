"""A fully connected network whose backward pass is derived by hand.

>>> import jax
>>> params = init(jax.random.key(0), sizes=(4, 8, 3))
>>> x, t = jax.numpy.ones((2, 4)), one_hot([0, 2], classes=3)
>>> [layer.weights.shape for layer in backprop(params, x, t, activation="tanh")]
[(4, 8), (8, 3)]
"""

from justenough_jax.network import attribution, custom_vjp, training
from justenough_jax.network.activations import ACTIVATIONS
from justenough_jax.network.backprop import backprop, loss_and_gradient, sensitivities
from justenough_jax.network.costs import COSTS, one_hot
from justenough_jax.network.forward import dropout_masks, forward, forward_pass, logits, loss
from justenough_jax.network.layers import Layer, Params, init, lecture_init

__all__ = [
    "ACTIVATIONS",
    "COSTS",
    "Layer",
    "Params",
    "attribution",
    "backprop",
    "custom_vjp",
    "dropout_masks",
    "forward",
    "forward_pass",
    "init",
    "lecture_init",
    "logits",
    "loss",
    "loss_and_gradient",
    "one_hot",
    "sensitivities",
    "training",
]
