"""A network of any layers, whose backward pass is derived by hand.

`ACTIVATIONS` holds "relu", "sigmoid", "tanh", "gelu" and "identity", and `COSTS` holds "xe", "tse"
and "squared". A function that takes one of those names also takes your own `Activation` or `Cost`.

>>> import jax
>>> params = init(jax.random.key(0), sizes=(4, 8, 3))
>>> x, t = jax.numpy.ones((2, 4)), jax.numpy.array([0, 2])
>>> [layer.weights.shape for layer in backprop(params, x, t, activation="tanh")]
[(4, 8), (8, 3)]
"""

from justenough_jax.network import attribution, curvature, custom_vjp, training
from justenough_jax.network.activations import ACTIVATIONS, Activation
from justenough_jax.network.costs import COSTS, Cost, one_hot
from justenough_jax.network.dropout import dropout_masks
from justenough_jax.network.forward import Pass, forward, forward_pass, logits, loss
from justenough_jax.network.gradient import backprop, loss_and_gradient
from justenough_jax.network.layers import Layers
from justenough_jax.network.layers.attention import Attention
from justenough_jax.network.layers.by_autodiff import ByAutodiff
from justenough_jax.network.layers.convolution import Convolution
from justenough_jax.network.layers.dense import Layer, Params, init, lecture_init
from justenough_jax.network.layers.embedding import Embedding, Positions
from justenough_jax.network.layers.flatten import Flatten
from justenough_jax.network.layers.normalisation import BatchNorm, LayerNorm
from justenough_jax.network.layers.pooling import MaxPool
from justenough_jax.network.layers.recurrent import GRU
from justenough_jax.network.layers.residual import Residual
from justenough_jax.network.per_example import (
    clipped_gradient,
    per_example_norms,
    pull_back,
    sensitivities,
)
from justenough_jax.network.state import in_training, updated

__all__ = [
    "ACTIVATIONS",
    "COSTS",
    "GRU",
    "Activation",
    "Attention",
    "BatchNorm",
    "ByAutodiff",
    "Convolution",
    "Cost",
    "Embedding",
    "Flatten",
    "Layer",
    "LayerNorm",
    "Layers",
    "MaxPool",
    "Params",
    "Pass",
    "Positions",
    "Residual",
    "attribution",
    "backprop",
    "clipped_gradient",
    "curvature",
    "custom_vjp",
    "dropout_masks",
    "forward",
    "forward_pass",
    "in_training",
    "init",
    "lecture_init",
    "logits",
    "loss",
    "loss_and_gradient",
    "one_hot",
    "per_example_norms",
    "pull_back",
    "sensitivities",
    "training",
    "updated",
]
