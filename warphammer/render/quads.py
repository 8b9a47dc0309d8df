"""The shape of a depth grid: one quad per sample, in inverse depth.

Quads share a lattice of corners, so a surface has no cracks at any magnification. At a depth edge
the lattice follows the nearer surface, and the farther quad spans the gap. `step` is everywhere
the least change of inverse depth between neighbours that counts as an edge.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

SIDES = [(row, column) for row in (0, 1) for column in (0, 1)]


def slope(inverse: Tensor, step: Tensor) -> Tensor:
    """d inverse / dx, from the neighbours that lie on the same surface."""
    change = inverse.diff(dim=1)
    around = F.pad(change, (1, 1))
    # Ground near the horizon is steep too, but each of its steps is like the next.
    steady = (change - around[:, :-2]).abs().minimum((change - around[:, 2:]).abs())
    joined = (change.abs() < step[:, 1:].minimum(step[:, :-1])) | (steady < 0.2 * change.abs())
    change, weight = F.pad(change * joined, (1, 1)), F.pad(joined.float(), (1, 1))
    mean = (change[:, 1:] + change[:, :-1]) / (weight[:, 1:] + weight[:, :-1]).clamp_min(1)
    return mean.clamp(-0.3 * inverse, 0.3 * inverse)


def own_corners(inverse: Tensor, dx: Tensor, dy: Tensor) -> Tensor:
    """(4, H, W): where each sample's own plane puts its corners."""
    return torch.stack([inverse + (column - 0.5) * dx + (row - 0.5) * dy for row, column in SIDES])


def lattice(own: Tensor, edge_share: float) -> Tensor:
    """(H + 1, W + 1): the mean of the corners that meet, among those of the nearest surface."""
    meeting = _meeting(own)
    alike = meeting >= meeting.amax(0) * max(1 - edge_share, 0.5)
    return (meeting * alike).sum(0) / alike.sum(0)


def corners(points: Tensor) -> list[Tensor]:
    """The four corners (..., H, W) of every quad of a lattice (..., H + 1, W + 1)."""
    height, width = points.shape[-2] - 1, points.shape[-1] - 1
    return [points[..., r : r + height, c : c + width] for r, c in SIDES]


def skirt(points: Tensor, mask: Tensor, focal: float) -> tuple[Tensor, Tensor]:
    """Turn the ring of quads just behind an object's outline into a wall along its hidden side.

    An object goes on behind its outline, so what the photo shows farther back must not shine
    through there. Returns the new lattice, and which quads (H, W) form the wall.
    """
    on_object = _meeting(mask.expand(4, -1, -1)).any(0)
    rim = torch.stack(corners(points * on_object)).amax(0) * ~mask
    thickness = 1.5 * mask.sum() / (rim > 0).sum().clamp_min(1) / focal  # near a round one's radius
    wall = torch.stack(corners(points)).amin(0) < rim / (1 + thickness)
    hem = _meeting((rim * wall / (1 + thickness)).expand(4, -1, -1)).amax(0)
    return points.where(on_object, points.maximum(hem)), wall


def _meeting(own: Tensor) -> Tensor:
    """(4, H + 1, W + 1): each quad's four values at their places on the lattice; 0 outside."""
    return torch.stack(
        [F.pad(q, (c, 1 - c, r, 1 - r)) for q, (r, c) in zip(own, SIDES, strict=True)]
    )
