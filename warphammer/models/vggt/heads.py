"""From the aggregator's tokens to cameras, and to depth."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from ...errors import InputError
from ..layers import nested
from ..vit import PATCH, Block, blank


class CameraHead(nn.Module):
    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        self.token_norm, self.trunk_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.empty_pose_tokens, self.embed_pose = blank(1, 1, 9), nn.Linear(9, width)
        self.poseLN_modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 3 * width))
        self.trunk = nn.Sequential(*(Block(width, 16, 1e-5) for _ in range(depth)))
        self.pose_branch = nested(
            {"fc1": nn.Linear(width, width // 2), "fc2": nn.Linear(width // 2, 9)}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        """Nine numbers for each camera token (1, S, D)."""
        x, estimate = self.token_norm(tokens), self.empty_pose_tokens
        normed = F.layer_norm(x, x.shape[2:], eps=1e-6)
        for index in range(4):
            shift, scale, gate = self.poseLN_modulation(self.embed_pose(estimate)).chunk(3, 2)
            h = self.trunk_norm(self.trunk(x + gate * (normed * (1 + scale) + shift)))
            change = self.pose_branch.fc2(F.gelu(self.pose_branch.fc1(h)))
            estimate = estimate + change if index else change
        return estimate


def cameras(encoded: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """Camera-to-world poses, and intrinsics for pictures of that (height, width)."""
    if not encoded.isfinite().all():
        raise InputError("VGGT gave NaN. Its file is damaged.")
    shift, quaternion, fov = encoded.split([3, 4, 2], 1)
    poses, intrinsics = (torch.eye(side).repeat(len(encoded), 1, 1) for side in (4, 3))
    poses[:, :3, :3] = torch.from_numpy(Rotation.from_quat(quaternion.numpy()).as_matrix()).mT
    poses[:, :3, 3:] = -poses[:, :3, :3] @ shift[..., None]
    for axis, side in enumerate(size[::-1]):
        intrinsics[:, axis, axis] = side / 2 / (fov[:, 1 - axis].clamp(0.01, 3) / 2).tan()
        intrinsics[:, axis, 2] = side / 2 + 0.5  # the model's pixel centres are whole numbers
    return poses, intrinsics


class Unit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        x = x.relu()  # also on the skip path, as the model was trained
        return x + self.conv2(self.conv1(x).relu_())


class DepthHead(nn.Module):
    def __init__(self, width: int, levels: Sequence[int], features: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.projects = nn.ModuleList(nn.Conv2d(width, level, 1) for level in levels)
        self.resize_layers = nn.ModuleList(
            [
                nn.ConvTranspose2d(levels[0], levels[0], 4, 4),
                nn.ConvTranspose2d(levels[1], levels[1], 2, 2),
                nn.Identity(),
                nn.Conv2d(levels[3], levels[3], 3, 2, 1),
            ]
        )
        last = nn.Conv2d(features // 2, 32, 3, padding=1), nn.ReLU(True), nn.Conv2d(32, 2, 1)
        layers: dict[str, nn.Module] = {
            "output_conv1": nn.Conv2d(features, features // 2, 3, padding=1),
            "output_conv2": nn.Sequential(*last),
        }
        for number, level in enumerate(levels, 1):
            layers[f"layer{number}_rn"] = nn.Conv2d(level, features, 3, padding=1, bias=False)
            layers[f"refinenet{number}.out_conv"] = nn.Conv2d(features, features, 1)
            for unit in (1, 2)[number == 4 :]:
                layers[f"refinenet{number}.resConfUnit{unit}"] = Unit(features)
        self.scratch: Any = nested(layers)

    def forward(self, tokens: Sequence[Tensor], size: tuple[int, int]) -> Tensor:
        """The logarithms (S, 2, H, W) of depth and of confidence less 1."""
        grid, levels = (size[0] // PATCH, size[1] // PATCH), []
        for index, each in enumerate(tokens):
            x = self.projects[index](self.norm(each).unflatten(1, grid).permute(0, 3, 1, 2))
            x = self.resize_layers[index](_placed(x, size))
            levels.append(getattr(self.scratch, f"layer{index + 1}_rn")(x))
        x = levels[3]
        for index in (3, 2, 1, 0):
            stage = getattr(self.scratch, f"refinenet{index + 1}")
            x = stage.resConfUnit2(x + stage.resConfUnit1(levels[index]) if index < 3 else x)
            finer = levels[index - 1].shape[2:] if index else (2 * x.shape[2], 2 * x.shape[3])
            # A 1x1 convolution and a resize commute, and this order is a quarter of the work.
            x = _resized(stage.out_conv(x), finer)
        return self.scratch.output_conv2(
            _placed(_resized(self.scratch.output_conv1(x), size), size)
        )


def _resized(x: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(x, tuple(size), mode="bilinear", align_corners=True)


def _placed(x: Tensor, size: tuple[int, int]) -> Tensor:
    """Adds the grid code in place: half the channels tell the column, and half the row."""
    quarter = x.shape[1] // 4
    rates = 100 ** -(torch.arange(quarter, device=x.device) / quarter)
    for half, axis in zip(x.chunk(2, 1), (3, 2), strict=True):
        reach = size[axis - 2] / math.hypot(*size) * (1 - 1 / x.shape[axis])
        angles = rates[:, None] * torch.linspace(-reach, reach, x.shape[axis], device=x.device)
        half += 0.1 * torch.cat([angles.sin(), angles.cos()]).unsqueeze(4 - axis)
    return x
