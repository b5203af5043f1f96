"""Convolution: one dense layer, applied to every window of an image.

    n[y, x] = Wᵀ window(y, x) + b

So the dense rule serves, with each window as one more example. W's gradient is the sum of a Sᵀ
over the windows, and a pixel's gradient is the sum of W S over the windows that hold it.
"""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax import devices
from justenough_jax._support import checks
from justenough_jax._support.errors import InputError
from justenough_jax.network.layers import dense, windows
from justenough_jax.network.layers.windows import Images, Pair
from justenough_jax.network.tuned import native, strips


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Convolution:
    """n[y, x] = Wᵀ window(y, x) + b, for images of (batch, height, width, channels).

    `padding` is a number of zeros on each side, or "same": ⌈side / stride⌉ outputs a side.
    """

    weights: Float[Array, "height width channels filters"]
    bias: Float[Array, " filters"]
    stride: int | Pair = field(default=1, metadata={"static": True})
    padding: int | Pair | str = field(default=0, metadata={"static": True})

    @staticmethod
    def init(
        key: PRNGKeyArray,
        size: int | Pair,
        channels: int,
        filters: int,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        dtype: DTypeLike = float,
    ) -> "Convolution":
        """`filters` of this `size`, drawn as the dense layer that reads one window would be."""
        window = *windows.pair("A filter's size", size), channels
        ((weights, bias),) = dense.init(key, (math.prod(window), filters), dtype)
        return Convolution(weights.reshape(*window, -1), bias, stride, padding)

    def forward(self, a: Images) -> Images:
        padded, _, stride = self._padded(a)
        tuned = partial(strips.forward, convolve) if _is_on_a_cpu() else native.convolve
        return tuned(self.weights, self.bias, padded, stride)

    def backward(self, a: Images, s: Images) -> tuple["Convolution", Images]:
        padded, (top, left), stride = self._padded(a)
        in_strips = partial(strips.backward, convolve_backward)
        tuned = in_strips if _is_on_a_cpu() else native.convolve_backward
        weights, bias, back = tuned(self.weights, self.bias, padded, stride, s)
        without_padding = back[:, top : top + a.shape[1], left : left + a.shape[2]]
        return replace(self, weights=weights, bias=bias), without_padding

    def windows(self, a: Images) -> Images:
        """What the dense layer reads at each of the output's positions."""
        padded, _, stride = self._padded(a)
        return windows.unfold(padded, self.weights.shape[:2], stride)  # type: ignore[arg-type]

    def _padded(self, a: Images) -> tuple[Images, Pair, Pair]:
        """The images with their border of zeros, where they start in it, and the stride."""
        if a.ndim != 4 or a.shape[3] != self.weights.shape[2]:
            raise InputError(
                f"This convolution takes a batch of images, of shape (batch, height, width, "
                f"{self.weights.shape[2]}), not {a.shape}."
            )
        stride = windows.pair("The stride", self.stride)
        if isinstance(self.padding, str):
            kind = checks.choice("padding", self.padding.lower(), _PADDINGS)
            border = jax.lax.padtype_to_pads(a.shape[1:3], self.weights.shape[:2], stride, kind)
        else:
            border = [(each, each) for each in windows.pair("The padding", self.padding, low=0)]
        return jnp.pad(a, [(0, 0), *border, (0, 0)]), (border[0][0], border[1][0]), stride


_PADDINGS = {"same": "SAME", "valid": "VALID"}


def _is_on_a_cpu() -> bool:
    return devices.platform() == "cpu"


def convolve(weights: Array, bias: Array, a: Images, stride: Pair) -> Images:
    """n, for images that are already padded."""
    height, width, _, filters = weights.shape
    each_window = dense.Layer(weights.reshape(-1, filters), bias)
    return each_window.forward(windows.unfold(a, (height, width), stride))


def convolve_backward(
    weights: Array, bias: Array, a: Images, stride: Pair, s: Images
) -> tuple[Array, Array, Images]:
    """The gradients in the weights, the bias and the padded images."""
    height, width, _, filters = weights.shape
    each_window = dense.Layer(weights.reshape(-1, filters), bias)
    gradient, back = each_window.backward(windows.unfold(a, (height, width), stride), s)
    folded = windows.fold(back, (height, width), stride, a.shape[1:3])
    return gradient.weights.reshape(weights.shape), gradient.bias, folded
