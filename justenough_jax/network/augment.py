"""Random affine and elastic distortions of images (Simard and others, 2003), on the device."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from justenough_jax.devices import matmul

# The most that each may be, as a share of the image's side; WOBBLE is an SD.
TURN = 0.17
STRETCH = 0.1
SHEAR = 0.1
SHIFT = 0.04
WOBBLE = 0.035
KNOTS = 5

Images = Float[Array, "batch height width channels"]
Places = Float[Array, "batch height width"]


def distort(key: PRNGKeyArray, images: Images) -> Images:
    """Each image turned, stretched, sheared, shifted and wobbled in its own way."""
    batch, height, width, _ = images.shape
    affine_key, elastic_key = jax.random.split(key)
    turn, stretch_y, stretch_x, shear, shift_y, shift_x = jax.random.uniform(
        affine_key, (6, batch, 1, 1), images.dtype, -1, 1
    )
    y, x = (
        jnp.asarray(place - (side - 1) / 2, images.dtype)[None]
        for place, side in zip(np.indices((height, width)), (height, width), strict=True)
    )
    y, x = y * (1 + STRETCH * stretch_y), x * (1 + STRETCH * stretch_x) + SHEAR * shear * y
    cos, sin = jnp.cos(TURN * turn), jnp.sin(TURN * turn)
    wobble_y, wobble_x = _smooth_noise(elastic_key, (2, batch, height, width), images.dtype)
    return sample(
        images,
        cos * y - sin * x + (height - 1) / 2 + height * (SHIFT * shift_y + WOBBLE * wobble_y),
        sin * y + cos * x + (width - 1) / 2 + width * (SHIFT * shift_x + WOBBLE * wobble_x),
    )


def sample(images: Images, y: Places, x: Places) -> Images:
    """The images read between their pixels, bilinearly. Beyond the edge, the edge goes on."""
    batch, height, width, channels = images.shape
    y, x = jnp.clip(y, 0, height - 1), jnp.clip(x, 0, width - 1)
    top, left = jnp.minimum(jnp.floor(y), height - 2), jnp.minimum(jnp.floor(x), width - 2)
    down, across = (y - top)[..., None], (x - left)[..., None]
    first = jnp.arange(batch)[:, None, None] * (height * width) + (top * width + left).astype(
        jnp.int32
    )
    pixels = jnp.asarray(images).reshape(-1, channels)

    def row(start: Array) -> Array:
        here, beside = (
            pixels.at[i].get(mode="promise_in_bounds", wrap_negative_indices=False)
            for i in (start, start + 1)
        )
        return here + across * (beside - here)

    return (1 - down) * row(first) + down * row(first + width)


def _smooth_noise(key: PRNGKeyArray, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    """A field of variance 1: noise at a few knots, spread by Gaussian bumps."""

    def bumps(side: int) -> Array:
        gaps = np.linspace(0, KNOTS - 1, side)[:, None] - np.arange(KNOTS)
        weights = np.exp(-(gaps**2))
        return jnp.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), dtype)

    noise = jax.random.uniform(key, (*shape[:-2], KNOTS, KNOTS), dtype, -(3**0.5), 3**0.5)
    rows = matmul(noise, bumps(shape[-1]).T)
    return matmul(rows.swapaxes(-1, -2), bumps(shape[-2]).T).swapaxes(-1, -2)
