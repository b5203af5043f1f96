"""Convolution, tuned for a CPU: the same sums, with fewer copies and wider products.

With few filters, most of the time goes on copying windows. So a strip of pixels side by side is
read as one pixel with that many times the channels, which takes no copying. A convolution of those
pixels, with the filters repeated at each shift and zeros between, gives a strip of outputs at once.
(Those zeros carry a NaN or an infinity a few pixels further along its row.)
"""

from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array

from justenough_jax.network.layers.windows import Images, Pair

LONGEST = 4
MOST_FILTERS = 128


def forward(convolve: Callable, weights: Array, bias: Array, a: Images, stride: Pair) -> Images:
    """`convolve(weights, bias, a, stride)`, in strips if those are quicker."""
    strip = _strip_length(weights, a, stride)
    if strip == 1:
        return convolve(weights, bias, a, stride)
    n = convolve(*_in_strips(weights, bias, a, strip), stride)
    return _unpacked(n, strip)[:, :, : a.shape[2] - weights.shape[1] + 1]


def backward(
    convolve_backward: Callable, weights: Array, bias: Array, a: Images, stride: Pair, s: Images
) -> tuple[Array, Array, Images]:
    """The same for `convolve_backward`. A weight's gradient is the sum over its repeats."""
    strip = _strip_length(weights, a, stride)
    if strip == 1:
        return convolve_backward(weights, bias, a, stride, s)
    height, width, channels, filters = weights.shape
    packed_s = _packed(s, strip, _strips_for(s.shape[2], strip))
    repeats, biases, back = convolve_backward(
        *_in_strips(weights, bias, a, strip), stride, packed_s
    )
    repeats = repeats.reshape(height, -1, channels, strip, filters)
    return (
        jnp.stack([repeats[:, i : i + width, :, i] for i in range(strip)]).sum(axis=0),
        biases.reshape(strip, filters).sum(axis=0),
        _unpacked(back, strip)[:, :, : a.shape[2]],
    )


def _strip_length(weights: Array, a: Images, stride: Pair) -> int:
    height, width, _, filters = weights.shape
    fits = a.shape[1] >= height and a.shape[2] >= width
    if not fits or stride[1] > 1:
        return 1
    return max(1, min(LONGEST, width - 1, MOST_FILTERS // filters))


def _in_strips(weights: Array, bias: Array, a: Images, strip: int) -> tuple[Array, Array, Images]:
    height, width, channels, _ = weights.shape
    reach = _strips_for(width + strip - 1, strip)
    shifted = [
        jnp.pad(weights, [(0, 0), (i, reach * strip - width - i), (0, 0), (0, 0)])
        for i in range(strip)
    ]
    repeated = jnp.stack(shifted, axis=3).reshape(height, reach, strip * channels, -1)
    outputs = _strips_for(a.shape[2] - width + 1, strip)
    return repeated, jnp.tile(bias, strip), _packed(a, strip, outputs + reach - 1)


def _strips_for(pixels: int, strip: int) -> int:
    return -(-pixels // strip)


def _packed(a: Images, strip: int, strips: int) -> Images:
    batch, height, width, channels = a.shape
    whole = jnp.pad(a, [(0, 0), (0, 0), (0, strips * strip - width), (0, 0)])
    return whole.reshape(batch, height, strips, strip * channels)


def _unpacked(a: Images, strip: int) -> Images:
    batch, height, strips, channels = a.shape
    return a.reshape(batch, height, strips * strip, channels // strip)
