"""The Helios transformer, for one clip at a time. Its layers have the official names."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...kernels import plain
from ...kernels.fp8 import Narrow
from ..layers import Compute, Layer
from .tokens import HEAD, PATCHES, Group

CHANNELS = 16
TEXT_ROWS = 512
TIME_WIDTH = 256

Text = list[tuple[Tensor, Tensor]]  # each block's keys and values


@dataclass(frozen=True)
class Shape:
    blocks: int = 40
    width: int = 5120
    hidden: int = 13824
    text: int = 4096


@dataclass(frozen=True, eq=False)
class Tokens:
    """`values` (N, D) and their RoPE `turns`."""

    values: Tensor
    turns: Tensor


def _named(**parts: nn.Module) -> Any:
    return nn.ModuleDict(parts)


class Attention(nn.Module):
    def __init__(self, width: int, layer: type[Layer]) -> None:
        super().__init__()
        self.to_q, self.to_k, self.to_v, out = (layer(width, width, role="bulk") for _ in range(4))
        self.to_out: Any = nn.ModuleList([out])
        self.norm_q, self.norm_k = (layer(width, bias=False) for _ in range(2))

    def keys(self, run: Compute, x: Tensor | Narrow, turns: Tensor | None) -> tuple[Tensor, Tensor]:
        return _normed(run, self.to_k, self.norm_k, x, turns), run.linear(self.to_v, x)

    def forward(
        self, run: Compute, x: Tensor | Narrow, turns: Tensor | None, k: Tensor, v: Tensor
    ) -> Tensor:
        q = _normed(run, self.to_q, self.norm_q, x, turns)
        return run.linear(self.to_out[0], run.feed(run.mix(q, k, v, HEAD)))


def _normed(
    run: Compute, layer: Layer, norm: Layer, x: Tensor | Narrow, turns: Tensor | None
) -> Tensor:
    y = run.linear(layer, x)
    with run.held(norm) as (gain, _):
        return run.kernels.norm_turn(y, gain, turns)


class Block(nn.Module):
    def __init__(self, shape: Shape, layer: type[Layer]) -> None:
        super().__init__()
        width, hidden = shape.width, shape.hidden
        self.attn1, self.attn2 = Attention(width, layer), Attention(width, layer)
        self.norm2 = layer(width, role="exact")
        up, down = layer(hidden, width, role="bulk"), layer(width, hidden, role="bulk")
        self.ffn = _named(net=nn.ModuleDict({"0": _named(proj=up), "2": down}))
        self.scale_shift_table = layer(1, 6, width, bias=False, role="exact", bare=True)

    def forward(
        self,
        run: Compute,
        x: Tensor,
        turns: Tensor,
        split: int,
        times: Tensor,
        text: tuple[Tensor, Tensor],
    ) -> Tensor:
        """The tokens before `split` are history, and take the first row of `times` (2, 6, D)."""
        with run.held(self.scale_shift_table) as (table, _):
            shift1, gain1, gate1, shift2, gain2, gate2 = (times + table).unbind(1)
        h = run.modulate(x, gain1, shift1, split)
        y = self.attn1(run, h, turns, *self.attn1.keys(run, h, turns))
        x = run.kernels.add(x, y, gate1, split)

        with run.held(self.norm2) as (gain, shift):
            assert shift is not None
            h = run.modulate(x[split:], gain.float().expand(2, -1), shift.float().expand(2, -1), 0)
        x = run.kernels.add(x, self.attn2(run, h, None, *text), None, split)

        y = run.linear(self.ffn.net["0"].proj, run.modulate(x, gain2, shift2, split))
        y = run.linear(self.ffn.net["2"], run.feed(y, "tanh"))
        return run.kernels.add(x, y, gate2, split)


class Helios(nn.Module):
    """Empty until a checkpoint fills it."""

    def __init__(self, shape: Shape, layer: type[Layer] = Layer) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        for name, kernel in PATCHES.items():
            self.add_module(name, layer(width, CHANNELS, *kernel))
        self.condition_embedder = _named(
            time_embedder=_named(
                linear_1=layer(width, TIME_WIDTH, role="exact"),
                linear_2=layer(width, width, role="exact"),
            ),
            time_proj=layer(6 * width, width),
            text_embedder=_named(linear_1=layer(width, shape.text), linear_2=layer(width, width)),
        )
        self.blocks: Any = nn.ModuleList(Block(shape, layer) for _ in range(shape.blocks))
        table = layer(1, 2, width, bias=False, role="exact", bare=True)
        self.norm_out = _named(scale_shift_table=table)
        self.proj_out = layer(4 * CHANNELS, width)

    def working_bytes(self, tokens: int, dtype: torch.dtype) -> int:
        """Activations for that many tokens, and two prompts' keys and values."""
        rows = 16 * tokens + 4 * self.shape.blocks * TEXT_ROWS
        return rows * self.shape.width * dtype.itemsize

    def read(self, run: Compute, prompt: Tensor) -> Text:
        """What the blocks need of an encoded prompt (n, text). Zero rows are attended to."""
        embedder = self.condition_embedder.text_embedder
        x = F.pad(prompt.to(run.device, run.dtype), (0, 0, 0, TEXT_ROWS - len(prompt)))
        x = F.gelu(run.linear(embedder.linear_1, x), approximate="tanh")
        fed = run.feed(run.linear(embedder.linear_2, x))
        return [block.attn2.keys(run, fed, None) for block in self.blocks]

    def embed(self, run: Compute, groups: Sequence[Group]) -> Tokens:
        values = [run.linear(getattr(self, g.patch), g.patches().to(run.dtype)) for g in groups]
        return Tokens(torch.cat(values), torch.cat([group.turns() for group in groups]))

    def forward(
        self, run: Compute, target: Group, time: float, history: Tokens, text: Text
    ) -> Tensor:
        """The flow (C, T, H, W) float32 at the noisy `target`."""
        own, split = self.embed(run, [target]), len(history.values)
        x, turns = torch.cat([history.values, own.values]), torch.cat([history.turns, own.turns])
        embedded, times = self._times(run, time)
        for block, keys in zip(self.blocks, text, strict=True):
            x = run.block(block, x, turns, split, times, keys)

        with run.held(self.norm_out.scale_shift_table) as (table, _):
            shift, scale = (embedded[:, None] + table).unbind(1)
        x = plain.modulate(x[split:].float(), 1 + scale, shift, 0, run.dtype)
        _, frames, height, width = target.latents.shape
        flow = run.linear(self.proj_out, x).view(frames, height // 2, width // 2, 2, 2, CHANNELS)
        return flow.permute(5, 0, 1, 3, 2, 4).reshape(target.latents.shape).float()

    def _times(self, run: Compute, time: float) -> tuple[Tensor, Tensor]:
        """The embedding (2, D) and modulation (2, 6, D) of history, at time 0, and the target."""
        parts, steps = self.condition_embedder, torch.arange(TIME_WIDTH // 2, device=run.device)
        rates = torch.exp(-math.log(10000) * steps / len(steps))
        angles = torch.stack([0 * rates, time * rates])
        x = run.linear(parts.time_embedder.linear_1, torch.cat([angles.cos(), angles.sin()], 1))
        x = run.linear(parts.time_embedder.linear_2, F.silu(x))
        times = run.linear(parts.time_proj, F.silu(x).to(run.dtype)).float().view(2, 6, -1)
        times = times + (torch.arange(6, device=run.device) % 3 == 1)[:, None]  # scale to gain
        return x, times
