"""From the voxels' latents to the values of the fine cubes that the surface runs through."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import nested
from ..vit import HEAD, Shapes, count
from .blocks import mlp, norm
from .latents import CHANNELS
from .sparse import Conv, GroupNorm, Voxels

WINDOW, VALUES = 8, 101


class Windows:
    """The voxels sorted into cubes of side WINDOW, each padded to the fullest's length."""

    def __init__(self, voxels: Voxels, shift: int) -> None:
        cubes = (voxels.places + shift) // WINDOW
        _, self.window, counts = cubes.unique(dim=0, return_inverse=True, return_counts=True)
        starts = counts.cumsum(0) - counts
        self.slot = self.window.argsort(stable=True).argsort() - starts[self.window]
        self.used = torch.arange(int(counts.max()), device=counts.device) < counts[:, None]

    def attend(self, qkv: Tensor) -> Tensor:
        padded = qkv.new_zeros(*self.used.shape, qkv.shape[1])
        padded[self.window, self.slot] = qkv
        q, k, v = padded.unflatten(2, (3, -1, HEAD)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, self.used[:, None, None])
        return mixed[self.window, :, self.slot].flatten(1)


class Subdivide(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.act_layers = nn.Sequential(GroupNorm(inputs))
        layers = Conv(inputs, outputs), GroupNorm(outputs), nn.Identity(), Conv(outputs, outputs)
        self.out_layers, self.skip_connection = nn.ModuleList(layers), Conv(inputs, outputs, 1)

    def forward(self, x: Tensor, children: Voxels) -> Tensor:
        first, normed, _, second = self.out_layers
        # A child starts as a copy of its parent, so the first convolution reads the parents.
        h = second(normed(first(self.act_layers(x), children.neighbours // 8)), children.neighbours)
        return h.view(len(x), 8, -1).add_(self.skip_connection(x)[:, None]).flatten(0, 1)


class MeshDecoder(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        (width,) = shapes["input_layer.bias"]
        self.input_layer, self.out_layer = nn.Linear(CHANNELS, width), nn.Linear(width // 8, VALUES)
        self.blocks: Any = nn.ModuleList(
            nested(
                {
                    "attn.to_qkv": nn.Linear(width, 3 * width),
                    "attn.to_out": nn.Linear(width, width),
                    "mlp": mlp(width),
                }
            )
            for _ in range(count(shapes, "blocks."))
        )
        self.upsample = nn.ModuleList(
            [Subdivide(width, width // 4), Subdivide(width // 4, width // 8)]
        )

    def forward(self, latents: Tensor, voxels: Voxels) -> tuple[Tensor, Voxels]:
        """The values (64 N, VALUES), and their cubes."""
        x = self.input_layer(latents) + voxels.code(self.input_layer.out_features)
        windows = Windows(voxels, 0), Windows(voxels, WINDOW // 2)
        for index, block in enumerate(self.blocks):
            x = x + block.attn.to_out(windows[index % 2].attend(block.attn.to_qkv(norm(x))))
            x = x + block.mlp.mlp(norm(x))
        for level in self.upsample:
            voxels = voxels.children()
            x = level(x, voxels)
        return self.out_layer(x), Voxels(voxels.places, voxels.side)
