"""Random affine and elastic distortions of images (Simard and others, 2003), on the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates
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
    """Returns the `images`, each turned, stretched, sheared, shifted and wobbled by the `key`."""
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
    """Returns the `images` read bilinearly at `y` and `x`. Beyond the edge, the edge goes on."""
    channel = partial(map_coordinates, order=1, mode="nearest")
    return jax.vmap(jax.vmap(channel, in_axes=(2, None), out_axes=2))(images, [y, x])


def _smooth_noise(key: PRNGKeyArray, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    """A field of variance 1: noise at a few knots, spread by Gaussian bumps."""

    def bumps(side: int) -> Array:
        gaps = np.linspace(0, KNOTS - 1, side)[:, None] - np.arange(KNOTS)
        weights = np.exp(-(gaps**2))
        return jnp.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True), dtype)

    noise = jax.random.uniform(key, (*shape[:-2], KNOTS, KNOTS), dtype, -(3**0.5), 3**0.5)
    rows = matmul(noise, bumps(shape[-1]).T)
    return matmul(rows.swapaxes(-1, -2), bumps(shape[-2]).T).swapaxes(-1, -2)
