"""PyTorch's tensors and autograd, for the checker. PyTorch is imported only if the user has."""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


def is_tensor(leaf: Any) -> bool:
    return "torch" in sys.modules and isinstance(leaf, sys.modules["torch"].Tensor)


def holds_tensors(tree: Any) -> bool:
    return any(map(is_tensor, jax.tree.leaves(tree)))


def as_numpy(tree: Any, conjugate: bool = False) -> Any:
    """The tensors as arrays. A complex gradient in PyTorch is the `conjugate` of JAX's."""

    def array(tensor: Any) -> np.ndarray:
        tensor = (tensor.conj() if conjugate else tensor).detach()
        tensor = tensor.to_dense()
        is_bfloat16 = tensor.dtype == sys.modules["torch"].bfloat16
        converted = (tensor.float() if is_bfloat16 else tensor).numpy(force=True)
        return converted.astype(jnp.bfloat16) if is_bfloat16 else converted

    return jax.tree.map(lambda leaf: array(leaf) if is_tensor(leaf) else leaf, tree)


def as_tensor(array: Any, like: Any) -> Any:
    """A copy of the array, on the device of the tensor `like`."""
    torch, array = sys.modules["torch"], np.asarray(array)
    if array.dtype == jnp.bfloat16:
        return torch.tensor(array.astype(np.float32), dtype=torch.bfloat16, device=like.device)
    return torch.tensor(array, device=like.device)


def on_arrays(function: Callable, originals: tuple, is_gradient: bool = False) -> Callable:
    """The function, taking arrays where `originals` has tensors, and giving arrays back."""

    def restored(original: Any, leaf: Any) -> Any:
        if is_tensor(original):
            return as_tensor(leaf, original).requires_grad_(original.requires_grad)
        return float(leaf) if isinstance(original, float) else leaf

    return lambda *arrays: as_numpy(
        function(*jax.tree.map(restored, originals, arrays)), conjugate=is_gradient
    )


def reverse(loss: Callable, free: list, held: Any) -> list:
    """The gradient, which can itself be differentiated."""
    torch = sys.modules["torch"]
    free = [x if x.requires_grad else x.detach().requires_grad_() for x in free]
    with torch.enable_grad():
        value = loss(free, held)
    if not value.requires_grad:
        return [torch.zeros_like(x) for x in free]
    return list(torch.autograd.grad(value, free, create_graph=True, materialize_grads=True))


def forward(loss: Callable, free: list, held: Any, tangents: list) -> Any:
    """The slope along the tangents."""
    forward_ad = sys.modules["torch"].autograd.forward_ad
    with forward_ad.dual_level():
        value, slope = forward_ad.unpack_dual(
            loss(list(map(forward_ad.make_dual, free, tangents)), held)
        )
    return 0 * value if slope is None else slope
