"""The shape of a depth grid: one quad per sample, in inverse depth.

Quads share their corners with their neighbours on the same surface, so a surface has no cracks at
any magnification and tears only at depth edges. `step` is everywhere the least change of inverse
depth between neighbours that counts as an edge.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SIDES = [(row, column) for row in (0, 1) for column in (0, 1)]


def slopes(inverse: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """d inverse / dx along each surface, and by how much a sample lies behind an edge beside it."""
    change = inverse.diff(dim=1)
    around = F.pad(change, (1, 1))
    # Ground near the horizon is steep too, but each of its steps is like the next.
    steady = (change - around[:, :-2]).abs().minimum((change - around[:, 2:]).abs())
    joined = (change.abs() < step[:, 1:].minimum(step[:, :-1])) | (steady < 0.2 * change.abs())
    change, weight = F.pad(change * joined, (1, 1)), F.pad(joined.float(), (1, 1))
    slope = (change[:, 1:] + change[:, :-1]) / (weight[:, 1:] + weight[:, :-1]).clamp_min(1)
    jump = around - change
    return slope.clamp(-0.3 * inverse, 0.3 * inverse), jump[:, 1:].maximum(-jump[:, :-1]).relu()


def corners(inverse: Tensor, dx: Tensor, dy: Tensor, step: Tensor) -> Tensor:
    """Inverse depth (4, H, W) at each sample's corners; NaN where there is no sample."""
    own = torch.stack([inverse + (column - 0.5) * dx + (row - 0.5) * dy for row, column in SIDES])
    shared = []
    for mine, others in zip(own, _meeting(own), strict=True):
        alike = ((others - mine).abs_() < step.minimum(0.5 * inverse)).float()
        shared.append((others * alike).sum(0) / alike.sum(0))
    return torch.stack(shared)


def skirt(quads: Tensor, mask: Tensor, focal: float) -> tuple[Tensor, Tensor]:
    """Turn the ring of samples just behind an object's outline into a wall along its hidden side.

    An object goes on behind its outline, so what the photo shows farther back must not shine
    through there. Returns new corners (4, H, W), and which samples (H, W) form the wall.
    """
    rim = torch.stack([others.amax(0) for others in _meeting(quads.nan_to_num() * mask)])
    ring = ~mask & (rim.amax(0) > 0)
    thickness = mask.sum() / ring.sum().clamp_min(1) / focal  # half the radius, if it is round
    wall = ring & ((rim - quads).amax(0) > 0.4 * thickness * quads.amax(0))
    walls = rim.where(rim > 0, rim.amax(0) / (1 + thickness)).maximum(quads)
    return walls.where(wall, quads), wall


def _meeting(quads: Tensor) -> list[Tensor]:
    """For each of a sample's four corners, the values (4, H, W) of all quads that meet there."""
    _, height, width = quads.shape
    lattice = torch.stack(
        [F.pad(q, (c, 1 - c, r, 1 - r)) for q, (r, c) in zip(quads, SIDES, strict=True)]
    )
    return [lattice[:, r : r + height, c : c + width] for r, c in SIDES]
