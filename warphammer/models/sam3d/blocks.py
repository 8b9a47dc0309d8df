"""What both flow stages are made of: the time code, the transformer block and the sampler."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import nested
from ..vit import HEAD, Gain

Keys = tuple[Tensor, Tensor]  # each (1, heads, N, HEAD)


def frequencies(count: int, device: torch.device) -> Tensor:
    return 10000 ** -(torch.arange(count, device=device) / count)


def heads(x: Tensor, parts: int) -> Tensor:
    """(N, parts * D) as (parts, 1, heads, N, HEAD)."""
    return x.view(len(x), parts, 1, -1, HEAD).permute(1, 2, 3, 0, 4)


def attend(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1)


def mlp(width: int) -> Any:
    layers = nn.Linear(width, 4 * width), nn.GELU("tanh"), nn.Linear(4 * width, width)
    return nested({"mlp": nn.Sequential(*layers)})


def norm(x: Tensor, eps: float = 1e-6) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=eps)


class TimeCode(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mlp: Any = nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, time: float) -> Tensor:
        angles = 1000 * time * frequencies(128, self.mlp[0].weight.device)
        return self.mlp(torch.cat([angles.cos(), angles.sin()]))


class Stream(nn.Module):
    """One stream's share of a block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        own = {"to_qkv": nn.Linear(width, 3 * width), "to_out": nn.Linear(width, width)}
        self.self_attn = nested(own | {f"{n}_rms_norm": Gain(width // HEAD, HEAD) for n in "qk"})
        sizes = {"to_q": width, "to_kv": 2 * width, "to_out": width}
        self.cross_attn = nested({name: nn.Linear(width, size) for name, size in sizes.items()})
        self.norm2, self.mlp = nn.LayerNorm(width, 1e-6), mlp(width)

    def read(self, tokens: Tensor) -> Keys:
        """A condition's keys and values, which no step changes."""
        k, v = heads(self.cross_attn.to_kv(tokens), 2)
        return k, v

    def forward(
        self, x: Tensor, terms: Tensor, condition: Keys, others: Keys | None = None
    ) -> tuple[Tensor, Keys]:
        """The new tokens, and their keys for a stream that attends to this one as its `others`."""
        shift1, scale1, gate1, shift2, scale2, gate2 = terms.float().chunk(6)
        q, k, v = heads(self.self_attn.to_qkv(_modulated(x, scale1, shift1)), 3)
        q, k = (
            (F.rms_norm(each, (HEAD,), eps=1e-20) * gain.gamma[:, None]).to(v.dtype)
            for each, gain in ((q, self.self_attn.q_rms_norm), (k, self.self_attn.k_rms_norm))
        )
        seen = (torch.cat([k, others[0]], 2), torch.cat([v, others[1]], 2)) if others else (k, v)
        x = torch.addcmul(x, gate1, self.self_attn.to_out(attend(q, *seen)))
        if condition[0].shape[2] == 1:  # one key takes all of every query's attention
            mixed = condition[1].reshape(1, -1)
        else:
            mixed = attend(heads(self.cross_attn.to_q(self.norm2(x)), 1)[0], *condition)
        x = x + self.cross_attn.to_out(mixed)
        return torch.addcmul(x, gate2, self.mlp.mlp(_modulated(x, scale2, shift2))), (k, v)


def _modulated(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return F.layer_norm(x, x.shape[1:], 1 + scale, shift, 1e-6)


def modulation(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.SiLU(), nn.Linear(inputs, outputs))


def integrate(
    x: Tensor,
    velocity: Callable[[Tensor, float, bool], Tensor],
    steps: int,
    stretch: float,
    guidance: float,
    on_step: Callable[[int], object],
) -> Tensor:
    """Euler steps from noise at time 0 to time 1, guided in the first half.

    `velocity` is told whether to use its condition. `stretch` crowds the steps towards the noise.
    """
    even = torch.linspace(0, 1, steps + 1)
    times = (even / (1 + (stretch - 1) * (1 - even))).tolist()
    for time, following in pairwise(times):
        flow = velocity(x, time, True)
        if time <= 0.5:
            flow = flow + guidance * (flow - velocity(x, time, False))
        x = x + (following - time) * flow
        on_step(1)
    return x
