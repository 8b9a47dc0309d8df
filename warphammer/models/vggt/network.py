"""The aggregator, and the whole model."""

from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from ...checkpoints import Checkpoint
from ...errors import InputError
from ...geometry.survey import Survey
from ..vit import HEAD, PATCH, REGISTERS, Block, Dino, Rotary, Shapes, blank, count, mixed_precision
from .heads import CameraHead, DepthHead, cameras

SPECIAL = 1 + REGISTERS  # tokens before a frame's patches
ROUNDS, KEPT = 24, (4, 11, 17, 23)
RUN = 2  # frames that go through the depth head at once
STEPS = ROUNDS + 1


def working_bytes(frames: int) -> int:
    return 1024**3 + 85 * 1024**2 * frames


class Aggregator(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        width = shapes["aggregator.camera_token"][3]
        self.patch_embed = Dino.sized(shapes, "aggregator.patch_embed.")
        self.camera_token, self.register_token = (
            blank(1, 2, 1, width),
            blank(1, 2, REGISTERS, width),
        )
        self.frame_blocks, self.global_blocks = (
            nn.ModuleList(Block(width, width // HEAD, 1e-5, normed=True) for _ in range(ROUNDS))
            for _ in range(2)
        )

    def forward(self, images: Tensor, on_step: Callable[[int], object]) -> list[Tensor]:
        """The tokens (S, N, 2 D) of the KEPT rounds."""
        frames, device = len(images), images.device
        patches = self.patch_embed.norm(self.patch_embed(images)[:, SPECIAL:])
        special = torch.cat([self.camera_token, self.register_token], 2)[0]
        x = torch.cat([special[torch.arange(frames, device=device).clamp_max(1)], patches], 1)
        own = _rotary(images.shape[2] // PATCH, images.shape[3] // PATCH, device)
        joint = Rotary(own.cos.repeat(frames, 1), own.sin.repeat(frames, 1), own.partner)
        kept = []
        for index, (within, across) in enumerate(
            zip(self.frame_blocks, self.global_blocks, strict=True)
        ):
            alone = within(x, own)
            x = across(alone.view(1, -1, x.shape[2]), joint).view_as(x)
            if index in KEPT:
                kept.append(torch.cat([alone, x], 2))
            on_step(1)
        return kept


def _rotary(rows: int, columns: int, device: torch.device) -> Rotary:
    places = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)) + 1
    places = torch.cat([places.new_zeros(SPECIAL, 2), places])
    angles = places[..., None, None] * 100 ** -(torch.arange(16) / 16) * torch.tensor([[-1], [1]])
    partner = torch.arange(HEAD).view(2, 2, 16).flip(1).flatten()
    return Rotary(
        angles.cos().flatten(1).to(device), angles.sin().flatten(1).to(device), partner.to(device)
    )


class VGGT(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.aggregator = Aggregator(shapes)
        width = 2 * self.aggregator.camera_token.shape[3]
        self.camera_head = CameraHead(width, count(shapes, "camera_head.trunk."))
        levels = [shapes[f"depth_head.projects.{index}.bias"][0] for index in range(4)]
        features = shapes["depth_head.scratch.layer1_rn.weight"][0]
        self.depth_head = DepthHead(width, levels, features)

    @torch.no_grad()
    def forward(self, images: Tensor, on_step: Callable[[int], object] = lambda _: None) -> Survey:
        """Of pictures (S, H, W, 3) in 0..1, with sides that are multiples of 14. On the CPU."""
        size = images.shape[1], images.shape[2]
        with mixed_precision(self.aggregator):
            pixels = images.to(self.aggregator.camera_token.device).permute(0, 3, 1, 2)
            kept = self.aggregator(pixels, on_step)
        encoded = self.camera_head(kept[-1][None, :, 0])[0]
        runs = zip(*(each[:, SPECIAL:].split(RUN) for each in kept), strict=True)
        depth, confidence = (
            torch.cat([self.depth_head(run, size) for run in runs]).exp().cpu().unbind(1)
        )
        on_step(1)
        return Survey(depth, 1 + confidence, *cameras(encoded.cpu(), size))


def load_vggt(path: Path, dtype: torch.dtype) -> VGGT:
    """The aggregator's matrices are kept in `dtype`, and the heads in float32."""

    def needed(key: str) -> str | None:
        return None if key.startswith(("point_head.", "track_head.")) else key

    checkpoint = Checkpoint([path], path.name, needed)
    if "aggregator.camera_token" not in checkpoint.entries:
        raise InputError(f"'{path.name}' is not VGGT. Choose VGGT-1B or VGGT-1B-Commercial.")
    return checkpoint.build(VGGT, dtype, within="aggregator.")
