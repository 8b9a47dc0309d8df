"""Gradients through a frozen network whose weights may be fp8, streamed, or inference tensors."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ..kernels.fp8 import Narrow
from ..models.layers import Compute, Layer, product


@contextmanager
def _borrowed(layer: Layer, device: torch.device) -> Iterator[tuple[Tensor, Tensor | None]]:
    """A host moves weights in inference mode, but autograd cannot keep what is made in it."""
    with (
        torch.inference_mode(),
        layer.held(device) as tensors,
        torch.inference_mode(False),
        torch.no_grad(),
    ):
        yield tensors


class _Frozen(torch.autograd.Function):
    """A linear layer that keeps nothing: the backward pass borrows its weight again."""

    @staticmethod
    def forward(context: Any, x: Tensor, layer: Layer) -> Tensor:
        context.layer = layer
        with _borrowed(layer, x.device) as (weight, bias):
            return product(x, weight, layer.scale, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        with _borrowed(context.layer, gradient.device) as (weight, _):
            return product(gradient, weight.T, context.layer.scale, None), None


@dataclass(frozen=True, eq=False)
class Learning(Compute):
    """Only branches get gradients. The `recomputed` blocks keep their input and nothing else."""

    recomputed: Collection[nn.Module] = ()

    @contextmanager
    def held(self, layer: Layer) -> Iterator[tuple[Tensor, Tensor | None]]:
        with _borrowed(layer, self.device) as (weight, bias):
            copies = weight.clone(), None if bias is None else bias.clone()
        yield copies

    def block(self, block: nn.Module, *inputs: Any) -> Tensor:
        if block not in self.recomputed:
            return block(self, *inputs)
        return checkpoint(block, self, *inputs, use_reentrant=False, preserve_rng_state=False)

    def trunk(self, layer: Layer, x: Tensor | Narrow) -> Tensor:
        return _Frozen.apply(x, layer)
