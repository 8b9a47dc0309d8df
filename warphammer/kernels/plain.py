"""The kernels in torch: for every device, and differentiable but for `narrow` and `norm_silu`.

Tokens `x` are (N, D). A `gain`, `shift` or `gate` is (2, D) float32: its first row serves the
tokens before `split`, and its second row the rest.
"""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

EPSILON = 1e-6
Gelu = Literal["erf", "tanh"]


def modulate(x: Tensor, gain: Tensor, shift: Tensor, split: int, dtype: torch.dtype) -> Tensor:
    """Layer norm, times `gain`, plus `shift`."""
    result = torch.empty_like(x, dtype=dtype)
    for row, part in enumerate((slice(split), slice(split, None))):
        terms = gain[row].to(x.dtype), shift[row].to(x.dtype)
        result[part] = F.layer_norm(x[part], x.shape[1:], *terms, EPSILON)
    return result


def add(x: Tensor, y: Tensor, gate: Tensor | None, split: int) -> Tensor:
    """`x` plus `gate` times `y`; with no gate, `y` goes to the last tokens. May reuse `x`."""
    x = x.clone() if torch.is_grad_enabled() else x
    if gate is None:
        x[split:] += y
    else:
        x[:split].addcmul_(y[:split], gate[0].to(x.dtype))
        x[split:].addcmul_(y[split:], gate[1].to(x.dtype))
    return x


def norm_turn(x: Tensor, gain: Tensor, turns: Tensor | None) -> Tensor:
    """RMS norm with `gain` (D), then RoPE by `turns` (N, pairs in a head, 2). May reuse `x`."""
    x = F.rms_norm(x, x.shape[1:], gain.to(x.dtype), EPSILON)
    if turns is None:
        return x
    pairs = torch.view_as_complex(x.float().view(len(x), -1, *turns.shape[1:]))
    return torch.view_as_real(pairs * torch.view_as_complex(turns)[:, None]).flatten(1).to(x.dtype)


def head_turn(x: Tensor, gain: Tensor, turns: Tensor | None) -> Tensor:
    """`norm_turn` with a norm and `gain` for each head, and RoPE between a head's two halves."""
    heads = F.rms_norm(x.view(len(x), -1, len(gain)), gain.shape, gain.to(x.dtype), EPSILON)
    if turns is None:
        return heads.flatten(1)
    (a, b), (cos, sin) = heads.chunk(2, 2), turns[:, None].unbind(3)
    halves = (a * cos).addcmul_(b, -sin).to(x.dtype), (a * sin).addcmul_(b, cos).to(x.dtype)
    return torch.cat(halves, 2).flatten(1)


def activate(x: Tensor, gelu: Gelu | None) -> Tensor:
    """`x`, or its GELU. May reuse `x`."""
    apply = F.gelu if x.requires_grad else torch.ops.aten.gelu_
    return apply(x, approximate="tanh" if gelu == "tanh" else "none") if gelu else x


def narrow(x: Tensor, scale: Tensor, gelu: Gelu | None) -> Tensor:
    """`activate`, over `scale`, as fp8."""
    return (activate(x, gelu) / scale).to(torch.float8_e4m3fn)


def norm_silu(x: Tensor, bias: Tensor, gain: Tensor, out: Tensor) -> None:
    """Into `out`: SiLU of the RMS norm, over the last axis, of `x` plus `bias`."""
    torch.ops.aten.silu.out(F.rms_norm(x + bias.to(x.dtype), gain.shape, gain, 1e-24), out=out)
