"""Stage 2: a latent for each occupied voxel, which holds its detail and colour."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..vit import Shapes, count
from .blocks import Keys, Stream, TimeCode, integrate, modulation, norm
from .sparse import Conv, Voxels, pool

CHANNELS, STRETCH, GUIDANCE = 8, 1, 1
MEAN = (
    0.12211431,
    0.37204156,
    -1.26521907,
    -2.05276058,
    -3.10432536,
    -0.11294304,
    -0.85146744,
    0.45506954,
)
STD = (2.37326008, 2.13174402, 2.2413953, 2.30589401, 2.1191894, 1.8969511, 2.41684989, 2.08374642)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, code: int) -> None:
        super().__init__()
        self.norm1, self.emb_layers = nn.LayerNorm(inputs, 1e-6), modulation(code, 2 * outputs)
        self.conv1, self.conv2 = Conv(inputs, outputs), Conv(outputs, outputs)
        self.skip_connection = nn.Identity() if inputs == outputs else nn.Linear(inputs, outputs)

    def forward(self, x: Tensor, voxels: Voxels, code: Tensor) -> Tensor:
        scale, shift = self.emb_layers(code).float().chunk(2)
        h = self.conv1(F.silu(self.norm1(x)), voxels.neighbours)
        h = self.conv2(F.silu(norm(h) * (1 + scale) + shift), voxels.neighbours)
        return h.float() + self.skip_connection(x)


class Block(Stream):
    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.adaLN_modulation = modulation(width, 6 * width)


class LatentFlow(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        (width,), (thin,) = shapes["t_embedder.mlp.2.bias"], shapes["input_layer.bias"]
        self.width, self.t_embedder = width, TimeCode(width)
        self.input_layer, self.out_layer = nn.Linear(CHANNELS, thin), nn.Linear(thin, CHANNELS)
        self.input_blocks = nn.ModuleList(Residual(thin, size, width) for size in (thin, width))
        self.blocks: Any = nn.ModuleList(Block(width) for _ in range(count(shapes, "blocks.")))
        self.out_blocks = nn.ModuleList(Residual(2 * size, thin, width) for size in (width, thin))

    def sample(
        self,
        noise: Tensor,
        voxels: Voxels,
        tokens: Tensor,
        steps: int,
        on_step: Callable[[int], object],
    ) -> Tensor:
        """Latents (N, CHANNELS) from noise of that shape."""
        coarse, parent = voxels.parents()
        given = tokens.new_zeros(1, self.width), tokens
        conditions = [[block.read(each) for block in self.blocks] for each in given]

        def velocity(x: Tensor, time: float, conditioned: bool) -> Tensor:
            return self(x, time, conditions[conditioned], voxels, coarse, parent)

        x = integrate(noise.to(tokens.device), velocity, steps, STRETCH, GUIDANCE, on_step)
        return x * x.new_tensor(STD) + x.new_tensor(MEAN)

    def forward(
        self,
        x: Tensor,
        time: float,
        condition: list[Keys],
        fine: Voxels,
        coarse: Voxels,
        parent: Tensor,
    ) -> Tensor:
        code = self.t_embedder(time)
        outer = self.input_blocks[0](self.input_layer(x), fine, code)
        inner = self.input_blocks[1](pool(outer, parent, len(coarse)), coarse, code)
        h = inner + coarse.code(self.width)
        for block, keys in zip(self.blocks, condition, strict=True):
            h, _ = block(h, block.adaLN_modulation(code), keys)
        h = self.out_blocks[0](torch.cat([h, inner], 1)[parent], fine, code)
        h = self.out_blocks[1](torch.cat([h, outer], 1), fine, code)
        return self.out_layer(norm(h, 1e-5)).float()
