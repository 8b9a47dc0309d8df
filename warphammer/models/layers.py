"""What the large networks are made of: layers that only hold weights, and the way to apply them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ..kernels import fp8, plain
from ..kernels.fp8 import FP8, Narrow

# Bulk weights may be stored in fp8, and exact ones keep float32 if the file has it.
Role = Literal["bulk", "plain", "exact"]
Attention = Callable[[Tensor, Tensor, Tensor, int], Tensor]  # (1, N, D) q, k, v; heads


class Layer(nn.Module):
    """A weight and perhaps a bias, empty until loaded. An fp8 weight is multiplied by `scale`.

    A host that moves weights about passes networks a subclass with its own `held`. In a file, a
    `bare` layer's weight has the layer's own name.
    """

    def __init__(
        self, *shape: int, bias: bool = True, role: Role = "plain", bare: bool = False
    ) -> None:
        super().__init__()
        self.role, self.bare, self.scale = role, bare, 1.0
        self.weight = nn.Parameter(torch.empty(shape, device="meta"), False)
        self.bias = nn.Parameter(torch.empty(shape[0], device="meta"), False) if bias else None

    def held(self, device: torch.device) -> AbstractContextManager[tuple[Tensor, Tensor | None]]:
        """The weight and bias as stored, on `device`, for the length of a `with` block."""
        return nullcontext((self.weight, self.bias))


def slots(network: nn.Module) -> Iterator[tuple[str, Layer, str]]:
    """Each tensor's key in a file, its layer, and its attribute there."""
    for name, layer in network.named_modules():
        if isinstance(layer, Layer):
            for part, _ in layer.named_parameters():
                yield name if layer.bare else f"{name}.{part}", layer, part


def nested(layers: Mapping[str, nn.Module]) -> Any:
    """A module that has these layers at their dotted names."""
    root = nn.Module()
    for name, layer in layers.items():
        *path, last = name.split(".")
        parent = root
        for step in path:
            if not hasattr(parent, step):
                parent.add_module(step, nn.Module())
            parent = getattr(parent, step)
        parent.add_module(last, layer)
    return root


def product(
    x: Tensor | Narrow, weight: Tensor, scale: float | Tensor, bias: Tensor | None
) -> Tensor:
    """A linear layer whose weight is multiplied by `scale`."""
    bias = None if bias is None else bias.to(x.dtype)
    if isinstance(x, Narrow):
        if weight.dtype == FP8:
            return x.linear(weight, scale, bias)
        x = x.unscaled * x.scale  # the host has widened this weight, to patch it
    weight = weight.flatten(1).to(x.dtype)
    if isinstance(scale, Tensor) or (bias is None and scale != 1):
        return F.linear(x, weight * scale, bias)
    return x @ weight.T if bias is None else torch.addmm(bias, x, weight.T, alpha=scale)


def attend(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    q, k, v = (each.unflatten(2, (heads, -1)).transpose(1, 2) for each in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def attend_cudnn(q: Tensor, k: Tensor, v: Tensor, heads: int) -> Tensor:
    """Nearly twice as fast as flash attention on Hopper and later data-centre cards."""
    order = ["CUDNN_ATTENTION", "FLASH_ATTENTION", "EFFICIENT_ATTENTION", "MATH"]
    with sdpa_kernel([getattr(SDPBackend, name) for name in order], set_priority=True):
        return attend(q, k, v, heads)


@dataclass(frozen=True, eq=False)
class Branch:
    """A LoRA beside one layer: it adds `strength` times `up` of `down` of the input."""

    down: Layer
    up: Layer
    strength: float


@dataclass(frozen=True, eq=False)
class Compute:
    """How a network runs. The defaults are differentiable.

    With `narrow`, the inputs of bulk layers are made fp8, and those layers must be stored so.
    """

    device: torch.device
    dtype: torch.dtype
    kernels: ModuleType = plain
    attention: Attention = attend
    narrow: bool = False
    branches: Mapping[Layer, Sequence[Branch]] = field(default_factory=dict)

    def held(self, layer: Layer) -> AbstractContextManager[tuple[Tensor, Tensor | None]]:
        return layer.held(self.device)

    def block(self, block: nn.Module, *inputs: Any) -> Tensor:
        return block(self, *inputs)

    def trunk(self, layer: Layer, x: Tensor | Narrow) -> Tensor:
        """`linear` without the branches."""
        with layer.held(self.device) as (weight, bias):
            return product(x, weight, layer.scale, bias)

    def linear(self, layer: Layer, x: Tensor | Narrow) -> Tensor:
        y = self.trunk(layer, x)
        for branch in self.branches.get(layer, ()):
            with branch.down.held(self.device) as (down, _):
                down = down.to(x.dtype).T
                low = x.unscaled @ down * x.scale if isinstance(x, Narrow) else x @ down
            with branch.up.held(self.device) as (up, _):
                y.addmm_(low, up.to(x.dtype).T, alpha=branch.strength)
        return y

    def mix(self, q: Tensor, k: Tensor, v: Tensor, head: int) -> Tensor:
        """Attention of one clip's tokens (N, D), in heads of that width."""
        return self.attention(q[None], k[None], v[None], q.shape[1] // head)[0].contiguous()

    def feed(self, x: Tensor, gelu: plain.Gelu | None = None) -> Tensor | Narrow:
        """`x`, or its GELU, as the input of bulk layers. May reuse `x`."""
        if not self.narrow:
            return plain.activate(x, gelu)
        scale = fp8.scale_for(x)  # GELU makes nothing larger
        return Narrow(self.kernels.narrow(x, scale, gelu), scale, x.dtype)

    def modulate(self, x: Tensor, gain: Tensor, shift: Tensor, split: int) -> Tensor | Narrow:
        """The kernel of that name, as the input of bulk layers."""
        if not self.narrow:
            return self.kernels.modulate(x, gain, shift, split, x.dtype)
        # No value of a layer norm passes the root of its width, so the scale needs no pass over x.
        scale = fp8.scale_for(torch.add(shift.abs(), gain.abs(), alpha=x.shape[1] ** 0.5))
        values = self.kernels.modulate(x, gain / scale, shift / scale, split, FP8)
        return Narrow(values, scale, x.dtype)
