"""PyTorch's tensors and autograd, for the checker. PyTorch is imported only if the user has."""

import copy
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


@jax.tree_util.register_pytree_with_keys_class
class OpenModule:
    """A `torch.nn.Module` as a pytree. It unflattens to a copy that holds the new tensors."""

    def __init__(self, module: Any) -> None:
        self.module = module

    def tree_flatten_with_keys(self) -> tuple[list, tuple]:
        named = [*self.module.named_parameters(), *self.module.named_buffers()]
        children = [(jax.tree_util.GetAttrKey(name), x) for name, x in named]
        return children, (self.module, tuple(id(x) for _, x in named))

    @staticmethod
    def tree_unflatten(held: tuple, tensors: list) -> Any:
        module, originals = held
        return copy.deepcopy(module, dict(zip(originals, tensors, strict=True)))


def with_open_modules(tree: Any) -> Any:
    if "torch" not in sys.modules:
        return tree
    module = sys.modules["torch"].nn.Module
    return jax.tree.map(lambda x: OpenModule(x) if isinstance(x, module) else x, tree)


def closed_over(function: Callable, free: list, held: list) -> list[tuple[int, ...]]:
    """The shapes of the other tensors that ask for a gradient, and that the outputs depend on."""
    given = ([x.detach().clone() if is_tensor(x) else x for x in each] for each in (free, held))
    outputs = filter(is_tensor, jax.tree.leaves(function(*given)))
    nodes, seen = [y.grad_fn for y in outputs], {}
    while nodes:
        if (node := nodes.pop()) is not None and node not in seen:
            seen[node] = getattr(node, "variable", None)
            nodes += [parent for parent, _ in node.next_functions]
    return [tuple(x.shape) for x in seen.values() if x is not None]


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
