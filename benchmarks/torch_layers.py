"""Our layers as PyTorch's own, with the same weights: a peer for the races, and an oracle."""

from typing import Any

import numpy as np
import torch
from torch import nn

from benchmarks.race import TORCH_DEVICE, Runner
from justenough_jax import network

ACTIVATIONS = {"identity": nn.Identity, "gelu": nn.GELU, "relu": nn.ReLU, "tanh": nn.Tanh}


class Calling(nn.Module):
    """A module that is called in another way than with one input, for one output."""

    def __init__(self, module: nn.Module, call: Any) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, a: Any) -> Any:
        return self.call(self.module, a)


def sequential(layers: Any, activation: Any, channels_first: bool = False) -> nn.Module:
    """If images are flattened with `channels_first`, the next layer's rows must be so too."""
    names = [activation] * (len(layers) - 1) if isinstance(activation, str) else activation
    pairs = zip(layers, [*names, "identity"], strict=True)
    return nn.Sequential(
        *(x for layer, name in pairs for x in (_of(layer, channels_first), ACTIVATIONS[name]()))
    )


def _of(layer: Any, channels_first: bool = False) -> nn.Module:
    """The parameters come in the order of our leaves, but for the GRU's."""
    match layer:
        case network.Layer(weights, bias):
            return _filled(nn.Linear(*weights.shape), weights.T, bias)
        case network.Convolution(weights, bias, stride, padding):  # its images are channels first
            made = nn.Conv2d(*weights.shape[2:], weights.shape[:2], stride, padding)
            return _filled(made, weights.transpose(3, 2, 0, 1), bias)
        case network.MaxPool(size, stride):
            return nn.MaxPool2d(size, stride)
        case network.Flatten():
            return (
                nn.Flatten()
                if channels_first
                else Calling(nn.Flatten(), lambda own, a: own(a.movedim(1, -1)))
            )
        case network.Embedding(table):
            return _filled(nn.Embedding(*table.shape), table)
        case network.Positions(table):
            places = _filled(nn.Embedding(*table.shape), table)
            return Calling(places, lambda own, a: a + own.weight[: a.shape[1]])
        case network.LayerNorm(gain, bias):
            return _filled(nn.LayerNorm(len(gain)), gain, bias)
        case network.BatchNorm(gain, bias):
            norm = _filled(nn.BatchNorm1d(len(gain), track_running_stats=False), gain, bias)
            return Calling(norm, lambda own, a: own(a.flatten(0, -2)).view(a.shape))
        case network.GRU((w, b), (u, c)):
            gru = _filled(nn.GRU(len(w), len(u), batch_first=True), w.T, u.T, b, c)
            return Calling(gru, lambda own, a: own(a)[0])
        case network.Attention(inputs, output, heads, causal):

            def fused(own: Any, a: Any) -> Any:
                qkv = own[0](a).unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
                mixed = nn.functional.scaled_dot_product_attention(*qkv, is_causal=causal)
                return own[1](mixed.transpose(1, 2).flatten(2))

            return Calling(nn.ModuleList([_of(inputs), _of(output)]), fused)
        case network.Residual(layers, activation):
            return Calling(sequential(layers, activation), lambda own, a: a + own(a))
    raise TypeError(f"PyTorch has no {type(layer).__name__} here.")


def _filled(module: nn.Module, *arrays: Any) -> nn.Module:
    for parameter, array in zip(module.parameters(), arrays, strict=True):
        parameter.data = torch.from_numpy(np.array(array, order="C"))
    return module


def loss(model: nn.Module, x: Any, labels: Any) -> Any:
    x, labels = (
        each if torch.is_tensor(each) else torch.tensor(np.array(each)) for each in (x, labels)
    )
    return nn.functional.cross_entropy(model(x).flatten(0, -2), labels.long().ravel())


def gradient(params: Any, activation: Any, x: Any, labels: Any) -> Runner:
    """The loss and its gradient, on JAX's kind of device, in float32 and with channels last."""
    torch.backends.cudnn.allow_tf32 = False
    model = sequential(params, activation).to(TORCH_DEVICE, memory_format=torch.channels_last)
    x, labels = (torch.tensor(np.array(each), device=TORCH_DEVICE) for each in (x, labels))
    x = x.permute(0, 3, 1, 2) if x.ndim == 4 else x
    return lambda: (
        value := loss(model, x, labels),
        torch.autograd.grad(value, [*model.parameters()]),
    )
