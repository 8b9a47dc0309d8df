"""The tokens that each of the two flows attends to."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..layers import nested
from ..vit import REGISTERS, Block, Dino, Shapes, blank
from .inputs import Inputs

POINT_SIDE, WINDOW = 256, 8


class Tower(nn.Module):
    def __init__(self, backbone: Dino, final_norm: bool) -> None:
        super().__init__()
        self.backbone, self.final_norm = backbone, final_norm

    def forward(self, images: Tensor) -> Tensor:
        x = self.backbone(images.expand(-1, 3, -1, -1))
        if not self.final_norm:
            return F.layer_norm(x, x.shape[2:])
        return self.backbone.norm(torch.cat([x[:, :1], x[:, 1 + REGISTERS :]], 1))


class PointEmbedder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.point_proj, self.invalid_xyz_token = nn.Linear(3, width), blank(width)
        self.cls_token, self.pos_embed_window = blank(1, 1, width), blank(1, 1 + WINDOW**2, width)
        self.pos_embed = blank(1, width, POINT_SIDE // WINDOW, POINT_SIDE // WINDOW)
        self.blocks = nn.ModuleList([Block(width, 16, 1e-6, ratio=2, scaled=False)])

    def forward(self, points: Tensor) -> Tensor:
        return torch.stack([self._map(each) for each in F.interpolate(points, POINT_SIDE)])

    def _map(self, points: Tensor) -> Tensor:
        windows = (
            F.unfold(points[None], WINDOW, stride=WINDOW).view(3, WINDOW**2, -1).permute(2, 1, 0)
        )
        valid = windows.isfinite().all(2, keepdim=True)
        x = self.point_proj(windows.where(valid, 0)).where(valid, self.invalid_xyz_token)
        x = torch.cat([self.cls_token.expand(len(x), -1, -1), x], 1) + self.pos_embed_window
        return self.blocks[0](x)[:, 0] + self.pos_embed[0].flatten(1).T


class Embedder(nn.Module):
    """Stage 1's has a point embedder; stage 2's has none."""

    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        points, width = shapes.get("module_list.2.cls_token"), shapes["idx_emb"][1]
        towers = [
            Tower(Dino.sized(shapes, f"module_list.{n}.backbone."), bool(points)) for n in (0, 1)
        ]
        self.module_list: Any = nn.ModuleList(
            [*towers, *([PointEmbedder(points[2])] if points else [])]
        )
        self.idx_emb = blank(3, width)
        self.projection_nets: Any = nn.ModuleList()
        for index in range(len(self.module_list)):
            hidden, inputs = shapes[f"projection_nets.{index}.1.w1.weight"]
            sizes = {"w1": (inputs, hidden), "w2": (hidden, width), "w3": (inputs, hidden)}
            gated = nested({name: nn.Linear(*size, bias=False) for name, size in sizes.items()})
            self.projection_nets.append(nn.ModuleList([nn.LayerNorm(inputs), gated]))

    def share_towers(self) -> None:
        """Keep one tower if the two are the same, as they are in stage 1's released file."""
        first, second = self.module_list[:2]
        if all(map(torch.equal, first.parameters(), second.parameters())):
            self.module_list[1] = first

    def forward(self, given: Inputs) -> Tensor:
        tokens, sources = [], (given.images, given.masks, given.points)
        for embed, (norm, gated), source in zip(
            self.module_list, self.projection_nets, sources, strict=False
        ):
            x = norm(embed(source.to(self.idx_emb.device)))
            x = gated.w2(F.silu(gated.w1(x)) * gated.w3(x))
            tokens.append((x + self.idx_emb[:2, None]).flatten(0, 1))
        return torch.cat(tokens)
