"""Stage 1: the object's occupied voxels, and its pose."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...geometry.similarity import Similarity
from ..layers import nested
from ..vit import Shapes, blank, count
from .blocks import Keys, Stream, TimeCode, integrate, modulation, norm
from .inputs import TO_MODEL_AXES, Inputs

SIDE, GRID = 16, 64  # of the latent, and of the voxels
POSE = "6drotation_normalized"  # the first pose token, whose name the whole pose stream has
# In the order of their tokens. A state is all of them in one vector.
LATENTS = {
    "shape": (SIDE**3, 8),
    POSE: (1, 6),
    "translation": (1, 3),
    "scale": (1, 3),
    "translation_scale": (1, 1),
}
SIZES = [math.prod(shape) for shape in LATENTS.values()]
STRETCH, GUIDANCE = 3, 7
ROTATION_MEAN = (
    -0.06366084884,
    0.00843822469,
    0.00017084786,
    0.00071266105,
    -0.00309167265,
    0.51660937535,
)
ROTATION_STD = (
    0.66569719675,
    0.67870122719,
    0.30345010595,
    0.43945044207,
    0.39817973932,
    0.61762868688,
)


class Mapping(nn.Module):
    def __init__(self, tokens: int, channels: int, width: int) -> None:
        super().__init__()
        self.pos_emb = blank(tokens, width)
        self.input_layer, self.out_layer = nn.Linear(channels, width), nn.Linear(width, channels)


class StructureFlow(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self.width = width = shapes["t_embedder.mlp.2.bias"][0]
        self.t_embedder, self.d_embedder = TimeCode(width), TimeCode(width)
        self.latent_mapping = nested(
            {name: Mapping(*size, width) for name, size in LATENTS.items()}
        )
        self.blocks: Any = nn.ModuleList(
            nested(
                {
                    "shape": Stream(width),
                    "pose": Stream(width),
                    "adaLN_modulation": modulation(width, 6 * width),
                }
            )
            for _ in range(count(shapes, "blocks."))
        )

    def noise(self, generator: torch.Generator) -> Tensor:
        drawn = {name: torch.randn(LATENTS[name], generator=generator) for name in sorted(LATENTS)}
        return torch.cat([drawn[name].flatten() for name in LATENTS])

    def sample(
        self, noise: Tensor, views: Sequence[Tensor], steps: int, on_step: Callable[[int], object]
    ) -> Tensor:
        """The shape follows the mean of all `views`' tokens, and the pose the first's alone."""
        first, nothing = self.read(views[0]), self.read(views[0].new_zeros(1, self.width))
        others = [self.read(tokens, pose=False) for tokens in views[1:]]

        def velocity(x: Tensor, time: float, conditioned: bool) -> Tensor:
            flow = self(x, time, first if conditioned else nothing)
            if conditioned and others:
                flow[: SIZES[0]] += sum(self(x, time, each) for each in others)
                flow[: SIZES[0]] /= len(views)
            return flow

        return integrate(noise.to(views[0].device), velocity, steps, STRETCH, GUIDANCE, on_step)

    def read(self, tokens: Tensor, pose: bool = True) -> list[tuple[Keys, Keys | None]]:
        return [(b.shape.read(tokens), b.pose.read(tokens) if pose else None) for b in self.blocks]

    def forward(
        self, state: Tensor, time: float, condition: list[tuple[Keys, Keys | None]]
    ) -> Tensor:
        """The flow; only the shape's, if the condition has nothing for the pose."""
        maps = list(self.latent_mapping.children())
        shape, *poses = (
            each.input_layer(part.view(len(each.pos_emb), -1)) + each.pos_emb
            for each, part in zip(maps, state.split(SIZES), strict=True)
        )
        pose, code = torch.cat(poses), self.t_embedder(time) + self.d_embedder(0)
        for block, (for_shape, for_pose) in zip(self.blocks, condition, strict=True):
            terms = block.adaLN_modulation(code)
            shape, keys = block.shape(shape, terms, for_shape)
            if for_pose:
                pose, _ = block.pose(pose, terms, for_pose, keys)
        parts = zip(maps, (shape, *pose) if condition[0][1] else (shape,), strict=False)
        return torch.cat([each.out_layer(norm(x, 1e-5)).flatten().float() for each, x in parts])


def decode_pose(state: Tensor, given: Inputs) -> Similarity:
    """From the model's own cube, which has Z up, to the camera's OpenCV axes."""
    _, rotation, translation, scale, _ = state.cpu().double().split(SIZES)
    a, b = (rotation * rotation.new_tensor(ROTATION_STD) + rotation.new_tensor(ROTATION_MEAN)).view(
        2, 3
    )
    a = F.normalize(a, dim=0)
    b = F.normalize(b - a @ b * a, dim=0)
    axes, rows = a.new_tensor(TO_MODEL_AXES), torch.stack([a, b, torch.linalg.cross(a, b)])
    return Similarity(
        given.scale * float(scale.exp().mean()),
        (axes[:, None] * rows).numpy(),
        (axes * (given.scale * translation + given.shift)).numpy(),
    )


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2 = ChannelNorm(width), ChannelNorm(width)
        self.conv1, self.conv2 = (nn.Conv3d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv2(F.silu(self.norm2(self.conv1(F.silu(self.norm1(x))))))


class Enlarge(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv3d(inputs, 8 * outputs, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        side = 2 * x.shape[2]
        children = self.conv(x)[0].unflatten(0, (-1, 2, 2, 2))
        return children.permute(0, 4, 1, 5, 2, 6, 3).reshape(1, -1, side, side, side)


class Occupancy(nn.Module):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        a, b, c = (shapes[f"blocks.{index}.norm1.bias"][0] for index in (0, 3, 6))
        self.input_layer = nn.Conv3d(8, a, 3, padding=1)
        self.middle_block = nn.Sequential(Residual(a), Residual(a))
        self.blocks = nn.Sequential(
            *(Residual(a), Residual(a), Enlarge(a, b)),
            *(Residual(b), Residual(b), Enlarge(b, c)),
            *(Residual(c), Residual(c)),
        )
        self.out_layer = nn.Sequential(ChannelNorm(c), nn.SiLU(), nn.Conv3d(c, 1, 3, padding=1))

    def forward(self, state: Tensor) -> Tensor:
        """Logits (GRID, GRID, GRID)."""
        x = state[: SIZES[0]].view(-1, 8).T.reshape(1, 8, SIDE, SIDE, SIDE)
        return self.out_layer(self.blocks(self.middle_block(self.input_layer(x))))[0, 0]


def shell(logits: Tensor) -> Tensor:
    """The places (N, 3) of the occupied voxels that touch an empty one, or the grid's edge."""
    empty = F.pad((logits <= 0).float(), (1,) * 6, value=1)
    return ((logits > 0) & (F.max_pool3d(empty[None], 3, 1)[0] > 0)).nonzero()
