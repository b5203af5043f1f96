"""Convolution, tuned for an accelerator: its three products, each by XLA's own convolution.

    n[y]  = Σ a[y·stride + i] W[i]        slide W over a
    ∂W[i] = Σ a[y·stride + i] S[y]        slide S, spread out by the stride, over a
    ∂a[x] = Σ S[y] W[x − y·stride]        slide W, turned round, over S spread out so

No window is copied. In a layout, N is the axis that is kept and C the one that is summed over.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array

from justenough_jax.devices import as_real
from justenough_jax.network.layers.windows import Images, Pair, check_fit


def convolve(weights: Array, bias: Array, a: Images, stride: Pair) -> Images:
    """As `convolution.convolve`."""
    check_fit(a, (weights.shape[0], weights.shape[1]))
    n = _slid(a, weights, weights, ("NHWC", "HWIO", "NHWC"), window_strides=stride)
    return n + bias[None, None, None]


def convolve_backward(
    weights: Array, bias: Array, a: Images, stride: Pair, s: Images
) -> tuple[Array, Array, Images]:
    """As `convolution.convolve_backward`."""
    sizes = list(zip(a.shape[1:3], weights.shape[:2], stride, strict=True))
    unread = [(side - size) % step for side, size, step in sizes]
    read = a[:, : a.shape[1] - unread[0], : a.shape[2] - unread[1]]
    in_weights = _slid(read, s, weights, ("CHWN", "IHWO", "HWNC"), rhs_dilation=stride)
    border = [(size - 1, size - 1 + rest) for (_, size, _), rest in zip(sizes, unread, strict=True)]
    layout, turned = ("NHWC", "HWOI", "NHWC"), weights[::-1, ::-1]
    back = _slid(s, turned, weights, layout, padding=border, lhs_dilation=stride)
    return in_weights, s.sum(axis=(0, 1, 2)), back


def _slid(over: Array, sliding: Array, weights: Array, layout: tuple, **spacing: object) -> Array:
    """As precise as `devices.matmul`: in bfloat16 only if the weights are."""
    over, sliding, is_rounded = as_real(over), as_real(sliding), weights.dtype == jnp.bfloat16
    dtype = jnp.bfloat16 if is_rounded else jnp.result_type(over, sliding)
    return jax.lax.conv_general_dilated(
        over.astype(dtype),
        sliding.astype(dtype),
        **{"window_strides": (1, 1), "padding": "VALID", **spacing},  # type: ignore[arg-type]
        dimension_numbers=layout,
        precision=None if is_rounded else "highest",
        preferred_element_type=jnp.float32 if is_rounded else None,
    )
