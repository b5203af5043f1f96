"""The windows that slide over an image, which convolution and pooling share.

`unfold` only copies entries. So its transpose, `fold`, adds each copy's gradient to its source.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from justenough_jax._support import checks
from justenough_jax._support.errors import InputError

Images = Float[Array, "_batch _height _width _channels"]
Tiles = Float[Array, "_batch _height _window_rows _width _window_columns _channels"]
Pair = tuple[int, int]
HEIGHT, WIDTH = 1, 2


def unfold(a: Images, size: Pair, stride: Pair) -> Images:
    """A pixel for each whole window, whose channels hold it by row, then column, then channel."""
    check_fit(a, size)
    return _unfold(_unfold(a, WIDTH, size[1], stride[1]), HEIGHT, size[0], stride[0])


def check_fit(a: Array, size: Pair) -> None:
    """Refuse what is no batch of images, or is too small for one window."""
    if a.ndim != 4 or a.shape[HEIGHT] < size[0] or a.shape[WIDTH] < size[1]:
        raise InputError(
            f"A window of {size[0]} × {size[1]} needs a batch of images at least that large, of "
            f"shape (batch, height, width, channels), not {a.shape}."
        )


def fold(windows: Images, size: Pair, stride: Pair, image_size: tuple[int, ...]) -> Images:
    """Images of this height and width, in which each pixel is the sum of all its copies."""
    rows = _fold(windows, HEIGHT, size[0], stride[0], image_size[0])
    return _fold(rows, WIDTH, size[1], stride[1], image_size[1])


def tile(a: Images, size: Pair, stride: Pair) -> Tiles:
    """The same windows, laid side by side. Where they already lie so, nothing is copied."""
    unfolded = unfold(a, size, stride)
    batch, height, width, _ = unfolded.shape
    if size == stride:
        whole = a[:, : height * size[0], : width * size[1]]
        return whole.reshape(batch, height, size[0], width, size[1], a.shape[-1])
    return unfolded.reshape(batch, height, width, *size, a.shape[-1]).swapaxes(2, 3)


def untile(tiles: Tiles, size: Pair, stride: Pair, image_size: tuple[int, ...]) -> Images:
    """`fold`, for windows that are laid side by side."""
    batch, height, rows, width, columns, channels = tiles.shape
    if size == stride:
        whole = tiles.reshape(batch, height * rows, width * columns, channels)
        left_out = [(0, side % step) for side, step in zip(image_size, stride, strict=True)]
        return jnp.pad(whole, [(0, 0), *left_out, (0, 0)])
    return fold(tiles.swapaxes(2, 3).reshape(batch, height, width, -1), size, stride, image_size)


def pair(name: str, value: int | Pair, low: int = 1) -> Pair:
    """One number for the height and one for the width, from either one or two."""
    if np.shape(value) not in ((), (2,)):
        raise InputError(f"{name} must be a number, or a pair (height, width), not {value}.")
    down, across = (checks.whole_number(name, each, low) for each in np.broadcast_to(value, 2))
    return down, across


def _unfold(a: Images, axis: int, size: int, stride: int) -> Images:
    starts = a.shape[axis] - size + 1
    shifted = [jax.lax.slice_in_dim(a, i, i + starts, stride, axis) for i in range(size)]
    return jnp.concatenate(shifted, axis=-1)


def _fold(windows: Images, axis: int, size: int, stride: int, length: int) -> Images:
    span = (windows.shape[axis] - 1) * stride + 1

    def put_back(i: int, shifted: Images) -> Images:
        before_after_between = [(0, 0, 0)] * shifted.ndim
        before_after_between[axis] = i, length - span - i, stride - 1
        return jax.lax.pad(shifted, jnp.zeros((), shifted.dtype), before_after_between)

    first, *rest = map(put_back, range(size), jnp.split(windows, size, axis=-1))
    return sum(rest, first)
